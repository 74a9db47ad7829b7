//! OpenAI's Chat Completions, which many other services speak too.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::events::Events;
use super::hosted::Format;
use super::{Chunks, Failure, Offer, Request, Turn, chat_stream, items, object, text, tokens, tool_use};
use crate::ending::Ending;
use crate::{Message, Part, Role, ToolUse, Usage};

const LIMIT: &str = "max_completion_tokens";
const OLD_LIMIT: &str = "max_tokens";

/// The format as one service speaks it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chat {
    /// OpenAI's own, and Azure's. Their reasoning models refuse `max_tokens`, whatever a deployment is called.
    OpenAi,
    /// It refuses its own reasoning.
    Groq,
    /// It has reasoning inside the content, and refuses the fields that it does not know.
    Mistral,
    /// Any other, which may know only `max_tokens`.
    Common,
}

#[async_trait]
impl Format for Chat {
    fn cannot_stream(&self) -> Option<&'static str> {
        None
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let settings = request.settings;
        let system = settings.system_message.iter().map(|text| json!({"role": "system", "content": text}));
        // Mistral counts the tokens of a stream unasked.
        let asks_for_usage = settings.is_streamed() && *self != Self::Mistral;
        object([
            ("model", model.into()),
            ("stream", settings.is_streamed().into()),
            ("stream_options", asks_for_usage.then(|| json!({"include_usage": true})).into()),
            ("tools", request.tools.iter().map(tool).collect()),
            ("messages", system.chain(self.messages(request.messages)).collect()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            (self.limit_field(model), settings.max_tokens.into()),
        ])
    }

    /// Some of Azure's deployments take only one name for the limit, and some only the other. Nothing else tells which.
    fn respelt(&self, mut body: Value, refusal: &Failure) -> Option<Value> {
        let (sent, other) = if body.get(LIMIT).is_some() { (LIMIT, OLD_LIMIT) } else { (OLD_LIMIT, LIMIT) };
        let words = refusal.message.to_lowercase();
        let is_unknown = ["unrecognized", "unsupported"].iter().any(|word| words.contains(word));
        if refusal.status != Some(400) || !is_unknown || !words.contains(sent) {
            return None;
        }
        body[other] = body.as_object_mut()?.shift_remove(sent)?;
        Some(body)
    }

    fn turn(&self, answer: &Value) -> Result<Turn, Failure> {
        let choice = answer["choices"].get(0).ok_or_else(Failure::not_a_response)?;
        Failure::check(choice)?;
        let message = &choice["message"];
        let Content { words, thinking } = Content::of(message);
        let refusal = text(&message["refusal"]);

        let mut parts = Vec::new();
        if !thinking.is_empty() {
            parts.push(Part::Reasoning { text: thinking });
        } else if !text(&message["reasoning"]).is_empty() {
            // A service that calls it so refuses it under the other name.
            parts.push(Part::Opaque { data: json!({"reasoning": message["reasoning"]}) });
        }
        parts.extend(items(&message["reasoning_details"]).iter().map(|it| Part::Opaque { data: it.clone() }));
        parts.push(Part::Text { text: if refusal.is_empty() { words.trim() } else { refusal }.into() });
        for call in items(&message["tool_calls"]) {
            parts.push(tool_use(&call["id"], &call["function"]["name"], &call["function"]["arguments"]));
        }

        let stop_reason = match text(&choice["finish_reason"]) {
            _ if !refusal.is_empty() => Ending::Refused.word(),
            // Servers have words of their own for an ordinary end, such as `eos`.
            word if Ending::named(word).is_none() => Ending::Complete.word(),
            word => word,
        };
        let usage = Usage {
            input: tokens(&answer["usage"], &["prompt_tokens"]),
            output: tokens(&answer["usage"], &["completion_tokens"]),
        };
        Ok(Turn { parts, stop_reason: stop_reason.into(), usage })
    }

