//! Rows and transactions, on SQLite or PostgreSQL. The store decides nothing: the parts above it hand it operations, and
//! each runs atomically against a [`Tx`], the only code that knows SQL.

mod address;
mod checkpoint;
mod clock;
mod connection;
pub(crate) mod copy;
mod database;
mod error;
mod locks;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
mod schema;
mod scope;
mod sqlite;
pub(crate) mod sqlite_file;
mod switches;
mod unsealed;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::Entry;

pub(crate) use self::address::StoreAddress;
pub(crate) use self::clock::Clock;
pub(crate) use self::database::{Process, Shared};
pub use self::error::StoreError;
use self::locks::Locks;
pub(crate) use self::rows::{
    BLOCK, Count, Cursor, ENDPOINT, Holding, NoticeRow, Owner, RecordRow, RequestRow, Sighting, TaskRow, Tx,
};
pub(crate) use self::scope::{Lock, Scope, Wants};
pub(crate) use self::switches::{Selector, StoredSwitches, Switch};
pub(crate) use self::writer::Need;
use self::writer::Writer;
#[cfg(test)]
pub(crate) use self::{
    connection::{Begun, Connection, News, Param, Row},
    database::Database,
    sqlite::Sqlite,
};
use crate::digest::Digests;
use crate::lifecycle::Time;
use crate::{digest, lock};

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// An open store.
pub(crate) struct Store {
    writer: Writer,
    /// A second connection, so that long reads hold up no call. A store in memory cannot have one.
    reader: Option<Writer>,
    shared: Arc<Shared>,
    digests: Digests,
    address: StoreAddress,
    pub(crate) role: Role,
    pub(crate) is_new: bool,
    /// Whether it held calls of 0.1.0 when it was opened. There will never be more.
    pub(crate) has_calls_of_0_1_0: bool,
}

/// What a process opens a store as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// For one operator's command: it holds no calls, and leaves no trace by reading.
    Guest,
    /// To serve. Where a store has been before, a new one would have forgotten every key, and would pay again.
    Member { may_create: bool, lease: Duration },
}

/// An atomic operation. It may be run again after a rollback, so it must have no effect outside the transaction.
pub(crate) trait Operation<T>: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static {}

impl<T, F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static> Operation<T> for F {}

