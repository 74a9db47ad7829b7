//! Finds the stored call that an arrival repeats.

use super::arrival::{Arrival, Probe};
use super::{Ledger, Result};
use crate::lifecycle::{Call, CallKey, Ended, Keyring, State, repeat};
use crate::store::Tx;

#[derive(Debug)]
pub(crate) enum Earlier {
    Nothing,
    /// It has the same key, but other arguments.
    Conflict,
    /// It waits, runs or has ended.
    Same(Box<Call>),
    /// They have ended, the first one like this, and other calls may have changed things since.
    Stale(Ended, Vec<Call>),
    Paused(Box<Call>),
}

impl Ledger {
    pub(crate) fn find(&self, tx: &mut Tx<'_>, arrival: &Arrival) -> Result<Earlier> {
        tx.lock(|| arrival.locks())?;
        let mut stale_ending = None;
        let mut stale_calls: Vec<Call> = Vec::new();
        let mut paused = None;
        for probe in &arrival.probes {
            let Some(call) = self.repeated(tx, arrival, probe)? else { continue };
            if !has_same_arguments(&call, arrival) {
                return Ok(Earlier::Conflict);
            }
            if matches!(call.state, State::Paused { .. }) {
                paused.get_or_insert(call);
                continue;
            }
            let Some(ending) = self.stale_ending(tx, arrival, &call)? else {
                return Ok(Earlier::Same(call.into()));
            };
            stale_ending.get_or_insert(ending);
            stale_calls.push(call);
        }
        Ok(match (stale_ending, paused) {
            (Some(ending), _) => Earlier::Stale(ending, stale_calls),
            (None, Some(call)) => Earlier::Paused(call.into()),
            (None, None) => self.twin(tx, arrival)?,
        })
    }

    fn twin(&self, tx: &mut Tx<'_>, arrival: &Arrival) -> Result<Earlier> {
        let Some(key) = &arrival.twin_key else { return Ok(Earlier::Nothing) };
        Ok(match self.under(tx, key)?.filter(|call| repeat::is_twin(call, &arrival.intent.caller)) {
            Some(call @ Call { state: State::Paused { .. }, .. }) => Earlier::Paused(call.into()),
            Some(call) => Earlier::Same(call.into()),
            None => Earlier::Nothing,
        })
    }

    fn under(&self, tx: &mut Tx<'_>, key: &CallKey) -> Result<Option<Call>> {
        let Some(row) = tx.key_holder(key.as_ref())? else { return Ok(None) };
        let Some(call) = tx.call_in(row)? else { return Ok(None) };
        self.bring_up_to_date(tx, call)
    }

    fn repeated(&self, tx: &mut Tx<'_>, arrival: &Arrival, probe: &Probe) -> Result<Option<Call>> {
        let Some(call) = self.under(tx, &probe.key)? else { return Ok(None) };
        let asker = &arrival.intent.caller;
        let maker = &call.intent.caller;
        // 0.1.0 counted a call id in every conversation.
        let is_anothers_id = call.intent.key.is_some()
            && asker.call_id == maker.call_id
            && maker.conversation.as_ref().is_some_and(|named| Some(named) != asker.conversation.as_ref());
        if probe.is_former && (call.intent.key_of_0_1_0.is_none() || is_anothers_id) {
            return Ok(None);
        }
        Ok(repeat::is_repeat(&call, asker, probe.is_shown).then_some(call))
    }

    fn stale_ending(&self, tx: &Tx<'_>, arrival: &Arrival, call: &Call) -> Result<Option<Ended>> {
        if !matches!(call.state, State::Ended(Ended { horizon: Some(_), .. })) {
            return Ok(None);
        }
        let intent = &arrival.intent;
        let series = Keyring::of(&self.digests, intent).series(intent.caller.conversation.as_deref());
        Ok(repeat::stale_ending(call, &tx.series(&series)?).cloned())
    }
}

fn has_same_arguments(call: &Call, arrival: &Arrival) -> bool {
    let stored = &call.intent.arguments_digest;
    *stored == arrival.intent.arguments_digest
        || (call.intent.key_of_0_1_0.is_some() && Some(stored) == arrival.former_digest.as_ref())
}
