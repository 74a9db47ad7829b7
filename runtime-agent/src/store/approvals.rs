//! Parking and deciding. A decision, the check of the switch and the intent to run are one transaction,
//! so however many operators approve a handle, one of them gets its claim.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry};

use super::connection::News;
use super::database::Tx;
use super::model::{Approval, Approved, Claim, Intent, Parked, State, Verdict, Vote};
use super::writer::Need;
use super::{Result, Store, StoreError};
use crate::digest;
use crate::policy::{Subject, Switch};

/// How long an unknown outcome waits, and how long a handle can still say who decided it.
const WEEK: Duration = Duration::from_hours(7 * 24);
/// How long a process has to deliver a notice before another may try.
const NOTICE_LEASE: Duration = Duration::from_mins(1);
/// 80 bits: beyond guessing, and short enough to type.
const HANDLE_LENGTH: usize = 16;

/// What a handle or its prefix stands for.
#[derive(Debug)]
pub(crate) enum Lookup {
    Waiting(Parked),
    Over(Approval),
    /// Some of the handles that start this way.
    Several(Vec<String>),
    /// Nothing. These are the handles that wait.
    Missing(Vec<String>),
}

/// Why a decision was not taken.
#[derive(Debug)]
pub(crate) enum Undecided {
    NotWaiting(Lookup),
    Off(Switch),
    /// The vote is counted, now or before, and so many more are needed.
    Short(Box<Parked>, u32),
}

impl Vote {
    /// The operator's name without its kind: a token and an account of one name are one person's.
    fn person(&self) -> Option<&str> {
        Some(self.operator.as_deref()?.split_once(':')?.1)
    }

    /// `entry` with this vote's names on it.
    pub(crate) fn sign(&self, entry: Entry) -> Entry {
        Entry { approver: Some(self.approver.clone()), operator: self.operator.clone(), ..entry }
    }
}

impl Store {
    /// Every request that waits, oldest first.
    pub(crate) async fn waiting_approvals(&self) -> Result<Vec<Approval>> {
        self.reader().run(Need::Read, |tx| tx.waiting_approvals(None, u64::MAX)).await
    }

    pub(crate) async fn waiting_count(&self) -> Result<u64> {
        self.writer.run(Need::Read, |tx| Ok(tx.summary.waiting)).await
    }

    pub(crate) async fn look_up(&self, prefix: &str) -> Result<Lookup> {
        let prefix = prefix.to_ascii_lowercase();
        self.writer.run(Need::Read, move |tx| look_up(tx, &prefix)).await
    }

