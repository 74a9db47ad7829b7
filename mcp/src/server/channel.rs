//! How a running tool reaches its client.
//!
//! rmcp ties a message to its request by the task that sends it, and a tool runs in another. So the tool hands
//! what it wants sent to the request's own task, which also means that nothing is sent once that has ended.

#![expect(
    deprecated,
    reason = "logging and sampling are on their way out of the protocol, and tools still use them"
)]

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use cameleer_runtime_agent::{Client, Notice, Question, ToolResult, Unanswered};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rmcp::model::{
    ClientCapabilities, CreateMessageResult, CustomRequest, ElicitResult, InputResponses, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::question::ValidQuestion;
use super::round::PATIENCE;
use crate::wire;

/// What a client can be asked, and wants to be told.
#[derive(Default)]
pub(super) struct Abilities {
    can_elicit: bool,
    can_sample: bool,
    /// From 2026-07-28, a question ends the request, and the client calls again with the answer.
    has_rounds: bool,
    progress_token: Option<Box<Value>>,
    /// The index of the least severe level that the client wants.
    log_level: Option<usize>,
}

pub(super) struct CallChannel {
    abilities: Abilities,
    outbox: Option<mpsc::UnboundedSender<Outgoing>>,
    state: Mutex<State>,
}

struct State {
    answers: InputResponses,
    open: Option<Box<OpenQuestion>>,
    /// A capability that a tool asked for in vain.
    missing: Option<&'static str>,
}

/// The question that ends a round.
pub(super) struct OpenQuestion {
    pub(super) key: String,
    pub(super) question: ValidQuestion,
    /// The handle of the call that its answer decides. Only our own form has one, whatever key a tool gives its question.
    pub(super) decides: Option<String>,
}

/// A message without its `jsonrpc` and `id`, and who waits for it to be sent or answered.
pub(super) struct Outgoing(Value, oneshot::Sender<Result<Value, String>>);

/// The response of a request in an HTTP session, for events of our own.
#[derive(Clone)]
pub(super) struct EventStream(pub(super) mpsc::Sender<Value>);

#[derive(Clone, Copy)]
pub(super) struct Way<'a> {
    pub(super) peer: &'a Peer<RoleServer>,
    pub(super) events: Option<&'a EventStream>,
}

fn level_index(level: &str) -> Option<usize> {
    Notice::LEVELS.iter().position(|known| *known == level)
}

fn lacks(capability: &str) -> String {
    format!("the client did not declare the {capability} capability")
}

impl Abilities {
    pub(super) fn of(declared: &ClientCapabilities, has_rounds: bool) -> Self {
        // No mode named means forms.
        let can_elicit =
            declared.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        Self { can_elicit, can_sample: declared.sampling.is_some(), has_rounds, ..Self::default() }
    }

    pub(super) fn listening(self, progress_token: Option<&Value>, log_level: Option<&Value>) -> Self {
        let log_level = log_level.and_then(Value::as_str).and_then(level_index);
        Self { progress_token: progress_token.cloned().map(Box::new), log_level, ..self }
    }
}

impl CallChannel {
    pub(super) fn new(
        abilities: Abilities,
        answers: InputResponses,
        is_reachable: bool,
    ) -> (Arc<Self>, Option<mpsc::UnboundedReceiver<Outgoing>>) {
        // Each sender waits for its message, so no more pile up than the tool has branches.
        let (outbox, requests) = is_reachable.then(mpsc::unbounded_channel).unzip();
        let state = Mutex::new(State { answers, open: None, missing: None });
        (Arc::new(Self { abilities, outbox, state }), requests)
    }

    pub(super) fn can_be_asked(&self) -> bool {
        self.abilities.can_elicit || self.abilities.can_sample
    }

    pub(super) fn can_elicit(&self) -> bool {
        self.abilities.can_elicit
    }

    pub(super) fn answers(&self) -> InputResponses {
        std::mem::take(&mut self.state().answers)
    }

    /// Forgets the answer to `key`, and any question that is open, so that the next one takes its place.
    pub(super) fn forget(&self, key: &str) {
        let mut state = self.state();
        state.answers.remove(key);
        state.open = None;
    }

    /// Notes that the open question is the approval form of the call `handle`.
    pub(super) fn let_answer_decide(&self, handle: &str) {
        if let Some(open) = &mut self.state().open {
            open.decides = Some(handle.to_owned());
        }
    }

    pub(super) fn open_question(&self) -> Option<OpenQuestion> {
        self.state().open.take().map(|open| *open)
    }

    /// The error that 2026-07-28 wants for a call that failed for lack of a capability.
    pub(super) fn missing_capability(&self, result: &ToolResult) -> Option<ErrorData> {
        let missing = self.state().missing.filter(|missing| {
            self.abilities.has_rounds && result.is_error() && result.text == lacks(missing)
        })?;
        let error =
            ErrorData::missing_required_client_capability(serde_json::from_value(json!({missing: {}})).ok()?);
        Some(ErrorData::new(error.code, lacks(missing), error.data))
    }

