//! The transactional store behind every promise that must outlive a process.
//!
//! Its interface is a set of whole atomic operations, one module for each subject. Each runs against
//! [`Tx`], the only code that knows SQL. A state change commits together with its audit record, and no
//! decision rests on anything that one process holds in memory, so processes can share a store.

mod approvals;
mod chain;
mod claims;
mod conversations;
mod model;
mod owner;
mod pins;
mod rates;
mod sqlite;
mod sweep;
mod switches;
mod undo;
mod writer;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};

pub(crate) use self::approvals::{Lookup, Undecided};
pub(crate) use self::claims::{Admitted, Earlier, Ending, Finished, Full, Wish};
pub(crate) use self::conversations::Taken;
pub(crate) use self::model::{Approval, Approved, Claim, Intent, Keys, Parked, Terms, Verdict, Vote};
use self::owner::Owner;
pub(crate) use self::rates::Rate;
use self::sqlite::Tx;
pub(crate) use self::undo::UndoClaim;
use self::writer::{Need, Writer};
use crate::digest::{self, Digests};
use crate::switch::Switchboard;
use crate::{Config, Provenance};

/// An open store.
pub(crate) struct Store {
    writer: Writer,
    owner: Owner,
    digests: Digests,
    /// The database file, or nothing for a store in memory.
    path: Option<PathBuf>,
    pub(crate) is_new: bool,
    /// The turns at conversations that this process has or waits for.
    turns: Arc<Mutex<HashSet<String>>>,
}

/// Why the store could not do something. Nothing of the operation took effect, as far as it can tell.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// The database or its folder refused.
    #[error("{0}")]
    Unavailable(Arc<dyn std::error::Error + Send + Sync>),
    /// What is stored makes no sense.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// A later release has changed the schema.
    #[error("its schema has version {0}, from a newer release of Cameleer")]
    TooNew(u32),
    /// The store has been closed.
    #[error("the store is closed")]
    Closed,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(Arc::new(error))
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(Arc::new(error))
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<StoreError> for crate::Error {
    fn from(error: StoreError) -> Self {
        Self::new(crate::ErrorCode::StoreUnavailable, format!("the store cannot be used: {error}"))
    }
}

type Result<T> = std::result::Result<T, StoreError>;

impl Store {
    /// Where the store of `config` is, unless it is in memory.
    pub(crate) fn path_of(config: &Config) -> Option<PathBuf> {
        (!config.in_memory).then(|| config.home.state_dir(&config.name).join("store.db"))
    }

    pub(crate) async fn open(config: &Config, switchboard: Arc<Switchboard>) -> Result<Self> {
        let path = Self::path_of(config);
        let owner = Owner::new(path.as_deref().and_then(Path::parent))?;
        let writer = Writer::start(path.clone(), config, owner.id.clone(), switchboard).await?;
        let (key, is_new) = writer
            .run(Need::Sync, |tx| {
                tx.add_owner()?;
                if let Some(key) = tx.meta::<String>("digest-key")? {
                    return Ok((key, false));
                }
                let key = digest::random_id(52);
                tx.set_meta("digest-key", &key)?;
                Ok((key, true))
            })
            .await?;
        Ok(Self { writer, owner, digests: Digests::new(key.as_bytes()), path, is_new, turns: Arc::default() })
    }

    pub(crate) fn digests(&self) -> &Digests {
        &self.digests
    }

    /// The id of this run of the process.
    pub(crate) fn instance(&self) -> &str {
        &self.owner.id
    }

    /// Where the store is, in words that are the same for every process that shares it.
    pub(crate) fn location(&self) -> String {
        self.path
            .as_ref()
            .map_or_else(|| format!("memory ({})", self.owner.id), |path| path.display().to_string())
    }

    /// Why the last attempt to write failed, until one succeeds.
    pub(crate) fn failure(&self) -> Option<StoreError> {
        self.writer.failure()
    }

    /// Ties the store to `here`, unless it is tied to somewhere else that still exists: then says where.
    pub(crate) async fn tie(&self, here: Provenance) -> Result<Option<Provenance>> {
        let tie = move |tx: &mut Tx<'_>| match tx.meta::<Provenance>("provenance")? {
            Some(there) if there.folder.exists() => {
                Ok(((&there.folder, &there.profile) != (&here.folder, &here.profile)).then_some(there))
            }
            _ => tx.set_meta("provenance", &here).map(|()| None),
        };
        self.writer.run(Need::Sync, tie).await
    }

    /// Syncs everything and signs off. Calls that still run are left for the next process to find.
    pub(crate) async fn close(&self) -> Result<()> {
        let sign_off = |tx: &mut Tx<'_>| {
            let owner = tx.owner;
            if tx.running_calls(owner)?.is_empty() { tx.remove_owner(owner) } else { Ok(()) }
        };
        let closed = self.writer.run(Need::Sync, sign_off).await;
        self.writer.stop().await;
        self.owner.release();
        closed
    }
}

/// The time, to the millisecond. Tests move it forward.
#[derive(Debug, Clone, Default)]
pub(crate) struct Clock(Arc<AtomicI64>);

impl Clock {
    pub(crate) fn now(&self) -> DateTime<Utc> {
        let millis = Utc::now().timestamp_millis() + self.0.load(Ordering::Relaxed);
        DateTime::from_timestamp_millis(millis).unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn advance(&self, by: std::time::Duration) {
        self.0.fetch_add(by.as_millis() as i64, Ordering::Relaxed);
    }
}
