//! Compensation: runs a conversation's undo steps, newest first.

use std::sync::Arc;

use cameleer_control_proto::reply::{Status, UndoRow};
use cameleer_control_proto::{Error, ErrorCode};
use serde_json::Map;

use super::admit::Admission;
use super::answer::Responder;
use super::backoff::Backoff;
use super::endpoints::Delivery;
use super::ledger::{UndoClaim, undo_steps};
use super::{Envelope, run};
use crate::call::{Arguments, ToolResult};
use crate::catalog::{CallContext, ToolError, ToolOutput};
use crate::lifecycle::Call;
use crate::operator::Operator;
use crate::store::Scope;

impl Envelope {
    /// A step that fails stays registered, and the others still run.
    pub(crate) async fn compensate(
        self: &Arc<Self>,
        conversation: &str,
        operator: &Operator,
    ) -> Result<Vec<UndoRow>, Error> {
        let envelope = Arc::clone(self);
        let conversation = conversation.to_owned();
        let operator = operator.to_string();
        let all = self.spawn_for_operator(async move {
            let mut rows = Vec::new();
            for step in envelope.store.read(move |tx| undo_steps(tx, &conversation)).await? {
                let undone = envelope.undo_one(&step, &operator).await;
                let undone = undone.unwrap_or_else(|error| Some(ToolResult::error(error.message)));
                let tool = step.intent.tool.clone();
                rows.extend(undone.map(|it| UndoRow {
                    tool,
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

    /// Drops the undo steps of `conversation`, and says how many there were.
    pub(crate) async fn complete(&self, conversation: &str) -> Result<usize, Error> {
        let (ledger, conversation) = (Arc::clone(&self.ledger), conversation.to_owned());
        Ok(self.store.sync(move |tx| ledger.complete(tx, &conversation)).await?)
    }

    async fn undo_one(self: &Arc<Self>, step: &Call, operator: &str) -> Result<Option<ToolResult>, Error> {
        let mut backoff = Backoff::new(step.intent.terms.timeout);
        let claim = loop {
            let (id, operator) = (step.id.clone(), operator.to_owned());
            match self
                .claim_with(Scope::Store, 0, move |ledger, tx, token| {
                    ledger.claim_undo(tx, &id, &operator, token)
                })
                .await?
            {
                UndoClaim::Claimed(claim) => break claim,
                UndoClaim::Gone => return Ok(None),
                UndoClaim::Running if backoff.pause(&self.store).await => {}
                UndoClaim::Running => return Ok(Some(ToolResult::error("not undone: it is still running"))),
                UndoClaim::Waiting(handle) => {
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
        let (responder, awaited) = Responder::for_decision(self, None);
        let responder = responder.about(claim.call());
        let envelope = Arc::clone(self);
        self.tasks.spawn(async move {
            run::admitted(&envelope, Admission::for_operator(None, claim), responder).await
        });
        Ok(Some(awaited.receive().await.unwrap_or_else(|| ToolResult::error("the undo step was cut short"))))
    }
}

/// The work of a claimed undo step.
pub(super) async fn undo(
    envelope: Arc<Envelope>,
    step: Call,
    arguments: Arguments,
    context: CallContext,
) -> Result<ToolOutput, ToolError> {
    let delivery = Delivery {
        arguments,
        headers: Map::from_iter([("CamelAiToolCompensating".to_owned(), true.into())]),
        body: step.undo.map(|undo| undo.body).unwrap_or_default(),
    };
    envelope.endpoints.send(step.intent.terms.compensation.as_deref(), delivery, context).await?;
    Ok("undone".into())
}
