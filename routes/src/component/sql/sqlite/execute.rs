//! Runs one statement, and tells whether it wrote.

use rusqlite::{Connection, params_from_iter};
use serde_json::{Map, Value};

use super::{failure_with, values};
use crate::component::sql::session::{Answer, Failure, column_keys};
use crate::component::sql::statement::Statement;
use crate::run::program::Program;
use crate::run::value;

pub(super) struct Ran {
    pub(super) answer: Answer,
    pub(super) has_written: bool,
}

pub(super) fn run(connection: &Connection, statement: &Statement, program: &Program) -> Result<Ran, Failure> {
    let mut prepared = connection.prepare(&statement.text(|_| "?".into()))?;
    let bound = values::bound(connection, statement)?;
    let failed = |error| failure_with(&statement.values, error);

    let changes_before = connection.total_changes();
    let defines = statement.starts_with(&["create", "drop", "alter"]);
    let schemas_before = defines.then(|| schema_versions(connection)).transpose()?;
    let may_write = !prepared.readonly() && prepared.is_explain() == 0;

    // The names are read after the first step, at which a statement is prepared anew if the schema has changed.
    let mut keys = None;
    let mut rows = Vec::new();
    let mut bytes = 0;
    let mut cursor = prepared.query(params_from_iter(bound)).map_err(failed)?;
    while let Some(row) = cursor.next().map_err(failed)? {
        let keys = keys.get_or_insert_with(|| column_keys(&row.as_ref().column_names().collect::<Vec<_>>()));
        let cells = (0..keys.len()).map(|index| values::json(row.get_ref_unwrap(index)));
        let row: Map<String, Value> = keys.iter().cloned().zip(cells).collect();
        bytes += row.iter().map(|(key, cell)| key.len() + value::text(cell).len()).sum::<usize>();
        program.check_size("the statement's result", bytes)?;
        rows.push(row);
    }
    drop(cursor);

    // This count takes in what triggers and foreign keys did.
    let has_changed_rows = connection.total_changes() > changes_before;
    let has_written = match schemas_before {
        Some(before) => schema_versions(connection)? != before,
        None if statement.changes_rows() => has_changed_rows,
        None => may_write,
    };
    let answer = if prepared.column_count() > 0 {
        Answer::Rows(rows)
    } else if has_changed_rows {
        Answer::Changed(connection.changes())
    } else {
        // After a statement that changes no rows, SQLite repeats the count of the last one that did.
        Answer::Changed(0)
    };
    Ok(Ran { answer, has_written })
}

/// A number for each database that outlasts the connection. It grows with every change to that database's schema.
fn schema_versions(connection: &Connection) -> rusqlite::Result<Vec<i64>> {
    let mut listing = connection.prepare("SELECT name FROM pragma_database_list WHERE name <> 'temp'")?;
    let names = listing.query_map([], |row| row.get::<_, String>(0))?;
    let version = |name: rusqlite::Result<String>| {
        let pragma = format!("PRAGMA \"{}\".schema_version", name?.replace('"', "\"\""));
        connection.query_row(&pragma, [], |row| row.get(0))
    };
    names.map(version).collect()
}
