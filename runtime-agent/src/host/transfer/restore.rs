//! Puts a backup in the place of a store. It is checked and made safe as a draft, so a bad one replaces nothing.

use std::fs;
use std::path::{Path, PathBuf};

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, platform};
use serde::Serialize;

use super::{Scratch, blocking, chain_problem, check_stopped, failed, write_file};
use crate::control::Integration;
use crate::host::{AiRegistry, Config, StoreLocation};
use crate::operator::Operator;
use crate::store::sqlite_file::log_of;
use crate::store::{Role, StoreAddress, StoreError, copy, sqlite_file};

/// What a restore has done.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    /// Where the store is.
    pub store: String,
    /// How many calls wait, among them all that waited or ran when the backup was made.
    pub waiting: u64,
    /// The folder with the store that it has replaced.
    pub replaced: Option<PathBuf>,
    /// The folder with the archives that were written after the backup.
    pub later_archives: Option<PathBuf>,
    /// Why its audit chain does not verify.
    pub chain_problem: Option<String>,
    /// The integration that the backup was made of, if that is another.
    pub made_of: Option<String>,
    /// The backup's own switches that are lifted too when writes are switched on again, in words.
    pub switches: Vec<String>,
}

impl StoreLocation {
    /// Puts the backup `file` in the place of the store, with writes switched off. What was there is kept.
    pub async fn restore(&self, home: &Home, name: &str, file: &Path) -> Result<Restored, Error> {
        const UNDONE: &str = "nothing was restored";
        let config = self.patient(home, name)?;
        check_stopped(&config).await?;
        let folder = home.state_dir(name);
        let scratch = Scratch::at(folder.join("restoring")).map_err(|error| failed(UNDONE, error))?;
        let draft = scratch.0.join("store.db");
        let unusable = |error: &dyn std::fmt::Display| failed(UNDONE, format!("{}: {error}", file.display()));
        let (backup, copied) = (file.to_owned(), draft.clone());
        blocking(&format!("{UNDONE}: {}", file.display()), move || take_backup(&backup, &copied)).await?;

        let draft = StoreAddress::File(draft);
        let registry = AiRegistry::open(Config { store: draft.clone(), ..config.clone() }, Role::Guest).await;
        let registry = registry.map_err(|error| unusable(&error))?;
        let Integration { store, chain, envelope, .. } = &**registry.parts();
        let chain_problem = chain_problem(chain).await;
        let switches = envelope.doubt_everything(&Operator::this_process()).await?;
        let made_of = chain.other_name().await?;
        chain.begin_new_log().await?;
        let (waiting, archived) = store.read(|tx| Ok((tx.totals.waiting, tx.totals.archived))).await?;
        store.close().await;

        let kept = folder.join(format!("replaced-{}", store.now().format("%Y%m%dT%H%M%S%.3f")));
        let (target, aside, chain) = (config.store.clone(), kept.clone(), chain.clone());
        let replace = move || {
            replace(&draft, &target, &scratch.0, &aside)?;
            Ok(chain.set_later_archives_aside(archived)?)
        };
        let later_archives = blocking("the restore did not finish, and can be run again", replace).await?;
        Self::record(&config).map_err(|error| failed("the store is restored, but not on record", error))?;
        Ok(Restored {
            store: config.store.to_string(),
            waiting,
            replaced: kept.exists().then_some(kept),
            later_archives,
            chain_problem,
            made_of,
            switches,
        })
    }
}

/// Copies `backup` to `draft`, if it is whole.
fn take_backup(backup: &Path, draft: &Path) -> Result<(), StoreError> {
    // A backup may be read-only, and its copy must not be.
    let copy = |from: &Path, to: &Path| {
        let mut copy = platform::private_file().write(true).create_new(true).open(to)?;
        std::io::copy(&mut fs::File::open(from)?, &mut copy)
    };
    copy(backup, draft)?;
    // A store that a restore has set aside may have its last commits there.
    if log_of(backup).exists() {
        copy(&log_of(backup), &log_of(draft))?;
    }
    match sqlite_file::damage(draft) {
        Some(damage) => Err(std::io::Error::other(format!("this is no whole backup: {damage}")).into()),
        None => Ok(()),
    }
}

fn replace(
    draft: &StoreAddress,
    target: &StoreAddress,
    scratch: &Path,
    aside: &Path,
) -> Result<(), StoreError> {
    let StoreAddress::File(file) = target else {
        if target.exists()? {
            platform::create_private_dir(aside)?;
            write_file(target, &aside.join("store.db"))?;
        }
        return copy::to_server(draft, target);
    };
    let ready = scratch.join("ready.db");
    copy::to_file(draft, &ready)?;
    // The file goes first: without it, nothing starts.
    for name in ["store.db", "store.db-wal", "store.db-shm", "owners"] {
        if file.with_file_name(name).exists() {
            platform::create_private_dir(aside)?;
            fs::rename(file.with_file_name(name), aside.join(name))?;
        }
    }
    fs::rename(ready, file)?;
    Ok(fs::File::open(file.with_file_name("."))?.sync_all()?)
}
