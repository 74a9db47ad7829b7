//! The wire formats, and how a request in one of them reaches its provider.
//!
//! A format reads and writes plain JSON values, so a number in a call's arguments keeps every digit.

mod anthropic;
mod anthropic_stream;
mod bedrock;
mod chat;
mod chat_stream;
mod embeddings;
mod endpoint;
mod events;
mod failure;
mod gemini;
mod hosted;
mod ollama;
mod responses;
mod transport;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

pub use self::embeddings::Embeddings;
pub use self::endpoint::SCHEMES;
pub(crate) use self::endpoint::read;
pub(crate) use self::failure::Failure;
use crate::ending::Ending;
use crate::{Message, Part, Response, Settings, ToolUse, Usage};

#[async_trait]
pub(crate) trait Provider: Send + Sync {
    async fn respond(&self, model: &str, request: &Request<'_>, chunks: &Chunks)
    -> Result<Response, Failure>;
}

#[derive(Serialize)]
pub(crate) struct Request<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) messages: &'a [Message],
    pub(crate) tools: &'a [Offer],
}

/// A tool, under a name and a schema that every provider takes.
#[derive(Serialize)]
pub(crate) struct Offer {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Value,
}

/// Takes a response's text as it streams in.
pub(crate) struct Chunks {
    listener: Option<UnboundedSender<String>>,
    has_spoken: AtomicBool,
}

impl Chunks {
    pub(crate) fn new(listener: Option<UnboundedSender<String>>) -> Self {
        Self { listener, has_spoken: AtomicBool::new(false) }
    }

    fn pass_on(&self, text: &str) {
        let listener = self.listener.as_ref().filter(|_| !text.is_empty());
        if listener.is_some_and(|listener| listener.send(text.into()).is_ok()) {
            self.has_spoken.store(true, Ordering::Relaxed);
        }
    }

    /// Whether anyone has heard a piece, and would hear it again in a second attempt.
    pub(crate) fn has_spoken(&self) -> bool {
        self.has_spoken.load(Ordering::Relaxed)
    }
}

/// What a format has read from an answer.
struct Turn {
    parts: Vec<Part>,
    /// The provider's word for why it ended. One that is not known counts as a fault.
    stop_reason: String,
    usage: Usage,
}

impl Turn {
    /// The response, unless the turn has nothing that a loop could use.
    fn judged(self) -> Result<Response, Failure> {
        let Self { parts, stop_reason, usage } = self;
        let ending = Ending::named(&stop_reason).unwrap_or(Ending::Faulty);
        let response = Response::new(parts, ending, usage);
        let has_calls = ending.lets_calls_run() && response.message.calls().next().is_some();
        let has_words = !response.message.text().trim().is_empty();
        match ending {
            Ending::Faulty => Err(Failure::passing(format!("it stopped with `{stop_reason}`"))),
            Ending::Complete => Ok(response),
            _ if has_calls || has_words => Ok(response),
            _ => Err(Failure::lasting(format!("it stopped with `{stop_reason}`, and said nothing"))),
        }
    }
}

/// An object of the fields that have something to say.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let says_nothing = |value: &Value| {
        value.is_null()
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(|it| it.is_empty())
    };
    fields.into_iter().filter(|(_, value)| !says_nothing(value)).collect()
}

/// A text. Anything else reads as an empty one.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list. Anything else reads as an empty one.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of the counts that `names` name in `usage`.
fn tokens(usage: &Value, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| usage[name].as_u64()).fold(0, u64::saturating_add)
}

fn tool_use(id: &Value, name: &Value, arguments: &Value) -> Part {
    Part::ToolUse(ToolUse { id: text(id).into(), name: text(name).into(), arguments: arguments.clone() })
}
