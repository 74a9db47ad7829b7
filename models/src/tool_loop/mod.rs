//! The loop: ask the model, run the calls that it asks for, and ask again, until it answers or meets a limit.

mod calls;
mod history;
mod offer;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::{AiRegistry, CallContext, Caller, Conversation};
use serde_json::Value;
use tokio::time::Instant;

use self::calls::Settled;
use self::history::History;
use crate::provider::Request;
use crate::{Message, Model, ModelError, Response, Role, ToolUse, Usage};

/// How long a message waits for the one before it in its conversation, if there is no deadline.
const LONGEST_QUEUE: Duration = Duration::from_mins(10);

/// A model with its tools and limits.
pub struct ToolLoop {
    /// The model.
    pub model: Model,
    /// The tags of the tools to offer; `*` offers all.
    pub tags: Vec<String>,
    /// The instructions, in place of the model endpoint's.
    pub system_message: Option<String>,
    /// The most model calls for one message.
    pub max_turns: u32,
    /// After so many tokens, the model is not asked again.
    pub max_tokens: Option<u64>,
    /// How long one message may take.
    pub deadline: Option<Duration>,
    /// Whether conversations are kept in the store.
    pub has_memory: bool,
    /// The most messages that are kept and sent.
    pub max_history: usize,
    /// How many calls of one turn run at once.
    pub parallel_calls: usize,
    /// A longer result is cut.
    pub max_result_chars: usize,
    /// Whether a call of a tool that is not offered is an error, and not just told to the model.
    pub fails_on_unknown_tool: bool,
    /// Whether to offer tool search in place of the searchable tools.
    pub searches: bool,
    /// Whether to run the calls. If not, the first response ends the loop.
    pub runs_tools: bool,
}

/// Who a loop works for.
pub struct Requester<'a> {
    /// The tools.
    pub registry: &'a AiRegistry,
    /// The principal and the conversation.
    pub caller: Caller,
    /// The call of a tool that the loop is a part of, if it is.
    pub outer: Option<&'a CallContext>,
    /// Who hears the model's text as it streams in.
    pub observer: Option<&'a dyn Observer>,
}

/// Hears a streamed response.
#[async_trait]
pub trait Observer: Send + Sync {
    /// Takes the next piece of text.
    async fn chunk(&self, text: String);
}

/// How a loop ended.
#[derive(Debug, Default)]
pub struct Finish {
    /// Why.
    pub reason: StopReason,
    /// The answer, or else a sentence for the user.
    pub text: String,
    /// Model calls.
    pub turns: u32,
    /// Tool calls that the model asked for.
    pub tool_calls: usize,
    /// Tokens, over all turns.
    pub usage: Usage,
    /// The calls that wait for a person.
    pub waiting: Vec<Waiting>,
    /// The calls that were asked for and not run, if the loop runs none.
    pub requested: Vec<ToolUse>,
}

/// Why a loop ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    /// The model answered.
    #[default]
    Answer,
    /// It was asked as often as it may be.
    MaxTurns,
    /// The tokens are spent.
    MaxTokens,
    /// The time is up.
    Deadline,
    /// The same call failed three times.
    RepeatedFailure,
    /// A call has begun to wait for a person.
    ApprovalRequired,
    /// A call still waits, so the message was not taken.
    ApprovalPending,
    /// A person said no.
    ApprovalDenied,
}

/// A call that waits for a person.
#[derive(Debug, Clone)]
pub struct Waiting {
    /// Its handle.
    pub handle: String,
    /// Its tool.
    pub tool: String,
    /// Its arguments.
    pub arguments: Value,
    /// Whether this message is the first to learn of it.
    pub is_new: bool,
}

/// Why a loop could not go on.
#[derive(Debug, thiserror::Error)]
pub enum LoopError {
    /// The model gave no response.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The conversation cannot be had or kept.
    #[error(transparent)]
    Store(#[from] cameleer_runtime_agent::Error),
    /// The model called a tool that it was not offered.
    #[error("the model called the tool `{0}`, which it was not offered")]
    UnknownTool(String),
}

/// One message's way through the loop.
struct Run<'a> {
    terms: &'a ToolLoop,
    requester: &'a Requester<'a>,
    deadline: Option<Instant>,
    history: History,
    kept: Option<Conversation>,
    /// How often each call has failed in a row.
    failures: HashMap<String, u32>,
    finish: Finish,
}

impl ToolLoop {
    /// A loop with the defaults of the `agent` step, and no tools.
    pub fn new(model: Model) -> Self {
        Self {
            model,
            tags: Vec::new(),
            system_message: None,
            max_turns: 10,
            max_tokens: None,
            deadline: None,
            has_memory: false,
            max_history: 100,
            parallel_calls: 4,
            max_result_chars: 20_000,
            fails_on_unknown_tool: false,
            searches: false,
            runs_tools: true,
        }
    }

    /// Works on the user's `messages`.
    pub async fn run(&self, messages: Vec<Message>, requester: &Requester<'_>) -> Result<Finish, LoopError> {
        let deadline = self.deadline.map(|time| Instant::now() + time);
        let mut run = Run {
            terms: self,
            requester,
            deadline,
            history: History::default(),
            kept: None,
            failures: HashMap::new(),
            finish: Finish::default(),
        };
        let reason = run.work(messages).await;
        if let Some(conversation) = run.kept.take() {
            conversation.release().await;
        }
        let mut finish = Finish { reason: reason?, ..run.finish };
        if finish.text.is_empty() {
            finish.text = match finish.reason {
                StopReason::Answer => String::new(),
                StopReason::ApprovalRequired | StopReason::ApprovalPending => {
                    "This waits for a person's approval.".into()
                }
                _ => "The assistant stopped before it had an answer.".into(),
            };
        }
        Ok(finish)
    }
}

