//! Values on their way into PostgreSQL and out of it.

use std::error::Error;
use std::fmt;

use bigdecimal::BigDecimal;
use serde_json::Value;
use tokio_postgres::Client;
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

use crate::component::sql::destination::Destination;
use crate::component::sql::number;
use crate::component::sql::session::Failure;
use crate::component::sql::statement::Statement;
use crate::run::value;

/// A table's columns in their order, each with its type and that type's modifier. A domain stands for its base type.
const COLUMNS: &str = "SELECT attname::text,
        CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END, CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END
    FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type ON pg_type.oid = atttypid
    WHERE attrelid = pg_catalog.to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// What stands for a value in the statement.
pub(super) fn marker(index: usize, value: &Value) -> String {
    // Left to infer it, the server would take a number in the select list for text.
    let cast = match value.as_i64().map(i32::try_from) {
        Some(Ok(_)) => "::int4",
        Some(Err(_)) => "::int8",
        None if value.is_number() => "::numeric",
        None => "",
    };
    format!("${}{cast}", index + 1)
}

pub(super) fn own_type(value: &Value) -> Type {
    match value {
        Value::Bool(_) => Type::BOOL,
        Value::Array(_) | Value::Object(_) => Type::JSONB,
        _ => Type::TEXT,
    }
}

/// Refuses a number that its column would round.
pub(super) async fn check_destinations(client: &Client, statement: &Statement) -> Result<(), Failure> {
    for destination in Destination::all(statement, |value| leaves(value).any(number::may_be_rounded)) {
        let table = destination.table.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(".");
        let mut columns = Vec::new();
        for row in client.query_typed(COLUMNS, &[(&table, Type::TEXT)]).await? {
            let declared: (Option<Type>, i32) = (Type::from_oid(row.try_get(1)?), row.try_get(2)?);
            columns.push((row.try_get::<_, String>(0)?, declared));
        }
        for (index, (column, (kind, modifier))) in destination.among(&columns) {
            let Some(kind) = kind else { continue };
            let is_rounded = |value: &Value| {
                number::may_be_rounded(value) && !holds(kind, *modifier, number::decimal(value).as_ref())
            };
            if leaves(&statement.values[index]).any(is_rounded) {
                return Err(number::would_be_rounded(column));
            }
        }
    }
    Ok(())
}

/// A value itself, or the items of a list at any depth.
fn leaves(value: &Value) -> impl Iterator<Item = &Value> {
    let mut left = vec![value];
    std::iter::from_fn(move || {
        loop {
            match left.pop()? {
                Value::Array(items) => left.extend(items),
                item => return Some(item),
            }
        }
    })
}

/// Whether a column keeps every digit of `number`. One that is too long to read is kept only by a column that keeps any.
fn holds(kind: &Type, modifier: i32, number: Option<&BigDecimal>) -> bool {
    let has_scale = |scale: i64| number.is_some_and(|number| number.with_scale(scale) == *number);
    if let Kind::Array(item) = kind.kind() {
        return holds(item, modifier, number);
    }
    match *kind {
        Type::INT2 | Type::INT4 | Type::INT8 => has_scale(0),
        Type::MONEY => has_scale(2),
        // After an offset of 4, the scale is the low 11 bits, with a sign.
        Type::NUMERIC if modifier >= 4 => has_scale(i64::from((modifier - 4) << 21 >> 21)),
        Type::FLOAT4 => number.and_then(number::float::<f32>).is_some(),
        Type::FLOAT8 => number.and_then(number::float::<f64>).is_some(),
        _ => true,
    }
}

/// A cell of a column of type `kind`, from the server's JSON for it.
pub(super) fn cell(json: Option<&str>, kind: &Type) -> Result<Value, Failure> {
    let Some(json) = json else { return Ok(Value::Null) };
    let is_small_float = [Type::FLOAT4, Type::FLOAT8].contains(kind) && json.contains("e-");
    if is_small_float && let Ok(float) = json.parse() {
        return Ok(number::spell(float));
    }
    serde_json::from_str(json).map_err(|error| Failure::refused(format!("a cell cannot be read: {error}")))
}

pub(super) struct AsText<'a>(pub(super) &'a Value);

impl ToSql for AsText<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let text = match (self.0, base(kind).kind()) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            (Value::Array(items), Kind::Array(item_type)) => array(items, base(item_type)).into(),
            (other, _) => value::text(other),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// The driver logs its parameters at the debug level.
impl fmt::Debug for AsText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

fn base(kind: &Type) -> &Type {
    match kind.kind() {
        Kind::Domain(inner) => base(inner),
        _ => kind,
    }
}

fn array(items: &[Value], item_type: &Type) -> String {
    let holds_json = [Type::JSON, Type::JSONB].contains(item_type);
    let literal = |item: &Value| match item {
        Value::Null => "NULL".into(),
        Value::Array(inner) if !holds_json => array(inner, item_type),
        _ => format!("\"{}\"", value::text(item).replace('\\', "\\\\").replace('"', "\\\"")),
    };
    format!("{{{}}}", items.iter().map(literal).collect::<Vec<_>>().join(","))
}

/// A cell as the server sent it, to be sent back as it is.
#[derive(Clone, Copy)]
pub(super) struct Binary<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Binary<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Binary<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl fmt::Debug for Binary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}
