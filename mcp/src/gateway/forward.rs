//! The code behind an imported entry: it asks the server, over the caller's own link, through as many rounds as that needs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::{
    Arguments, CallContext, Effect, EntryKind, ToolError, ToolHandler, ToolOutput, Unanswered,
};
use futures_util::future::join_all;
use rmcp::model::TASKS_EXTENSION_ID;
use serde_json::{Map, Value, json};

use super::client::Failure;
use super::exchange::Exchange;
use super::offer::Entry;
use super::questions;
use super::upstream::Upstream;
use crate::channel::{Abilities, CallChannel};

/// How long to wait before asking a server again that only wants time.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(50);

pub(super) struct Forward {
    pub(super) upstream: Arc<Upstream>,
    pub(super) entry: Arc<Entry>,
    pub(super) is_read_only: bool,
}

#[async_trait]
impl ToolHandler for Forward {
    async fn call(&self, arguments: Arguments, context: CallContext) -> Result<ToolOutput, ToolError> {
        let (kind, name) = &self.entry.key;
        let named = |arguments| {
            Value::from_iter([("name", name.as_str().into()), ("arguments", Value::Object(arguments))])
        };
        let (method, mut params) = match kind {
            EntryKind::Tool => ("tools/call", named(arguments)),
            EntryKind::Prompt => ("prompts/get", named(arguments)),
            EntryKind::Resource => ("resources/read", json!({"uri": arguments.get("uri")})),
            EntryKind::Instructions => {
                return Ok(
                    json!({"content": [{"type": "text", "text": self.entry.listed["description"]}]}).into()
                );
            }
        };
        let channel = context.client::<CallChannel>();
        let takes_task = channel.as_ref().is_some_and(|channel| channel.abilities(|it| it.has_tasks));
        let mut exchange =
            Exchange { forward: self, context: &context, channel: channel.as_deref(), method, takes_task };

        let keeping = channel.as_ref().filter(|channel| channel.has_kept_any());
        let mut round = keeping.and_then(|channel| channel.kept(context.idempotency_key()));
        loop {
            let mut number = 0;
            if let Some(round) = round.take() {
                number = round["number"].as_u64().unwrap_or_default();
                Box::pin(self.answer_round(round, &mut params, &exchange)).await?;
            }
            match exchange.send(&mut params).await? {
                Ok(mut result) if result["resultType"] == "input_required" => {
                    let (requests, state) = (result["inputRequests"].take(), result["requestState"].take());
                    round =
                        Some(json!({"number": number + 1, "requestState": state, "inputRequests": requests}));
                }
                Ok(result) => return Ok(without_protocol(result).into()),
                Err(Failure::Rpc(error)) if !exchange.takes_task && requires_task(&error) => {
                    exchange.takes_task = true
                }
                Err(failure) => return self.failed(failure, &context),
            }
        }
    }
}

impl Forward {
    /// Puts the answers to the questions of `round` into `params`. If the client answers in rounds too, this call ends here,
    /// and starts again at that round.
    async fn answer_round(
        &self,
        round: Value,
        params: &mut Value,
        exchange: &Exchange<'_>,
    ) -> Result<(), ToolError> {
        let Exchange { context, channel, .. } = *exchange;
        let requests = round["inputRequests"].as_object().cloned().unwrap_or_default();
        if requests.is_empty() {
            tokio::time::sleep(BETWEEN_ROUNDS).await;
            if exchange.is_unwanted() {
                return Err(ToolError::Refused(
                    "The server had not finished when the call was given up.".into(),
                ));
            }
        }
        let ask = async |(key, request): (String, Value)| {
            // An answer cannot be changed, and a server may use a key again.
            let own_key =
                if round["number"] == 1 { key.clone() } else { format!("{key}.{}", round["number"]) };
            let answer = questions::ask(context, self.upstream.name(), &own_key, request, false).await;
            answer.map(|answer| (key, answer))
        };
        let answers = join_all(requests.into_iter().map(ask)).await;
        if let Some(Err(unavailable)) =
            answers.iter().find(|it| matches!(it, Err(Unanswered::Unavailable(_))))
        {
            return Err(unavailable.clone().into());
        }
        if let Some(channel) = channel.filter(|_| answers.iter().any(Result::is_err)) {
            if round["isKept"] != true {
                channel.keep(context.idempotency_key(), for_client(&round));
                return Err(ToolError::InputRequired);
            }
            // The client has left some out, and the server says what it makes of that.
            channel.open_questions();
        }
        let answers: Map<_, _> = answers.into_iter().flatten().collect();
        let fields = params.as_object_mut().expect("they are an object");
        fields.retain(|name, _| name != "inputResponses" && name != "requestState");
        fields.extend((!answers.is_empty()).then(|| ("inputResponses".into(), answers.into())));
        fields.extend(round["requestState"].as_str().map(|state| ("requestState".into(), state.into())));
        Ok(())
    }

    fn failed(&self, failure: Failure, context: &CallContext) -> Result<ToolOutput, ToolError> {
        let server = self.upstream.name();
        let is_in_doubt = !self.is_read_only && context.effect() == Effect::Unknown;
        match failure {
            Failure::Rpc(mut error) if !is_in_doubt => {
                questions::introduce_in_error(server, &mut error);
                Ok(json!({"error": error}).into())
            }
            Failure::Withheld(why) => {
                Err(ToolError::Refused(format!("The tool ran, but {why}, so it is withheld.")))
            }
            Failure::Unauthorized(_) | Failure::Full(_) | Failure::Status(400..=499, _) if !is_in_doubt => {
                Err(ToolError::Refused(format!("The MCP server `{server}` did not run this call: {failure}")))
            }
            Failure::NotSent(why) => {
                Err(ToolError::Failed(format!("the MCP server `{server}` is down: {why}")))
            }
            failure => Err(ToolError::Failed(format!("the MCP server `{server}` gave no result: {failure}"))),
        }
    }
}

/// Whether a server has refused a call because it runs only as a task.
fn requires_task(error: &Value) -> bool {
    error["code"] == -32021
        && error["data"]["requiredCapabilities"]["extensions"][TASKS_EXTENSION_ID].is_object()
}

/// What the next round needs of this one. It travels through the client, and so holds no words that were not redacted.
fn for_client(round: &Value) -> Value {
    let requests = round["inputRequests"].as_object().into_iter().flatten();
    let bare =
        |request: &Value| json!({"method": request["method"], "params": {"mode": request["params"]["mode"]}});
    let requests: Map<_, _> = requests.map(|(key, request)| (key.clone(), bare(request))).collect();
    json!({"isKept": true, "number": round["number"], "requestState": round["requestState"], "inputRequests": requests})
}

/// `result`, without what is said to us and not to our client, and without what only we may say.
pub(super) fn without_protocol(mut result: Value) -> Value {
    let Value::Object(fields) = &mut result else { return result };
    fields.retain(|name, value| match (name.as_str(), value) {
        ("resultType" | "ttlMs" | "cacheScope" | "error", _) => false,
        ("_meta", Value::Object(meta)) => {
            meta.retain(|key, _| Abilities::passes_on(key));
            !meta.is_empty()
        }
        (name, _) => name != "_meta",
    });
    result
}
