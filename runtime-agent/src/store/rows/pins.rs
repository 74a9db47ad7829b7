//! What imported tools are pinned as.

use serde_json::{Value, to_string};

use super::Tx;
use crate::store::Result;

impl Tx<'_> {
    pub(crate) fn pinned_hash(&self, tool: &str, version: &str) -> Result<Option<String>> {
        let sql = "SELECT hash FROM pins WHERE tool = ?1 AND version = ?2";
        Ok(self.rows(sql, params![tool, version], |row| Ok(row.text(0)?.into()))?.pop())
    }

    pub(crate) fn pinned_definition(&self, tool: &str, version: &str) -> Result<Option<Value>> {
        Ok(self
            .documents(
                "SELECT definition FROM pins WHERE tool = ?1 AND version = ?2",
                params![tool, version],
            )?
            .pop())
    }

    pub(crate) fn set_pin(&self, tool: &str, version: &str, hash: &str, definition: &Value) -> Result<()> {
        let sql = "INSERT INTO pins VALUES (?1, ?2, ?3, ?4) ON CONFLICT (tool, version) DO UPDATE SET hash = ?3, definition = ?4";
        self.sql.execute(sql, params![tool, version, hash, &to_string(definition)?])
    }
}
