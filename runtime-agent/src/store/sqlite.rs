//! The store on SQLite. Processes take turns by its write lock.

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cameleer_control_proto::platform::{self, FileState};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, params_from_iter};

use super::checkpoint::Checkpoints;
use super::connection::{Begun, Connection, News, Param, Row};
use super::error::StoreError;
use super::writer::Need;
use super::{Result, connection, schema, sqlite_file};

/// How long the log may keep what has since been removed from the store.
const LOG_KEPT: Duration = if cfg!(test) { Duration::from_millis(200) } else { Duration::from_mins(1) };

pub(crate) struct Sqlite {
    connection: rusqlite::Connection,
    syncs: bool,
    is_patient: bool,
    checkpoints: Option<Checkpoints>,
    /// The file and its log as they were opened. SQLite would go on writing to them after they are deleted.
    files: Vec<(PathBuf, FileState)>,
    /// It stays open, so that a sync of it reports every write that has failed since the last. SQLite takes no lock on it.
    log: Option<Arc<File>>,
    /// When the log is next emptied, and how many rows had been changed at the last time.
    emptying: (Instant, u64),
    is_emptying_wanted: Cell<bool>,
}

impl Sqlite {
    /// Without a path, the database is in memory.
    pub(crate) fn open(path: Option<&Path>) -> Result<Self> {
        let connection = match path {
            Some(path) => open_file(path)?,
            None => rusqlite::Connection::open_in_memory()?,
        };
        connection.set_prepared_statement_cache_capacity(96);
        // Without `secure_delete`, arguments and results would outlast their windows in free pages.
        connection
            .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")?;
        let mut sqlite = Self {
            files: Vec::new(),
            log: None,
            connection,
            syncs: true,
            is_patient: true,
            checkpoints: path.map(|path| Checkpoints::of(path.into())),
            emptying: (Instant::now() + LOG_KEPT, 0),
            is_emptying_wanted: Cell::new(false),
        };
        sqlite.upgrade(path)?;
        // A new store has no log before that.
        for file in path.into_iter().flat_map(|path| [path.to_owned(), sqlite_file::log_of(path)]) {
            sqlite.files.extend(FileState::of(&file).ok().map(|opened| (file, opened)));
        }
        sqlite.log = sqlite.files.get(1).map(|(log, _)| File::open(log)).transpose()?.map(Arc::new);
        Ok(sqlite)
    }

    /// A failure closes the connection, which rolls it back.
    fn upgrade(&self, path: Option<&Path>) -> Result<()> {
        let version = || self.connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        // A store that is current can be read while a frozen process holds the write lock.
        if version()? == schema::VERSION {
            return Ok(());
        }
        // Processes that start together take turns, for as long as the first one needs.
        let _turn = path.map(take_turn).transpose()?;
        self.execute("BEGIN IMMEDIATE", &[])?;
        schema::upgrade(self, version()?)?;
        self.connection.pragma_update(None, "user_version", schema::VERSION)?;
        self.execute("COMMIT", &[])
    }

    fn check_files(&self) -> Result<()> {
        for (path, opened) in &self.files {
            let is_there = match FileState::of(path) {
                // Only the log is ever emptied.
                Ok(now) => {
                    now.is_same_file(opened) && (now.size > 0 || path.extension() != Some("db".as_ref()))
                }
                Err(error) => error.kind() != std::io::ErrorKind::NotFound,
            };
            if !is_there {
                return Err(StoreError::Lost(format!("{} was deleted, emptied or replaced", path.display())));
            }
        }
        Ok(())
    }

    fn be_patient(&mut self, is_patient: bool) -> rusqlite::Result<()> {
        if self.is_patient != is_patient {
            set_patience(&mut self.connection, is_patient)?;
            self.is_patient = is_patient;
        }
        Ok(())
    }
}

