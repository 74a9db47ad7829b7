//! Decides past calls again under another policy, from the chain and the journal. It changes nothing.
//!
//! Budgets and history are built up in memory as the records go by. A call that would have waited is taken to end as it did.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bigdecimal::BigDecimal;
use cameleer_control_proto::audit::{Decision, Entry, JournalEntry, Outcome, Record};
use cameleer_control_proto::reply::{Asks, JournalState, Replay, ReplayedCall, Status, Would};
use cameleer_control_proto::text;

use super::{Envelope, assess};
use crate::audit::{Search, Wanted};
use crate::call::{Arguments, Caller, ToolResult};
use crate::catalog::Tool;
use crate::lifecycle::Time;
use crate::policy::{Case, Course, Coverage, InForce, Policy, Rehearsal, Ruling, Scope, Spend};
use crate::store::{RecordRow, StoreError};

const MOST_LISTED: usize = 1000;

struct Replayer<'a> {
    envelope: &'a Envelope,
    policy: Arc<Policy>,
    coverages: HashMap<String, Arc<Coverage>>,
    since: Time,
    /// Under each key: the sum, and its parts with their ends.
    budgets: HashMap<String, (BigDecimal, VecDeque<(Time, BigDecimal)>)>,
    /// The journal has no result of a read. In the first, no value came from one, and in the second every value did.
    histories: [Rehearsal; 2],
    /// Under its id, whether each call that waits is still to be counted if it runs.
    waiting: HashMap<String, bool>,
    has_uncounted: bool,
    report: Replay,
}

/// A call as its record and its entry have it.
struct Past {
    tool: Arc<Tool>,
    coverage: Arc<Coverage>,
    caller: Caller,
    arguments: Arguments,
    time: Time,
    /// Why its arguments cannot be relied on.
    lack: Option<&'static str>,
}

impl Envelope {
    pub(crate) async fn replay(&self, policy: Arc<Policy>, since: Time) -> Result<Replay, StoreError> {
        let windows = policy.rules.iter().filter_map(|rule| Some(rule.budget.as_ref()?.window));
        let run_up = windows.chain(policy.needs.reads_history().then_some(policy.history)).max();
        let after = self.chain.last_before(since - run_up.unwrap_or_default()).await?;
        let mut search = Search::new(Wanted::default(), after, self.chain.last_seq().await?, false);
        let mut replayer = Replayer {
            envelope: self,
            policy,
            coverages: HashMap::new(),
            since,
            budgets: HashMap::new(),
            histories: Default::default(),
            waiting: HashMap::new(),
            has_uncounted: false,
            report: Replay::default(),
        };
        while let Some(rows) = search.next(&self.chain, usize::MAX).await? {
            rows.iter().try_for_each(|row| replayer.take(row))?;
        }
        let warnings = [
            (
                replayer.has_uncounted,
                "the journal lacks the arguments of some calls that ran, so budgets and `ran` count too little",
            ),
            (search.missing > 0, "some archives are missing, and their calls were left out"),
        ];
        let warnings =
            warnings.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.into()).collect();
        Ok(Replay { warnings, ..replayer.report })
    }
}

/// What the call met, if this is the first record of one that a policy had a say in.
fn first_verdict(entry: &Entry) -> Option<Would> {
    let is_by_grant = entry.rule.as_ref().is_some_and(|rule| rule.starts_with("grant:"));
    // One that outlasts its timeout has a second record.
    let is_first = !(entry.duplicate || entry.outcome == Some(Outcome::Timeout) && entry.call.is_some());
    let note = entry.note.as_deref().unwrap_or_default();
    match entry.decision {
        _ if !is_first => None,
        Decision::Allowed | Decision::Cached => Some(if is_by_grant { Would::Ask } else { Would::Allow }),
        // No policy decides on an unknown outcome, or on a repeat that may be meant.
        Decision::ApprovalRequired if note == "outcome unknown" || note.starts_with("the same call") => None,
        Decision::ApprovalRequired => Some(Would::Ask),
        Decision::Approved if entry.handle.is_none() => Some(Would::Ask),
        Decision::Denied if entry.rule.is_some() && entry.handle.is_none() => Some(Would::Deny),
        _ => None,
    }
}

fn verdict(ruling: &Ruling) -> Would {
    match ruling.course {
        Course::Run => Would::Allow,
        Course::Ask(_) => Would::Ask,
        Course::Deny(_) => Would::Deny,
    }
}

