//! What a transaction is, on any database.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use cameleer_control_proto::platform;
use tokio::sync::Notify;

use super::clock::Clock;
use super::connection::{Begun, Connection, News};
use super::error::StoreError;
use super::locks::Locks;
use super::rows::{Batch, NewKeys, Totals, Tx};
use super::scope::Scope;
use super::switches::{StoredSwitches, Switch};
use super::writer::Need;
use super::{Result, schema};
use crate::lifecycle::Time;
use crate::{digest, lock};

/// What a process's connections and its tasks all see.
pub(crate) struct Shared {
    pub(super) process: Process,
    pub(super) clock: Clock,
    pub(super) switches: Arc<StoredSwitches>,
    pub(super) policy_revision: AtomicU64,
    pub(super) locks: Option<Locks>,
    /// Why the last attempt to write failed, until one succeeds.
    pub(super) failure: ArcSwapOption<StoreError>,
    /// Why the store is beyond use. That lasts as long as the process.
    pub(super) lost: OnceLock<StoreError>,
    /// How long a lease lasts, where no lock tells that this process lives.
    pub(super) lease_time: Option<Duration>,
    pub(super) lease: ArcSwapOption<ProcessLease>,
    /// `switches` has every switch from before this moment.
    pub(super) read_at: Mutex<Instant>,
    /// Woken when a call has been decided or has ended, as far as this process hears of that.
    pub(super) news: Notify,
}

/// One run of a process.
pub(crate) struct Process {
    pub(crate) instance: Arc<str>,
    /// As people know it.
    pub(crate) replica: String,
    pub(crate) randomness: Box<Randomness>,
}

type Randomness = dyn Fn(&mut [u8]) + Send + Sync;

/// A replica's word that it lives, for as long as the others will believe it.
pub(super) struct ProcessLease {
    /// A replica that has lost a lease takes a new name, and its calls under the old one end like any dead process's.
    pub(super) holder: Arc<str>,
    /// How many it has lost.
    lost: u32,
    expires: Time,
    /// By our own clock, and never later than `expires`.
    pub(super) good_until: Instant,
}

pub(crate) struct Database {
    pub(super) connection: Box<dyn Connection>,
    pub(super) shared: Arc<Shared>,
    /// Whether this is the process's one connection that writes. The other only reads, and may be behind it.
    pub(super) is_main: bool,
    /// The switches as last read, and their revision.
    switches: (u64, Arc<Vec<Switch>>),
    new_keys: NewKeys,
}

impl Process {
    pub(crate) fn named(instance: &str) -> Self {
        Self {
            instance: instance.into(),
            replica: format!("{}:{}", platform::host_name(), std::process::id()),
            randomness: Box::new(digest::system_randomness),
        }
    }

    pub(super) fn random_id(&self, length: usize) -> String {
        digest::id_from(length, &self.randomness)
    }
}

impl Shared {
    pub(crate) fn new(process: Process, lease_time: Option<Duration>) -> Self {
        Self {
            process,
            clock: Clock::default(),
            switches: Arc::default(),
            policy_revision: AtomicU64::new(0),
            locks: None,
            failure: ArcSwapOption::empty(),
            lost: OnceLock::new(),
            lease_time,
            lease: ArcSwapOption::empty(),
            read_at: Instant::now().into(),
            news: Notify::new(),
        }
    }

    /// The lock of a store that was lost stays, so that the next start knows.
    pub(super) fn release_lock(&self) {
        self.locks.iter().filter(|_| self.lost.get().is_none()).for_each(Locks::release);
    }

    /// Extends the process's lease if that is due, or takes a new one if it has lapsed.
    fn renew(&self, tx: &mut Tx<'_>, is_due: bool, started: Instant) -> Result<Option<ProcessLease>> {
        let Some(time) = self.lease_time else { return Ok(None) };
        let lost = match self.lease.load().as_deref() {
            Some(held) if held.expires <= tx.now => held.lost + 1,
            Some(held) if is_due => held.lost,
            Some(_) => return Ok(None),
            None => 0,
        };
        if lost > 0 {
            tx.holder = format!("{}.{lost}", self.process.instance).into();
        }
        let expires = tx.now + time;
        tx.save_owner(Some(expires))?;
        Ok(Some(ProcessLease { holder: Arc::clone(&tx.holder), lost, expires, good_until: started + time }))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.release_lock();
    }
}

