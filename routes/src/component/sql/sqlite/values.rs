//! Values on their way into SQLite and out of it. Its numbers are 64-bit integers and floats, and nothing else.

use bigdecimal::ToPrimitive;
use rusqlite::Connection;
use rusqlite::types::{Value as Stored, ValueRef};
use serde_json::Value;

use crate::component::sql::destination::Destination;
use crate::component::sql::number;
use crate::component::sql::session::Failure;
use crate::component::sql::statement::Statement;
use crate::run::value;

/// What a column turns a value into.
#[derive(Clone, Copy)]
enum Affinity {
    Text,
    /// An integer where that loses nothing, and else a float.
    Numeric,
    Real,
    None,
}

impl Affinity {
    /// By SQLite's rules, in their order.
    fn of(declared_type: &str) -> Self {
        let declared = declared_type.to_ascii_uppercase();
        match ["INT", "CHAR", "CLOB", "TEXT", "BLOB", "REAL", "FLOA", "DOUB"]
            .into_iter()
            .find(|it| declared.contains(it))
        {
            Some("CHAR" | "CLOB" | "TEXT") => Self::Text,
            Some("BLOB") => Self::None,
            Some("REAL" | "FLOA" | "DOUB") => Self::Real,
            None if declared.is_empty() => Self::None,
            _ => Self::Numeric,
        }
    }
}

/// The statement's values as SQLite is to get them, unless it would round one.
pub(super) fn bound(connection: &Connection, statement: &Statement) -> Result<Vec<Stored>, Failure> {
    let mut bound: Vec<_> = statement.values.iter().map(stored).collect();
    let is_no_plain_integer = |value: &Value| value.is_number() && !value.is_i64();
    // A number is looked for in a TEXT column as it is stored there.
    if statement.values.iter().any(is_no_plain_integer) {
        for table in Destination::compared(statement, is_no_plain_integer) {
            for (index, (_, affinity)) in table.among(&columns(connection, &table)?) {
                if matches!(affinity, Affinity::Text) {
                    bound[index] = Some(Stored::Text(value::text(&statement.values[index]).into_owned()));
                }
            }
        }
    }
    for destination in
        Destination::all(statement, |value| is_no_plain_integer(value) || number::may_be_rounded(value))
    {
        let columns = columns(connection, &destination)?;
        for (index, (column, affinity)) in destination.among(&columns) {
            let value = &statement.values[index];
            let is_float = || number::decimal(value).is_some_and(|it| number::float::<f64>(&it).is_some());
            match affinity {
                // SQLite would spell a float in its own way.
                Affinity::Text => bound[index] = Some(Stored::Text(value::text(value).into_owned())),
                Affinity::Real if !is_float() => return Err(number::would_be_rounded(column)),
                Affinity::Numeric if exact(value).is_none() => return Err(number::would_be_rounded(column)),
                _ => {}
            }
        }
    }
    bound.into_iter().collect::<Option<_>>().ok_or_else(|| {
        Failure::rounding(
            "SQLite would round a number that has so many digits; send it as a string, for a TEXT column",
        )
    })
}

fn columns(
    connection: &Connection,
    destination: &Destination<'_>,
) -> rusqlite::Result<Vec<(String, Affinity)>> {
    let mut parts = destination.table.iter().rev().filter_map(|part| part.name());
    let table = parts.next();
    let schema = parts.next();
    let mut listing = connection.prepare("SELECT name, type FROM pragma_table_info(?, ?)")?;
    listing
        .query_map([table, schema], |row| Ok((row.get(0)?, Affinity::of(&row.get::<_, String>(1)?))))?
        .collect()
}

fn stored(value: &Value) -> Option<Stored> {
    match value {
        Value::Null => Some(Stored::Null),
        Value::Bool(flag) => Some(Stored::Integer((*flag).into())),
        Value::Number(_) => exact(value),
        _ => Some(Stored::Text(value::text(value).into_owned())),
    }
}

/// The integer or float that has every digit of `value`.
fn exact(value: &Value) -> Option<Stored> {
    if let Some(integer) = value.as_i64() {
        return Some(Stored::Integer(integer));
    }
    let number = number::decimal(value)?;
    // From here on floats skip whole numbers, so two ids would become one.
    let is_large = number.abs() >= 1_i64 << 53;
    if is_large && let Some(integer) = number.to_i64().filter(|_| number.is_integer()) {
        return Some(Stored::Integer(integer));
    }
    let has_exponent = value::text(value).contains(['e', 'E']);
    number::float(&number).filter(|_| !is_large || has_exponent).map(Stored::Real)
}

pub(super) fn json(cell: ValueRef<'_>) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => number::spell(real),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => const_hex::encode(bytes).into(),
    }
}