impl Replayer<'_> {
    fn take(&mut self, row: &RecordRow) -> Result<(), StoreError> {
        let Record { time, entry, .. } = serde_json::from_str(&row.line)?;
        let id = entry.call.clone().unwrap_or_default();
        let was = first_verdict(&entry).filter(|_| !self.waiting.contains_key(&id));
        let has_run = matches!(entry.outcome, Some(Outcome::Completed | Outcome::Unknown))
            && matches!(entry.decision, Decision::Allowed | Decision::Approved);
        let is_over =
            entry.outcome.is_some() || matches!(entry.decision, Decision::Rejected | Decision::Expired);
        let is_to_count = is_over.then(|| self.waiting.remove(&id)).flatten().unwrap_or(true);
        if was.is_none() && !(has_run && is_to_count) {
            return Ok(());
        }

        let past = self.past(row, &entry, time);
        let ruling = past.as_ref().ok_or("its tool is no longer published").and_then(|past| self.judge(past));
        let would = ruling.as_ref().ok().map(verdict);
        let runs_unasked = would == Some(Would::Allow) && was.is_some_and(|was| was != Would::Allow);
        if entry.decision == Decision::ApprovalRequired && !id.is_empty() {
            self.waiting.insert(id, !runs_unasked && would != Some(Would::Deny));
        }
        if let Some(was) = was.filter(|_| time >= self.since) {
            self.report(
                row.seq,
                was,
                past.as_ref().zip(ruling.as_ref().ok()),
                ruling.as_ref().err().copied(),
            );
        }
        if let Some(past) = past.filter(|_| runs_unasked || (has_run && would != Some(Would::Deny))) {
            let spends = ruling.map(|ruling| ruling.spends).unwrap_or_else(|_| self.rule(&past, 0).spends);
            self.count(&past, spends, entry.outcome != Some(Outcome::Unknown));
        }
        Ok(())
    }

    fn past(&mut self, row: &RecordRow, entry: &Entry, time: Time) -> Option<Past> {
        let tool = self.envelope.catalog.tool(entry.tool.as_deref()?)?;
        let (state, JournalEntry { arguments, roles, workplace, .. }) =
            self.envelope.chain.entry_of(row, entry);
        let lack = match state {
            Some(JournalState::Whole) => None,
            Some(JournalState::Partial) => Some("the journal has only a part of its arguments"),
            Some(JournalState::Altered) => Some("its entry in the journal was altered"),
            Some(JournalState::Erased) | None => Some("the journal does not have its arguments"),
        };
        let caller = Caller {
            principal: entry.principal.clone()?,
            conversation: entry.conversation_id.clone(),
            roles,
            workplace: workplace.map(Box::new),
            ..Caller::default()
        };
        let arguments = arguments.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default();
        let cover = || self.policy.coverage(&tool.subject, &self.envelope.catalog.subjects()).into();
        let coverage = Arc::clone(self.coverages.entry(tool.name().into()).or_insert_with(cover));
        Some(Past { tool, coverage, caller, arguments, time, lack })
    }

    fn judge(&mut self, past: &Past) -> Result<Ruling, &'static str> {
        if let Some(lack) =
            past.lack.filter(|_| past.coverage.reads_arguments || past.tool.asks() == Asks::Sometimes)
        {
            return Err(lack);
        }
        let ruling = self.rule(past, 0);
        if !self.policy.needs.came_from.is_empty() && verdict(&self.rule(past, 1)) != verdict(&ruling) {
            return Err("`cameFrom` decides it, and the journal does not keep what a read has returned");
        }
        Ok(ruling)
    }

    fn rule(
        &mut self,
        Past { tool, coverage, caller, arguments, time, .. }: &Past,
        history: usize,
    ) -> Ruling {
        let history = self.histories[history].look(&self.envelope.history, caller, *time);
        let is_destructive = tool.definition.hints.destructive == Some(true);
        let scope = Scope {
            tool: &tool.subject,
            is_destructive,
            caller,
            arguments,
            now: *time,
            history: Some(&history),
        };
        let filled = tool.definition.with_defaults(arguments);
        let case = Case { scope, with_defaults: filled.as_ref(), digests: self.envelope.store.digests() };
        let in_force = InForce { policy: Some(Arc::clone(&self.policy)), ..InForce::default() };
        let own = assess::own_guards(tool, caller, arguments, None);
        let assessment = in_force.assess(Some(coverage), &case, own).expect("it has been given a history");
        for (key, _) in assessment.findings.iter().filter_map(|finding| finding.charge.as_ref()) {
            let Some((total, parts)) = self.budgets.get_mut(key) else { continue };
            while let Some((_, amount)) = parts.pop_front_if(|(until, _)| *until <= *time) {
                *total -= amount;
            }
        }
        assessment
            .ruling_at(*time, |key| self.budgets.get(key).map(|(total, _)| total.clone()).unwrap_or_default())
    }

    fn count(&mut self, past: &Past, spends: Vec<Spend>, has_completed: bool) {
        let needs_arguments =
            !past.coverage.runs.is_empty() || past.coverage.rules.iter().any(|it| it.budget.is_some());
        self.has_uncounted |= needs_arguments && past.lack.is_some();
        for Spend { key, amount, until, .. } in spends {
            let (total, parts) = self.budgets.entry(key).or_default();
            *total += &amount;
            parts.push_back((until, amount));
        }
        if !past.coverage.is_noted() {
            return;
        }
        let history = &self.envelope.history;
        let result = ToolResult::new(if has_completed { Status::Completed } else { Status::Error }, "");
        for (rehearsal, is_unread) in self.histories.iter_mut().zip([false, true]) {
            let mut foreword = history.foreword(&past.coverage, past.tool.name(), &past.arguments);
            foreword.is_unread = is_unread;
            rehearsal.note(
                &past.caller,
                history.notes(&past.coverage, past.tool.name(), foreword, &result),
                past.time,
            );
        }
    }

    fn report(&mut self, seq: u64, was: Would, judged: Option<(&Past, &Ruling)>, obstacle: Option<&str>) {
        let report = &mut self.report;
        report.calls += 1;
        let Some((past, ruling)) = judged else {
            *report.unjudged.entry(obstacle.unwrap_or_default().into()).or_default() += 1;
            return;
        };
        if verdict(ruling) == was {
            report.same += 1;
            return;
        }
        report.different += 1;
        if report.changes.len() < MOST_LISTED {
            report.changes.push(ReplayedCall {
                seq,
                time: past.time,
                tool: past.tool.name().into(),
                principal: past.caller.principal.clone(),
                was,
                would: verdict(ruling),
                rule: ruling.citation.as_ref().and_then(|citation| citation.rule.clone()),
                arguments: text::cut(&text::json(&past.arguments), 200).into(),
            });
        }
    }
}