    /// Counts a vote for a waiting call, and claims it if that makes `needed`. If its tool is off, it stays as it is.
    pub(crate) async fn approve(
        &self,
        handle: String,
        tool: Option<Arc<Subject>>,
        vote: Vote,
        needed: u32,
        by_caller: bool,
    ) -> Result<std::result::Result<Claim, Undecided>> {
        let approve = move |tx: &mut Tx<'_>| {
            let Parked { mut approval, intent } = match look_up(tx, &handle)? {
                Lookup::Waiting(parked) => parked,
                other => return Ok(Err(Undecided::NotWaiting(other))),
            };
            // Undoing is what one does after switching a tool off, so the switch does not hold undo steps.
            if let Some(switch) =
                tool.as_ref().filter(|_| intent.undoes.is_none()).and_then(|tool| tx.holding(tool, &intent))
            {
                return Ok(Err(Undecided::Off(switch)));
            }
            let (id, vote) = (approval.call, Vote { at: tx.now, ..vote.clone() });
            let is_new = !approval.votes.iter().any(|earlier| earlier.person() == vote.person());
            approval.votes.extend(is_new.then(|| vote.clone()));
            if let Some(lacking @ 1..) = needed.checked_sub(approval.votes.len() as u32) {
                if is_new {
                    let entry = vote.sign(intent.entry(Decision::ApprovalCounted));
                    tx.append(&Entry {
                        handle: Some(approval.handle.clone()),
                        note: Some(format!("{} of {needed}", approval.votes.len())),
                        ..entry
                    })?;
                    tx.save_approval(&approval)?;
                }
                return Ok(Err(Undecided::Short(Parked { approval, intent }.into(), lacking)));
            }
            let approved = Approved {
                handle: Some(approval.handle.clone()),
                vote,
                again: approval.outcome_unknown,
                by_caller,
            };
            tx.set_state(id, &intent, &tx.running(Some(approved.clone())))?;
            tx.close_approval(approval, Verdict::Approved { then: None })?;
            tx.register_undo(id, &intent)?;
            let undo_body =
                intent.undoes.map(|step| tx.undo_step(step)).transpose()?.flatten().map(|step| step.body);
            Ok(Ok(tx.claim(id, &intent, Some(approved), undo_body)))
        };
        self.writer.run(Need::Sync, approve).await
    }

    /// Rejects a waiting call, or settles an unknown outcome.
    pub(crate) async fn deny(
        &self,
        handle: String,
        vote: Vote,
    ) -> Result<std::result::Result<Parked, Lookup>> {
        let deny = move |tx: &mut Tx<'_>| {
            let parked = match look_up(tx, &handle)? {
                Lookup::Waiting(parked) => parked,
                other => return Ok(Err(other)),
            };
            let Parked { mut approval, intent } = parked.clone();
            let (handle, was_unknown) = (approval.handle.clone(), approval.outcome_unknown);
            let vote = Vote { at: tx.now, ..vote.clone() };
            let entry = vote.sign(intent.entry(Decision::Rejected));
            tx.append(&Entry { handle: Some(handle.clone()), note: vote.reason.clone(), ..entry })?;
            // A settled call may have had its effect, so it is remembered as long as a result would be.
            let terms = &intent.terms;
            let until = tx.now
                + if was_unknown { terms.window.max(terms.approval_timeout) } else { terms.approval_timeout };
            tx.set_state(
                approval.call,
                &intent,
                &State::Denied { handle, vote: vote.clone(), was_unknown, until },
            )?;
            tx.abandon_undo(approval.call, &intent)?;
            approval.votes.push(vote);
            tx.close_approval(approval, Verdict::Denied)?;
            Ok(Ok(parked))
        };
        self.writer.run(Need::Sync, deny).await
    }

    /// Takes the handles whose notices are due. No other process is given them for a while.
    pub(crate) async fn take_notices(&self, most: u64) -> Result<Vec<String>> {
        if self.writer.run(Need::Read, |tx| tx.notices_due_by(tx.now, 1)).await?.is_empty() {
            return Ok(Vec::new());
        }
        let take = move |tx: &mut Tx<'_>| {
            let lease = |approval| {
                let approval = Approval { notice_due: Some(tx.now + NOTICE_LEASE), ..approval };
                tx.save_approval(&approval)?;
                Ok(approval.handle)
            };
            tx.notices_due_by(tx.now, most)?.into_iter().map(lease).collect()
        };
        self.writer.run(Need::Commit, take).await
    }

    /// Ends a notice, or schedules its next attempt: after 1 s, then twice as long each time up to about 4 min.
    pub(crate) async fn notice_sent(&self, handle: String, delivered: bool) -> Result<()> {
        let note = move |tx: &mut Tx<'_>| {
            let Some(mut approval) = tx.approval(&handle)? else { return Ok(()) };
            approval.notice_due =
                (!delivered).then(|| tx.now + Duration::from_secs(1 << approval.notice_failures.min(8)));
            approval.notice_failures += u32::from(!delivered);
            tx.save_approval(&approval)
        };
        self.writer.run(Need::Commit, note).await
    }
}