impl Store {
    pub(crate) async fn open(address: StoreAddress, role: Role, clock: Clock) -> Result<Self> {
        let process = Process::named(&digest::random_id(12));
        let is_guest = role == Role::Guest;
        let (may_create, lease_time) = match role {
            Role::Guest => (false, None),
            Role::Member { may_create, lease } => (may_create, address.is_server().then_some(lease)),
        };
        let locks = match &address {
            StoreAddress::File(path) => {
                Some(Locks::new(path.with_file_name("owners"), (!is_guest).then_some(&process.instance))?)
            }
            _ => None,
        };
        let marks = locks.as_ref().map(Locks::marks).unwrap_or_default();
        let mut shared = Shared::new(process, lease_time);
        shared.clock = clock;
        shared.locks = locks;
        let shared = Arc::new(shared);
        let writer = Writer::start(&address, &shared, true, may_create).await?;
        if !is_guest {
            writer.run(Need::Read, |tx| tx.sql.check_integrity()).await?;
        }
        let sign_on = move |tx: &mut Tx<'_>| {
            if let Some(why) = tx.meta(copy::CLOSED)? {
                return Err(StoreError::Moved(why));
            }
            let known = tx.meta::<String>("digest-key")?;
            let is_new = known.is_none();
            if is_new && is_guest {
                return Err(StoreError::Damaged("it has never been used".into()));
            }
            let key = known.unwrap_or_else(|| digest::random_id(52));
            if is_new {
                tx.set_meta("digest-key", &key)?;
                marks.iter().for_each(|(earlier_store, _)| drop(std::fs::remove_file(earlier_store)));
            } else {
                locks::check_marks(&marks, &tx.totals)?;
            }
            if !is_guest && lease_time.is_none() {
                tx.save_owner(None)?;
            }
            Ok((key, is_new, tx.totals.calls_of_0_1_0 > 0))
        };
        let (key, is_new, has_calls_of_0_1_0) =
            writer.run(if is_guest { Need::Read } else { Need::Sync }, sign_on).await?;
        let reader = if is_guest || address.is_memory() {
            None
        } else {
            Some(Writer::start(&address, &shared, false, false).await?)
        };
        let digests = Digests::new(key.as_bytes());
        Ok(Self { writer, reader, shared, digests, address, role, is_new, has_calls_of_0_1_0 })
    }

    /// Runs an operation that writes nothing. It sees every one that was queued before it.
    ///
    /// Each of these queues its operation at once, and that takes effect even if the future is dropped.
    pub(crate) fn read<T: Send + 'static, F: Operation<T>>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        self.writer.run(Need::Read, operation)
    }

    /// Like [`read`](Self::read), for one that takes long. It sees what has been committed.
    pub(crate) fn read_aside<T: Send + 'static, F: Operation<T>>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        self.reader.as_ref().unwrap_or(&self.writer).run(Need::Read, operation)
    }

    /// What it writes survives the process, and is synced within a second.
    pub(crate) fn commit<T: Send + 'static, F: Operation<T>>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        self.writer.run(Need::Commit, operation)
    }

    /// The scope of an operation on calls that `wants` these things. Only a server has a use for that.
    pub(crate) fn scope(&self, wants: impl FnOnce() -> Wants) -> Scope {
        if self.address.is_server() { Scope::Calls(wants().into()) } else { Scope::Store }
    }

    /// Like [`commit`](Self::commit), for one that keeps to `scope`.
    pub(crate) fn commit_in<T: Send + 'static, F: Operation<T>>(
        &self,
        scope: Scope,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        self.writer.run_in(Need::Commit, scope, 0, operation)
    }

    /// Commits a record by itself, together with those of the other calls that end about now.
    pub(crate) fn commit_record(&self, entry: &Entry) -> impl Future<Output = Result<()>> + use<> {
        self.writer.gather(entry, &self.shared.process)
    }

    /// What it writes survives the machine.
    pub(crate) fn sync<T: Send + 'static, F: Operation<T>>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        self.sync_in(Scope::Store, 0, operation)
    }

    /// Syncs a record by itself.
    pub(crate) fn sync_record(&self, entry: Entry) -> impl Future<Output = Result<()>> + use<> {
        self.sync(move |tx| {
            tx.append(&entry);
            Ok(())
        })
    }

    /// Like [`sync`](Self::sync), for one that keeps to `scope`, and writes about `bytes` of a caller's data.
    pub(crate) fn sync_in<T: Send + 'static, F: Operation<T>>(
        &self,
        scope: Scope,
        bytes: usize,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        self.writer.run_in(Need::Sync, scope, bytes, operation)
    }

    /// Hears what other replicas do, until it is dropped. Processes that share a file only poll.
    pub(crate) async fn listen(&self) {
        #[cfg(feature = "postgres")]
        if let StoreAddress::Postgres(schema) = &self.address {
            let hear = |news| {
                if news == connection::News::Switches {
                    drop(self.refresh());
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

    /// Makes sure that [`switches`](Self::switches) has what other processes have stored up to now.
    pub(crate) fn refresh(&self) -> impl Future<Output = Result<()>> + use<> {
        self.read(|_| Ok(()))
    }

    /// Whether it may lack a switch that should bind by now, as after a pause of the process.
    pub(crate) fn is_stale(&self) -> bool {
        lock(&self.shared.read_at).elapsed() > Duration::from_millis(200)
    }

    pub(crate) fn switches(&self) -> &Arc<StoredSwitches> {
        &self.shared.switches
    }

    /// That of the policy and the grants, as of this process's last transaction.
    pub(crate) fn policy_revision(&self) -> u64 {
        self.shared.policy_revision.load(std::sync::atomic::Ordering::Acquire)
    }

    pub(crate) fn now(&self) -> Time {
        self.shared.clock.now()
    }

    /// Whether this process still holds what it took as `holder`, as far as its own clock can tell.
    pub(crate) fn is_held(&self, holder: &str) -> bool {
        let lease = self.shared.lease.load();
        lease
            .as_ref()
            .is_none_or(|lease| *lease.holder == *holder && std::time::Instant::now() < lease.good_until)
    }

    /// Whether the process `id` of this machine has let go of its lock.
    pub(crate) fn has_lost_lock(&self, id: &str) -> bool {
        self.shared.locks.as_ref().is_some_and(|locks| locks.has_died(id))
    }

    pub(crate) fn remove_lock(&self, id: &str) {
        self.shared.locks.iter().for_each(|locks| locks.remove(id));
    }

    /// This process, as `HOST:PID`.
    pub(crate) fn replica(&self) -> &str {
        &self.shared.process.replica
    }

    /// The id of this run of the process.
    pub(crate) fn instance(&self) -> &str {
        &self.shared.process.instance
    }

    pub(crate) fn digests(&self) -> &Digests {
        &self.digests
    }

    pub(crate) fn address(&self) -> &StoreAddress {
        &self.address
    }

    /// Where the store is, in words that are the same for every process that shares it.
    pub(crate) fn location(&self) -> String {
        if self.address.is_memory() {
            format!("memory ({})", self.instance())
        } else {
            self.address.to_string()
        }
    }

    /// Why the last attempt to write failed, until one succeeds.
    pub(crate) fn failure(&self) -> Option<StoreError> {
        self.shared.lost.get().or(self.shared.failure.load().as_deref()).cloned()
    }

    /// Closes the connections, after what is queued.
    pub(crate) async fn close(&self) {
        for connection in self.reader.iter().chain([&self.writer]) {
            connection.stop().await;
        }
        self.shared.release_lock();
    }

    #[cfg(test)]
    pub(crate) async fn for_test(address: StoreAddress) -> Self {
        let role = Role::Member { may_create: true, lease: Duration::from_secs(10) };
        Self::open(address, role, Clock::default()).await.unwrap()
    }
}
