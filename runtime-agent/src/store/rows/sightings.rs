//! Keyed digests of what a principal has read and run, one row for each result.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{from_str, to_string};

use super::{Tx, time};
use crate::lifecycle::Time;
use crate::store::connection::Row;
use crate::store::{Result, StoreError};

pub(crate) struct Sighting {
    pub(crate) tool: String,
    pub(crate) since: Time,
    pub(crate) until: Time,
    pub(crate) pieces: Vec<u64>,
}

impl Tx<'_> {
    /// Those of `subject` that count now, from the rows after `after`, in order.
    pub(crate) fn sightings(&self, subject: &str, after: i64) -> Result<Vec<(i64, Sighting)>> {
        let sql = "SELECT id, tool, since, expires, pieces FROM sightings WHERE subject = ?1 AND id > ?2 ORDER BY id";
        let mut all =
            self.rows(sql, params![subject, after], |row| Ok((row.int(0)?, read_sighting(row)?)))?;
        all.retain(|(_, sighting)| sighting.until > self.now);
        Ok(all)
    }

    /// Whether [`sightings`](Self::sightings) would find any.
    pub(crate) fn has_sightings(&self, subject: &str, after: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM sightings WHERE subject = ?1 AND id > ?2 AND expires > ?3 LIMIT 1";
        Ok(self.count(sql, params![subject, after, self.now])? > 0)
    }

    pub(crate) fn add_sighting(&mut self, subject: &str, sighting: &Sighting) -> Result<()> {
        let Sighting { tool, since, until, pieces } = sighting;
        let pieces =
            BASE64_STANDARD.encode(pieces.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>());
        let id = self.next_turn();
        let sql = "INSERT INTO sightings VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.sql.execute(sql, params![id, subject, &to_string(tool)?, *since, *until, &pieces])
    }

    pub(super) fn remove_expired_sightings(&self, most: u64) -> Result<()> {
        let sql = "DELETE FROM sightings WHERE id IN (SELECT id FROM sightings WHERE expires <= ?1 LIMIT ?2)";
        self.sql.execute(sql, params![self.now, most])
    }
}

fn read_sighting(row: &dyn Row) -> Result<Sighting> {
    let bytes = BASE64_STANDARD.decode(row.text(4)?);
    let bytes = bytes.map_err(|_| StoreError::Damaged("a caller's history cannot be read".into()))?;
    Ok(Sighting {
        tool: from_str(row.text(1)?)?,
        since: time(row, 2)?.unwrap_or_default(),
        until: time(row, 3)?.unwrap_or_default(),
        pieces: bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
    })
}
