//! The thread that owns the connection. It runs whatever has queued up as one transaction, so that
//! concurrent calls share a sync, and answers nobody before that has committed.

mod gathering;
mod on_server;

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use self::gathering::Group;
use super::Result;
use super::address::StoreAddress;
use super::database::{Database, Shared};
use super::error::StoreError;
use super::rows::{Totals, Tx};
use super::scope::Scope;
use crate::lock;

/// How often an idle process looks for other processes' switches. They must bind within 250 ms.
const POLL: Duration = Duration::from_millis(100);
/// How long a committed record may stay unsynced. The promise is a second.
const SYNC_WITHIN: Duration = Duration::from_millis(500);
/// From this age on, records that keep coming are synced beside the commits, which then need not wait for that.
const FLUSH_AFTER: Duration = Duration::from_millis(300);
/// A commit this soon after the last is a sign of load.
const SOON: Duration = Duration::from_millis(2);
/// The most operations in a transaction, which bounds how long other processes wait for their turn.
const BATCH: usize = 256;
/// The most bytes of arguments and results in one, but for its last operation. A lease cannot be renewed meanwhile.
const BATCH_BYTES: usize = 4 << 20;

/// What must have happened to an operation's writes before it is answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// It writes nothing.
    Read,
    /// They survive the process.
    Commit,
    /// They survive the machine.
    Sync,
}

#[derive(Clone)]
pub(super) struct Writer {
    inbox: mpsc::Sender<Message>,
    queue: Arc<WriteQueue>,
}

/// What the thread shares with its callers.
#[derive(Default)]
struct WriteQueue {
    /// Nothing, once the database is closed.
    worker: Mutex<Option<Worker>>,
    /// The records that wait for company.
    group: Mutex<Option<Group>>,
    is_on_server: bool,
}

enum Message {
    /// With about how many bytes it writes.
    Job(Box<dyn Job>, usize),
    Stop(oneshot::Sender<()>),
}

impl Writer {
    /// A connection that is not the main one must be given nothing but reads.
    pub(super) async fn start(
        address: &StoreAddress,
        shared: &Arc<Shared>,
        is_main: bool,
        may_create: bool,
    ) -> Result<Self> {
        let (sender, inbox) = mpsc::channel();
        let (tell, opened) = oneshot::channel();
        let queue = Arc::new(WriteQueue { is_on_server: address.is_server(), ..WriteQueue::default() });
        let (address, shared) = (address.clone(), Arc::clone(shared));
        let writer = Self { inbox: sender, queue: Arc::clone(&queue) };
        std::thread::Builder::new().name("cameleer-store".into()).spawn(move || {
            match address.connect(may_create) {
                Ok(connection) => {
                    let database = Database::new(connection, shared, is_main);
                    *lock(&queue.worker) = Some(Worker {
                        database,
                        unsynced_since: None,
                        last_commit: Instant::now(),
                        committed: Totals::default(),
                        contended: Vec::new(),
                    });
                    let _ = tell.send(Ok(()));
                    queue.serve(inbox, if is_main { POLL } else { Duration::MAX });
                }
                Err(error) => drop(tell.send(Err(error))),
            }
        })?;
        opened.await.unwrap_or(Err(StoreError::Closed)).map(|()| writer)
    }

    /// Runs `operation` atomically. It is queued at once, and takes effect even if the future is dropped.
    /// It may be run again after a rollback, so it must have no effect outside the transaction.
    pub(super) fn run<T, F>(&self, need: Need, operation: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        self.run_in(need, Scope::Store, 0, operation)
    }

    /// Like [`run`](Self::run), for an operation that keeps to `scope`, and writes about `bytes` of a caller's data.
    pub(super) fn run_in<T, F>(
        &self,
        need: Need,
        scope: Scope,
        bytes: usize,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (job, answer) = job(need, scope, operation);
        // If the thread is gone the job is dropped, and `answer` says so.
        let _ = self.inbox.send(Message::Job(job, bytes));
        answer
    }

    /// Closes the database, after what is queued.
    pub(super) async fn stop(&self) {
        let (done, stopped) = oneshot::channel();
        let _ = self.inbox.send(Message::Stop(done));
        let _ = stopped.await;
    }
}

