//! Backs a store up, restores it, and moves it to a server.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode, platform};
use serde::Serialize;

use super::config::Config;
use super::registry::AiRegistry;
use super::store_location::StoreLocation;
use crate::audit::Chain;
use crate::control::Integration;
use crate::operator::Operator;
use crate::store::{Role, Store, StoreAddress, StoreError, Tx, copy, sqlite_file};

/// How long one statement may take. A copy has much longer ones than a call has.
const PATIENCE: Duration = Duration::from_mins(20);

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

/// Where a store has moved to.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    /// The value for `camel.ai.store`, without its password.
    pub store: String,
    /// The value for `camel.ai.audit.archive-dir`, if it has archives.
    pub archive_dir: Option<PathBuf>,
    /// The old store, which is closed.
    pub old: String,
    /// Why its audit chain does not verify.
    pub chain_problem: Option<String>,
}

impl StoreLocation {
    /// Writes the store as it is now to the new SQLite file `file`. The integration may be running.
    pub async fn back_up(&self, home: &Home, name: &str, file: &Path) -> Result<(), Error> {
        let from = self.patient(home, name)?.store;
        let file = file.to_owned();
        blocking("nothing was backed up", move || write_file(&from, &file)).await
    }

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

    /// Moves the SQLite store of `name` to the PostgreSQL server at `address`.
    pub async fn move_to_server(home: &Home, name: &str, address: &str) -> Result<Moved, Error> {
        let known = Self::of(home, name).into_iter().next().unwrap_or_else(Self::usual);
        let from = known.at("sqlite").patient(home, name)?;
        let mut to = known.at(address).patient(home, name)?;
        if !to.store.is_server() {
            return Err(Error::new(ErrorCode::Usage, "a store can move only to a postgres:// address"));
        }
        check_stopped(&from).await?;
        let (source, target) = (from.store.clone(), to.store.clone());
        let handed_over =
            blocking("the move did not finish", move || copy::hand_over(&source, &target)).await;
        handed_over.map_err(|error| error.hint("nothing is lost, and it can be run again"))?;

        let archive_dir = from.audit.files.archive_dir(home, name, true).filter(|folder| folder.exists());
        to.audit.files.archive_dir.clone_from(&archive_dir);
        let recorded = Self::record_move(&from, &to);
        recorded.map_err(|error| failed("the store has moved, but that is not on record", error))?;
        let store = to.store.setting().into();
        let arrived = AiRegistry::open(to, Role::Guest).await;
        let arrived = arrived.map_err(|error| failed("the store has moved, but cannot be opened", error))?;
        let chain_problem = chain_problem(&arrived.parts().chain).await;
        Ok(Moved { store, archive_dir, old: from.store.to_string(), chain_problem })
    }

    fn patient(&self, home: &Home, name: &str) -> Result<Config, Error> {
        Ok(self.config_with_lease(home, name, Some(PATIENCE))?)
    }
}

/// A broken chain stops no restore and no move: the keys and the switches are needed all the same.
async fn chain_problem(chain: &Chain) -> Option<String> {
    match chain.problem().await {
        Ok(problem) => problem.map(|problem| problem.to_string()),
        Err(error) => Some(error.to_string()),
    }
}

/// A store that cannot be opened has no replica that serves.
async fn check_stopped(config: &Config) -> Result<(), Error> {
    let here = config.home.instances().unwrap_or_default().into_iter().find(|it| it.name == config.name);
    let mut running = here.map(|process| format!("pid {}", process.pid));
    if config.store.is_server()
        && let Ok(store) = Store::open(config.store.clone(), Role::Guest, config.clock.clone()).await
    {
        let living =
            |tx: &mut Tx<'_>| Ok(tx.owners()?.into_iter().find(|it| it.lease_expires > Some(tx.now)));
        running = running.or(store.read(living).await?.map(|owner| owner.replica));
    }
    match running {
        Some(process) => {
            Err(Error::new(ErrorCode::Busy, format!("`{}` is running, as {process}", config.name))
                .hint("stop every process of it first"))
        }
        None => Ok(()),
    }
}

/// The file gets its name only once it is whole.
fn write_file(from: &StoreAddress, file: &Path) -> Result<(), StoreError> {
    let named = |error: std::io::Error| std::io::Error::other(format!("{}: {error}", file.display()));
    if file.exists() {
        return Err(named(std::io::Error::other("it exists, and is not overwritten")).into());
    }
    let scratch = Scratch::at(file.with_added_extension("partial")).map_err(named)?;
    let draft = scratch.0.join("store.db");
    copy::to_file(from, &draft)?;
    fs::rename(draft, file).map_err(named)?;
    Ok(fs::File::open(std::path::absolute(file)?.with_file_name("."))?.sync_all()?)
}

/// Copies `backup` to `draft`, if it is whole.
fn take_backup(backup: &Path, draft: &Path) -> Result<(), StoreError> {
    let log_of = |file: &Path| {
        let mut log = file.to_owned();
        log.as_mut_os_string().push("-wal");
        log
    };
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

/// A folder that is empty at first, and is removed at the end.
struct Scratch(PathBuf);

impl Scratch {
    fn at(folder: PathBuf) -> std::io::Result<Self> {
        drop(Self(folder.clone()));
        platform::create_private_dir(&folder).map(|()| Self(folder))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// On a thread that is in no runtime, since a connection to a server has its own.
async fn blocking<T: Send + 'static>(
    outcome: &str,
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, Error> {
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || drop(done.send(work())));
    result.await.unwrap_or(Err(StoreError::Closed)).map_err(|error| failed(outcome, error))
}

fn failed(outcome: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Failed, format!("{outcome}: {cause}"))
}
