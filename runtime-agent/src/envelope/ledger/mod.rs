//! The operations that change calls, each whole within one transaction.
//!
//! An operation finds the call that an event is about, has [`step`] decide what becomes of it, and writes that down
//! together with its records. It reads no clock and no randomness but its transaction's, so the simulator drives these very
//! functions. No decision rests on what one process holds in memory, so processes can share a store.

mod admit;
mod arrival;
mod attempt;
mod decide;
mod find;
mod listing;
#[cfg(test)]
mod simulation;
mod task;
mod undo;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use self::admit::Admitted;
pub(crate) use self::arrival::Arrival;
pub(crate) use self::decide::{Ballot, NotWaiting, Voted, WaitingCall, look_up, look_up_whole};
pub(crate) use self::find::Earlier;
pub(crate) use self::listing::{WaitingBrief, waiting_in_brief, waiting_page};
pub(crate) use self::task::{Standing, standing};
pub(crate) use self::undo::{UndoClaim, undo_steps};
pub(crate) use self::upkeep::{LOST_LEASE, is_lease_amiss, is_sweep_due};
use crate::call::Arguments;
use crate::digest::Digests;
use crate::lifecycle::{
    Audience, Call, Event, FollowUp, Keyring, Moment, State, Transition, Verdict, Write, step,
};
use crate::limits::Limits;
use crate::policy::{Spend, Switchboard};
use crate::store::{Lock, StoreError, Tx, Wants};

/// 80 bits: beyond guessing, and short enough to type.
const HANDLE_LENGTH: usize = 16;
/// How long a handle can still say who decided it.
const VERDICT_KEPT: Duration = Duration::from_hours(7 * 24);

type Result<T> = std::result::Result<T, StoreError>;

/// What the operations need besides their transaction.
pub(crate) struct Ledger {
    digests: Digests,
    limits: Limits,
    switchboard: Arc<Switchboard>,
    last_token: AtomicU64,
}

/// The right to run one attempt. Only the transaction that has set a call running makes one.
#[derive(Debug, Clone)]
pub(crate) struct Claim {
    call: Call,
    arguments: Arc<Arguments>,
}

impl Claim {
    pub(crate) fn call(&self) -> &Call {
        &self.call
    }

    pub(crate) fn into_parts(self) -> (Call, Arc<Arguments>) {
        (self.call, self.arguments)
    }
}

impl Ledger {
    pub(crate) fn new(digests: Digests, limits: Limits, switchboard: Arc<Switchboard>) -> Self {
        Self { digests, limits, switchboard, last_token: AtomicU64::new(0) }
    }

