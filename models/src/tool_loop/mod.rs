//! The loop: ask the model, run the calls that it asks for, and ask again, until it answers or meets a limit.

mod calls;
mod history;
mod offer;
mod pause;
mod result;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::{AiRegistry, CallContext, Caller, Conversation};
use serde_json::Value;
use tokio::time::Instant;

use self::calls::Settled;
use self::history::History;
use crate::ending::Ending;
use crate::provider::{Chunks, Request};
use crate::{Message, Model, ModelError, Response, Role, Settings, ToolUse, Usage};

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
    /// What tells this loop from others in that call. With it, the loop can [pause](Finish::has_paused) the call.
    pub place: Option<String>,
    /// How to ask the model for this message, in place of the loop's and the endpoint's settings.
    pub settings: Settings,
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
    /// Whether it has saved where it stands, so that its outer call must now [pause](CallContext::pause).
    pub has_paused: bool,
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
    /// The model or its provider's filter declined.
    Refused,
    /// The model's answer ends before it is whole.
    CutOff,
    /// The same call failed three times.
    RepeatedFailure,
    /// A call has begun to wait for a person.
    ApprovalRequired,
    /// A call still waits, so the message was not taken.
    ApprovalPending,
    /// A person said no.
    ApprovalDenied,
}

impl StopReason {
    /// What the user is told, unless the model's words are its answer.
    ///
    /// Words that came with a call may claim that it has run, and a denial names its operator and their reason.
    fn sentence(self) -> Option<&'static str> {
        match self {
            Self::Answer | Self::Refused | Self::CutOff => None,
            Self::ApprovalRequired | Self::ApprovalPending => Some("This waits for a person's approval."),
            Self::ApprovalDenied => Some("A person has denied the request that waited for approval."),
            Self::MaxTurns | Self::MaxTokens | Self::Deadline | Self::RepeatedFailure => {
                Some("The assistant stopped before it had an answer.")
            }
        }
    }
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
    conversation_id: Option<String>,
    /// The conversation of its calls.
    ids_count_in: Option<String>,
    history: History,
    kept: Option<Conversation>,
    /// How often each call has failed in a row.
    failures: HashMap<String, u32>,
    /// Whether the user's message has joined the conversation.
    has_taken_message: bool,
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
            conversation_id: requester.caller.conversation_id().map(String::from),
            ids_count_in: requester.outer.map_or(&requester.caller, CallContext::caller).conversation.clone(),
            history: History::default(),
            kept: None,
            failures: HashMap::new(),
            has_taken_message: false,
            finish: Finish::default(),
        };
        let bookmark = run.open_bookmark().await?;
        let reason = run.work(messages).await;
        if let Some(conversation) = run.kept.take() {
            conversation.release().await;
        }
        if let Some(bookmark) = bookmark {
            run.finish.has_paused = run.close_bookmark(bookmark, reason.as_ref().ok().copied()).await?;
        }
        let mut finish = Finish { reason: reason?, ..run.finish };
        if let Some(sentence) = finish.reason.sentence() {
            finish.text = sentence.into();
        }
        if !run.has_taken_message {
            finish.text += " Your last message was not read, so please send it again.";
        }
        Ok(finish)
    }
}

