//! Ollama's own `/api/chat`. It matches a result to its call by `tool_name`.

use serde_json::{Value, json};

use super::hosted::Format;
use super::{Failure, Request, Turn, chat, items, object, text, tokens, tool_use};
use crate::{Message, Part, Role, ToolUse, Usage};

pub(super) const CANNOT_STREAM: &str = "Ollama's own API is not streamed: \
    to stream from Ollama, replace `apiFormat=ollama` with `provider=ollama`";

pub(super) struct Ollama;

impl Format for Ollama {
    fn cannot_stream(&self) -> Option<&'static str> {
        Some(CANNOT_STREAM)
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let settings = request.settings;
        let system = settings.system_message.iter().map(|text| json!({"role": "system", "content": text}));
        let options = object([
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("num_predict", settings.max_tokens.into()),
        ]);
        object([
            ("model", model.into()),
            ("stream", false.into()),
            ("messages", system.chain(request.messages.iter().flat_map(messages)).collect()),
            ("tools", request.tools.iter().map(chat::tool).collect()),
            ("options", options),
        ])
    }

    fn turn(&self, answer: &Value) -> Result<Turn, Failure> {
        let message = answer.get("message").ok_or_else(Failure::not_a_response)?;
        if answer["done"] == false {
            return Err(Failure::passing("it stopped before it was done"));
        }
        let thinking = message["thinking"].as_str().filter(|text| !text.is_empty());
        let mut parts = Vec::from_iter(thinking.map(|text| Part::Reasoning { text: text.into() }));
        parts.push(Part::Text { text: text(&message["content"]).into() });
        for call in items(&message["tool_calls"]) {
            parts.push(tool_use(&call["id"], &call["function"]["name"], &call["function"]["arguments"]));
        }
        let usage =
            Usage { input: tokens(answer, &["prompt_eval_count"]), output: tokens(answer, &["eval_count"]) };
        Ok(Turn { parts, stop_reason: text(&answer["done_reason"]).into(), usage })
    }
}

fn messages(message: &Message) -> Vec<Value> {
    if message.role == Role::Tool {
        return message.parts.iter().filter_map(result).collect();
    }
    vec![object([
        ("role", json!(message.role)),
        ("content", message.text().into()),
        ("thinking", message.reasoning().into()),
        ("tool_calls", message.calls().map(call).collect()),
    ])]
}

fn call(call: &ToolUse) -> Value {
    json!({"function": {"name": call.name, "arguments": call.sendable_arguments()}})
}

fn result(part: &Part) -> Option<Value> {
    let Part::ToolResult { name, text, .. } = part else { return None };
    Some(json!({"role": "tool", "tool_name": name, "content": text}))
}