    /// A number for the lease that an operation may take.
    pub(crate) fn token(&self) -> u64 {
        self.last_token.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// What an operation on `call` needs, which may then be shown `to` someone.
    pub(crate) fn wants(&self, call: &Call, to: Option<&Audience>) -> Wants {
        let intent = &call.intent;
        let key = |to| Keyring::of(&self.digests, intent).arguments(&intent.arguments_digest, to).to_string();
        let keys = Vec::from_iter(to.filter(|_| intent.key.is_none()).map(key));
        Wants { locks: vec![Lock::of_call(intent)], keys, rows: vec![call.id.row] }
    }

    /// Lets `event` happen to a stored call, and returns what has become of it. Nothing, if it did not apply.
    fn apply(&self, tx: &mut Tx<'_>, call: &Call, event: Event<'_>) -> Result<Option<Call>> {
        next(tx, call, event).map(|transition| self.save(tx, call, transition, None)).transpose()
    }

    /// `arguments` are for a call that has none in the store.
    fn save(
        &self,
        tx: &mut Tx<'_>,
        before: &Call,
        transition: Transition,
        arguments: Option<&str>,
    ) -> Result<Call> {
        let Transition { call, records, follow_ups } = transition;
        match (&before.state, &call.state) {
            (State::New, _) => tx.insert_call(&call, arguments.unwrap_or_default())?,
            (_, State::Forgotten) => tx.remove_call(before)?,
            _ => tx.update_call(before, &call, arguments)?,
        }
        match (before.request(), call.request()) {
            (Some(old), Some(counted)) if old.handle == counted.handle => tx.set_votes(counted)?,
            (_, Some(new)) => tx.open_request(&call, new)?,
            (_, None) => {}
        }
        records.iter().for_each(|record| tx.append(record));
        follow_ups.into_iter().try_for_each(|follow_up| self.follow_up(tx, &call, follow_up))?;
        Ok(call)
    }

    fn follow_up(&self, tx: &mut Tx<'_>, call: &Call, follow_up: FollowUp) -> Result<()> {
        match follow_up {
            FollowUp::CloseRequest { handle, verdict } => {
                tx.close_request(&handle, &verdict, tx.now + VERDICT_KEPT)
            }
            FollowUp::ReportRun { handle, then } => {
                match tx.request(&handle)?.and_then(|request| request.verdict) {
                    Some(Verdict::Approved { vote, .. }) => {
                        tx.set_verdict(&handle, &Verdict::Approved { vote, then: Some(then) })
                    }
                    _ => Ok(()),
                }
            }
            FollowUp::ShowTo(audience) => self.show_to(tx, call, &audience),
            FollowUp::StayInSight => match &call.intent.key {
                Some(key) => tx.take_key(key.as_ref(), call.id.row),
                None => self.show_to(tx, call, &Audience::of(&call.intent.caller)),
            },
            FollowUp::EndTasks(outcome) => tx.end_tasks(call, &outcome, tx.now + call.intent.terms.window),
            FollowUp::ChangeUndoStep(change) => self.change_undo_step(tx, call, change),
            FollowUp::GiveBack => tx.give_back(call.id.row),
            FollowUp::MarkUndone(row) => match tx.call_in(row)? {
                Some(original) => self.apply(tx, &original, Event::Undone).map(drop),
                None => Ok(()),
            },
        }
    }

    /// A call with a key of its caller's is found by that alone.
    fn show_to(&self, tx: &mut Tx<'_>, call: &Call, audience: &Audience) -> Result<()> {
        if call.intent.key.is_some() {
            return Ok(());
        }
        let key = Keyring::of(&self.digests, &call.intent).arguments(&call.intent.arguments_digest, audience);
        tx.take_key(key.as_ref(), call.id.row)
    }

    /// The call as it is once time has had its way, whether or not the sweep has come by.
    fn bring_up_to_date(&self, tx: &mut Tx<'_>, mut call: Call) -> Result<Option<Call>> {
        while call.due().is_some_and(|due| due <= tx.now) {
            let has_inner_call = match &call.state {
                State::Paused { inner: Some(inner), .. } => tx.call(inner)?.is_some(),
                _ => false,
            };
            let Some(later) = self.apply(tx, &call, Event::TimePassed { has_inner_call })? else { break };
            call = later;
        }
        Ok(Some(call).filter(|call| !matches!(call.state, State::Forgotten)))
    }

    /// Notes that a write has begun to run, which makes the records of other calls in its series stale. A row must just have
    /// been given out, so that it lies beyond their horizons.
    fn note_begun(&self, tx: &mut Tx<'_>, call: &Call) {
        let intent = &call.intent;
        if !intent.terms.writes || call.undo.is_some() {
            return;
        }
        let key = Keyring::of(&self.digests, intent).series(intent.caller.conversation.as_deref());
        let approved_as = call.consent().and_then(|consent| consent.handle.as_ref()).map(|_| call.id.row);
        let write =
            Write { ran: tx.totals.last_id, arguments_digest: intent.arguments_digest.clone(), approved_as };
        // It outlasts every record that ended before it.
        tx.add_write(&key, write, tx.now + intent.terms.window + intent.terms.approval_timeout);
    }
}

/// Takes what the attempt that `call` has just begun costs. What earlier attempts still hold may have been used.
fn take_spends(tx: &mut Tx<'_>, call: &Call, spends: &[Spend]) -> Result<()> {
    if call.attempt > 1 {
        tx.settle_spends(call.id.row)?;
    }
    for Spend { key, amount, until, budget } in spends {
        tx.spend(key, amount, *until, Some(call.id.row))?;
        budget.iter().try_for_each(|budget| tx.name_balance(key, budget, &call.intent.caller.principal))?;
    }
    Ok(())
}

/// What `event` would make of `call` in this transaction.
fn next(tx: &Tx<'_>, call: &Call, event: Event<'_>) -> Option<Transition> {
    let handle = tx.random_id(HANDLE_LENGTH);
    let now = Moment {
        time: tx.now,
        last_row: tx.totals.last_id,
        holder: &tx.holder,
        replica: &tx.process.replica,
        handle: &handle,
    };
    step(call, event, now)
}
