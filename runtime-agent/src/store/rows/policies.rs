//! Policies and grants. Each change moves their revision, by which every process notices it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::to_string;

use super::Tx;
use crate::lifecycle::Time;
use crate::store::connection::News;
use crate::store::{Result, StoreError};

impl Tx<'_> {
    pub(crate) fn policy_text(&self, hash: &str) -> Result<String> {
        let text = self.documents("SELECT data FROM policies WHERE hash = ?1", params![hash])?.pop();
        text.ok_or_else(|| StoreError::Damaged(format!("the policy {hash} is missing")))
    }

    pub(crate) fn has_policy(&self, hash: &str) -> Result<bool> {
        Ok(self.count("SELECT 1 FROM policies WHERE hash = ?1", params![hash])? > 0)
    }

    /// Each is kept for good, since records name it.
    pub(crate) fn add_policy(&mut self, hash: &str, text: &str) -> Result<()> {
        self.revise();
        let sql = "INSERT INTO policies VALUES (?1, ?2) ON CONFLICT (hash) DO NOTHING";
        self.sql.execute(sql, params![hash, &to_string(text)?])
    }

    /// Those that have not ended, the one that ends first before the others.
    pub(crate) fn grants<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.documents("SELECT data FROM grants WHERE expires > ?1 ORDER BY expires, id", params![self.now])
    }

    pub(crate) fn add_grant(&mut self, id: &str, until: Time, grant: &impl Serialize) -> Result<()> {
        self.revise();
        self.sql.execute("INSERT INTO grants VALUES (?1, ?2, ?3)", params![id, until, &to_string(grant)?])
    }

    pub(crate) fn remove_grant(&mut self, id: &str) -> Result<()> {
        self.revise();
        self.sql.execute("DELETE FROM grants WHERE id = ?1", params![id])
    }

    /// Their uses expire with them, so no process may go on with one if the clock is set back.
    pub(crate) fn remove_expired_grants(&mut self) -> Result<()> {
        if self.count("DELETE FROM grants WHERE expires <= ?1 RETURNING 1", params![self.now])? > 0 {
            self.revise();
        }
        Ok(())
    }

    fn revise(&mut self) {
        self.totals.policy_revision += 1;
        self.news = News::Switches;
    }
}