    async fn gather(&self, events: Events, chunks: &Chunks) -> Result<Value, Failure> {
        chat_stream::gather(events, chunks).await
    }
}

impl Chat {
    fn limit_field(self, model: &str) -> &'static str {
        // Behind a proxy, only the name shows that a model is one of OpenAI's reasoning models.
        let reasons = ["gpt-5", "gpt-6", "o1", "o3", "o4"].iter().any(|family| model.starts_with(family));
        if self == Self::OpenAi || reasons { LIMIT } else { OLD_LIMIT }
    }

    fn messages(self, messages: &[Message]) -> Vec<Value> {
        let mut sent = Vec::new();
        let mut previous = None;
        for message in messages {
            // A resumed conversation has the user's next message right after the results, which Mistral refuses.
            if self == Self::Mistral && previous == Some(Role::Tool) && message.role == Role::User {
                sent.push(json!({"role": "assistant", "content": "I have the results."}));
            }
            match message.role {
                Role::Assistant => sent.push(self.assistant(message)),
                Role::Tool => sent.extend(message.parts.iter().filter_map(result)),
                role => sent.push(json!({"role": role, "content": message.text()})),
            }
            previous = Some(message.role);
        }
        sent
    }

    fn assistant(self, message: &Message) -> Value {
        let words = message.text();
        let mut sent = object([
            ("role", "assistant".into()),
            ("content", words.as_str().into()),
            ("tool_calls", message.calls().map(call).collect()),
        ]);
        match (self, message.reasoning()) {
            (Self::Groq, _) | (Self::Mistral, None) => {}
            (Self::Mistral, Some(thinking)) => {
                let chunk = |text: &str| json!({"type": "text", "text": text});
                let mut content = vec![json!({"type": "thinking", "thinking": [chunk(thinking)]})];
                content.extend((!words.is_empty()).then(|| chunk(&words)));
                sent["content"] = content.into();
            }
            (Self::OpenAi | Self::Common, _) => echo_reasoning(message, &mut sent),
        }
        sent
    }
}

/// Adds the reasoning of `message` in the fields that it came in.
fn echo_reasoning(message: &Message, sent: &mut Value) {
    if let Some(thinking) = message.reasoning() {
        sent["reasoning_content"] = thinking.into();
    }
    if let Some(thinking) = message.opaque().find_map(|data| data.get("reasoning")) {
        sent["reasoning"] = thinking.clone();
    }
    // OpenRouter's blocks are signed, and must come back as they were.
    let is_detail = |data: &&Value| text(&data["type"]).starts_with("reasoning.");
    let details: Vec<_> = message.opaque().filter(is_detail).cloned().collect();
    if !details.is_empty() {
        sent["reasoning_details"] = details.into();
    }
}

/// The text of a message, or of a piece of one.
pub(super) struct Content {
    pub(super) words: String,
    pub(super) thinking: String,
}

impl Content {
    pub(super) fn of(message: &Value) -> Self {
        let mut words = text(&message["content"]).to_owned();
        let mut thinking = text(&message["reasoning_content"]).to_owned();
        for chunk in items(&message["content"]) {
            words.push_str(text(&chunk["text"]));
            thinking.extend(items(&chunk["thinking"]).iter().map(|inner| text(&inner["text"])));
        }
        Self { words, thinking }
    }
}

pub(super) fn tool(offer: &Offer) -> Value {
    let function = json!({"name": offer.name, "description": offer.description, "parameters": offer.schema});
    json!({"type": "function", "function": function})
}

fn call(call: &ToolUse) -> Value {
    let function = json!({"name": call.name, "arguments": call.sendable_arguments().to_string()});
    json!({"type": "function", "id": call.id, "function": function})
}

fn result(part: &Part) -> Option<Value> {
    let Part::ToolResult { id, text, .. } = part else { return None };
    Some(json!({"role": "tool", "content": text, "tool_call_id": id}))
}