impl Run<'_> {
    async fn work(&mut self, messages: Vec<Message>) -> Result<StopReason, LoopError> {
        let Requester { registry, caller, outer, .. } = self.requester;
        if let Some(id) = caller.conversation_id().filter(|_| self.terms.has_memory) {
            // An agent inside a tool has its caller's conversation id, and must not wait for its caller's turn to end.
            let key = [caller.principal.as_str(), id, outer.map_or("", CallContext::tool)];
            let Some(taken) = self
                .in_time(registry.take_conversation(&key, self.terms.deadline.unwrap_or(LONGEST_QUEUE) * 2))
                .await
            else {
                return Ok(StopReason::Deadline);
            };
            let (conversation, history) = taken?;
            (self.kept, self.history) = (Some(conversation), history);
            match self.settle(true).await? {
                Some(StopReason::ApprovalRequired) if self.finish.waiting.iter().all(|call| !call.is_new) => {
                    return Ok(StopReason::ApprovalPending);
                }
                Some(reason) if reason != StopReason::Answer => return Ok(reason),
                _ => self.finish.text.clear(),
            }
        }
        let (instructions, messages): (Vec<_>, Vec<_>) = messages
            .into_iter()
            .filter(|message| !message.text().trim().is_empty())
            .partition(|message| message.role == Role::System);
        let own = self.terms.system_message.clone().or(self.terms.model.system_message.clone());
        let system = own
            .into_iter()
            .chain(instructions.iter().map(Message::text))
            .reduce(|a, b| format!("{a}\n\n{b}"));
        self.history.messages.extend(messages);
        loop {
            if self.finish.turns >= self.terms.max_turns {
                return Ok(StopReason::MaxTurns);
            }
            if self
                .terms
                .max_tokens
                .is_some_and(|most| self.finish.usage.input + self.finish.usage.output >= most)
            {
                return Ok(StopReason::MaxTokens);
            }
            self.history.trim(self.terms.max_history);
            let Some(response) = self.in_time(self.ask(system.as_deref())).await.transpose()? else {
                return Ok(StopReason::Deadline);
            };
            if let Some(reason) = self.take(response).await? {
                return Ok(reason);
            }
        }
    }

    async fn ask(&self, system: Option<&str>) -> Result<Response, ModelError> {
        let (tools, (chunks, mut streamed)) = (self.offers(), tokio::sync::mpsc::unbounded_channel());
        let Some(observer) = self.requester.observer else {
            drop(streamed);
            return self
                .terms
                .model
                .respond(&Request { system, messages: &self.history.messages, tools: &tools }, &chunks)
                .await;
        };
        let respond = async move {
            self.terms
                .model
                .respond(&Request { system, messages: &self.history.messages, tools: &tools }, &chunks)
                .await
        };
        let pass_on = async {
            while let Some(text) = streamed.recv().await {
                observer.chunk(text).await;
            }
        };
        tokio::join!(respond, pass_on).0
    }

    /// Acts on a response, and says why the loop ends, if it does.
    async fn take(&mut self, response: Response) -> Result<Option<StopReason>, LoopError> {
        let (finish, calls): (_, Vec<_>) = (&mut self.finish, response.message.calls().cloned().collect());
        finish.turns += 1;
        finish.tool_calls += calls.len();
        finish.usage = Usage {
            input: finish.usage.input + response.usage.input,
            output: finish.usage.output + response.usage.output,
        };
        finish.text = response.message.text();
        if !self.terms.runs_tools {
            finish.requested = calls;
            return Ok(Some(StopReason::Answer));
        }
        if let Some(unknown) =
            calls.iter().find(|call| self.terms.fails_on_unknown_tool && !self.is_offered(&call.name))
        {
            return Err(LoopError::UnknownTool(cameleer_control_proto::text::cut(&unknown.name, 80).into()));
        }
        self.history.begin(response);
        // Before any call starts, so that after a crash the same calls are asked after, and not made anew.
        self.save().await?;
        if calls.is_empty() { Ok(Some(StopReason::Answer)) } else { self.settle(false).await }
    }

    /// Gets the open calls their results, as far as that can be done now.
    async fn settle(&mut self, is_resumed: bool) -> Result<Option<StopReason>, LoopError> {
        if self.history.open.is_empty() {
            return Ok(None);
        }
        let Settled { reason, text, waiting } = self.run_open_calls(is_resumed).await;
        self.finish.text = text.unwrap_or(std::mem::take(&mut self.finish.text));
        self.finish.waiting = waiting;
        self.history.close_if_settled();
        self.save().await.map(|()| reason)
    }

    async fn save(&self) -> Result<(), LoopError> {
        match &self.kept {
            Some(conversation) => Ok(conversation.save(&self.history).await?),
            None => Ok(()),
        }
    }

    /// Nothing, if the deadline comes first or the outer call is cancelled.
    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        use futures_util::future::OptionFuture;
        tokio::select! {
            biased;
            Some(()) = OptionFuture::from(self.deadline.map(tokio::time::sleep_until)) => None,
            Some(()) = OptionFuture::from(self.requester.outer.map(CallContext::cancelled)) => None,
            done = work => Some(done),
        }
    }
}
