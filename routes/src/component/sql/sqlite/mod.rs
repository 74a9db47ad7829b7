//! SQLite. Queries run side by side, and writers take turns. Only a connection that has run nothing but queries is used again.

mod execute;
mod values;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, ffi};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::mask;
use super::session::{Answer, Begin, CONNECTIONS, Database, Failure, LONGEST_WAIT, Session};
use super::statement::Statement;
use super::token::Dialect;
use crate::run::program::Program;

/// How many of SQLite's instructions run between two looks at whether to stop. They take well under a millisecond.
const INSTRUCTIONS: i32 = 1000;

/// How long to wait before trying for a lock again.
const RETRY: Duration = Duration::from_millis(5);

pub(super) struct Sqlite(Arc<Pool>);

struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<Opened>>,
    /// Steps wait here, in order and without a thread, and not for SQLite's own lock.
    writer: Arc<Semaphore>,
    readers: Arc<Semaphore>,
    /// A database in memory lasts as long as a connection to it.
    _keeper: Option<Mutex<Connection>>,
}

struct Opened {
    connection: Connection,
    must_stop: Arc<AtomicBool>,
}

struct SqliteSession {
    pool: Arc<Pool>,
    /// It is on another thread while a statement runs, and so is the turn.
    opened: Option<Opened>,
    turn: Option<OwnedSemaphorePermit>,
    must_stop: Arc<AtomicBool>,
    has_written: bool,
    has_only_queried: bool,
}

impl Sqlite {
    /// The file is opened when it is first needed.
    pub(super) fn file(path: PathBuf) -> Self {
        Self::new(path, None)
    }

    pub(super) fn in_memory() -> rusqlite::Result<Self> {
        // Unlike `:memory:`, this is one database for all the connections that name it.
        let path = PathBuf::from(format!("file:/{}?vfs=memdb", uuid::Uuid::new_v4()));
        let keeper = Connection::open(&path)?;
        Ok(Self::new(path, Some(keeper)))
    }

    fn new(path: PathBuf, keeper: Option<Connection>) -> Self {
        Self(Arc::new(Pool {
            path,
            idle: Mutex::default(),
            writer: Arc::new(Semaphore::new(1)),
            readers: Arc::new(Semaphore::new(CONNECTIONS)),
            _keeper: keeper.map(Mutex::new),
        }))
    }
}

#[async_trait]
impl Database for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    async fn session(&self) -> Result<Box<dyn Session>, Failure> {
        let opened = self.0.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        Ok(Box::new(SqliteSession {
            pool: Arc::clone(&self.0),
            must_stop: opened.as_ref().map(|opened| Arc::clone(&opened.must_stop)).unwrap_or_default(),
            opened,
            turn: None,
            has_written: false,
            has_only_queried: true,
        }))
    }

    fn needs_no_transaction(&self, statement: &Statement) -> bool {
        // These two pragmas write to the database, as a part of a migration.
        statement.starts_with(&["vacuum", "pragma", "attach", "detach"])
            && !statement.mentions(&["user_version", "application_id"])
    }
}

impl Opened {
    fn open(pool: &Pool, must_stop: Arc<AtomicBool>) -> rusqlite::Result<Self> {
        let mut connection = Connection::open(&pool.path)?;
        // An interrupt would be lost if it came just before its statement. A flag is not.
        let stops_running = Arc::clone(&must_stop);
        connection.progress_handler(INSTRUCTIONS, Some(move || stops_running.load(Ordering::Relaxed)))?;
        let stops_waiting = Arc::clone(&must_stop);
        connection.busy_handler(Some(move |attempts: i32| {
            std::thread::park_timeout(RETRY);
            RETRY * attempts.unsigned_abs() < LONGEST_WAIT && !stops_waiting.load(Ordering::Relaxed)
        }))?;
        Ok(Self { connection, must_stop })
    }
}

impl SqliteSession {
    async fn wait_for_turn(&mut self, turns: Arc<Semaphore>) -> Result<(), Failure> {
        let turn = tokio::time::timeout(LONGEST_WAIT, turns.acquire_owned()).await;
        self.turn = Some(turn.ok().and_then(Result::ok).ok_or_else(Failure::busy)?);
        Ok(())
    }

