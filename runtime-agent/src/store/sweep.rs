//! What happens because time passed. Any process does it for all.

use std::time::{Duration, Instant};

use super::database::Tx;
use super::writer::Need;
use super::{Result, Store};

/// Rows of each kind in one transaction, so that calls get their turn in between.
const CHUNK: u64 = 500;
/// How long one sweep goes on, so that the other chores get theirs.
const STINT: Duration = Duration::from_millis(500);

impl Store {
    /// Removes what has expired or was pruned, and says whether that was all of it.
    pub(crate) async fn sweep(&self) -> Result<bool> {
        let (started, is_due) = (Instant::now(), |tx: &mut Tx<'_>| {
            Ok(tx.switches.iter().any(|switch| switch.is_over(tx.now)) || tx.has_expired_rows()?)
        });
        // Looking first keeps an idle process from taking the write lock.
        while self.writer.run(Need::Read, is_due).await? {
            if started.elapsed() > STINT {
                return Ok(false);
            }
            self.writer.run(Need::Commit, sweep).await?;
        }
        Ok(true)
    }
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
    tx.remove_expired_undo_steps(CHUNK)?;
    tx.remove_expired_conversations(CHUNK)?;
    tx.remove_expired_rate_uses(CHUNK)?;
    tx.remove_pruned_records(4 * CHUNK)
}
