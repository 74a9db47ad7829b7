//! Every statement that the store runs.

use std::sync::Arc;

use cameleer_control_proto::audit::Entry;
use chrono::{DateTime, Utc};
use rusqlite::types::FromSql;
use rusqlite::{Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{from_str, to_string};

use super::Tx;
use crate::store::conversations::Holder;
use crate::store::model::{Approval, Intent, State, StoredCall, Summary, UndoStep};
use crate::store::{Result, StoreError};
use crate::switch::Switch;

impl Tx<'_> {
    fn execute(&self, sql: &str, params: impl Params) -> Result<u64> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)? as u64)
    }

    fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        let mut statement = self.sql.prepare_cached(sql)?;
        Ok(statement.query_map(params, |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    fn documents<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.column::<String>(sql, params)?.iter().map(|json| Ok(from_str(json)?)).collect()
    }

    fn millis(&self) -> i64 {
        self.now.timestamp_millis()
    }

    pub(super) fn read_summary(&self) -> Result<Summary> {
        let summary = self.documents("SELECT data FROM summary", [])?.pop();
        summary.ok_or_else(|| StoreError::Damaged("its summary is missing".into()))
    }

    pub(super) fn write_summary(&self) -> Result<()> {
        self.execute("UPDATE summary SET data = ?", [to_string(&self.summary)?]).map(drop)
    }

    pub(crate) fn meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.documents("SELECT data FROM meta WHERE name = ?", [name])?.pop())
    }

    pub(crate) fn set_meta(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO meta VALUES (?, ?)", [name, &to_string(value)?]).map(drop)
    }

    /// Writes about as much as a call does, to see whether that is possible.
    pub(crate) fn probe(&self) -> Result<()> {
        self.set_meta("probe", &format!("{:>60000}", self.millis() % 1000))?;
        self.execute("DELETE FROM meta WHERE name = 'probe'", []).map(drop)
    }

    pub(crate) fn set_switches(&mut self, switches: Vec<Switch>) -> Result<()> {
        self.set_meta("switches", &switches)?;
        self.summary.switch_revision += 1;
        self.switches = Arc::new(switches);
        Ok(())
    }
}

/// The audit chain.
impl Tx<'_> {
    pub(crate) fn append(&mut self, entry: &Entry) -> Result<()> {
        let line = entry.seal(&mut self.summary.head, self.now, self.owner);
        self.execute("INSERT INTO audit VALUES (?, ?)", params![self.summary.head.seq, line]).map(drop)
    }

    pub(crate) fn audit_lines(&self, after: u64, through: u64, most: u64) -> Result<Vec<(u64, String)>> {
        let [after, through] = [after, through].map(|seq| seq.min(i64::MAX.unsigned_abs()));
        let sql = "SELECT seq, line FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?";
        let mut statement = self.sql.prepare_cached(sql)?;
        let rows = statement.query_map([after, through, most], |row| row.try_into())?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    pub(crate) fn remove_audit_through(&self, seq: u64) -> Result<()> {
        self.execute("DELETE FROM audit WHERE seq <= ?", [seq]).map(drop)
    }
}

/// Owners.
impl Tx<'_> {
    pub(crate) fn add_owner(&self) -> Result<()> {
        self.execute("REPLACE INTO owners VALUES (?)", [self.owner]).map(drop)
    }

    pub(crate) fn owners(&self) -> Result<Vec<String>> {
        self.column("SELECT id FROM owners", [])
    }

    pub(crate) fn remove_owner(&self, owner: &str) -> Result<()> {
        self.execute("DELETE FROM owners WHERE id = ?", [owner]).map(drop)
    }
}

