//! Every statement that the store runs. Each must mean the same to SQLite and to PostgreSQL.

use std::sync::Arc;

use cameleer_control_proto::audit::Entry;
use cameleer_control_proto::reply::RunningRow;
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{from_str, to_string};

use super::connection::{News, Param, Row};
use super::conversations::Kept;
use super::database::Tx;
use super::listing::Cursor;
use super::lookup::BLOCK;
use super::model::{Approval, Intent, State, StoredCall, Summary, UndoStep};
use super::owners::Owner;
use super::{Result, StoreError};
use crate::policy::Switch;

macro_rules! params {
    ($($value:expr),*) => { &[$(Param::from($value)),*] };
}

impl Tx<'_> {
    fn rows<T>(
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

    fn count(&self, sql: &'static str, params: &[Param<'_>]) -> Result<u64> {
        Ok(self.rows(sql, params, |_| Ok(()))?.len() as u64)
    }

    fn documents<T: DeserializeOwned>(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<T>> {
        self.rows(sql, params, |row| Ok(from_str(row.text(0)?)?))
    }

    fn next_id(&mut self) -> i64 {
        self.summary.last_id += 1;
        self.summary.last_id
    }

    pub(super) fn read_summary(&self) -> Result<Summary> {
        let summary = self.documents("SELECT data FROM summary", &[])?.pop();
        summary.ok_or_else(|| StoreError::Damaged("its summary is missing".into()))
    }

    pub(super) fn write_summary(&self) -> Result<()> {
        self.sql.execute("UPDATE summary SET data = ?1", params![&to_string(&self.summary)?])
    }

    pub(super) fn meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.documents("SELECT data FROM meta WHERE name = ?1", params![name])?.pop())
    }

    pub(super) fn set_meta(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.sql.execute(
            "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET data = ?2",
            params![name, &to_string(value)?],
        )
    }

    /// Writes about as much as a call does, to see whether that is possible.
    pub(super) fn probe(&self) -> Result<()> {
        self.set_meta("probe", &format!("{:>60000}", self.now.timestamp_subsec_millis()))?;
        self.sql.execute("DELETE FROM meta WHERE name = 'probe'", &[])
    }

    pub(super) fn set_switches(&mut self, switches: Vec<Switch>) -> Result<()> {
        self.set_meta("switches", &switches)?;
        self.summary.switch_revision += 1;
        (self.switches, self.news) = (Arc::new(switches), News::Switches);
        Ok(())
    }

    pub(super) fn has_expired_rows(&self) -> Result<bool> {
        let sql = "SELECT 1 WHERE EXISTS (SELECT 1 FROM approvals WHERE expires <= ?1)
            OR EXISTS (SELECT 1 FROM calls WHERE expires <= ?1) OR EXISTS (SELECT 1 FROM undo_steps WHERE expires <= ?1)
            OR EXISTS (SELECT 1 FROM conversations WHERE expires <= ?1) OR EXISTS (SELECT 1 FROM rate_uses WHERE expires <= ?1)
            OR EXISTS (SELECT 1 FROM audit WHERE seq <= ?2)";
        Ok(self.count(sql, params![self.now, self.summary.pruned])? > 0)
    }
}

