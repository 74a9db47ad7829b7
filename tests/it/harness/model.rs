//! A model that speaks Chat Completions from a script, and a route that puts a question to it.

use serde_json::{Value, json};

use super::{Backend, Process, Reply, http};

fn response(message: &Value, finish_reason: &str) -> Value {
    json!({"model": "m", "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
}

pub(crate) fn words(text: &str) -> Value {
    response(&json!({"role": "assistant", "content": text}), "stop")
}

/// Each call is an id, a name, and the arguments as the model wrote them.
pub(crate) fn calls(calls: &[(&str, &str, &str)]) -> Value {
    let call = |(id, name, arguments): &(&str, &str, &str)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    response(
        &json!({"role": "assistant", "tool_calls": calls.iter().map(call).collect::<Vec<_>>()}),
        "tool_calls",
    )
}

pub(crate) struct Chat;

impl Chat {
    pub(crate) fn script<const N: usize>(responses: [Value; N]) -> Backend {
        Backend::answering(move |_, before| Reply::json(&responses[before]))
    }

    pub(crate) fn request(model: &Backend, nth: usize) -> Value {
        serde_json::from_str(&model.requests()[nth].body).unwrap()
    }

    fn texts(model: &Backend, nth: usize, list: &str, pick: impl Fn(&Value) -> Option<&str>) -> Vec<String> {
        Self::request(model, nth)[list]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(pick)
            .map(String::from)
            .collect()
    }

    pub(crate) fn offered(model: &Backend, nth: usize) -> Vec<String> {
        Self::texts(model, nth, "tools", |tool| tool["function"]["name"].as_str())
    }

    pub(crate) fn results(model: &Backend, nth: usize) -> Vec<String> {
        Self::texts(model, nth, "messages", |message| {
            message["content"].as_str().filter(|_| message["role"] == "tool")
        })
    }

    pub(crate) fn roles(model: &Backend, nth: usize) -> String {
        Self::texts(model, nth, "messages", |message| message["role"].as_str()).join(" ")
    }
}

/// A route at `/ask` around `steps`. It answers with the loop's headers, without their prefixes.
pub(crate) fn asking(steps: &str) -> String {
    let copy =
        |(to, from): (&str, String)| format!("setHeader: {{name: {to}, simple: '${{header.{from}}}'}}");
    let before =
        [("CamelAiConversationId", "case".into()), ("CamelAiToolPrincipal", "user".into())].map(copy);
    let after = ["StopReason", "Turns", "ToolCalls", "TotalTokens"]
        .map(|name| (name, format!("CamelAiAgent{name}")))
        .map(copy);
    let handle = copy(("Handle", "CamelAiApprovalHandle".into()));
    format!(
        "- from: {{uri: 'platform-http:/ask', steps: [{}, {steps}, {}, {handle}]}}\n",
        before.join(", "),
        after.join(", ")
    )
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) text: String,
    headers: reqwest::header::HeaderMap,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// `query` may name a `case` and a `user`.
pub(crate) fn ask(app: &Process, query: &str, text: &str) -> Answer {
    let response = http().post(format!("{}/ask?{query}", app.url)).body(text.to_owned()).send().unwrap();
    Answer {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        text: response.text().unwrap(),
    }
}
