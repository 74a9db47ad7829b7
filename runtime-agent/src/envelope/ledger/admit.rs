//! Stores a call before it runs or waits.

use std::sync::Arc;

use super::arrival::Arrival;
use super::find::Earlier;
use super::{Claim, Ledger, Result, next, take_spends};
use crate::lifecycle::{
    ApprovalNeed, Audience, Call, CallKey, Cause, Citation, Event, Intent, Repeats, State,
};
use crate::limits::{LimitMet, Quota, QuotaFull};
use crate::policy::{Assessment, Course, Denial, Ruling, rate_limit};
use crate::store::{Holding, Switch, Tx};

/// What became of a call that came to the store.
#[derive(Debug)]
pub(crate) enum Admitted {
    Off(Switch),
    /// The policy, the grants or its caller's history have changed since it was assessed.
    Outdated,
    Denied(Box<Denial>, Option<Box<Citation>>),
    /// Its key belongs to a call with other arguments.
    Conflict,
    /// It is this call.
    Repeat(Box<Call>),
    Full(LimitMet),
    /// It waits, and that is recorded.
    Waiting(Box<Call>),
    Claimed(Box<Claim>),
    /// It only asked, and nothing is stored.
    NeedNotWait,
}

impl Ledger {
    /// The switches, the policy's revision, the budgets, the grants and the claim are one transaction, so no claim commits
    /// against any of them.
    pub(crate) fn admit(
        &self,
        tx: &mut Tx<'_>,
        arrival: &Arrival,
        assessment: &Assessment,
        token: u64,
    ) -> Result<Admitted> {
        // First, because the record of any refusal cites the assessment.
        if assessment.is_outdated(tx)? {
            return Ok(Admitted::Outdated);
        }
        if let Some(switch) = self.switchboard.holding_in(tx, &arrival.tool, &arrival.intent.caller.principal)
        {
            return Ok(Admitted::Off(switch));
        }
        // A repeat takes nothing, and its caller must learn that the call has run, whatever the policy would say now.
        let (paused, stale, replaced) = match self.find(tx, arrival)? {
            Earlier::Conflict => return Ok(Admitted::Conflict),
            Earlier::Same(call) => return Ok(Admitted::Repeat(call)),
            Earlier::Nothing => (None, None, Vec::new()),
            Earlier::Paused(call) => (Some(*call), None, Vec::new()),
            Earlier::Stale(ending, calls) => (None, Some(ending), calls),
        };
        let Ruling { course, citation, spends } = assessment.ruling(tx)?;
        let need = match (course, stale) {
            (Course::Deny(denial), _) => return Ok(Admitted::Denied(denial, citation)),
            (Course::Ask(it), Some(ending)) => {
                ApprovalNeed::Ask(Cause::StaleRecord(ending), Some(it.in_addition()))
            }
            (Course::Run, Some(ending)) => ApprovalNeed::Ask(Cause::StaleRecord(ending), None),
            (course, None) => assessment.need(&course),
        };

        let intent = &Intent::citing(&arrival.intent, citation);
        let row = tx.next_row();
        let before = paused.unwrap_or_else(|| Call::new(tx.call_id(row), Arc::clone(intent)));
        let made = Event::Made { intent: Arc::clone(intent), need, token };
        let transition = next(tx, &before, made).expect("a call that is new or paused can be made");
        let no_room_to_count =
            rate_limit::limit_met(tx, self.limits.stored_calls).filter(|_| !spends.is_empty());
        if let Some(limit) = self.limit_met(tx, &before, &transition.call)?.or(no_room_to_count) {
            return Ok(Admitted::Full(limit));
        }

        let is_running = transition.call.request().is_none();
        if is_running && arrival.only_asks {
            return Ok(Admitted::NeedNotWait);
        }
        let is_findable = !is_running || intent.terms.repeats != Repeats::Allowed;
        if is_findable {
            self.give_first_key(tx, &before, &arrival.first_key)?;
        }
        if is_running {
            self.note_begun(tx, &transition.call);
            take_spends(tx, &transition.call, &spends)?;
        }
        let call = self.save(tx, &before, transition, Some(&arrival.arguments_json))?;
        if let Some(key) = arrival.twin_key.as_ref().filter(|_| is_findable) {
            tx.take_key(key.as_ref(), call.id.row)?;
        }
        replaced.iter().try_for_each(|stale| self.take_over(tx, &call, stale))?;
        Ok(if is_running {
            Admitted::Claimed(Claim { call, arguments: Arc::clone(&arrival.arguments) }.into())
        } else {
            Admitted::Waiting(call.into())
        })
    }

    /// An older call that has the key stays in sight of the conversation that made it.
    fn give_first_key(&self, tx: &mut Tx<'_>, call: &Call, key: &CallKey) -> Result<()> {
        let key = key.as_ref();
        let holder = tx.key_holder(key)?.filter(|row| *row != call.id.row);
        if let Some(older) = holder.map(|row| tx.call_in(row)).transpose()?.flatten() {
            tx.remove_key(key, older.id.row)?;
            self.show_to(tx, &older, &Audience::of(&older.intent.caller))?;
        }
        match call.state {
            State::New => tx.add_first_key(key, call.id.row),
            _ => tx.take_key(key, call.id.row),
        }
    }

    /// Whoever would have found `stale` finds `call`.
    fn take_over(&self, tx: &mut Tx<'_>, call: &Call, stale: &Call) -> Result<()> {
        tx.keys_of(stale.id.row)?.iter().try_for_each(|key| tx.take_key(key, call.id.row))
    }

    pub(super) fn limit_met(&self, tx: &Tx<'_>, before: &Call, call: &Call) -> Result<Option<LimitMet>> {
        let limits = &self.limits;
        let totals = &tx.totals;
        let principal = &call.intent.caller.principal;
        let met = |limit, of, property, why| Ok(Some(LimitMet { limit, of, property, why }));

        let calls = u64::from(matches!(before.state, State::New));
        let check = |own: Holding| {
            let by_count = Quota::check(limits.stored_calls, totals.calls, own.calls, calls);
            (by_count, Quota::check(limits.stored_bytes, totals.call_bytes, own.bytes, call.bytes()))
        };
        // While there would be room even if all calls were this principal's, its own need not be read.
        if check(Holding { calls: totals.calls, bytes: totals.call_bytes }) != (Ok(()), Ok(())) {
            match check(tx.holding(principal)?) {
                (Err(why), _) => {
                    return met(limits.stored_calls, "stored calls", "camel.ai.max-stored-calls", why);
                }
                (_, Err(why)) => {
                    return met(limits.stored_bytes, "stored bytes", "camel.ai.max-stored-bytes", why);
                }
                _ => {}
            }
        }

        if call.request().is_none() {
            Ok(None)
        } else if tx.count_waiting_for(principal)? >= limits.waiting_per_principal {
            let of = "waiting calls for one principal";
            met(limits.waiting_per_principal, of, "camel.ai.max-waiting-calls", QuotaFull::ForAll)
        } else if totals.waiting >= limits.waiting {
            met(limits.waiting, "waiting calls", "camel.ai.max-waiting-calls-total", QuotaFull::ForAll)
        } else {
            Ok(None)
        }
    }
}
