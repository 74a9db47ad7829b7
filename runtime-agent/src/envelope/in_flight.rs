//! The calls that run in this process: who they are, and how an operator stops them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cameleer_control_proto::reply::RunningRow;
use tokio::task::{AbortHandle, Id};

use super::Envelope;
use crate::catalog::{CallContext, Cut, Run};
use crate::lifecycle::{CALLER, CallId, Intent, State, Time};
use crate::lock;
use crate::policy::Subject;
use crate::store::{StoreError, Switch, Tx};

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

    /// The stored call `id`, if it runs here.
    pub(super) fn find(&self, id: &CallId) -> Option<(CallContext, AbortHandle)> {
        lock(&self.0).values().find(|(call, _)| call.run().call.get() == Some(id)).cloned()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}

impl Envelope {
    /// The calls that run in any process of the integration, oldest first.
    pub(crate) async fn running_calls(&self) -> Result<Vec<RunningRow>, StoreError> {
        let name = self.settings.name.clone();
        let stored = move |tx: &mut Tx<'_>| {
            let mut rows = Vec::new();
            let owners = tx.owners()?;
            let holders = owners.iter().map(|owner| (owner.id.as_str(), owner.replica.as_str()));
            for (holder, replica) in holders.chain([(CALLER, CALLER)]) {
                for call in tx.calls_held_by(holder)? {
                    if let State::Running { lease, .. } = &call.state {
                        rows.push(row(&call.intent, &name, replica, lease.since));
                    }
                }
            }
            rows.extend(owners.into_iter().filter(|owner| *owner.id != *tx.holder).flat_map(|it| it.reading));
            Ok(rows)
        };
        let mut calls = self.store.read_aside(stored).await?;
        calls.extend(self.running_here(|run| run.call.get().is_none()));
        calls.sort_by_key(|call| call.started_at);
        Ok(calls)
    }

    pub(crate) fn running_here(&self, wanted: impl Fn(&Run) -> bool) -> Vec<RunningRow> {
        let calls = lock(&self.in_flight.0);
        let runs = calls.values().map(|(call, _)| call.run()).filter(|run| wanted(run));
        runs.map(|run| row(&run.intent, &self.settings.name, self.store.replica(), run.since)).collect()
    }

    /// Tells the other processes of the calls that the store does not know, unless that is what they were `told`.
    pub(crate) async fn tell_reading(&self, told: &mut Vec<RunningRow>) -> Result<(), StoreError> {
        let cutoff = self.store.now() - NOTABLE;
        let reading = self.running_here(|run| run.call.get().is_none() && run.since <= cutoff);
        if reading != *told {
            let rows = reading.clone();
            self.store.commit_in(self.store.scope(Default::default), move |tx| tx.set_reading(&rows)).await?;
            *told = reading;
        }
        Ok(())
    }

    /// Stops the calls of this process that a switch with `--cancel` holds. Undo steps go on.
    pub(crate) fn cancel_held_calls(&self) {
        let switches = self.switchboard.find(|switch| switch.cancels);
        for (call, work) in lock(&self.in_flight.0).values().filter(|_| !switches.is_empty()) {
            let Run { intent, is_undo_step, .. } = call.run();
            if !is_undo_step && self.is_held_by(&switches, intent) {
                call.cancel(Cut::Operator);
                work.abort();
            }
        }
    }

    pub(super) fn is_held_by(&self, switches: &[Switch], intent: &Intent) -> bool {
        let withdrawn =
            || Subject { name: intent.tool.clone(), tags: Vec::new(), writes: intent.terms.writes }.into();
        let tool = self.catalog.tool(&intent.tool).map_or_else(withdrawn, |tool| Arc::clone(&tool.subject));
        switches.iter().any(|switch| switch.holds(&tool, Some(&intent.caller.principal), self.store.now()))
    }
}

fn row(intent: &Intent, integration: &str, replica: &str, started_at: Time) -> RunningRow {
    RunningRow {
        integration: integration.into(),
        replica: replica.into(),
        tool: intent.tool.clone(),
        principal: intent.caller.principal.clone(),
        call_id: intent.caller.call_id.clone(),
        conversation_id: intent.caller.conversation_id().map(String::from),
        read_only: !intent.terms.writes,
        started_at,
    }
}
