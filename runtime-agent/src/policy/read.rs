//! Reads a policy file. Whatever would make a rule guard less than it seems to is a fault.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bigdecimal::Signed;
use sha2::{Digest, Sha256};

use super::condition::{Condition, Needs};
use super::document::{Budget, Label, Policy, PolicyRule, Then, Written};
use super::rights::{Right, Rights};
use crate::fault::{Fault, Faults, Origin};
use crate::lifecycle::Seats;
use crate::options::{parse_duration, read_text};
use crate::yaml::{self, Entry, Kind, Node};
use crate::{digest, number, pattern};

const LARGEST_FILE: usize = 1 << 20;
const MOST_RULES: usize = 5000;
const USUAL_HISTORY: Duration = Duration::from_hours(24);
const OPERATOR_KINDS: [&str; 5] = ["unix:", "token:", "slack:", "mcp:", "route:"];

impl Policy {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, Faults> {
        let unreadable = |error| Origin::File(path.into(), 0).fault(format!("cannot read it: {error}"));
        let text = std::fs::File::open(path).and_then(read_text).map_err(unreadable)?;
        Self::parse(&text, &path.to_string_lossy())
    }

    /// Reads `text`. Faults name `file` as its place.
    pub fn parse(text: &str, file: &str) -> Result<Self, Faults> {
        let path: Arc<Path> = Path::new(file).into();
        let whole = Origin::File(Arc::clone(&path), 0);
        if text.len() > LARGEST_FILE {
            return Err(whole.fault("it is larger than 1 MiB").into());
        }
        let mut documents = yaml::parse(text, &path, yaml::Limits::default())?;
        documents.retain(|document| !matches!(document.kind, Kind::Empty));
        let top = match &documents[..] {
            [top] => top,
            [] => {
                return Err(whole.fault("it is empty").hint("a policy without rules is `rules: []`").into());
            }
            [_, second, ..] => return Err(second.origin.fault("a policy is one YAML document").into()),
        };

        let mut reader = Reader::default();
        let [groups, labels, operators, history, mode, rules] =
            reader.fields(top, ["groups", "labels", "operators", "history", "mode", "rules"]);
        reader.groups = groups.map(|it| reader.groups(it)).unwrap_or_default();
        reader.labels = labels.map(|it| reader.labels(it)).unwrap_or_default();
        reader.watches = mode.is_some_and(|it| reader.is_watch(it));
        let rights = operators.map(|it| reader.rights(it));
        let history = history.and_then(|it| reader.duration(it)).unwrap_or(USUAL_HISTORY);
        let rules = rules.map(|it| reader.rules(it)).unwrap_or_default();

        let Reader { faults, groups, labels, needs, .. } = reader;
        let with_rights = rights.iter().flatten().map(|(who, _)| who.clone());
        let named = groups.into_values().flatten().chain(with_rights).collect();
        let hash = const_hex::encode(&Sha256::digest(text)[..16]);
        faults.or(Self {
            hash,
            text: text.into(),
            file: file.into(),
            rules,
            labels,
            rights,
            named,
            history,
            needs,
        })
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// A method that finds a fault notes it and goes on, so that one round of editing can mend them all.
#[derive(Default)]
struct Reader {
    faults: Faults,
    groups: BTreeMap<String, Vec<String>>,
    labels: BTreeMap<String, Label>,
    /// Whether a rule is only watched, unless it says otherwise.
    watches: bool,
    needs: Needs,
}

impl Reader {
    fn groups(&mut self, entry: &Entry) -> BTreeMap<String, Vec<String>> {
        let all = self.faults.keep(entries(&entry.node)).unwrap_or_default();
        let group = |it: &Entry| {
            let members = self.texts(it).into_iter().filter_map(|member| self.operator(member));
            (it.key.clone(), members.collect())
        };
        all.iter().map(group).collect()
    }

    fn labels(&mut self, entry: &Entry) -> BTreeMap<String, Label> {
        let all = self.faults.keep(entries(&entry.node)).unwrap_or_default();
        all.iter().map(|label| (label.key.clone(), self.texts(label))).collect()
    }

    fn rights(&mut self, entry: &Entry) -> Rights {
        let all = [Right::View, Right::Decide, Right::Administer];
        let mut rights = Rights::new();
        for (listed, right) in self.fields(&entry.node, all.map(Right::word)).into_iter().zip(all) {
            for who in listed.map(|it| self.texts(it)).unwrap_or_default() {
                let members =
                    self.groups.get(&who.it).cloned().unwrap_or_else(|| Vec::from_iter(self.operator(who)));
                rights.extend(members.into_iter().map(|member| (member, right)));
            }
        }
        if !rights.iter().any(|(_, right)| *right == Right::Administer) {
            self.faults
                .push(entry.origin.fault("nobody may `administer`, so nobody could change this policy"));
        }
        rights
    }

    fn operator(&mut self, Written { origin, it }: Written<String>) -> Option<String> {
        if it == "*" || OPERATOR_KINDS.iter().any(|kind| it.starts_with(kind)) {
            return Some(it);
        }
        let fault =
            origin.fault(format!("`{it}` names no operator")).hint(format!("write unix:{it} or token:{it}"));
        self.faults.push(fault.suggest(&it, self.groups.keys().map(String::as_str)));
        None
    }

    fn rules(&mut self, entry: &Entry) -> Vec<Arc<PolicyRule>> {
        let nodes = match &entry.node.kind {
            Kind::Empty => &[],
            Kind::List(nodes) if nodes.len() <= MOST_RULES => nodes.as_slice(),
            _ => {
                return self
                    .expected(entry, &format!("a list of at most {MOST_RULES} rules"))
                    .unwrap_or_default();
            }
        };
        let mut rules: Vec<_> = nodes.iter().filter_map(|node| self.rule(node)).map(Arc::new).collect();
        let mut names = HashSet::new();
        for rule in rules.iter().filter(|rule| !names.insert(&rule.name)) {
            self.faults.push(rule.origin.fault(format!("another rule is named `{}`", rule.name)));
        }
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        rules
    }

    fn rule(&mut self, node: &Node) -> Option<PolicyRule> {
        let keys =
            ["name", "tools", "tags", "principals", "when", "budget", "then", "approvers", "message", "mode"];
        let [name, tools, tags, principals, when, budget, then, approvers, message, mode] =
            self.fields(node, keys);
        let name = self.required(node, "name", name).and_then(|it| self.name(it));
        let verbs = [Then::Allow, Then::Ask, Then::Deny].map(|then| (then.word(), then));
        let then = self.required(node, "then", then).and_then(|it| self.choice(it, &verbs));
        if let (Some(budget), Some(Then::Allow)) = (budget, then) {
            let fault =
                budget.origin.fault("a budget applies to the call that would pass it, so it cannot `allow`");
            self.faults.push(fault.hint("let this rule ask or deny, and allow in another"));
        }
        if let (Some(approvers), Some(Then::Allow | Then::Deny)) = (approvers, then) {
            self.faults.push(approvers.origin.fault("`approvers` needs `then: ask`"));
        }
        let [tools, tags, principals] =
            [tools, tags, principals].map(|it| it.map(|it| self.texts(it)).unwrap_or_default());
        Some(PolicyRule {
            hash: digest::hash(&node.to_value()),
            origin: node.origin.clone(),
            tools,
            tags,
            principals: principals.into_iter().map(|principal| principal.it).collect(),
            when: when.and_then(|it| self.condition(it)),
            budget: budget.and_then(|it| self.budget(it)),
            approvers: approvers.and_then(|it| self.approvers(it)),
            message: message.and_then(|it| self.text(it)),
            is_watched: mode.map_or(self.watches, |it| self.is_watch(it)),
            name: name?,
            then: then?,
        })
    }

    fn name(&mut self, entry: &Entry) -> Option<String> {
        let is_plain =
            |name: &String| name.len() <= 64 && !name.contains(|c: char| c.is_control() || ":,".contains(c));
        Some(self.text(entry)?)
            .filter(is_plain)
            .or_else(|| self.expected(entry, "at most 64 bytes, without `:` and `,`"))
    }

    fn budget(&mut self, entry: &Entry) -> Option<Budget> {
        let [sum, per, max, window] = self.fields(&entry.node, ["sum", "per", "max", "window"]);
        let max = self.required(&entry.node, "max", max).and_then(|max| {
            let number = max.node.text().and_then(|text| number::decimal(&text.parse().ok()?));
            number
                .filter(|it| !it.is_negative())
                .or_else(|| self.expected(max, "a number such as 500 or 99.50"))
        });
        let window = self.required(&entry.node, "window", window).and_then(|it| self.duration(it));
        let [sum, per] = [sum, per].map(|it| it.and_then(|it| self.condition(it)));
        Some(Budget { sum, per, max: max?, window: window? })
    }

    fn approvers(&mut self, entry: &Entry) -> Option<Seats> {
        let [group, count] = match entry.node.text() {
            Some(text) if text.parse::<i64>().is_ok() => [None, Some(entry)],
            Some(_) => [Some(entry), None],
            None => self.fields(&entry.node, ["group", "count"]),
        };
        let count = count.map_or(Some(1), |count| {
            let number = count.node.text().and_then(|text| text.parse().ok()).filter(|count| *count > 0);
            number.or_else(|| self.expected(count, "a whole number from 1"))
        })?;
        let Some(group) = group else { return Some(Seats { group: None, count }) };
        let name = self.text(group)?;
        let fault = match self.groups.get(&name) {
            Some(members)
                if members.len() >= count as usize || members.iter().any(|it| pattern::is_pattern(it)) =>
            {
                return Some(Seats { group: Some((name, members.clone())), count });
            }
            Some(_) => group.origin.fault(format!("the group `{name}` has fewer than {count} member(s)")),
            None => {
                let fault = group.origin.fault(format!("there is no group `{name}`"));
                fault.suggest(&name, self.groups.keys().map(String::as_str))
            }
        };
        self.faults.push(fault);
        None
    }

    fn condition(&mut self, entry: &Entry) -> Option<Written<Condition>> {
        let origin = entry.origin.clone();
        let source = entry.node.text().or_else(|| self.expected(entry, "an expression; put it in quotes"))?;
        let compiled =
            Condition::compile(source).map_err(|problem| origin.fault(format!("`{}`: {problem}", entry.key)));
        let condition = self.faults.keep(compiled)?;
        let needs = &condition.needs;
        for label in needs.seen.iter().chain(&needs.came_from).filter(|it| !self.labels.contains_key(*it)) {
            let fault = origin.fault(format!("there is no label `{label}`"));
            self.faults.push(fault.suggest(label, self.labels.keys().map(String::as_str)));
        }
        self.needs.add(needs);
        Some(Written { origin, it: condition })
    }

    fn is_watch(&mut self, entry: &Entry) -> bool {
        self.choice(entry, &[("watch", true), ("enforce", false)]).unwrap_or_default()
    }

    fn duration(&mut self, entry: &Entry) -> Option<Duration> {
        // A bare number would be milliseconds, which nobody means here.
        let text = entry.node.text().filter(|text| text.ends_with(char::is_alphabetic));
        let duration = text.and_then(|text| parse_duration(text).ok()).filter(|it| !it.is_zero());
        duration.or_else(|| self.expected(entry, "a duration such as 30m, 24h or 7d"))
    }

    fn choice<T: Copy>(&mut self, entry: &Entry, choices: &[(&str, T)]) -> Option<T> {
        let text = entry.node.text().unwrap_or_default().trim();
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, it)| *it);
        let words = choices.iter().map(|(word, _)| *word).collect::<Vec<_>>();
        chosen.or_else(|| self.expected(entry, &format!("one of {}", words.join(", "))))
    }

