//! A call, who makes it, and its result.
//!
//! Arguments, caller and approval are separate fields, so nothing that a model sends can pose as who it
//! is or as a person's consent.

use std::sync::Arc;

use cameleer_control_proto::reply::{CallReply, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::client::{Client, Line};

/// A tool's arguments, by name.
pub type Arguments = Map<String, Value>;

/// A request to run a tool.
#[derive(Debug, Clone)]
pub struct ToolCall {
    /// The tool's name.
    pub tool: String,
    /// The arguments, as they were sent.
    pub arguments: Value,
    /// Who calls.
    pub caller: Caller,
    pub(crate) approved_by: Option<String>,
    /// How many tools' routes this call is made from.
    pub(crate) depth: usize,
    /// The id that it would have in another session, if it is made from a call that is matched across sessions.
    pub(crate) reconnect_id: Option<String>,
    pub(crate) line: Option<Arc<Line>>,
}

impl ToolCall {
    /// A call by the principal `anonymous`.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        Self {
            tool: tool.into(),
            arguments,
            caller: Caller::default(),
            approved_by: None,
            depth: 0,
            reconnect_id: None,
            line: None,
        }
    }

    /// Sets the id that makes a retry the same call.
    #[must_use]
    pub fn with_call_id(mut self, id: impl Into<String>) -> Self {
        self.caller.call_id = Some(id.into());
        self
    }

    /// Sets who the call is made for.
    #[must_use]
    pub fn with_principal(mut self, principal: impl Into<String>) -> Self {
        self.caller.principal = principal.into();
        self
    }

    /// Sets the conversation that the call belongs to.
    #[must_use]
    pub fn with_conversation(mut self, id: impl Into<String>) -> Self {
        self.caller.conversation = Some(id.into());
        self
    }

    /// Lets the tool reach the client that makes the call.
    #[must_use]
    pub fn with_client(mut self, client: Arc<dyn Client>) -> Self {
        self.line = Some(Line::to(client));
        self
    }

    /// Vouches that `approver` has agreed to this call, so that it does not wait.
    #[must_use]
    pub fn with_approval(mut self, approver: impl Into<String>) -> Self {
        self.approved_by = Some(approver.into());
        self
    }
}

/// Who makes a call, as the door that it came through knows it. It is stored with a call that waits.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// Who the call is made for.
    pub principal: String,
    /// The principal's roles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// The caller's id for the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The conversation that the caller named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The connection that stands in for a conversation. A reconnect changes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The operator who made the call on the principal's behalf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// What the door vouches for, such as `CamelMcpSecurityMethod`. Routes and rules see these as headers.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub headers: Map<String, Value>,
    /// The exchange properties of a calling route.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub properties: Map<String, Value>,
    /// The variables of a calling route.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub variables: Map<String, Value>,
}

impl Caller {
    /// The conversation, or the session in its place.
    pub fn conversation_id(&self) -> Option<&str> {
        self.conversation.as_deref().or(self.session.as_deref())
    }
}

impl Default for Caller {
    fn default() -> Self {
        Self {
            principal: "anonymous".into(),
            roles: Vec::new(),
            call_id: None,
            conversation: None,
            session: None,
            operator: None,
            headers: Map::new(),
            properties: Map::new(),
            variables: Map::new(),
        }
    }
}

/// What a caller is answered. Refusals and failures are results too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// How the call ended.
    pub status: Status,
    /// The result, or what went wrong and what to do next.
    pub text: String,
    /// The result as an object or array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// The result as MCP content blocks, if the tool gave it so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<Value>,
    /// Whether this is the answer of an earlier call.
    #[serde(skip)]
    pub duplicate: bool,
    /// The undeclared arguments that were sent, and that the tool did not get.
    #[serde(skip)]
    pub dropped_arguments: Vec<String>,
    /// The handle of a call that waits for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    /// What to say in place of `text` to a caller who may not learn the cause of a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guarded_text: Option<String>,
    /// The call has ended with a question, and its client is to make it again with the answer.
    #[serde(skip)]
    pub needs_input: bool,
    /// The call waits for an approval that the user of its own client may give.
    #[serde(skip)]
    pub caller_may_decide: bool,
    /// The call was refused because its caller could not have listed the tool.
    #[serde(skip)]
    pub is_unlisted: bool,
}

impl ToolResult {
    pub(crate) fn new(status: Status, text: impl Into<String>) -> Self {
        Self {
            status,
            text: text.into(),
            structured: None,
            content: Vec::new(),
            duplicate: false,
            dropped_arguments: Vec::new(),
            handle: None,
            guarded_text: None,
            needs_input: false,
            caller_may_decide: false,
            is_unlisted: false,
        }
    }

    /// The answer for a call that failed or was refused.
    pub fn error(text: impl Into<String>) -> Self {
        Self::new(Status::Error, text)
    }

    /// The answer for a tool that does not exist, or that the caller must not learn of.
    pub fn unknown_tool(name: &str) -> Self {
        Self::error(format!("There is no tool named {}.", cameleer_control_proto::text::cut(name, 128)))
    }

    /// Whether the call has no result, for whatever reason.
    pub fn is_error(&self) -> bool {
        self.status != Status::Completed
    }

    /// What a model must be told besides the text: that the result is a recorded one, or that arguments were dropped.
    pub fn notice(&self) -> Option<String> {
        let recorded = (self.duplicate && !self.is_error()).then(|| {
            "This is the recorded result of the same call made earlier. The tool did not run again."
                .to_owned()
        });
        let dropped = (!self.dropped_arguments.is_empty()).then(|| {
            format!(
                "The tool does not have these arguments, so they were ignored: {}.",
                self.dropped_arguments.join(", ")
            )
        });
        recorded.into_iter().chain(dropped).reduce(|first, second| format!("{first} {second}"))
    }
}

impl From<ToolResult> for CallReply {
    fn from(result: ToolResult) -> Self {
        let ToolResult { status, text, duplicate, structured, handle, dropped_arguments, .. } = result;
        Self { status, text, duplicate, structured, handle, dropped_arguments }
    }
}
