//! Compensation: runs a conversation's undo steps, newest first.

use cameleer_control_proto::reply::{Status, UndoRow};
use cameleer_control_proto::{Error, ErrorCode};
use serde_json::Map;
use tokio::sync::oneshot;

use super::answer::Responder;
use super::idempotency::Patience;
use super::run;
use crate::call::ToolResult;
use crate::catalog::{CallContext, ToolError, ToolOutput};
use crate::control::Operator;
use crate::host::AiRegistry;
use crate::policy::Pass;
use crate::seams::Delivery;
use crate::store::{Claim, Intent, UndoClaim};

impl AiRegistry {
    /// Undoes the calls of `conversation`, newest first. A step that fails stays registered, and the others still run.
    pub async fn compensate(&self, conversation: &str) -> Result<Vec<UndoRow>, Error> {
        self.compensate_as(conversation, &Operator::this_process()).await
    }

    /// Ends `conversation` well: drops its undo steps, and says how many there were.
    pub async fn complete(&self, conversation: &str) -> Result<usize, Error> {
        Ok(self.0.store.complete(conversation.to_owned()).await?)
    }

    /// Like [`compensate`](Self::compensate), for an operator whom the host has verified.
    pub async fn compensate_as(
        &self,
        conversation: &str,
        operator: &Operator,
    ) -> Result<Vec<UndoRow>, Error> {
        let (registry, conversation, operator) =
            (self.clone(), conversation.to_owned(), operator.to_string());
        let all = self.spawn_for_operator(async move {
            let mut rows = Vec::new();
            for (id, intent) in registry.0.store.undo_steps(conversation).await? {
                let undone = registry.undo_one(id, &intent, &operator).await;
                let undone = undone.unwrap_or_else(|error| Some(ToolResult::error(error.message)));
                rows.extend(undone.map(|it| UndoRow {
                    tool: intent.tool.clone(),
                    status: it.status,
                    text: it.text,
                    handle: it.handle,
                }));
            }
            Ok(rows)
        })?;
        all.await
            .unwrap_or_else(|_| Err(Error::new(ErrorCode::OutcomeUnknown, "the compensation was cut short")))
    }

    async fn undo_one(&self, id: i64, intent: &Intent, operator: &str) -> Result<Option<ToolResult>, Error> {
        let mut patience = Patience::new(intent.terms.timeout);
        let claim = loop {
            match self.0.store.claim_undo(id, operator.to_owned()).await? {
                UndoClaim::Claimed(claim) => break claim,
                UndoClaim::Gone => return Ok(None),
                UndoClaim::Running if patience.pause(self).await => {}
                UndoClaim::Running => return Ok(Some(ToolResult::error("not undone: it is still running"))),
                UndoClaim::Parked(handle) => {
                    let text = format!(
                        "not undone: an unknown outcome waits for a decision under the handle {handle}"
                    );
                    return Ok(Some(ToolResult {
                        handle: Some(handle),
                        ..ToolResult::new(Status::ApprovalRequired, text)
                    }));
                }
            }
        };
        let (reply, result) = oneshot::channel();
        let (registry, tool, responder) =
            (self.clone(), self.tool(&intent.tool), Responder::for_claim(self, &claim, reply));
        self.0
            .tasks
            .spawn(async move { run::claimed(&registry, tool, claim, Pass::default(), responder).await });
        Ok(Some(result.await.unwrap_or_else(|_| ToolResult::error("the undo step was cut short"))))
    }
}

/// The work of a claimed undo step.
pub(super) async fn undo(
    registry: AiRegistry,
    claim: Claim,
    context: CallContext,
) -> Result<ToolOutput, ToolError> {
    let delivery = Delivery {
        arguments: claim.intent.arguments.clone(),
        headers: Map::from_iter([("CamelAiToolCompensating".to_owned(), true.into())]),
        body: claim.undo_body.unwrap_or_default(),
    };
    registry.send(claim.intent.terms.compensation.as_deref(), delivery, context).await?;
    Ok("undone".into())
}
