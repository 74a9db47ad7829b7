//! The vectors of tools, each under a digest of its model and its text. They are only a cache.

use std::collections::HashMap;

use super::Tx;
use crate::store::Result;

impl Tx<'_> {
    pub(crate) fn vectors(&self) -> Result<HashMap<String, String>> {
        let rows = self
            .rows("SELECT key, data FROM vectors", &[], |row| Ok((row.text(0)?.into(), row.text(1)?.into())));
        rows.map(HashMap::from_iter)
    }

    pub(crate) fn add_vector(&self, key: &str, data: &str) -> Result<()> {
        self.sql.execute("INSERT INTO vectors VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![key, data])
    }

    pub(crate) fn remove_vector(&self, key: &str) -> Result<()> {
        self.sql.execute("DELETE FROM vectors WHERE key = ?1", params![key])
    }
}
