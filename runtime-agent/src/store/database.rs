//! What a transaction is, on any database.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use chrono::{DateTime, Utc};
use tokio::sync::Notify;

use super::connection::{Connection, News};
use super::keys::NewKeys;
use super::model::Summary;
use super::writer::Need;
use super::{Clock, Result, StoreError};
use crate::host::Limits;
use crate::lock;
use crate::policy::{Switch, Switchboard};

/// What a process's connections and its tasks all see.
pub(super) struct Shared {
    /// The id of this run of the process.
    pub(super) owner: String,
    /// The process, as people know it.
    pub(super) replica: String,
    pub(super) clock: Clock,
    pub(super) limits: Limits,
    pub(super) switchboard: Arc<Switchboard>,
    /// Why the last attempt to write failed, until one succeeds.
    pub(super) failure: ArcSwapOption<StoreError>,
    /// Why the store is beyond use. That lasts as long as the process.
    pub(super) lost: OnceLock<StoreError>,
    /// How long a lease lasts, where no lock tells that this process lives.
    pub(super) lease_time: Option<Duration>,
    pub(super) lease: ArcSwapOption<Lease>,
    /// The switchboard has every switch from before this moment.
    pub(super) read_at: Mutex<Instant>,
    /// Woken when a call has been decided or has ended, as far as this process hears of that.
    pub(super) news: Notify,
}

/// A replica's word that it lives, for as long as the others will believe it.
pub(super) struct Lease {
    /// Claims from before this belong to a lease that was lost.
    pub(super) since: DateTime<Utc>,
    pub(super) expires: DateTime<Utc>,
    /// By our own clock, and never later than `expires`.
    pub(super) good_until: Instant,
}

pub(super) struct Database {
    pub(super) connection: Box<dyn Connection>,
    pub(super) shared: Arc<Shared>,
    /// Whether this is the process's one connection that writes. The other only reads, and may be behind it.
    pub(super) is_main: bool,
    /// The switches as last read, and their revision.
    switches: (u64, Arc<Vec<Switch>>),
    /// The claims of commits that failed. If one took effect all the same, nobody runs them.
    doubtful: Vec<i64>,
    new_keys: NewKeys,
}

/// One transaction. Its methods in `rows` read and write rows, and decide nothing.
pub(super) struct Tx<'a> {
    pub(super) sql: &'a dyn Connection,
    /// This process.
    pub(super) owner: &'a str,
    pub(super) replica: &'a str,
    /// The one time of everything in the transaction.
    pub(super) now: DateTime<Utc>,
    pub(super) limits: &'a Limits,
    pub(super) summary: Summary,
    pub(super) switches: Arc<Vec<Switch>>,
    pub(super) switchboard: &'a Switchboard,
    pub(super) news: News,
    /// The calls that it has claimed.
    pub(super) claimed: Vec<i64>,
    pub(super) new_keys: &'a mut NewKeys,
    /// The records that it has appended, and has yet to insert.
    pub(super) unwritten: RefCell<Vec<(u64, String)>>,
}

impl Database {
    pub(super) fn new(connection: Box<dyn Connection>, shared: Arc<Shared>, is_main: bool) -> Self {
        let (switches, doubtful, new_keys) = Default::default();
        Self { connection, shared, is_main, switches, doubtful, new_keys }
    }

    /// Whether a third of the lease is over.
    pub(super) fn must_renew(&self) -> bool {
        let is_old = |time: Duration| {
            self.shared.lease.load().as_ref().is_none_or(|it| it.good_until < Instant::now() + time * 2 / 3)
        };
        self.is_main && self.shared.lease_time.is_some_and(is_old)
    }

    /// Runs `body` in one transaction, and returns the summary as it was committed.
    pub(super) fn transact(
        &mut self,
        need: Need,
        is_patient: bool,
        body: impl FnOnce(&mut Tx<'_>) -> Result<()>,
    ) -> Result<Summary> {
        if let Some(lost) = self.shared.lost.get().filter(|_| need != Need::Read) {
            return Err(lost.clone());
        }
        let started = Instant::now();
        let begun = self.connection.begin(need, is_patient).inspect_err(|_| self.connection.roll_back());
        // One that is not patient has merely missed its turn.
        if begun.as_ref().map_or(is_patient, |begun| begun.has_reconnected) {
            self.new_keys = NewKeys::default();
        }
        let server_time = begun?.server_time;
        self.attempt(need, started, server_time, body).inspect_err(|_| {
            self.connection.roll_back();
            self.new_keys = NewKeys::default();
        })
    }

    fn attempt(
        &mut self,
        need: Need,
        started: Instant,
        server_time: Option<DateTime<Utc>>,
        body: impl FnOnce(&mut Tx<'_>) -> Result<()>,
    ) -> Result<Summary> {
        let shared = &*self.shared;
        let must_renew = self.must_renew();
        let mut tx = Tx {
            sql: &*self.connection,
            owner: &shared.owner,
            replica: &shared.replica,
            now: server_time.map_or_else(|| shared.clock.now(), |time| shared.clock.follow(time)),
            limits: &shared.limits,
            summary: Summary::default(),
            switches: Arc::clone(&self.switches.1),
            switchboard: &shared.switchboard,
            news: News::None,
            claimed: Vec::new(),
            new_keys: &mut self.new_keys,
            unwritten: RefCell::default(),
        };
        let before = tx.read_summary()?;
        tx.summary = before.clone();
        if before.switch_revision != self.switches.0 {
            tx.switches = Arc::new(tx.meta("switches")?.unwrap_or_default());
        }
        let mut lease = None;
        if need != Need::Read {
            self.doubtful.iter().try_for_each(|id| tx.end_unstarted(*id))?;
            let held = shared.lease.load_full().filter(|held| tx.now < held.expires);
            if let Some(time) = shared.lease_time.filter(|_| held.is_none() || must_renew) {
                lease = Some(tx.renew(held.as_deref(), time, started)?);
            }
        }
        body(&mut tx)?;
        if !tx.claimed.is_empty() {
            tx.index_some_keys()?;
        }
        tx.write_records()?;
        // A server syncs every commit: what it has acknowledged must outlast its own crash.
        if need == Need::Sync || (need == Need::Commit && server_time.is_some()) {
            tx.summary.synced = tx.summary.head.seq;
        }
        if tx.summary != before {
            tx.write_summary()?;
        }
        let Tx { summary, switches, news, claimed, .. } = tx;
        if let Err(error) = self.connection.commit(news) {
            self.doubtful.extend(claimed);
            return Err(match error {
                StoreError::Unreachable(why) if need != Need::Read => StoreError::InDoubt(why),
                error => error,
            });
        }
        if need != Need::Read {
            self.doubtful.clear();
        }
        if let Some(lease) = lease {
            shared.lease.store(Some(lease.into()));
        }
        if self.is_main {
            if summary.switch_revision != self.switches.0 {
                shared.switchboard.set_stored(Arc::clone(&switches));
            }
            *lock(&shared.read_at) = started;
        }
        if news != News::None {
            shared.news.notify_waiters();
        }
        self.switches = (summary.switch_revision, switches);
        Ok(summary)
    }
}
