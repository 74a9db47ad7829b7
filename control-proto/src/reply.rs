//! What an integration answers. These types are also the JSON that `--json` and the dev console print.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Error;
pub use crate::evidence::{AuditRow, AuditRows, Erased, JournalState, Replay, ReplayedCall};
pub use crate::policy::{Explanation, GrantRow, Grants, PolicyReport, RuleRow, StoredPolicy, Would};
pub use crate::servers::{LeftOut, ServerRow, ServerStatus, Servers};

/// What a process says first on every connection, to prove that it is alive and is the one meant.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    /// Its [`PROTOCOL`](crate::PROTOCOL).
    pub protocol: u32,
    /// Its [`VERSION`](crate::VERSION).
    pub version: String,
    /// The id of this run of the process.
    pub instance: String,
    /// The integration's name.
    pub name: String,
    /// The process id.
    pub pid: u32,
    /// The base address of its listener, if it has one.
    pub url: Option<String>,
    /// When it began to serve.
    pub started_at: DateTime<Utc>,
    /// Where its store is, without passwords. Processes that agree on this and the name are one integration.
    pub store: String,
}

/// The answer to a command.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply<T = Value> {
    /// It was carried out.
    Ok(T),
    /// It was not.
    Error(Error),
}

impl<T> From<Result<T, Error>> for Reply<T> {
    fn from(result: Result<T, Error>) -> Self {
        result.map_or_else(Self::Error, Self::Ok)
    }
}

impl<T> From<Reply<T>> for Result<T, Error> {
    fn from(reply: Reply<T>) -> Self {
        match reply {
            Reply::Ok(value) => Ok(value),
            Reply::Error(error) => Err(error),
        }
    }
}

/// The published tools.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolList {
    /// In order of name.
    pub tools: Vec<ToolRow>,
    /// The prompts, resources and instructions, which are switched as tools are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<ToolRow>,
    /// How many calls wait for a decision.
    pub pending_approvals: u64,
    /// The imported tools that are withdrawn because they changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<String>,
    /// The imported tools that ask for every call, because they are new.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unaccepted: Vec<String>,
}

/// What a search found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Found {
    /// Best first.
    pub tools: Vec<ToolRow>,
}

/// An imported tool whose definition is not the one that is pinned.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// The integration that imports it.
    pub integration: String,
    /// Its name.
    pub name: String,
    /// The definition as it was, or null if the tool is new.
    pub pinned: Value,
    /// The definition as it is now.
    pub offered: Value,
    /// The hash of that.
    pub hash: String,
}

/// What `accept` did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Accepted {
    /// The tools that are published again.
    pub accepted: Vec<Change>,
}

/// One tool, as an operator sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolRow {
    /// The integration that publishes it.
    pub integration: String,
    /// Its name.
    pub name: String,
    /// What the model is told it does.
    pub description: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// Whether it changes nothing.
    pub read_only: bool,
    /// Whether it may destroy something.
    pub destructive: bool,
    /// Which of its calls wait for a person.
    #[serde(default)]
    pub asks: Asks,
    /// The version of its definition.
    pub version: String,
    /// Whether it is off for every caller.
    pub status: ToolStatus,
    /// The switches that cover it, those for a single principal included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub switches: Vec<SwitchRow>,
}

/// Which calls of a tool wait for a person.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Asks {
    /// None.
    #[default]
    Never,
    /// Those that match a rule.
    Sometimes,
    /// All.
    Always,
}

/// Whether a tool can be called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolStatus {
    /// It can.
    Enabled,
    /// A switch holds it off.
    Disabled,
}

/// A switch that is in force.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwitchRow {
    /// The name or pattern that it covers.
    pub tool: String,
    /// The tag that it is narrowed to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// Whether it spares the tools that are read-only.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writes: bool,
    /// The only caller that it holds off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// Who set it.
    pub operator: String,
    /// Why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it was set.
    pub since: DateTime<Utc>,
    /// When it lifts by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<DateTime<Utc>>,
}

/// What it covers, who set it, until when and why.
impl fmt::Display for SwitchRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |at: &DateTime<Utc>| at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        f.write_str(&self.tool)?;
        self.tag.iter().try_for_each(|tag| write!(f, " --tag {tag}"))?;
        f.write_str(if self.writes { " --writes" } else { "" })?;
        self.principal.iter().try_for_each(|principal| write!(f, " for {principal}"))?;
        write!(f, ", by {} at {}", self.operator, time(&self.since))?;
        self.until.iter().try_for_each(|until| write!(f, ", until {}", time(until)))?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

/// What `disable` or `enable` did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SwitchResults {
    /// One entry for each tool, or for each failure.
    pub results: Vec<SwitchResult>,
    /// The switches that `enable` lifted, unless that was just the one that it named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lifted: Vec<SwitchRow>,
}

/// What a switch did to one tool.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SwitchResult {
    /// The switch is as asked.
    Done {
        /// The integration.
        integration: String,
        /// The tool.
        tool: String,
        /// Its state now, for the callers that the command named.
        status: ToolStatus,
        /// How many of its calls had started before and still run.
        running: u64,
        /// How many were stopped.
        #[serde(default)]
        cancelled: u64,
        /// What the operator must know besides, such as that the switch is not in the store.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    },
    /// It is not.
    Failed {
        /// The integration.
        integration: String,
        /// Why.
        error: Error,
    },
}

