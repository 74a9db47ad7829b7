//! The kill switch: rules that hold tools off. They stack, and a tool is off while any covers it.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use cameleer_control_proto::reply::SwitchRow;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use wildmatch::WildMatch;

/// One rule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Switch {
    pub(crate) tools: Selector,
    pub(crate) principal: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) operator: String,
    pub(crate) since: DateTime<Utc>,
    pub(crate) until: Option<DateTime<Utc>>,
    /// Whether each process stops the running calls that it holds.
    pub(crate) cancels: bool,
}

/// Which tools a switch is for. It also picks those that are published later.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selector {
    /// A name or a pattern.
    pub(crate) tool: String,
    pub(crate) tag: Option<String>,
    /// Only those that are not read-only.
    pub(crate) writes: bool,
}

/// What a selector needs to know of a tool.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) name: String,
    pub(crate) tags: Vec<String>,
    pub(crate) writes: bool,
}

impl Selector {
    pub(crate) fn picks(&self, tool: &Subject) -> bool {
        (tool.writes || !self.writes)
            && self.tag.iter().all(|tag| tool.tags.contains(tag))
            && matches(&self.tool, &tool.name)
    }

    /// The flags that narrow its name or pattern.
    pub(crate) fn narrowing(&self) -> Option<String> {
        let flags =
            [self.tag.as_ref().map(|tag| format!("--tag {tag}")), self.writes.then(|| "--writes".into())];
        flags.into_iter().flatten().reduce(|a, b| format!("{a} {b}"))
    }

    /// As it is typed after `tool enable`.
    pub(crate) fn as_arguments(&self) -> String {
        match self.narrowing() {
            None => format!("'{}'", self.tool),
            Some(flags) if self.tool == "*" => flags,
            Some(flags) => format!("'{}' TARGET {flags}", self.tool),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.narrowing().iter().try_for_each(|flags| write!(f, " {flags}"))
    }
}

impl Switch {
    pub(crate) fn covers(&self, tool: &Subject, now: DateTime<Utc>) -> bool {
        !self.is_over(now) && self.tools.picks(tool)
    }

    /// Whether it stops `principal` from calling `tool`. No principal stands for everyone.
    pub(crate) fn holds(&self, tool: &Subject, principal: Option<&str>, now: DateTime<Utc>) -> bool {
        self.principal.as_deref().is_none_or(|held| Some(held) == principal) && self.covers(tool, now)
    }

    pub(crate) fn is_over(&self, now: DateTime<Utc>) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    /// The switch in words, to follow "disabled by".
    pub(crate) fn describe(&self) -> String {
        let principal =
            self.principal.as_ref().map(|it| format!(" for principal `{it}`")).unwrap_or_default();
        let reason = self.reason.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        format!("the switch `{}`{principal}, set by {}{reason}", self.tools, self.operator)
    }

    pub(crate) fn row(&self) -> SwitchRow {
        let Self { tools: Selector { tool, tag, writes }, principal, reason, operator, since, until, .. } =
            self.clone();
        SwitchRow { tool, tag, writes, principal, operator, reason, since, until }
    }
}

/// The words of an `enable`.
#[derive(Debug, Clone)]
pub(crate) struct Lift {
    pub(crate) tools: Selector,
    pub(crate) principal: Option<String>,
    /// Names one switch, by when it was set.
    pub(crate) since: Option<DateTime<Utc>>,
}

impl Lift {
    /// `enable '*'` lifts `refund`, but not the reverse.
    pub(crate) fn lifts(&self, switch: &Switch) -> bool {
        if switch.principal != self.principal {
            return false;
        }
        if let Some(since) = self.since {
            return switch.since == since && switch.tools == self.tools;
        }
        let (words, theirs) = (&self.tools, &switch.tools);
        let is_within = theirs.tool == words.tool
            || (matches(&words.tool, &theirs.tool)
                && !(words.tool.contains('?') && is_pattern(&theirs.tool)));
        is_within && (words.tag.is_none() || words.tag == theirs.tag) && (theirs.writes || !words.writes)
    }
}

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    if is_pattern(pattern) { WildMatch::new(pattern).matches(name) } else { pattern == name }
}

/// Whether a name that is or matches `pattern` can start with `prefix`.
pub fn may_start_with(pattern: &str, prefix: &str) -> bool {
    let literal = pattern.split(['*', '?']).next().unwrap_or_default();
    literal.starts_with(prefix) || (is_pattern(pattern) && prefix.starts_with(literal))
}

pub(crate) fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// Every switch that binds this process, readable without a lock.
pub(crate) struct Switchboard {
    /// From `camel.ai.disabled-tools`. Only a change of configuration lifts them.
    pub(crate) configured: Vec<Switch>,
    /// The store's, as of its last transaction.
    stored: ArcSwap<Vec<Switch>>,
    /// Set by an operator and not yet in the store, so that `disable` binds even when nothing can be written.
    unrecorded: ArcSwap<Vec<Switch>>,
    /// Held while those are moved into the store, so that each is recorded once.
    pub(crate) recording: Mutex<()>,
    /// Told whenever the set of callable tools may have changed.
    pub(crate) changed: watch::Sender<()>,
}

impl Switchboard {
    pub(crate) fn new(configured: Vec<Switch>) -> Self {
        Self {
            configured,
            stored: ArcSwap::default(),
            unrecorded: ArcSwap::default(),
            recording: Mutex::new(()),
            changed: watch::Sender::new(()),
        }
    }

    /// The switches that `wanted` picks.
    pub(crate) fn find(&self, wanted: impl Fn(&Switch) -> bool) -> Vec<Switch> {
        // A switch is stored before it leaves `unrecorded`, so in this order it cannot slip between the two.
        let (unrecorded, stored) = (self.unrecorded.load(), self.stored.load());
        let all = self.configured.iter().chain(unrecorded.iter()).chain(stored.iter());
        all.filter(|switch| wanted(switch)).cloned().collect()
    }

    /// A switch that stops `principal` from calling `tool`.
    pub(crate) fn holding(
        &self,
        tool: &Subject,
        principal: Option<&str>,
        now: DateTime<Utc>,
    ) -> Option<Switch> {
        self.find(|switch| switch.holds(tool, principal, now)).into_iter().next()
    }

    pub(crate) fn set_stored(&self, switches: Arc<Vec<Switch>>) {
        self.stored.store(switches);
        self.changed.send_replace(());
    }

    pub(crate) fn unrecorded(&self) -> Arc<Vec<Switch>> {
        self.unrecorded.load_full()
    }

    pub(crate) fn edit_unrecorded(&self, edit: impl Fn(&mut Vec<Switch>)) {
        self.unrecorded.rcu(|before| {
            let mut after = Vec::clone(before);
            edit(&mut after);
            after
        });
        self.changed.send_replace(());
    }
}