    async fn send(&self, message: Value) -> Result<Value, String> {
        let (reply, answer) = oneshot::channel();
        let _ = self.outbox.as_ref().map(|outbox| outbox.send(Outgoing(message, reply)));
        answer.await.unwrap_or_else(|_| Err("it has gone".into()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Client for CallChannel {
    async fn notify(&self, notice: Notice) {
        let (method, mut params) = match notice {
            Notice::Progress { progress, total, message } if self.abilities.progress_token.is_some() => (
                "notifications/progress",
                json!({"progressToken": self.abilities.progress_token, "progress": progress, "total": total, "message": message}),
            ),
            Notice::Log { level, logger, data }
                if self.abilities.log_level.is_some_and(|least| level_index(&level) >= Some(least)) =>
            {
                ("notifications/message", json!({"level": level, "logger": logger, "data": data}))
            }
            _ => return,
        };
        params
            .as_object_mut()
            .into_iter()
            .for_each(|params| params.retain(|name, value| name == "data" || !value.is_null()));
        let _ = self.send(json!({"method": method, "params": params})).await;
    }

    async fn ask(&self, key: &str, question: &Question) -> Result<Value, Unanswered> {
        let (capability, is_declared, request, is_answer): (_, _, _, fn(&Value) -> bool) = match question {
            Question::Elicit(params) => (
                "elicitation",
                self.abilities.can_elicit,
                json!({"method": "elicitation/create", "params": params}),
                |it| wire::typed::<ElicitResult>(it).is_ok(),
            ),
            Question::Sample(params) => (
                "sampling",
                self.abilities.can_sample,
                json!({"method": "sampling/createMessage", "params": params}),
                |it| wire::typed::<CreateMessageResult>(it).is_ok(),
            ),
        };
        if !is_declared {
            self.state().missing = Some(capability);
            return Err(Unanswered::Unavailable(lacks(capability)));
        }
        let question = ValidQuestion::new(&request).ok_or_else(|| {
            Unanswered::Unavailable(format!("the tool's question is not a valid {capability} request"))
        })?;
        if self.abilities.has_rounds {
            let mut state = self.state();
            if let Some(answer) = state.answers.get(key).filter(|answer| is_answer(answer)) {
                return Ok(answer.clone());
            }
            state.answers.remove(key);
            state.open.get_or_insert(OpenQuestion { key: key.to_owned(), question, decides: None }.into());
            return Err(Unanswered::Later);
        }
        let answer = self.send(question.exact).await.and_then(|answer| {
            is_answer(&answer).then_some(answer).ok_or("its reply is of another kind".into())
        });
        answer.map_err(|why| {
            Unanswered::Unavailable(format!("the client did not answer the {capability} request: {why}"))
        })
    }
}

impl Way<'_> {
    /// Runs `work`, and meanwhile sends what the tool wants sent.
    pub(super) async fn serve<T>(
        self,
        mut requests: mpsc::UnboundedReceiver<Outgoing>,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> T {
        let mut sending = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                // First, so that a question that has lost its point is taken back before the answer goes.
                Some(()) = sending.next() => {}
                done = &mut work => {
                    let _ = futures_util::poll!(sending.next());
                    return done;
                }
                Some(Outgoing(message, mut reply)) = requests.recv() => sending.push(async move {
                    let sent = self.send(message, &mut reply).await;
                    let _ = reply.send(sent);
                }),
            }
        }
    }

    async fn send(
        self,
        mut message: Value,
        reply: &mut oneshot::Sender<Result<Value, String>>,
    ) -> Result<Value, String> {
        if let Some(events) = self.events.filter(|_| message["method"] == "notifications/message") {
            // rmcp would put it on the session's other stream, which a client need not open.
            message["jsonrpc"] = "2.0".into();
            return events.0.send(message).await.map(|()| Value::Null).map_err(|error| error.to_string());
        }
        if message["method"].as_str().is_some_and(|method| method.starts_with("notifications/")) {
            let notification = wire::typed(&message).map_err(|error| error.to_string())?;
            return self
                .peer
                .send_notification(notification)
                .await
                .map(|()| Value::Null)
                .map_err(|error| error.to_string());
        }
        let params = message["params"].take();
        let request = CustomRequest::new(message["method"].as_str().unwrap_or_default(), Some(params));
        let mut asked = self
            .peer
            .send_cancellable_request(ServerRequest::CustomRequest(request), PeerRequestOptions::no_options())
            .await
            .map_err(|error| error.to_string())?;
        let answer = tokio::select! {
            answer = &mut asked.rx => answer.ok(),
            () = reply.closed() => None,
            () = tokio::time::sleep(PATIENCE) => None,
        };
        match answer {
            Some(answer) => serde_json::to_value(answer.map_err(|error| error.to_string())?)
                .map_err(|error| error.to_string()),
            None => {
                let _ = asked.cancel(Some("the question is no longer open".into())).await;
                Err("it took longer than 10 minutes".into())
            }
        }
    }
}
