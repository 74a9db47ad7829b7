//! Approval by the client's user. The call is parked as any other, and the first decision counts.

use std::sync::Arc;

use cameleer_control_proto::command::Decide;
use cameleer_control_proto::text;
use cameleer_runtime_agent::{
    Client, ErrorCode, Operator, Question, Status, ToolCall, ToolResult, Unanswered,
};
use serde_json::{Value, json};

use super::Server;
use crate::auth::Identity;
use crate::channel::{CallChannel, PATIENCE};

/// The form's key among a round's questions.
pub(super) const KEY: &str = "approval";

impl Server {
    /// Whether this caller's client is trusted to ask a person. One with a credential, or on another machine, is most
    /// likely an agent, which would answer the form itself.
    pub(super) fn trusts_form_of(&self, identity: &Identity) -> bool {
        self.config.client_approvals.unwrap_or_else(|| identity.is_local(&self.registry.config().server))
    }

    pub(super) async fn ask_for_approval(
        &self,
        call: &ToolCall,
        handle: &str,
        mut waiting: ToolResult,
        channel: &Arc<CallChannel>,
    ) -> ToolResult {
        let Ok(parked) = self.registry.waiting_call(handle).await else {
            return self.repeat(call, channel).await;
        };
        // These are the stored arguments, which are what would run.
        let tool = &parked.tool;
        let arguments = text::pretty_json(&parked.arguments);
        let reason = text::visible(&parked.reason);
        let form = Question::Elicit(json!({
            "mode": "form",
            "message": format!("Allow this call of {tool}?\n\n{arguments}\n\nIt waits because {reason} (handle {handle})."),
            "requestedSchema": {
                "type": "object",
                "properties": {"approve": {"type": "boolean", "title": format!("Run {tool}"), "default": false}},
                "required": ["approve"],
            },
        }));
        // Only sealed state carries an answer to this form, never a key that the client chose.
        channel.forget(KEY);
        let answer = tokio::select! {
            biased;
            answer = channel.ask(KEY, &form) => Some(answer),
            () = self.registry.until_decided(&waiting) => None,
        };
        match answer {
            Some(Ok(answer)) => self.decide(call, handle, &answer, channel).await,
            Some(Err(unanswered)) => {
                waiting.needs_input = matches!(unanswered, Unanswered::Later);
                channel.let_answer_decide(handle);
                waiting
            }
            // An operator was quicker. The client has borne the form, and so bears the run.
            None => self.hold(call.clone(), waiting, PATIENCE, channel).await,
        }
    }

    pub(super) async fn decide(
        &self,
        call: &ToolCall,
        handle: &str,
        answer: &Value,
        channel: &Arc<CallChannel>,
    ) -> ToolResult {
        let parked = self.registry.waiting_call(handle).await.ok();
        // Since the form was shown, an operator may have run the call. Its outcome is then for operators to settle.
        if parked.as_ref().is_some_and(|parked| parked.outcome_unknown) {
            return self.repeat(call, channel).await;
        }
        let decide = Decide { handle: handle.into(), ..Decide::default() };
        let user = Operator::Mcp(call.caller.principal.clone());
        let decided = match (answer["action"].as_str(), answer["content"]["approve"].as_bool()) {
            (Some("accept"), Some(true)) => {
                self.registry
                    .approve_for_caller(decide, &user, &call.clone().with_client(channel.clone()))
                    .await
            }
            (Some("accept"), Some(false)) | (Some("decline"), _) => {
                self.registry.deny_as(decide, &user).await
            }
            // A form that was dismissed decides nothing.
            _ => return self.repeat(call, channel).await,
        };
        match decided {
            // Declining a repeat asks for the recorded result.
            Ok(result)
                if result.status == Status::Denied && parked.is_some_and(|parked| parked.is_repeat) =>
            {
                self.repeat(call, channel).await
            }
            Ok(result) => result,
            Err(error) if matches!(error.code, ErrorCode::AlreadyDecided | ErrorCode::ToolDisabled) => {
                self.repeat(call, channel).await
            }
            Err(error) => ToolResult::error(error.message),
        }
    }

    /// The same call again, which is answered from wherever the first one stands.
    async fn repeat(&self, call: &ToolCall, channel: &Arc<CallChannel>) -> ToolResult {
        self.registry.call(call.clone().with_client(channel.clone())).await
    }
}