trait Job: Send {
    fn need(&self) -> Need;
    fn scope(&self) -> &Scope;
    /// If it is contended before it has changed anything, the transaction goes on without it.
    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()>;
    /// Whether it was contended when it was last applied. It says so once.
    fn take_contention(&mut self) -> bool;
    fn contended_since(&mut self) -> &mut Option<Instant>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Pending<T, F> {
    need: Need,
    scope: Scope,
    is_contended: bool,
    contended_since: Option<Instant>,
    operation: F,
    output: Option<T>,
    /// The operation goes back too: memory is freed most cheaply by the thread that it came from.
    reply: oneshot::Sender<(Result<T>, F)>,
}

fn job<T, F>(need: Need, scope: Scope, operation: F) -> (Box<dyn Job>, impl Future<Output = Result<T>>)
where
    T: Send + 'static,
    F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    let answer = async { answer.await.map_or(Err(StoreError::Closed), |(output, _)| output) };
    (
        Box::new(Pending {
            need,
            scope,
            is_contended: false,
            contended_since: None,
            operation,
            output: None,
            reply,
        }),
        answer,
    )
}

impl<T: Send, F: FnMut(&mut Tx<'_>) -> Result<T> + Send> Job for Pending<T, F> {
    fn need(&self) -> Need {
        self.need
    }

    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        let changes = tx.changes();
        let output = (self.operation)(tx);
        self.is_contended = matches!(output, Err(StoreError::Contended));
        if !self.is_contended || tx.changes() > changes {
            self.output = Some(output?);
        }
        Ok(())
    }

    fn take_contention(&mut self) -> bool {
        std::mem::take(&mut self.is_contended)
    }

    fn contended_since(&mut self) -> &mut Option<Instant> {
        &mut self.contended_since
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let Self { output, reply, operation, .. } = *self;
        let _ = reply.send((committed.map(|()| output.expect("a committed job was applied")), operation));
    }
}

impl WriteQueue {
    fn serve(&self, inbox: mpsc::Receiver<Message>, poll: Duration) {
        let mut closing = Closing { queue: self, inbox: Some(inbox), told: None };
        let mut has_contended = false;
        while let Some(inbox) = closing.inbox.as_ref().filter(|_| closing.told.is_none() || has_contended) {
            let first = match inbox.recv_timeout(if has_contended { on_server::REST } else { poll }) {
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                received => received.ok(),
            };
            let flushed = self.flush();
            let (mut worker, mut jobs) = (lock(&self.worker), Vec::new());
            let Some(worker) = &mut *worker else { break };

            let mut batch_bytes = 0;
            for message in first.into_iter().chain(inbox.try_iter()).take(BATCH) {
                match message {
                    Message::Job(job, bytes) => {
                        jobs.push(job);
                        batch_bytes += bytes;
                    }
                    Message::Stop(done) => closing.told = Some(done),
                }
                if batch_bytes > BATCH_BYTES {
                    break;
                }
            }
            // A host may stop polling a call without dropping it, and the group that it leads would stay open.
            jobs.extend(self.take_group(if closing.told.is_some() { Duration::ZERO } else { POLL }));
            if self.is_on_server {
                worker.run_on_server(jobs);
            } else {
                worker.run_batch(jobs, flushed);
            }
            has_contended = !worker.contended.is_empty();
            worker.database.connection.tidy();
        }
    }

    /// Syncs the log without holding the connection, if that is due under load. A failure leaves it to the next commit.
    fn flush(&self) -> Option<Flushed> {
        let is_due = |worker: &&Worker| {
            worker.last_commit.elapsed() < SOON
                && worker.unsynced_since.is_some_and(|since| since.elapsed() >= FLUSH_AFTER)
        };
        let (log, through) = {
            let worker = lock(&self.worker);
            let worker = worker.as_ref().filter(is_due)?;
            (Arc::clone(worker.database.connection.log()?), worker.committed.clone())
        };
        let began = Instant::now();
        log.sync_data().ok().map(|()| Flushed { through, began })
    }
}

