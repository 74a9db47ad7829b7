//! How a running tool reaches its client.
//!
//! rmcp ties a message to its request by the task that sends it, and a tool runs in another. So the tool hands
//! what it wants sent to the request's own task, which also means that nothing is sent once that has ended.

mod abilities;
mod guest;
mod question;
mod way;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::{Client, Notice, Question, Tool, ToolResult, Unanswered};
use rmcp::ErrorData;
use rmcp::model::{InputResponses, JsonObject};
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot};

pub(crate) use self::abilities::{Abilities, LogLevel, Profile};
pub(crate) use self::guest::{Guest, News};
pub(crate) use self::question::Request;
pub(crate) use self::way::{EventStream, Outgoing, Way};
use crate::lock;

/// How long a person has to answer.
pub(crate) const PATIENCE: Duration = Duration::from_mins(10);

pub(crate) struct CallChannel {
    /// What the client has called. The calls inside that share this.
    pub(crate) tool: Arc<Tool>,
    pub(crate) guest: Option<Arc<Guest>>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    abilities: Abilities,
    outbox: Option<mpsc::UnboundedSender<Outgoing>>,
    memory: Memory,
    open: Vec<OpenQuestion>,
    /// The questions that a handler waits at, between two rounds.
    awaited: Vec<(OpenQuestion, oneshot::Sender<Value>)>,
    /// A capability that a tool asked for in vain.
    missing: Option<&'static str>,
    left: Option<Leaving>,
    /// Its client has a task, and learns of questions and progress by asking after that.
    is_task: bool,
    last_progress: Option<String>,
}

/// What the rounds of a call hand on to one another.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    pub(crate) answers: InputResponses,
    /// Where each imported tool's own rounds stand.
    pub(crate) kept: Option<Box<JsonObject>>,
}

/// A question that ends a round.
#[derive(Clone)]
pub(crate) struct OpenQuestion {
    pub(crate) key: String,
    pub(crate) request: Request,
    /// The handle of the call that its answer decides. Only our own form has one, whatever key a tool gives its question.
    pub(crate) decides: Option<String>,
}

/// How a client has stopped waiting for its call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Leaving {
    /// It may come back for the answer.
    HungUp,
    Cancelled,
}

fn lacks(capability: &str) -> String {
    format!("the client did not declare the {capability} capability")
}

impl CallChannel {
    pub(crate) fn new(
        tool: Arc<Tool>,
        abilities: Abilities,
        memory: Memory,
        guest: Option<Arc<Guest>>,
    ) -> Arc<Self> {
        let state = Mutex::new(State { abilities, memory, ..State::default() });
        Arc::new(Self { tool, guest, state, changed: Notify::new() })
    }

    /// What the tool wants sent from now on. Each sender waits for its message, so no more pile up than the tool has branches.
    pub(crate) fn open_outbox(&self) -> mpsc::UnboundedReceiver<Outgoing> {
        let (outbox, requests) = mpsc::unbounded_channel();
        self.state().outbox = Some(outbox);
        requests
    }

    /// Whether `tool` is what the client has called, and not something inside that.
    pub(crate) fn is_for(&self, tool: &str) -> bool {
        self.tool.name() == tool
    }

    pub(crate) fn abilities<T>(&self, read: impl FnOnce(&Abilities) -> T) -> T {
        read(&self.state().abilities)
    }

    pub(crate) fn profile(&self) -> Profile {
        self.abilities(|abilities| abilities.profile.clone())
    }

    pub(crate) fn memory(&self) -> Memory {
        self.state().memory.clone()
    }

    pub(crate) fn kept(&self, key: &str) -> Option<Value> {
        self.state().memory.kept.as_mut()?.shift_remove(key)
    }

    pub(crate) fn keep(&self, key: &str, value: Value) {
        self.state().memory.kept.get_or_insert_default().insert(key.to_owned(), value);
    }

    pub(crate) fn has_kept_any(&self) -> bool {
        self.state().memory.kept.is_some()
    }

    /// Forgets the answer to `key`, and any question that is open, so that the next one takes its place.
    pub(crate) fn forget(&self, key: &str) {
        let mut state = self.state();
        state.memory.answers.remove(key);
        state.open.clear();
    }

    /// Notes that the open question is the approval form of the call `handle`.
    pub(crate) fn let_answer_decide(&self, handle: &str) {
        self.state().open.iter_mut().for_each(|open| open.decides = Some(handle.to_owned()));
    }

    pub(crate) fn open_questions(&self) -> Vec<OpenQuestion> {
        std::mem::take(&mut self.state().open)
    }

    /// Waits until a handler waits at a question that must end the round, and returns all such.
    pub(crate) async fn awaited_questions(&self) -> Vec<OpenQuestion> {
        self.wait_for(|state| Some(state.awaited_questions()).filter(|all| !all.is_empty() && !state.is_task))
            .await
    }

    /// What the task of a running call says: the questions that it waits at, and how far it is.
    pub(crate) fn task_news(&self) -> (Vec<OpenQuestion>, Option<String>) {
        let mut state = self.state();
        (state.awaited_questions(), state.last_progress.clone())
    }

    /// Goes on with a call that has run on since the last round.
    pub(crate) fn next_round(&self, abilities: Abilities, answers: &InputResponses) {
        self.state().abilities = abilities;
        self.answer_awaited(answers);
    }

