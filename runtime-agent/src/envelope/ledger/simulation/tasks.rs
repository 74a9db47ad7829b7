//! Clients that open tasks on stored calls, ask after them, and cancel them.

use rand::RngExt;

use super::world::World;
use crate::envelope::ledger::{Standing, standing};
use crate::lifecycle::TaskOutcome;
use crate::store::Need;

/// A task whose client has its id.
pub(super) struct FollowedTask {
    id: String,
    principal: String,
    /// How it was first seen to have ended, unless time alone did that.
    outcome: Option<String>,
}

impl World {
    pub(super) fn use_a_task(&mut self, replica: usize) {
        let count = self.truth.tasks.len();
        if count == 0 || self.random.random_bool(0.4) {
            return self.open_a_task(replica);
        }
        let index = self.random.random_range(count.saturating_sub(4)..count);
        let FollowedTask { id, principal, .. } = &self.truth.tasks[index];
        let (id, principal) = (id.clone(), principal.clone());
        if self.random.random_bool(0.3) {
            self.transact(replica, Need::Sync, |ledger, tx| ledger.cancel_task(tx, &id, &principal));
        }
        // An open task whose call is missing fails this.
        let Some((_, Standing::Over(outcome, _))) = self.inspect(|tx| standing(tx, &id, &principal)) else {
            return;
        };
        self.count(if matches!(outcome, TaskOutcome::Cancelled) { "tasks cancelled" } else { "tasks ended" });
        // An expiry is not synced, and a clock that is set back can let a person decide after all.
        if !matches!(outcome, TaskOutcome::Expired | TaskOutcome::Abandoned) {
            let outcome = format!("{outcome:?}");
            assert_eq!(
                self.truth.tasks[index].outcome.get_or_insert(outcome.clone()),
                &outcome,
                "task {id} has changed"
            );
        }
    }

    fn open_a_task(&mut self, replica: usize) {
        let row =
            self.disk.number("SELECT max(id) FROM calls WHERE undoes IS NULL AND arguments IS NOT NULL");
        let Some(call) = self.inspect(|tx| tx.call_in(row)) else { return };
        let opened = self.transact(replica, Need::Sync, |ledger, tx| ledger.open_task(tx, &call.id, None));
        let principal = call.intent.caller.principal.clone();
        self.truth.tasks.extend(opened.known().flatten().map(|id| FollowedTask {
            id,
            principal,
            outcome: None,
        }));
    }
}
