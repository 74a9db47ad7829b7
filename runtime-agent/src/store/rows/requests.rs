//! The handles of requests to a person, and how they were decided.

use serde_json::{from_str, to_string};

use super::{Count, ENDPOINT, Tx};
use crate::lifecycle::{ApprovalRequest, Call, Time, Verdict};
use crate::store::connection::Param;
use crate::store::{Lock, Result};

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
    /// It is higher with each later change of any request.
    pub(crate) changed: i64,
    pub(crate) verdict: Option<Verdict>,
    /// Its principal, while it waits, unless its outcome is unknown.
    pub(crate) counted_for: Option<String>,
}

macro_rules! select_requests {
    ($rest:literal) => {
        concat!(
            "SELECT handle, call, tool, waiting_since, votes, changed, verdict, counted_for FROM requests ",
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
                changed: row.int(5)?,
                verdict: Some(row.text(6)?)
                    .filter(|verdict| !verdict.is_empty())
                    .map(from_str)
                    .transpose()?,
                counted_for: Some(row.text(7)?).filter(|name| !name.is_empty()).map(from_str).transpose()?,
            })
        })
    }

    pub(crate) fn request(&self, handle: &str) -> Result<Option<RequestRow>> {
        Ok(self.requests(select_requests!("WHERE handle = ?1"), params![handle])?.pop())
    }

    pub(crate) fn requests_starting(&self, prefix: &str, most: u64) -> Result<Vec<RequestRow>> {
        // Every character of a handle sorts before `~`.
        let sql = select_requests!("WHERE handle >= ?1 AND handle < ?2 LIMIT ?3");
        let read = || self.requests(sql, params![prefix, &format!("{prefix}~"), most]);
        match &read()?[..] {
            // It changes only together with its call, so it is read again once that is locked.
            [only] if self.batch.is_some() && only.verdict.is_none() => {
                self.call_in(only.call).and_then(|_| read())
            }
            found => Ok(found.to_vec()),
        }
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
        self.lock(|| [Lock::named(&["waiting", principal])])?;
        let sql = "SELECT count(*) FROM requests WHERE counted_for = ?1 AND expires > ?2";
        Ok(self.numbers(sql, params![&to_string(principal)?, self.now])?.pop().unwrap_or(0).unsigned_abs())
    }

    /// Those that have changed since the row `after` was given out, in that order.
    pub(crate) fn changed_requests(&self, after: i64, most: u64) -> Result<Vec<RequestRow>> {
        self.requests(select_requests!("WHERE changed > ?1 ORDER BY changed LIMIT ?2"), params![after, most])
    }

    /// A notice is due at once, if the call has an endpoint for one.
    pub(crate) fn open_request(&mut self, call: &Call, request: &ApprovalRequest) -> Result<()> {
        let intent = &call.intent;
        let counted_for =
            (!request.is_unknown_outcome()).then(|| to_string(&intent.caller.principal)).transpose()?;
        self.add_to(Count::Waiting, 1);
        if intent.terms.approval_endpoint.is_some() {
            self.add_notice(ENDPOINT, &request.handle)?;
        }
        let changed = self.next_turn();
        self.sql.execute(
            "INSERT INTO requests VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, NULL, ?8)",
            params![
                &request.handle,
                call.id.row,
                &intent.tool,
                request.since,
                counted_for.as_ref(),
                request.votes.len() as u64,
                request.expires.map_or(i64::MAX, |expires| expires.timestamp_millis()),
                changed
            ],
        )
    }

    pub(crate) fn set_votes(&mut self, request: &ApprovalRequest) -> Result<()> {
        let sql = "UPDATE requests SET votes = ?2, changed = ?3 WHERE handle = ?1";
        self.sql.execute(sql, params![&request.handle, request.votes.len() as u64, self.next_turn()])
    }

    /// Its verdict is kept `until` then.
    pub(crate) fn close_request(&mut self, handle: &str, verdict: &Verdict, until: Time) -> Result<()> {
        self.add_to(Count::Waiting, -1);
        let sql = "UPDATE requests SET waiting_since = NULL, counted_for = NULL, verdict = ?2, expires = ?3, changed = ?4
            WHERE handle = ?1";
        self.sql.execute(sql, params![handle, &to_string(verdict)?, until, self.next_turn()])
    }

    pub(crate) fn set_verdict(&mut self, handle: &str, verdict: &Verdict) -> Result<()> {
        let sql = "UPDATE requests SET verdict = ?2, changed = ?3 WHERE handle = ?1";
        self.sql.execute(sql, params![handle, &to_string(verdict)?, self.next_turn()])
    }

    pub(super) fn remove_expired_requests(&self, most: u64) -> Result<()> {
        let sql = "DELETE FROM requests WHERE handle IN
            (SELECT handle FROM requests WHERE verdict IS NOT NULL AND expires <= ?1 LIMIT ?2) RETURNING handle";
        let handles: Vec<String> = self.rows(sql, params![self.now, most], |row| Ok(row.text(0)?.into()))?;
        // Those of a channel that is no longer configured.
        let sql = "DELETE FROM notices WHERE handle = ?1";
        handles.iter().try_for_each(|handle| self.sql.execute(sql, params![handle]))
    }
}
