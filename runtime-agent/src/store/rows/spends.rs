//! What counts against a limit, until it expires.

use chrono::{DateTime, Utc};

use super::Tx;
use crate::lifecycle::Time;
use crate::store::Result;

impl Tx<'_> {
    /// When the `nth` newest use of `key` stops counting, if there are that many.
    pub(crate) fn nth_rate_use(&self, key: &str, nth: u32) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT expires FROM spends WHERE key = ?1 AND expires > ?2 ORDER BY expires DESC LIMIT 1 OFFSET ?3";
        Ok(self
            .numbers(sql, params![key, self.now, i64::from(nth) - 1])?
            .pop()
            .and_then(DateTime::from_timestamp_millis))
    }

    /// Lets no use of `key` count for longer than `until`.
    pub(crate) fn cut_rate_uses(&self, key: &str, until: Time) -> Result<()> {
        self.sql
            .execute("UPDATE spends SET expires = ?2 WHERE key = ?1 AND expires > ?2", params![key, until])
    }

    pub(crate) fn add_rate_use(&mut self, key: &str, until: DateTime<Utc>) -> Result<()> {
        self.totals.rate_uses += 1;
        let id = self.next_row();
        self.sql.execute("INSERT INTO spends (id, key, expires) VALUES (?1, ?2, ?3)", params![id, key, until])
    }

    pub(crate) fn remove_expired_rate_uses(&mut self, most: u64) -> Result<()> {
        let sql =
            "DELETE FROM spends WHERE id IN (SELECT id FROM spends WHERE expires <= ?1 LIMIT ?2) RETURNING 1";
        self.totals.rate_uses =
            self.totals.rate_uses.saturating_sub(self.count(sql, params![self.now, most])?);
        Ok(())
    }
}
