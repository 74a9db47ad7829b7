//! Sorts what a server sends: an answer goes to its request, and anything else to the call that it belongs to, if it can
//! be told which that is.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use cameleer_runtime_agent::limits::JsonSize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::lines::{self, Text};
use super::{Failure, message};
use crate::lock;
use crate::outline::Heading;

/// How many of a server's questions may be open at once.
const MOST_QUESTIONS: usize = 64;
/// Shorter text would be found in places where it is no secret.
const SHORTEST_SECRET: usize = 8;

pub(in crate::gateway) struct Inbox {
    pub(super) limits: MessageLimits,
    awaited: Mutex<BTreeMap<u64, Awaited>>,
    /// Gets what belongs to no call.
    unasked: mpsc::Sender<Aside>,
    /// By the text of their ids.
    questions: Mutex<HashMap<String, CancellationToken>>,
    /// Our credentials, which some servers quote back.
    secrets: Mutex<Vec<String>>,
    why_closed: OnceLock<String>,
    closed: CancellationToken,
}

#[derive(Clone, Copy)]
pub(in crate::gateway) struct MessageLimits {
    pub(in crate::gateway) bytes: usize,
    pub(in crate::gateway) values: usize,
}

struct Awaited {
    answer: oneshot::Sender<Result<Value, Failure>>,
    listener: Option<Listener>,
}

/// A call that is on its way.
pub(in crate::gateway) struct Listener {
    pub(in crate::gateway) principal: String,
    pub(in crate::gateway) asides: mpsc::Sender<Aside>,
}

/// A notification or a question.
pub(in crate::gateway) struct Aside {
    pub(in crate::gateway) method: String,
    pub(in crate::gateway) params: Value,
    /// Only a question has one.
    pub(in crate::gateway) id: Option<Value>,
    /// Cancelled if the server takes its question back.
    pub(in crate::gateway) withdrawn: CancellationToken,
}

impl Aside {
    pub(in crate::gateway) fn request(&self) -> Value {
        json!({"method": self.method, "params": self.params})
    }
}

impl Inbox {
    /// How many notifications wait for a slow reader. Later ones are dropped.
    pub(in crate::gateway) const BACKLOG: usize = 1024;

    pub(in crate::gateway) fn new(limits: MessageLimits, unasked: mpsc::Sender<Aside>) -> Arc<Self> {
        Arc::new(Self {
            limits,
            awaited: Mutex::default(),
            unasked,
            questions: Mutex::default(),
            secrets: Mutex::default(),
            why_closed: OnceLock::new(),
            closed: CancellationToken::new(),
        })
    }

    pub(super) fn expect(
        &self,
        id: u64,
        listener: Option<Listener>,
    ) -> Result<oneshot::Receiver<Result<Value, Failure>>, Failure> {
        let mut awaited = lock(&self.awaited);
        if let Some(why) = self.why_closed.get() {
            return Err(Failure::NotSent(why.clone()));
        }
        let (answer, answered) = oneshot::channel();
        awaited.insert(id, Awaited { answer, listener });
        Ok(answered)
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        lock(&self.awaited).contains_key(&id)
    }

    /// Stops waiting for an answer, and says whether it still was.
    pub(super) fn forget(&self, id: u64) -> bool {
        lock(&self.awaited).remove(&id).is_some()
    }

    pub(super) fn close_question(&self, id: &Value) {
        lock(&self.questions).remove(&id.to_string());
    }

    /// Says that nothing more will come. The first reason counts.
    pub(super) fn close(&self, why: &str) {
        let mut awaited = lock(&self.awaited);
        self.why_closed.get_or_init(|| why.into());
        awaited.clear();
        self.closed.cancel();
    }

    pub(super) fn why_closed(&self) -> String {
        self.why_closed.get().cloned().unwrap_or_default()
    }

    pub(in crate::gateway) async fn closed(&self) -> String {
        self.closed.cancelled().await;
        self.why_closed()
    }

    /// From now on, `secret` is taken out of whatever the server sends.
    pub(super) fn hide(&self, secret: &str) {
        /// The headers of the configuration, and the last few tokens.
        const MOST: usize = 32;

        let mut secrets = lock(&self.secrets);
        if secret.len() >= SHORTEST_SECRET && !secrets.iter().any(|known| known == secret) {
            secrets.insert(0, secret.into());
            secrets.truncate(MOST);
        }
    }

