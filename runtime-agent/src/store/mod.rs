//! The transactional store behind every promise that must outlive a process.
//!
//! Its interface is a set of whole atomic operations, one module for each subject. Each runs against
//! [`Tx`], the only code that knows SQL. A state change commits together with its audit record, and no
//! decision rests on anything that one process holds in memory, so processes can share a store.

mod approvals;
mod chain;
mod checkpoint;
mod claims;
mod coding_agents;
mod connection;
mod conversations;
mod database;
mod keys;
mod listing;
mod location;
mod lookup;
mod model;
mod owners;
mod pins;
#[cfg(feature = "postgres")]
mod postgres;
mod rates;
mod rows;
mod sqlite;
mod sweep;
mod switches;
mod undo;
mod writer;

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use cameleer_control_proto::ErrorCode;
use chrono::{DateTime, Utc};

pub(crate) use self::approvals::{Lookup, Undecided};
pub(crate) use self::claims::{Admitted, Earlier, Ending, Finished, Full, Wish};
pub(crate) use self::coding_agents::CodingAgent;
pub(crate) use self::conversations::Taken;
use self::database::{Shared, Tx};
pub(crate) use self::listing::Outline;
pub(crate) use self::location::Location;
pub(crate) use self::lookup::Wanted;
pub(crate) use self::model::{Approval, Claim, Identity, Intent, Keys, Parked, Terms, Verdict, Vote};
pub(crate) use self::owners::LOST_LEASE;
use self::owners::Locks;
pub(crate) use self::pins::Unpinned;
pub(crate) use self::rates::Rate;
pub(crate) use self::undo::UndoClaim;
use self::writer::{Need, Writer};
use crate::digest;
use crate::digest::Digests;
use crate::host::{Config, Provenance, Whereabouts};
use crate::policy::Switchboard;

/// An open store.
pub(crate) struct Store {
    writer: Writer,
    /// A second connection, so that long reads hold up no call. A store in memory cannot have one.
    reader: Option<Writer>,
    shared: Arc<Shared>,
    locks: Option<Locks>,
    digests: Digests,
    location: Location,
    /// It was opened for one operator's command: it owns no calls, and leaves no trace by reading.
    pub(crate) is_guest: bool,
    pub(crate) is_new: bool,
    /// The turns at conversations that this process has or waits for.
    turns: Arc<Mutex<HashSet<String>>>,
}

/// Why the store could not do something. Nothing of the operation took effect, unless it is in doubt.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// The database or its folder refused.
    #[error("{0}")]
    Unavailable(Arc<dyn std::error::Error + Send + Sync>),
    /// The database's server does not answer.
    #[error("the database is not reached: {0}")]
    Unreachable(String),
    /// The connection broke during the commit.
    #[error("the database was lost during a commit, which may or may not have taken effect: {0}")]
    InDoubt(String),
    /// What is stored makes no sense.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The database's file is gone or corrupt. Nothing is written to it any more.
    #[error("{0}; restore it from a backup")]
    Lost(String),
    /// There is no store where there has been one.
    #[error("it is missing or empty")]
    Missing,
    /// A later release has changed the schema.
    #[error("its schema has version {0}, from a newer release of Cameleer")]
    TooNew(u32),
    /// The store has been closed.
    #[error("the store is closed")]
    Closed,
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
        match error {
            StoreError::InDoubt(_) => Self::new(ErrorCode::OutcomeUnknown, error.to_string()),
            _ => Self::new(ErrorCode::StoreUnavailable, format!("the store cannot be used: {error}")),
        }
    }
}

type Result<T> = std::result::Result<T, StoreError>;