/// Calls and their keys.
impl Tx<'_> {
    fn calls(&self, sql: &str, params: impl Params) -> Result<Vec<StoredCall>> {
        let mut statement = self.sql.prepare_cached(sql)?;
        let rows = statement.query_map(params, |row| <(i64, String, String)>::try_from(row))?;
        let parse = |(id, state, intent): (i64, String, String)| {
            Ok(StoredCall { id, intent: from_str(&intent)?, state: from_str(&state)? })
        };
        rows.map(|row| parse(row?)).collect()
    }

    pub(crate) fn call(&self, id: i64) -> Result<Option<StoredCall>> {
        Ok(self.calls("SELECT id, state, data FROM calls WHERE id = ?", [id])?.pop())
    }

    pub(crate) fn state(&self, id: i64) -> Result<Option<State>> {
        Ok(self.documents("SELECT state FROM calls WHERE id = ?", [id])?.pop())
    }

    pub(crate) fn call_by_key(&self, key: &str) -> Result<Option<StoredCall>> {
        let sql = "SELECT id, state, data FROM call_keys JOIN calls ON id = call WHERE key = ?";
        Ok(self.calls(sql, [key])?.pop())
    }

    pub(crate) fn running_calls(&self, owner: &str) -> Result<Vec<StoredCall>> {
        self.calls("SELECT id, state, data FROM calls WHERE owner = ? AND expires IS NULL", [owner])
    }

    pub(crate) fn all_running_calls(&self) -> Result<Vec<StoredCall>> {
        let each: Result<Vec<_>> = self.owners()?.iter().map(|owner| self.running_calls(owner)).collect();
        Ok(each?.concat())
    }

    /// The last calls that `owner` ended for callers in a session.
    pub(crate) fn last_session_calls(&self, owner: &str, most: usize) -> Result<Vec<StoredCall>> {
        let sql =
            "SELECT id, state, data FROM calls WHERE owner = ? AND expires > ? ORDER BY id DESC LIMIT ?";
        self.calls(sql, params![owner, self.millis(), most])
    }

    pub(crate) fn uncollected_calls(&self, collector: &str) -> Result<Vec<i64>> {
        self.column("SELECT id FROM calls WHERE uncollected_by = ?", [collector])
    }

    pub(crate) fn expired_calls(&self, most: u64) -> Result<Vec<i64>> {
        self.column("SELECT id FROM calls WHERE expires <= ? LIMIT ?", params![self.millis(), most])
    }

    pub(crate) fn insert_call(&mut self, intent: &Intent, state: &State) -> Result<i64> {
        let (owner, expires, collector) = call_columns(intent, state);
        let sql = "INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?)";
        self.execute(sql, params![owner, expires, collector, to_string(state)?, to_string(intent)?])?;
        self.summary.calls += 1;
        Ok(self.sql.last_insert_rowid())
    }

    pub(crate) fn set_state(&self, id: i64, intent: &Intent, state: &State) -> Result<()> {
        let (owner, expires, collector) = call_columns(intent, state);
        let sql = "UPDATE calls SET owner = ?, expires = ?, uncollected_by = ?, state = ? WHERE id = ?";
        self.execute(sql, params![owner, expires, collector, to_string(state)?, id]).map(drop)
    }

    pub(crate) fn remove_call(&mut self, id: i64) -> Result<()> {
        self.execute("DELETE FROM call_keys WHERE call = ?", [id])?;
        let removed = self.execute("DELETE FROM calls WHERE id = ?", [id])?;
        self.summary.calls = self.summary.calls.saturating_sub(removed);
        Ok(())
    }

    /// Lets `key` find the call, unless it finds another already.
    pub(crate) fn add_key(&self, key: &str, id: i64) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO call_keys VALUES (?, ?)", params![key, id]).map(drop)
    }

    /// Lets `key` find the call, in place of any other.
    pub(crate) fn take_key(&self, key: &str, id: i64) -> Result<()> {
        self.execute("REPLACE INTO call_keys VALUES (?, ?)", params![key, id]).map(drop)
    }

    pub(crate) fn remove_key(&self, key: &str, id: i64) -> Result<()> {
        self.execute("DELETE FROM call_keys WHERE key = ? AND call = ?", params![key, id]).map(drop)
    }
}

fn call_columns<'a>(intent: &Intent, state: &'a State) -> (Option<&'a str>, Option<i64>, Option<String>) {
    match state {
        State::Parked { .. } => (None, None, None),
        State::Running { owner, .. } => (Some(owner), None, None),
        State::Denied { until, .. } | State::Paused { until, .. } => {
            (None, Some(until.timestamp_millis()), None)
        }
        State::Ended { owner, once, until, .. } => {
            let in_session = intent.caller.session.is_some() && intent.reconnect_key.is_some();
            (in_session.then_some(owner), Some(until.timestamp_millis()), once.then(|| intent.collector()))
        }
    }
}

/// Approvals.
impl Tx<'_> {
    pub(crate) fn approval(&self, handle: &str) -> Result<Option<Approval>> {
        Ok(self.documents("SELECT data FROM approvals WHERE handle = ?", [handle])?.pop())
    }

    pub(crate) fn approvals_starting(&self, prefix: &str, most: u64) -> Result<Vec<Approval>> {
        // Every character of a handle sorts before `~`.
        let sql = "SELECT data FROM approvals WHERE handle >= ?1 AND handle < ?1 || '~' LIMIT ?2";
        self.documents(sql, params![prefix, most])
    }

    pub(crate) fn waiting_approvals(&self) -> Result<Vec<Approval>> {
        self.documents(
            "SELECT data FROM approvals WHERE waiting AND +expires > ? ORDER BY rowid",
            [self.millis()],
        )
    }

    pub(crate) fn count_waiting_for(&self, principal: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM approvals WHERE counted_for = ? AND +expires > ?";
        Ok(self.column(sql, params![principal, self.millis()])?.pop().unwrap_or(0))
    }

    pub(crate) fn expired_approvals(&self, most: u64) -> Result<Vec<Approval>> {
        self.documents("SELECT data FROM approvals WHERE expires <= ? LIMIT ?", params![self.millis(), most])
    }

    pub(crate) fn notices_due_by(&self, time: DateTime<Utc>, most: u64) -> Result<Vec<Approval>> {
        let sql = "SELECT data FROM approvals WHERE notice_due <= ? ORDER BY notice_due LIMIT ?";
        self.documents(sql, params![time.timestamp_millis(), most])
    }

    pub(crate) fn save_approval(&self, approval: &Approval) -> Result<()> {
        let waiting = approval.verdict.is_none();
        let counted_for = (waiting && !approval.outcome_unknown).then_some(&approval.principal);
        let notice_due = approval.notice_due.filter(|_| waiting).map(|due| due.timestamp_millis());
        let expires = approval.expires_at.timestamp_millis();
        let sql = "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                   SET waiting = ?2, counted_for = ?3, expires = ?4, notice_due = ?5, data = ?6";
        self.execute(
            sql,
            params![approval.handle, waiting, counted_for, expires, notice_due, to_string(approval)?],
        )?;
        Ok(())
    }

    pub(crate) fn remove_approval(&self, handle: &str) -> Result<()> {
        self.execute("DELETE FROM approvals WHERE handle = ?", [handle]).map(drop)
    }
}