/// The audit chain.
impl Tx<'_> {
    pub(super) fn append(&mut self, entry: &Entry) -> Result<()> {
        let line = entry.seal(&mut self.summary.head, self.now, self.owner);
        self.unwritten.get_mut().push((self.summary.head.seq, line));
        Ok(())
    }

    /// Most of what an insert costs is for its statement, so records go in together.
    pub(super) fn write_records(&self) -> Result<()> {
        let records = self.unwritten.take();
        let params: Vec<_> =
            records.iter().flat_map(|(seq, line)| [Param::from(*seq), line.into()]).collect();
        let (sixes, rest) = params.as_chunks::<12>();
        let sql = "INSERT INTO audit VALUES (?1, ?2), (?3, ?4), (?5, ?6), (?7, ?8), (?9, ?10), (?11, ?12)";
        sixes.iter().try_for_each(|six| self.sql.execute(sql, six))?;
        rest.chunks(2).try_for_each(|one| self.sql.execute("INSERT INTO audit VALUES (?1, ?2)", one))
    }

    pub(super) fn audit_lines(&self, after: u64, through: u64, most: u64) -> Result<Vec<(u64, String)>> {
        self.write_records()?;
        let sql = "SELECT seq, line FROM audit WHERE seq > ?1 AND seq <= ?2 ORDER BY seq LIMIT ?3";
        self.rows(sql, params![after.max(self.summary.pruned), through, most], |row| {
            Ok((row.int(0)?.unsigned_abs(), row.text(1)?.into()))
        })
    }

    pub(super) fn remove_pruned_records(&self, most: u64) -> Result<()> {
        let sql =
            "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq <= ?1 ORDER BY seq LIMIT ?2)";
        self.sql.execute(sql, params![self.summary.pruned, most])?;
        self.sql.execute("DELETE FROM audit_blocks WHERE block < ?1", params![self.summary.pruned / BLOCK])
    }

    pub(super) fn add_indexed_block(&mut self, hashes: &str) -> Result<()> {
        self.summary.indexed_blocks += 1;
        self.sql.execute(
            "INSERT INTO audit_blocks VALUES (?1, ?2)",
            params![self.summary.indexed_blocks - 1, hashes],
        )
    }

    /// The first or last block from `first` through `last` that has each of `hashes`. Every block has the empty one.
    pub(super) fn indexed_block(
        &self,
        first: u64,
        last: u64,
        hashes: &[String; 4],
        is_last: bool,
    ) -> Result<Option<u64>> {
        macro_rules! ordered {
            ($order:literal) => {
                concat!(
                    "SELECT block FROM audit_blocks WHERE block BETWEEN ?1 AND ?2 AND instr(hashes, ?3) > 0
                     AND instr(hashes, ?4) > 0 AND instr(hashes, ?5) > 0 AND instr(hashes, ?6) > 0 ORDER BY block ",
                    $order,
                    " LIMIT 1"
                )
            };
        }
        let (sql, [a, b, c, d]) = (if is_last { ordered!("DESC") } else { ordered!("ASC") }, hashes);
        Ok(self.numbers(sql, params![first, last, a, b, c, d])?.pop().map(i64::unsigned_abs))
    }
}

/// Owners.
impl Tx<'_> {
    pub(super) fn save_owner(&self, lease_expires: Option<DateTime<Utc>>) -> Result<()> {
        let sql = "INSERT INTO owners VALUES (?1, ?2, ?3, '[]') ON CONFLICT (id) DO UPDATE SET expires = ?3";
        self.sql.execute(sql, params![self.owner, self.replica, lease_expires])
    }

    pub(super) fn set_reading(&self, calls: &[RunningRow]) -> Result<()> {
        self.sql
            .execute("UPDATE owners SET reading = ?2 WHERE id = ?1", params![self.owner, &to_string(calls)?])
    }

    pub(super) fn owners(&self) -> Result<Vec<Owner>> {
        self.rows("SELECT id, replica, expires, reading FROM owners", &[], |row| {
            let lease_expires =
                Some(row.int(2)?).filter(|millis| *millis > 0).and_then(DateTime::from_timestamp_millis);
            // Another release may spell them otherwise, and nothing is decided by them.
            let reading = from_str(row.text(3)?).unwrap_or_default();
            Ok(Owner { id: row.text(0)?.into(), replica: row.text(1)?.into(), lease_expires, reading })
        })
    }

    pub(super) fn remove_owner(&self, owner: &str) -> Result<()> {
        self.sql.execute("DELETE FROM owners WHERE id = ?1", params![owner])
    }
}

