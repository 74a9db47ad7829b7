//! Checks the names in a policy against the tools. A misspelt one would guard nothing.
//!
//! One file may serve several integrations, and tools may come later. So a tool that is not there is only remarked on,
//! unless one that is there was probably meant.

use super::condition::Condition;
use super::document::{Written, has_tag, is_source};
use super::{Policy, Subject};
use crate::fault::{Fault, Faults, Origin};
use crate::pattern::{is_pattern, matches};

/// A tool, as far as names can refer to it.
pub(crate) struct Known<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) arguments: Vec<&'a str>,
    /// Nobody has told us its arguments.
    pub(crate) takes_any: bool,
}

struct Checker<'a> {
    tools: &'a [Known<'a>],
    may_come: &'a dyn Fn(&str) -> bool,
    faults: Faults,
    remarks: Vec<Fault>,
}

impl Policy {
    /// The faults, or else what is only worth a warning. `may_come` says whether a name or pattern may mean a tool that is
    /// expected.
    pub(crate) fn check_names(
        &self,
        tools: &[Known<'_>],
        may_come: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Fault>, Faults> {
        let mut checker = Checker { tools, may_come, faults: Faults::default(), remarks: Vec::new() };
        for (name, sources) in &self.labels {
            sources.iter().for_each(|source| checker.check_source(source));
            let is_used =
                tools.iter().any(|tool| sources.iter().any(|source| is_source(&source.it, tool.subject)));
            if !is_used && !sources.iter().any(|source| may_come(&source.it)) {
                checker.remarks.push(sources[0].origin.fault(format!("no tool has the label `{name}` now")));
            }
        }
        for rule in &self.rules {
            rule.tools.iter().for_each(|tool| checker.check_tool(&tool.it, &tool.origin));
            rule.tags.iter().for_each(|tag| checker.check_tag(&tag.it, &tag.origin));
            let covered: Vec<_> = tools.iter().filter(|tool| rule.covers(tool.subject)).collect();
            let is_incomplete = match &rule.tools[..] {
                [] => may_come("*"),
                named => named.iter().any(|tool| may_come(&tool.it)),
            };
            if covered.is_empty() && !is_incomplete {
                checker
                    .remarks
                    .push(rule.origin.fault(format!("the rule `{}` covers no tool now", rule.name)));
            }
            for Written { origin, it: condition } in rule.conditions() {
                checker.check_runs(condition, origin);
                if !is_incomplete {
                    checker.faults.keep(check_arguments(&condition.needs.arguments, &covered, origin));
                }
            }
        }
        checker.faults.or(checker.remarks)
    }
}

/// Checks that one of `tools`, if there are any, declares each of `names`.
pub(crate) fn check_arguments<'a>(
    names: impl IntoIterator<Item = &'a String>,
    tools: &[&Known<'_>],
    origin: &Origin,
) -> Result<(), Faults> {
    let declared = || tools.iter().flat_map(|tool| tool.arguments.iter().copied());
    let mut faults = Faults::default();
    let are_known = !tools.is_empty() && !tools.iter().any(|tool| tool.takes_any);
    for name in names.into_iter().filter(|name| are_known && !declared().any(|it| it == *name)) {
        let whose = match tools {
            [tool] => format!("`{}` does not declare", tool.subject.name),
            _ => "none of its tools declares".into(),
        };
        faults.push(origin.fault(format!("{whose} an argument `{name}`")).suggest(name, declared()));
    }
    faults.or(())
}

impl Checker<'_> {
    fn check_source(&mut self, Written { origin, it: source }: &Written<String>) {
        match source.strip_prefix("tag:") {
            Some(tag) => self.check_tag(tag, origin),
            None => self.check_tool(source, origin),
        }
    }

    fn check_tool(&mut self, name: &str, origin: &Origin) {
        if !self.tools.iter().any(|tool| matches(name, &tool.subject.name)) && !(self.may_come)(name) {
            self.note_missing("tool", name, origin, self.tools.iter().map(|tool| tool.subject.name.as_str()));
        }
    }

    fn check_tag(&mut self, tag: &str, origin: &Origin) {
        if !self.tools.iter().any(|tool| has_tag(tag, tool.subject)) && !(self.may_come)("*") {
            self.note_missing(
                "tag",
                tag,
                origin,
                self.tools.iter().flat_map(|it| &it.subject.tags).map(String::as_str),
            );
        }
    }

    fn check_runs(&mut self, condition: &Condition, origin: &Origin) {
        for (name, arguments) in &condition.needs.ran {
            if is_pattern(name) {
                self.faults
                    .push(origin.fault(format!("`ran` takes a tool's name, and `{name}` is a pattern")));
            }
            self.check_tool(name, origin);
            let tool = Vec::from_iter(self.tools.iter().find(|tool| tool.subject.name == *name));
            self.faults.keep(check_arguments(arguments, &tool, origin));
        }
    }

    fn note_missing<'a>(
        &mut self,
        kind: &str,
        typed: &str,
        origin: &Origin,
        mut known: impl Iterator<Item = &'a str>,
    ) {
        if is_pattern(typed) {
            return;
        }
        let most_slips = if typed.len() < 8 { 1 } else { 2 };
        let is_meant = |name: &&str| {
            let lacks_prefix = name.strip_suffix(typed).is_some_and(|prefix| prefix.ends_with('_'));
            lacks_prefix || strsim::osa_distance(&typed.to_lowercase(), &name.to_lowercase()) <= most_slips
        };
        let fault = origin.fault(format!("there is no {kind} `{typed}`"));
        match known.find(is_meant) {
            Some(meant) => {
                self.faults.push(fault.hint(format!("did you mean `{meant}`? If not, write `{typed}*`")))
            }
            None => self.remarks.push(fault),
        }
    }
}
