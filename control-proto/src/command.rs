//! What an operator can ask of an integration.
//!
//! Unknown fields are refused, never skipped: a runtime that ignored a newer `principal` would switch
//! off more than it was told to.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One command, with the protocol version that its sender speaks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request<C = Command> {
    /// The sender's [`PROTOCOL`](crate::PROTOCOL).
    pub protocol: u32,
    /// What to do.
    pub command: C,
}

/// An operator's command. Each variant names the type in [`reply`](crate::reply) that answers it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Command {
    /// Lists the tools: `ToolList`.
    List,
    /// Switches tools off: `SwitchResults`.
    Disable(Switch),
    /// Lifts a switch: `SwitchResults`.
    Enable(Switch),
    /// Lists the waiting calls: `Approvals`.
    Approvals,
    /// Runs a waiting call: `CallReply`.
    Approve(Decide),
    /// Rejects a waiting call: `CallReply`.
    Deny(Decide),
    /// Describes the tool of this name, or else the call with this handle: `Shown`.
    Show(String),
    /// Searches the tools: `Found`.
    Search {
        /// Keywords, or a name.
        query: String,
        /// How many tools at most.
        limit: usize,
    },
    /// Calls a tool: `CallReply`.
    Call(Call),
    /// Publishes the imported tools of this name or pattern that have changed: `Accepted`.
    Accept(String),
    /// Runs the undo steps of a conversation: `Compensation`.
    Compensate {
        /// The conversation's id.
        conversation: String,
    },
    /// Syncs the audit chain and names its last record: [`Head`](crate::audit::Head).
    AuditHead,
    /// Reads some audit lines: `AuditPage`.
    AuditPage {
        /// The last `seq` that the reader already has.
        after: u64,
        /// The last `seq` that it wants.
        through: u64,
    },
    /// Reads some of the log: `LogPage`.
    Log {
        /// The `next` of the page before, or nothing for the start.
        from: Option<u64>,
    },
    /// Tells how to reach the dev console: `Console`.
    Console,
    /// Asks the process to finish its running calls and exit: `null`.
    Stop,
}

impl Command {
    /// Whether it changes nothing, so that a lost reply leaves no doubt.
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::List
                | Self::Approvals
                | Self::Show(_)
                | Self::Search { .. }
                | Self::AuditHead
                | Self::AuditPage { .. }
                | Self::Log { .. }
                | Self::Console
        )
    }
}

/// Which calls a switch holds off.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Switch {
    /// A tool's name, or a pattern with `*` and `?`.
    pub tool: String,
    /// Only this caller's calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// Why, for the next operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Milliseconds until the switch lifts by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_ms: Option<u64>,
}

impl Switch {
    /// A switch for every caller of `tool`, with no end.
    pub fn tool(tool: impl Into<String>) -> Self {
        Self { tool: tool.into(), ..Self::default() }
    }
}

/// A decision on a waiting call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Decide {
    /// The call's handle, or a unique prefix of it.
    pub handle: String,
    /// The name to record as the approver. It is not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Why. The caller reads the reason for a denial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A call made by an operator.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub arguments: Value,
    /// Who the call is made for; the operator if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// The id that makes a retry the same call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The conversation that the call belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
}
