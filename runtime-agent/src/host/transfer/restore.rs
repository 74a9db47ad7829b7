//! Puts a backup in the place of a store. It is checked and made safe as a draft, so a bad one replaces nothing.

use std::fs;
use std::path::{Path, PathBuf};

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, platform};
use serde::Serialize;

use super::{Scratch, blocking, chain_problem, check_stopped, failed, write_file};
use crate::audit::Chain;
use crate::control::Integration;
use crate::host::{AiRegistry, Config, StoreLocation};
use crate::operator::Operator;
use crate::store::sqlite_file::log_of;
use crate::store::{Role, StoreAddress, StoreError, copy, sqlite_file};

/// What a restore has done.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    /// Where the store is.
    pub store: String,
    /// How many calls wait, among them all that waited or ran when the backup was made.
    pub waiting: u64,
    /// The folder with the store that it has replaced.
    pub replaced: Option<PathBuf>,
    /// The value for `camel.ai.audit.archive-dir`, if it is on a server and has archives.
    pub archive_dir: Option<PathBuf>,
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
        let mut config = self.patient(home, name)?;
        // A new machine has no record of that folder.
        if let Some(folder) = std::env::var_os("CAMEL_AI_AUDIT_ARCHIVE_DIR").filter(|it| !it.is_empty()) {
            config.audit.files.archive_dir = std::path::absolute(folder).ok();
        }
        check_stopped(&config).await?;
        let folder = home.state_dir(name);
        let undone = format!("nothing was restored: {}", file.display());
        let scratch = Scratch::at(folder.join("restoring")).map_err(|error| failed(&undone, error))?;
        let draft = scratch.0.join("store.db");
        let (backup, copied) = (file.to_owned(), draft.clone());
        blocking(&undone, move || take_backup(&backup, &copied)).await?;
        let draft = StoreAddress::File(draft);
        let prepared = prepare(Config { store: draft.clone(), ..config.clone() }).await;
        let Prepared { chain, archived, has_archives, report } =
            prepared.map_err(|error| failed(&undone, error))?;

        let kept = folder.join(format!("replaced-{}", config.clock.now().format("%Y%m%dT%H%M%S%.3f")));
        let (target, aside) = (config.store.clone(), kept.clone());
        let replace = move || {
            replace(&draft, &target, &scratch.0, &aside)?;
            Ok(chain.set_later_archives_aside(archived)?)
        };
        let later_archives = blocking("the restore did not finish, and can be run again", replace).await?;
        // Replicas look for archives only where they are told to.
        let mut archive_dir = None;
        if has_archives && config.store.is_server() {
            archive_dir = config.audit.files.archive_dir(home, name, true);
            config.audit.files.archive_dir.clone_from(&archive_dir);
        }
        Self::record(&config).map_err(|error| failed("the store is restored, but not on record", error))?;
        let replaced = kept.exists().then_some(kept);
        Ok(Restored { store: config.store.to_string(), replaced, later_archives, archive_dir, ..report })
    }
}

/// A draft that is safe to start, and is closed.
struct Prepared {
    chain: Chain,
    /// The last record that had gone to an archive.
    archived: u64,
    has_archives: bool,
    /// As far as the draft can tell.
    report: Restored,
}

async fn prepare(draft: Config) -> Result<Prepared, StoreError> {
    let registry = AiRegistry::open(draft, Role::Guest).await?;
    let Integration { store, chain, envelope, .. } = &**registry.parts();
    let chain_problem = chain_problem(chain).await;
    let switches = envelope.doubt_everything(&Operator::this_process()).await?;
    let made_of = chain.other_name().await?;
    chain.begin_new_log().await?;
    let totals = store.read(|tx| Ok(tx.totals.clone())).await?;
    store.close().await;
    Ok(Prepared {
        chain: chain.clone(),
        archived: totals.archived,
        has_archives: totals.archived > totals.pruned,
        report: Restored { waiting: totals.waiting, chain_problem, made_of, switches, ..Restored::default() },
    })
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