/// Calls and their keys.
impl Tx<'_> {
    fn calls(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<StoredCall>> {
        self.rows(sql, params, |row| {
            Ok(StoredCall {
                id: row.int(0)?,
                state: from_str(row.text(1)?)?,
                intent: from_str(row.text(2)?)?,
            })
        })
    }

    pub(super) fn call(&self, id: i64) -> Result<Option<StoredCall>> {
        Ok(self.calls("SELECT id, state, data FROM calls WHERE id = ?1", params![id])?.pop())
    }

    pub(super) fn call_text(&self, id: i64) -> Result<String> {
        let texts =
            self.rows("SELECT data FROM calls WHERE id = ?1", params![id], |row| Ok(row.text(0)?.into()));
        texts?.pop().ok_or_else(|| StoreError::Damaged(format!("the call {id} is missing")))
    }

    pub(super) fn state(&self, id: i64) -> Result<Option<State>> {
        Ok(self.documents("SELECT state FROM calls WHERE id = ?1", params![id])?.pop())
    }

    pub(super) fn running_calls(&self, owner: &str) -> Result<Vec<StoredCall>> {
        self.calls("SELECT id, state, data FROM calls WHERE owner = ?1 AND expires IS NULL", params![owner])
    }

    /// The last calls that `owner` ended for callers in a session.
    pub(super) fn last_session_calls(&self, owner: &str, most: u64) -> Result<Vec<StoredCall>> {
        let sql = "SELECT id, state, data FROM calls WHERE id IN
            (SELECT id FROM calls WHERE owner = ?1 AND expires > ?2 ORDER BY id + 0 DESC LIMIT ?3)";
        self.calls(sql, params![owner, self.now, most])
    }

    pub(super) fn uncollected_calls(&self, collector: &str) -> Result<Vec<i64>> {
        self.numbers("SELECT id FROM calls WHERE uncollected_by = ?1", params![collector])
    }

    pub(super) fn expired_calls(&self, most: u64) -> Result<Vec<i64>> {
        self.numbers("SELECT id FROM calls WHERE expires <= ?1 LIMIT ?2", params![self.now, most])
    }

    pub(super) fn insert_call(&mut self, intent: &Intent, state: &State) -> Result<i64> {
        let (id, (owner, expires, collector)) = (self.next_id(), call_columns(intent, state));
        let sql = "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.sql.execute(
            sql,
            params![id, owner, expires, collector.as_ref(), &to_string(state)?, &to_string(intent)?],
        )?;
        self.summary.calls += 1;
        Ok(id)
    }

    pub(super) fn set_state(&self, id: i64, intent: &Intent, state: &State) -> Result<()> {
        let (owner, expires, collector) = call_columns(intent, state);
        let sql = "UPDATE calls SET owner = ?2, expires = ?3, uncollected_by = ?4, state = ?5 WHERE id = ?1";
        self.sql.execute(sql, params![id, owner, expires, collector.as_ref(), &to_string(state)?])
    }

    /// The call must exist.
    pub(super) fn remove_call(&mut self, id: i64) -> Result<()> {
        self.summary.calls = self.summary.calls.saturating_sub(1);
        let sql =
            "DELETE FROM key_index WHERE key IN (SELECT key FROM call_keys WHERE call = ?1) AND call = ?1";
        self.sql.execute(sql, params![id])?;
        self.sql.execute("DELETE FROM call_keys WHERE call = ?1", params![id])?;
        self.sql.execute("DELETE FROM calls WHERE id = ?1", params![id])
    }

    pub(super) fn has_key(&self, key: &str, id: i64) -> Result<bool> {
        Ok(self.count("SELECT 1 FROM call_keys WHERE call = ?2 AND key = ?1", params![key, id])? > 0)
    }

    /// In order of their calls.
    pub(super) fn keys_after<T>(&self, id: i64, read: fn(&str) -> T) -> Result<Vec<(T, i64)>> {
        let sql = "SELECT key, call FROM call_keys WHERE call > ?1 ORDER BY call";
        self.rows(sql, params![id], |row| Ok((read(row.text(0)?), row.int(1)?)))
    }

    pub(super) fn indexed_holder(&self, key: &str) -> Result<Option<i64>> {
        Ok(self.numbers("SELECT call FROM key_index WHERE key = ?1", params![key])?.pop())
    }

    pub(super) fn insert_key(&self, key: &str, id: i64) -> Result<()> {
        self.sql.execute("INSERT INTO call_keys VALUES (?2, ?1)", params![key, id])
    }

    /// Does nothing if the call no longer has the key.
    pub(super) fn index_key(&self, key: &str, id: i64) -> Result<()> {
        let sql = "INSERT INTO key_index SELECT key, call FROM call_keys WHERE call = ?2 AND key = ?1 ON CONFLICT DO NOTHING";
        self.sql.execute(sql, params![key, id])
    }

    pub(super) fn delete_key(&self, key: &str, id: i64) -> Result<()> {
        self.sql.execute("DELETE FROM key_index WHERE key = ?1 AND call = ?2", params![key, id])?;
        self.sql.execute("DELETE FROM call_keys WHERE call = ?2 AND key = ?1", params![key, id])
    }
}

