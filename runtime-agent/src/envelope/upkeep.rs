//! The chores that keep calls moving: what dead processes left, and what has expired.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Envelope;
use super::ledger::{is_lease_amiss, is_sweep_due};
use crate::operator::Operator;
use crate::store::StoreError;

/// How long one sweep goes on, so that the other chores get their turn.
const STINT: Duration = Duration::from_millis(500);

impl Envelope {
    /// Ends the claims of dead processes as unknown outcomes, and says how many there were.
    pub(crate) async fn recover(&self) -> Result<usize, StoreError> {
        let (owners, own, now) =
            self.store.read(|tx| Ok((tx.owners()?, Arc::clone(&tx.holder), tx.now))).await?;
        let mut interrupted = 0;
        for owner in owners.into_iter().filter(|owner| *owner.id != *own) {
            if is_lease_amiss(&owner, now) || self.store.has_lost_lock(&owner.id) {
                let (ledger, id) = (Arc::clone(&self.ledger), owner.id.clone());
                interrupted += self.store.sync(move |tx| ledger.recover(tx, &id)).await?;
                self.store.remove_lock(&owner.id);
            }
        }
        Ok(interrupted)
    }

    /// Makes a store from a backup safe to start, and describes the switches for writes that it had.
    pub(crate) async fn doubt_everything(&self, operator: &Operator) -> Result<Vec<String>, StoreError> {
        let (ledger, operator) = (Arc::clone(&self.ledger), operator.to_string());
        let switches = self.store.sync(move |tx| ledger.doubt_everything(tx, &operator)).await?;
        self.recover().await?;
        Ok(switches)
    }

    /// Removes what has expired or was pruned, and says whether that was all of it.
    pub(crate) async fn sweep(&self) -> Result<bool, StoreError> {
        let started = Instant::now();
        // Looking first keeps an idle process from taking the write lock.
        while self.store.read(|tx| is_sweep_due(tx)).await? {
            if started.elapsed() > STINT {
                return Ok(false);
            }
            let ledger = Arc::clone(&self.ledger);
            self.store.commit(move |tx| ledger.sweep(tx)).await?;
        }
        Ok(true)
    }

    /// Syncs everything, as the last thing that a process does.
    pub(crate) async fn sign_off(&self) -> Result<(), StoreError> {
        let ledger = Arc::clone(&self.ledger);
        self.store.sync(move |tx| ledger.sign_off(tx)).await
    }
}
