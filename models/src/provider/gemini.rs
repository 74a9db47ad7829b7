//! Gemini's `generateContent`, on its own API and on Vertex AI.
//!
//! Nothing is asked about thinking: a model that does not think refuses the question, and one that does signs its
//! parts unasked.

use serde_json::{Value, json};

use super::hosted::Format;
use super::{Failure, Offer, Request, Turn, items, object, text, tokens, tool_use};
use crate::message::given_id;
use crate::{Message, Part, Role, Usage};

/// What Gemini 3 takes in place of a signature, for a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

impl Format for Gemini {
    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let settings = request.settings;
        let system = settings.system_message.as_ref().map(|text| json!({"parts": [{"text": text}]}));
        let declarations: Vec<_> = request.tools.iter().map(declaration).collect();
        let tools = (!declarations.is_empty()).then(|| json!([{"functionDeclarations": declarations}]));
        let generation = object([
            ("temperature", settings.temperature.into()),
            ("topP", settings.top_p.into()),
            ("maxOutputTokens", settings.max_tokens.into()),
        ]);
        object([
            ("systemInstruction", system.into()),
            ("tools", tools.into()),
            ("contents", request.messages.iter().map(|message| content(message, model)).collect()),
            ("generationConfig", generation),
        ])
    }

    fn turn(&self, answer: &Value) -> Result<Turn, Failure> {
        let feedback = &answer["promptFeedback"];
        if let Some(reason) = feedback["blockReason"].as_str() {
            let message =
                format!("it blocked the prompt with `{reason}` {}", text(&feedback["blockReasonMessage"]));
            return Err(Failure::lasting(message.trim_end()));
        }
        let candidate = answer["candidates"].get(0).ok_or_else(Failure::not_a_response)?;
        let usage = &answer["usageMetadata"];
        Ok(Turn {
            parts: parts(items(&candidate["content"]["parts"])),
            stop_reason: text(&candidate["finishReason"]).into(),
            usage: Usage {
                input: tokens(usage, &["promptTokenCount"]),
                output: tokens(usage, &["candidatesTokenCount", "thoughtsTokenCount"]),
            },
        })
    }
}

fn declaration(offer: &Offer) -> Value {
    // `parameters` would take only a subset of OpenAPI's schemas.
    json!({"name": offer.name, "description": offer.description, "parametersJsonSchema": offer.schema})
}

fn content(message: &Message, model: &str) -> Value {
    let signed = |(before, part): (Option<&Part>, &Part)| {
        let mut sent = sendable(part)?;
        if let Some(Part::Signature { data }) = before {
            sent["thoughtSignature"] = data.as_str().into();
        }
        Some(sent)
    };
    let mut parts: Vec<_> = message.parts_with_previous().filter_map(signed).collect();
    let first_call = parts.iter_mut().find(|part| part.get("functionCall").is_some());
    if let Some(call) =
        first_call.filter(|call| model.contains("gemini-3") && call["thoughtSignature"].is_null())
    {
        call["thoughtSignature"] = NO_SIGNATURE.into();
    }
    json!({"role": if message.role == Role::Assistant { "model" } else { "user" }, "parts": parts})
}

/// Calls that came without an id go back without one, and are matched with their results by order.
fn sendable(part: &Part) -> Option<Value> {
    match part {
        Part::Text { text } => Some(json!({"text": text})),
        Part::ToolUse(call) => {
            let mut sent = object([("id", call.given_id().into()), ("name", call.name.as_str().into())]);
            sent["args"] = call.sendable_arguments();
            Some(json!({"functionCall": sent}))
        }
        Part::ToolResult { id, name, text, is_error } => {
            let response = if *is_error { json!({"error": text}) } else { json!({"output": text}) };
            let fields =
                [("id", given_id(id).into()), ("name", name.as_str().into()), ("response", response)];
            Some(json!({"functionResponse": object(fields)}))
        }
        _ => None,
    }
}

/// A signature stands before the part that it came on.
fn parts(received: &[Value]) -> Vec<Part> {
    let mut parts = Vec::new();
    for part in received.iter().filter(|part| part["thought"] != true) {
        let signature = part["thoughtSignature"].as_str().map(|data| Part::Signature { data: data.into() });
        let words = text(&part["text"]);
        if let Some(call) = part.get("functionCall") {
            parts.extend(signature);
            parts.push(tool_use(&call["id"], &call["name"], &call["args"]));
        } else if let Some(Part::Text { text }) = parts.last_mut() {
            // A text may be split anywhere. Only a call needs its signature back.
            text.push_str(words);
        } else if !words.trim().is_empty() {
            parts.extend(signature);
            parts.push(Part::Text { text: words.into() });
        }
    }
    parts
}
