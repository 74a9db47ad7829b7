//! What the store keeps. These types are its format: a change to one needs a migration.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry, Head};
use cameleer_control_proto::reply::RunningRow;
use chrono::serde::ts_milliseconds;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::call::{Arguments, Caller, ToolResult};
use crate::policy::Subject;

/// The chain's head, and counts that would be slow to make afresh.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    pub(super) head: Head,
    /// The last record that is known to be on the disk.
    pub(super) synced: u64,
    /// The last record that was pruned. The sweep may have yet to remove it.
    pub(super) pruned: u64,
    /// The blocks of records before this one are indexed.
    pub(super) indexed_blocks: u64,
    /// The last id that was given to a row.
    pub(super) last_id: i64,
    /// The keys of the calls through this id are in the index.
    pub(super) keys_indexed: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) indexing: Option<Indexing>,
    /// Goes up whenever the switches change.
    pub(super) switch_revision: u64,
    pub(super) calls: u64,
    pub(super) undo_steps: u64,
    pub(super) waiting: u64,
    pub(super) rate_uses: u64,
    pub(super) conversations: u64,
}

/// The keys of the calls through `through` are being indexed in order, and those after `after` are left.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Indexing {
    pub(super) after: u128,
    pub(super) through: i64,
}

/// A call that has passed its checks: everything needed to run it, in any process and at any later time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) tool: String,
    /// The definition that its arguments were checked against.
    pub(crate) definition: String,
    pub(crate) caller: Caller,
    pub(crate) arguments: Arguments,
    pub(crate) arguments_digest: String,
    /// What makes a repeat the same call.
    pub(crate) key: String,
    /// The key without the session, for a caller that named no conversation and may reconnect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reconnect_key: Option<String>,
    pub(crate) depth: usize,
    pub(crate) terms: Terms,
    /// Set if this is not the call itself but its undo step: the id of the call that it undoes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) undoes: Option<i64>,
    /// False for a call that 0.1.0 stored.
    #[serde(default)]
    pub(crate) is_exact: bool,
    /// How 0.1.0 would have known this call, if that is otherwise.
    #[serde(skip)]
    pub(crate) former: Option<Box<Identity>>,
}

/// What a call is known by.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub(crate) arguments_digest: String,
    pub(crate) key: String,
    pub(crate) reconnect_key: Option<String>,
    pub(crate) is_keyed: bool,
}

impl Intent {
    /// A record about this call.
    pub(crate) fn entry(&self, decision: Decision) -> Entry {
        Entry {
            arguments_digest: Some(self.arguments_digest.clone()),
            decision,
            ..Self::bare_entry(&self.tool, &self.caller)
        }
    }

    /// A record about a call whose arguments are not known to be valid.
    pub(crate) fn bare_entry(tool: &str, caller: &Caller) -> Entry {
        // An invalid call is recorded too, and must not choose the size of its record.
        let short = |text: &str| cameleer_control_proto::text::cut(text, 256).into_owned();
        Entry {
            tool: Some(short(tool)),
            principal: Some(short(&caller.principal)),
            call_id: caller.call_id.as_deref().map(short),
            conversation_id: caller.conversation_id().map(short),
            operator: caller.operator.clone(),
            ..Entry::default()
        }
    }

    /// Who may still collect an approved call's outcome, if the tool does not deduplicate.
    pub(super) fn collector(&self) -> String {
        crate::digest::hash(&serde_json::json!([self.caller.principal, self.caller.conversation]))
    }

    /// What is known of its tool, if that is no longer published.
    pub(crate) fn subject(&self) -> Subject {
        Subject { name: self.tool.clone(), tags: Vec::new(), writes: self.terms.writes }
    }

    pub(crate) fn running_row(
        &self,
        integration: &str,
        replica: &str,
        started_at: DateTime<Utc>,
    ) -> RunningRow {
        RunningRow {
            integration: integration.into(),
            replica: replica.into(),
            tool: self.tool.clone(),
            principal: self.caller.principal.clone(),
            call_id: self.caller.call_id.clone(),
            conversation_id: self.caller.conversation_id().map(String::from),
            read_only: !self.terms.writes,
            started_at,
        }
    }
}

/// The tool's options at the time of the call, as far as the store acts on them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) keys: Keys,
    pub(crate) writes: bool,
    pub(crate) audit: bool,
    pub(crate) window: Duration,
    pub(crate) approval_timeout: Duration,
    /// How many verified operators must agree, if anyone's word is not enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approvers: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval_endpoint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) compensation: Option<String>,
}

