//! The thread that owns the connection. It runs whatever has queued up as one transaction, so that
//! concurrent calls share a sync, and answers nobody before that has committed.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::database::{Database, Shared};
use super::{Location, Result, StoreError, Tx};

/// How often an idle process looks for other processes' switches. They must bind within 250 ms.
const POLL: Duration = Duration::from_millis(100);
/// How long a committed record may stay unsynced. The promise is a second.
const SYNC_WITHIN: Duration = Duration::from_millis(500);
/// The most operations in a transaction, which bounds how long other processes wait for their turn.
const BATCH: usize = 256;

/// What must have happened to an operation's writes before it is answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// It writes nothing.
    Read,
    /// They survive the process.
    Commit,
    /// They survive the machine.
    Sync,
}

pub(super) struct Writer {
    queue: mpsc::Sender<Message>,
}

enum Message {
    Job(Box<dyn Job>),
    Stop(oneshot::Sender<()>),
}

impl Writer {
    /// A connection that is not the main one must be given nothing but reads.
    pub(super) async fn start(
        location: &Location,
        shared: &Arc<Shared>,
        is_main: bool,
        may_create: bool,
    ) -> Result<Self> {
        let ((queue, inbox), (tell, opened)) = (mpsc::channel(), oneshot::channel());
        let (location, shared) = (location.clone(), Arc::clone(shared));
        std::thread::Builder::new().name("cameleer-store".into()).spawn(move || {
            match location.connect(may_create) {
                Ok(connection) => {
                    let _ = tell.send(Ok(()));
                    Worker { database: Database::new(connection, shared, is_main), unsynced_since: None }
                        .serve(&inbox);
                }
                Err(error) => drop(tell.send(Err(error))),
            }
        })?;
        opened.await.unwrap_or(Err(StoreError::Closed)).map(|()| Self { queue })
    }

    /// Runs `operation` atomically. It is queued at once, and takes effect even if the future is dropped.
    /// It may be run again after a rollback, so it must have no effect outside the transaction.
    pub(super) fn run<T, F>(&self, need: Need, operation: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        // If the thread is gone the job is dropped, and `answer` says so.
        let _ = self.queue.send(Message::Job(Box::new(Pending { need, operation, output: None, reply })));
        async { answer.await.map_or(Err(StoreError::Closed), |(output, _)| output) }
    }

    /// Closes the database, after what is queued.
    pub(super) async fn stop(&self) {
        let (done, stopped) = oneshot::channel();
        let _ = self.queue.send(Message::Stop(done));
        let _ = stopped.await;
    }
}

trait Job: Send {
    fn need(&self) -> Need;
    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Pending<T, F> {
    need: Need,
    operation: F,
    output: Option<T>,
    /// The operation goes back too: memory is freed most cheaply by the thread that it came from.
    reply: oneshot::Sender<(Result<T>, F)>,
}

impl<T: Send, F: FnMut(&mut Tx<'_>) -> Result<T> + Send> Job for Pending<T, F> {
    fn need(&self) -> Need {
        self.need
    }

    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.output = Some((self.operation)(tx)?);
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let Self { output, reply, operation, .. } = *self;
        let _ = reply.send((committed.map(|()| output.expect("a committed job was applied")), operation));
    }
}

struct Worker {
    database: Database,
    unsynced_since: Option<Instant>,
}

impl Worker {
    fn serve(mut self, inbox: &mpsc::Receiver<Message>) {
        loop {
            let first = match inbox.recv_timeout(if self.database.is_main { POLL } else { Duration::MAX }) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let (mut jobs, mut stop) = (Vec::new(), None);
            for message in first.into_iter().chain(inbox.try_iter()).take(BATCH) {
                match message {
                    Message::Job(job) => jobs.push(job),
                    Message::Stop(done) => stop = Some(done),
                }
            }
            self.run_batch(jobs);
            if let Some(done) = stop {
                drop(self);
                let _ = done.send(());
                return;
            }
        }
    }

    fn run_batch(&mut self, mut jobs: Vec<Box<dyn Job>>) {
        // While writing fails, every batch tries a write of its own: that is how recovery is noticed.
        let probe = self.database.is_main && self.database.shared.failure.load().is_some();
        let is_due = probe
            || self.database.must_renew()
            || self.unsynced_since.is_some_and(|since| since.elapsed() >= SYNC_WITHIN);
        let least = if is_due { Need::Sync } else { Need::Read };
        let need = jobs.iter().map(|job| job.need()).fold(least, Need::max);
        let committed = self.commit(need, probe, &mut jobs);
        // One damaged row fails only the operation that read it, and reading goes on while writing fails.
        let is_one_jobs_fault = matches!(committed, Err(StoreError::Damaged(_)));
        for mut job in jobs {
            if is_one_jobs_fault
                || (matches!(committed, Err(StoreError::Unavailable(_))) && job.need() == Need::Read)
            {
                let alone = self.commit(job.need(), false, std::slice::from_mut(&mut job));
                job.answer(alone);
            } else {
                job.answer(committed.clone());
            }
        }
    }

    fn commit(&mut self, need: Need, probe: bool, jobs: &mut [Box<dyn Job>]) -> Result<()> {
        let committed = self.database.transact(need, |tx| {
            if probe {
                tx.probe()?;
            }
            jobs.iter_mut().try_for_each(|job| job.apply(tx))
        });
        let failure = &self.database.shared.failure;
        match &committed {
            _ if !self.database.is_main => {}
            Ok(summary) => {
                let is_synced = summary.synced >= summary.head.seq;
                self.unsynced_since = (!is_synced).then(|| self.unsynced_since.unwrap_or_else(Instant::now));
                if probe {
                    failure.store(None);
                    tracing::info!("the store can be written again");
                }
            }
            Err(StoreError::Unavailable(_)) if need == Need::Read => {}
            Err(
                error @ (StoreError::Unavailable(_) | StoreError::Unreachable(_) | StoreError::InDoubt(_)),
            ) => {
                if failure.swap(Some(Arc::new(error.clone()))).is_none() {
                    tracing::error!("the store cannot be written, so calls are refused: {error}");
                }
            }
            Err(_) => {}
        }
        committed.map(drop)
    }
}