fn look_up(tx: &Tx<'_>, prefix: &str) -> Result<Lookup> {
    // Decided handles count too: a prefix typed again from the shell's history must not reach a newer call.
    let mut found = if prefix.is_empty() { Vec::new() } else { tx.approvals_starting(prefix, 5)? };
    let handles = |approvals: Vec<Approval>| approvals.into_iter().map(|it| it.handle).collect();
    if found.len() > 1 {
        return Ok(Lookup::Several(handles(found)));
    }
    Ok(match found.pop() {
        None => Lookup::Missing(handles(tx.waiting_approvals(None, 1000)?)),
        Some(approval) if approval.verdict.is_some() => Lookup::Over(approval),
        Some(approval) if approval.expires_at <= tx.now => {
            Lookup::Over(Approval { verdict: Some(Verdict::Expired { at: approval.expires_at }), ..approval })
        }
        Some(approval) => Lookup::Waiting(with_call(tx, approval)?),
    })
}

fn with_call(tx: &Tx<'_>, approval: Approval) -> Result<Parked> {
    match tx.call(approval.call)? {
        Some(call) => Ok(Parked { approval, intent: call.intent }),
        None => Err(StoreError::Damaged(format!("the call behind {} is missing", approval.handle))),
    }
}

impl Tx<'_> {
    /// Makes the stored call `id` wait under a new handle, and records that.
    pub(super) fn park(
        &mut self,
        id: i64,
        intent: &Intent,
        reason: String,
        outcome_unknown: bool,
    ) -> Result<Approval> {
        let handle = digest::random_id(HANDLE_LENGTH);
        self.set_state(id, intent, &State::Parked { handle: handle.clone() })?;
        for key in [&intent.key].into_iter().chain(&intent.reconnect_key) {
            self.take_key(key, id)?;
        }
        // The reason for an unknown outcome may quote a reply, and the chain holds no data.
        let note = Some(if outcome_unknown { "outcome unknown".into() } else { reason.clone() });
        self.append(&Entry {
            handle: Some(handle.clone()),
            note,
            ..intent.entry(Decision::ApprovalRequired)
        })?;
        let approval = Approval {
            handle,
            call: id,
            tool: intent.tool.clone(),
            principal: intent.caller.principal.clone(),
            reason,
            outcome_unknown,
            replica: self.replica.into(),
            requested_at: self.now,
            expires_at: self.now + if outcome_unknown { WEEK } else { intent.terms.approval_timeout },
            notice_due: intent.terms.approval_endpoint.is_some().then_some(self.now),
            notice_failures: 0,
            votes: Vec::new(),
            verdict: None,
        };
        self.save_approval(&approval)?;
        self.summary.waiting += 1;
        Ok(approval)
    }

    /// Records that nobody decided in time, and forgets the call: the same call may ask again.
    pub(super) fn expire(&mut self, approval: Approval) -> Result<()> {
        let Parked { approval, intent } = with_call(self, approval)?;
        let note = approval.outcome_unknown.then(|| "outcome unknown".into());
        self.append(&Entry {
            handle: Some(approval.handle.clone()),
            note,
            ..intent.entry(Decision::Expired)
        })?;
        self.remove_call(approval.call)?;
        self.abandon_undo(approval.call, &intent)?;
        let at = approval.expires_at;
        self.close_approval(approval, Verdict::Expired { at })
    }

    fn close_approval(&mut self, approval: Approval, verdict: Verdict) -> Result<()> {
        self.summary.waiting = self.summary.waiting.saturating_sub(1);
        self.news = self.news.max(News::Calls);
        let reason = String::new();
        self.save_approval(&Approval {
            verdict: Some(verdict),
            expires_at: self.now + WEEK,
            reason,
            ..approval
        })
    }

    /// Makes notices due that a dead process may have taken and not sent.
    pub(super) fn release_notices(&self) -> Result<()> {
        let taken = self.notices_due_by(self.now + NOTICE_LEASE, self.limits.waiting.min(1000))?;
        taken
            .into_iter()
            .try_for_each(|it| self.save_approval(&Approval { notice_due: Some(self.now), ..it }))
    }
}