impl Store {
    pub(crate) async fn open(config: &Config, switchboard: Arc<Switchboard>, is_guest: bool) -> Result<Self> {
        let (location, owner) = (config.store.clone(), digest::random_id(12));
        let locks = match &location {
            Location::File(path) => {
                Some(Locks::new(path.with_file_name("owners"), (!is_guest).then_some(&owner))?)
            }
            _ => None,
        };
        let lease_time = (location.is_server() && !is_guest).then_some(config.lease);
        let shared = Arc::new(Shared {
            owner,
            replica: format!("{}:{}", cameleer_control_proto::platform::host_name(), std::process::id()),
            clock: config.clock.clone(),
            limits: config.limits,
            switchboard,
            failure: Default::default(),
            lost: Default::default(),
            lease_time,
            lease: Default::default(),
            read_at: std::time::Instant::now().into(),
            news: Default::default(),
        });
        // A new store would have forgotten every key, and would pay again.
        let may_create = !is_guest && !Whereabouts::has_run_with(config);
        let writer = Writer::start(&location, &shared, true, may_create).await?;
        if !is_guest {
            writer.run(Need::Read, |tx| tx.sql.check_integrity()).await?;
        }
        let sign_on = move |tx: &mut Tx<'_>| {
            if !is_guest && lease_time.is_none() {
                tx.save_owner(None)?;
            }
            match tx.meta::<String>("digest-key")? {
                None if is_guest => Err(StoreError::Damaged("it has never been used".into())),
                None => {
                    let key = digest::random_id(52);
                    tx.set_meta("digest-key", &key).map(|()| (key, true))
                }
                Some(key) => Ok((key, false)),
            }
        };
        let (key, is_new) = writer.run(if is_guest { Need::Read } else { Need::Sync }, sign_on).await?;
        let reader = if is_guest || location.is_memory() {
            None
        } else {
            Some(Writer::start(&location, &shared, false, false).await?)
        };
        Ok(Self {
            writer,
            reader,
            shared,
            locks,
            digests: Digests::new(key.as_bytes()),
            location,
            is_guest,
            is_new,
            turns: Arc::default(),
        })
    }

    fn reader(&self) -> &Writer {
        self.reader.as_ref().unwrap_or(&self.writer)
    }

    /// Hears what other replicas do, until it is dropped. Processes that share a file only poll.
    pub(crate) async fn listen(&self) {
        #[cfg(feature = "postgres")]
        if let Location::Postgres(schema) = &self.location {
            let hear = |news| {
                if news == connection::News::Switches {
                    drop(self.writer.run(Need::Read, |_| Ok(())));
                }
                self.shared.news.notify_waiters();
            };
            schema.clone().listen(hear).await;
        }
    }

    /// Completes when this process hears that a call was decided or has ended. It may not hear of all.
    pub(crate) async fn news(&self) {
        self.shared.news.notified().await;
    }

    /// Tries a write.
    pub(crate) async fn probe(&self) -> Result<()> {
        self.writer.run(Need::Commit, |tx| tx.probe()).await
    }

    /// This process, as `HOST:PID`.
    pub(crate) fn replica(&self) -> &str {
        &self.shared.replica
    }

    pub(crate) fn digests(&self) -> &Digests {
        &self.digests
    }

    /// The id of this run of the process.
    pub(crate) fn instance(&self) -> &str {
        &self.shared.owner
    }

    /// Where the store is, in words that are the same for every process that shares it.
    pub(crate) fn location(&self) -> String {
        if self.location.is_memory() {
            format!("memory ({})", self.instance())
        } else {
            self.location.to_string()
        }
    }

    /// Why the last attempt to write failed, until one succeeds.
    pub(crate) fn failure(&self) -> Option<StoreError> {
        self.shared.lost.get().or(self.shared.failure.load().as_deref()).cloned()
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
        for connection in self.reader.iter().chain([&self.writer]) {
            connection.stop().await;
        }
        self.locks.iter().for_each(Locks::release);
        closed
    }
}

/// The time, to the millisecond. It follows the database's server, if there is one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Clock(Arc<Offsets>);

/// In milliseconds.
#[derive(Debug, Default)]
struct Offsets {
    server: AtomicI64,
    test: AtomicI64,
}

impl Clock {
    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.shifted(Utc::now().timestamp_millis() + self.0.server.load(Ordering::Relaxed))
    }

    /// Takes the server's time as it has just been read.
    fn follow(&self, server: DateTime<Utc>) -> DateTime<Utc> {
        self.0.server.store((server - Utc::now()).num_milliseconds(), Ordering::Relaxed);
        self.shifted(server.timestamp_millis())
    }

    fn shifted(&self, millis: i64) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(millis + self.0.test.load(Ordering::Relaxed)).unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn advance(&self, by: std::time::Duration) {
        self.0.test.fetch_add(by.as_millis() as i64, Ordering::Relaxed);
    }
}
