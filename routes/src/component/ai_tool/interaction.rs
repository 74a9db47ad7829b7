//! `operation=progress`, `log`, `elicit`, `sample` and `roots`: a tool's route talks to the MCP client that called it.

use async_trait::async_trait;
use cameleer_runtime_agent::{Notice, Question, ToolError, Unanswered};
use serde_json::{Value, json};

use crate::run::exception::{Flow, Interrupt};
use crate::run::pipeline::Processor;
use crate::run::value;
use crate::run::value::Type;
use crate::run::{Exception, Exchange};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Talk {
    Progress,
    Log,
    Elicit,
    Sample,
    Roots,
}

pub(super) struct Interaction {
    pub(super) talk: Talk,
    /// What the client knows a question by.
    pub(super) key: String,
}

#[async_trait]
impl Processor for Interaction {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let question = match self.talk {
            Talk::Elicit => Question::Elicit(form(exchange)?),
            Talk::Sample => Question::Sample(prompt(exchange)?),
            Talk::Roots => Question::Roots,
            Talk::Progress | Talk::Log => {
                let notice = if self.talk == Talk::Log { log(exchange)? } else { progress(exchange)? };
                if let Some(call) = exchange.call() {
                    call.notify(notice).await;
                }
                return Ok(());
            }
        };
        let key = format!("{}{}", exchange.split_path.replace(|c: char| !c.is_alphanumeric(), "_"), self.key);
        let answer = match exchange.call() {
            Some(call) => call.ask(&key, question).await,
            None => Err(Unanswered::Unavailable("this route does not run for an MCP client".into())),
        };
        let answer = answer.map_err(|unanswered| match unanswered {
            Unanswered::Unavailable(why) => {
                Exception::new("org.apache.camel.component.ai.InteractionUnavailableException", why).into()
            }
            Unanswered::Later => Interrupt::Abort(ToolError::InputRequired),
        })?;
        if self.talk == Talk::Elicit {
            exchange.headers.report("CamelAiToolElicitAction", answer["action"].clone());
            exchange.body =
                if answer["action"] == "accept" { answer["content"].clone() } else { Value::Null };
        } else if self.talk == Talk::Roots {
            exchange.body = answer["roots"].clone();
        } else {
            exchange.headers.report("CamelAiToolSampleModel", answer["model"].clone());
            exchange.body = value::items(&answer["content"])
                .iter()
                .filter_map(|block| block["text"].as_str())
                .collect::<String>()
                .into();
        }
        Ok(())
    }
}

fn header(exchange: &Exchange, name: &str, kind: Type) -> Result<Value, Exception> {
    let value = exchange.headers.get(name).cloned().unwrap_or_default();
    kind.convert(value, exchange)
        .map_err(|_| Exception::illegal(format!("`{name}` is not of the type {kind:?}")))
}

fn progress(exchange: &Exchange) -> Result<Notice, Exception> {
    let so_far = header(exchange, "CamelAiToolProgress", Type::Number)?.as_f64();
    Ok(Notice::Progress {
        progress: so_far.ok_or_else(|| {
            Exception::illegal("`operation=progress` needs the header `CamelAiToolProgress`")
        })?,
        total: header(exchange, "CamelAiToolProgressTotal", Type::Number)?.as_f64(),
        message: Some(value::text(&exchange.body).into_owned()).filter(|message| !message.is_empty()),
    })
}

fn log(exchange: &Exchange) -> Result<Notice, Exception> {
    let level =
        header(exchange, "CamelAiToolLogLevel", Type::Text)?.as_str().unwrap_or("info").to_lowercase();
    if !Notice::LEVELS.contains(&level.as_str()) {
        return Err(Exception::illegal(format!(
            "`CamelAiToolLogLevel` is not one of {}",
            Notice::LEVELS.join(", ")
        )));
    }
    let logger = header(exchange, "CamelAiToolLogger", Type::Text)?.as_str().map(String::from);
    Ok(Notice::Log { level, logger, data: exchange.body.clone() })
}

/// The body, if it is a whole request: an object with the key `mark`.
fn whole(exchange: &Exchange, mark: &str) -> Result<Option<Value>, Exception> {
    let body = value::measured_tree(&exchange.body, exchange)?;
    Ok(body.filter(|body| body.get(mark).is_some()).map(std::borrow::Cow::into_owned))
}

fn form(exchange: &Exchange) -> Result<Value, Exception> {
    match header(exchange, "CamelAiToolElicitSchema", Type::Map)? {
        Value::Null => whole(exchange, "requestedSchema")?.ok_or_else(|| {
            Exception::illegal("`operation=elicit` needs the header `CamelAiToolElicitSchema`")
        }),
        schema => Ok(json!({"message": value::text(&exchange.body), "requestedSchema": schema})),
    }
}

fn prompt(exchange: &Exchange) -> Result<Value, Exception> {
    let asked = || json!({"messages": [{"role": "user", "content": {"type": "text", "text": value::text(&exchange.body)}}]});
    let mut request = whole(exchange, "messages")?.unwrap_or_else(asked);
    if request["maxTokens"].is_null() {
        request["maxTokens"] =
            header(exchange, "CamelAiToolSampleMaxTokens", Type::Integer)?.as_i64().unwrap_or(500).into();
    }
    Ok(request)
}
