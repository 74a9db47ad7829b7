//! Callers that run a tool themselves, and renew, stall, die or report twice.

use rand::RngExt;

use super::world::World;
use crate::lifecycle::{Call, Ending, EndingKind, State};
use crate::store::Need;

/// An attempt in its caller's hands.
pub(super) struct Lent {
    call: Call,
    agent: usize,
    ending: Option<Ending>,
    is_reported: bool,
}

impl Lent {
    pub(super) fn new(call: Call, agent: usize) -> Self {
        Self { call, agent, ending: None, is_reported: false }
    }

    pub(super) fn may_yet_run(&self, call: &Call) -> bool {
        self.call.id == call.id && self.ending.is_none()
    }
}

impl World {
    /// One that is not chosen for long has stalled past its lease.
    pub(super) fn act_elsewhere(&mut self, replica: usize) {
        if self.lent.is_empty() {
            return;
        }
        let index = self.random.random_range(0..self.lent.len());
        let mut lent = self.lent.swap_remove(index);
        if self.is_faulty("fault: caller dies") {
            return self.callers[lent.agent].lose_connection();
        }
        if self.random.random_bool(0.2) {
            self.renew(replica, &lent.call);
        } else if lent.ending.is_none() {
            lent.ending = Some(self.run_as_caller(&lent.call));
        } else if self.report(replica, &mut lent) && self.random.random_bool(0.7) {
            return;
        }
        self.lent.push(lent);
    }

    fn renew(&mut self, replica: usize, call: &Call) {
        let renewed =
            self.transact(replica, Need::Commit, |ledger, tx| ledger.renew(tx, &call.id, call.attempt));
        let is_renewed = matches!(renewed.real(), Some(Some(_)));
        self.count(if is_renewed { "leases renewed" } else { "leases found lapsed" });
    }

    fn run_as_caller(&mut self, call: &Call) -> Ending {
        let mut ending = self.run_handler(call);
        if ending.has_no_effect() {
            ending.kind = EndingKind::Failed { inner: None };
            self.truth.spending.had_no_effect(call);
        }
        ending
    }

    /// It says whether the caller knows that its report has arrived.
    fn report(&mut self, replica: usize, lent: &mut Lent) -> bool {
        let Lent { call, agent, ending: Some(ending), is_reported } = lent else { return false };
        let stored = self.inspect(|tx| tx.call(&call.id));
        let was_waiting =
            stored.is_some_and(|it| matches!(it.state, State::Waiting(_) | State::Paused { .. }));
        let reported = self.transact(replica, Need::Sync, |ledger, tx| ledger.report(tx, call, ending));
        self.trace(format_args!("agent {agent} reports on {}: {:?}", call.id, reported.real()));
        let Some(taken) = reported.real() else { return false };
        if std::mem::replace(is_reported, true) {
            self.count("second reports");
            assert!(taken.is_none(), "a second report has changed {}", call.id);
            return true;
        }
        if taken.is_some() && was_waiting {
            self.count("late reports taken");
        }
        if let Some(ended @ Call { state: State::Ended(_), .. }) = taken {
            self.note_end(&call.id);
            if !was_waiting {
                self.truth.answer_was_noted(ended);
            }
            self.truth.synced();
        }
        if matches!(ending.kind, EndingKind::Done) {
            self.callers[*agent].has_its_result(self.truth.errand_of_attempt(call));
        }
        self.callers[*agent].is_waiting = false;
        reported.known().is_some()
    }
}
