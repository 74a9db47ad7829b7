//! What a running call tells its client, and asks it.

use std::sync::Arc;

use serde_json::Value;

use super::CallContext;
use crate::catalog::tool::Schema;
use crate::client::{Client, Notice, Question, Unanswered};
use crate::policy::Redaction;

impl CallContext {
    /// The call's client, if it came through the door that `T` is of.
    pub fn client<T: Client>(&self) -> Option<Arc<T>> {
        self.0.run.client.as_ref()?.client()
    }

    /// `value`, redacted as a result would be.
    pub async fn redacted(&self, value: Value) -> Value {
        self.redaction().value(value, self.0.envelope.json_limits()).await
    }

    fn redaction(&self) -> Redaction {
        self.0.envelope.tool(self.tool()).map(|tool| tool.guards.redaction.clone()).unwrap_or_default()
    }

    /// Tells the client something, redacted as a result would be. Without a client, nothing happens.
    pub async fn notify(&self, notice: Notice) {
        let Some(client) = &self.0.run.client else { return };
        let notice = match notice {
            Notice::Progress { progress, total, message: Some(message) } => {
                let message = self.redaction().text(message, self.0.envelope.json_limits()).await;
                Notice::Progress { progress, total, message: Some(message) }
            }
            Notice::Log { level, logger, data } => {
                Notice::Log { level, logger, data: self.redacted(data).await }
            }
            bare => bare,
        };
        client.notify(notice).await;
    }

    /// Asks the client. `key` must be the same whenever the handler runs again for this call.
    pub async fn ask(&self, key: &str, question: Question) -> Result<Value, Unanswered> {
        let client = self.0.run.client.as_ref().ok_or_else(|| {
            Unanswered::Unavailable("this call has no MCP client that could be asked".into())
        })?;
        // An inner call that has completed is not run again, so its questions must not be counted with ours.
        let intent = &self.0.run.intent;
        let call = intent.key.as_ref().map_or(intent.arguments_digest.as_str(), AsRef::as_ref);
        let key = if intent.depth > 0 { format!("{call:.8}-{key}") } else { key.to_owned() };
        let answer = match client.ask(key, &question).await {
            Err(Unanswered::Later) if self.would_repeat_an_effect() => {
                let why = "the tool has had an effect and then needed an answer, for which this client would have it start over. \
                    It was stopped there, so that the effect is not repeated";
                return Err(Unanswered::Unavailable(why.into()));
            }
            answer => answer?,
        };
        if let Question::Elicit(form) = &question
            && answer["action"] == "accept"
            && let Ok(schema) = Schema::compile(form["requestedSchema"].clone())
            && let [problem, ..] =
                &schema.problems(answer.get("content").unwrap_or(&serde_json::json!({})))[..]
        {
            return Err(Unanswered::Unavailable(format!("the answer does not match the form: {problem}")));
        }
        Ok(answer)
    }
}
