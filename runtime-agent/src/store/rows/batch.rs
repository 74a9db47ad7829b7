//! A transaction that writes to a server, beside those of other replicas.
//!
//! It takes a [`Lock`] before it reads what it may change, and fails as [contended](StoreError::Contended) if another has
//! that. What all replicas change, it only notes: its records, and what it adds to counts and balances. The server applies
//! those in the same message as the commit (`close_batch` in `schema/fleet.sql`), and refuses it if the switches or the
//! policy have changed meanwhile.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::DateTime;
use serde::Deserialize;
use serde_json::{Value, from_str, json, to_string, to_value};

use super::{Totals, Tx};
use crate::lifecycle::{Call, Time};
use crate::store::connection::Connection;
use crate::store::scope::{Lock, Scope, Wants};
use crate::store::{Result, StoreError};

/// The step of the sequence `ids`.
const IDS: i64 = 1 << 16;
/// The server works these out itself.
const SERVERS_OWN: [&str; 2] = ["last_id", "synced"];

pub(in crate::store) struct Batch {
    /// The id before its first.
    last_id: i64,
    /// Whether it has each lock that it has asked for.
    locks: RefCell<HashMap<Lock, bool>>,
    /// What each key finds, as far as that has been read ahead.
    pub(super) keys: RefCell<HashMap<String, Option<i64>>>,
    /// Calls that have been read ahead, and have not changed since.
    pub(super) calls: RefCell<HashMap<i64, Call>>,
    /// Each record's fields, and its entry in the journal.
    pub(super) records: Vec<(String, String)>,
    pub(super) counts: BTreeMap<&'static str, i64>,
    pub(super) turns: i64,
}

/// What `open_batch` answers.
#[derive(Deserialize)]
struct Opened {
    refused: HashSet<Lock>,
    now: i64,
    last_id: i64,
    totals: String,
    keys: HashMap<String, i64>,
}

impl Batch {
    /// With the totals, and the server's time.
    pub(in crate::store) fn open(
        sql: &dyn Connection,
        instance: &str,
        scope: &Scope,
    ) -> Result<(Self, Totals, Time)> {
        let for_store = Wants { locks: vec![Lock::of_store()], ..Wants::default() };
        let wants = if let Scope::Calls(wants) = scope { wants } else { &for_store };
        let own = Lock::of_process(instance);
        let mut answer = String::new();
        sql.query(
            "SELECT open_batch(?1, ?2::text::jsonb)",
            params![own.0, &to_string(wants)?],
            &mut |row| row.text(0).map(|text| answer.push_str(text)),
        )?;
        let Opened { refused, now, last_id, totals, keys } = from_str(&answer)?;
        if refused.contains(&Lock::of_store()) {
            return Err(StoreError::Contended);
        }
        let locks = wants.locks.iter().chain([&own]).map(|lock| (*lock, !refused.contains(lock)));
        let batch = Self {
            last_id,
            locks: RefCell::new(locks.collect()),
            keys: RefCell::new(wants.keys.iter().map(|key| (key.clone(), keys.get(key).copied())).collect()),
            calls: RefCell::default(),
            records: Vec::new(),
            counts: BTreeMap::new(),
            turns: 0,
        };
        Ok((
            batch,
            Totals { last_id, ..from_str(&totals)? },
            DateTime::from_timestamp_millis(now).unwrap_or_default(),
        ))
    }

    pub(super) fn has(&self, lock: Lock) -> bool {
        self.locks.borrow().get(&lock) == Some(&true)
    }
}

impl Tx<'_> {
    /// Takes these until the commit. It says whether any is new, since what was read without it may be out of date.
    /// A transaction that has the store to itself, or only reads, needs none.
    pub(crate) fn lock<L: IntoIterator<Item = Lock>>(&self, locks: impl FnOnce() -> L) -> Result<bool> {
        let Some(batch) = &self.batch else { return Ok(false) };
        let wanted = Vec::from_iter(locks());
        let mut known = batch.locks.borrow_mut();
        let new: Vec<_> = wanted.iter().filter(|lock| !known.contains_key(lock)).copied().collect();
        if !new.is_empty() {
            let sql = "SELECT refused_locks(?1::text::jsonb)::text";
            let refused: HashSet<Lock> =
                self.documents(sql, params![&to_string(&new)?])?.pop().unwrap_or_default();
            known.extend(new.iter().map(|lock| (*lock, !refused.contains(lock))));
        }
        if wanted.iter().all(|lock| known[lock]) { Ok(!new.is_empty()) } else { Err(StoreError::Contended) }
    }

    /// It goes up with every change. An operation that is contended before its first leaves no trace.
    pub(in crate::store) fn changes(&self) -> usize {
        self.batch.as_ref().map_or(0, |batch| self.sql.writes() + batch.records.len() + self.tallies.writes)
    }

    /// Hands the server what it is to apply at the commit.
    pub(super) fn close_batch(&mut self) -> Result<()> {
        let holdings = self.take_holdings()?;
        self.write_series()?;
        let has_changes = self.changes() > 0 || self.totals != self.totals_before;
        let Some(batch) = self.batch.as_ref().filter(|_| has_changes) else { return Ok(()) };
        if self.totals.last_id - batch.last_id >= IDS {
            return Err(StoreError::Damaged("one transaction has needed too many ids".into()));
        }
        let before = to_value(&self.totals_before)?;
        let mut set: BTreeMap<String, Value> = serde_json::from_value(to_value(&self.totals)?)?;
        set.retain(|name, value| {
            before[name] != *value
                && !batch.counts.contains_key(name.as_str())
                && !SERVERS_OWN.contains(&name.as_str())
        });
        let relied_on = ["switch_revision", "policy_revision"]
            .into_iter()
            .chain(set.contains_key("head").then_some("head"));
        let (records, journal): (Vec<_>, Vec<_>) =
            batch.records.iter().map(|(fields, entry)| (fields, entry)).unzip();
        let closing = json!({
            "expected": relied_on.map(|name| (name, &before[name])).collect::<BTreeMap<_, _>>(),
            "set": set,
            "add": batch.counts,
            "records": records,
            "journal": journal,
            "last_id": self.totals.last_id,
            "turns": batch.turns,
            "holdings": holdings,
            "balances": self.changed_balances(),
        });
        self.sql
            .execute("SELECT set_config('cameleer.batch', ?1, true) IS NULL", params![&closing.to_string()])
    }
}
