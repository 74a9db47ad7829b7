//! The extension `io.modelcontextprotocol/tasks`. A task is in the store, so any process answers for it. Only a question of
//! a running call is known to that call's process alone.

use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::{Client, EntryKind, Receipt, Task, TaskState, TaskUse, Tool, ToolResult};
use rmcp::ErrorData;
use rmcp::model::{
    self, ClientCapabilities, CreateTaskResult, DetailedTask, GetTaskResult, InputResponses, JsonObject,
    TaskPayload, TaskStatus,
};
use serde_json::{Value, json};

use super::connection::Requester;
use super::{Server, exact};
use crate::auth::Identity;
use crate::channel::{Abilities, CallChannel, Leaving, Memory};
use crate::wire;

const POLL_EVERY_MS: u64 = 1000;

type Result<T> = std::result::Result<T, ErrorData>;

/// Refuses a client that cannot follow the task which `tool` requires. One of the older era never could, and waits instead.
pub(super) fn check_that_it_can_follow(tool: &Tool, abilities: &Abilities) -> Result<()> {
    if tool.task_use() == TaskUse::Required && abilities.profile.has_rounds && !abilities.has_tasks {
        let tasks = ClientCapabilities::builder().enable_tasks().build();
        return Err(ErrorData::missing_required_client_capability(tasks));
    }
    Ok(())
}

impl Server {
    /// For how long the call may run before its client gets a task. Nothing, if it gets none.
    pub(super) fn task_after(&self, channel: &CallChannel) -> Option<Duration> {
        match channel.abilities(|abilities| abilities.has_tasks).then(|| channel.tool.task_use())? {
            TaskUse::Auto => Some(self.config.task_after),
            TaskUse::Always | TaskUse::Required => Some(Duration::ZERO),
            TaskUse::Never => None,
        }
    }

    pub(super) async fn announce_task(&self, id: &str, identity: &Identity) -> Result<CreateTaskResult> {
        Ok(CreateTaskResult::new(heading(id, &self.find_task(id, identity).await?)))
    }

    /// With the receipt of its result, if it has one.
    pub(super) async fn get_task(
        &self,
        id: &str,
        requester: &Requester<'_>,
    ) -> Result<(GetTaskResult, Receipt)> {
        let task = self.find_task(id, &requester.identity).await?;
        let mut carrier = GetTaskResult::new(DetailedTask::new(heading(id, &task), TaskPayload::Working));
        let tool = self.exposed(EntryKind::Tool, &task.tool);
        let mut receipt = Receipt::default();
        let fields = match task.state {
            TaskState::Waiting(_) => json!({}),
            TaskState::Running(call) => call
                .and_then(|call| call.client::<CallChannel>())
                .map_or(json!({}), |channel| running(&channel)),
            TaskState::Paused(paused) => {
                let abilities = Abilities { profile: requester.profile.clone(), ..Abilities::default() };
                let unpublished =
                    || ErrorData::internal_error("this process does not have the task's tool", None);
                let channel =
                    CallChannel::new(tool.ok_or_else(unpublished)?, abilities, Memory::default(), None);
                channel.follow_as_task();
                self.registry.resume_task(*paused, channel);
                json!({})
            }
            TaskState::Ended(mut result) => {
                receipt = std::mem::take(&mut result.receipt);
                if let Some(tool) = tool {
                    self.prepare_result(&mut result, &tool, &requester.identity, &requester.visitor()).await;
                }
                self.ended(*result)
            }
            TaskState::Cancelled => json!({"status": TaskStatus::Cancelled}),
        };
        carrier.meta = fields.as_object().cloned().and_then(exact::carrying);
        Ok((carrier, receipt))
    }

    pub(super) async fn update_task(
        &self,
        id: &str,
        answers: &InputResponses,
        identity: &Identity,
    ) -> Result<()> {
        let channel = channel_of(&self.find_task(id, identity).await?);
        channel.iter().for_each(|channel| channel.answer_awaited(answers));
        Ok(())
    }

    pub(super) async fn cancel_task(&self, id: &str, identity: &Identity) -> Result<()> {
        let channel = channel_of(&self.find_task(id, identity).await?);
        self.registry.cancel_task(id, &identity.principal).await.map_err(internal)?;
        // A server behind us is told, as it is of a request that was cancelled.
        channel.iter().for_each(|channel| channel.leave(Leaving::Cancelled));
        Ok(())
    }

    /// Another principal's is answered like one that does not exist. So is one of a tool that its caller may no longer use.
    async fn find_task(&self, id: &str, identity: &Identity) -> Result<Task> {
        let task = self.registry.task(id, &identity.principal).await.map_err(internal)?;
        let is_admitted =
            |task: &Task| self.registry.tool(&task.tool).is_none_or(|tool| self.admits(&tool, identity));
        task.filter(is_admitted)
            .ok_or_else(|| ErrorData::invalid_params("There is no such task, or it has expired.", None))
    }

    /// Only a JSON-RPC error makes a task `failed`.
    fn ended(&self, result: ToolResult) -> Value {
        let exposes_errors = self.config.exposes_errors;
        let answer = match result.relayed {
            Some(_) => wire::relayed(result, EntryKind::Tool, true, exposes_errors).map(Value::Object),
            None => Ok(json!(wire::result(result, exposes_errors))),
        };
        match answer {
            Ok(mut result) => {
                result["resultType"] = "complete".into();
                json!({"status": TaskStatus::Completed, "result": result})
            }
            Err(error) => {
                json!({"status": TaskStatus::Failed, "statusMessage": error.message, "error": error})
            }
        }
    }
}

/// What is said of a task in every state, as if it were working.
fn heading(id: &str, task: &Task) -> model::Task {
    let mut heading =
        model::Task::new(id, TaskStatus::Working, task.since.to_rfc3339(), task.updated.to_rfc3339());
    heading.poll_interval_ms = Some(POLL_EVERY_MS);
    heading.ttl_ms = task.until.map(|until| (until - task.since).num_milliseconds().unsigned_abs());
    if let TaskState::Waiting(words) = &task.state {
        heading.status_message = Some(words.clone());
    }
    heading
}

fn running(channel: &CallChannel) -> Value {
    let (questions, progress) = channel.task_news();
    if questions.is_empty() {
        return Value::from_iter(progress.map(|words| ("statusMessage", words)));
    }
    let requests: JsonObject =
        questions.into_iter().map(|question| (question.key, question.request.0)).collect();
    json!({"status": TaskStatus::InputRequired, "inputRequests": requests})
}

fn channel_of(task: &Task) -> Option<Arc<CallChannel>> {
    if let TaskState::Running(Some(call)) = &task.state { call.client() } else { None }
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
