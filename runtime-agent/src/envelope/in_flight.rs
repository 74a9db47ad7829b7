//! The calls that run in this process: who they are, and how an operator stops them.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use cameleer_control_proto::reply::RunningRow;
use chrono::{DateTime, Utc};
use tokio::task::{AbortHandle, Id};

use crate::catalog::{CallContext, Cut};
use crate::host::AiRegistry;
use crate::lock;
use crate::store::StoreError;

/// A call without a claim is told to the other processes once it has run for this long.
const NOTABLE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct InFlight(Mutex<HashMap<Id, (CallContext, AbortHandle)>>);

/// A call's place in the list, until this is dropped.
pub(crate) struct Listed<'a>(&'a InFlight, Id);

impl InFlight {
    pub(crate) fn add(&self, context: &CallContext, work: AbortHandle) -> Listed<'_> {
        let id = work.id();
        lock(&self.0).insert(id, (context.clone(), work));
        Listed(self, id)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}

impl AiRegistry {
    /// The calls that run in any process of the integration, oldest first.
    pub(crate) async fn running_calls(&self) -> Result<Vec<RunningRow>, StoreError> {
        let mut calls = self.0.store.running(self.name()).await?;
        calls.extend(self.running_here(|call| !call.is_claimed()));
        calls.sort_by_key(|call| call.started_at);
        Ok(calls)
    }

    pub(crate) fn running_here(&self, wanted: impl Fn(&CallContext) -> bool) -> Vec<RunningRow> {
        let row =
            |call: &CallContext| call.intent().running_row(self.name(), self.0.store.replica(), call.since());
        lock(&self.0.in_flight.0)
            .values()
            .map(|(call, _)| call)
            .filter(|call| wanted(call))
            .map(row)
            .collect()
    }

    /// Tells the other processes of the calls that the store does not know, unless that is what they were `told`.
    pub(crate) async fn tell_reading(&self, told: &mut Vec<RunningRow>) -> Result<(), StoreError> {
        let cutoff: DateTime<Utc> = self.0.config.clock.now() - NOTABLE;
        let reading = self.running_here(|call| !call.is_claimed() && call.since() <= cutoff);
        if reading != *told {
            self.0.store.tell_reading(reading.clone()).await?;
            *told = reading;
        }
        Ok(())
    }

    /// Stops the calls of this process that a switch with `--cancel` holds. Undo steps go on.
    pub(crate) fn cancel_held_calls(&self) {
        let (switches, now) = (self.0.switchboard.find(|switch| switch.cancels), self.0.config.clock.now());
        for (call, work) in lock(&self.0.in_flight.0).values().filter(|_| !switches.is_empty()) {
            let intent = call.intent();
            let tool = self
                .tool(&intent.tool)
                .map_or_else(|| intent.subject().into(), |tool| std::sync::Arc::clone(&tool.subject));
            if intent.undoes.is_none()
                && switches.iter().any(|switch| switch.holds(&tool, Some(&intent.caller.principal), now))
            {
                call.cancel(Cut::Operator);
                work.abort();
            }
        }
    }
}
