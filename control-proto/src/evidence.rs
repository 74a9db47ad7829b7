//! What an integration answers about its past: records with their journal entries, and a policy's replay.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::policy::Would;

/// Some of the records that a search has found.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AuditRows {
    /// In the order of the search.
    pub rows: Vec<AuditRow>,
    /// What is left to search is after this record...
    pub after: u64,
    /// ...and through this one.
    pub through: u64,
    /// How many records were passed over because their archives are missing.
    pub missing: u64,
}

/// A record, and what the journal has of its call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AuditRow {
    /// Its place in the chain.
    pub seq: u64,
    /// As it is stored.
    pub line: String,
    /// Nothing, if it never had an entry or is archived.
    pub journal: Option<JournalState>,
    /// The call's arguments.
    pub arguments: Option<Value>,
    /// The start of a write's result.
    pub result: Option<String>,
    /// The folder that a coding agent made the call in.
    pub folder: Option<String>,
}

/// How far a journal entry can be believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JournalState {
    /// It agrees with its record.
    Whole,
    /// So does this one, but something in its arguments is redacted, left out or cut.
    Partial,
    /// It is not what was written.
    Altered,
    /// It has been removed.
    Erased,
}

/// What `audit erase` did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Erased {
    /// How many entries it removed.
    pub erased: u64,
    /// Where their bytes may still be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// What a policy would have made of past calls.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    /// How many calls a policy had a say in.
    pub calls: u64,
    /// How many it would have decided alike.
    pub same: u64,
    /// How many otherwise.
    pub different: u64,
    /// The first of those.
    pub changes: Vec<ReplayedCall>,
    /// How many could not be judged, by the reason.
    pub unjudged: BTreeMap<String, u64>,
    /// What may make the others wrong.
    pub warnings: Vec<String>,
}

/// A call that would have been decided otherwise.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReplayedCall {
    /// Its first record.
    pub seq: u64,
    /// When that was written.
    pub time: DateTime<Utc>,
    /// The tool.
    pub tool: String,
    /// The caller.
    pub principal: String,
    /// What it met.
    pub was: Would,
    /// What it would have met.
    pub would: Would,
    /// By which rule.
    pub rule: Option<String>,
    /// As the journal has them, cut short.
    pub arguments: String,
}
