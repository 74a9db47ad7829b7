//! Calls. Their arguments are a column of their own, which is read only to run or show them.

use std::sync::Arc;

use serde_json::{from_str, to_string};

use super::Tx;
use crate::lifecycle::{Call, CallId, Intent};
use crate::store::connection::{News, Param, Row};
use crate::store::error::StoreError;
use crate::store::{Lock, Result};

/// 80 bits.
const RANDOM_LENGTH: usize = 16;

macro_rules! select_calls {
    ($rest:literal) => {
        select_calls!(", intent, journal", $rest)
    };
    ($more:literal, $rest:literal) => {
        concat!(
            "SELECT id, random, attempt, state, undo,
             (SELECT count(*) FROM tasks WHERE tasks.call = calls.id AND tasks.expires IS NULL)",
            $more,
            " FROM calls ",
            $rest
        )
    };
}

fn read_call(row: &dyn Row, intent: Arc<Intent>) -> Result<Call> {
    Ok(Call {
        id: CallId { row: row.int(0)?, random: row.text(1)?.into() },
        attempt: row.int(2)? as u32,
        state: from_str(row.text(3)?)?,
        undo: Some(row.text(4)?).filter(|undo| !undo.is_empty()).map(from_str).transpose()?,
        has_tasks: row.int(5)? > 0,
        intent,
    })
}

/// It leaves the store with the arguments.
fn journal_of(call: &Call) -> Result<Option<String>> {
    Ok(call.intent.journal.as_ref().filter(|_| call.needs_arguments()).map(to_string).transpose()?)
}

