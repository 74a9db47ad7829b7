//! Every legal transition.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry, Outcome};

use super::event::{ApprovalNeed, Ending, EndingKind, Event, FollowUp, Moment, Transition, UndoChange};
use super::intent::{Intent, Repeats, Terms};
use super::keys::Audience;
use super::quorum::Quorum;
use super::state::{
    ApprovalRequest, Call, CallId, Cause, Consent, Ended, HeardBy, Kept, Lease, Recorded, State, TaskOutcome,
    Time, Verdict, Vote,
};
use crate::call::ToolResult;
use crate::effect::Effect;

/// How long an ending that is no longer remembered stays, for the repeats that were waiting while the call ran.
const LINGER: Duration = Duration::from_mins(1);

const RESTORED: &str = "its outcome is unknown: the store was restored from a backup in which it waited, and it may have run since";
const UNDO_RESTORED: &str = "its undo step's outcome is unknown: the store was restored from a backup, and the step may have run since";
const RAN_AT_BACKUP: &str = "the store was restored from a backup that was made while it ran";
const UNUSED: &str = "its outcome is unknown: it has run, and the approval to run it again has expired, was withdrawn or no longer fits";

/// What `event` makes of `call`. Nothing, if it does not apply: it is late, or is about an earlier attempt or request.
pub(crate) fn step(call: &Call, event: Event<'_>, now: Moment<'_>) -> Option<Transition> {
    let mut next =
        Next { call: call.clone(), records: Vec::new(), follow_ups: Vec::new(), task_outcome: None, now };
    let state = match (&call.state, event) {
        (State::Registered { is_held: false }, Event::Made { intent, .. })
            if call.undo.as_ref().is_some_and(|undo| undo.may_have_run) =>
        {
            next.call.intent = intent;
            next.call.undo.as_mut()?.may_have_run = false;
            next.ask(Cause::UnknownOutcome(UNDO_RESTORED.into()), None)
        }
        (State::New | State::Registered { is_held: false }, Event::Made { intent, need, token }) => {
            next.begin(intent, None, need, token)
        }
        (
            State::Paused { consent: Some(Consent { may_be_used_up: true, .. }), .. },
            Event::Made { intent, need, .. },
        ) => {
            next.call.intent = intent;
            next.ask(Cause::UnknownOutcome(RESTORED.into()), objection_of(need))
        }
        (State::Paused { consent, .. }, Event::Made { intent, need, token }) => {
            let is_as_approved =
                intent.definition == call.intent.definition && !intent.passes_more_budgets_than(&call.intent);
            if call.awaits_second_attempt() && !is_as_approved {
                next.call.intent = intent;
                next.doubt_again(objection_of(need))
            } else {
                next.begin(intent, consent.clone().filter(|_| is_as_approved), need, token)
            }
        }

        (State::Waiting(request), Event::Approved { handle, vote, intent, quorum, token })
            if request.handle == handle =>
        {
            next.call.intent = intent;
            next.count(request, vote, quorum, token)?
        }
        (State::Waiting(request), Event::Reopened { handle, vote, intent, cause, detail })
            if request.handle == handle =>
        {
            next.call.intent = intent;
            next.reopen(request, vote, cause, detail)
        }
        (State::Waiting(request), Event::Denied { handle, vote }) if request.handle == handle => {
            next.deny(request, vote)
        }
        (State::Waiting(request), Event::Settled { handle, vote, is_done })
            if request.handle == handle && request.is_unknown_outcome() =>
        {
            let mut ending = Ending::settled(&call.intent.tool, &vote, is_done);
            // Those words are no result that an undo step could use.
            ending.unredacted = Some(String::new());
            next.settle(request, vote, &ending)
        }

        (State::Running { consent, .. }, Event::Ended { attempt, ending }) if attempt == call.attempt => {
            next.end(consent.as_ref(), ending)
        }
        (State::Waiting(request), Event::Ended { attempt, ending })
            if attempt == call.attempt
                && request.is_unknown_outcome()
                && call.intent.terms.elsewhere.is_some() =>
        {
            let vote = next.late_report(ending)?;
            next.settle(request, vote, ending)
        }
        (State::Paused { consent: Some(consent), .. }, Event::Ended { attempt, ending })
            if attempt == call.attempt
                && call.awaits_second_attempt()
                && call.intent.terms.elsewhere.is_some() =>
        {
            let vote = next.late_report(ending)?;
            next.conclude_by(vote, consent.handle.clone(), ending)
        }
        (State::Running { lease, consent }, Event::Renewed { attempt }) if attempt == call.attempt => {
            let lent_until = Some(now.time + call.intent.terms.elsewhere?.lease);
            State::Running { lease: Lease { lent_until, ..lease.clone() }, consent: consent.clone() }
        }
        (State::Running { consent, .. }, Event::Withdrawn { attempt }) if attempt == call.attempt => {
            next.end(consent.as_ref(), &never_started(call))
        }

        (State::Waiting(request), Event::Cancelled) if !request.is_unknown_outcome() => {
            next.task_outcome = Some(TaskOutcome::Cancelled);
            next.drop_request(request, Decision::Withdrawn, Verdict::Withdrawn { at: now.time })
        }
        (State::Running { .. }, Event::Cancelled) if !call.intent.terms.writes => {
            next.task_outcome = Some(TaskOutcome::Cancelled);
            call.state.clone()
        }
        (State::Paused { inner, .. }, Event::Cancelled) => {
            next.task_outcome = Some(TaskOutcome::Cancelled);
            if call.awaits_second_attempt() { next.doubt_again(None) } else { next.pause(inner.clone()) }
        }
        (State::Paused { .. }, Event::NotResumed { attempt, outcome }) if attempt == call.attempt => {
            next.task_outcome = Some(outcome);
            call.state.clone()
        }

        (State::Waiting(request), Event::Restored)
            if call.intent.terms.writes && !request.is_unknown_outcome() =>
        {
            next.close(request, Verdict::Restored { at: now.time });
            next.change_undo_step(UndoChange::Hold);
            next.ask(Cause::UnknownOutcome(RESTORED.into()), None)
        }
        // Its arguments have left the store, so nobody can be asked before it is made again.
        (State::Paused { consent: Some(consent), inner, until }, Event::Restored)
            if call.intent.terms.writes =>
        {
            let consent = Consent { may_be_used_up: true, ..consent.clone() };
            State::Paused { consent: Some(consent), inner: inner.clone(), until: *until }
        }
        (State::Running { consent, .. }, Event::Restored) => {
            next.end(consent.as_ref(), &Ending::unknown(&call.intent.tool, RAN_AT_BACKUP))
        }
        // Most are never asked for, so nobody is troubled before one is.
        (State::Registered { .. }, Event::Restored) => {
            next.call.undo.as_mut()?.may_have_run = true;
            call.state.clone()
        }

        (State::Ended(ended), Event::Answered { attempt, to, is_lone_session })
            if attempt == call.attempt =>
        {
            next.answer(ended, to, is_lone_session)?
        }
        (State::Ended(ended), Event::SessionWentOn) if ended.lone_session.is_some() => {
            State::Ended(Ended { lone_session: None, ..ended.clone() })
        }
        // Some clients open a session for each call, so such a session is no conversation.
        (State::Ended(ended), Event::SessionEnded) if ended.kept == Kept::ForWindow => {
            next.follow_ups.push(FollowUp::ShowTo(Audience::AnySession));
            State::Ended(Ended { lone_session: None, ..ended.clone() })
        }
        (State::Ended(ended), Event::Undone) => {
            State::Ended(Ended { recorded: undone(&call.intent.tool), horizon: None, ..ended.clone() })
        }

        (state, Event::TimePassed { has_inner_call }) if call.due().is_some_and(|due| due <= now.time) => {
            match state {
                State::Waiting(request) => {
                    let at = request.expires.unwrap_or(now.time);
                    next.task_outcome = Some(TaskOutcome::Expired);
                    next.drop_request(request, Decision::Expired, Verdict::Expired { at })
                }
                State::Running { consent, .. } => next.end(consent.as_ref(), &lapsed(call)),
                State::Paused { .. } if call.awaits_second_attempt() => next.doubt_again(None),
                // Its tasks last as long as the call inside it. Its own approval does not.
                State::Paused { inner, .. } if has_inner_call && call.has_tasks => {
                    let until = now.time + call.intent.terms.approval_timeout;
                    State::Paused { consent: None, inner: inner.clone(), until }
                }
                State::Paused { consent, inner, .. } => {
                    next.task_outcome = Some(TaskOutcome::Abandoned);
                    if consent.is_some() || has_inner_call {
                        next.pause(inner.clone())
                    } else {
                        State::Forgotten
                    }
                }
                _ => State::Forgotten,
            }
        }

        (State::New | State::Registered { .. }, Event::OriginalChanged { change, until }) => {
            next.follow_original(change, until)?
        }
        (State::Registered { .. }, Event::Completed) => State::Forgotten,

        _ => return None,
    };
    next.end_tasks(&state);
    let Next { call, records, follow_ups, .. } = next;
    Some(Transition { call: Call { state, ..call }, records, follow_ups })
}

