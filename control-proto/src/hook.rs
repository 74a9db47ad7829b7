//! What a coding agent's hook tells an integration, in words that are the same for every client.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::platform::ProcessId;

/// The clients that have hooks. Each of their tools is named `CLIENT_TOOL`.
pub const CLIENTS: [&str; 5] = ["claude-code", "codex", "copilot", "cursor", "gemini"];

/// Where the `_meta` of such a tool has its tags.
pub const TAGS: &str = "io.cameleer/tags";

/// Whether a name or a pattern is that of a client's own tools.
pub fn is_tool(name: &str) -> bool {
    name.split_once('_').is_some_and(|(client, _)| CLIENTS.contains(&client))
}

/// One run of a hook.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// One of [`CLIENTS`].
    pub client: String,
    /// The client's process, if the hook descends from one.
    pub process: Option<ProcessId>,
    /// The client's id for the conversation.
    pub conversation: Option<String>,
    /// Where the agent works.
    pub workplace: Workplace,
    /// What is happening.
    pub event: Event,
}

/// Where a coding agent works. Both paths are absolute.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workplace {
    /// The folder that it was started in.
    pub project: String,
    /// The one that this call starts from.
    pub folder: String,
}

/// What a hook is run for. Each is answered with a [`Verdict`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Event {
    /// The user has written this.
    Prompt(String),
    /// A tool is about to run.
    Before {
        /// The call.
        call: Call,
        /// What sort of tool that is.
        kind: Kind,
        /// Whether the client can ask its user.
        can_ask: bool,
    },
    /// The hook waits a moment for the decision on this handle.
    Wait(String),
    /// A tool has run.
    After {
        /// The call.
        call: Call,
        /// How that went.
        outcome: Reported,
        /// What the model is told, unless that is too large to send.
        result: Option<Value>,
    },
    /// The conversation has ended.
    End,
}

/// A call of a client's tool.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The client's name for the tool.
    pub tool: String,
    /// An object.
    pub arguments: Value,
    /// The client's id for the call.
    pub id: Option<String>,
}

/// What a client's tool does. A policy knows that as a tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// It runs its argument `command`.
    Shell,
    /// It changes files.
    Edit,
    /// It reads files.
    Read,
    /// It reads the web.
    Web,
    /// It may do anything.
    Other,
}

/// How a caller says that a call has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reported {
    /// It has a result.
    Completed,
    /// It failed, and plainly had no effect.
    Error,
    /// It may or may not have had its effect.
    Unknown,
}

/// What the hook is to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Cameleer has no objection. After a wait, that means that the call is to be made again.
    GoOn,
    /// The client must ask its user, who is given this reason.
    Ask(String),
    /// The call waits for an operator.
    Wait {
        /// Under this handle.
        handle: String,
        /// What the model is told if the hook can wait no longer.
        text: String,
    },
    /// The call must not run, and the model is told this.
    Deny(String),
}
