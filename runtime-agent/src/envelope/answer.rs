//! The one way to answer a caller: after its record has been committed.

use std::sync::Arc;

use cameleer_control_proto::audit::Entry;
use tokio::sync::oneshot;

use super::refusal::Refusal;
use crate::call::{ToolCall, ToolResult};
use crate::client::Line;
use crate::host::AiRegistry;
use crate::store::{Claim, Intent};

/// A result, and what the chain must say about it.
pub(crate) struct Answer {
    pub(crate) result: ToolResult,
    /// What was decided. Nothing, if the store wrote the record together with a change of state.
    pub(crate) record: Option<Entry>,
}

impl Answer {
    pub(crate) fn new(result: ToolResult, record: Entry) -> Self {
        Self { result, record: Some(record) }
    }

    pub(crate) fn already_recorded(result: ToolResult) -> Self {
        Self { result, record: None }
    }
}

pub(crate) struct Responder {
    registry: AiRegistry,
    /// Which call this is.
    subject: Box<Entry>,
    is_audited: bool,
    is_published: bool,
    /// The caller's client, for the tool to talk to.
    pub(crate) line: Option<Arc<Line>>,
    /// The undeclared arguments that the call runs without.
    pub(crate) dropped: Vec<String>,
    reply: oneshot::Sender<ToolResult>,
}

impl Responder {
    pub(crate) fn new(registry: &AiRegistry, call: &ToolCall, reply: oneshot::Sender<ToolResult>) -> Self {
        let tool = registry.tool(&call.tool);
        let tool_is_audited = tool.as_ref().is_none_or(|tool| tool.guards.audit);
        Self {
            is_published: tool.is_some(),
            registry: registry.clone(),
            subject: Intent::bare_entry(&call.tool, &call.caller).into(),
            is_audited: (registry.0.config.audit.enabled && tool_is_audited)
                || call.caller.operator.is_some(),
            line: call.line.clone(),
            dropped: Vec::new(),
            reply,
        }
    }

    /// For an operator who waits for the run that they have set off.
    pub(crate) fn for_claim(
        registry: &AiRegistry,
        claim: &Claim,
        reply: oneshot::Sender<ToolResult>,
    ) -> Self {
        Self {
            registry: registry.clone(),
            subject: claim.entry().into(),
            is_audited: true,
            is_published: true,
            line: None,
            dropped: Vec::new(),
            reply,
        }
    }

    pub(crate) fn identify(&mut self, intent: &Intent) {
        self.subject.arguments_digest = Some(intent.arguments_digest.clone());
    }

    pub(crate) async fn refuse(self, refusal: Refusal) {
        let answer = refusal.answer(self.subject.tool.as_deref().unwrap_or_default());
        self.answer(answer).await;
    }

    /// Counts the call in the metrics, whether or not it is audited.
    pub(crate) fn count(&self, record: &Entry) {
        self.registry
            .0
            .stats
            .count(self.subject.tool.as_deref().filter(|_| self.is_published).unwrap_or_default(), record);
    }

    /// Records and answers, and says whether the caller was still there.
    pub(crate) fn answer(self, answer: Answer) -> impl Future<Output = bool> {
        let Answer { mut result, record } = answer;
        record.iter().for_each(|record| self.count(record));
        let Self { registry, mut subject, is_audited, reply, dropped, .. } = self;
        result.dropped_arguments = dropped;
        let record = record.filter(|_| is_audited).map(|record| {
            let Entry { tool, principal, call_id, conversation_id, arguments_digest, operator, .. } =
                *subject;
            *subject =
                Entry { tool, principal, call_id, conversation_id, arguments_digest, operator, ..record };
            subject
        });
        async move {
            if let Some(record) = record {
                let name = record.tool.clone().unwrap_or_default();
                // A refusal stands even if it cannot be recorded. A result does not leave without its record.
                if let (Err(error), false) = (registry.0.store.append(record).await, result.is_error()) {
                    result = Refusal::Store(error).answer(&name).result;
                }
            }
            reply.send(result).is_ok()
        }
    }
}
