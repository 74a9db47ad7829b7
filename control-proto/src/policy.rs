//! What an integration says of its policy and its grants.

use std::fmt;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

/// A policy that has been checked, or applied.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PolicyReport {
    /// The integration whose tools it was checked against.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub integration: String,
    /// What records name it by.
    pub hash: String,
    /// How many rules it has.
    pub rules: usize,
    /// Whether it has replaced another policy, or none.
    pub changed: bool,
    /// What may not be meant, each with its place.
    pub warnings: Vec<String>,
}

/// A policy in the store. Its fields are null if there is none.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredPolicy {
    /// The integration.
    pub integration: String,
    /// What records name it by.
    pub hash: Option<String>,
    /// Its file's text.
    pub text: Option<String>,
    /// Who put it in force.
    pub operator: Option<String>,
    /// When.
    pub applied_at: Option<DateTime<Utc>>,
}

/// What would become of a call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Explanation {
    /// Whether it would run.
    pub decision: Would,
    /// The rule or grant that decides so, if one does.
    pub rule: Option<String>,
    /// What the approver or the model would be told.
    pub reason: Option<String>,
    /// The policy's hash.
    pub policy: Option<String>,
    /// Every rule that covers the tool.
    pub rules: Vec<RuleRow>,
}

/// What a call would meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Would {
    /// It would run.
    Allow,
    /// It would wait for a person.
    Ask,
    /// It would be refused.
    Deny,
}

/// What one rule says of a call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RuleRow {
    /// Its name.
    pub name: String,
    /// `allow`, `ask` or `deny`.
    pub then: String,
    /// Whether it is only recorded.
    pub watched: bool,
    /// Whether it applies to this call.
    pub applies: bool,
    /// What it found, or why it could not be decided.
    pub detail: Option<String>,
}

/// The grants of an integration.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Grants {
    /// Oldest first.
    pub grants: Vec<GrantRow>,
}

/// An approval that stands for a while.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GrantRow {
    /// The integration that holds it.
    pub integration: String,
    /// What `revoke` takes.
    pub id: String,
    /// A tool's name, or a pattern.
    pub tool: String,
    /// The one caller that it is for, or nothing for all.
    pub principal: Option<String>,
    /// The condition that a call must meet.
    pub when: Option<String>,
    /// How many calls it covers at most.
    pub max: Option<u32>,
    /// How many it has covered.
    pub used: u32,
    /// The reasons to ask that it waives, in words.
    pub waives: Vec<String>,
    /// Who gave it.
    pub operator: String,
    /// When.
    pub since: DateTime<Utc>,
    /// When it ends.
    pub until: DateTime<Utc>,
}

/// Exactly what it covers.
impl fmt::Display for GrantRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.max.map_or("any number of".into(), |max| format!("up to {max}"));
        let caller = self.principal.as_deref().unwrap_or("any caller");
        let terms = self.when.as_ref().map_or("with any arguments".into(), |when| format!("where {when}"));
        let until = self.until.to_rfc3339_opts(SecondsFormat::Secs, true);
        let waives = self.waives.join(" or ");
        write!(
            f,
            "until {until}, {count} calls of {} by {caller}, {terms}, do not wait for {waives}",
            self.tool
        )
    }
}
