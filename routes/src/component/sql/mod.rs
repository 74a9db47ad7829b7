//! `sql:STATEMENTS` runs on SQLite or PostgreSQL. Every value is bound, and a step takes effect whole or not at all.

mod connections;
mod destination;
mod mask;
mod number;
#[cfg(feature = "postgres")]
mod postgres;
mod script;
mod session;
mod source;
mod sqlite;
mod statement;
mod token;
mod transaction;

use std::sync::Arc;

use async_trait::async_trait;
use cameleer_runtime_agent::limits::JsonSize;
use cameleer_runtime_agent::{Setting, ToolError, read_named_file};
use serde_json::Value;

pub(crate) use self::connections::Connections;
use self::script::Script;
use self::session::{Answer, Database};
use self::statement::{Role, Statement};
use self::transaction::Step;
use super::{Component, Functions};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::run::exception::{Flow, Interrupt};
use crate::run::headers::Source;
use crate::run::pipeline::Built;
use crate::run::pipeline::Processor;
use crate::run::{Exception, Exchange, value};

pub(super) const COMPONENT: Component = Component {
    schemes: &["sql"],
    path_options: &["query"],
    functions: |option| if option.is_empty() { Functions::Always } else { Functions::Never },
    producer: Some(producer),
    ..Component::NONE
};

const QUERY: &str = "CamelSqlQuery";
const PARAMETERS: &str = "CamelSqlParameters";

/// The other headers by which Camel is told what to do, and what does that here.
const REFUSED_HEADERS: [(&str, &str); 3] = [
    ("CamelSqlRetrieveGeneratedKeys", "end the statement with RETURNING and the key's columns"),
    ("CamelSqlGeneratedColumns", "end the statement with RETURNING and those columns"),
    ("CamelSqlDataSource", "name the database in the endpoint's `dataSource`"),
];

struct Sql {
    database: Arc<dyn Database>,
    script: Script,
    runs_body: bool,
    selects_one: bool,
    output_header: Option<String>,
    keeps_body: bool,
}

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    let written = compiler.faults.keep(address.name());
    let options = &mut address.options;
    let database = source::find(options.filled("dataSource"), &address.origin, compiler);
    let selects_one = options
        .choice("outputType", &[("SelectList", false), ("StreamList", false), ("SelectOne", true)])
        .unwrap_or(false);
    let runs_body = options.flag("useMessageBodyForSql").unwrap_or(false);
    let keeps_body = options.flag("noop").unwrap_or(false);
    let output_header = options.text("outputHeader");
    let written = written?;
    let text = match written.strip_prefix("classpath:").or(written.strip_prefix("file:")) {
        Some(path) => {
            let setting = Setting { key: "sql".into(), value: path.into(), origin: address.origin.clone() };
            let text = compiler.faults.keep(read_named_file(&setting, &address.origin.resolve(path)))?;
            compiler.fill(&text, &address.origin)?
        }
        None => written,
    };
    let database = database?;
    let script = compiler.check(Script::written(&text, database.dialect()), &address.origin)?;
    Some(Box::new(Sql { database, script, runs_body, selects_one, output_header, keeps_body }))
}

#[async_trait]
impl Processor for Sql {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let statements = self.statements(exchange)?;
        let answer = match Connections::of(exchange) {
            Some(connections) => self.run(&statements, &connections, exchange).await?,
            None => {
                let connections = Connections::default();
                let answer = self.run(&statements, &connections, exchange).await?;
                connections.close().await?;
                answer
            }
        };
        if let Some(answer) = answer {
            self.deliver(answer, exchange);
        }
        Ok(())
    }
}

impl Sql {
    /// What this step is to run, with its values.
    fn statements(&self, exchange: &Exchange) -> Result<Vec<Statement>, Exception> {
        let order = |name| exchange.headers.set_by(name, &[Source::Step, Source::Sent]);
        let refuse = |name: &str, reason: &str| {
            Err(Exception::illegal(format!("`{name}` cannot be obeyed: {reason}")))
        };
        for (name, instead) in REFUSED_HEADERS {
            if order(name).is_some_and(value::is_true) {
                return refuse(name, instead);
            }
        }

        let text = match order(QUERY) {
            Some(_) if self.runs_body => {
                return refuse(QUERY, "this step runs the body; remove the header first");
            }
            // In the place of `commit`, it would run a second time.
            Some(_) if self.script.is_control() => {
                return refuse(QUERY, "this step begins or ends a transaction; remove the header first");
            }
            None if self.runs_body => Some(&exchange.body),
            query => query,
        };
        let given = text.map(|text| Script::given(&value::text(text), self.database.dialect()));
        let given = given.transpose().map_err(Exception::illegal)?;
        let script = given.as_ref().unwrap_or(&self.script);

        let values = match order(PARAMETERS) {
            Some(parameters) if self.runs_body => parameters,
            Some(_) if script.has_parameters() => {
                return refuse(
                    PARAMETERS,
                    "it is for a step with `useMessageBodyForSql`; remove the header first",
                );
            }
            _ if self.runs_body => &Value::Null,
            _ => &exchange.body,
        };
        script.bind(values, exchange)
    }

    /// Runs the statements, until the call's time is up or it is cancelled.
    async fn run(
        &self,
        statements: &[Statement],
        connections: &Connections,
        exchange: &Exchange,
    ) -> Result<Option<Answer>, Interrupt> {
        let step = Step { statements, allows_one_row_only: self.selects_one, exchange };
        let mut link = connections.link(&self.database, step.has(Role::Begin)).await;
        let Some(call) = exchange.call() else { return Ok(link.run(&step).await?) };
        tokio::select! {
            biased;
            () = call.cancelled() => {}
            ran = link.run(&step) => {
                if let Ok(Some(Answer::Rows(rows))) = &ran {
                    // With the link still held, so that no more rows are read meanwhile.
                    call.make_room(rows.iter().map(|row| JsonSize::of_arguments(row).weight()).sum()).await;
                }
                return Ok(ran?);
            }
        }
        link.interrupt(exchange);
        // Not `Cancelled`, which says that anything may have happened. The link has just said what did.
        Err(Interrupt::Abort(ToolError::Failed("its SQL statement was stopped before it had ended".into())))
    }

    fn deliver(&self, answer: Answer, exchange: &mut Exchange) {
        let rows = match answer {
            Answer::Rows(rows) => rows,
            Answer::Changed(count) => {
                exchange.headers.report("CamelSqlUpdateCount", count);
                if let Some(name) = &self.output_header {
                    exchange.headers.report(name.clone(), count);
                }
                return;
            }
        };
        exchange.headers.report("CamelSqlRowCount", rows.len());
        let result = if self.selects_one {
            match rows.into_iter().next() {
                Some(row) if row.len() == 1 => row.into_values().next().into(),
                row => row.into(),
            }
        } else {
            Value::from(rows)
        };
        match &self.output_header {
            Some(name) => exchange.headers.report(name.clone(), result),
            None if self.keeps_body => {}
            None => exchange.body = result,
        }
    }
}
