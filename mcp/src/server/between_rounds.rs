//! Calls that run on between two rounds.
//!
//! A server of the older era asks in the middle of a call, and a client of the newer one can be asked only by ending its
//! request. Starting that call over would run it twice. So it keeps its claim and waits here, and the client's next round
//! takes it up again. If that round comes to another process, it is a repeat like any other.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cameleer_runtime_agent::ToolResult;
use tokio::task::JoinHandle;

use crate::channel::CallChannel;
use crate::lock;

/// There are no more of them than there are calls in flight.
#[derive(Clone, Default)]
pub(super) struct BetweenRounds(Arc<Mutex<HashMap<String, Running>>>);

pub(super) struct Running {
    pub(super) id: String,
    pub(super) work: JoinHandle<ToolResult>,
    pub(super) channel: Arc<CallChannel>,
    /// What the same call has, if making it again would only wait for this one.
    pub(super) sameness: Option<String>,
}

impl BetweenRounds {
    pub(super) fn start(
        &self,
        work: impl Future<Output = ToolResult> + Send + 'static,
        channel: Arc<CallChannel>,
        sameness: Option<String>,
    ) -> Running {
        let id = uuid::Uuid::new_v4().to_string();
        let (kept, own_id) = (self.clone(), id.clone());
        let work = tokio::spawn(async move {
            let result = work.await;
            // Nobody has its answer, and so a repeat finds it in the store.
            lock(&kept.0).remove(&own_id);
            result
        });
        Running { id, work, channel, sameness }
    }

    pub(super) fn keep(&self, running: Running) {
        let mut kept = lock(&self.0);
        kept.insert(running.id.clone(), running);
        kept.retain(|_, running| !running.work.is_finished());
    }

    /// The call that a round names, or else the one that a client makes again after losing its question.
    pub(super) fn take(&self, id: Option<&str>, sameness: Option<&str>) -> Option<Running> {
        let mut kept = lock(&self.0);
        let is_same = |running: &&Running| sameness.is_some() && running.sameness.as_deref() == sameness;
        let id = id
            .map(str::to_owned)
            .or_else(|| kept.values().find(is_same).map(|running| running.id.clone()))?;
        kept.remove(&id)
    }
}