impl Tx<'_> {
    /// A transaction that writes has them to itself from here on.
    fn calls(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Call>> {
        loop {
            let calls = self.unlocked_calls(sql, params)?;
            if !self.lock(|| calls.iter().map(|call| Lock::of_call(&call.intent)))? {
                return Ok(calls);
            }
        }
    }

    /// On a server, reads those of these calls that are locked and small, in one round trip.
    pub(super) fn read_ahead(&self, rows: &[i64]) -> Result<()> {
        let Some(batch) = self.batch.as_ref().filter(|_| !rows.is_empty()) else { return Ok(()) };
        let sql = select_calls!(
            "WHERE id = ANY (translate(?1, '[]', '{}')::bigint[]) AND octet_length(state) < 65536"
        );
        let calls = self.unlocked_calls(sql, params![&to_string(rows)?])?;
        let locked = calls.into_iter().filter(|call| batch.has(Lock::of_call(&call.intent)));
        batch.calls.borrow_mut().extend(locked.map(|call| (call.id.row, call)));
        Ok(())
    }

    /// What was read ahead in `row`. It is good for one use.
    pub(super) fn take_read_ahead(&self, row: i64) -> Option<Call> {
        self.batch.as_ref()?.calls.borrow_mut().remove(&row)
    }

    fn unlocked_calls(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Call>> {
        self.rows(sql, params, |row| {
            let journal = Some(row.text(7)?).filter(|it| !it.is_empty()).map(from_str).transpose()?;
            read_call(row, Intent { journal, ..from_str(row.text(6)?)? }.into())
        })
    }

    /// A new id for a call in `row`.
    pub(crate) fn call_id(&self, row: i64) -> CallId {
        CallId { random: self.random_id(RANDOM_LENGTH), row }
    }

    pub(crate) fn call_in(&self, row: i64) -> Result<Option<Call>> {
        if let Some(call) = self.take_read_ahead(row) {
            return Ok(Some(call));
        }
        Ok(self.calls(select_calls!("WHERE id = ?1"), params![row])?.pop())
    }

    pub(crate) fn call(&self, id: &CallId) -> Result<Option<Call>> {
        Ok(self.call_in(id.row)?.filter(|call| call.id == *id))
    }

    /// The call `id`, if it is still at that attempt. It then still has that intent, which need not be read.
    pub(crate) fn call_at(&self, id: &CallId, attempt: u32, intent: &Arc<Intent>) -> Result<Option<Call>> {
        self.lock(|| [Lock::of_call(intent)])?;
        if let Some(call) = self.take_read_ahead(id.row) {
            return Ok((call.id == *id && call.attempt == attempt)
                .then(|| Call { intent: Arc::clone(intent), ..call }));
        }
        let sql = select_calls!("", "WHERE id = ?1 AND random = ?2 AND attempt = ?3");
        let read = |row: &dyn Row| read_call(row, Arc::clone(intent));
        Ok(self.rows(sql, params![id.row, &id.random, i64::from(attempt)], read)?.pop())
    }

    /// As JSON.
    pub(crate) fn arguments(&self, row: i64) -> Result<String> {
        let sql = "SELECT arguments FROM calls WHERE id = ?1 AND arguments IS NOT NULL";
        let texts = self.rows(sql, params![row], |row| Ok(row.text(0)?.into()));
        texts?
            .pop()
            .ok_or_else(|| StoreError::Damaged(format!("the arguments of the call {row} are missing")))
    }

    pub(crate) fn calls_held_by(&self, holder: &str) -> Result<Vec<Call>> {
        self.calls(select_calls!("WHERE holder = ?1"), params![holder])
    }

    pub(crate) fn rows_due(&self, most: u64) -> Result<Vec<i64>> {
        let sql = "SELECT id, intent FROM calls WHERE due <= ?1 LIMIT ?2";
        let read = |row: &dyn Row| {
            let intent =
                self.batch.as_ref().map(|_| from_str::<Intent>(row.text(1)?).map_err(StoreError::from));
            Ok((row.int(0)?, intent.transpose()?.map(|intent| Lock::of_call(&intent))))
        };
        let (rows, locks): (Vec<_>, Vec<_>) =
            self.rows(sql, params![self.now, most], read)?.into_iter().unzip();
        self.lock(|| locks.into_iter().flatten())?;
        self.read_ahead(&rows)?;
        Ok(rows)
    }

    /// The first after the row `after`. It reads all those in between.
    pub(crate) fn next_call_not_ended(&self, after: i64) -> Result<Option<Call>> {
        let sql = select_calls!(r#"WHERE id > ?1 AND state NOT LIKE '{"ended":%' ORDER BY id LIMIT 1"#);
        Ok(self.calls(sql, params![after])?.pop())
    }

    pub(crate) fn undo_step_of(&self, row: i64) -> Result<Option<Call>> {
        Ok(self.calls(select_calls!("WHERE undoes = ?1"), params![row])?.pop())
    }

    /// In no order.
    pub(crate) fn undo_steps(&self, conversation: &str) -> Result<Vec<Call>> {
        self.calls(select_calls!("WHERE undo_conversation = ?1"), params![&to_string(conversation)?])
    }

    pub(crate) fn insert_call(&mut self, call: &Call, arguments: &str) -> Result<()> {
        let conversation =
            call.undo.as_ref().map(|_| to_string(&call.intent.caller.conversation_id())).transpose()?;
        let undo = call.undo.as_ref().map(to_string).transpose()?;
        self.sql.execute(
            "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
            params![
                call.id.row,
                &call.id.random,
                i64::from(call.attempt),
                call.holder(),
                call.due(),
                call.undo.as_ref().map(|undo| undo.of),
                conversation.as_ref(),
                &to_string(&call.state)?,
                undo.as_ref(),
                &to_string(&call.intent)?,
                call.needs_arguments().then_some(arguments),
                journal_of(call)?.as_ref()
            ],
        )?;
        self.count_call(call, 1);
        Ok(())
    }

    /// `arguments` replace the stored ones, if they are given.
    pub(crate) fn update_call(&mut self, before: &Call, call: &Call, arguments: Option<&str>) -> Result<()> {
        let row = call.id.row;
        self.take_read_ahead(row);
        let undo = call.undo.as_ref().map(to_string).transpose()?;
        let state = to_string(&call.state)?;
        let sql = if call.needs_arguments() {
            "UPDATE calls SET attempt = ?2, holder = ?3, due = ?4, state = ?5, undo = ?6 WHERE id = ?1"
        } else {
            "UPDATE calls SET attempt = ?2, holder = ?3, due = ?4, state = ?5, undo = ?6, arguments = NULL, journal = NULL
             WHERE id = ?1"
        };
        self.sql.execute(
            sql,
            params![row, i64::from(call.attempt), call.holder(), call.due(), &state, undo.as_ref()],
        )?;
        if !Arc::ptr_eq(&before.intent, &call.intent) {
            self.sql.execute(
                "UPDATE calls SET intent = ?2 WHERE id = ?1",
                params![row, &to_string(&call.intent)?],
            )?;
        }
        if let Some(arguments) = arguments {
            let sql = "UPDATE calls SET arguments = ?2, journal = ?3 WHERE id = ?1";
            self.sql.execute(sql, params![row, arguments, journal_of(call)?.as_ref()])?;
        }
        self.count_call(before, -1);
        self.count_call(call, 1);
        self.tell_of_change(before);
        Ok(())
    }

    pub(crate) fn remove_call(&mut self, call: &Call) -> Result<()> {
        self.take_read_ahead(call.id.row);
        self.count_call(call, -1);
        self.tell_of_change(call);
        self.remove_keys(call.id.row)?;
        self.sql.execute("DELETE FROM calls WHERE id = ?1", params![call.id.row])
    }

    /// Others may be waiting for a call that ran or waited.
    fn tell_of_change(&mut self, before: &Call) {
        if before.needs_arguments() {
            self.news = self.news.max(News::Calls);
        }
    }
}
