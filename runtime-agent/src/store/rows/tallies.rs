//! Rows that many calls of one transaction would write: each principal's holdings, and each series of writes. They
//! are written once, before the commit.

use std::collections::BTreeMap;

use serde_json::to_string;

use super::Tx;
use crate::lifecycle::{Call, CallKey, Series, Time, Write};
use crate::store::Result;

#[derive(Default)]
pub(super) struct Tallies {
    /// The change in calls and in bytes.
    holdings: BTreeMap<String, (i64, i64)>,
    /// The writes that this transaction adds to each, and until when it is kept at least.
    series: BTreeMap<String, (Series, Time)>,
    /// How many those are.
    pub(super) writes: usize,
}

/// One of the counts in the totals.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    Calls,
    CallBytes,
    CallsOf010,
    Waiting,
    RateUses,
    Conversations,
}

/// What a principal's calls take of the store.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Holding {
    pub(crate) calls: u64,
    pub(crate) bytes: u64,
}

impl Tx<'_> {
    pub(crate) fn add_to(&mut self, count: Count, change: i64) {
        let totals = &mut self.totals;
        let (name, total) = match count {
            Count::Calls => ("calls", &mut totals.calls),
            Count::CallBytes => ("call_bytes", &mut totals.call_bytes),
            Count::CallsOf010 => ("calls_of_0_1_0", &mut totals.calls_of_0_1_0),
            Count::Waiting => ("waiting", &mut totals.waiting),
            Count::RateUses => ("rate_uses", &mut totals.rate_uses),
            Count::Conversations => ("conversations", &mut totals.conversations),
        };
        *total = total.saturating_add_signed(change);
        if let Some(batch) = &mut self.batch {
            *batch.counts.entry(name).or_default() += change;
        }
    }

    /// Counts `call` in, or with a `sign` of -1 out.
    pub(super) fn count_call(&mut self, call: &Call, sign: i64) {
        if call.intent.key_of_0_1_0.is_some() {
            self.add_to(Count::CallsOf010, sign);
        }
        self.count_holding(&call.intent.caller.principal, sign, sign * call.bytes() as i64);
    }

    pub(super) fn count_holding(&mut self, principal: &str, calls: i64, bytes: i64) {
        self.add_to(Count::Calls, calls);
        self.add_to(Count::CallBytes, bytes);
        let change = self.tallies.holdings.entry(principal.into()).or_default();
        *change = (change.0 + calls, change.1 + bytes);
    }

    pub(crate) fn holding(&self, principal: &str) -> Result<Holding> {
        let sql = "SELECT calls, bytes FROM holdings WHERE principal = ?1";
        let stored =
            self.rows(sql, params![&to_string(principal)?], |row| Ok((row.int(0)?, row.int(1)?)))?.pop();
        let (calls, bytes) = stored.unwrap_or_default();
        let (more_calls, more_bytes) = self.tallies.holdings.get(principal).copied().unwrap_or_default();
        Ok(Holding { calls: (calls + more_calls).unsigned_abs(), bytes: (bytes + more_bytes).unsigned_abs() })
    }

    /// It has a row under its key, and one below that for each transaction that has added to it on a server.
    pub(crate) fn series(&self, key: &CallKey) -> Result<Series> {
        let sql = "SELECT data FROM series WHERE key = ?1 UNION ALL
            SELECT data FROM (SELECT data FROM series WHERE key > ?2 AND key < ?3 ORDER BY key DESC LIMIT 64) AS newest";
        let stored = self.documents(sql, params![key, &format!("{key}/"), &format!("{key}/~")])?;
        let added = self.tallies.series.get(key.as_ref()).map(|(series, _)| series.clone());
        Ok(Series::joined(stored.into_iter().chain(added)))
    }

    /// The series is kept at least `until` then.
    pub(crate) fn add_write(&mut self, key: &CallKey, write: Write, until: Time) {
        let (series, kept) = self.tallies.series.entry(key.to_string()).or_default();
        series.add(write);
        *kept = until.max(*kept);
        self.tallies.writes += 1;
    }

    pub(super) fn remove_expired_series(&self, most: u64) -> Result<()> {
        let sql = "DELETE FROM series WHERE key IN (SELECT key FROM series WHERE expires <= ?1 LIMIT ?2)";
        self.sql.execute(sql, params![self.now, most])
    }

    /// The changes, by principal as that is stored.
    pub(super) fn take_holdings(&mut self) -> Result<BTreeMap<String, (i64, i64)>> {
        let changes =
            std::mem::take(&mut self.tallies.holdings).into_iter().filter(|(_, change)| *change != (0, 0));
        changes.map(|(principal, change)| Ok((to_string(&principal)?, change))).collect()
    }

    pub(super) fn write_holdings(&mut self) -> Result<()> {
        for (principal, (calls, bytes)) in self.take_holdings()? {
            let sql = "INSERT INTO holdings VALUES (?1, ?2, ?3)
                ON CONFLICT (principal) DO UPDATE SET calls = holdings.calls + ?2, bytes = holdings.bytes + ?3";
            self.sql.execute(sql, params![&principal, calls, bytes])?;
            if calls < 0 {
                self.sql.execute(
                    "DELETE FROM holdings WHERE principal = ?1 AND calls <= 0",
                    params![&principal],
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn write_series(&mut self) -> Result<()> {
        for (mut key, (mut series, until)) in std::mem::take(&mut self.tallies.series) {
            if self.batch.is_some() {
                // Replicas would meet at one row for each busy tool.
                key = format!("{key}/{:020}", self.totals.last_id);
            } else {
                let stored = self.documents("SELECT data FROM series WHERE key = ?1", params![&key])?;
                series = Series::joined(stored.into_iter().chain([series]));
            }
            let sql = "INSERT INTO series VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE
                SET expires = CASE WHEN series.expires > ?2 THEN series.expires ELSE ?2 END, data = ?3";
            self.sql.execute(sql, params![&key, until, &to_string(&series)?])?;
        }
        Ok(())
    }
}
