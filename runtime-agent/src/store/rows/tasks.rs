//! Tasks. Each counts as a stored call of its principal, with the bytes of its outcome.

use serde::{Deserialize, Serialize};
use serde_json::{from_str, to_string};

use super::Tx;
use crate::lifecycle::{Call, TaskOutcome, Time};
use crate::store::Result;
use crate::store::connection::Row;

/// What a client asks after in place of a call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TaskRow {
    pub(crate) id: String,
    /// Its call's row.
    pub(crate) call: i64,
    pub(crate) tool: String,
    pub(crate) principal: String,
    pub(crate) conversation: Option<String>,
    pub(crate) since: Time,
    pub(crate) end: Option<TaskEnd>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TaskEnd {
    /// The attempt that its call was at.
    pub(crate) attempt: u32,
    pub(crate) at: Time,
    pub(crate) until: Time,
    bytes: i64,
}

impl Tx<'_> {
    pub(crate) fn task(&self, id: &str) -> Result<Option<(TaskRow, Option<TaskOutcome>)>> {
        let read = |row: &dyn Row| {
            let outcome = Some(row.text(1)?).filter(|outcome| !outcome.is_empty());
            Ok((from_str(row.text(0)?)?, outcome.map(from_str).transpose()?))
        };
        let sql = "SELECT data, outcome FROM tasks WHERE id = ?1 AND (expires IS NULL OR expires > ?2)";
        Ok(self.rows(sql, params![id, self.now], read)?.pop())
    }

    pub(crate) fn open_tasks_of(&self, row: i64) -> Result<Vec<TaskRow>> {
        self.documents("SELECT data FROM tasks WHERE call = ?1 AND expires IS NULL", params![row])
    }

    pub(crate) fn insert_task(&mut self, task: &TaskRow) -> Result<()> {
        self.take_read_ahead(task.call);
        self.count_holding(&task.principal, 1, 0);
        let sql = "INSERT INTO tasks VALUES (?1, ?2, NULL, ?3, NULL)";
        self.sql.execute(sql, params![&task.id, task.call, &to_string(task)?])
    }

    /// The outcome is kept `until` then.
    pub(crate) fn end_tasks(&mut self, call: &Call, outcome: &TaskOutcome, until: Time) -> Result<()> {
        let outcome = to_string(outcome)?;
        let end = TaskEnd { attempt: call.attempt, at: self.now, until, bytes: outcome.len() as i64 };
        for task in self.open_tasks_of(call.id.row)? {
            self.count_holding(&task.principal, 0, end.bytes);
            let task = TaskRow { end: Some(end), ..task };
            let sql = "UPDATE tasks SET expires = ?2, data = ?3, outcome = ?4 WHERE id = ?1";
            self.sql.execute(sql, params![&task.id, until, &to_string(&task)?, &outcome])?;
        }
        Ok(())
    }

    pub(super) fn remove_expired_tasks(&mut self, most: u64) -> Result<()> {
        let sql = "DELETE FROM tasks WHERE id IN (SELECT id FROM tasks WHERE expires <= ?1 LIMIT ?2) RETURNING data";
        for task in self.documents::<TaskRow>(sql, params![self.now, most])? {
            self.count_holding(&task.principal, -1, -task.end.map_or(0, |end| end.bytes));
        }
        Ok(())
    }
}
