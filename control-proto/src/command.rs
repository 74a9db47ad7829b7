//! What an operator can ask of an integration.
//!
//! Unknown fields are refused, never skipped: a runtime that ignored a newer `principal` would switch
//! off more than it was told to.

use std::num::NonZeroU32;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::audit::{Decision, Head};
use crate::hook::{Hook, Workplace};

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
    /// Lists some of the waiting calls: `Approvals`.
    Approvals {
        /// The `next` of the page before, or nothing for the start.
        after: Option<String>,
    },
    /// Runs a waiting call: `CallReply`.
    Approve(Decide),
    /// The same, and lets such calls of its principal run for a while: `CallReply`.
    ApproveFor {
        /// The approval.
        decide: Decide,
        /// Milliseconds until the grant ends.
        for_ms: u64,
    },
    /// Rejects a waiting call: `CallReply`.
    Deny(Decide),
    /// Rejects every waiting call that matches, but for those whose outcome is unknown: `Denials`.
    DenyAll(DecideAll),
    /// Says whether a call with an unknown outcome had its effect: `CallReply`.
    Settle {
        /// The call.
        decide: Decide,
        /// Whether it had.
        done: bool,
    },
    /// The same, for every such call that matches: `Settled`.
    SettleAll {
        /// The calls.
        decide: DecideAll,
        /// Whether they had.
        done: bool,
    },
    /// Lists the calls that run now, in any process: `Calls`.
    Calls,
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
    /// Speaks for a coding agent, which is a caller and no operator: [`Verdict`](crate::hook::Verdict).
    Hook(Box<Hook>),
    /// Accepts imported tools that have changed or are new: `Accepted`.
    Accept(Accept),
    /// Gives a grant: `GrantRow`.
    Allow(Allow),
    /// Lists the grants: `Grants`.
    Grants,
    /// Ends the grants with this id or pattern: `Grants`.
    Revoke(String),
    /// Checks a policy against the tools: `PolicyReport`.
    CheckPolicy(PolicyFile),
    /// Checks a policy, and puts it in force: `PolicyReport`.
    ApplyPolicy(PolicyFile),
    /// Reads the policy in force, or the one with this hash: `StoredPolicy`.
    ShowPolicy(Option<String>),
    /// Decides past calls again, under another policy: `Replay`.
    ReplayPolicy {
        /// That policy.
        file: PolicyFile,
        /// The calls from then on.
        since: DateTime<Utc>,
    },
    /// Says what would become of a call: `Explanation`.
    Explain(Call),
    /// Describes the imported servers: `Servers`.
    Servers,
    /// Begins an OAuth login: the address at which a person allows it.
    BeginLogin {
        /// Where, and for whom.
        account: Account,
        /// Where the person's browser is sent afterwards.
        redirect_uri: String,
    },
    /// Ends that login: `null`.
    FinishLogin {
        /// The same.
        account: Account,
        /// The address that the browser was sent to.
        callback: String,
    },
    /// Forgets a login: whether there was one.
    Logout(Account),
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
    /// Searches some of the chain: `AuditRows`.
    AuditSearch(AuditSearch),
    /// Finds the records of the call that has this `seq` or handle: `AuditRows`, with that record's `seq` as `through`.
    AuditShow(String),
    /// Removes entries from the journal: `Erased`.
    AuditErase(Erase),
    /// Changes the keys that sign checkpoints, and lists the public ones, the newest first.
    AuditKeys(Option<KeyChange>),
    /// Signs a checkpoint: its note.
    AuditCheckpoint,
    /// Proves that this record is in a checkpoint: its receipt.
    AuditProve(u64),
    /// Finds the `seq` of the last record from before this time: a number.
    AuditBefore(DateTime<Utc>),
    /// Removes the records through this one, which the sender has archived: `null`.
    AuditPrune(Head),
    /// Reads some of the log: `LogPage`.
    Log {
        /// The `next` of the page before, or nothing for the start.
        from: Option<u64>,
    },
    /// Tells how to reach the dev console: `Console`.
    Console,
    /// Asks the process to finish its running calls and exit: `null`.
    Stop,
    /// Records that the operator has killed a process: `null`.
    Killed {
        /// Its process id.
        pid: u32,
    },
}