    fn text(&mut self, entry: &Entry) -> Option<String> {
        let text = entry.node.text().map(str::trim).filter(|text| !text.is_empty());
        text.map(String::from).or_else(|| self.expected(entry, "text"))
    }

    /// A list, or texts with commas between them. An empty one is a fault, since it could mean all or none.
    fn texts(&mut self, entry: &Entry) -> Vec<Written<String>> {
        let written =
            |node: &Node, text: &str| Written { origin: node.origin.clone(), it: text.trim().to_owned() };
        let texts: Option<Vec<_>> = match &entry.node.kind {
            Kind::List(nodes) => nodes.iter().map(|node| Some(written(node, node.text()?))).collect(),
            Kind::Text(text, _) => Some(text.split(',').map(|text| written(&entry.node, text)).collect()),
            Kind::Empty | Kind::Map(_) => None,
        };
        let texts = texts.filter(|texts| !texts.is_empty() && texts.iter().all(|text| !text.it.is_empty()));
        texts.or_else(|| self.expected(entry, "a list of one name or more")).unwrap_or_default()
    }

    /// The entries under `keys`, in that order.
    fn fields<'a, const COUNT: usize>(
        &mut self,
        node: &'a Node,
        keys: [&str; COUNT],
    ) -> [Option<&'a Entry>; COUNT] {
        let all = self.faults.keep(entries(node)).unwrap_or_default();
        for entry in all.iter().filter(|entry| !keys.contains(&entry.key.as_str())) {
            let fault = entry.origin.fault(format!("unknown key `{}`", entry.key));
            self.faults
                .push(fault.hint(format!("the keys are {}", keys.join(", "))).suggest(&entry.key, keys));
        }
        keys.map(|key| all.iter().find(|entry| entry.key == key))
    }

    fn required<'a>(&mut self, of: &Node, key: &str, entry: Option<&'a Entry>) -> Option<&'a Entry> {
        self.faults.keep(entry.ok_or_else(|| of.origin.fault(format!("`{key}` is missing"))))
    }

    fn expected<T>(&mut self, entry: &Entry, what: &str) -> Option<T> {
        self.faults.push(entry.origin.fault(format!("`{}` must be {what}", entry.key)));
        None
    }
}

fn entries(node: &Node) -> Result<&[Entry], Fault> {
    match &node.kind {
        Kind::Map(entries) => Ok(entries),
        Kind::Empty => Ok(&[]),
        Kind::Text(..) | Kind::List(_) => {
            Err(node.origin.fault("expected keys with values, such as `name: value`"))
        }
    }
}
