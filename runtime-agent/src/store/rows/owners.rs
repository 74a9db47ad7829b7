//! The processes that have opened the store and not closed it.

use cameleer_control_proto::reply::RunningRow;
use serde_json::{from_str, to_string};

use super::Tx;
use crate::lifecycle::Time;
use crate::store::Result;

pub(crate) struct Owner {
    /// The name under which it holds calls.
    pub(crate) id: String,
    pub(crate) replica: String,
    /// Nothing, if a lock tells whether it lives.
    pub(crate) lease_expires: Option<Time>,
    pub(crate) lease_renewed: Option<Time>,
    /// The calls without a claim that it has been running for a while.
    pub(crate) reading: Vec<RunningRow>,
}

impl Tx<'_> {
    /// Saves this process.
    pub(crate) fn save_owner(&self, lease_expires: Option<Time>) -> Result<()> {
        let sql = "INSERT INTO owners VALUES (?1, ?2, ?3, '[]', ?4) ON CONFLICT (id) DO UPDATE SET expires = ?3, renewed = ?4";
        self.sql.execute(sql, params![&*self.holder, &self.process.replica, lease_expires, self.now])
    }

    /// Counts the lease of `id` as renewed now.
    pub(crate) fn restart_lease(&self, id: &str) -> Result<()> {
        let sql = "UPDATE owners SET expires = expires - renewed + ?2, renewed = ?2 WHERE id = ?1";
        self.sql.execute(sql, params![id, self.now])
    }

    pub(crate) fn end_all_leases(&self) -> Result<()> {
        self.sql.execute("UPDATE owners SET expires = 1, renewed = 1", &[])
    }

    pub(crate) fn set_reading(&self, calls: &[RunningRow]) -> Result<()> {
        self.sql.execute(
            "UPDATE owners SET reading = ?2 WHERE id = ?1",
            params![&*self.holder, &to_string(calls)?],
        )
    }

    pub(crate) fn owners(&self) -> Result<Vec<Owner>> {
        self.rows("SELECT id, replica, expires, renewed, reading FROM owners ORDER BY id", &[], |row| {
            Ok(Owner {
                id: row.text(0)?.into(),
                replica: row.text(1)?.into(),
                lease_expires: super::time(row, 2)?,
                lease_renewed: super::time(row, 3)?,
                // Another release may spell them otherwise, and nothing is decided by them.
                reading: from_str(row.text(4)?).unwrap_or_default(),
            })
        })
    }

    pub(crate) fn remove_owner(&self, id: &str) -> Result<()> {
        self.sql.execute("DELETE FROM owners WHERE id = ?1", params![id])
    }
}
