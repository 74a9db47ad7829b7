//! Ollama's own `/api/chat`. It matches a result to its call by `tool_name`, which genai leaves out.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::endpoint::Service;
use super::{Chunks, Failure, Provider, Request, Settings, count, object, post};
use crate::{Message, Part, Response, Role, ToolUse, Usage};

pub(super) struct Ollama {
    pub(super) service: Service,
    pub(super) settings: Settings,
}

#[async_trait]
impl Provider for Ollama {
    async fn respond(&self, model: &str, request: &Request<'_>, _: &Chunks) -> Result<Response, Failure> {
        let system = request.system.map(|system| json!({"role": "system", "content": system}));
        let tool = |tool: &super::Offer| json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema}});
        let Settings { temperature, top_p, max_tokens, .. } = self.settings;
        let body = object([
            ("model", model.into()),
            ("stream", false.into()),
            ("messages", system.into_iter().chain(request.messages.iter().flat_map(messages)).collect()),
            ("tools", request.tools.iter().map(tool).collect()),
            (
                "options",
                object([
                    ("temperature", temperature.into()),
                    ("top_p", top_p.into()),
                    ("num_predict", max_tokens.into()),
                ]),
            ),
        ]);
        let (url, key) = (
            format!("{}/api/chat", self.service.base.trim_end_matches("/v1").trim_end_matches("/api")),
            self.service.key.as_deref(),
        );
        let answer =
            self.settings.send(post(&url, key, &body)?).await.map_err(|failure| failure.without(key))?;

        let message = answer.get("message").ok_or_else(|| Failure::lasting("the answer has no message"))?;
        let text = |text: &Value| text.as_str().filter(|text| !text.is_empty()).map(String::from);
        let words = [
            text(&message["thinking"]).map(|text| Part::Reasoning { text }),
            text(&message["content"]).map(|text| Part::Text { text }),
        ];
        let call = |call: &Value| {
            let (id, function) = (text(&call["id"]).unwrap_or_default(), &call["function"]);
            Part::ToolUse(ToolUse {
                id,
                name: text(&function["name"]).unwrap_or_default(),
                arguments: function["arguments"].clone(),
            })
        };
        let parts = words
            .into_iter()
            .flatten()
            .chain(message["tool_calls"].as_array().into_iter().flatten().map(call))
            .collect();
        Ok(Response::new(
            parts,
            answer["done_reason"] == "length",
            Usage { input: count(&answer["prompt_eval_count"]), output: count(&answer["eval_count"]) },
        ))
    }
}

fn messages(message: &Message) -> Vec<Value> {
    if message.role == Role::Tool {
        let result = |part: &Part| {
            if let Part::ToolResult { name, text, .. } = part {
                Some(json!({"role": "tool", "tool_name": name, "content": text}))
            } else {
                None
            }
        };
        return message.parts.iter().filter_map(result).collect();
    }
    let thinking = message
        .parts
        .iter()
        .find_map(|part| if let Part::Reasoning { text } = part { Some(text.as_str()) } else { None });
    let calls = message
        .calls()
        .map(|call| json!({"function": {"name": call.name, "arguments": call.sendable_arguments()}}))
        .collect();
    vec![object([
        ("role", json!(message.role)),
        ("content", message.text().into()),
        ("thinking", thinking.into()),
        ("tool_calls", calls),
    ])]
}
