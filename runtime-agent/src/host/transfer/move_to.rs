//! Moves a store from SQLite to a server.

use std::path::PathBuf;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode};
use serde::Serialize;

use super::{blocking, chain_problem, check_stopped, failed};
use crate::host::{AiRegistry, StoreLocation};
use crate::store::{Role, copy};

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
    /// Moves the SQLite store of `name` to the PostgreSQL server at `address`.
    pub async fn move_to_server(home: &Home, name: &str, address: &str) -> Result<Moved, Error> {
        let known = Self::of(home, name).into_iter().next().unwrap_or_else(Self::usual);
        let from = known.at("sqlite").patient(home, name)?;
        let mut to = known.at(address).patient(home, name)?;
        if !to.store.is_server() {
            return Err(Error::new(ErrorCode::Usage, "a store can move only to a postgres:// address"));
        }
        check_stopped(&from).await?;
        if let Some(to) = Self::moved_to(&from)
            && matches!(from.store.exists(), Ok(false))
        {
            return Err(Error::new(ErrorCode::Failed, format!("`{name}` has already moved to {to}")));
        }
        let (source, target) = (from.store.clone(), to.store.clone());
        let handed_over =
            blocking("the move did not finish", move || copy::hand_over(&source, &target)).await;
        handed_over
            .map_err(|error| error.hint("nothing is lost, and it can be run again once that is mended"))?;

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
}
