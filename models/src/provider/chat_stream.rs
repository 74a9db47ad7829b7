//! Adds the pieces of a streamed chat completion up to the answer that would have come whole.

use serde_json::{Value, json};

use super::chat::Content;
use super::events::Events;
use super::{Chunks, Failure, items, text};

#[derive(Default)]
struct Gathered {
    words: String,
    refusal: String,
    reasoning_content: String,
    reasoning: String,
    reasoning_details: Vec<Value>,
    calls: Vec<Call>,
    finish_reason: String,
    usage: Value,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

pub(super) async fn gather(mut events: Events, chunks: &Chunks) -> Result<Value, Failure> {
    let mut gathered = Gathered::default();
    while let Some(event) = events.next().await? {
        gathered.add(&event, chunks)?;
    }
    if gathered.finish_reason.is_empty() && !events.is_done {
        return Err(Failure::broken_stream());
    }
    Ok(gathered.answer())
}

impl Gathered {
    fn add(&mut self, event: &Value, chunks: &Chunks) -> Result<(), Failure> {
        let choice = &event["choices"][0];
        Failure::check(choice)?;
        let delta = &choice["delta"];
        let content = Content::of(delta);
        chunks.pass_on(&content.words);
        self.words.push_str(&content.words);
        self.refusal.push_str(text(&delta["refusal"]));
        self.reasoning_content.push_str(&content.thinking);
        self.reasoning.push_str(text(&delta["reasoning"]));
        items(&delta["reasoning_details"]).iter().for_each(|piece| self.add_detail(piece));
        items(&delta["tool_calls"]).iter().for_each(|piece| self.add_call(piece));
        keep_latest(&mut self.finish_reason, &choice["finish_reason"]);

        // Groq and Kimi each have a place of their own for it.
        let places = [&event["usage"], &event["x_groq"]["usage"], &choice["usage"]];
        if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
            self.usage = usage.clone();
        }
        Ok(())
    }

    fn add_call(&mut self, piece: &Value) {
        let index = piece["index"].as_u64();
        let id = text(&piece["id"]);
        let name = &piece["function"]["name"];
        // Some servers give every call the same index, or none. A name under a new id begins another call there.
        let goes_on = |call: &Call| id.is_empty() || text(name).is_empty() || [id, ""].contains(&&*call.id);
        let latest = self.calls.iter().rposition(|call| call.index == index);
        let call = match latest.filter(|at| goes_on(&self.calls[*at])) {
            Some(at) => &mut self.calls[at],
            None => self.calls.push_mut(Call { index, ..Call::default() }),
        };
        keep_latest(&mut call.id, &piece["id"]);
        keep_latest(&mut call.name, name);
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments.push_str(&whole.to_string()),
        }
    }

    /// OpenRouter streams a block's text in pieces, and its signature in the last. An encrypted block comes whole.
    fn add_detail(&mut self, piece: &Value) {
        let goes_on = |block: &&mut Value| {
            block["type"] == piece["type"] && block["index"] == piece["index"] && piece["data"].is_null()
        };
        let Some(block) = self.reasoning_details.last_mut().filter(goes_on).and_then(Value::as_object_mut)
        else {
            self.reasoning_details.push(piece.clone());
            return;
        };
        for (field, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match (field.as_str(), block.entry(field).or_insert(Value::Null)) {
                ("text" | "summary" | "signature", Value::String(so_far)) => so_far.push_str(text(value)),
                (_, held) => *held = value.clone(),
            }
        }
    }

    fn answer(self) -> Value {
        let call = |call: &Call| json!({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}});
        let message = json!({
            "content": self.words,
            "refusal": self.refusal,
            "reasoning_content": self.reasoning_content,
            "reasoning": self.reasoning,
            "reasoning_details": self.reasoning_details,
            "tool_calls": self.calls.iter().map(call).collect::<Vec<_>>(),
        });
        json!({"choices": [{"message": message, "finish_reason": self.finish_reason}], "usage": self.usage})
    }
}

/// Servers repeat such a field in later pieces, or leave it empty there.
fn keep_latest(held: &mut String, value: &Value) {
    if !text(value).is_empty() {
        *held = text(value).into();
    }
}
