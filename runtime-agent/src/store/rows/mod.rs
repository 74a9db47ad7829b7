//! Every statement that the store runs, by subject. Each must mean the same to SQLite and to PostgreSQL.

macro_rules! params {
    ($($value:expr),*) => { &[$($crate::store::connection::Param::from($value)),*] };
}

mod audit;
mod batch;
mod calls;
mod conversations;
mod keys;
mod notices;
mod owners;
mod pins;
mod policies;
mod requests;
mod sightings;
mod spends;
mod tallies;
mod tasks;
mod vectors;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use cameleer_control_proto::audit::Head;
use chrono::DateTime;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{from_str, to_string};

pub(crate) use self::audit::{BLOCK, RecordRow};
pub(super) use self::batch::Batch;
use self::keys::Indexing;
pub(crate) use self::keys::NewKeys;
pub(crate) use self::notices::{ENDPOINT, NoticeRow};
pub(crate) use self::owners::Owner;
pub(crate) use self::requests::{Cursor, RequestRow};
pub(crate) use self::sightings::Sighting;
use self::spends::Balance;
pub(crate) use self::tallies::Count;
pub(crate) use self::tallies::Holding;
use self::tallies::Tallies;
pub(crate) use self::tasks::TaskRow;
use super::Result;
use super::connection::{Connection, News, Param, Row};
use super::database::Process;
use super::error::StoreError;
use super::scope::Scope;
use super::switches::Switch;
use crate::lifecycle::Time;

/// One transaction. Its methods read and write rows, and decide nothing.
pub(crate) struct Tx<'a> {
    pub(super) sql: &'a dyn Connection,
    pub(crate) process: &'a Process,
    /// The name under which this process holds calls.
    pub(crate) holder: Arc<str>,
    /// The one time of everything in the transaction.
    pub(crate) now: Time,
    pub(crate) totals: Totals,
    pub(crate) switches: Arc<Vec<Switch>>,
    pub(super) news: News,
    totals_before: Totals,
    new_keys: &'a mut NewKeys,
    keys_added: usize,
    /// The records that it has appended, and has yet to insert.
    unwritten_records: RefCell<Vec<RecordRow>>,
    tallies: Tallies,
    balances: BTreeMap<String, Balance>,
    /// Set if it writes to a server. Its records are then not in `totals` yet, and the counts there may be behind.
    batch: Option<Batch>,
}

/// The chain's head, and counts that would be slow to make afresh. Every transaction reads this row first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Totals {
    /// The version of the schema, by which a process learns that another has upgraded the store.
    pub(super) schema: u32,
    /// It is stored only with a change to the rest, since the last record says the same.
    pub(crate) head: Head,
    /// The last record that is known to be on the disk.
    pub(crate) synced: u64,
    /// The last record that was pruned. The sweep may have yet to remove it.
    pub(crate) pruned: u64,
    /// The last record that is in an archive.
    pub(crate) archived: u64,
    /// The records through this one have no entry in the journal any more.
    pub(crate) journal_erased: u64,
    /// The blocks of records before this one are indexed.
    pub(crate) indexed_blocks: u64,
    /// The last id that was given to a row.
    pub(crate) last_id: i64,
    /// The keys of the calls through this id are in the index.
    pub(super) keys_indexed: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) indexing: Option<Indexing>,
    /// Goes up whenever the switches change.
    pub(super) switch_revision: u64,
    /// And whenever the policy or the grants do.
    pub(crate) policy_revision: u64,
    pub(crate) calls: u64,
    pub(crate) call_bytes: u64,
    pub(super) calls_of_0_1_0: u64,
    pub(crate) waiting: u64,
    pub(crate) rate_uses: u64,
    pub(crate) conversations: u64,
}

impl<'a> Tx<'a> {
    fn new(sql: &'a dyn Connection, process: &'a Process, now: Time, new_keys: &'a mut NewKeys) -> Self {
        Self {
            sql,
            process,
            holder: Arc::clone(&process.instance),
            now,
            totals: Totals::default(),
            switches: Arc::default(),
            news: News::None,
            totals_before: Totals::default(),
            new_keys,
            keys_added: 0,
            unwritten_records: RefCell::default(),
            tallies: Tallies::default(),
            balances: BTreeMap::new(),
            batch: None,
        }
    }

    pub(super) fn of_batch(
        sql: &'a dyn Connection,
        process: &'a Process,
        now: Time,
        new_keys: &'a mut NewKeys,
        batch: Batch,
        totals: Totals,
        scope: &Scope,
    ) -> Result<Self> {
        let tx = Self {
            totals_before: totals.clone(),
            totals,
            batch: Some(batch),
            ..Self::new(sql, process, now, new_keys)
        };
        if let Scope::Calls(wants) = scope {
            tx.read_ahead(&wants.rows)?;
        }
        Ok(tx)
    }

    /// One that only reads, or has the store to itself.
    pub(super) fn begin(
        sql: &'a dyn Connection,
        process: &'a Process,
        now: Time,
        new_keys: &'a mut NewKeys,
    ) -> Result<Self> {
        let mut tx = Self::new(sql, process, now, new_keys);
        let totals = tx.documents("SELECT data FROM totals", &[])?.pop();
        tx.totals = totals.ok_or_else(|| StoreError::Damaged("its totals are missing".into()))?;
        if sql.log().is_some() {
            tx.follow_records()?;
        }
        tx.totals_before = tx.totals.clone();
        Ok(tx)
    }

