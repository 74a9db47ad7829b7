//! What each channel has yet to be told of a request.

use super::Tx;
use crate::lifecycle::Time;
use crate::store::Result;
use crate::store::connection::Row;

/// The channel of each tool's own `approvalEndpoint`.
pub(crate) const ENDPOINT: &str = "endpoint";

#[derive(Debug, Clone)]
pub(crate) struct NoticeRow {
    pub(crate) handle: String,
    pub(crate) failures: u32,
    /// What the channel has been told, in words that the store does not read. It is empty at first.
    pub(crate) told: String,
}

impl Tx<'_> {
    /// It is due at once. One that is there already stays as it is.
    pub(crate) fn add_notice(&self, channel: &str, handle: &str) -> Result<()> {
        let sql = "INSERT INTO notices VALUES (?1, ?2, ?3, NULL, 0, 0, NULL) ON CONFLICT DO NOTHING";
        self.sql.execute(sql, params![handle, channel, self.now])
    }

    /// Makes it due at once, or as soon as its holder is done with it.
    pub(crate) fn wake_notice(&self, channel: &str, handle: &str) -> Result<()> {
        let sql = "UPDATE notices SET again = 1, due = CASE WHEN holder IS NULL THEN ?3 ELSE due END
            WHERE handle = ?1 AND channel = ?2";
        self.sql.execute(sql, params![handle, channel, self.now])
    }

    /// Those that keep failing come last.
    pub(crate) fn notices_due(&self, channel: &str, most: u64) -> Result<Vec<NoticeRow>> {
        let sql = "SELECT handle, failures, told FROM notices WHERE channel = ?1 AND due <= ?2
            ORDER BY failures, due LIMIT ?3";
        let read = |row: &dyn Row| {
            Ok(NoticeRow {
                handle: row.text(0)?.into(),
                failures: row.int(1)? as u32,
                told: row.text(2)?.into(),
            })
        };
        self.rows(sql, params![channel, self.now, most], read)
    }

    /// Keeps it for this process `until` then.
    pub(crate) fn take_notice(&self, channel: &str, handle: &str, until: Time) -> Result<()> {
        let sql = "UPDATE notices SET holder = ?3, due = ?4, again = 0 WHERE handle = ?1 AND channel = ?2";
        self.sql.execute(sql, params![handle, channel, &*self.holder, until])
    }

    pub(crate) fn return_notice(&self, channel: &str, notice: &NoticeRow, due: Option<Time>) -> Result<()> {
        let sql = "UPDATE notices SET holder = NULL, failures = ?3, told = ?4,
            due = CASE WHEN again = 1 THEN CAST(?5 AS BIGINT) ELSE ?6 END WHERE handle = ?1 AND channel = ?2";
        let NoticeRow { handle, failures, told } = notice;
        self.sql.execute(sql, params![handle, channel, i64::from(*failures), told, self.now, due])
    }

    /// Makes those due that `holder` has taken.
    pub(crate) fn free_notices(&self, holder: &str) -> Result<()> {
        self.sql.execute(
            "UPDATE notices SET holder = NULL, due = ?2 WHERE holder = ?1",
            params![holder, self.now],
        )
    }

    pub(crate) fn remove_notice(&self, channel: &str, handle: &str) -> Result<()> {
        self.sql.execute("DELETE FROM notices WHERE handle = ?1 AND channel = ?2", params![handle, channel])
    }
}
