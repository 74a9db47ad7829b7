//! The store's schema, and the way from each released version to the next.

mod from_0_1_0;

use super::Result;
use super::connection::Connection;
use super::error::StoreError;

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

/// What a process of 0.1.0 says when it next reads its table `summary`, as it does first in every transaction.
pub(crate) const UPGRADED: &str = "a newer release of Cameleer has upgraded this store, so stop this process";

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
    // It writes today's rows, so it comes last.
    if version < 2 {
        from_0_1_0::carry_over(sql)?;
        sql.script(
            "DROP TABLE calls_1; DROP TABLE call_keys_1; DROP TABLE approvals; DROP TABLE undo_steps",
        )?;
    }
    sql.refuse_reads("summary", UPGRADED)
}
