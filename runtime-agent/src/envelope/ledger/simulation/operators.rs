//! People, who decide, switch tools and undo conversations.

use rand::RngExt;

use super::callers::{TOOLS, subject};
use super::replica::Task;
use super::world::World;
use crate::envelope::ledger::decide::{Ballot, Voted, WaitingCall};
use crate::envelope::ledger::listing::waiting_page;
use crate::envelope::ledger::undo::{UndoClaim, undo_steps};
use crate::lifecycle::{Intent, Time, Vote};
use crate::policy::{Lift, switchboard};
use crate::store::{Need, Selector, Switch};

fn vote() -> Vote {
    Vote {
        approver: "ann".into(),
        operator: Some("unix:ann".into()),
        known_as: None,
        reason: None,
        at: Time::UNIX_EPOCH,
    }
}

impl World {
    pub(super) fn operate(&mut self, replica: usize) {
        match self.random.random_range(0..27) {
            0 => self.disable(replica),
            1..4 => self.enable(replica),
            4..6 => self.undo(replica),
            6 => self.change_policy(replica),
            7..9 => self.change_grants(replica),
            9..13 => self.use_a_task(replica),
            _ => self.decide(replica),
        }
    }

    /// They act on what they saw at their last look, which may be long out of date.
    fn decide(&mut self, replica: usize) {
        if self.truth.seen_waiting.is_empty() {
            self.truth.seen_waiting =
                self.inspect(|tx| waiting_page(tx, None)).calls.into_iter().map(|(it, _)| it).collect();
        }
        let count = self.truth.seen_waiting.len();
        if count == 0 {
            return;
        }
        let index = self.random.random_range(0..count);
        let waiting = self.truth.seen_waiting[index].clone();
        if self.random.random_bool(0.8) {
            self.truth.seen_waiting.swap_remove(index);
        }
        self.trace(format_args!("an operator decides {}: {:?}", waiting.call.id, waiting.request));
        if self.random.random_bool(0.3) && self.settle_outcome(replica, &waiting) {
            return;
        }
        if self.random.random_bool(0.7) {
            self.approve(replica, waiting)
        } else {
            self.deny(replica, &waiting)
        }
    }

    fn approve(&mut self, replica: usize, waiting: WaitingCall) {
        let tool = Some(subject(&waiting.call.intent.tool));
        let Intent { tool: name, caller, arguments_digest, .. } = &*waiting.call.intent;
        let mut assessment = self.assess(replica, name, caller, arguments_digest);
        assessment.findings.retain(|_| waiting.call.undo.is_none());
        let ballot = Ballot {
            waiting,
            tool,
            assessment,
            vote: vote(),
            approvers: None,
            unverified: None,
            grant_for: None,
        };
        let voted = self.claim_with(replica, |ledger, tx, token| ledger.approve(tx, &ballot, token));
        if let Some(Voted::Approved(..)) = voted.real() {
            self.note_decision(&ballot.waiting, true);
        }
        match voted.known() {
            Some(Voted::Approved(Some(claim), _)) => self.start_attempt(replica, &claim, None),
            Some(Voted::Reopened(_)) => self.count("approvals reopened"),
            Some(Voted::Outdated) => self.read_policy(replica),
            _ => {}
        }
    }

    fn deny(&mut self, replica: usize, waiting: &WaitingCall) {
        let denied = self
            .transact(replica, Need::Sync, |ledger, tx| ledger.deny(tx, &waiting.request.handle, &vote()));
        if let Some(Ok(_)) = denied.real() {
            self.note_decision(waiting, false);
            self.note_end(&waiting.call.id);
        }
    }

    /// They look in the backend, and say that an attempt was not done if none of that call can still arrive. It says whether they have.
    fn settle_outcome(&mut self, replica: usize, waiting: &WaitingCall) -> bool {
        let call = &waiting.call;
        let mut tasks = self.replicas.iter().flat_map(|replica| &replica.tasks);
        let may_arrive = tasks.any(|task| matches!(task, Task::Run(running, _) if running.id == call.id))
            || self.lent.iter().any(|lent| lent.may_yet_run(call));
        if !waiting.request.is_unknown_outcome() || may_arrive || self.truth.has_had_effect(&call.id) {
            return false;
        }
        let handle = &waiting.request.handle;
        let settled =
            self.transact(replica, Need::Sync, |ledger, tx| ledger.settle(tx, handle, &vote(), false));
        if let Some(Ok(_)) = settled.real() {
            self.count("unknown outcomes settled");
            self.truth.spending.had_no_effect(call);
            self.note_end(&call.id);
        }
        true
    }

    pub(super) fn deny_all(&mut self) {
        for (waiting, _) in self.inspect(|tx| waiting_page(tx, None)).calls {
            self.deny(0, &waiting);
        }
    }

    fn disable(&mut self, replica: usize) {
        let tool = TOOLS[self.random.random_range(0..TOOLS.len())];
        let switch = Switch::configured(tool.into(), Time::UNIX_EPOCH);
        if self.transact(replica, Need::Sync, |_, tx| switchboard::disable(tx, &switch)).known().is_some() {
            self.truth.off.insert(tool);
        }
    }

    fn enable(&mut self, replica: usize) {
        let lift = Lift {
            tools: Selector { tool: "*".into(), tag: None, writes: false },
            principal: None,
            since: None,
        };
        if self
            .transact(replica, Need::Sync, |_, tx| switchboard::enable(tx, &lift, "unix:ann"))
            .real()
            .is_some()
        {
            self.truth.off.clear();
        }
    }

    fn undo(&mut self, replica: usize) {
        let conversation = format!("conversation{}", self.random.random_range(1..5));
        for step in self.inspect(|tx| undo_steps(tx, &conversation)).into_iter().take(2) {
            let claimed = self
                .claim_with(replica, |ledger, tx, token| ledger.claim_undo(tx, &step.id, "unix:ann", token));
            if let Some(UndoClaim::Claimed(claim)) = claimed.known() {
                self.start_attempt(replica, &claim, None);
            }
        }
    }
}
