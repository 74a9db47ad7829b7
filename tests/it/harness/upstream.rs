//! MCP servers of the older era that say what a test tells them to.

use serde_json::{Value, json};

use super::{Backend, Reply, Request};

/// A server over HTTP without sessions. `answer` gets each message first, and leaves it to the usual by giving nothing.
pub(crate) fn scripted(
    greeting: Value,
    answer: impl Fn(&Value, &Request) -> Option<Reply> + Send + Sync + 'static,
) -> Backend {
    Backend::answering(move |request, _| {
        let message: Value = serde_json::from_str(&request.body).unwrap_or_default();
        answer(&message, request).unwrap_or_else(|| match message["method"].as_str() {
            Some("initialize") => result(&message, greeted(greeting.clone())),
            Some("tools/list") => result(&message, json!({"tools": []})),
            _ if request.method != "POST" => Reply::status(405),
            _ if message.get("id").is_none() => Reply::With(202, "", String::new()),
            _ => Reply::json(
                &json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "no"}}),
            ),
        })
    })
}

/// The result of `initialize`, with the fields of `greeting`.
pub(crate) fn greeted(greeting: Value) -> Value {
    let mut usual = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "up", "version": "1"}});
    usual.as_object_mut().unwrap().extend(greeting.as_object().unwrap().clone());
    usual
}

pub(crate) fn result(request: &Value, result: Value) -> Reply {
    Reply::json(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
}

/// The messages with this method that `backend` has been sent.
pub(crate) fn received(backend: &Backend, method: &str) -> Vec<Value> {
    let messages = backend
        .requests()
        .into_iter()
        .filter_map(|request| serde_json::from_str::<Value>(&request.body).ok());
    messages.filter(|message| message["method"] == method).collect()
}

/// A server over stdio, in shell. It notes what it is sent in `heard`, and its starts in `starts`. Its tool `look` reads,
/// and `write` does not ask. For either it runs `on_call`, which has the request in `$line` and its id in `$id`.
pub(crate) fn shell_server(on_call: &str) -> String {
    let greeting = greeted(json!({}));
    let tools = json!({"tools": [
        {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}},
        {"name": "write", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": false}},
    ]});
    format!(
        r#"echo $$ >>starts
answer() {{ printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "$id" "$1"; }}
say() {{ answer '{{"content":[{{"type":"text","text":"'"$1"'"}}]}}'; }}
hear() {{ IFS= read -r line && printf '%s\n' "$line" >>heard; }}
while hear; do
    id=${{line#*'"id":'}}; id=${{id%%,*}}
    case $line in
        *'"method":"initialize"'*) answer '{greeting}' ;;
        *'"method":"tools/list"'*) answer '{tools}' ;;
        *'"method":"tools/call"'*) {on_call} ;;
    esac
done
"#
    )
}