impl Command {
    /// Whether it changes nothing, so that a lost reply leaves no doubt.
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::List
                | Self::Approvals { .. }
                | Self::Show(_)
                | Self::Search { .. }
                | Self::Calls
                | Self::Servers
                | Self::Grants
                | Self::CheckPolicy(_)
                | Self::ShowPolicy(_)
                | Self::Explain(_)
                | Self::ReplayPolicy { .. }
                | Self::AuditSearch(_)
                | Self::AuditShow(_)
                | Self::AuditKeys(None)
                | Self::AuditCheckpoint
                | Self::AuditProve(_)
                | Self::AuditBefore(_)
                | Self::AuditHead
                | Self::AuditPage { .. }
                | Self::Log { .. }
                | Self::Console
        )
    }
}

/// A policy, as it was written.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyFile {
    /// What faults and the record call it.
    pub name: String,
    /// Its YAML.
    pub text: String,
}

/// Which calls may run for a while without an approval of their own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Allow {
    /// A tool's name, or a pattern.
    pub tool: String,
    /// Milliseconds until the grant ends.
    pub for_ms: u64,
    /// Only this caller's.
    pub principal: Option<String>,
    /// Only those that meet this condition.
    pub when: Option<String>,
    /// Only so many.
    pub max: Option<NonZeroU32>,
    /// The rules of the policy that it waives, besides a hint's default.
    pub rules: Vec<String>,
}

/// A login at an imported server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    /// The server's name.
    pub server: String,
    /// Whose calls use it, or nothing for those of everyone who has none of their own.
    pub principal: Option<String>,
}

/// Which calls a switch holds off.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Switch {
    /// A tool's name, or a pattern with `*` and `?`.
    pub tool: String,
    /// Only those of them with this tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// Only those of them that are not read-only.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub writes: bool,
    /// Whether to stop the calls that run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cancel: bool,
    /// Only this caller's calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// Why, for the next operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For `enable`: lift only the switch with these words that was set at this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<DateTime<Utc>>,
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

/// Which definitions to accept.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accept {
    /// A tool's name, or a pattern.
    pub tool: String,
    /// The hash that the definition must have, or its start. Without one, it must be the definition that was last shown.
    pub hash: Option<String>,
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
    /// What its user has written, which the policy trusts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// For how many milliseconds to wait for a decision on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    /// For `Explain`: where a coding agent would make it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workplace: Option<Workplace>,
}

/// A decision on many waiting calls.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DecideAll {
    /// Only those of this tool, or pattern.
    pub tool: Option<String>,
    /// Only this caller's.
    pub principal: Option<String>,
    /// As in [`Decide`].
    pub by: Option<String>,
    /// As in [`Decide`].
    pub reason: Option<String>,
}

/// Which audit records to read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditSearch {
    /// The last `seq` that the reader does not want.
    pub after: u64,
    /// The last `seq` that it wants, or nothing for the chain's end.
    pub through: Option<u64>,
    /// Whether the newest come first.
    pub backwards: bool,
    /// How many it wants at most. It may get fewer at a time.
    pub most: Option<usize>,
    /// A text in its words, its arguments or its result, in any case.
    pub grep: Option<String>,
    /// A tool's name, or a pattern.
    pub tool: Option<String>,
    /// A caller.
    pub principal: Option<String>,
    /// A decision.
    pub decision: Option<Decision>,
    /// The arguments of the call.
    pub arguments: Option<Value>,
}

/// Which entries of the journal to remove.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Erase {
    /// Only this caller's.
    pub principal: Option<String>,
    /// Only those that hold this text, in any case.
    pub grep: Option<String>,
}

/// A step in the rotation of the keys that sign checkpoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyChange {
    /// Adds a key. The others go on signing.
    Rotate,
    /// Removes all but the newest.
    Retire,
}