impl Database {
    pub(crate) fn new(connection: Box<dyn Connection>, shared: Arc<Shared>, is_main: bool) -> Self {
        Self { connection, shared, is_main, switches: Default::default(), new_keys: NewKeys::default() }
    }

    /// Whether a third of the lease is over.
    pub(super) fn must_renew(&self) -> bool {
        let is_old = |time: Duration| {
            self.shared.lease.load().as_ref().is_none_or(|it| it.good_until < Instant::now() + time * 2 / 3)
        };
        self.is_main && self.shared.lease_time.is_some_and(is_old)
    }

    /// Runs `body` in one transaction, and returns the totals as they were committed.
    pub(crate) fn transact(
        &mut self,
        need: Need,
        scope: &Scope,
        is_patient: bool,
        body: impl FnOnce(&mut Tx<'_>) -> Result<()>,
    ) -> Result<Totals> {
        if let Some(lost) = self.shared.lost.get().filter(|_| need != Need::Read) {
            return Err(lost.clone());
        }
        let started = Instant::now();
        let begun = self.connection.begin(need, is_patient).inspect_err(|_| self.connection.roll_back());
        // One that is not patient has merely missed its turn.
        if begun.as_ref().map_or(is_patient, |begun| begun.has_reconnected) {
            self.new_keys = NewKeys::default();
        }
        self.attempt(need, scope, started, begun?, body).inspect_err(|_| {
            self.connection.roll_back();
            self.new_keys = NewKeys::default();
        })
    }

    fn attempt(
        &mut self,
        need: Need,
        scope: &Scope,
        started: Instant,
        Begun { server_time, is_shared, .. }: Begun,
        body: impl FnOnce(&mut Tx<'_>) -> Result<()>,
    ) -> Result<Totals> {
        let shared = &*self.shared;
        let must_renew = self.must_renew();
        let (sql, process) = (&*self.connection, &shared.process);
        let mut tx = if is_shared {
            let (batch, totals, time) = Batch::open(sql, &process.instance, scope)?;
            Tx::of_batch(sql, process, shared.clock.follow(time), &mut self.new_keys, batch, totals, scope)?
        } else {
            let now = server_time.map_or_else(|| shared.clock.now(), |time| shared.clock.follow(time));
            Tx::begin(sql, process, now, &mut self.new_keys)?
        };
        if tx.totals.schema > schema::VERSION {
            return Err(StoreError::Upgraded);
        }
        if let Some(held) = shared.lease.load().as_deref() {
            tx.holder = Arc::clone(&held.holder);
        }
        tx.switches = match &self.switches {
            (revision, known) if *revision == tx.totals.switch_revision => Arc::clone(known),
            _ => Arc::new(tx.meta("switches")?.unwrap_or_default()),
        };
        // A claim needs a sync, and its holder must be on record even if a jump of the clock has had it buried.
        let is_due = must_renew || need == Need::Sync;
        let lease = if need == Need::Read { None } else { shared.renew(&mut tx, is_due, started)? };

        body(&mut tx)?;
        // A server syncs every commit: what it has acknowledged must outlast its own crash.
        if need == Need::Sync || (need == Need::Commit && server_time.is_some()) {
            tx.totals.synced = tx.totals.head.seq;
        }
        tx.finish()?;
        let Tx { totals, switches, news, .. } = tx;
        self.connection.commit(news).map_err(|error| match error {
            StoreError::Unreachable(why) if need != Need::Read => StoreError::InDoubt(why),
            error => error,
        })?;

        if let Some(lease) = lease {
            shared.lease.store(Some(lease.into()));
        }
        if let Some(locks) = shared.locks.as_ref().filter(|_| need == Need::Sync) {
            locks.mark(&totals);
        }
        if self.is_main {
            if totals.switch_revision != self.switches.0 {
                shared.switches.set(Arc::clone(&switches));
            }
            shared.policy_revision.store(totals.policy_revision, Ordering::Release);
            *lock(&shared.read_at) = started;
        }
        if news != News::None {
            shared.news.notify_waiters();
        }
        self.switches = (totals.switch_revision, switches);
        Ok(totals)
    }
}