fn call_columns<'a>(
    intent: &Intent,
    state: &'a State,
) -> (Option<&'a String>, Option<DateTime<Utc>>, Option<String>) {
    match state {
        State::Parked { .. } => (None, None, None),
        State::Running { owner, .. } => (Some(owner), None, None),
        State::Denied { until, .. } | State::Paused { until, .. } => (None, Some(*until), None),
        State::Ended { owner, once, until, .. } => {
            let in_session = intent.caller.session.is_some() && intent.reconnect_key.is_some();
            (in_session.then_some(owner), Some(*until), once.then(|| intent.collector()))
        }
    }
}

/// Approvals.
impl Tx<'_> {
    pub(super) fn approval(&self, handle: &str) -> Result<Option<Approval>> {
        Ok(self.documents("SELECT data FROM approvals WHERE handle = ?1", params![handle])?.pop())
    }

    pub(super) fn approvals_starting(&self, prefix: &str, most: u64) -> Result<Vec<Approval>> {
        // Every character of a handle sorts before `~`.
        let sql = "SELECT data FROM approvals WHERE handle >= ?1 AND handle < ?2 LIMIT ?3";
        self.documents(sql, params![prefix, &format!("{prefix}~"), most])
    }

    /// The oldest first.
    pub(super) fn waiting_approvals(&self, after: Option<Cursor>, most: u64) -> Result<Vec<Approval>> {
        let sql =
            "SELECT data FROM approvals WHERE waiting_since IS NOT NULL AND (waiting_since, call) > (?1, ?2)
            AND +expires > ?3 ORDER BY waiting_since, call LIMIT ?4";
        let (since, call) = after.unwrap_or_default();
        self.documents(sql, params![since, call, self.now, most])
    }

    pub(super) fn count_waiting_for(&self, principal: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM approvals WHERE counted_for = ?1 AND +expires > ?2";
        Ok(self.numbers(sql, params![&to_string(principal)?, self.now])?.pop().unwrap_or(0).unsigned_abs())
    }

    pub(super) fn expired_approvals(&self, most: u64) -> Result<Vec<Approval>> {
        self.documents("SELECT data FROM approvals WHERE expires <= ?1 LIMIT ?2", params![self.now, most])
    }

    pub(super) fn notices_due_by(&self, time: DateTime<Utc>, most: u64) -> Result<Vec<Approval>> {
        self.documents(
            "SELECT data FROM approvals WHERE notice_due <= ?1 ORDER BY notice_due LIMIT ?2",
            params![time, most],
        )
    }

    pub(super) fn save_approval(&self, approval: &Approval) -> Result<()> {
        let waits = approval.verdict.is_none();
        let counted_for =
            (waits && !approval.outcome_unknown).then(|| to_string(&approval.principal)).transpose()?;
        let (since, notice_due) =
            (waits.then_some(approval.requested_at), approval.notice_due.filter(|_| waits));
        let sql = "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (handle) DO UPDATE
            SET waiting_since = ?3, counted_for = ?4, expires = ?5, notice_due = ?6, data = ?7";
        self.sql.execute(
            sql,
            params![
                &approval.handle,
                approval.call,
                since,
                counted_for.as_ref(),
                approval.expires_at,
                notice_due,
                &to_string(approval)?
            ],
        )
    }

    pub(super) fn remove_approval(&self, handle: &str) -> Result<()> {
        self.sql.execute("DELETE FROM approvals WHERE handle = ?1", params![handle])
    }
}

