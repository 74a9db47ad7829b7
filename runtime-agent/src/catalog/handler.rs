//! The code behind a tool, and what it gives back.

use async_trait::async_trait;
use serde_json::Value;

use super::context::CallContext;
use crate::call::Arguments;
use crate::client::Unanswered;

/// The code behind a tool. Async closures implement it: see [`ToolBuilder::handler`](crate::ToolBuilder::handler).
#[async_trait]
pub trait ToolHandler: Send + Sync {
    /// Runs one call, with arguments that have passed the schema.
    async fn call(&self, arguments: Arguments, context: CallContext) -> Result<ToolOutput, ToolError>;

    /// Whether it is sure never to hold its thread for long. It then needs a task of its own only if it waits.
    fn never_blocks(&self) -> bool {
        false
    }
}

/// What a tool produced.
#[derive(Debug, Clone, Default)]
pub struct ToolOutput {
    /// The result. An object or array, or text that spells one, is the structured result too.
    pub body: Value,
    /// MCP content blocks, for images, audio and resources.
    pub content: Vec<Value>,
}

impl<T: Into<Value>> From<T> for ToolOutput {
    fn from(body: T) -> Self {
        Self { body: body.into(), content: Vec::new() }
    }
}

/// Why a tool has no result. `?` turns any error into [`Failed`](Self::Failed).
#[derive(Debug, Clone)]
pub enum ToolError {
    /// The tool declines, in words that the model reads as they are.
    Refused(String),
    /// It broke. A retry runs it again, unless it had [written](CallContext::wrote) something.
    Failed(String),
    /// It may or may not have had its effect, so a person must look.
    Unknown(String),
    /// It stopped early because it was [cancelled](CallContext::is_cancelled).
    Cancelled,
    /// It needs an answer that comes in the next round: see [`Unanswered::Later`](crate::Unanswered::Later).
    InputRequired,
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            text = format!("{text}: {cause}");
        }
        Self::Failed(text)
    }
}

impl From<Unanswered> for ToolError {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Unavailable(why) => Self::Refused(why),
            Unanswered::Later => Self::InputRequired,
        }
    }
}
