//! OpenAI's Responses. Nothing is stored with the provider, so each turn sends the whole conversation.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::events::Events;
use super::hosted::Format;
use super::{Chunks, Failure, Offer, Request, Turn, items, object, text, tokens, tool_use};
use crate::ending::Ending;
use crate::{Message, Part, Usage};

pub(super) struct Responses;

#[async_trait]
impl Format for Responses {
    fn cannot_stream(&self) -> Option<&'static str> {
        None
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let settings = request.settings;
        object([
            ("model", model.into()),
            ("store", false.into()),
            ("stream", settings.is_streamed().into()),
            ("instructions", settings.system_message.as_deref().into()),
            ("tools", request.tools.iter().map(tool).collect()),
            ("input", request.messages.iter().flat_map(input).collect()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("max_output_tokens", settings.max_tokens.into()),
        ])
    }

    fn turn(&self, answer: &Value) -> Result<Turn, Failure> {
        Failure::check(answer)?;
        let output = answer["output"].as_array().ok_or_else(Failure::not_a_response)?;
        let refuses = |item: &Value| items(&item["content"]).iter().any(|piece| piece["type"] == "refusal");
        let stop_reason = if output.iter().any(refuses) {
            Ending::Refused.word()
        } else {
            answer["incomplete_details"]["reason"].as_str().unwrap_or(text(&answer["status"]))
        };
        let usage = Usage {
            input: tokens(&answer["usage"], &["input_tokens"]),
            output: tokens(&answer["usage"], &["output_tokens"]),
        };
        Ok(Turn { parts: output.iter().flat_map(parts).collect(), stop_reason: stop_reason.into(), usage })
    }

    async fn gather(&self, mut events: Events, chunks: &Chunks) -> Result<Value, Failure> {
        let mut output = Vec::new();
        while let Some(event) = events.next().await? {
            match text(&event["type"]) {
                "response.output_text.delta" => chunks.pass_on(text(&event["delta"])),
                "response.output_item.done" => output.push(event["item"].clone()),
                "response.completed" | "response.incomplete" | "response.failed" => {
                    let mut answer = event["response"].as_object().cloned().unwrap_or_default();
                    // Some servers do not repeat the items at the end.
                    if items(&event["response"]["output"]).is_empty() {
                        answer.insert("output".into(), output.into());
                    }
                    return Ok(answer.into());
                }
                "error" => return Err(Failure::reported(&event)),
                _ => {}
            }
        }
        Err(Failure::broken_stream())
    }
}

fn tool(offer: &Offer) -> Value {
    json!({
        "type": "function",
        "name": offer.name,
        "description": offer.description,
        "parameters": offer.schema,
        // The default here is strict, which makes every optional argument a required one.
        "strict": false,
    })
}

/// The parts that one item of the output stands for.
fn parts(item: &Value) -> Vec<Part> {
    match text(&item["type"]) {
        "function_call" => vec![tool_use(&item["call_id"], &item["name"], &item["arguments"])],
        // Without its encrypted content, the item could only refer to what was not stored.
        "reasoning" if !text(&item["encrypted_content"]).is_empty() => {
            let data = json!({
                "type": "reasoning",
                "id": item["id"],
                "summary": items(&item["summary"]),
                "encrypted_content": item["encrypted_content"],
            });
            vec![Part::Opaque { data }]
        }
        "message" => {
            let said = |piece: &Value| [text(&piece["text"]), text(&piece["refusal"])].concat();
            let words: String = items(&item["content"]).iter().map(said).collect();
            let phase = item["phase"].as_str().filter(|_| !words.trim().is_empty());
            phase.map(Part::phase).into_iter().chain([Part::Text { text: words }]).collect()
        }
        _ => Vec::new(),
    }
}

fn input(message: &Message) -> Vec<Value> {
    let item = |(before, part): (Option<&Part>, &Part)| match part {
        Part::Text { text } => Some(object([
            ("type", "message".into()),
            ("role", json!(message.role)),
            ("content", text.as_str().into()),
            ("phase", before.and_then(Part::as_phase).into()),
        ])),
        Part::Opaque { data } if data["type"] == "reasoning" => Some(data.clone()),
        Part::ToolUse(call) => Some(json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.sendable_arguments().to_string(),
        })),
        Part::ToolResult { id, text, .. } => {
            Some(json!({"type": "function_call_output", "call_id": id, "output": text}))
        }
        _ => None,
    };
    let mut sent: Vec<_> = message.parts_with_previous().filter_map(item).collect();
    // Reasoning that led to nothing, as in a turn that was cut off, is refused.
    while sent.pop_if(|last| last["type"] == "reasoning").is_some() {}
    sent
}
