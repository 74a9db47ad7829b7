//! Copies a whole store between any two kinds. These functions block.
//!
//! A copy to or from a server goes row by row. It is one transaction on each side, and is read back and compared before it
//! commits.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::address::StoreAddress;
use super::connection::{Cell, Connection, News, Param};
use super::error::StoreError;
use super::writer::Need;
use super::{Result, schema, sqlite_file};

/// Each with its key, which is its first columns.
const TABLES: [(&str, &str); 23] = [
    ("totals", "data"),
    ("meta", "name"),
    ("audit", "seq"),
    ("block_names", "block"),
    ("block_digests", "block"),
    ("subtrees", "level, place"),
    ("owners", "id"),
    ("calls", "id"),
    ("call_keys", "call, key"),
    ("key_index", "key"),
    ("requests", "handle"),
    ("holdings", "principal"),
    ("series", "key"),
    ("pins", "tool, version"),
    ("spends", "id"),
    ("balances", "key"),
    ("policies", "hash"),
    ("grants", "id"),
    ("sightings", "id"),
    ("notices", "handle, channel"),
    ("tasks", "id"),
    ("conversations", "key"),
    ("vectors", "key"),
];
const ROWS_AT_ONCE: usize = 256;

/// In `meta`, why a store must not be used.
pub(super) const CLOSED: &str = "closed";
const ARRIVING: &str = "it is the copy of a `cameleer store move` that was interrupted: run that again";

type Row = Vec<Cell>;

/// Writes what `from` has at one moment to the new file `to`, which then needs no other. It upgrades nothing, since a
/// backup is the way back from an upgrade.
pub(crate) fn to_file(from: &StoreAddress, to: &Path) -> Result<()> {
    match from {
        StoreAddress::File(path) => return sqlite_file::copy(path, to),
        #[cfg(feature = "postgres")]
        StoreAddress::Postgres(server) => {
            if let version @ 1..schema::VERSION = server.version()? {
                return Err(StoreError::TooOld(version));
            }
        }
        StoreAddress::Memory => {}
    }
    let mut source = begin(from, false, Need::Read)?;
    let mut file = begin(&StoreAddress::File(to.into()), true, Need::Sync)?;
    copy(&*source, &*file)?;
    file.commit(News::None)?;
    source.roll_back();
    drop(file);
    sqlite_file::leave_out_log(to)
}

/// Puts what `from` has in the place of what the server `to` has.
pub(crate) fn to_server(from: &StoreAddress, to: &StoreAddress) -> Result<()> {
    let source = begin(from, false, Need::Read)?;
    let mut server = begin(to, true, Need::Sync)?;
    copy(&*source, &*server)?;
    server.script(schema::FLEET)?;
    server.commit(News::None)
}

/// Copies `from` to the server `to`, and closes it. At no moment can both be used, and it can be run again from any.
pub(crate) fn hand_over(from: &StoreAddress, to: &StoreAddress) -> Result<()> {
    let moved = format!("it has moved to {to}: set camel.ai.store to that");
    let mut source = begin(from, false, Need::Sync)?;
    let mut server = begin(to, true, Need::Sync)?;
    if meta(&*source, CLOSED)?.is_none() {
        reserve(&mut *server)?;
    }
    server.script("LOCK TABLE totals")?;
    let is_new = meta(&*server, "digest-key")?.is_none();
    let is_ours = meta(&*server, "digest-key")? == meta(&*source, "digest-key")?;
    let is_arriving = meta(&*server, CLOSED)?.as_deref() == Some(ARRIVING);

    match meta(&*source, CLOSED)? {
        Some(_) if is_ours => source.roll_back(),
        Some(why) => return Err(StoreError::Moved(why)),
        None if is_new || (is_ours && is_arriving) => {
            copy(&*source, &*server)?;
            // No lock of this machine tells a replica that they have died.
            server.script("UPDATE owners SET expires = 1, renewed = 1")?;
            server.script(schema::FLEET)?;
            close(&*server, ARRIVING)?;
            server.commit(News::None)?;
            close(&*source, &moved)?;
            source.commit(News::None)?;
            server.begin(Need::Sync, true)?;
        }
        None => {
            let taken = format!(
                "{to} already holds a store: choose another database, or drop that schema if it is not needed"
            );
            return Err(std::io::Error::other(taken).into());
        }
    }
    server.execute("DELETE FROM meta WHERE name = ?1", &[CLOSED.into()])?;
    server.commit(News::None)
}