    pub(crate) fn answer_awaited(&self, answers: &InputResponses) {
        let mut state = self.state();
        for (question, asker) in std::mem::take(&mut state.awaited) {
            match answers.get(&question.key).filter(|answer| question.request.is_answered_by(answer)) {
                Some(answer) => drop(asker.send(answer.clone())),
                None => state.awaited.push((question, asker)),
            }
        }
    }

    pub(crate) fn leave(&self, how: Leaving) {
        let mut state = self.state();
        match (state.is_task, how) {
            (true, Leaving::HungUp) => return,
            (true, Leaving::Cancelled) => state.awaited.clear(),
            (false, _) => {}
        }
        state.left = state.left.max(Some(how));
        self.changed.notify_waiters();
    }

    /// Waits until the client has left in this way, or a more final one.
    pub(crate) async fn left(&self, how: Leaving) {
        self.wait_for(|state| (state.left >= Some(how)).then_some(())).await;
    }

    /// The error that 2026-07-28 wants for a call that failed for lack of a capability.
    pub(crate) fn missing_capability(&self, result: &ToolResult) -> Option<ErrorData> {
        let state = self.state();
        let missing = state.missing.filter(|missing| {
            state.abilities.profile.has_rounds && result.is_error() && result.text == lacks(missing)
        })?;
        let error =
            ErrorData::missing_required_client_capability(serde_json::from_value(json!({missing: {}})).ok()?);
        Some(ErrorData::new(error.code, lacks(missing), error.data))
    }

    pub(crate) async fn tell_progress(&self, mut params: Value) {
        self.state().last_progress = params["message"].as_str().map(String::from);
        let Some(token) = self.abilities(|abilities| abilities.progress_token.clone()) else { return };
        params["progressToken"] = *token;
        let _ = self.send(json!({"method": "notifications/progress", "params": params})).await;
    }

    /// A client of the older era that has chosen no level gets what is `unasked`.
    pub(crate) async fn tell_log(&self, params: Value, is_sent_unasked: bool) {
        let is_wanted = self.abilities(|abilities| match abilities.log_level {
            Some(least) => least.admits(&params),
            None => is_sent_unasked && !abilities.profile.has_rounds,
        });
        if is_wanted {
            let _ = self.send(json!({"method": "notifications/message", "params": params})).await;
        }
    }

    async fn send(&self, message: Value) -> Result<Value, String> {
        let outbox = self.state().outbox.clone();
        Outgoing::deliver(message, outbox).await
    }

    /// The answer from an earlier round, or else the question ends this one.
    fn answer_from_round(&self, question: OpenQuestion) -> Result<Value, Unanswered> {
        let mut state = self.state();
        let answers = &mut state.memory.answers;
        if let Some(answer) =
            answers.get(&question.key).filter(|answer| question.request.is_answered_by(answer))
        {
            return Ok(answer.clone());
        }
        answers.remove(&question.key);
        state.open.push(question);
        Err(Unanswered::Later)
    }

    /// Ends the round, but not the call.
    async fn await_next_round(&self, question: OpenQuestion) -> Result<Value, String> {
        let (asker, answer) = oneshot::channel();
        self.state().awaited.push((question, asker));
        self.changed.notify_waiters();
        let answered = tokio::time::timeout(PATIENCE, answer).await;
        answered
            .map_err(|_| "it took longer than 10 minutes")?
            .map_err(|_| "it has cancelled the call".into())
    }

    async fn wait_for<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = look(&mut self.state()) {
                return found;
            }
            changed.await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn awaited_questions(&mut self) -> Vec<OpenQuestion> {
        self.awaited.retain(|(_, asker)| !asker.is_closed());
        self.awaited.iter().map(|(question, _)| question.clone()).collect()
    }
}

#[async_trait]
impl Client for CallChannel {
    fn follow_as_task(&self) {
        self.state().is_task = true;
    }

    async fn notify(&self, notice: Notice) {
        let given = |mut params: Value| {
            let fields = params.as_object_mut().into_iter();
            fields.for_each(|fields| fields.retain(|name, value| name == "data" || !value.is_null()));
            params
        };
        match notice {
            Notice::Progress { progress, total, message } => {
                self.tell_progress(given(json!({"progress": progress, "total": total, "message": message})))
                    .await;
            }
            Notice::Log { level, logger, data } => {
                self.tell_log(given(json!({"level": level, "logger": logger, "data": data})), false).await;
            }
        }
    }

    async fn ask(&self, key: &str, question: &Question) -> Result<Value, Unanswered> {
        let request = Request::of(question)
            .ok_or_else(|| Unanswered::Unavailable("the tool's question is not a valid request".into()))?;
        let capability = request.capability();
        let profile = self.profile();
        if !request.suits(&profile) {
            self.state().missing = Some(capability);
            return Err(Unanswered::Unavailable(lacks(capability)));
        }
        let open = OpenQuestion { key: key.to_owned(), request, decides: None };
        let is_for_task = {
            let state = self.state();
            state.is_task && !state.memory.answers.contains_key(key)
        };
        let answer = match question {
            _ if is_for_task => self.await_next_round(open).await,
            _ if !profile.has_rounds => self.send(open.request.0.clone()).await.and_then(|answer| {
                open.request
                    .is_answered_by(&answer)
                    .then_some(answer)
                    .ok_or("its reply is of another kind".into())
            }),
            Question::Relayed { is_awaited: true, .. } => self.await_next_round(open).await,
            _ => return self.answer_from_round(open),
        };
        answer.map_err(|why| {
            Unanswered::Unavailable(format!("the client did not answer the {capability} request: {why}"))
        })
    }
}
