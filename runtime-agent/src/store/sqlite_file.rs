//! A SQLite store as a file, whatever its schema. Nothing here upgrades it. These functions block.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::Result;

/// Makes it one file that needs no other. Nobody else may have it open.
pub(super) fn leave_out_log(path: &Path) -> Result<()> {
    Ok(open(path)?.execute_batch("PRAGMA journal_mode = DELETE")?)
}

fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    Ok(connection)
}
