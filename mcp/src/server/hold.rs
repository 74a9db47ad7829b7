//! A call that waits for a person keeps its client: with a task if that can follow one, and else by holding the request.

use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::{Hold, ToolCall, ToolResult};
use rmcp::ErrorData;
use serde_json::Value;

use super::Server;
use crate::Transport;
use crate::channel::{CallChannel, Leaving};

pub(super) const WAIT: &str = "io.cameleer/waitMs";

/// How the names of clients start that bear more than a minute, and for how long they are held. That leaves the last tenth of
/// their time for the answer. Claude Code waits on for as long as progress comes.
const PATIENT_CLIENTS: [(&str, Duration); 3] = [
    ("claude-code", Duration::from_hours(1)),
    ("codex", Duration::from_secs(270)),
    ("gemini-cli", Duration::from_secs(540)),
];
/// The TypeScript SDK, and the clients that are built on it, give up after a minute.
const USUAL_PATIENCE: Duration = Duration::from_secs(50);

impl Server {
    /// How long a request is held. `asked` is its own word on that, and `client` is its client's name if it wants progress.
    pub(super) fn patience(
        &self,
        asked: Option<&Value>,
        client: Option<&str>,
    ) -> Result<Duration, ErrorData> {
        let millis = |asked: &Value| {
            let wrong =
                || ErrorData::invalid_params(format!("{WAIT} must be a whole number of milliseconds"), None);
            asked.as_u64().map(Duration::from_millis).ok_or_else(wrong)
        };
        let known = client.map(|name| {
            let mut patient = PATIENT_CLIENTS.iter().filter(|(start, _)| name.starts_with(start));
            patient.next().map_or(USUAL_PATIENCE, |(_, time)| *time)
        });
        let asked = asked.filter(|asked| !asked.is_null()).map(millis).transpose()?;
        Ok(asked.or(self.config.hold).or(known).unwrap_or_default())
    }

    /// `waiting` is what `call` was just answered.
    pub(super) async fn keep_client(
        &self,
        call: ToolCall,
        mut waiting: ToolResult,
        channel: &Arc<CallChannel>,
    ) -> ToolResult {
        if self.task_after(channel).is_some() {
            waiting = self.registry.wait_as_task(call.clone().with_client(channel.clone()), waiting).await;
        }
        let patience = channel.abilities(|abilities| abilities.patience);
        if waiting.task.is_some() || patience.is_zero() {
            return waiting;
        }
        self.hold(call, waiting, patience, channel).await
    }

    pub(super) async fn hold(
        &self,
        call: ToolCall,
        waiting: ToolResult,
        patience: Duration,
        channel: &Arc<CallChannel>,
    ) -> ToolResult {
        let has_a_connection = self.config.transport != Some(Transport::Stdio);
        let hold = Hold { patience, places: has_a_connection.then(|| self.streams.clone()) };
        tokio::select! {
            answer = self.registry.hold(call.with_client(channel.clone()), waiting.clone(), hold) => answer,
            () = channel.left(Leaving::HungUp) => waiting,
        }
    }
}
