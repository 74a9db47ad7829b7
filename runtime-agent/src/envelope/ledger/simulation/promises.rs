//! What has really happened, and the promises that are checked against it.

use std::collections::{BTreeMap, BTreeSet};

use cameleer_control_proto::audit::{Entry, Verifier};

use super::budgets::Spending;
use super::callers::WINDOW;
use super::tasks::FollowedTask;
use super::world::World;
use crate::envelope::ledger::decide::WaitingCall;
use crate::lifecycle::{Call, CallId, Cause, Ended, Recorded, State, Time};

#[derive(Default)]
pub(super) struct Truth {
    pub(super) errands: Vec<Errand>,
    /// The tools whose `disable` has returned.
    pub(super) off: BTreeSet<&'static str>,
    pub(super) seen_waiting: Vec<WaitingCall>,
    pub(super) spending: Spending,
    /// The calls that a person has approved, though their reason said that they would pass the budget.
    pub(super) told_of_budget: BTreeSet<String>,
    pub(super) tasks: Vec<FollowedTask>,
    /// The calls that have had an effect.
    effective: BTreeSet<String>,
    /// The errand that each effect at the backend was for.
    effects: Vec<usize>,
    errand_of_call: BTreeMap<String, usize>,
    /// Another agent may take a paused call up, while an earlier attempt at it is still on its way.
    errand_of_attempt: BTreeMap<(String, u32), usize>,
    /// How many more times each undo step may have its effect than once.
    undo_credit: BTreeMap<String, i32>,
    /// The attempts that have had an effect, and that the chain does not have yet.
    unrecorded: Vec<(CallId, u32)>,
    /// The attempts that it has, from the records through `records_read`.
    recorded: BTreeSet<(String, u32)>,
    records_read: u64,
    /// The attempts of which the store knows that they were answered, and whether that is synced.
    answered: BTreeMap<(String, u32), bool>,
    /// The repeats of which a person has said that the record is good enough.
    declined_repeats: BTreeSet<String>,
    now: Time,
}

/// One effect that an agent wants.
pub(super) struct Errand {
    agent: usize,
    pub(super) arguments: &'static str,
    effects: u32,
    /// How often a person has said to run it again.
    reruns: u32,
    ended_at: Option<Time>,
    pub(super) has_lapsed: bool,
}

impl Truth {
    pub(super) fn begin_errand(&mut self, agent: usize, arguments: &'static str) -> usize {
        self.errands.push(Errand {
            agent,
            arguments,
            effects: 0,
            reruns: 0,
            ended_at: None,
            has_lapsed: false,
        });
        self.errands.len() - 1
    }

    pub(super) fn belongs_to(&mut self, call: &CallId, errand: usize) {
        self.errand_of_call.insert(call.to_string(), errand);
    }

    pub(super) fn has_begun(&mut self, call: &Call) {
        let errand = self.errand_of_call.get(&call.id.to_string());
        self.errand_of_attempt.extend(errand.map(|errand| ((call.id.to_string(), call.attempt), *errand)));
    }

    pub(super) fn errand_of_attempt(&self, call: &Call) -> usize {
        self.errand_of_attempt[&(call.id.to_string(), call.attempt)]
    }

    pub(super) fn has_had_effect(&self, call: &CallId) -> bool {
        self.effective.contains(&call.to_string())
    }

    pub(super) fn time_is(&mut self, now: Time) {
        self.now = now;
        self.spending.time_is(now);
        for errand in &mut self.errands {
            errand.has_lapsed |= errand.ended_at.is_some_and(|at| at + WINDOW <= now);
        }
    }

    pub(super) fn answer_was_noted(&mut self, call: &Call) {
        self.answered.entry((call.id.to_string(), call.attempt)).or_insert(false);
    }

    pub(super) fn synced(&mut self) {
        self.answered.values_mut().for_each(|is_synced| *is_synced = true);
    }

    pub(super) fn lose_unsynced_writes(&mut self) {
        self.answered.retain(|_, is_synced| *is_synced);
        self.recorded.clear();
        self.records_read = 0;
    }

    fn errand_of(&mut self, call: &CallId) -> Option<&mut Errand> {
        self.errand_of_call.get(&call.to_string()).map(|errand| &mut self.errands[*errand])
    }
}

impl World {
    /// No effect happens twice without a person. It returns the backend's number for the effect.
    pub(super) fn have_effect(&mut self, call: &Call) -> usize {
        self.trace(format_args!("attempt {} at {} has its effect", call.attempt, call.id));
        self.truth.effective.insert(call.id.to_string());
        self.truth.unrecorded.push((call.id.clone(), call.attempt));
        if call.undo.is_some() {
            self.count("undo effects");
            let credit = self.truth.undo_credit.entry(call.id.to_string()).or_default();
            *credit -= 1;
            assert!(*credit >= -1, "an effect twice: the undo step {}", call.id);
            return usize::MAX;
        }
        self.count("effects");
        let number = self.truth.errand_of_attempt(call);
        let errand = &mut self.truth.errands[number];
        errand.effects += 1;
        assert!(errand.effects <= 1 + errand.reruns, "an effect twice: errand {number}, by {}", call.id);
        self.truth.effects.push(number);
        self.truth.effects.len() - 1
    }