/// The calls that wait for a decision.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Approvals {
    /// Oldest first.
    pub approvals: Vec<ApprovalRow>,
    /// The `after` of the next page, if there may be one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// A call that waits for a decision.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRow {
    /// The integration that holds it.
    pub integration: String,
    /// What `approve` and `deny` take.
    pub handle: String,
    /// The call's public id, which stays the same under every handle.
    #[serde(default)]
    pub id: String,
    /// How often it has begun to run.
    #[serde(default)]
    pub attempt: u32,
    /// The tool.
    pub tool: String,
    /// Who asked.
    pub principal: String,
    /// Exactly what would run, unless they are cut.
    pub arguments: Map<String, Value>,
    /// A list shows only a part of long arguments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub arguments_cut: bool,
    /// Why it waits.
    pub reason: String,
    /// When it was parked.
    pub requested_at: DateTime<Utc>,
    /// When it stops waiting. For an unknown outcome that is never, which is written as the end of the year 9999.
    pub expires_at: DateTime<Utc>,
    /// The caller's id for the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The conversation that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    /// It has run once already, and nobody knows whether that had its effect.
    #[serde(default)]
    pub outcome_unknown: bool,
    /// The same call ran before, and others may have changed things since. Denying it gives its caller that result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
    /// How many operators must approve it.
    pub approvers: u32,
    /// The operators who have.
    pub approved_by: Vec<String>,
    /// The process that parked it, as `HOST:PID`.
    pub replica: String,
}

/// What a denial of many calls did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Denials {
    /// The calls that are now denied.
    pub denied: Vec<ApprovalRow>,
    /// Those that still wait, because each may have had its effect.
    pub outcome_unknown: Vec<ApprovalRow>,
}

/// What `settle --all` did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Settled {
    /// The calls whose outcome is now known.
    pub settled: Vec<ApprovalRow>,
}

/// The calls that run now.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Calls {
    /// Oldest first.
    pub calls: Vec<RunningRow>,
}

/// A call that runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningRow {
    /// The integration.
    pub integration: String,
    /// The process that runs it, as `HOST:PID`.
    pub replica: String,
    /// The tool.
    pub tool: String,
    /// Who it is for.
    pub principal: String,
    /// The caller's id for the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The conversation that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    /// Whether its tool changes nothing.
    pub read_only: bool,
    /// When it started.
    pub started_at: DateTime<Utc>,
}

/// A tool or a waiting call, in full.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Shown {
    /// A tool.
    Tool(Box<ToolDetail>),
    /// A waiting call.
    Approval(Box<ApprovalRow>),
    /// A tool that is withdrawn, or new.
    Change(Box<Change>),
}

/// A tool with its schemas and the envelope that is in force for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolDetail {
    /// What the list shows.
    #[serde(flatten)]
    pub row: ToolRow,
    /// The hash that pinning compares.
    pub definition_hash: String,
    /// The schema of its arguments.
    pub input_schema: Value,
    /// The schema of its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The envelope's options by name, with defaults filled in.
    pub envelope: Map<String, Value>,
    /// How many of its calls run now.
    pub running: u64,
    /// Those calls.
    pub calls: Vec<RunningRow>,
    /// The process whose definition this is.
    pub replica: String,
}

/// How a call ended, for its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It ran and has a result.
    Completed,
    /// It failed, or could not be run.
    Error,
    /// It waits for a person.
    ApprovalRequired,
    /// A person or a rule said no.
    Denied,
}

/// The answer to `call`, `approve` and `deny`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallReply {
    /// How it ended.
    pub status: Status,
    /// The result, or what went wrong.
    pub text: String,
    /// Whether this is the recorded answer of an earlier call.
    pub duplicate: bool,
    /// The result as an object or array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// The handle of a call that waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    /// The undeclared arguments that the tool did not get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped_arguments: Vec<String>,
    /// The grant that was given with its approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<GrantRow>,
}

/// What `compensate` did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Compensation {
    /// Every undo step that was registered, newest first.
    pub steps: Vec<UndoRow>,
}

/// What became of one undo step.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UndoRow {
    /// The tool whose call it undoes.
    pub tool: String,
    /// `completed` if the call is now undone.
    pub status: Status,
    /// What happened.
    pub text: String,
    /// The handle to decide, if a person must.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
}

/// Some lines of the audit chain.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AuditPage {
    /// The lines as stored, in order. None means that there are no more.
    pub lines: Vec<String>,
    /// The `after` of the next page.
    pub next: u64,
    /// How many records were passed over because their archives are missing.
    #[serde(default)]
    pub missing: u64,
}

/// Some of the log.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LogPage {
    /// Whole lines. None means that there are no more yet.
    pub lines: Vec<String>,
    /// The `from` of the next page.
    pub next: u64,
}

/// How to reach the dev console.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Console {
    /// Its address.
    pub url: String,
    /// The token generated at start. Configured tokens are never shown.
    pub token: Option<String>,
}

/// Displays an enum of unit variants by the name that it has on the wire.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(
    Would,
    JournalState,
    Status,
    ToolStatus,
    crate::audit::Decision,
    crate::audit::Outcome
);
