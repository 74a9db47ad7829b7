//! The store's schema, and the way from each released version to the next.

mod from_0_1_0;

use chrono::Utc;

use super::Result;
use super::connection::Connection;
use super::database::Process;
use super::error::StoreError;
use super::rows::{NewKeys, Tx};

/// Each makes its version of the one before.
const SCRIPTS: [&str; 6] = [
    include_str!("1.sql"),
    include_str!("2.sql"),
    include_str!("3.sql"),
    include_str!("4.sql"),
    include_str!("5.sql"),
    include_str!("6.sql"),
];

pub(crate) const FLEET: &str = include_str!("fleet.sql");

pub(crate) const VERSION: u32 = SCRIPTS.len() as u32;

/// Takes the schema from `version` to [`VERSION`], inside the transaction that `sql` is in.
pub(crate) fn upgrade(sql: &dyn Connection, version: u32) -> Result<()> {
    if version > VERSION {
        return Err(StoreError::TooNew(version));
    }
    if version == VERSION {
        return Ok(());
    }
    if version >= 2 {
        // SQLite renames and drops nothing in a table while a view cannot be read, and this one is meant not to be.
        sql.script("DROP VIEW summary")?;
    }
    SCRIPTS[version as usize..].iter().try_for_each(|script| sql.script(script))?;

    let mut new_keys = NewKeys::default();
    let process = Process::named("upgrade");
    let mut tx = Tx::begin(sql, &process, Utc::now(), &mut new_keys)?;
    // It writes today's rows, so it comes after the scripts.
    if version < 2 {
        from_0_1_0::carry_over(&mut tx)?;
        sql.script(
            "DROP TABLE calls_1; DROP TABLE call_keys_1; DROP TABLE approvals; DROP TABLE undo_steps",
        )?;
    }
    stop_earlier_releases(&mut tx)?;
    tx.finish()
}

/// Their processes may still run. 0.1.0 reads its table `summary` first in every transaction, and later releases the totals.
fn stop_earlier_releases(tx: &mut Tx<'_>) -> Result<()> {
    tx.totals.schema = VERSION;
    tx.sql.refuse_reads("summary", &StoreError::Upgraded.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Store, StoreAddress};

    #[tokio::test]
    async fn a_process_writes_nothing_once_a_newer_release_has_upgraded_its_store() {
        let folder = tempfile::tempdir().unwrap();
        let address = StoreAddress::for_test(folder.path());
        let older = Store::for_test(address.clone()).await;
        let newer = Store::for_test(address).await;
        let upgrade = |tx: &mut Tx<'_>| Ok(std::mem::replace(&mut tx.totals.schema, VERSION + 1));
        assert_eq!(newer.sync(upgrade).await.unwrap(), VERSION);

        let written = older.sync(|tx| tx.set_meta("late", &true)).await;
        assert!(matches!(written, Err(StoreError::Upgraded)), "{written:?}");
        assert!(matches!(older.failure(), Some(StoreError::Upgraded)));
    }
}
