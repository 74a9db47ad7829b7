//! `sql:STATEMENT` runs one statement on SQLite or PostgreSQL. Every value is bound.

#[cfg(feature = "postgres")]
mod postgres;
mod source;
mod sqlite;
mod statement;

use std::sync::Arc;

use async_trait::async_trait;
use cameleer_runtime_agent::{Setting, read_named_file};
use serde_json::{Map, Value};

pub(crate) use self::source::Databases;
use self::statement::{Bound, Statement};
use super::{Component, Functions};
use crate::address::Address;
use crate::compiler::Compiler;
use crate::exception::Flow;
use crate::pipeline::Processor;
use crate::simple::Template;
use crate::step::Built;
use crate::{Exception, Exchange, value};

pub(super) const COMPONENT: Component = Component {
    schemes: &["sql"],
    path_options: &["query"],
    functions: |option| if option.is_empty() { Functions::Always } else { Functions::Never },
    producer: Some(producer),
    ..Component::NONE
};

#[async_trait]
trait Database: Send + Sync {
    /// Runs a statement, and notes on `exchange` whether it wrote or got no answer.
    async fn run(&self, statement: Bound, exchange: &Exchange) -> Result<Answer, Exception>;
}

enum Answer {
    Rows(Vec<Map<String, Value>>),
    Changed(u64),
}

struct Sql {
    database: Arc<dyn Database>,
    statement: Statement,
    runs_body: bool,
    selects_one: bool,
    output_header: Option<String>,
    keeps_body: bool,
}

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    let (written, options) = (compiler.faults.keep(address.name()), &mut address.options);
    let database = source::find(options.filled("dataSource"), &address.origin, compiler);
    let selects_one = options
        .choice("outputType", &[("SelectList", false), ("StreamList", false), ("SelectOne", true)])
        .unwrap_or(false);
    let (runs_body, keeps_body) =
        (options.flag("useMessageBodyForSql").unwrap_or(false), options.flag("noop").unwrap_or(false));
    let (output_header, written) = (options.text("outputHeader"), written?);
    let text = match written.strip_prefix("classpath:").or(written.strip_prefix("file:")) {
        Some(path) => {
            let setting = Setting { key: "sql".into(), value: path.into(), origin: address.origin.clone() };
            let text = compiler.faults.keep(read_named_file(&setting, &address.origin.resolve(path)))?;
            compiler.fill(&text, &address.origin)?
        }
        None => written,
    };
    let statement = compiler.check(Template::parse(&text).and_then(Statement::parse), &address.origin)?;
    Some(Box::new(Sql { database: database?, statement, runs_body, selects_one, output_header, keeps_body }))
}

#[async_trait]
impl Processor for Sql {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let given = if self.runs_body {
            Some(value::text(&exchange.body))
        } else {
            exchange.headers.order("CamelSqlQuery")
        };
        let given = given
            .map(|text| Statement::parse(Template::literal(&text)).map_err(Exception::illegal))
            .transpose()?;
        let bound = given.as_ref().unwrap_or(&self.statement).bind(exchange)?;
        let rows = match self.database.run(bound, exchange).await? {
            Answer::Rows(rows) => rows,
            Answer::Changed(count) => {
                ["CamelSqlUpdateCount"]
                    .into_iter()
                    .chain(self.output_header.as_deref())
                    .for_each(|name| exchange.headers.report(name.to_owned(), count));
                return Ok(());
            }
        };
        exchange.headers.report("CamelSqlRowCount", rows.len());
        let result = match &rows[..] {
            _ if !self.selects_one => rows.into(),
            [] => Value::Null,
            [row] if row.len() == 1 => row.values().next().cloned().into(),
            [row] => row.clone().into(),
            _ => return Err(failure(format!("`SelectOne` found {} rows", rows.len()), false).into()),
        };
        match &self.output_header {
            Some(name) => exchange.headers.report(name.clone(), result),
            None if self.keeps_body => {}
            None => exchange.body = result,
        }
        Ok(())
    }
}

fn failure(message: String, is_constraint: bool) -> Exception {
    Exception::new(
        if is_constraint {
            "java.sql.SQLIntegrityConstraintViolationException"
        } else {
            "java.sql.SQLException"
        },
        message,
    )
}