/// Undo steps.
impl Tx<'_> {
    pub(crate) fn undo_step(&self, id: i64) -> Result<Option<UndoStep>> {
        Ok(self.documents("SELECT data FROM undo_steps WHERE id = ?", [id])?.pop())
    }

    /// The steps of a conversation, in no order.
    pub(crate) fn undo_steps(&self, conversation: &str) -> Result<Vec<UndoStep>> {
        self.documents("SELECT data FROM undo_steps WHERE conversation = ?", [conversation])
    }

    pub(crate) fn expired_undo_steps(&self, most: u64) -> Result<Vec<i64>> {
        self.column("SELECT id FROM undo_steps WHERE expires <= ? LIMIT ?", params![self.millis(), most])
    }

    pub(crate) fn save_undo_step(&mut self, step: &UndoStep) -> Result<()> {
        self.remove_undo_step(step.id)?;
        let expires = step.held_by.is_none().then(|| step.until.timestamp_millis());
        let conversation = step.intent.caller.conversation_id();
        self.execute(
            "INSERT INTO undo_steps VALUES (?, ?, ?, ?)",
            params![step.id, conversation, expires, to_string(step)?],
        )?;
        self.summary.undo_steps += 1;
        Ok(())
    }

    pub(crate) fn remove_undo_step(&mut self, id: i64) -> Result<()> {
        let removed = self.execute("DELETE FROM undo_steps WHERE id = ?", [id])?;
        self.summary.undo_steps = self.summary.undo_steps.saturating_sub(removed);
        Ok(())
    }
}

/// Rate limits.
impl Tx<'_> {
    /// When the `nth` newest use of `key` stops counting, if there are that many.
    pub(crate) fn nth_rate_use(&self, key: &str, nth: u32) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT expires FROM rate_uses WHERE key = ? AND expires > ? ORDER BY expires DESC LIMIT 1 OFFSET ?";
        Ok(self
            .column(sql, params![key, self.millis(), nth - 1])?
            .pop()
            .and_then(DateTime::from_timestamp_millis))
    }

    pub(crate) fn add_rate_use(&mut self, key: &str, until: DateTime<Utc>) -> Result<()> {
        self.summary.rate_uses += 1;
        self.execute("INSERT INTO rate_uses VALUES (?, ?)", params![key, until.timestamp_millis()]).map(drop)
    }

    pub(crate) fn expired_rate_uses(&self, most: u64) -> Result<Vec<i64>> {
        self.column("SELECT rowid FROM rate_uses WHERE expires <= ? LIMIT ?", params![self.millis(), most])
    }

    pub(crate) fn remove_rate_use(&mut self, id: i64) -> Result<()> {
        self.summary.rate_uses = self.summary.rate_uses.saturating_sub(1);
        self.execute("DELETE FROM rate_uses WHERE rowid = ?", [id]).map(drop)
    }
}

/// Conversations.
impl Tx<'_> {
    pub(crate) fn conversation(&self, key: &str) -> Result<Option<(Option<Holder>, Option<String>)>> {
        let mut statement =
            self.sql.prepare_cached("SELECT owner, turn, data FROM conversations WHERE key = ?")?;
        let mut rows = statement
            .query_map([key], |row| <(Option<String>, Option<String>, Option<String>)>::try_from(row))?;
        Ok(rows.next().transpose()?.map(|(owner, turn, data)| (owner.zip(turn), data)))
    }

    pub(crate) fn set_conversation(&self, key: &str, turn: Option<&str>, data: Option<&str>) -> Result<()> {
        let expires = (self.now + self.limits.conversation_window).timestamp_millis();
        self.execute(
            "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?)",
            params![key, self.owner, turn, expires, data],
        )
        .map(drop)
    }

    pub(crate) fn release_conversation(&self, key: &str, turn: &str) -> Result<()> {
        self.execute("UPDATE conversations SET turn = NULL WHERE key = ? AND turn = ?", [key, turn]).map(drop)
    }

    pub(crate) fn expired_conversations(&self, most: u64) -> Result<Vec<String>> {
        self.column("SELECT key FROM conversations WHERE expires <= ? LIMIT ?", params![self.millis(), most])
    }

    pub(crate) fn remove_conversation(&mut self, key: &str) -> Result<()> {
        let removed = self.execute("DELETE FROM conversations WHERE key = ?", [key])?;
        self.summary.conversations = self.summary.conversations.saturating_sub(removed);
        Ok(())
    }
}
