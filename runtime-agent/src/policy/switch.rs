//! The kill switch: rules that hold tools off. They stack, and a tool is off while any covers it.

use std::fmt;

use cameleer_control_proto::reply::SwitchRow;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::pattern::{is_pattern, matches};
use crate::store::{Selector, Switch};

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

    /// The switch that `camel.ai.disabled-tools` sets on `tool`.
    pub(crate) fn configured(tool: String, since: DateTime<Utc>) -> Self {
        let tools = Selector { tool, tag: None, writes: false };
        let operator = "camel.ai.disabled-tools".into();
        Self { tools, principal: None, reason: None, operator, since, until: None, cancels: false }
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
        let words = &self.tools;
        let theirs = &switch.tools;
        let is_within = theirs.tool == words.tool
            || (matches(&words.tool, &theirs.tool)
                && !(words.tool.contains('?') && is_pattern(&theirs.tool)));
        is_within && (words.tag.is_none() || words.tag == theirs.tag) && (theirs.writes || !words.writes)
    }
}