impl Terms {
    /// Whether an attempt with an unknown outcome must not be repeated without a person.
    pub(crate) fn parks_unknown(&self) -> bool {
        self.writes && self.keys != Keys::WhileApproving
    }
}

/// For how long a repeat finds a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Keys {
    /// From its start to the end of its window.
    Always,
    /// Only once it is parked, for approval or with an unknown outcome.
    WhileParked,
    /// Only once it is parked for approval: the tool says that it is safe to repeat.
    WhileApproving,
}

/// Where a stored call stands.
///
/// ```text
///          ┌───────────────────────────────┐
/// new ──► Parked ──approve──► Running ──► Ended ──► forgotten
///          │  ▲                  │
///          │  └─outcome unknown──┘
///          └──deny──► Denied ──► forgotten
/// ```
///
/// A call that needs no approval starts at `Running`. A plain failure and an expiry are forgotten at once.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum State {
    Parked {
        handle: String,
    },
    Running {
        owner: String,
        #[serde(with = "ts_milliseconds")]
        since: DateTime<Utc>,
        approved: Option<Approved>,
    },
    /// It was approved, and a round of it has ended with a question, or with a call inside it that waits.
    /// Its next round needs no new approval.
    Paused {
        approved: Approved,
        #[serde(with = "ts_milliseconds")]
        until: DateTime<Utc>,
    },
    /// If `once`, the result is kept only until its caller has collected it.
    Ended {
        result: ToolResult,
        once: bool,
        owner: String,
        #[serde(with = "ts_milliseconds")]
        at: DateTime<Utc>,
        #[serde(with = "ts_milliseconds")]
        until: DateTime<Utc>,
    },
    Denied {
        handle: String,
        vote: Vote,
        was_unknown: bool,
        #[serde(with = "ts_milliseconds")]
        until: DateTime<Utc>,
    },
}

/// One row of the calls.
#[derive(Debug, Clone)]
pub(super) struct StoredCall {
    pub(super) id: i64,
    pub(super) intent: Arc<Intent>,
    pub(super) state: State,
}

/// The right to run a call. Only a committed intent makes one.
#[derive(Debug, Clone)]
pub(crate) struct Claim {
    pub(super) id: i64,
    pub(crate) intent: Arc<Intent>,
    pub(crate) since: DateTime<Utc>,
    pub(crate) approved: Option<Approved>,
    /// For an undo step, the result of the call that it undoes.
    pub(crate) undo_body: Option<String>,
}

/// The consent that a call runs under.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Approved {
    /// None if a host vouched for the approval, and the call never waited.
    pub(crate) handle: Option<String>,
    pub(crate) vote: Vote,
    /// It ran before, with an unknown outcome.
    pub(crate) again: bool,
    /// Its caller waits for the result, and need not collect it.
    pub(crate) by_caller: bool,
}

/// One person's word on a call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Vote {
    pub(crate) approver: String,
    pub(crate) operator: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) at: DateTime<Utc>,
}

/// A request to a person. A call that is parked a second time gets a new one, so that a late approval of
/// the first can never run it again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) handle: String,
    pub(super) call: i64,
    pub(crate) tool: String,
    pub(crate) principal: String,
    pub(crate) reason: String,
    pub(crate) outcome_unknown: bool,
    /// The process that parked it.
    pub(crate) replica: String,
    pub(crate) requested_at: DateTime<Utc>,
    /// When it stops waiting or, once it has a verdict, when it is forgotten.
    pub(crate) expires_at: DateTime<Utc>,
    /// When the `approvalEndpoint` is next told, until that has succeeded.
    pub(super) notice_due: Option<DateTime<Utc>>,
    pub(super) notice_failures: u32,
    pub(crate) votes: Vec<Vote>,
    pub(crate) verdict: Option<Verdict>,
}

/// How a request ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Verdict {
    /// `then` says how the run ended, once it has.
    Approved {
        then: Option<String>,
    },
    Denied,
    Expired {
        at: DateTime<Utc>,
    },
}

/// A request that waits, with its call.
#[derive(Debug, Clone)]
pub(crate) struct Parked {
    pub(crate) approval: Approval,
    pub(crate) intent: Arc<Intent>,
}

/// How to undo one call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct UndoStep {
    /// The id of the call.
    pub(super) id: i64,
    pub(super) intent: Arc<Intent>,
    /// The call's result, if it has one.
    pub(super) body: String,
    /// The stored call that must end first: the call itself, or an attempt to undo it.
    pub(super) held_by: Option<i64>,
    /// When the call started.
    pub(super) since: DateTime<Utc>,
    pub(super) until: DateTime<Utc>,
}
