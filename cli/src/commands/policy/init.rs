use std::path::{Path, PathBuf};

use serde_json::json;

use crate::commands::init::create;
use crate::exit::{self, Exit, Result};
use crate::output::Output;

/// Write a policy to start from
///
/// It lets file tools edit the working folder unasked, asks before keys are read, and asks before a write that uses what
/// a web page or a mail has said. An existing file is never overwritten.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer policy init policy.yaml")]
pub(crate) struct Init {
    /// The file to create
    file: PathBuf,
}

impl Init {
    pub(super) fn run(self, output: Output) -> Result {
        let here =
            std::env::current_dir().map_err(|error| exit::failed("cannot find the working folder", error))?;
        // A whole home holds far more than a project.
        let holds_home = dirs::home_dir().is_some_and(|home| home.starts_with(&here));
        let project = if holds_home { here.join("project") } else { here.clone() };
        let quoted = |path: &Path| json!(path.to_string_lossy()).to_string();
        let text = include_str!("starter.yaml")
            .replacen("POLICY_FILE", &quoted(&here.join(&self.file)), 1)
            .replace("PROJECT_FOLDER", &quoted(&project));
        create(&self.file, &text)?;

        let name = self.file.display();
        output.report(&json!({"file": name.to_string()}), |_| {
            format!("Wrote {name}. Read it, and then:\n  cameleer policy apply {name}")
        })?;
        Ok(Exit::Done)
    }
}
