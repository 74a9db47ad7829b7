//! A policy, and what of it concerns one tool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bigdecimal::BigDecimal;

use super::Subject;
use super::condition::{Condition, Needs};
use super::grant::Ground;
use super::rights::Rights;
use crate::fault::Origin;
use crate::lifecycle::Seats;
use crate::pattern::matches;

/// A policy file that has been read, and has no fault by itself.
#[derive(Debug)]
pub struct Policy {
    /// The start of the SHA-256 of its text.
    pub(crate) hash: String,
    pub(crate) text: String,
    pub(crate) file: String,
    /// In order of name, so that the order in the file decides nothing.
    pub(crate) rules: Vec<Arc<PolicyRule>>,
    pub(crate) labels: BTreeMap<String, Label>,
    /// Nothing, if every operator may do everything.
    pub(crate) rights: Option<Rights>,
    /// The operators in its groups and its rights.
    pub(crate) named: Vec<String>,
    /// How long a result or a call is remembered.
    pub(crate) history: Duration,
    /// Those of all its rules.
    pub(crate) needs: Needs,
}

#[derive(Debug)]
pub(crate) struct PolicyRule {
    pub(crate) name: String,
    /// Of all that it says.
    pub(crate) hash: String,
    pub(crate) origin: Origin,
    /// Each of these lists narrows the rule, unless it is empty.
    pub(crate) tools: Vec<Written<String>>,
    pub(crate) tags: Vec<Written<String>>,
    pub(crate) principals: Vec<String>,
    pub(crate) when: Option<Written<Condition>>,
    pub(crate) budget: Option<Budget>,
    pub(crate) then: Then,
    pub(crate) approvers: Option<Seats>,
    pub(crate) message: Option<String>,
    pub(crate) is_watched: bool,
}

/// A part of the file, with its place.
#[derive(Debug)]
pub(crate) struct Written<T> {
    pub(crate) origin: Origin,
    pub(crate) it: T,
}

/// In rising order of strength.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Then {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug)]
pub(crate) struct Budget {
    /// Nothing, if calls are counted.
    pub(crate) sum: Option<Written<Condition>>,
    /// Nothing, if each principal has its own.
    pub(crate) per: Option<Written<Condition>>,
    pub(crate) max: BigDecimal,
    pub(crate) window: Duration,
}

/// Names, patterns, and tags after `tag:`.
pub(crate) type Label = Vec<Written<String>>;

/// What of a policy concerns one tool. It is worked out once, so that a call pays only for its own rules.
pub(crate) struct Coverage {
    pub(crate) policy: Arc<Policy>,
    pub(crate) rules: Vec<Arc<PolicyRule>>,
    pub(crate) reads_arguments: bool,
    pub(crate) labels: Vec<String>,
    /// Whether what it returns clears a value for `cameFrom`.
    pub(crate) is_trusted: bool,
    /// The sets of its arguments that `ran` asks about.
    pub(crate) runs: Vec<Vec<String>>,
}

impl Policy {
    /// Its hash, which records name.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// How many rules it has.
    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    /// `tools` are all that are published.
    pub(crate) fn coverage(self: &Arc<Self>, tool: &Subject, tools: &[Arc<Subject>]) -> Coverage {
        let rules: Vec<_> = self.rules.iter().filter(|rule| rule.covers(tool)).cloned().collect();
        let labels: Vec<_> = self.labels_of(tool).cloned().collect();
        let is_traced =
            |tool: &Arc<Subject>| self.labels_of(tool).any(|label| self.needs.came_from.contains(label));
        let runs = self.needs.ran.iter().filter(|(name, _)| *name == tool.name);
        let reads_arguments =
            rules.iter().flat_map(|rule| rule.conditions()).any(|it| it.it.needs.reads_arguments);
        Coverage {
            policy: Arc::clone(self),
            reads_arguments,
            is_trusted: labels.is_empty() && tools.iter().any(is_traced),
            runs: runs.map(|(_, names)| names.iter().cloned().collect()).collect(),
            rules,
            labels,
        }
    }

    fn labels_of(&self, tool: &Subject) -> impl Iterator<Item = &String> {
        self.labels
            .iter()
            .filter(|(_, sources)| sources.iter().any(|it| is_source(&it.it, tool)))
            .map(|(name, _)| name)
    }
}

pub(super) fn is_source(written: &str, tool: &Subject) -> bool {
    match written.strip_prefix("tag:") {
        Some(tag) => has_tag(tag, tool),
        None => matches(written, &tool.name),
    }
}

pub(super) fn has_tag(pattern: &str, tool: &Subject) -> bool {
    tool.tags.iter().any(|tag| matches(pattern, tag))
}

impl PolicyRule {
    pub(crate) fn covers(&self, tool: &Subject) -> bool {
        let is_named = self.tools.is_empty() || self.tools.iter().any(|name| matches(&name.it, &tool.name));
        is_named && (self.tags.is_empty() || self.tags.iter().any(|tag| has_tag(&tag.it, tool)))
    }

    /// What a grant waives it as. Nothing, if none can.
    pub(crate) fn ground(&self) -> Option<Ground> {
        self.approvers.is_none().then(|| Ground::Rule { name: self.name.clone(), hash: self.hash.clone() })
    }

    pub(crate) fn is_for(&self, principal: &str) -> bool {
        self.principals.is_empty() || self.principals.iter().any(|pattern| matches(pattern, principal))
    }

    /// Whether it applies to every call of a tool that it covers.
    pub(crate) fn is_unconditional(&self) -> bool {
        self.when.is_none() && self.budget.is_none() && self.principals.is_empty()
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Written<Condition>> {
        self.when.iter().chain(self.budget.iter().flat_map(|budget| budget.sum.iter().chain(&budget.per)))
    }
}

impl Coverage {
    /// Whether anything of its tool's calls is remembered.
    pub(crate) fn is_noted(&self) -> bool {
        self.is_trusted
            || !self.runs.is_empty()
            || (!self.labels.is_empty() && self.policy.needs.reads_history())
    }
}

impl Then {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}
