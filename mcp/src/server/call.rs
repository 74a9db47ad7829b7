//! `tools/call`, whichever transport and era it comes by. Getting a prompt and reading a resource are calls too.

use std::sync::Arc;

use cameleer_runtime_agent::limits::JsonSize;
use cameleer_runtime_agent::{
    EntryKind, OverLimit, Receipt, Tool, ToolCall, ToolResult, TraceContext, discovery,
};
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResponse, CallToolResult, CreateTaskResult, InputRequiredResult, InputResponses, JsonObject,
};
use serde_json::{Value, json};

use super::round::Round;
use super::{Server, exact, oversized, tasks};
use crate::auth::Identity;
use crate::channel::{Abilities, CallChannel, Guest, Leaving, Memory, Way};
use crate::config::Transport;
use crate::gateway::Visitor;
use crate::wire;

pub(super) const CALL_ID: &str = "io.cameleer/toolCallId";
pub(super) const CONVERSATION_ID: &str = "io.cameleer/conversationId";
pub(super) const PROMPT: &str = "io.cameleer/prompt";

/// A request.
pub(super) struct Asked {
    pub(super) kind: EntryKind,
    pub(super) call: Box<ToolCall>,
    pub(super) abilities: Abilities,
    /// What the round before has handed over.
    pub(super) state: Option<String>,
    pub(super) responses: InputResponses,
}

/// How the client of a request can be reached before its answer.
#[derive(Clone, Copy)]
pub(super) struct Reach<'a> {
    pub(super) way: Way<'a>,
    pub(super) guest: Option<&'a Arc<Guest>>,
    /// Is told the call's channel, to say there if the client cancels.
    pub(super) note: &'a (dyn Fn(&Arc<CallChannel>) + Sync),
}

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every answer is a result, and a box would cost each call"
)]
pub(super) enum Answer {
    Result(ToolResult),
    Question(Box<InputRequiredResult>),
    Task(Box<CreateTaskResult>),
}

/// A round that is about to run.
struct Turn {
    tool: Arc<Tool>,
    call: Box<ToolCall>,
    abilities: Abilities,
    round: Round,
    /// Whether the client's form may decide the call.
    is_trusted: bool,
}

/// Tells a call that its request is gone, unless that has been answered with a question.
struct Waiting<'a>(Option<&'a CallChannel>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|channel| channel.leave(Leaving::HungUp));
    }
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
        call.caller.trace =
            TraceContext::read(|name| abilities.meta.as_ref()?.get(name)?.as_str()).map(Box::new);
        Self { kind: EntryKind::Tool, call, abilities, state: None, responses: InputResponses::new() }
    }
}

impl Server {
    pub(super) async fn call(
        self: &Arc<Self>,
        mut asked: Asked,
        identity: &Identity,
        reach: Option<Reach<'_>>,
    ) -> Result<Answer, ErrorData> {
        let method = match asked.kind {
            EntryKind::Tool => "tools/call",
            EntryKind::Prompt => "prompts/get",
            _ => "resources/read",
        };
        let span = self.registry.trace_request(method, &mut asked.call);
        let answer = self.answer_call(asked, identity, reach).await;
        if let Some(span) = span {
            span.set("mcp.method.name", method);
            span.set(
                "network.transport",
                if self.config.transport == Some(Transport::Stdio) { "pipe" } else { "tcp" },
            );
            match &answer {
                Ok(Answer::Result(result)) => span.conclude(result),
                Ok(Answer::Question(_) | Answer::Task(_)) => {}
                Err(error) => span.fail_with_code(error.code.0.into()),
            }
        }
        answer
    }

