//! `tools/call`, whichever transport and era it comes by.

use std::sync::Arc;

use cameleer_runtime_agent::{Caller, ToolCall, ToolResult};
use rmcp::ErrorData;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ClientCapabilities, RequestMetaObject};
use serde_json::Value;

use super::Server;
use super::line::{Line, Way};
use crate::auth::Identity;
use crate::wire;

/// What the transport knows about a request.
pub(super) struct Asker<'a> {
    pub(super) identity: &'a Identity,
    pub(super) session: Option<String>,
    pub(super) capabilities: ClientCapabilities,
    pub(super) session_log_level: Option<Value>,
    /// From 2026-07-28, a question ends the request, and the client calls again with the answer.
    pub(super) has_rounds: bool,
    pub(super) meta: &'a RequestMetaObject,
}

impl Server {
    /// `way` is how the client can be reached before the answer, if it can.
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        asker: Asker<'_>,
        way: Option<Way<'_>>,
    ) -> Result<CallToolResponse, ErrorData> {
        let id = |key| {
            asker
                .meta
                .get(key)
                .filter(|id| !id.is_null())
                .map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned))
        };
        let mut call = ToolCall::new(request.name, request.arguments.unwrap_or_default().into());
        let (call_id, conversation) = (id("io.cameleer/toolCallId"), id("io.cameleer/conversationId"));
        call.caller =
            Caller { call_id, conversation, session: asker.session.clone(), ..asker.identity.caller() };
        if self.exposed(&call.tool).is_none() {
            return Err(ErrorData::invalid_params(self.registry.refuse_unknown(call).await.text, None));
        }

        let round = self.resume(&call, request.request_state, request.input_responses).await?;
        let (line, requests) = Line::new(&asker, round.answers, way.is_some());
        let result = Way::serve(way, requests, self.run(&call, round.approval, &line)).await;
        if let Some(capability) = line.missing_capability(&result) {
            return Err(capability);
        }
        Ok(match line.open_question().filter(|_| result.needs_input) {
            Some(question) => self.suspend(&call, question, line.answers(), result.handle)?.into(),
            None => wire::result(result, self.config.exposes_errors).into(),
        })
    }

    async fn run(&self, call: &ToolCall, form: Option<(String, Value)>, line: &Arc<Line>) -> ToolResult {
        if let Some((handle, answer)) = form {
            return self.decide(call, &handle, &answer, line).await;
        }
        let result = self.registry.call(call.clone().with_client(line.clone())).await;
        match result
            .handle
            .clone()
            .filter(|_| result.caller_may_decide && self.config.client_approvals && line.can_elicit)
        {
            Some(handle) => self.ask_for_approval(call, &handle, result, line).await,
            None => result,
        }
    }
}