    pub(super) fn without_secrets<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut text = Cow::Borrowed(text);
        for secret in lock(&self.secrets).iter() {
            if memchr::memmem::find(&text, secret.as_bytes()).is_some() {
                text = String::from_utf8_lossy(&text).replace(secret, "[REDACTED]").into_bytes().into();
            }
        }
        text
    }

    /// `related` is the request on whose HTTP response it came.
    pub(super) fn take(&self, text: Text, related: Option<u64>) {
        let MessageLimits { bytes, values } = self.limits;
        let (heading, problem) = match text {
            Text::TooLong(heading) => {
                (heading, format!("is larger than {bytes} bytes (camel.ai.max-result-size)"))
            }
            Text::Whole(text) => {
                let text = self.without_secrets(&text);
                let problem = if JsonSize::of_text(&text).values > values {
                    format!("has more than {values} values (camel.ai.max-json-values)")
                } else {
                    match message::parse(&text) {
                        Some(Value::Array(batch)) => {
                            return batch.into_iter().for_each(|it| self.sort(it, related));
                        }
                        Some(message) => return self.sort(message, related),
                        None => "cannot be read as JSON".into(),
                    }
                };
                (Heading::of(lines::from_first_brace(&text)), problem)
            }
        };
        if let Heading { id: Some(id), method: None } = heading {
            self.answer(id.to_string().parse().ok(), Err(Failure::Withheld(format!("its answer {problem}"))));
        }
    }

    fn sort(&self, message: Value, related: Option<u64>) {
        let Value::Object(mut message) = message else { return };
        let mut take = |field| message.get_mut(field).map(Value::take).filter(|value| !value.is_null());
        let id = take("id");
        if let Some(Value::String(method)) = take("method") {
            let params = take("params").filter(Value::is_object).unwrap_or_else(|| json!({}));
            return self.pass_on(Aside { method, params, id, withdrawn: CancellationToken::new() }, related);
        }
        let answered = id.as_ref().map_or(related, number);
        match (take("error"), take("result")) {
            (Some(error), _) => self.answer(answered, Err(Failure::Rpc(error))),
            (None, Some(result)) if id.is_some() && result.is_object() => self.answer(answered, Ok(result)),
            _ => {}
        }
    }

    pub(super) fn answer(&self, id: Option<u64>, answer: Result<Value, Failure>) {
        if let Some(awaited) = id.and_then(|id| lock(&self.awaited).remove(&id)) {
            let _ = awaited.answer.send(answer);
        }
    }

    fn pass_on(&self, aside: Aside, related: Option<u64>) {
        if let Some(id) = &aside.id {
            let mut questions = lock(&self.questions);
            if questions.len() >= MOST_QUESTIONS {
                return;
            }
            questions.insert(id.to_string(), aside.withdrawn.clone());
        }
        let call = match aside.method.as_str() {
            "notifications/cancelled" => {
                let withdrawn = lock(&self.questions).remove(&aside.params["requestId"].to_string());
                return withdrawn.iter().for_each(CancellationToken::cancel);
            }
            "notifications/progress" => match number(&aside.params["progressToken"]) {
                Some(id) => self.call(id),
                None => return,
            },
            "notifications/message" | "elicitation/create" | "sampling/createMessage" | "roots/list" => {
                related.map_or_else(|| self.only_call(), |id| self.call(id))
            }
            _ => None,
        };
        self.hand_to(call.as_ref().unwrap_or(&self.unasked), aside);
    }

    /// Takes back a question whose call has ended without answering it, since it may have been another call's.
    pub(in crate::gateway) fn hand_back(&self, question: Aside) {
        self.hand_to(&self.unasked, question);
    }

    pub(in crate::gateway) fn hand_to(&self, reader: &mpsc::Sender<Aside>, aside: Aside) {
        if let Err(unsent) = reader.try_send(aside) {
            unsent.into_inner().id.iter().for_each(|id| self.close_question(id));
        }
    }

    fn call(&self, id: u64) -> Option<mpsc::Sender<Aside>> {
        Some(lock(&self.awaited).get(&id)?.listener.as_ref()?.asides.clone())
    }

    fn only_call(&self) -> Option<mpsc::Sender<Aside>> {
        let awaited = lock(&self.awaited);
        let mut calls = awaited.values().filter_map(|awaited| awaited.listener.as_ref());
        calls.next().filter(|_| calls.next().is_none()).map(|only| only.asides.clone())
    }

    /// The newest call that is on its way, if all of them are one principal's.
    pub(in crate::gateway) fn newest_call(&self) -> Option<mpsc::Sender<Aside>> {
        let awaited = lock(&self.awaited);
        let mut calls = awaited.values().rev().filter_map(|awaited| awaited.listener.as_ref());
        let newest = calls.next()?;
        calls.all(|other| other.principal == newest.principal).then(|| newest.asides.clone())
    }
}

/// Some servers give an id back as text.
fn number(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