/// What the guards say, for a call that waits for another cause too.
fn objection_of(need: ApprovalNeed) -> Option<String> {
    match need {
        ApprovalNeed::Ask(Cause::Guard(reason), Some(detail)) => Some(format!("also, {reason}: {detail}")),
        ApprovalNeed::Ask(Cause::Guard(reason), None) => Some(format!("also, {reason}")),
        _ => None,
    }
}

/// A transition in the making. Each method returns the call's next state.
struct Next<'a> {
    call: Call,
    records: Vec<Entry>,
    follow_ups: Vec<FollowUp>,
    /// Set if this ends the call's tasks with something other than what it records.
    task_outcome: Option<TaskOutcome>,
    now: Moment<'a>,
}

impl Next<'_> {
    /// Whoever sets an attempt off is its maker, and is who it must be answered to.
    fn begin(
        &mut self,
        intent: Arc<Intent>,
        consent: Option<Consent>,
        need: ApprovalNeed,
        token: u64,
    ) -> State {
        self.call.intent = intent;
        match need {
            _ if consent.is_some() => self.run(consent, token),
            ApprovalNeed::None => self.run(None, token),
            ApprovalNeed::Vouched(approver) => {
                self.run(Some(Consent::new(None, self.vote_of(approver))), token)
            }
            ApprovalNeed::AskedByCaller { user, question } => {
                let consent = Consent { question: Some(question), ..Consent::new(None, self.vote_of(user)) };
                self.run(Some(consent), token)
            }
            ApprovalNeed::Ask(cause, detail) => self.ask(cause, detail),
        }
    }

    /// The approval of a second attempt has gone unused, and the first may still have had its effect.
    fn doubt_again(&mut self, detail: Option<String>) -> State {
        self.ask(Cause::UnknownOutcome(UNUSED.into()), detail)
    }

    /// For someone whom only the caller knows.
    fn vote_of(&self, approver: String) -> Vote {
        let operator = self.call.intent.caller.operator.clone();
        Vote { approver, operator, known_as: None, reason: None, at: self.now.time }
    }

    fn run(&mut self, consent: Option<Consent>, token: u64) -> State {
        self.call.attempt += 1;
        self.change_undo_step(UndoChange::Hold);
        let lent_until = self.terms().elsewhere.map(|elsewhere| self.now.time + elsewhere.lease);
        let lease = Lease { holder: Arc::clone(self.now.holder), token, since: self.now.time, lent_until };
        State::Running { lease, consent }
    }

    fn ask(&mut self, cause: Cause, detail: Option<String>) -> State {
        let is_unknown = matches!(cause, Cause::UnknownOutcome(_));
        let request = ApprovalRequest {
            handle: self.now.handle.into(),
            cause,
            detail,
            replica: self.now.replica.into(),
            since: self.now.time,
            // If an unknown outcome expired, a retry would be a second run that nobody has decided on.
            expires: (!is_unknown).then(|| self.now.time + self.terms().approval_timeout),
            votes: Vec::new(),
        };
        // The reason for an unknown outcome may quote a reply, and the chain holds no data.
        let note = if is_unknown { "outcome unknown" } else { request.reason() };
        self.records
            .push(Entry { note: Some(note.into()), ..self.entry(&request, Decision::ApprovalRequired) });
        State::Waiting(request.into())
    }

    fn count(&mut self, request: &ApprovalRequest, vote: Vote, quorum: &Quorum, token: u64) -> Option<State> {
        let mut votes = request.votes.clone();
        let is_new = !votes.iter().any(|earlier| earlier.person() == vote.person());
        votes.extend(is_new.then(|| vote.clone()));
        let lacking = quorum.lacking(&votes);
        if !lacking.is_empty() {
            let needed = votes.len() + lacking.size() as usize;
            let entry = vote.sign(self.entry(request, Decision::ApprovalCounted));
            self.records.push(Entry { note: Some(format!("{} of {needed}", votes.len())), ..entry });
            return is_new.then(|| State::Waiting(ApprovalRequest { votes, ..request.clone() }.into()));
        }
        let earlier_effect = if request.is_unknown_outcome() { Effect::Unknown } else { Effect::None };
        let consent = Consent { earlier_effect, ..Consent::new(Some(request.handle.clone()), vote.clone()) };
        if self.terms().elsewhere.is_none() {
            self.close(request, Verdict::Approved { vote, then: None });
            return Some(self.run(Some(consent), token));
        }
        self.records
            .push(Entry { note: vote.reason.clone(), ..vote.sign(self.entry(request, Decision::Approved)) });
        self.close(request, Verdict::Approved { vote, then: Some("its caller may run it".into()) });
        let until = self.now.time + self.terms().approval_timeout;
        Some(State::Paused { consent: Some(consent), inner: None, until })
    }

    /// Under a new handle, so that no approval that was meant for the old reasons decides it.
    fn reopen(
        &mut self,
        request: &ApprovalRequest,
        vote: Vote,
        cause: Cause,
        detail: Option<String>,
    ) -> State {
        let then = format!("it would now pass a budget, and waits again as {}", self.now.handle);
        self.records.push(Entry {
            note: Some(then.clone()),
            ..vote.sign(self.entry(request, Decision::ApprovalCounted))
        });
        self.close(request, Verdict::Approved { vote, then: Some(then) });
        self.ask(cause, detail)
    }

    fn deny(&mut self, request: &ApprovalRequest, vote: Vote) -> State {
        let was_unknown = request.is_unknown_outcome();
        let entry = vote.sign(self.entry(request, Decision::Rejected));
        self.records.push(Entry { note: vote.reason.clone(), ..entry });
        self.close(request, Verdict::Denied { vote: vote.clone(), was_unknown });
        if self.call.undo.is_some() {
            // An undo step that may have run is never tried again.
            return State::Forgotten;
        }
        if let Cause::StaleRecord(ended) = &request.cause {
            return self.remember(ended.recorded.clone(), ended.kept.clone(), HeardBy::Nobody);
        }

        let mut lasts = self.terms().approval_timeout;
        if was_unknown {
            // It may have had its effect, so it is remembered as long as a result would be, and can be undone.
            lasts = lasts.max(self.terms().window);
            self.change_undo_step(UndoChange::Release(None));
        }
        if self.call.intent.caller.conversation.is_none() {
            // Reconnecting is no way around a denial.
            self.follow_ups.push(FollowUp::ShowTo(Audience::AnySession));
        }
        State::Ended(Ended {
            recorded: Recorded::Denial { handle: request.handle.clone(), vote: vote.into(), was_unknown },
            kept: Kept::ForWindow,
            heard_by: HeardBy::Nobody,
            horizon: None,
            lone_session: None,
            until: self.now.time + lasts,
        })
    }

    fn settle(&mut self, request: &ApprovalRequest, vote: Vote, ending: &Ending) -> State {
        self.close(request, Verdict::Settled { vote: vote.clone(), is_done: !ending.has_no_effect() });
        self.conclude_by(vote, Some(request.handle.clone()), ending)
    }

    /// The attempt ends as if it had said so itself.
    fn conclude_by(&mut self, vote: Vote, handle: Option<String>, ending: &Ending) -> State {
        let entry = vote.sign(Entry { handle: handle.clone(), ..self.call.entry(Decision::Settled) });
        self.records.push(ending.entry(Entry { note: vote.reason.clone(), ..entry }));
        self.conclude(Some(&Consent::new(handle, vote)), ending)
    }

    /// A caller that was only late knows better than any operator. Nothing, if its report leaves the doubt.
    fn late_report(&self, ending: &Ending) -> Option<Vote> {
        // That a second attempt has failed says nothing of the first.
        let is_conclusive = match ending.kind {
            EndingKind::Done => true,
            EndingKind::Failed { .. } => self.call.attempt == 1,
            _ => false,
        };
        is_conclusive.then(|| self.vote_of("its caller".into()))
    }

    /// For a request that nobody has decided.
    fn drop_request(&mut self, request: &ApprovalRequest, decision: Decision, verdict: Verdict) -> State {
        self.records.push(self.entry(request, decision));
        self.close(request, verdict);
        match &request.cause {
            // Nobody has said that the repeat is meant, so the next one asks again.
            Cause::StaleRecord(ended) => State::Ended(Ended { lone_session: None, ..ended.clone() }),
            _ => State::Forgotten,
        }
    }

    fn end(&mut self, consent: Option<&Consent>, ending: &Ending) -> State {
        if self.terms().audit || consent.is_some() || ending.outcome == Outcome::Unknown {
            let is_unanswered = matches!(ending.kind, EndingKind::Unreported)
                && consent.is_some_and(|consent| consent.question.is_some());
            let entry = if is_unanswered {
                self.call.entry(Decision::ApprovalRequired)
            } else {
                self.call.attempt_entry()
            };
            self.records.push(ending.entry(entry));
        }
        let state = match &ending.kind {
            EndingKind::Unreported => {
                self.change_undo_step(UndoChange::Drop);
                State::Forgotten
            }
            EndingKind::Unknown { cause } if self.terms().parks_unknown() => {
                let whose = if self.call.undo.is_some() { "its undo step's" } else { "its" };
                self.ask(Cause::UnknownOutcome(format!("{whose} outcome is unknown: {cause}")), None)
            }
            _ => self.conclude(consent, ending),
        };
        if let Some(handle) = consent.and_then(|consent| consent.handle.clone()) {
            self.follow_ups.push(FollowUp::ReportRun { handle, then: describe(&state, ending) });
        }
        state
    }

    /// For an attempt that needs no person to settle it.
    fn conclude(&mut self, consent: Option<&Consent>, ending: &Ending) -> State {
        if ending.has_no_effect() {
            self.follow_ups.push(FollowUp::GiveBack);
        }
        match &self.call.undo {
            Some(undo) if ending.outcome == Outcome::Completed => {
                self.follow_ups.push(FollowUp::MarkUndone(undo.of));
                return State::Forgotten;
            }
            Some(_) => return State::Registered { is_held: false },
            None => {}
        }
        // Whoever made a call that waited was not there when it ran, and must still learn how it ended.
        let has_waited = consent.is_some_and(|consent| consent.handle.is_some());
        let heard_by = if has_waited { HeardBy::Approver } else { HeardBy::Nobody };
        // If a second attempt fails, the first may still have had its effect.
        let ran_before = consent.is_some_and(|consent| consent.earlier_effect != Effect::None);
        let recorded = Recorded::Result(Arc::clone(&ending.result));

        let result = || ending.unredacted.as_ref().unwrap_or(&ending.result.text).clone();
        self.change_undo_step(if ending.has_no_effect() && !ran_before {
            UndoChange::Drop
        } else {
            UndoChange::Release((ending.outcome == Outcome::Completed && self.has_undo_step()).then(result))
        });

        let is_suspended = matches!(ending.kind, EndingKind::Suspended { .. });
        self.task_outcome = (!is_suspended).then(|| TaskOutcome::Recorded(recorded.clone()));
        let kept = match (&ending.kind, self.terms().repeats) {
            (EndingKind::Suspended { inner }, _) if has_waited || self.call.has_tasks => {
                self.follow_ups.extend(self.call.has_tasks.then_some(FollowUp::StayInSight));
                let until = self.now.time + self.terms().approval_timeout;
                return State::Paused { consent: consent.cloned(), inner: inner.clone(), until };
            }
            (EndingKind::Failed { inner }, _) if has_waited && !ran_before => {
                Kept::AsFailure { inner: inner.clone() }
            }
            (EndingKind::Failed { inner } | EndingKind::Suspended { inner }, _) if !ran_before => {
                return self.pause(inner.clone());
            }
            (EndingKind::Unknown { .. }, _) | (_, Repeats::Allowed) if !has_waited => {
                return State::Forgotten;
            }
            (EndingKind::Unknown { .. }, _) | (_, Repeats::Allowed | Repeats::UntilAnswered) => {
                Kept::UntilAnswered
            }
            (_, Repeats::Remembered) => Kept::ForWindow,
        };
        self.remember(recorded, kept, heard_by)
    }

    fn remember(&self, recorded: Recorded, kept: Kept, heard_by: HeardBy) -> State {
        // With a key, the caller says which calls are one.
        let can_go_stale = self.call.intent.key.is_none() && !matches!(kept, Kept::AsFailure { .. });
        let horizon = can_go_stale.then_some(self.now.last_row);
        let until = self.now.time + self.terms().window;
        State::Ended(Ended { recorded, kept, heard_by, horizon, lone_session: None, until })
    }

    /// Lets a retry run. A call with a key is known by that, and one that may be repeated need not be known.
    fn pause(&self, inner: Option<CallId>) -> State {
        let terms = self.terms();
        if self.call.intent.key.is_some() || terms.repeats == Repeats::Allowed {
            return State::Forgotten;
        }
        State::Paused {
            consent: None,
            inner,
            until: self.now.time + terms.window.max(terms.approval_timeout),
        }
    }

    fn answer(&mut self, ended: &Ended, to: Audience, is_lone_session: bool) -> Option<State> {
        let is_maker = self.call.intent.key.is_some() || to == Audience::of(&self.call.intent.caller);
        let heard_by = ended.heard_by.max(if is_maker { HeardBy::Maker } else { HeardBy::Another });
        let mut next = Ended { heard_by, ..ended.clone() };
        match &ended.kept {
            Kept::ForWindow => {
                next.lone_session =
                    is_lone_session.then(|| Arc::clone(self.now.holder)).or(next.lone_session);
                self.follow_ups.extend((!is_maker).then_some(FollowUp::ShowTo(to)));
                return Some(State::Ended(next));
            }
            Kept::AsFailure { inner } => return Some(self.pause(inner.clone())),
            Kept::UntilAnswered if is_maker => next.until = ended.until.min(self.now.time + LINGER),
            Kept::UntilAnswered => {}
        }
        (heard_by != ended.heard_by).then_some(State::Ended(next))
    }

    fn follow_original(&mut self, change: UndoChange, until: Time) -> Option<State> {
        let undo = self.call.undo.as_mut()?;
        undo.until = until;
        Some(match change {
            UndoChange::Hold => {
                undo.since = self.now.time;
                State::Registered { is_held: true }
            }
            UndoChange::Release(result) => {
                undo.body = result.unwrap_or_default();
                State::Registered { is_held: false }
            }
            UndoChange::Drop => State::Forgotten,
        })
    }

    fn end_tasks(&mut self, state: &State) {
        let recorded = || match state {
            State::Ended(ended) => Some(TaskOutcome::Recorded(ended.recorded.clone())),
            _ => None,
        };
        if self.call.has_tasks
            && let Some(outcome) = self.task_outcome.take().or_else(recorded)
        {
            self.call.has_tasks = false;
            self.follow_ups.push(FollowUp::EndTasks(outcome));
        }
    }

    fn change_undo_step(&mut self, change: UndoChange) {
        if self.has_undo_step() {
            self.follow_ups.push(FollowUp::ChangeUndoStep(change));
        }
    }

    fn has_undo_step(&self) -> bool {
        let Call { intent, undo, .. } = &self.call;
        intent.terms.compensation.is_some() && intent.caller.conversation_id().is_some() && undo.is_none()
    }

    fn close(&mut self, request: &ApprovalRequest, verdict: Verdict) {
        self.follow_ups.push(FollowUp::CloseRequest { handle: request.handle.clone(), verdict });
    }

    fn entry(&self, request: &ApprovalRequest, decision: Decision) -> Entry {
        Entry { handle: Some(request.handle.clone()), ..self.call.entry(decision) }
    }

    fn terms(&self) -> &Terms {
        &self.call.intent.terms
    }
}

