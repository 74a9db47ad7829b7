//! `tools/call`, whichever transport and era it comes by.

use std::sync::Arc;

use cameleer_runtime_agent::{Caller, ToolCall, ToolResult, discovery};
use rmcp::ErrorData;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ClientCapabilities, RequestMetaObject};
use serde_json::Value;

use super::Server;
use super::line::{Line, Way};
use crate::auth::Identity;
use crate::wire;

pub(super) const CALL_ID: &str = "io.cameleer/toolCallId";
pub(super) const CONVERSATION_ID: &str = "io.cameleer/conversationId";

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
        let (call_id, conversation) = (id(CALL_ID), id(CONVERSATION_ID));
        call.caller =
            Caller { call_id, conversation, session: asker.session.clone(), ..asker.identity.caller() };
        let answer = |result| Ok(wire::result(result, self.config.exposes_errors).into());
        let is_wrapped = self.config.has_discovery && call.tool == discovery::CALL;
        if self.config.has_discovery && call.tool == discovery::SEARCH {
            return answer(discovery::search(&self.registry, &call.arguments, |tool| {
                self.offers(tool, asker.identity)
            }));
        } else if is_wrapped {
            (call.tool, call.arguments) = match discovery::unwrap(call.arguments) {
                Ok(real) => real,
                Err(problem) => return answer(ToolResult::error(problem)),
            };
        }
        if self.exposed(&call.tool).is_none() {
            let refusal = Box::pin(self.registry.refuse_unknown(call)).await;
            return if is_wrapped {
                answer(discovery::not_found())
            } else {
                Err(ErrorData::invalid_params(refusal.text, None))
            };
        }

        let round = self.resume(&call, request.request_state, request.input_responses).await?;
        let (line, requests) = Line::new(&asker, round.answers, way.is_some());
        let result = Way::serve(way, requests, std::pin::pin!(self.run(&call, round.approval, &line))).await;
        if let Some(capability) = line.missing_capability(&result) {
            return Err(capability);
        }
        match line.open_question().filter(|_| result.needs_input) {
            Some(question) => Ok(self.suspend(&call, question, line.answers(), result.handle)?.into()),
            None => answer(if is_wrapped && result.is_unlisted { discovery::not_found() } else { result }),
        }
    }

    async fn run(&self, call: &ToolCall, form: Option<(String, Value)>, line: &Arc<Line>) -> ToolResult {
        if let Some((handle, answer)) = form {
            // These ways are rare and their futures large, so every call would pay for moving them.
            return Box::pin(self.decide(call, &handle, &answer, line)).await;
        }
        let result = self.registry.call(call.clone().with_client(line.clone())).await;
        match result
            .handle
            .clone()
            .filter(|_| result.caller_may_decide && self.config.client_approvals && line.can_elicit)
        {
            Some(handle) => Box::pin(self.ask_for_approval(call, &handle, result, line)).await,
            None => result,
        }
    }
}
