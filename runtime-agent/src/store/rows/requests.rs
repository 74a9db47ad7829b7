//! The handles of requests to a person, their notices, and how they were decided.

use serde_json::{from_str, to_string};

use super::Tx;
use crate::lifecycle::{ApprovalRequest, Call, Time, Verdict};
use crate::store::Result;
use crate::store::connection::Param;

/// A place in the list of waiting calls: when one began to wait, and its row.
pub(crate) type Cursor = (i64, i64);

#[derive(Debug, Clone)]
pub(crate) struct RequestRow {
    pub(crate) handle: String,
    /// Its call's row.
    pub(crate) call: i64,
    pub(crate) tool: String,
    pub(crate) waiting_since: Option<Time>,
    pub(crate) votes: u32,
    pub(crate) notice_failures: u32,
    pub(crate) verdict: Option<Verdict>,
}

macro_rules! select_requests {
    ($rest:literal) => {
        concat!(
            "SELECT handle, call, tool, waiting_since, votes, notice_failures, verdict FROM requests ",
            $rest
        )
    };
}

impl Tx<'_> {
    fn requests(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<RequestRow>> {
        self.rows(sql, params, |row| {
            Ok(RequestRow {
                handle: row.text(0)?.into(),
                call: row.int(1)?,
                tool: row.text(2)?.into(),
                waiting_since: super::time(row, 3)?,
                votes: row.int(4)? as u32,
                notice_failures: row.int(5)? as u32,
                verdict: Some(row.text(6)?)
                    .filter(|verdict| !verdict.is_empty())
                    .map(from_str)
                    .transpose()?,
            })
        })
    }

    pub(crate) fn request(&self, handle: &str) -> Result<Option<RequestRow>> {
        Ok(self.requests(select_requests!("WHERE handle = ?1"), params![handle])?.pop())
    }

    pub(crate) fn requests_starting(&self, prefix: &str, most: u64) -> Result<Vec<RequestRow>> {
        // Every character of a handle sorts before `~`.
        let sql = select_requests!("WHERE handle >= ?1 AND handle < ?2 LIMIT ?3");
        self.requests(sql, params![prefix, &format!("{prefix}~"), most])
    }

    /// The oldest first.
    pub(crate) fn waiting_requests(&self, after: Option<Cursor>, most: u64) -> Result<Vec<RequestRow>> {
        let sql = select_requests!(
            "WHERE waiting_since IS NOT NULL AND (waiting_since, call) > (?1, ?2) AND expires > ?3
             ORDER BY waiting_since, call LIMIT ?4"
        );
        let (since, call) = after.unwrap_or_default();
        self.requests(sql, params![since, call, self.now, most])
    }

    /// Unknown outcomes are not counted.
    pub(crate) fn count_waiting_for(&self, principal: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM requests WHERE counted_for = ?1 AND expires > ?2";
        Ok(self.numbers(sql, params![&to_string(principal)?, self.now])?.pop().unwrap_or(0).unsigned_abs())
    }

    pub(crate) fn notices_due_by(&self, time: Time, most: u64) -> Result<Vec<RequestRow>> {
        self.requests(
            select_requests!("WHERE notice_due <= ?1 ORDER BY notice_due LIMIT ?2"),
            params![time, most],
        )
    }

    /// A notice is due at once, if the call has an endpoint for one.
    pub(crate) fn open_request(&mut self, call: &Call, request: &ApprovalRequest) -> Result<()> {
        let intent = &call.intent;
        let counted_for =
            (!request.is_unknown_outcome()).then(|| to_string(&intent.caller.principal)).transpose()?;
        self.totals.waiting += 1;
        self.sql.execute(
            "INSERT INTO requests VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, NULL)",
            params![
                &request.handle,
                call.id.row,
                &intent.tool,
                request.since,
                counted_for.as_ref(),
                request.votes.len() as u64,
                request.expires.map_or(i64::MAX, |expires| expires.timestamp_millis()),
                intent.terms.approval_endpoint.as_ref().map(|_| self.now)
            ],
        )
    }

    pub(crate) fn set_votes(&self, request: &ApprovalRequest) -> Result<()> {
        let votes = request.votes.len() as u64;
        self.sql.execute("UPDATE requests SET votes = ?2 WHERE handle = ?1", params![&request.handle, votes])
    }

    /// Does nothing to a request that has been decided.
    pub(crate) fn set_notice(&self, handle: &str, due: Option<Time>, failures: u32) -> Result<()> {
        let sql =
            "UPDATE requests SET notice_due = ?2, notice_failures = ?3 WHERE handle = ?1 AND verdict IS NULL";
        self.sql.execute(sql, params![handle, due, i64::from(failures)])
    }

    /// Its verdict is kept `until` then.
    pub(crate) fn close_request(&mut self, handle: &str, verdict: &Verdict, until: Time) -> Result<()> {
        self.totals.waiting = self.totals.waiting.saturating_sub(1);
        let sql = "UPDATE requests SET waiting_since = NULL, counted_for = NULL, notice_due = NULL, verdict = ?2, expires = ?3
            WHERE handle = ?1";
        self.sql.execute(sql, params![handle, &to_string(verdict)?, until])
    }

    pub(crate) fn set_verdict(&self, handle: &str, verdict: &Verdict) -> Result<()> {
        self.sql.execute(
            "UPDATE requests SET verdict = ?2 WHERE handle = ?1",
            params![handle, &to_string(verdict)?],
        )
    }

    pub(super) fn remove_expired_requests(&self, most: u64) -> Result<()> {
        let sql = "DELETE FROM requests WHERE handle IN
            (SELECT handle FROM requests WHERE verdict IS NOT NULL AND expires <= ?1 LIMIT ?2)";
        self.sql.execute(sql, params![self.now, most])
    }
}
