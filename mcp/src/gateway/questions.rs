//! A server's questions on their way to a client. Each says first whose it is, so none can pass for our approval form.

use cameleer_runtime_agent::{CallContext, Question, Unanswered};
use serde_json::Value;

/// `request`, with a form's message introduced as that of `server`.
pub(super) fn as_that_of(server: &str, mut request: Value) -> Value {
    if request["method"] == "elicitation/create" {
        introduce(server, &mut request["params"]);
    }
    request
}

/// The same for the error with which a server sends its user to a page.
pub(super) fn introduce_in_error(server: &str, error: &mut Value) {
    let elicitations = error.pointer_mut("/data/elicitations").and_then(Value::as_array_mut);
    elicitations.into_iter().flatten().for_each(|params| introduce(server, params));
}

fn introduce(server: &str, params: &mut Value) {
    if let Value::Object(params) = params {
        let message = params.get("message").and_then(Value::as_str).unwrap_or_default();
        params.insert("message".into(), format!("The MCP server \"{server}\" asks: {message}").into());
    }
}

/// Asks the client of a call. What the question says is redacted as a result would be.
pub(super) async fn ask(
    context: &CallContext,
    server: &str,
    key: &str,
    mut request: Value,
    is_awaited: bool,
) -> Result<Value, Unanswered> {
    if !request.is_object() {
        return Err(Unanswered::Unavailable("the server's question is not a request".into()));
    }
    redact(context, &mut request["params"], &["message", "messages", "systemPrompt"]).await;
    context.ask(key, Question::Relayed { request: as_that_of(server, request), is_awaited }).await
}

pub(super) async fn redact(context: &CallContext, params: &mut Value, fields: &[&str]) {
    for field in fields {
        if let Some(words) = params.get_mut(field) {
            *words = context.redacted(words.take()).await;
        }
    }
}
