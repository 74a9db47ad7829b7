//! Rows that many calls of one transaction would write: each principal's holdings, and each series of writes. They
//! are written once, before the commit.

use std::collections::BTreeMap;

use serde_json::to_string;

use super::Tx;
use crate::lifecycle::{Call, CallKey, Series, Time};
use crate::store::Result;

#[derive(Default)]
pub(super) struct Tallies {
    /// The change in calls and in bytes.
    holdings: BTreeMap<String, (i64, i64)>,
    series: BTreeMap<String, (Series, Time)>,
}

/// What a principal's calls take of the store.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Holding {
    pub(crate) calls: u64,
    pub(crate) bytes: u64,
}

impl Tx<'_> {
    /// Counts `call` in, or with a `sign` of -1 out.
    pub(super) fn count_call(&mut self, call: &Call, sign: i64) {
        if call.intent.key_of_0_1_0.is_some() {
            self.totals.calls_of_0_1_0 = self.totals.calls_of_0_1_0.saturating_add_signed(sign);
        }
        self.count_holding(&call.intent.caller.principal, sign, sign * call.bytes() as i64);
    }

    pub(super) fn count_holding(&mut self, principal: &str, calls: i64, bytes: i64) {
        self.totals.calls = self.totals.calls.saturating_add_signed(calls);
        self.totals.call_bytes = self.totals.call_bytes.saturating_add_signed(bytes);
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

    pub(crate) fn series(&self, key: &CallKey) -> Result<Series> {
        match self.tallies.series.get(key.as_ref()) {
            Some((series, _)) => Ok(series.clone()),
            None => Ok(self
                .documents("SELECT data FROM series WHERE key = ?1", params![key])?
                .pop()
                .unwrap_or_default()),
        }
    }

    /// It is kept at least `until` then.
    pub(crate) fn set_series(&mut self, key: &CallKey, series: Series, until: Time) {
        self.tallies.series.insert(key.to_string(), (series, until));
    }

    pub(super) fn remove_expired_series(&self, most: u64) -> Result<()> {
        let sql = "DELETE FROM series WHERE key IN (SELECT key FROM series WHERE expires <= ?1 LIMIT ?2)";
        self.sql.execute(sql, params![self.now, most])
    }

    pub(super) fn write_tallies(&mut self) -> Result<()> {
        let Tallies { holdings, series } = std::mem::take(&mut self.tallies);
        for (principal, (calls, bytes)) in holdings.into_iter().filter(|(_, change)| *change != (0, 0)) {
            let principal = to_string(&principal)?;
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
        for (key, (series, until)) in series {
            let sql = "INSERT INTO series VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE
                SET expires = CASE WHEN series.expires > ?2 THEN series.expires ELSE ?2 END, data = ?3";
            self.sql.execute(sql, params![&key, until, &to_string(&series)?])?;
        }
        Ok(())
    }
}
