//! SQLite, over one connection that is opened when it is first needed.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use cameleer_runtime_agent::Evidence;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Batch, Connection, ErrorCode, params_from_iter};
use serde_json::{Map, Value};
use tokio::sync::Mutex;

use super::{Answer, Bound, Database, failure};
use crate::{Exception, Exchange, value};

pub(super) struct Sqlite {
    /// None for a database in memory.
    path: Option<PathBuf>,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl Sqlite {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        Self { path, connection: Arc::default() }
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn run(&self, statement: Bound, exchange: &Exchange) -> Result<Answer, Exception> {
        let (mut slot, path, limit) =
            (Arc::clone(&self.connection).lock_owned().await, self.path.clone(), exchange.program().max_size);
        let work = tokio::task::spawn_blocking(move || {
            let connection = match &mut *slot {
                Some(connection) => connection,
                None => slot.insert(path.map_or_else(Connection::open_in_memory, Connection::open)?),
            };
            let changes = connection.total_changes();
            let answer = run(connection, &statement, limit);
            // The connection is shared, so a transaction cannot outlast its step.
            let is_open = !connection.is_autocommit();
            if is_open {
                connection.execute_batch("ROLLBACK")?;
            }
            Ok((answer, is_open, !is_open && connection.total_changes() > changes))
        });
        let failed = |error: rusqlite::Error| {
            let is_constraint = error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation);
            failure(
                if let rusqlite::Error::SqlInputError { msg, .. } = error { msg } else { error.to_string() },
                is_constraint,
            )
        };
        let (answer, was_left_open, wrote) =
            work.await.map_err(|error| failure(error.to_string(), false))?.map_err(failed)?;
        if wrote {
            exchange.saw(Evidence::Done);
        }
        let (answer, bytes) = answer.map_err(failed)?;
        if was_left_open {
            return Err(failure(
                "the statement left a transaction open, which was rolled back".into(),
                false,
            ));
        }
        exchange.program().check_size("the statement's result", bytes)?;
        Ok(answer)
    }
}

/// Runs each statement in the text. The answer is that of the last, with about its size.
fn run(connection: &Connection, bound: &Bound, limit: usize) -> rusqlite::Result<(Answer, usize)> {
    let (text, mut values) = (bound.text(|_, _| "?".into()), bound.values.iter().map(stored));
    let (mut batch, mut answer, mut bytes) = (Batch::new(connection, &text), Answer::Changed(0), 0);
    while let Some(mut statement) = batch.next()? {
        let parameters = params_from_iter(values.by_ref().take(statement.parameter_count()));
        let columns: Vec<_> = statement.column_names().map(String::from).collect();
        if columns.is_empty() {
            let before = connection.total_changes();
            let count = statement.execute(parameters)?;
            // After a statement that changes no rows, SQLite repeats the count of the last one that did.
            if connection.total_changes() > before {
                answer = Answer::Changed(count as u64);
            }
            continue;
        }
        let (mut rows, mut cursor) = (Vec::new(), statement.query(parameters)?);
        while let Some(row) = cursor.next()?.filter(|_| bytes <= limit) {
            let row: Map<_, _> = columns
                .iter()
                .enumerate()
                .map(|(index, name)| (name.clone(), json(row.get_ref_unwrap(index))))
                .collect();
            bytes += row.iter().map(|(name, cell)| name.len() + value::text(cell).len()).sum::<usize>();
            rows.push(row);
        }
        answer = Answer::Rows(rows);
    }
    Ok((answer, bytes))
}

fn stored(value: &Value) -> Stored {
    match (value, value.as_i64(), value.as_f64()) {
        (Value::Null, ..) => Stored::Null,
        (Value::Bool(flag), ..) => Stored::Integer((*flag).into()),
        (_, Some(integer), _) => Stored::Integer(integer),
        (_, _, Some(real)) if value.is_f64() => Stored::Real(real),
        _ => Stored::Text(value::text(value).into_owned()),
    }
}

fn json(cell: ValueRef<'_>) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => real.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => const_hex::encode(bytes).into(),
    }
}