/// Closes a store that is empty, so that no replica takes it for a new one while the copy is missing.
fn reserve(server: &mut dyn Connection) -> Result<()> {
    server.script("LOCK TABLE totals")?;
    if meta(server, "digest-key")?.is_none() && meta(server, CLOSED)?.is_none() {
        close(server, ARRIVING)?;
    }
    server.commit(News::None)?;
    server.begin(Need::Sync, true).map(drop)
}

fn begin(address: &StoreAddress, may_create: bool, need: Need) -> Result<Box<dyn Connection>> {
    let mut connection = address.connect(may_create)?;
    connection.begin(need, true)?;
    Ok(connection)
}

fn meta(sql: &dyn Connection, name: &str) -> Result<Option<String>> {
    let mut found = None;
    sql.query("SELECT data FROM meta WHERE name = ?1", &[name.into()], &mut |row| {
        found = serde_json::from_str(row.text(0)?)?;
        Ok(())
    })?;
    Ok(found)
}

fn close(sql: &dyn Connection, why: &str) -> Result<()> {
    sql.execute("INSERT INTO meta VALUES (?1, ?2)", &[CLOSED.into(), (&serde_json::to_string(why)?).into()])
}

fn copy(from: &dyn Connection, to: &dyn Connection) -> Result<()> {
    for (table, key) in TABLES {
        to.script(&format!("DELETE FROM {table}"))?;
        let mut insert = None;
        let original = read(from, table, key, |rows| {
            for row in rows {
                let insert = *insert.get_or_insert_with(|| {
                    statement(format!("INSERT INTO {table} VALUES ({})", holes(row.len())))
                });
                to.execute(insert, &Vec::from_iter(row.iter().map(Param::from)))?;
            }
            // A server's answers pile up until something is read.
            to.script("SELECT 1")
        })?;
        if read(to, table, key, |_| Ok(()))? != original {
            return Err(StoreError::Damaged(format!(
                "the copy of its table {table} differs from the original"
            )));
        }
    }
    Ok(())
}

/// Hands the rows to `take` in order, some at a time, and returns their digest.
fn read(
    sql: &dyn Connection,
    table: &str,
    key: &str,
    mut take: impl FnMut(&[Row]) -> Result<()>,
) -> Result<[u8; 32]> {
    let width = key.split(',').count();
    let select =
        |rest: &str| statement(format!("SELECT * FROM {table} {rest} ORDER BY {key} LIMIT {ROWS_AT_ONCE}"));
    let first = select("");
    let later = select(&format!("WHERE ({key}) > ({})", holes(width)));
    let mut digest = Sha256::new();
    let mut last: Option<Row> = None;
    loop {
        let after = Vec::from_iter(last.iter().flatten().take(width).map(Param::from));
        let mut rows = Vec::new();
        sql.query(if last.is_some() { later } else { first }, &after, &mut |row| {
            row.cells().map(|it| rows.push(it))
        })?;
        digest.update(serde_json::to_vec(&rows)?);
        take(&rows)?;
        if rows.len() < ROWS_AT_ONCE {
            return Ok(digest.finalize().into());
        }
        last = rows.pop();
    }
}

fn holes(count: usize) -> String {
    Vec::from_iter((1..=count).map(|number| format!("?{number}"))).join(", ")
}

/// Connections keep their statements for good, and these few are made once in a command.
fn statement(sql: String) -> &'static str {
    sql.leak()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_table_is_left_out() {
        let sql = StoreAddress::Memory.connect(true).unwrap();
        let mut tables = Vec::new();
        let all = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name";
        sql.query(all, &[], &mut |row| row.text(0).map(|name| tables.push(name.to_owned()))).unwrap();
        let mut listed = TABLES.map(|(table, _)| table);
        listed.sort_unstable();
        assert_eq!(tables, listed);
    }
}