    /// The rare ways are boxed, because their futures are large and every call would pay for moving them.
    async fn answer_call(
        self: &Arc<Self>,
        asked: Asked,
        identity: &Identity,
        reach: Option<Reach<'_>>,
    ) -> Result<Answer, ErrorData> {
        let Asked { kind, mut call, abilities, state, responses: answers } = asked;
        let answer = |result| Ok(Answer::Result(result));
        let has_discovery = self.config.has_discovery && kind == EntryKind::Tool;
        let is_wrapped = has_discovery && call.tool == discovery::CALL;
        if has_discovery && call.tool == discovery::SEARCH {
            let found = discovery::search(&self.registry, &call.arguments, self.offer_to(identity));
            return answer(Box::pin(found).await);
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
        let Some(tool) = self.exposed(kind, &call.tool) else {
            let refusal = Box::pin(self.registry.refuse_unknown(*call)).await;
            return match kind {
                _ if is_wrapped => answer(discovery::not_found()),
                EntryKind::Tool => Err(ErrorData::invalid_params(refusal.text, None)),
                _ => Err(ErrorData::invalid_params("There is no such prompt.", None)),
            };
        };
        // The envelope refuses and records it. Whatever else is wrong with the request must not give the tool away.
        let is_hidden = is_wrapped && !self.offers(&tool, identity);
        if let Err(missing) = tasks::check_that_it_can_follow(&tool, &abilities)
            && self.offers(&tool, identity)
        {
            return Err(missing);
        }

        let mut round = match state.filter(|_| !is_hidden) {
            Some(sealed) => Box::pin(self.resume(&call, &sealed, answers)).await?,
            None => Round { memory: Memory { answers, kept: None }, ..Round::default() },
        };
        let is_trusted = self.trusts_form_of(identity);
        // Another process may have shown the form, under other settings.
        round.approval.take_if(|_| !is_trusted);
        let profile = abilities.profile.clone();
        let turn = Turn { tool: Arc::clone(&tool), call, abilities, round, is_trusted };
        let answered = if profile.has_rounds && profile.can_be_asked() {
            Box::pin(self.run_in_rounds(turn, reach)).await?
        } else {
            self.run_to_its_end(turn, reach).await?
        };
        match answered {
            Answer::Result(ToolResult { task: Some(id), .. }) => {
                Ok(Answer::Task(Box::pin(self.announce_task(&id, identity)).await?.into()))
            }
            Answer::Result(result)
                if is_wrapped
                    && (result.is_unlisted
                        || (is_hidden && result.is_error() && result.handle.is_none())) =>
            {
                answer(discovery::not_found())
            }
            Answer::Result(mut result) => {
                let visitor = identity.visitor(profile, reach.and_then(|reach| reach.guest));
                self.prepare_result(&mut result, &tool, identity, &visitor).await;
                answer(result)
            }
            question => Ok(question),
        }
    }

    /// Makes `result` fit for a client to read.
    pub(super) async fn prepare_result(
        &self,
        result: &mut ToolResult,
        tool: &Tool,
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) {
        if !result.content.is_empty() && result.relayed.is_some() {
            Box::pin(self.publish_links(tool, &mut result.content, identity, visitor)).await;
        }
        wire::admit_that_its_result_is_lost(result, tool.definition());
        wire::say_that_it_did_not_run(result, tool.definition());
    }

    pub(super) fn tool_response(
        &self,
        answer: Answer,
        has_rounds: bool,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(match answer {
            Answer::Result(result) if result.relayed.is_some() => {
                let mut carrier = CallToolResult::success(Vec::new());
                carrier.meta = exact::carrying(wire::relayed(
                    result,
                    EntryKind::Tool,
                    has_rounds,
                    self.config.exposes_errors,
                )?);
                carrier.into()
            }
            Answer::Result(result) => wire::result(result, self.config.exposes_errors).into(),
            Answer::Question(question) => (*question).into(),
            Answer::Task(task) => (*task).into(),
        })
    }

    /// For a client that is asked while its request stays open, or not at all.
    async fn run_to_its_end(&self, turn: Turn, reach: Option<Reach<'_>>) -> Result<Answer, ErrorData> {
        let Turn { tool, call, abilities, round, is_trusted } = turn;
        let channel =
            CallChannel::new(tool, abilities, round.memory, reach.and_then(|reach| reach.guest.cloned()));
        let _waiting = Waiting(Some(&channel));
        let result = during(self.run(call, round.approval, is_trusted, &channel), &channel, reach).await;
        channel.missing_capability(&result).map_or(Ok(Answer::Result(result)), Err)
    }

    /// For a client that is asked by ending its request. The call then starts over, or [runs on](super::between_rounds).
    async fn run_in_rounds(
        self: &Arc<Self>,
        turn: Turn,
        reach: Option<Reach<'_>>,
    ) -> Result<Answer, ErrorData> {
        let Turn { tool, call, abilities, round, is_trusted } = turn;
        let asked = call.clone();
        let sameness = (!tool.is_read_only()).then(|| {
            json!([self.registry.fingerprint(&call), call.caller.call_id, call.caller.conversation])
                .to_string()
        });
        let (mut running, begin) = match self.between_rounds.take(round.held.as_deref(), sameness.as_deref())
        {
            Some(running) => {
                running.channel.next_round(abilities, &round.memory.answers);
                (running, None)
            }
            None => {
                let channel = CallChannel::new(tool, abilities, round.memory, None);
                let (server, own) = (Arc::clone(self), Arc::clone(&channel));
                // It must not tell its client anything before the way there is open.
                let (begin, may_begin) = tokio::sync::oneshot::channel::<()>();
                let work = async move {
                    let _ = may_begin.await;
                    server.run(call, round.approval, is_trusted, &own).await
                };
                (self.between_rounds.start(work, channel, sameness), Some(begin))
            }
        };
        let channel = Arc::clone(&running.channel);
        let mut waiting = Waiting(Some(&channel));
        let next = async {
            drop(begin);
            tokio::select! {
                biased;
                ended = &mut running.work => Ok(ended),
                questions = channel.awaited_questions() => Err(questions),
            }
        };
        let (questions, held) = match during(next, &channel, reach).await {
            Ok(ended) => {
                let result = ended.map_err(|_| ErrorData::internal_error("the call was cut short", None))?;
                let questions = channel.open_questions();
                if !result.needs_input || questions.is_empty() {
                    return channel.missing_capability(&result).map_or(Ok(Answer::Result(result)), Err);
                }
                (questions, None)
            }
            Err(questions) => {
                waiting.0 = None;
                let id = running.id.clone();
                self.between_rounds.keep(running);
                (questions, Some(id))
            }
        };
        Ok(Answer::Question(self.suspend(&asked, questions, channel.memory(), held)?.into()))
    }

    async fn run(
        &self,
        mut call: Box<ToolCall>,
        form: Option<Box<(String, Value)>>,
        is_trusted: bool,
        channel: &Arc<CallChannel>,
    ) -> ToolResult {
        let task_after = self.task_after(channel);
        if let Some(time) = task_after {
            *call = call.as_task_after(time);
        }
        let has_form = is_trusted && channel.abilities(|it| it.profile.can_elicit("form"));
        let may_stay = task_after.is_some() || channel.abilities(|it| !it.patience.is_zero());
        if !(form.is_some() || has_form || may_stay) {
            *call = call.with_client(channel.clone());
            return self.registry.call(call).await;
        }
        Box::pin(self.run_attended(*call, form, has_form, channel)).await
    }

    /// For a call that is needed again if it waits: for the client's form, and to keep the client.
    async fn run_attended(
        &self,
        call: ToolCall,
        form: Option<Box<(String, Value)>>,
        has_form: bool,
        channel: &Arc<CallChannel>,
    ) -> ToolResult {
        let mut result = match form.as_deref() {
            Some((handle, answer)) => self.decide(&call, handle, answer, channel).await,
            None => self.registry.call(call.clone().with_client(channel.clone())).await,
        };
        if let Some(handle) =
            result.handle.clone().filter(|_| form.is_none() && has_form && result.caller_may_decide)
        {
            result = self.ask_for_approval(&call, &handle, result, channel).await;
        }
        if result.handle.is_none() || result.needs_input {
            return result;
        }
        self.keep_client(call, result, channel).await
    }
}

/// Runs `work`, and meanwhile sends what the call wants sent.
async fn during<T>(work: impl Future<Output = T>, channel: &Arc<CallChannel>, reach: Option<Reach<'_>>) -> T {
    let work = std::pin::pin!(work);
    let Some(reach) = reach else { return work.await };
    (reach.note)(channel);
    Box::pin(reach.way.serve(channel.open_outbox(), work)).await
}