    pub(super) fn note_decision(&mut self, waiting: &WaitingCall, is_approved: bool) {
        let id = &waiting.call.id;
        if is_approved && waiting.request.explanation().contains("would pass the budget") {
            self.truth.told_of_budget.insert(id.to_string());
        }
        match waiting.request.cause {
            Cause::Guard(_) => return,
            Cause::UnknownOutcome(_) => self.count("unknown outcomes decided"),
            Cause::StaleRecord(_) => {
                self.count("stale records decided");
                self.truth.declined_repeats.extend((!is_approved).then(|| id.to_string()));
            }
        }
        match self.truth.errand_of(id) {
            Some(errand) => errand.reruns += u32::from(is_approved),
            None => *self.truth.undo_credit.entry(id.to_string()).or_default() += i32::from(is_approved),
        }
    }

    /// The window of a call begins.
    pub(super) fn note_end(&mut self, call: &CallId) {
        let now = self.truth.now;
        if let Some(errand) = self.truth.errand_of(call) {
            errand.ended_at = Some(errand.ended_at.map_or(now, |earlier| earlier.min(now)));
        }
    }

    /// Off means off.
    pub(super) fn check_that_it_is_on(&self, call: &Call) {
        let is_off = self.truth.off.contains(call.intent.tool.as_str());
        assert!(!is_off || call.undo.is_some(), "not off: {} has started", call.id);
    }

    /// Nothing is reported as done that was not. An agent that `is_alone` with its principal is not told so either, if it has
    /// since had another effect.
    pub(super) fn check_that_it_was_done(&self, call: &Call, ended: &Ended, errand: usize, is_alone: bool) {
        let Truth { errands, effects, answered, declined_repeats, .. } = &self.truth;
        let Recorded::Result(result) = &ended.recorded else { return };
        let effect: usize = result.text.parse().unwrap();
        let done_for = effects[effect];
        let Errand { agent, arguments, .. } = errands[errand];
        assert_eq!(errands[done_for].arguments, arguments, "not done: errand {errand}, by {}", call.id);

        // A person may have had an old errand run after newer ones, which then have not overtaken it.
        let since = effects[effect..].iter().filter(|it| (done_for + 1..errand).contains(it));
        let last = since.filter(|it| errands[**it].agent == agent).max();
        let is_overtaken = last.is_some_and(|it| errands[*it].arguments != arguments);
        let id = call.id.to_string();
        let is_excused =
            !answered.contains_key(&(id.clone(), call.attempt)) || declined_repeats.contains(&id);
        assert!(
            !(is_alone && is_overtaken) || is_excused,
            "not done: errand {errand} is told of {done_for}, by {id}"
        );
    }

    /// No effect is without a record, and every call that runs has a holder whose death would be noticed.
    pub(super) fn check_the_store(&mut self) {
        let orphans =
            "SELECT count(*) FROM calls WHERE holder NOT IN (SELECT id FROM owners) AND arguments IS NOT NULL
            AND due IS NULL";
        assert_eq!(self.disk.number(orphans), 0, "never ends: nobody holds a call");
        if self.truth.unrecorded.is_empty() {
            return;
        }
        let after = self.truth.records_read;
        for (seq, line) in self.inspect(|tx| tx.audit_lines(after, u64::MAX, u64::MAX)) {
            self.truth.records_read = seq;
            if line.contains(r#""outcome":"#) {
                let entry: Entry = serde_json::from_str(&line).unwrap();
                self.truth.recorded.extend(entry.call.zip(entry.attempt));
            }
        }
        let Truth { unrecorded, recorded, .. } = &mut self.truth;
        unrecorded.retain(|(id, attempt)| !recorded.contains(&(id.to_string(), *attempt)));
        for (id, attempt) in unrecorded.clone() {
            let stored = self.inspect(|tx| tx.call(&id));
            let is_claimed =
                stored.is_some_and(|it| it.attempt == attempt && matches!(it.state, State::Running { .. }));
            assert!(is_claimed, "no record: attempt {attempt} at {id}");
        }
    }

    /// Every call ends, or waits for a person.
    pub(super) fn check_that_nothing_runs(&mut self) {
        let running = r#"SELECT count(*) FROM calls WHERE state LIKE '{"running"%' AND due IS NULL"#;
        assert_eq!(self.disk.number(running), 0, "never ends: a call still runs");
        self.check_the_store();
    }

    /// It returns the hash of the chain, which must verify.
    pub(super) fn check_that_nothing_is_left(&mut self) -> String {
        let rows = "SELECT (SELECT count(*) FROM calls) + (SELECT count(*) FROM call_keys) + (SELECT count(*) FROM key_index)
            + (SELECT count(*) FROM holdings) + (SELECT count(*) FROM requests) + (SELECT count(*) FROM series)
            + (SELECT count(*) FROM spends) + (SELECT count(*) FROM balances) + (SELECT count(*) FROM grants)
            + (SELECT count(*) FROM tasks)";
        assert_eq!(self.disk.number(rows), 0, "never ends: rows are left");
        let (totals, lines) =
            self.inspect(|tx| Ok((tx.totals.clone(), tx.audit_lines(0, u64::MAX, u64::MAX)?)));
        assert_eq!((totals.calls, totals.call_bytes, totals.waiting), (0, 0, 0));
        let mut verifier = Verifier::default();
        lines.iter().for_each(|(_, line)| verifier.push(line.as_bytes()));
        assert_eq!(verifier.expecting(totals.head.clone()).finish().problem, None);
        totals.head.hash
    }
}