impl Run<'_> {
    async fn work(&mut self, messages: Vec<Message>) -> Result<StopReason, LoopError> {
        let Requester { registry, caller, outer, .. } = self.requester;
        if let Some(id) = self.memory_id() {
            // An agent inside a tool has its caller's conversation id, and must not wait for its caller's turn to end.
            let key = [caller.principal.as_str(), id, outer.map_or("", CallContext::tool)];
            let Some(taken) = self
                .in_time(registry.take_conversation(&key, self.terms.deadline.unwrap_or(LONGEST_QUEUE) * 2))
                .await
            else {
                return Ok(StopReason::Deadline);
            };
            let (conversation, history) = taken?;
            self.kept = Some(conversation);
            self.history = history;
        }
        // A loop that goes on from a pause has its message already.
        let goes_on = self.has_taken_message;
        match self.settle(true).await? {
            Some(StopReason::ApprovalRequired) if self.finish.waiting.iter().all(|call| !call.is_new) => {
                return Ok(StopReason::ApprovalPending);
            }
            Some(reason) if reason != StopReason::Answer || goes_on => return Ok(reason),
            _ => self.finish.text.clear(),
        }
        let (instructions, messages): (Vec<_>, Vec<_>) = messages
            .into_iter()
            .filter(|message| !message.text().trim().is_empty())
            .partition(|message| message.role == Role::System);
        let settings = self.settings(&instructions);
        // Unless another message has taken the conversation further meanwhile.
        let ends_in_results = self.history.messages.last().is_some_and(|last| last.role == Role::Tool);
        if !(goes_on && ends_in_results) {
            self.history.messages.extend(messages);
        }
        self.has_taken_message = true;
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
            let Some(response) = self.in_time(self.ask(&settings)).await.transpose()? else {
                return Ok(StopReason::Deadline);
            };
            if let Some(reason) = self.take(response).await? {
                return Ok(reason);
            }
        }
    }

    /// The id under which its conversation is kept, if it is.
    fn memory_id(&self) -> Option<&str> {
        self.conversation_id.as_deref().filter(|_| self.terms.has_memory)
    }

    /// The message's own settings count before the loop's, and those before the endpoint's.
    fn settings(&self, instructions: &[Message]) -> Settings {
        let of_loop = Settings { system_message: self.terms.system_message.clone(), ..Settings::default() };
        let mut settings = self.requester.settings.clone().or(&of_loop).or(&self.terms.model.settings);
        let texts = settings.system_message.take().into_iter().chain(instructions.iter().map(Message::text));
        settings.system_message = texts.reduce(|a, b| format!("{a}\n\n{b}"));
        settings
    }

    async fn ask(&self, settings: &Settings) -> Result<Response, ModelError> {
        let tools = self.offers();
        let request = Request { settings, messages: &self.history.messages, tools: &tools };
        let Some(observer) = self.requester.observer else {
            return self.terms.model.respond(&request, &Chunks::new(None)).await;
        };
        let (sender, mut streamed) = tokio::sync::mpsc::unbounded_channel();
        let respond = async move { self.terms.model.respond(&request, &Chunks::new(Some(sender))).await };
        let pass_on = async {
            while let Some(text) = streamed.recv().await {
                observer.chunk(text).await;
            }
        };
        tokio::join!(respond, pass_on).0
    }

    /// Acts on a response, and says why the loop ends, if it does.
    async fn take(&mut self, response: Response) -> Result<Option<StopReason>, LoopError> {
        let ending = response.ending();
        let mut calls: Vec<_> = response.message.calls().cloned().collect();
        let finish = &mut self.finish;
        finish.turns += 1;
        finish.tool_calls += calls.len();
        finish.usage = Usage {
            input: finish.usage.input + response.usage.input,
            output: finish.usage.output + response.usage.output,
        };
        finish.text = response.message.answer();
        let reason = match ending {
            Ending::Complete => StopReason::Answer,
            Ending::Refused => StopReason::Refused,
            Ending::OutputLimit | Ending::ContextLimit | Ending::Faulty => StopReason::CutOff,
        };
        if !ending.lets_calls_run() {
            // The turn is not kept, nor a message that led straight to it, or every later turn would end the same.
            return Ok(Some(reason));
        }
        if !self.terms.runs_tools {
            calls.pop_if(|_| ending == Ending::OutputLimit);
            finish.requested = calls;
            return Ok(Some(reason));
        }
        if let Some(unknown) =
            calls.iter().find(|call| self.terms.fails_on_unknown_tool && !self.is_offered(&call.name))
        {
            return Err(LoopError::UnknownTool(cameleer_control_proto::text::cut(&unknown.name, 80).into()));
        }
        self.history.begin(response);
        // Before any call starts, so that after a crash the same calls are asked after, and not made anew.
        self.save().await?;
        if calls.is_empty() { Ok(Some(reason)) } else { self.settle(false).await }
    }

    /// Gets the open calls their results, as far as that can be done now.
    async fn settle(&mut self, is_resumed: bool) -> Result<Option<StopReason>, LoopError> {
        if self.history.open.is_empty() {
            return Ok(None);
        }
        let Settled { reason, answer, waiting } = self.run_open_calls(is_resumed).await;
        self.finish.text = answer.unwrap_or_default();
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