/// Closes the database when the thread ends, by a panic too, and leaves no caller waiting.
struct Closing<'a> {
    queue: &'a WriteQueue,
    inbox: Option<mpsc::Receiver<Message>>,
    told: Option<oneshot::Sender<()>>,
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        drop((lock(&self.queue.worker).take(), self.inbox.take()));
        drop(lock(&self.queue.group).take());
        let _ = self.told.take().map(|told| told.send(()));
    }
}

struct Worker {
    database: Database,
    unsynced_since: Option<Instant>,
    last_commit: Instant,
    committed: Totals,
    /// Operations that have met another replica's lock, in their order.
    contended: Vec<Box<dyn Job>>,
}

/// A sync of the log beside the commits.
struct Flushed {
    /// What had been committed before it.
    through: Totals,
    began: Instant,
}

impl Worker {
    /// While writing fails, every batch tries a write of its own: that is how recovery is noticed.
    fn must_probe(&self) -> bool {
        self.database.is_main && self.database.shared.failure.load().is_some()
    }

    fn must_sync(&self) -> bool {
        self.must_probe()
            || self.database.must_renew()
            || self.unsynced_since.is_some_and(|since| since.elapsed() >= SYNC_WITHIN)
    }

    fn note(&mut self, committed: &Totals, need: Need) {
        self.committed.clone_from(committed);
        let is_synced = committed.synced >= committed.head.seq;
        self.unsynced_since = (!is_synced).then(|| self.unsynced_since.unwrap_or_else(Instant::now));
        if need != Need::Read {
            self.last_commit = Instant::now();
        }
    }

    fn run_batch(&mut self, mut jobs: Vec<Box<dyn Job>>, flushed: Option<Flushed>) {
        if let Some(Flushed { through, began }) = flushed {
            self.unsynced_since = Some(began);
            self.database.shared.locks.iter().for_each(|locks| locks.mark(&through));
            let note_sync = move |tx: &mut Tx<'_>| {
                tx.totals.synced = tx.totals.synced.max(through.head.seq);
                Ok(())
            };
            jobs.push(job(Need::Commit, Scope::Store, note_sync).0);
        }
        let probe = self.must_probe();
        let least = if self.must_sync() { Need::Sync } else { Need::Read };
        let need = jobs.iter().map(|job| job.need()).fold(least, Need::max);
        let committed = self.commit(need, &Scope::Store, probe, &mut jobs);
        self.answer(jobs, &committed);
    }

    /// One damaged row fails only the operation that read it, and reading goes on while writing fails.
    fn answer(&mut self, jobs: Vec<Box<dyn Job>>, committed: &Result<()>) {
        for mut job in jobs {
            let tries_alone = match committed {
                Err(StoreError::Damaged(_)) => true,
                Err(StoreError::Unavailable(_) | StoreError::Lost(_)) => job.need() == Need::Read,
                _ => false,
            };
            let own = if tries_alone {
                self.commit(job.need(), &job.scope().clone(), false, std::slice::from_mut(&mut job))
            } else {
                committed.clone()
            };
            if job.take_contention() || matches!(own, Err(StoreError::Contended)) {
                self.set_aside(job);
            } else {
                job.answer(own);
            }
        }
    }

    fn commit(&mut self, need: Need, scope: &Scope, probe: bool, jobs: &mut [Box<dyn Job>]) -> Result<()> {
        let committed = self.database.transact(need, scope, true, |tx| {
            if probe {
                tx.probe()?;
            }
            jobs.iter_mut().try_for_each(|job| job.apply(tx))
        });

        match &committed {
            Err(error) if error.is_final() => {
                if self.database.shared.lost.set(error.clone()).is_ok() {
                    tracing::error!("calls are refused from now on: {error}");
                }
            }
            _ if !self.database.is_main => {}
            Ok(totals) => {
                self.note(totals, need);
                if probe {
                    self.database.shared.failure.store(None);
                    tracing::info!("the store can be written again");
                }
            }
            Err(StoreError::Unavailable(_)) if need == Need::Read => {}
            Err(
                error @ (StoreError::Unavailable(_) | StoreError::Unreachable(_) | StoreError::InDoubt(_)),
            ) => {
                if self.database.shared.failure.swap(Some(Arc::new(error.clone()))).is_none() {
                    tracing::error!("the store cannot be written, so calls are refused: {error}");
                }
            }
            Err(_) => {}
        }
        committed.map(drop)
    }
}
