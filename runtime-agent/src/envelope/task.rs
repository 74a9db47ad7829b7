//! A task lets a caller go, and ask later after a call that waits or runs long. It is a view of the stored call, and keeps
//! that call's outcome for its window.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::ledger::{Standing, standing};
use super::{Envelope, approval};
use crate::call::{Arguments, AsTask, ToolCall, ToolResult};
use crate::catalog::{CallContext, Cut};
use crate::client::Client;
use crate::lifecycle::{Call, CallId, Recorded, TaskOutcome};
use crate::store::{StoreError, TaskRow};

/// A task, as its caller sees it.
pub struct Task {
    /// The tool of its call.
    pub tool: String,
    /// When it was opened.
    pub since: DateTime<Utc>,
    /// When it last changed.
    pub updated: DateTime<Utc>,
    /// When it will be forgotten, once it has ended.
    pub until: Option<DateTime<Utc>>,
    /// Where it stands.
    pub state: TaskState,
}

/// Where a task stands.
pub enum TaskState {
    /// Its call waits for a person, who is named in these words.
    Waiting(String),
    /// Its call runs. It may have a question for its client, if it runs in this process.
    Running(Option<CallContext>),
    /// Its call has paused, and goes on when it is [resumed](crate::AiRegistry::resume_task).
    Paused(Box<PausedTask>),
    /// This is what its call would have been answered. The result's receipt must be confirmed.
    Ended(Box<ToolResult>),
    /// Its caller has cancelled it.
    Cancelled,
}

/// What is needed to make a task's call again.
pub struct PausedTask(Call, Arguments);

impl Envelope {
    /// Nothing, if the call is over by now, or the store takes no task.
    pub(super) async fn open_task(&self, call: &CallId, conversation: Option<String>) -> Option<String> {
        let (ledger, call) = (Arc::clone(&self.ledger), call.clone());
        let scope = self.store.scope(Default::default);
        self.store
            .sync_in(scope, 0, move |tx| ledger.open_task(tx, &call, conversation.as_deref()))
            .await
            .ok()?
    }

    /// `waiting` is what `call` was just answered. It gets a task, if it can.
    pub(crate) async fn wait_as_task(self: &Arc<Self>, call: ToolCall, waiting: ToolResult) -> ToolResult {
        if waiting.waits_inside {
            // It has paused without an effect and without its arguments. This time it keeps them, for its task.
            return self.call(call.as_task_after(Duration::ZERO).going_on().into()).await;
        }
        let Some(id) = waiting.call.as_deref().and_then(CallId::parse) else { return waiting };
        ToolResult { task: self.open_task(&id, call.caller.conversation).await, ..waiting }
    }

    pub(crate) async fn task(
        self: &Arc<Self>,
        id: &str,
        principal: &str,
    ) -> Result<Option<Task>, StoreError> {
        loop {
            let (id, principal) = (id.to_owned(), principal.to_owned());
            let Some((row, standing)) = self.store.read(move |tx| standing(tx, &id, &principal)).await?
            else {
                return Ok(None);
            };
            let mut updated = row.end.map_or(row.since, |end| end.at);
            let state = match standing {
                Standing::Waiting(call, request) => {
                    updated = updated.max(request.since);
                    TaskState::Waiting(approval::progress(self, &call, &request))
                }
                Standing::Running(id) => TaskState::Running(self.in_flight.find(&id).map(|(call, _)| call)),
                Standing::Paused(call, arguments) => TaskState::Paused(PausedTask(call, arguments).into()),
                Standing::Stranded(call) => {
                    self.give_up_tasks(call, TaskOutcome::Abandoned).await?;
                    continue;
                }
                Standing::Over(TaskOutcome::Cancelled, _) => TaskState::Cancelled,
                Standing::Over(TaskOutcome::Expired, _) => {
                    TaskState::Ended(approval::expired(&row.tool).into())
                }
                Standing::Over(TaskOutcome::Abandoned, _) => {
                    TaskState::Ended(approval::abandoned(&row.tool).into())
                }
                Standing::Over(TaskOutcome::Recorded(recorded), call) => {
                    TaskState::Ended(self.task_result(&row, &recorded, call).await.into())
                }
            };
            let until = row.end.map(|end| end.until);
            return Ok(Some(Task { tool: row.tool, since: row.since, updated, until, state }));
        }
    }

    async fn task_result(
        self: &Arc<Self>,
        task: &TaskRow,
        recorded: &Recorded,
        call: Option<Call>,
    ) -> ToolResult {
        let mut result = approval::recorded(&task.tool, recorded);
        let Some(call) = call else { return result };
        // It never ran, so this is the earlier result that a person has found good enough.
        result.duplicate = call.attempt == 0 && !result.is_error();
        result.is_second_answer = result.duplicate;
        let mut asker =
            ToolCall::new(&task.tool, serde_json::Value::Null).with_principal(&task.principal).confirming();
        asker.caller.conversation.clone_from(&task.conversation);
        self.hand_over(&asker, result, call).await
    }

    /// It is made again like any call, so the switches and the policy of today hold. A refusal ends the task.
    pub(crate) fn resume_task(
        self: &Arc<Self>,
        PausedTask(paused, arguments): PausedTask,
        client: Arc<dyn Client>,
    ) {
        if self.tasks.is_closed() {
            return;
        }
        let mut call =
            ToolCall::new(&paused.intent.tool, arguments.into()).with_client(client).confirming().going_on();
        call.caller = paused.intent.caller.clone();
        call.as_task = AsTask::Resumed;
        let envelope = Arc::clone(self);
        self.tasks.spawn(async move {
            let result = envelope.call(call.into()).await;
            // If the store fails, the next look at the task resumes it again.
            let _ =
                envelope.give_up_tasks(paused, TaskOutcome::Recorded(Recorded::Result(result.into()))).await;
        });
    }

    async fn give_up_tasks(&self, paused: Call, outcome: TaskOutcome) -> Result<(), StoreError> {
        let ledger = Arc::clone(&self.ledger);
        self.store.sync(move |tx| ledger.give_up_tasks(tx, &paused, outcome.clone())).await
    }

    /// A read that runs in this process is stopped too.
    pub(crate) async fn cancel_task(&self, id: &str, principal: &str) -> Result<(), StoreError> {
        let ledger = Arc::clone(&self.ledger);
        let (id, principal) = (id.to_owned(), principal.to_owned());
        let call = self.store.sync(move |tx| ledger.cancel_task(tx, &id, &principal)).await?;
        let read = call.filter(|call| !call.intent.terms.writes);
        if let Some((running, work)) = read.and_then(|call| self.in_flight.find(&call.id)) {
            running.cancel(Cut::Caller);
            work.abort();
        }
        Ok(())
    }
}
