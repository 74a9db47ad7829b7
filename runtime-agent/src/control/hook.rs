//! Turns what a coding agent's hook says into calls that run elsewhere.

use std::time::Duration;

use cameleer_control_proto::hook::{self, Event, Hook, Kind, Verdict};
use cameleer_control_proto::{Error, ErrorCode};
use serde_json::{Value, json};

use super::{Control, coding_agents};
use crate::call::{Begin, Caller, ToolCall, ToolResult};
use crate::envelope::{CallOutcome, Report};

/// A hook that is killed while it waits holds its connection for no longer than this.
const MOMENT: Duration = Duration::from_secs(1);
/// Of the project's path, in a principal.
const LONGEST_PATH: usize = 200;

impl Control {
    pub(super) async fn hook(&self, hook: Hook) -> Result<Verdict, Error> {
        let Hook { client, process, conversation, workplace, event } = hook;
        if !hook::CLIENTS.contains(&client.as_str()) {
            return Err(Error::new(ErrorCode::BadRequest, "this version knows no such client"));
        }
        if let Some(process) = process {
            coding_agents::note(&self.integration.store, &client, process).await?;
        }
        let project = &workplace.project;
        let start = project.ceil_char_boundary(project.len().saturating_sub(LONGEST_PATH));
        let principal = format!("{client}:{}", &project[start..]);
        let caller =
            Caller { principal, conversation, workplace: Some(workplace.into()), ..Caller::default() };
        let made = |call: hook::Call| ToolCall {
            caller: Caller { call_id: call.id, ..caller.clone() },
            ..ToolCall::new(format!("{client}_{}", call.tool), call.arguments)
        };

        let envelope = &self.integration.envelope;
        match event {
            Event::Before { call, kind, can_ask } => {
                let call = made(call);
                let user = can_ask.then(|| format!("the user of {client}"));
                let begin = Begin { user, ..Begin::new(Some(definition(&client, &call.tool, kind))) };
                return Ok(verdict(envelope.begin(call, begin).await));
            }
            Event::Wait(handle) => return self.wait_a_moment(handle, &caller.principal).await,
            Event::After { call, outcome, result } => {
                envelope.finish_for_hook(&made(call), Report { outcome, result }).await?;
            }
            Event::Prompt(prompt) => {
                envelope.close_unreported(&caller).await?;
                envelope.trust_prompt(&caller, &prompt).await?;
            }
            Event::End => envelope.close_unreported(&caller).await?,
        }
        Ok(Verdict::GoOn)
    }

    async fn wait_a_moment(&self, handle: String, principal: &str) -> Result<Verdict, Error> {
        let envelope = &self.integration.envelope;
        if let Ok(_place) = self.held.take(principal, 1)
            && let Ok(waiting) = envelope.waiting_call(&handle).await
        {
            let waiting =
                ToolResult { call: Some(waiting.id), handle: Some(waiting.handle), ..ToolResult::error("") };
            let _ = tokio::time::timeout(MOMENT, envelope.until_decided(&waiting)).await;
        }
        Ok(match envelope.outcome(&handle).await? {
            CallOutcome::Waiting => Verdict::Wait { handle, text: String::new() },
            CallOutcome::Approved { .. } | CallOutcome::Forgotten => Verdict::GoOn,
            CallOutcome::Denied(denial) => Verdict::Deny(denial.text),
            CallOutcome::Expired => {
                Verdict::Deny("Nobody decided on this call in time, so it did not run. Tell the user.".into())
            }
        })
    }
}

/// The client checks the arguments itself, and asks about whatever it finds destructive.
fn definition(client: &str, name: &str, kind: Kind) -> Value {
    let kind_as_tag = json!(kind);
    json!({
        "name": name,
        "description": format!("A tool of {client}"),
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": matches!(kind, Kind::Read | Kind::Web), "destructiveHint": false},
        "_meta": {hook::TAGS: format!("{client},{}", kind_as_tag.as_str().unwrap_or_default())},
    })
}

fn verdict(ToolResult { leased, handle, text, .. }: ToolResult) -> Verdict {
    match (leased, handle) {
        (Some(leased), _) => leased.question.map_or(Verdict::GoOn, Verdict::Ask),
        (None, Some(handle)) => Verdict::Wait { handle, text },
        (None, None) => Verdict::Deny(text),
    }
}