    /// Writes what has been gathered, so that it can commit.
    pub(super) fn finish(&mut self) -> Result<()> {
        if self.batch.is_some() {
            return self.close_batch();
        }
        if self.keys_added > 0 {
            self.index_some_keys()?;
        }
        self.write_holdings()?;
        self.write_series()?;
        self.write_balances()?;
        self.write_records()?;
        if self.sql.log().is_some() {
            // A lone record would otherwise write a second page to that log.
            self.totals_before.head.clone_from(&self.totals.head);
        }
        if self.totals != self.totals_before {
            self.sql.execute("UPDATE totals SET data = ?1", params![&to_string(&self.totals)?])?;
        }
        Ok(())
    }

    pub(super) fn rows<T>(
        &self,
        sql: &'static str,
        params: &[Param<'_>],
        read: impl Fn(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.sql.query(sql, params, &mut |row| read(row).map(|it| all.push(it)))?;
        Ok(all)
    }

    fn numbers(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<i64>> {
        self.rows(sql, params, |row| row.int(0))
    }

    pub(super) fn count(&self, sql: &'static str, params: &[Param<'_>]) -> Result<u64> {
        Ok(self.rows(sql, params, |_| Ok(()))?.len() as u64)
    }

    pub(super) fn documents<T: DeserializeOwned>(
        &self,
        sql: &'static str,
        params: &[Param<'_>],
    ) -> Result<Vec<T>> {
        self.rows(sql, params, |row| Ok(from_str(row.text(0)?)?))
    }

    pub(crate) fn next_row(&mut self) -> i64 {
        self.totals.last_id += 1;
        self.new_keys.note_own_row(self.totals.last_id);
        self.totals.last_id
    }

    /// A number that is higher than those of all earlier commits, so that a reader can go on from the last that it has seen.
    /// On a server it is below zero until the commit.
    fn next_turn(&mut self) -> i64 {
        let Some(batch) = &mut self.batch else { return self.next_row() };
        batch.turns += 1;
        -batch.turns
    }

    pub(crate) fn random_id(&self, length: usize) -> String {
        self.process.random_id(length)
    }

    pub(crate) fn meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.documents("SELECT data FROM meta WHERE name = ?1", params![name])?.pop())
    }

    pub(crate) fn set_meta(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.sql.execute(
            "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET data = ?2",
            params![name, &to_string(value)?],
        )
    }

    pub(crate) fn remove_meta(&self, name: &str) -> Result<()> {
        self.sql.execute("DELETE FROM meta WHERE name = ?1", params![name])
    }

    /// Writes about as much as a call does, to see whether that is possible.
    pub(crate) fn probe(&self) -> Result<()> {
        let name = format!("probe:{}", self.process.instance);
        self.set_meta(&name, &format!("{:>60000}", self.now.timestamp_subsec_millis()))?;
        self.remove_meta(&name)
    }

    /// Has the database's log emptied soon, since that still holds what has been overwritten.
    pub(crate) fn empty_log_soon(&self) {
        self.sql.empty_log_soon();
    }

    /// Whether that has yet to happen.
    pub(crate) fn is_log_to_be_emptied(&self) -> bool {
        self.sql.is_log_to_be_emptied()
    }

    pub(crate) fn set_switches(&mut self, switches: Vec<Switch>) -> Result<()> {
        self.set_meta("switches", &switches)?;
        self.totals.switch_revision += 1;
        self.switches = Arc::new(switches);
        self.news = News::Switches;
        Ok(())
    }

    /// Whether a call is due, or there are rows for [`remove_expired_rows`](Self::remove_expired_rows).
    pub(crate) fn has_expired_rows(&self) -> Result<bool> {
        let sql = "SELECT 1 WHERE EXISTS (SELECT 1 FROM calls WHERE due <= ?1)
            OR EXISTS (SELECT 1 FROM requests WHERE verdict IS NOT NULL AND expires <= ?1)
            OR EXISTS (SELECT 1 FROM series WHERE expires <= ?1) OR EXISTS (SELECT 1 FROM spends WHERE expires <= ?1)
            OR EXISTS (SELECT 1 FROM grants WHERE expires <= ?1) OR EXISTS (SELECT 1 FROM sightings WHERE expires <= ?1)
            OR EXISTS (SELECT 1 FROM conversations WHERE expires <= ?1) OR EXISTS (SELECT 1 FROM audit WHERE seq <= ?2)
            OR EXISTS (SELECT 1 FROM tasks WHERE expires <= ?1)";
        Ok(self.count(sql, params![self.now, self.totals.gone()])? > 0)
    }

    /// Up to about `most` of each kind.
    pub(crate) fn remove_expired_rows(&mut self, most: u64) -> Result<()> {
        self.remove_expired_requests(most)?;
        self.remove_expired_series(most)?;
        self.remove_expired_tasks(most)?;
        self.remove_expired_conversations(most)?;
        self.remove_expired_grants()?;
        self.remove_expired_spends(most)?;
        self.remove_expired_sightings(most / 8)?;
        self.remove_gone_records(4 * most)
    }
}

/// Null is nothing.
fn time(row: &dyn Row, index: usize) -> Result<Option<Time>> {
    Ok(Some(row.int(index)?).filter(|millis| *millis != 0).and_then(DateTime::from_timestamp_millis))
}