    /// Does `work` on a thread that may block. The turn is over once no transaction is open.
    async fn blocking<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let pool = Arc::clone(&self.pool);
        let must_stop = Arc::clone(&self.must_stop);
        let opened = self.opened.take();
        let turn = self.turn.take();
        let task = tokio::task::spawn_blocking(move || {
            let opened = opened.map_or_else(|| Opened::open(&pool, must_stop), Ok)?;
            let done = work(&opened.connection);
            let turn = turn.filter(|_| !opened.connection.is_autocommit());
            Ok::<_, Failure>((opened, turn, done))
        });
        let (opened, turn, done) =
            task.await.map_err(|error| Failure::refused(error.to_string()).in_doubt())??;
        self.opened = Some(opened);
        self.turn = turn;
        done
    }

    fn is_in_transaction(&self) -> bool {
        self.opened.as_ref().is_some_and(|opened| !opened.connection.is_autocommit())
    }
}

#[async_trait]
impl Session for SqliteSession {
    async fn begin(&mut self, begin: Begin<'_>) -> Result<(), Failure> {
        if self.is_in_transaction() {
            return Ok(());
        }
        self.has_written = false;
        if let Begin::Queries = begin {
            self.wait_for_turn(Arc::clone(&self.pool.readers)).await?;
            return self.blocking(|connection| Ok(connection.execute_batch("BEGIN")?)).await;
        }
        let written = match begin {
            Begin::Route(statement) => Some(statement.text(|_| "?".into())),
            Begin::Queries | Begin::Step => None,
        };
        self.wait_for_turn(Arc::clone(&self.pool.writer)).await?;
        self.blocking(move |connection| {
            // It is only checked. A transaction that reads first is refused the lock at once if another has written since.
            written.map(|text| connection.prepare(&text)).transpose()?;
            Ok(connection.execute_batch("BEGIN IMMEDIATE")?)
        })
        .await
    }

    async fn execute(&mut self, statement: &Statement, program: &Arc<Program>) -> Result<Answer, Failure> {
        if !self.is_in_transaction() {
            self.has_written = false;
            self.wait_for_turn(Arc::clone(&self.pool.readers)).await?;
        }
        self.has_only_queried &= statement.is_query();
        let statement = statement.clone();
        let program = Arc::clone(program);
        let ran = self.blocking(move |connection| execute::run(connection, &statement, &program)).await?;
        self.has_written |= ran.has_written;
        Ok(ran.answer)
    }

    async fn has_written(&mut self) -> Result<bool, Failure> {
        Ok(self.has_written)
    }

    async fn commit(&mut self) -> Result<(), Failure> {
        self.blocking(|connection| {
            connection.execute_batch("COMMIT").map_err(|error| match error.sqlite_error_code() {
                Some(ErrorCode::ConstraintViolation | ErrorCode::DatabaseBusy) => Failure::from(error),
                // A disk may fail after the write that makes the commit.
                _ => Failure::from(error).in_doubt(),
            })?;
            // After a write the route keeps the connection, perhaps for long, and need not keep its cache.
            if connection.total_changes() > 0 {
                let _ = connection.release_memory();
            }
            Ok(())
        })
        .await
    }

    async fn rollback(&mut self) {
        // After some failures SQLite has rolled back by itself.
        let has_failed = self.is_in_transaction()
            && self.blocking(|connection| Ok(connection.execute_batch("ROLLBACK")?)).await.is_err();
        if has_failed {
            self.opened = None;
            self.turn = None;
        }
    }

    /// A later step may ask for `last_insert_rowid()` or `changes()`.
    fn is_worth_keeping(&self) -> bool {
        !self.has_only_queried
    }

    async fn release(mut self: Box<Self>) {
        let is_clean = self.has_only_queried && !self.is_in_transaction();
        let Some(opened) = self.opened.take() else { return };
        if !is_clean {
            // Closing may write a log back into the database.
            let _ = tokio::task::spawn_blocking(move || drop(opened)).await;
            return;
        }
        // The flag goes with the connection, and is not this session's to raise any more.
        self.must_stop = Arc::default();
        let mut idle = self.pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < CONNECTIONS {
            idle.push(opened);
        }
    }
}

impl Drop for SqliteSession {
    fn drop(&mut self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }
}

/// For an error that came before any value was bound.
impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            // Its own text has the whole statement.
            rusqlite::Error::SqlInputError { msg, .. } => Self::refused(msg),
            _ if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                Self::constraint(error.to_string())
            }
            _ => Self::refused(error.to_string()),
        }
    }
}

/// For an error of a statement that ran with `values`.
fn failure_with(values: &[Value], error: rusqlite::Error) -> Failure {
    let message = error.to_string();
    match error.sqlite_error() {
        Some(cause) if cause.extended_code.get() == ffi::SQLITE_CONSTRAINT_TRIGGER => {
            Failure::constraint(mask::values(&message, values))
        }
        // SQLite's own words for a constraint hold only names.
        Some(cause) if cause.code == ErrorCode::ConstraintViolation => error.into(),
        _ => Failure::refused(mask::values(&mask::quoted(&message), values)),
    }
}
