//! What happens because time has passed, or a process has died. Any process does it for all.

use std::sync::Arc;

use super::{Ledger, Result};
use crate::lifecycle::{Call, Ending, Event, State, Time};
use crate::policy::{grant, switchboard};
use crate::store::{Lock, Owner, Tx};

/// Rows of each kind in one transaction, so that calls get their turn in between.
const CHUNK: u64 = 500;

const DIED: &str = "its process died while it ran";
pub(crate) const LOST_LEASE: &str = "its replica lost its lease while it ran; if that was only paused, a step that it had begun may still take effect";

pub(crate) fn is_sweep_due(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.switches.iter().any(|switch| switch.is_over(tx.now)) || tx.has_expired_rows()?)
}

/// Whether the lease of `owner` has lapsed, or seems to last far too long because the clock was set back.
pub(crate) fn is_lease_amiss(owner: &Owner, now: Time) -> bool {
    owner.lease_expires.is_some_and(|end| end <= now || owner.lease_renewed > Some(now))
}

impl Ledger {
    /// Does some of what [is due](is_sweep_due).
    pub(crate) fn sweep(&self, tx: &mut Tx<'_>) -> Result<()> {
        let due = tx.rows_due(CHUNK)?;
        switchboard::lift_ended(tx)?;
        for row in due {
            if let Some(call) = tx.call_in(row)? {
                self.bring_up_to_date(tx, call)?;
            }
        }
        tx.remove_expired_rows(CHUNK)
    }

    /// Takes over from the owner `id`, which has lost its lock or whose lease [is amiss](is_lease_amiss). It says how many
    /// calls that was running.
    pub(crate) fn recover(&self, tx: &mut Tx<'_>, id: &str) -> Result<usize> {
        tx.lock(|| [Lock::of_process(id)])?;
        let why = match tx.owners()?.into_iter().find(|owner| owner.id == id) {
            Some(Owner { lease_expires: None, .. }) => DIED,
            Some(Owner { lease_expires: Some(end), .. }) if end <= tx.now => LOST_LEASE,
            Some(owner) if is_lease_amiss(&owner, tx.now) => return tx.restart_lease(id).map(|()| 0),
            _ => return Ok(0),
        };
        let running = self.end_sessions(tx, id)?;
        for call in &running {
            let ending = Ending::unknown(&call.intent.tool, why);
            self.apply(tx, call, Event::Ended { attempt: call.attempt, ending: &ending })?;
        }
        tx.free_notices(id)?;
        tx.remove_owner(id)?;
        Ok(running.len())
    }

    /// For a store from a backup. It has forgotten which calls have run since, and which grants were used or revoked.
    ///
    /// It describes the switches for writes that the backup had.
    pub(crate) fn doubt_everything(&self, tx: &mut Tx<'_>, operator: &str) -> Result<Vec<String>> {
        let described = switchboard::stop_writes_after_restore(tx, operator)?;
        grant::revoke(tx, "*", operator)?;
        let mut after = 0;
        // A request that has expired by now may have been approved before that. An undo step that this registers gets a later
        // row, and so its turn.
        while let Some(call) = tx.next_call_not_ended(after)? {
            after = call.id.row;
            self.apply(tx, &call, Event::Restored)?;
        }
        tx.end_all_leases()?;
        Ok(described)
    }

    /// For a process that stops. Calls that still run are left for the next process to find.
    pub(crate) fn sign_off(&self, tx: &mut Tx<'_>) -> Result<()> {
        let holder = Arc::clone(&tx.holder);
        tx.free_notices(&holder)?;
        if self.end_sessions(tx, &holder)?.is_empty() { tx.remove_owner(&holder) } else { Ok(()) }
    }

    /// Ends the sessions of `holder` that have made one call, and returns the calls that it runs.
    fn end_sessions(&self, tx: &mut Tx<'_>, holder: &str) -> Result<Vec<Call>> {
        let is_running = |call: &Call| matches!(call.state, State::Running { .. });
        let (running, answered): (Vec<_>, Vec<_>) =
            tx.calls_held_by(holder)?.into_iter().partition(is_running);
        for call in &answered {
            self.apply(tx, call, Event::SessionEnded)?;
        }
        Ok(running)
    }
}
