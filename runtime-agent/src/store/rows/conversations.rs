//! The agent loop's conversations, whose text the store does not read.

use super::{Count, Tx};
use crate::lifecycle::Time;
use crate::store::Result;
use crate::store::connection::Row;

/// A field is empty if nobody works on it, or if nothing was saved.
pub(crate) struct StoredConversation {
    pub(crate) holder: String,
    pub(crate) turn: String,
    pub(crate) saved: String,
}

impl Tx<'_> {
    pub(crate) fn conversation(&self, key: &str) -> Result<Option<StoredConversation>> {
        let read = |row: &dyn Row| {
            Ok(StoredConversation {
                holder: row.text(0)?.into(),
                turn: row.text(1)?.into(),
                saved: row.text(2)?.into(),
            })
        };
        Ok(self.rows("SELECT owner, turn, data FROM conversations WHERE key = ?1", params![key], read)?.pop())
    }

    pub(crate) fn set_conversation(&self, key: &str, turn: &str, saved: &str, until: Time) -> Result<()> {
        let sql = "INSERT INTO conversations VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (key) DO UPDATE SET owner = ?2, turn = ?3, expires = ?4, data = ?5";
        self.sql.execute(sql, params![key, &*self.holder, turn, until, saved])
    }

    pub(crate) fn release_conversation(&self, key: &str, turn: &str) -> Result<()> {
        self.sql.execute(
            "UPDATE conversations SET owner = NULL, turn = NULL WHERE key = ?1 AND turn = ?2",
            params![key, turn],
        )
    }

    pub(crate) fn remove_conversation(&mut self, key: &str, turn: &str) -> Result<()> {
        let sql = "DELETE FROM conversations WHERE key = ?1 AND turn = ?2 RETURNING 1";
        let removed = self.count(sql, params![key, turn])?;
        self.add_to(Count::Conversations, -removed.cast_signed());
        Ok(())
    }

    pub(crate) fn remove_expired_conversations(&mut self, most: u64) -> Result<()> {
        let sql = "DELETE FROM conversations WHERE key IN (SELECT key FROM conversations WHERE expires <= ?1 LIMIT ?2) RETURNING 1";
        let removed = self.count(sql, params![self.now, most])?;
        self.add_to(Count::Conversations, -removed.cast_signed());
        Ok(())
    }
}
