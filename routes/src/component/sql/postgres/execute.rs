//! Runs one statement. Values go as text and cells come as JSON, so the server converts every type that it has.

use std::pin::pin;

use futures_util::TryStreamExt;
use serde_json::{Map, Value};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row, RowStream, Statement as Prepared};

use super::failure_with;
use super::values::{self, AsText, Binary};
use crate::component::sql::session::{Answer, Failure, column_keys};
use crate::component::sql::statement::Statement;
use crate::run::program::Program;

/// How many cells the server is asked to convert at once. A select list has at most 1,664 entries.
const CELLS_AT_ONCE: usize = 1000;

pub(super) async fn run(
    client: &Client,
    statement: &Statement,
    is_in_transaction: bool,
    program: &Program,
) -> Result<Answer, Failure> {
    let text = statement.text(|index| values::marker(index, &statement.values[index]));
    let prepared = prepare(client, &text, &statement.values, is_in_transaction).await?;
    values::check_destinations(client, statement).await?;
    let bound = statement.values.iter().map(AsText);
    let failed = |error| failure_with(&statement.values, &error);
    if prepared.columns().is_empty() {
        return Ok(Answer::Changed(client.execute_raw(&prepared, bound).await.map_err(failed)?));
    }

    let keys = column_keys(&prepared.columns().iter().map(|column| column.name()).collect::<Vec<_>>());
    let fits_in_with = statement.is_query() || statement.starts_with(&["insert", "update", "delete"]);
    let converted = if fits_in_with {
        let typed = bound.zip(prepared.params().iter().cloned());
        let stream =
            client.query_typed_raw(&selecting_json(&text, keys.len()), typed).await.map_err(failed)?;
        receive(stream, &keys, &statement.values, program).await?
    } else {
        let stream = client.query_raw(&prepared, bound).await.map_err(failed)?;
        convert(client, &receive(stream, &keys, &statement.values, program).await?).await?
    };

    let mut cells =
        converted.iter().flat_map(|row| (0..row.len()).map(|index| row.try_get(index))).peekable();
    let mut rows = Vec::new();
    while cells.peek().is_some() {
        let mut row = Map::new();
        for ((key, column), json) in keys.iter().zip(prepared.columns()).zip(&mut cells) {
            row.insert(key.clone(), values::cell(json?, column.type_())?);
        }
        rows.push(row);
    }
    Ok(Answer::Rows(rows))
}

/// Lets the server infer each value's type. Where it cannot, as in `$1 IS NULL`, the value has the type that it has in JSON.
async fn prepare(
    client: &Client,
    text: &str,
    values: &[Value],
    is_in_transaction: bool,
) -> Result<Prepared, Failure> {
    // A statement that cannot be prepared fails its transaction.
    let needs_savepoint = is_in_transaction && !values.iter().all(Value::is_number);
    if needs_savepoint {
        client.batch_execute("SAVEPOINT cameleer_prepare").await?;
    }
    let mut types = vec![Type::UNKNOWN; values.len()];
    let prepared = loop {
        let error = match client.prepare_typed(text, &types).await {
            Ok(prepared) => break prepared,
            Err(error) => error,
        };
        let Some(index) = untyped_value(&error).filter(|index| types.get(*index) == Some(&Type::UNKNOWN))
        else {
            return Err(error.into());
        };
        types[index] = values::own_type(&values[index]);
        if needs_savepoint {
            client.batch_execute("ROLLBACK TO SAVEPOINT cameleer_prepare").await?;
        }
    };
    if needs_savepoint {
        client.batch_execute("RELEASE SAVEPOINT cameleer_prepare").await?;
    }
    Ok(prepared)
}

/// The index of the value whose type the server could not infer. Its message has `$N` in every language.
fn untyped_value(error: &tokio_postgres::Error) -> Option<usize> {
    let error = error.as_db_error().filter(|error| *error.code() == SqlState::INDETERMINATE_DATATYPE)?;
    let (_, after) = error.message().split_once('$')?;
    let digits = after.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<usize>().ok()?.checked_sub(1)
}

/// A statement that runs `text`, and selects each of its cells as JSON.
fn selecting_json(text: &str, columns: usize) -> String {
    let names: Vec<_> = (0..columns).map(|index| format!("c{index}")).collect();
    let cells = as_json(names.iter().cloned());
    format!("WITH cameleer_rows ({}) AS ({text}\n) SELECT {cells} FROM cameleer_rows", names.join(", "))
}

fn as_json(cells: impl Iterator<Item = String>) -> String {
    cells.map(|cell| format!("pg_catalog.to_json({cell})::text")).collect::<Vec<_>>().join(", ")
}

async fn receive(
    stream: RowStream,
    keys: &[String],
    values: &[Value],
    program: &Program,
) -> Result<Vec<Row>, Failure> {
    let bytes_of_keys: usize = keys.iter().map(String::len).sum();
    let mut stream = pin!(stream);
    let mut rows = Vec::new();
    let mut bytes = 0;
    while let Some(row) = stream.try_next().await.map_err(|error| failure_with(values, &error))? {
        // The raw size has four bytes for the length of each cell.
        bytes += bytes_of_keys + row.raw_size_bytes().saturating_sub(4 * keys.len());
        // The statement runs on, and how it would end is not known.
        program
            .check_size("the statement's result", bytes)
            .map_err(|error| Failure::from(error).in_doubt())?;
        rows.push(row);
    }
    Ok(rows)
}

/// Has the server convert the cells of a statement that cannot stand in a `WITH`, such as `SHOW` or `CALL`.
///
/// They come back in their order, in rows of any length.
async fn convert(client: &Client, rows: &[Row]) -> Result<Vec<Row>, Failure> {
    let mut cells = Vec::new();
    for row in rows {
        for (index, column) in row.columns().iter().enumerate() {
            cells.push((row.try_get::<_, Option<Binary<'_>>>(index)?, column.type_().clone()));
        }
    }
    let mut converted = Vec::new();
    for some in cells.chunks(CELLS_AT_ONCE) {
        let select = format!("SELECT {}", as_json((1..=some.len()).map(|number| format!("${number}"))));
        let stream = client.query_typed_raw(&select, some.to_vec()).await?;
        converted.extend(stream.try_collect::<Vec<_>>().await?);
    }
    Ok(converted)
}