fn never_started(call: &Call) -> Ending {
    let tool = &call.intent.tool;
    if call.consent().is_some_and(|consent| consent.earlier_effect != Effect::None) {
        return Ending::unknown(tool, "it was not run again, because the store was lost at that moment");
    }
    let why = "the store was lost as it was about to start";
    let result = ToolResult::error(format!("This call of {tool} did not run: {why}. Make it again."));
    Ending::new(EndingKind::Failed { inner: None }, Outcome::Error, result).noting(why)
}

fn lapsed(call: &Call) -> Ending {
    if call.intent.terms.may_go_unreported() {
        Ending::unreported()
    } else {
        Ending::unknown(&call.intent.tool, "its caller fell silent while it ran")
    }
}

fn undone(tool: &str) -> Recorded {
    let text =
        format!("This call of {tool} was made before and has since been undone. It was not run again.");
    Recorded::Result(ToolResult::error(text).into())
}

/// What became of an approved run, for whoever decides on its handle too late.
fn describe(state: &State, ending: &Ending) -> String {
    match state {
        State::Waiting(request) => {
            format!("its outcome is unknown, and it waits again as {}", request.handle)
        }
        State::Paused { .. } => "it waits for an answer, and goes on when its caller repeats it".into(),
        _ if matches!(ending.kind, EndingKind::Unreported) => "its client reported no ending".into(),
        _ if ending.outcome == Outcome::Completed => "it completed".into(),
        _ => "it failed".into(),
    }
}
