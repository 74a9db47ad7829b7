//! A SQLite store as a file, whatever its schema. Nothing here upgrades it. These functions block.

use std::fs::File;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use cameleer_control_proto::platform;
use rusqlite::{Connection, OpenFlags};

use super::{Result, StoreError};

pub(super) const CUT_SHORT: &str = "its file is cut short";

/// An empty file is as good as none.
pub(super) fn is_missing(path: &Path) -> bool {
    path.metadata().map_or_else(|error| error.kind() == NotFound, |file| file.len() == 0)
}

/// Writes what `from` has at one moment to the new file `to`, and syncs that.
pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    if is_missing(from) {
        return Err(StoreError::Missing);
    }
    let source = open(from)?;
    if is_cut_short(&source, from)? {
        return Err(StoreError::Damaged(CUT_SHORT.into()));
    }
    platform::private_file().write(true).create_new(true).open(to)?;
    // A relative name that starts with `file:` would be taken for a URI.
    let name = std::path::absolute(to)?.into_os_string().into_encoded_bytes();
    source.execute("VACUUM INTO CAST(?1 AS TEXT)", [name])?;
    // Most damage is copied unnoticed.
    if let Some(damage) = damage(to) {
        return Err(StoreError::Damaged(damage));
    }
    Ok(File::open(to)?.sync_all()?)
}

/// Reads all of it, and says what is wrong with its structure.
pub(crate) fn damage(path: &Path) -> Option<String> {
    let check = || -> Result<String> {
        let connection = open(path)?;
        if is_missing(path) || is_cut_short(&connection, path)? {
            return Ok(CUT_SHORT.into());
        }
        Ok(connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?)
    };
    let verdict = match check() {
        Ok(verdict) | Err(StoreError::Lost(verdict)) => verdict,
        Err(error) => error.to_string(),
    };
    (verdict != "ok").then(|| verdict.replace('\n', " "))
}

/// SQLite takes a last page that is cut short for one that ends in zeros. While the log has pages, that one may be among them.
pub(super) fn is_cut_short(connection: &Connection, path: &Path) -> Result<bool> {
    let page: u64 = connection.query_row("PRAGMA page_size", [], |row| row.get(0))?;
    Ok(is_missing(&log_of(path)) && path.metadata()?.len() % page != 0)
}

pub(crate) fn log_of(path: &Path) -> PathBuf {
    let mut log = path.to_owned();
    log.as_mut_os_string().push("-wal");
    log
}

/// Makes it one file that needs no other. Nobody else may have it open.
pub(super) fn leave_out_log(path: &Path) -> Result<()> {
    Ok(open(path)?.execute_batch("PRAGMA journal_mode = DELETE")?)
}

/// It creates nothing, and syncs as the store does.
pub(super) fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    Ok(connection)
}