impl Connection for Sqlite {
    fn begin(&mut self, need: Need, is_patient: bool) -> Result<Begun> {
        if is_patient {
            self.check_files()?;
        }
        self.be_patient(is_patient)?;
        if need != Need::Read && self.syncs != (need == Need::Sync) {
            // In WAL mode a synced commit also syncs every commit before it, whichever process made it.
            self.connection.pragma_update(
                None,
                "synchronous",
                if need == Need::Sync { "FULL" } else { "NORMAL" },
            )?;
            self.syncs = need == Need::Sync;
        }
        self.execute(if need == Need::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])
            .map(|()| Begun::default())
    }

    fn execute(&self, sql: &'static str, params: &[Param<'_>]) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(params_from_iter(params))?;
        Ok(())
    }

    fn query(
        &self,
        sql: &'static str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    fn script(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    /// SQLite names the table that it cannot find.
    fn refuse_reads(&self, name: &str, message: &str) -> Result<()> {
        self.script(&format!("CREATE VIEW {name} AS SELECT * FROM \"{message}\""))
    }

    fn commit(&mut self, _: News) -> Result<()> {
        self.execute("COMMIT", &[])?;
        self.checkpoints.iter_mut().for_each(|it| it.keep_ahead(self.connection.total_changes()));
        Ok(())
    }

    fn check_integrity(&self) -> Result<()> {
        /// Reading a larger store would hold up its start for seconds.
        const LARGEST_CHECKED: u64 = 512 << 20;

        let damaged = |how: &str| Err(StoreError::Lost(format!("the store is damaged ({how})")));
        if let Some((path, _)) = self.files.first()
            && sqlite_file::is_cut_short(&self.connection, path)?
        {
            return damaged(sqlite_file::CUT_SHORT);
        }
        if self.files.iter().any(|(_, file)| file.size > LARGEST_CHECKED) {
            return Ok(());
        }
        let verdict: String = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" { Ok(()) } else { damaged(&verdict.replace('\n', " ")) }
    }

    /// Empties the log, which still has what was removed from the store.
    fn tidy(&mut self) {
        let (due, before) = self.emptying;
        let changes = self.connection.total_changes();
        if self.is_emptying_wanted.get() || (changes > before && Instant::now() > due) {
            let is_busy = self.be_patient(false).and_then(|()| {
                self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
            });
            self.emptying = match is_busy {
                Ok(false) => {
                    self.is_emptying_wanted.set(false);
                    (Instant::now() + LOG_KEPT, changes)
                }
                // Another connection is in the way.
                _ => (Instant::now() + LOG_KEPT / 60, before),
            };
        }
    }

    fn empty_log_soon(&self) {
        self.is_emptying_wanted.set(true);
    }

    fn is_log_to_be_emptied(&self) -> bool {
        self.is_emptying_wanted.get()
    }

    fn log(&self) -> Option<&Arc<File>> {
        self.log.as_ref()
    }

    fn roll_back(&mut self) {
        // It fails if SQLite has rolled back by itself.
        let _ = self.execute("ROLLBACK", &[]);
    }
}

impl rusqlite::ToSql for Param<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => slot.assign_null(),
            Self::Int(number) => slot.assign_int(*number),
            Self::Text(text) => slot.assign_transient_text(text),
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn int(&self, index: usize) -> Result<i64> {
        Ok(self.get::<_, Option<i64>>(index)?.unwrap_or_default())
    }

    fn text(&self, index: usize) -> Result<&str> {
        let text = self.get_ref(index)?.as_str_or_null();
        Ok(text.map_err(|error| StoreError::Damaged(error.to_string()))?.unwrap_or_default())
    }

    fn cells(&self) -> Result<Vec<connection::Cell>> {
        let cell = |index| {
            Ok(match self.get_ref(index)? {
                ValueRef::Null => connection::Cell::Null,
                ValueRef::Integer(number) => connection::Cell::Int(number),
                _ => connection::Cell::Text(self.text(index)?.into()),
            })
        };
        (0..self.as_ref().column_count()).map(cell).collect()
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Lost(format!("the store is damaged ({error})"))
            }
            _ => Self::Unavailable(Arc::new(error)),
        }
    }
}

fn take_turn(path: &Path) -> std::io::Result<File> {
    let turn = platform::private_file().append(true).create(true).open(path.with_extension("lock"))?;
    turn.lock().map(|()| turn)
}

fn open_file(path: &Path) -> Result<rusqlite::Connection> {
    // Changing to WAL mode does not wait for other connections, so processes that start together take turns.
    let _turn = take_turn(path)?;
    // SQLite gives its side files the mode of this one. It must not be opened here once it exists, because
    // closing it would drop the locks that other connections of this process hold on it.
    if !path.exists() {
        platform::private_file().write(true).create_new(true).open(path)?;
    }
    let mut connection = rusqlite::Connection::open(path)?;
    set_patience(&mut connection, true)?;
    // A lone call writes whole pages for one record, and waits while they go to the disk. It counts only for a new store.
    connection.execute_batch("PRAGMA page_size = 2048")?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 134217728")?;
    Ok(connection)
}

/// Whether the connection waits for the write lock, and copies a long log into the file after a commit.
fn set_patience(connection: &mut rusqlite::Connection, is_patient: bool) -> rusqlite::Result<()> {
    connection.busy_handler(is_patient.then_some(wait_for_turn))?;
    connection.pragma_update(None, "wal_autocheckpoint", if is_patient { 16000 } else { 0 })
}

/// Retries for about three seconds. SQLite's own handler backs off to 100 ms, and a busy process starves the rest.
#[expect(clippy::disallowed_methods, reason = "SQLite can only be polled for its write lock")]
fn wait_for_turn(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if attempts < 100 { 100 } else { 1000 }));
    attempts < 2800
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_was_removed_leaves_the_log_too() {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("store.db");
        let opened = crate::store::Store::for_test(crate::store::StoreAddress::File(store.clone())).await;
        for value in ["hunter2", ""] {
            opened.sync(move |tx| tx.set_meta("argument", &value)).await.unwrap();
        }
        let holds = |path: &Path| memchr::memmem::find(&std::fs::read(path).unwrap(), b"hunter2").is_some();
        let emptied = async {
            while holds(&store.with_extension("db-wal")) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), emptied).await.unwrap();
        assert!(!holds(&store));
    }
}
