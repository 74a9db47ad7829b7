//! Backs a store up, restores it, and moves it to a server.

mod move_to;
mod restore;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode, platform};

pub use self::move_to::Moved;
pub use self::restore::Restored;
use super::config::Config;
use super::store_location::StoreLocation;
use crate::audit::Chain;
use crate::store::{Role, Store, StoreAddress, StoreError, Tx, copy};

/// How long one statement may take. A copy has much longer ones than a call has.
const PATIENCE: Duration = Duration::from_mins(20);

impl StoreLocation {
    /// Writes the store as it is now to the new SQLite file `file`. The integration may be running.
    pub async fn back_up(&self, home: &Home, name: &str, file: &Path) -> Result<(), Error> {
        let from = self.patient(home, name)?.store;
        let file = file.to_owned();
        blocking("nothing was backed up", move || write_file(&from, &file)).await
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
