//! The store on SQLite: the connection, its schema, and what a transaction is.

mod rows;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::platform;
use chrono::{DateTime, Utc};
use rusqlite::{Connection, TransactionBehavior};

use super::model::Summary;
use super::writer::Need;
use super::{Clock, Result, StoreError};
use crate::config::Limits;
use crate::switch::{Switch, Switchboard};

/// Each entry takes the schema from the version of its index to the next.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

pub(super) struct Database {
    connection: Connection,
    owner: String,
    clock: Clock,
    limits: Limits,
    switchboard: Arc<Switchboard>,
    /// The switches as last read, and their revision.
    switches: (u64, Arc<Vec<Switch>>),
    syncs: bool,
}

/// One transaction. Its methods, in `rows`, read and write rows and decide nothing.
pub(super) struct Tx<'a> {
    sql: &'a Connection,
    /// This process.
    pub(super) owner: &'a str,
    /// The one time of everything in the transaction.
    pub(super) now: DateTime<Utc>,
    pub(super) limits: &'a Limits,
    pub(super) summary: Summary,
    pub(super) switches: Arc<Vec<Switch>>,
    pub(super) switchboard: &'a Switchboard,
}

impl Database {
    pub(super) fn open(
        path: Option<&Path>,
        owner: String,
        clock: Clock,
        limits: Limits,
        switchboard: Arc<Switchboard>,
    ) -> Result<Self> {
        let mut connection = match path {
            Some(path) => open_file(path)?,
            None => Connection::open_in_memory()?,
        };
        connection.set_prepared_statement_cache_capacity(64);
        // Without `secure_delete`, arguments and results would outlast their windows in free pages.
        connection
            .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")?;
        migrate(&mut connection)?;
        Ok(Self { connection, owner, clock, limits, switchboard, switches: Default::default(), syncs: true })
    }

    /// Runs `body` in one transaction, and returns the summary as it was committed.
    pub(super) fn transact(
        &mut self,
        need: Need,
        body: impl FnOnce(&mut Tx<'_>) -> Result<()>,
    ) -> Result<Summary> {
        if need != Need::Read && self.syncs != (need == Need::Sync) {
            // In WAL mode a synced commit also syncs every commit before it, whichever process made it.
            self.connection.pragma_update(
                None,
                "synchronous",
                if need == Need::Sync { "FULL" } else { "NORMAL" },
            )?;
            self.syncs = need == Need::Sync;
        }
        let behavior =
            if need == Need::Read { TransactionBehavior::Deferred } else { TransactionBehavior::Immediate };
        let transaction = self.connection.transaction_with_behavior(behavior)?;
        let mut tx = Tx {
            sql: &transaction,
            owner: &self.owner,
            now: self.clock.now(),
            limits: &self.limits,
            summary: Summary::default(),
            switches: Arc::clone(&self.switches.1),
            switchboard: &self.switchboard,
        };
        let before = tx.read_summary()?;
        tx.summary = before.clone();
        if before.switch_revision != self.switches.0 {
            tx.switches = Arc::new(tx.meta("switches")?.unwrap_or_default());
        }
        body(&mut tx)?;
        if need == Need::Sync {
            tx.summary.synced = tx.summary.head.seq;
        }
        if tx.summary != before {
            tx.write_summary()?;
        }
        let Tx { summary, switches, .. } = tx;
        transaction.commit()?;
        if summary.switch_revision != self.switches.0 {
            self.switchboard.set_stored(Arc::clone(&switches));
            self.switches = (summary.switch_revision, switches);
        }
        Ok(summary)
    }
}

fn open_file(path: &Path) -> Result<Connection> {
    // Changing to WAL mode does not wait for other connections, so processes that start together take turns.
    let turn = platform::private_file().append(true).create(true).open(path.with_extension("lock"))?;
    turn.lock()?;
    // SQLite gives its side files the mode of this one. It must not be opened here once it exists, because
    // closing it would drop the locks that other connections of this process hold on it.
    if !path.exists() {
        platform::private_file().write(true).create_new(true).open(path)?;
    }
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_turn))?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216")?;
    Ok(connection)
}

/// Retries for about three seconds. SQLite's own handler backs off to 100 ms, and a busy process starves the rest.
#[expect(clippy::disallowed_methods, reason = "SQLite can only be polled for its write lock")]
fn wait_for_turn(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if attempts < 100 { 100 } else { 1000 }));
    attempts < 2800
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let pending = MIGRATIONS.get(version as usize..).ok_or(StoreError::TooNew(version))?;
    for (migration, next) in pending.iter().zip(version + 1..) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", next)?;
    }
    if version == 0 {
        transaction
            .execute("INSERT INTO summary VALUES (?)", [serde_json::to_string(&Summary::default())?])?;
    }
    Ok(transaction.commit()?)
}
