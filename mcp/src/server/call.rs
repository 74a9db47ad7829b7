//! `tools/call`, whichever transport and era it comes by.

use std::sync::Arc;

use cameleer_runtime_agent::limits::JsonSize;
use cameleer_runtime_agent::{OverLimit, Receipt, ToolCall, ToolResult, discovery};
use rmcp::ErrorData;
use rmcp::model::{CallToolResponse, InputRequiredResult, InputResponses, JsonObject};
use serde_json::Value;

use super::channel::{Abilities, CallChannel, Way};
use super::round::Round;
use super::{Server, oversized};
use crate::auth::Identity;
use crate::wire;

pub(super) const CALL_ID: &str = "io.cameleer/toolCallId";
pub(super) const CONVERSATION_ID: &str = "io.cameleer/conversationId";

/// A request.
pub(super) struct Asked {
    pub(super) call: Box<ToolCall>,
    pub(super) abilities: Abilities,
    /// What the round before has handed over.
    pub(super) state: Option<String>,
    pub(super) responses: InputResponses,
}

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every answer is a result, and a box would cost each call"
)]
pub(super) enum Answer {
    Result(ToolResult),
    Question(Box<InputRequiredResult>),
}

impl Answer {
    /// What the transport confirms once it has written this, if anything.
    pub(super) fn receipt(&self) -> Option<Receipt> {
        let Self::Result(result) = self else { return None };
        result.receipt.is_needed().then(|| result.receipt.clone())
    }
}

impl Asked {
    /// `ids` are those of the call and of its conversation.
    pub(super) fn new(
        tool: &str,
        arguments: JsonObject,
        ids: [Option<&Value>; 2],
        identity: &Identity,
        abilities: Abilities,
    ) -> Self {
        let [call_id, conversation] = ids.map(|id| {
            id.filter(|id| !id.is_null()).map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned))
        });
        let mut call = Box::new(ToolCall::new(tool, arguments.into()).confirming());
        identity.vouch_for(&mut call.caller);
        (call.caller.call_id, call.caller.conversation) = (call_id, conversation);
        Self { call, abilities, state: None, responses: InputResponses::new() }
    }
}

impl Server {
    /// `way` is how the client can be reached before the answer, if it can.
    ///
    /// The rare ways are boxed, because their futures are large and every call would pay for moving them.
    pub(super) async fn call(
        &self,
        asked: Asked,
        identity: &Identity,
        way: Option<Way<'_>>,
    ) -> Result<Answer, ErrorData> {
        let Asked { mut call, abilities, state, responses: answers } = asked;
        let answer = |result| Ok(Answer::Result(result));
        let is_wrapped = self.config.has_discovery && call.tool == discovery::CALL;
        if self.config.has_discovery && call.tool == discovery::SEARCH {
            return answer(discovery::search(&self.registry, &call.arguments, |tool| {
                self.offers(tool, identity)
            }));
        } else if is_wrapped {
            // Arguments that are sent as a string are parsed only now.
            let max_values = self.registry.config().max_json_values();
            let text = call.arguments["arguments"].as_str().unwrap_or_default();
            if JsonSize::of_text(text.as_bytes()).values > max_values {
                return Err(oversized::error(OverLimit::JsonValues(max_values)));
            }
            (call.tool, call.arguments) = match discovery::unwrap(call.arguments.take()) {
                Ok(real) => real,
                Err(problem) => return answer(ToolResult::error(problem)),
            };
        }
        let Some(tool) = self.exposed(&call.tool) else {
            let refusal = Box::pin(self.registry.refuse_unknown(*call)).await;
            return if is_wrapped {
                answer(discovery::not_found())
            } else {
                Err(ErrorData::invalid_params(refusal.text, None))
            };
        };
        // The envelope refuses and records it. Whatever else is wrong with the request must not give the tool away.
        let is_hidden = is_wrapped && !self.offers(&tool, identity);

        let Round { answers, approval } = match state.filter(|_| !is_hidden) {
            Some(sealed) => Box::pin(self.resume(&call, &sealed, answers)).await?,
            None => Round { answers, approval: None },
        };
        let is_trusted = self.trusts_form_of(identity);
        // Another process may have shown the form, under other settings.
        let approval = approval.filter(|_| is_trusted);
        let (channel, requests) = CallChannel::new(abilities, answers, way.is_some());
        // A question may need the call again.
        let kept = (channel.can_be_asked() || approval.is_some()).then(|| call.clone());
        let mut work = std::pin::pin!(self.run(call, kept.as_deref(), approval, is_trusted, &channel));
        let mut result = match way.zip(requests) {
            Some((way, requests)) => Box::pin(way.serve(requests, work.as_mut())).await,
            None => work.await,
        };
        if let Some(capability) = channel.missing_capability(&result) {
            return Err(capability);
        }
        match kept
            .as_deref()
            .filter(|_| result.needs_input)
            .and_then(|call| Some((call, channel.open_question()?)))
        {
            Some((call, question)) => {
                Ok(Answer::Question(self.suspend(call, question, channel.answers())?.into()))
            }
            None if is_wrapped
                && (result.is_unlisted || (is_hidden && result.is_error() && result.handle.is_none())) =>
            {
                answer(discovery::not_found())
            }
            None => {
                wire::say_that_it_did_not_run(&mut result, tool.definition());
                answer(result)
            }
        }
    }

    pub(super) fn to_wire(&self, answer: Answer) -> CallToolResponse {
        match answer {
            Answer::Result(result) => wire::result(result, self.config.exposes_errors).into(),
            Answer::Question(question) => (*question).into(),
        }
    }

    async fn run(
        &self,
        mut call: Box<ToolCall>,
        kept: Option<&ToolCall>,
        form: Option<Box<(String, Value)>>,
        is_trusted: bool,
        channel: &Arc<CallChannel>,
    ) -> ToolResult {
        if let Some((handle, answer)) = form.as_deref() {
            return Box::pin(self.decide(&call, handle, answer, channel)).await;
        }
        *call = call.with_client(channel.clone());
        let result = self.registry.call(call).await;
        let may_ask = result.caller_may_decide && is_trusted && channel.can_elicit();
        match kept.filter(|_| may_ask).zip(result.handle.clone()) {
            Some((call, handle)) => Box::pin(self.ask_for_approval(call, &handle, result, channel)).await,
            None => result,
        }
    }
}
