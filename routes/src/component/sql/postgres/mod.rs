//! PostgreSQL, over a pool. Values go as text and rows come as JSON, so the server converts every type that it has.

use async_trait::async_trait;
use cameleer_runtime_agent::postgres::Server;
use cameleer_runtime_agent::{Evidence, Fault, Setting};
use deadpool_postgres::Pool;
use futures_util::TryStreamExt;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio_postgres::error::Severity;
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};

use super::{Answer, Bound, Database, failure};
use crate::exception::causes;
use crate::{Exception, Exchange, value};

const CONNECTIONS: usize = 10;

pub(super) struct Postgres(Pool);

impl Postgres {
    pub(super) fn new(url: &Setting, user: Option<String>, password: Option<String>) -> Result<Self, Fault> {
        let mut server = Server::parse(url)?;
        user.map(|user| server.config.user(user));
        password.map(|password| server.config.password(password));
        Ok(Self(server.pool(CONNECTIONS)))
    }
}

#[async_trait]
impl Database for Postgres {
    async fn run(&self, bound: Bound, exchange: &Exchange) -> Result<Answer, Exception> {
        let client =
            self.0.get().await.map_err(|error| {
                failure(format!("the database cannot be reached: {}", causes(&error)), false)
            })?;
        let text = bound.text(|number, value| match value {
            // Left to infer it, the server would take a number in the select list for text.
            Value::Number(spelt) => match spelt.as_i64().map(i32::try_from) {
                Some(Ok(_)) => format!("${number}::int4"),
                Some(Err(_)) => format!("${number}::int8"),
                None => format!("${number}::numeric"),
            },
            _ => format!("${number}"),
        });
        let text = text.trim().trim_end_matches(';');
        let words: Vec<_> =
            text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase).collect();
        let writes =
            words.iter().any(|word| ["insert", "update", "delete", "merge", "call"].contains(&word.as_str()));
        let sent = |error: tokio_postgres::Error| {
            if error.as_db_error().is_none_or(|error| error.parsed_severity() != Some(Severity::Error)) {
                exchange.saw(Evidence::NoAnswer);
            }
            refused(error)
        };

        let statement = match client.prepare(text).await {
            // Several statements can only be sent without values.
            Err(_) if bound.values.is_empty() && text.contains(';') => {
                client.batch_execute(text).await.map_err(sent)?;
                exchange.saw(Evidence::Done);
                return Ok(Answer::Changed(0));
            }
            prepared => prepared.map_err(refused)?,
        };
        let values = bound.values.iter().map(AsText);
        if statement.columns().is_empty() {
            let count = client.execute_raw(&statement, values).await.map_err(sent)?;
            if count > 0 || words.first().is_some_and(|first| first == "call") {
                exchange.saw(Evidence::Done);
            }
            return Ok(Answer::Changed(count));
        }
        let statement = client
            .prepare(&format!(
                "WITH cameleer_rows AS ({text}\n) SELECT to_json(cameleer_rows.*)::text FROM cameleer_rows"
            ))
            .await
            .map_err(refused)?;
        let mut cursor = Box::pin(client.query_raw(&statement, values).await.map_err(sent)?);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = cursor.try_next().await.map_err(sent)? {
            if writes {
                exchange.saw(Evidence::Done);
            }
            let json: &str = row.try_get(0).map_err(refused)?;
            bytes += json.len();
            exchange.program().check_size("the statement's result", bytes)?;
            rows.push(cells(json).map_err(|error| failure(error.to_string(), false))?);
        }
        Ok(Answer::Rows(rows))
    }
}

fn refused(error: tokio_postgres::Error) -> Exception {
    match error.as_db_error() {
        Some(error) => failure(error.message().to_owned(), error.code().code().starts_with("23"))
            .with("sqlState", error.code().code()),
        None => failure(causes(&error), false),
    }
}

/// A row. A number that a float would round is given as text.
fn cells(json: &str) -> serde_json::Result<Map<String, Value>> {
    let cell = |(name, spelt): (String, &RawValue)| {
        let (cell, spelt): (Value, Value) = (serde_json::from_str(spelt.get())?, spelt.get().into());
        Ok((
            name,
            if cell.is_number() && value::decimal(&cell) != value::decimal(&spelt) { spelt } else { cell },
        ))
    };
    serde_json::from_str::<IndexMap<String, &RawValue>>(json)?.into_iter().map(cell).collect()
}

#[derive(Debug)]
struct AsText<'a>(&'a Value);

impl ToSql for AsText<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let text = match (self.0, kind.kind()) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            (Value::Array(items), Kind::Array(_)) => {
                let quoted = items.iter().map(|item| {
                    format!("\"{}\"", value::text(item).replace('\\', "\\\\").replace('"', "\\\""))
                });
                format!("{{{}}}", quoted.collect::<Vec<_>>().join(",")).into()
            }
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
