//! What happens because time passed or a process died. Any process does it for all.

use std::time::Duration;

use super::model::{State, StoredCall};
use super::{Claim, Ending, Need, Result, Store, Tx, claims};

/// Rows of each kind in one transaction, so that calls get their turn in between.
const CHUNK: u64 = 500;
/// How long before its last answer a dead process may have had others still on their way out.
const IN_TRANSIT: Duration = Duration::from_secs(5);

impl Store {
    /// Ends the claims of dead processes as unknown outcomes, and says how many there were.
    pub(crate) async fn recover(&self) -> Result<usize> {
        let mut interrupted = 0;
        for owner in self.writer.run(Need::Read, |tx| tx.owners()).await? {
            if self.owner.has_outlived(&owner) {
                let dead = owner.clone();
                interrupted += self.writer.run(Need::Sync, move |tx| recover(tx, &dead)).await?;
                self.owner.remove_lock_of(&owner);
            }
        }
        Ok(interrupted)
    }

    /// Removes everything whose time is up.
    pub(crate) async fn sweep(&self) -> Result<()> {
        // Looking first keeps an idle process from taking the write lock.
        while self.writer.run(Need::Read, |tx| is_due(tx)).await? {
            self.writer.run(Need::Commit, sweep).await?;
        }
        Ok(())
    }
}

fn recover(tx: &mut Tx<'_>, dead: &str) -> Result<usize> {
    if !tx.owners()?.iter().any(|owner| owner == dead) {
        return Ok(0);
    }
    // Its sessions died with it, and nobody knows which of its last answers arrived. A caller that
    // reconnects and asks again must find them.
    let answered = tx.last_session_calls(dead, tx.limits.calls_in_flight)?;
    let ended_at = |call: &StoredCall| if let State::Ended { at, .. } = call.state { Some(at) } else { None };
    let cutoff = answered.iter().filter_map(ended_at).max().map(|last| last - IN_TRANSIT);
    for call in answered.iter().filter(|call| ended_at(call) >= cutoff) {
        call.intent.reconnect_key.iter().try_for_each(|key| tx.add_key(key, call.id))?;
    }
    let running = tx.running_calls(dead)?;
    for StoredCall { id, intent, state } in running.iter().cloned() {
        let approved = if let State::Running { approved, .. } = state { approved } else { None };
        let ending = Ending::unknown(&intent.tool, "its process died while it ran");
        claims::end(tx, &Claim { id, intent, approved, undo_body: None }, &ending)?;
    }
    tx.release_notices()?;
    tx.remove_owner(dead)?;
    Ok(running.len())
}

fn is_due(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.switches.iter().any(|switch| switch.is_over(tx.now))
        || !tx.expired_approvals(1)?.is_empty()
        || !tx.expired_calls(1)?.is_empty()
        || !tx.expired_undo_steps(1)?.is_empty()
        || !tx.expired_conversations(1)?.is_empty()
        || !tx.expired_rate_uses(1)?.is_empty())
}

fn sweep(tx: &mut Tx<'_>) -> Result<()> {
    tx.lift_ended_switches()?;
    for approval in tx.expired_approvals(CHUNK)? {
        match approval.verdict {
            None => tx.expire(approval)?,
            Some(_) => tx.remove_approval(&approval.handle)?,
        }
    }
    tx.expired_calls(CHUNK)?.into_iter().try_for_each(|id| tx.remove_call(id))?;
    tx.expired_undo_steps(CHUNK)?.into_iter().try_for_each(|id| tx.remove_undo_step(id))?;
    tx.expired_conversations(CHUNK)?.iter().try_for_each(|key| tx.remove_conversation(key))?;
    tx.expired_rate_uses(CHUNK)?.into_iter().try_for_each(|id| tx.remove_rate_use(id))
}