/// Undo steps.
impl Tx<'_> {
    pub(super) fn undo_step(&self, id: i64) -> Result<Option<UndoStep>> {
        Ok(self.documents("SELECT data FROM undo_steps WHERE id = ?1", params![id])?.pop())
    }

    /// The steps of a conversation, in no order.
    pub(super) fn undo_steps(&self, conversation: &str) -> Result<Vec<UndoStep>> {
        self.documents(
            "SELECT data FROM undo_steps WHERE conversation = ?1",
            params![&to_string(conversation)?],
        )
    }

    pub(super) fn save_undo_step(&mut self, step: &UndoStep) -> Result<()> {
        self.remove_undo_step(step.id)?;
        self.summary.undo_steps += 1;
        let (conversation, expires) =
            (to_string(&step.intent.caller.conversation_id())?, step.held_by.is_none().then_some(step.until));
        self.sql.execute(
            "INSERT INTO undo_steps VALUES (?1, ?2, ?3, ?4)",
            params![step.id, &conversation, expires, &to_string(step)?],
        )
    }

    pub(super) fn remove_undo_step(&mut self, id: i64) -> Result<()> {
        let removed = self.count("DELETE FROM undo_steps WHERE id = ?1 RETURNING 1", params![id])?;
        self.summary.undo_steps = self.summary.undo_steps.saturating_sub(removed);
        Ok(())
    }

    pub(super) fn remove_expired_undo_steps(&mut self, most: u64) -> Result<()> {
        let expired =
            self.numbers("SELECT id FROM undo_steps WHERE expires <= ?1 LIMIT ?2", params![self.now, most])?;
        expired.into_iter().try_for_each(|id| self.remove_undo_step(id))
    }
}

/// Rate limits.
impl Tx<'_> {
    /// When the `nth` newest use of `key` stops counting, if there are that many.
    pub(super) fn nth_rate_use(&self, key: &str, nth: u32) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT expires FROM rate_uses WHERE key = ?1 AND expires > ?2 ORDER BY expires DESC LIMIT 1 OFFSET ?3";
        Ok(self
            .numbers(sql, params![key, self.now, i64::from(nth) - 1])?
            .pop()
            .and_then(DateTime::from_timestamp_millis))
    }

    pub(super) fn add_rate_use(&mut self, key: &str, until: DateTime<Utc>) -> Result<()> {
        self.summary.rate_uses += 1;
        let id = self.next_id();
        self.sql.execute("INSERT INTO rate_uses VALUES (?1, ?2, ?3)", params![id, key, until])
    }

    pub(super) fn remove_expired_rate_uses(&mut self, most: u64) -> Result<()> {
        let sql = "DELETE FROM rate_uses WHERE id IN (SELECT id FROM rate_uses WHERE expires <= ?1 LIMIT ?2) RETURNING 1";
        self.summary.rate_uses =
            self.summary.rate_uses.saturating_sub(self.count(sql, params![self.now, most])?);
        Ok(())
    }
}

/// Conversations.
impl Tx<'_> {
    pub(super) fn conversation(&self, key: &str) -> Result<Option<Kept>> {
        let read = |row: &dyn Row| {
            Ok(Kept { owner: row.text(0)?.into(), turn: row.text(1)?.into(), saved: row.text(2)?.into() })
        };
        Ok(self.rows("SELECT owner, turn, data FROM conversations WHERE key = ?1", params![key], read)?.pop())
    }

    pub(super) fn set_conversation(&self, key: &str, turn: &str, saved: &str) -> Result<()> {
        let sql = "INSERT INTO conversations VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (key) DO UPDATE SET owner = ?2, turn = ?3, expires = ?4, data = ?5";
        self.sql
            .execute(sql, params![key, self.owner, turn, self.now + self.limits.conversation_window, saved])
    }

    pub(super) fn release_conversation(&self, key: &str, turn: &str) -> Result<()> {
        self.sql.execute(
            "UPDATE conversations SET owner = NULL, turn = NULL WHERE key = ?1 AND turn = ?2",
            params![key, turn],
        )
    }

    pub(super) fn remove_expired_conversations(&mut self, most: u64) -> Result<()> {
        let sql = "DELETE FROM conversations WHERE key IN (SELECT key FROM conversations WHERE expires <= ?1 LIMIT ?2) RETURNING 1";
        self.summary.conversations =
            self.summary.conversations.saturating_sub(self.count(sql, params![self.now, most])?);
        Ok(())
    }
}
