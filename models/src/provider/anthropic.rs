//! Anthropic's Messages.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::events::Events;
use super::hosted::Format;
use super::{Chunks, Failure, Offer, Request, Turn, object, text, tokens, tool_use};
use crate::{Message, Part, Role, Usage};

/// A limit is required, and a much larger one is only for streams.
const MAX_TOKENS: u32 = 8192;

pub(super) struct Anthropic {
    /// Whether to set cache breakpoints.
    pub(super) caches: bool,
}

#[async_trait]
impl Format for Anthropic {
    fn cannot_stream(&self) -> Option<&'static str> {
        None
    }

    async fn gather(&self, events: Events, chunks: &Chunks) -> Result<Value, Failure> {
        super::anthropic_stream::gather(events, chunks).await
    }

    fn headers(&self) -> Vec<(&'static str, String)> {
        vec![("anthropic-version", "2023-06-01".into())]
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let settings = request.settings;
        let mut tools: Value = request.tools.iter().map(tool).collect();
        let mut system: Value = settings.system_message.iter().map(|text| text_block(text)).collect();
        let mut messages: Vec<_> = request.messages.iter().map(message).collect();
        if self.caches {
            // After the tools and the instructions, which every conversation shares, and after this one so far.
            let latest = messages.last_mut().map(|message| &mut message["content"]);
            [&mut tools, &mut system].into_iter().chain(latest).for_each(end_with_breakpoint);
        }
        object([
            ("model", model.into()),
            ("max_tokens", settings.max_tokens.unwrap_or(MAX_TOKENS).into()),
            ("tools", tools),
            ("system", system),
            ("messages", messages.into()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("stream", settings.is_streamed().then_some(true).into()),
        ])
    }

    fn turn(&self, answer: &Value) -> Result<Turn, Failure> {
        const READ: [&str; 3] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        let blocks = answer["content"].as_array().ok_or_else(Failure::not_a_response)?;
        Ok(Turn {
            parts: blocks.iter().flat_map(parts).collect(),
            stop_reason: text(&answer["stop_reason"]).into(),
            usage: Usage {
                input: tokens(&answer["usage"], &READ),
                output: tokens(&answer["usage"], &["output_tokens"]),
            },
        })
    }
}

fn end_with_breakpoint(blocks: &mut Value) {
    if let Some(last) = blocks.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn tool(offer: &Offer) -> Value {
    json!({"name": offer.name, "description": offer.description, "input_schema": offer.schema})
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn message(message: &Message) -> Value {
    let role = if message.role == Role::Assistant { "assistant" } else { "user" };
    json!({"role": role, "content": message.parts_with_previous().filter_map(block).collect::<Vec<_>>()})
}

fn block(parts: (Option<&Part>, &Part)) -> Option<Value> {
    Some(match parts {
        (_, Part::Text { text }) => text_block(text),
        // Thinking without its signature is another provider's, and would be refused.
        (Some(Part::Signature { data }), Part::Reasoning { text }) => {
            json!({"type": "thinking", "thinking": text, "signature": data})
        }
        (_, Part::Opaque { data }) if data["type"] == "redacted_thinking" => data.clone(),
        (_, Part::ToolUse(call)) => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.sendable_arguments()})
        }
        (_, Part::ToolResult { id, text, is_error, .. }) => object([
            ("type", "tool_result".into()),
            ("tool_use_id", id.as_str().into()),
            ("content", text.as_str().into()),
            ("is_error", is_error.then_some(true).into()),
        ]),
        _ => return None,
    })
}

/// The parts that one block of an answer stands for.
fn parts(block: &Value) -> Vec<Part> {
    match text(&block["type"]) {
        "text" => vec![Part::Text { text: text(&block["text"]).into() }],
        "thinking" => vec![
            Part::Signature { data: text(&block["signature"]).into() },
            Part::Reasoning { text: text(&block["thinking"]).into() },
        ],
        "tool_use" => vec![tool_use(&block["id"], &block["name"], &block["input"])],
        _ => vec![Part::Opaque { data: block.clone() }],
    }
}
