//! A conversation, in no provider's format. This is also the format of recordings and of stored conversations.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ending::Ending;

/// Starts an id that we made up, because the provider gave none.
const MADE_UP: &str = "call_cameleer";

/// Starts such an id in the conversations with Gemini that 0.1.0 stored.
const MADE_UP_FOR_GEMINI: &str = "call#";

/// One turn of one party.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    /// Whose.
    pub role: Role,
    /// What it holds, in order.
    pub parts: Vec<Part>,
}

/// A party.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Instructions.
    System,
    /// The user.
    User,
    /// The model.
    Assistant,
    /// The results of all the calls in the message before.
    Tool,
}

/// A piece of a message.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Part {
    /// Words.
    Text {
        /// The words.
        text: String,
    },
    /// The model's thinking, which some providers want back.
    Reasoning {
        /// The thinking.
        text: String,
    },
    /// A provider's seal on its thinking.
    Signature {
        /// The seal.
        data: String,
    },
    /// A block that only its provider understands.
    Opaque {
        /// The block.
        data: Value,
    },
    /// A request to call a tool.
    ToolUse(ToolUse),
    /// The answer to one.
    ToolResult {
        /// The call's id.
        id: String,
        /// The tool, as the model knows it.
        name: String,
        /// What the model reads.
        text: String,
        /// Whether the call has no result.
        is_error: bool,
    },
}

/// A call that a model asks for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolUse {
    /// The provider's id for it.
    #[serde(default)]
    pub id: String,
    /// The tool, as the model knows it.
    pub name: String,
    /// An object, or else what the model wrote in its place.
    #[serde(default)]
    pub arguments: Value,
}

/// What a model answered.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Response {
    /// Its turn.
    pub message: Message,
    /// `stop` or `tool_calls`; `length` or `model_context_window_exceeded` if it was cut off; or `refusal`.
    #[serde(default)]
    pub stop_reason: String,
    /// What it cost.
    #[serde(default)]
    pub usage: Usage,
}

/// Tokens.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    /// Read, from a cache too.
    pub input: u64,
    /// Written.
    pub output: u64,
}

impl Message {
    /// A message of words alone.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, parts: vec![Part::Text { text: text.into() }] }
    }

    /// Its words.
    pub fn text(&self) -> String {
        let texts = self
            .parts
            .iter()
            .filter_map(|part| if let Part::Text { text } = part { Some(text.as_str()) } else { None });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Its words for the user, which leave out what the model called commentary if there is anything else.
    pub(crate) fn answer(&self) -> String {
        let texts = self.parts_with_previous().filter_map(|(before, part)| match part {
            Part::Text { text } if before.and_then(Part::as_phase) != Some("commentary") => {
                Some(text.as_str())
            }
            _ => None,
        });
        let answer = texts.collect::<Vec<_>>().join("\n");
        if answer.is_empty() { self.text() } else { answer }
    }

    pub(crate) fn reasoning(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| match part {
            Part::Reasoning { text } => Some(text.as_str()),
            _ => None,
        })
    }

    pub(crate) fn opaque(&self) -> impl Iterator<Item = &Value> {
        self.parts.iter().filter_map(|part| if let Part::Opaque { data } = part { Some(data) } else { None })
    }

    /// Each part, after the one before it. A signature or a phase belongs to the part that follows it.
    pub(crate) fn parts_with_previous(&self) -> impl Iterator<Item = (Option<&Part>, &Part)> {
        std::iter::once(None).chain(self.parts.iter().map(Some)).zip(&self.parts)
    }

    /// The calls that it asks for.
    pub fn calls(&self) -> impl Iterator<Item = &ToolUse> {
        self.parts.iter().filter_map(|part| if let Part::ToolUse(call) = part { Some(call) } else { None })
    }
}

impl Part {
    /// Says whether the text that follows is `commentary` or the `final_answer`.
    pub(crate) fn phase(phase: &str) -> Self {
        Self::Opaque { data: json!({"phase": phase}) }
    }

    pub(crate) fn as_phase(&self) -> Option<&str> {
        if let Self::Opaque { data } = self { data["phase"].as_str() } else { None }
    }
}

/// A call's id, if it is really the provider's.
pub(crate) fn given_id(id: &str) -> Option<&str> {
    Some(id).filter(|id| !id.starts_with(MADE_UP) && !id.starts_with(MADE_UP_FOR_GEMINI))
}

impl ToolUse {
    pub(crate) fn given_id(&self) -> Option<&str> {
        given_id(&self.id)
    }

    /// The arguments to send back with the conversation. Providers refuse their own broken ones.
    pub(crate) fn sendable_arguments(&self) -> Value {
        if self.arguments.is_object() { self.arguments.clone() } else { json!({}) }
    }
}

impl Response {
    pub(crate) fn new(mut parts: Vec<Part>, ending: Ending, usage: Usage) -> Self {
        parts.retain(|part| !matches!(part, Part::Text { text } if text.is_empty()));
        let message = Message { role: Role::Assistant, parts };
        let asks_for_calls = ending == Ending::Complete && message.calls().next().is_some();
        let stop_reason = if asks_for_calls { "tool_calls" } else { ending.word() };
        Self { message, stop_reason: stop_reason.into(), usage }
    }

    /// A recording that was written by hand may have any word for an ordinary end.
    pub(crate) fn ending(&self) -> Ending {
        Ending::named(&self.stop_reason).unwrap_or(Ending::Complete)
    }

    /// Gives each call an id of its own, and reads arguments that came as text.
    pub(crate) fn mended(mut self) -> Self {
        // Providers refuse blank text, their own too.
        self.message.parts.retain(|part| !matches!(part, Part::Text { text } if text.trim().is_empty()));
        let mut ids = std::collections::HashSet::new();
        for part in &mut self.message.parts {
            let Part::ToolUse(call) = part else { continue };
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("{MADE_UP}{:.16}", uuid::Uuid::new_v4().simple().to_string());
            }
            call.arguments = match call.arguments.take() {
                Value::Null => json!({}),
                Value::String(text) if text.trim().is_empty() => json!({}),
                Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
                arguments => arguments,
            };
        }
        self
    }
}
