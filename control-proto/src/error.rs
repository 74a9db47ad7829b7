//! Why a command could not be carried out.

use serde::{Deserialize, Serialize};

/// A stable code for scripts, a message for people, and what to try next.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What kind of failure it is.
    pub code: ErrorCode,
    /// What happened.
    pub message: String,
    /// What to try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Error {
    /// An error without a hint.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    /// Adds what to try.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Suggests the one of `names` that `typed` is probably a misspelling of, if there is one.
    #[must_use]
    pub fn suggest<'a>(self, typed: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        match crate::text::nearest(typed, names.into_iter().filter(|name| *name != typed)) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }
}

/// The kinds of failure that a script can tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorCode {
    /// No tool has that name.
    UnknownTool,
    /// No call has that handle.
    UnknownHandle,
    /// Several handles start that way.
    AmbiguousHandle,
    /// The call was approved or denied before.
    AlreadyDecided,
    /// The call stopped waiting before anyone decided.
    Expired,
    /// A switch holds the tool off.
    ToolDisabled,
    /// The tool is not the one that the call was parked under.
    DefinitionChanged,
    /// The rules do not allow the call, or do not let this operator do that.
    NotAuthorized,
    /// No undo step is registered for the conversation.
    UnknownConversation,
    /// No imported server has the name.
    UnknownServer,
    /// No grant has the id.
    UnknownGrant,
    /// The chain has no such record.
    UnknownRecord,
    /// The store cannot be read or written.
    StoreUnavailable,
    /// The process is stopping, or runs as many calls as it may.
    Busy,
    /// The request cannot be understood.
    BadRequest,
    /// This integration cannot do that.
    Unsupported,
    /// A route file or the configuration has faults.
    InvalidFile,
    /// The command line is wrong.
    Usage,
    /// No running integration matches.
    NoIntegration,
    /// Several do, and the command needs one.
    SeveralIntegrations,
    /// The operator is not let in.
    NoPermission,
    /// The integration does not answer.
    NoAnswer,
    /// The two sides speak different protocols.
    VersionMismatch,
    /// The command was sent and its answer was lost.
    OutcomeUnknown,
    /// Anything else, and any code from a newer release.
    #[serde(other)]
    Failed,
}
