//! A SQLite store as a file, whatever its schema. Nothing here upgrades it. These functions block.

use std::fs::File;
use std::io::ErrorKind::NotFound;
use std::path::Path;

use cameleer_control_proto::platform;
use rusqlite::{Connection, OpenFlags};

use super::{Result, StoreError};

/// An empty file is as good as none.
pub(super) fn is_missing(path: &Path) -> bool {
    path.metadata().map_or_else(|error| error.kind() == NotFound, |file| file.len() == 0)
}

/// Writes what `from` has at one moment to the new file `to`, and syncs that.
pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    if is_missing(from) {
        return Err(StoreError::Missing);
    }
    platform::private_file().write(true).create_new(true).open(to)?;
    // A relative name that starts with `file:` would be taken for a URI.
    let name = std::path::absolute(to)?.into_os_string().into_encoded_bytes();
    open(from)?.execute("VACUUM INTO CAST(?1 AS TEXT)", [name])?;
    Ok(File::open(to)?.sync_all()?)
}

/// Makes it one file that needs no other. Nobody else may have it open.
pub(super) fn leave_out_log(path: &Path) -> Result<()> {
    Ok(open(path)?.execute_batch("PRAGMA journal_mode = DELETE")?)
}

fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    Ok(connection)
}
