//! How a client starts `cameleer wrap` and `cameleer hook`. One that was started from the desktop has neither our `PATH` nor
//! our variables.

use std::fs;
use std::io;
use std::path::PathBuf;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform;

use crate::exit::{self, Result};

/// The folders in which `npx` and `uvx` keep a program until their cache is cleaned.
const CACHES: [&str; 2] = ["_npx", "archive-v0"];

pub(super) struct Installation {
    pub(super) program: String,
    pub(super) home: Option<String>,
    pub(super) has_hooks: bool,
    /// This program, if `program` is to be a copy of it.
    cached: Option<PathBuf>,
}

impl Installation {
    pub(super) fn find(home: &Home, has_hooks: bool) -> Result<Self> {
        let own = std::env::current_exe().and_then(fs::canonicalize);
        let own = own.map_err(|error| exit::failed("cannot find this program", error))?;
        let is_cached = own.iter().any(|folder| CACHES.iter().any(|cache| folder == *cache));
        let program =
            if is_cached { home.path().join("bin/cameleer") } else { link_to(&own).unwrap_or(own.clone()) };
        let is_chosen =
            ["CAMELEER_HOME", "XDG_STATE_HOME"].into_iter().any(|name| std::env::var_os(name).is_some());
        Ok(Self {
            program: program.to_string_lossy().into(),
            home: is_chosen.then(|| home.path().to_string_lossy().into()),
            has_hooks,
            cached: is_cached.then_some(own),
        })
    }

    /// The same, with another Cameleer.
    pub(super) fn of_program(&self, program: String) -> Self {
        Self { program, home: self.home.clone(), has_hooks: self.has_hooks, cached: None }
    }

    /// Makes the copy, if there is to be one. Clients may be running the last.
    pub(super) fn secure(&self, home: &Home) -> io::Result<()> {
        let Some(cached) = &self.cached else { return Ok(()) };
        platform::create_private_dir(&home.path().join("bin"))?;
        let fresh = format!("{}.{}", self.program, std::process::id());
        fs::copy(cached, &fresh)?;
        fs::File::open(&fresh)?.sync_all()?;
        fs::rename(fresh, &self.program)
    }
}

/// A link on the path outlasts an upgrade, and the file that it leads to may not.
fn link_to(own: &PathBuf) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let leads_here =
        |path: &PathBuf| path.is_absolute() && path.canonicalize().is_ok_and(|real| real == *own);
    std::env::split_paths(&folders).map(|folder| folder.join("cameleer")).find(leads_here)
}
