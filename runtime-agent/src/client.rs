//! A running call's link to the client that made it: progress, logs, and questions for its user or its model.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::Instant;

use crate::lock;

/// The client behind a call. A door that can reach it, such as MCP, implements this.
#[async_trait]
pub trait Client: Any + Send + Sync {
    /// Tells it something, if it wants to hear that.
    async fn notify(&self, notice: Notice);

    /// Asks it. `key` names the question the same way in every round of the call.
    async fn ask(&self, key: &str, question: &Question) -> Result<Value, Unanswered>;

    /// Its request is about to be answered with a task, and the call goes on.
    fn follow_as_task(&self) {}
}

/// What a client is told while its call runs.
#[derive(Debug, Clone)]
pub enum Notice {
    /// How far the call is.
    Progress {
        /// So far.
        progress: f64,
        /// Of how much.
        total: Option<f64>,
        /// In words.
        message: Option<String>,
    },
    /// A log message.
    Log {
        /// One of [`Notice::LEVELS`].
        level: String,
        /// Who logs.
        logger: Option<String>,
        /// The message.
        data: Value,
    },
}

impl Notice {
    /// MCP's log levels, from the least severe.
    pub const LEVELS: [&str; 8] =
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
}

/// A question, as the parameters of its MCP request. The answer is that request's result.
#[derive(Debug, Clone)]
pub enum Question {
    /// `elicitation/create`, for the client's user.
    Elicit(Value),
    /// `sampling/createMessage`, for the client's model.
    Sample(Value),
    /// `roots/list`, for the folders that the client works in.
    Roots,
    /// Another server's question, which is passed on as it is.
    Relayed {
        /// Its `method` and `params`.
        request: Value,
        /// Whether that server waits for the answer, so that the handler cannot be told [`Unanswered::Later`].
        is_awaited: bool,
    },
}

/// Why a question has no answer. `?` turns it into the [`ToolError`] that it calls for.
#[derive(Debug, Clone)]
pub enum Unanswered {
    /// The client cannot be asked, or gave no usable answer.
    Unavailable(String),
    /// The client will call again with the answer. The handler must end now, and is then run again from its start.
    Later,
}

/// A client, as a call and the calls inside it share it.
pub(crate) struct ClientLink {
    client: Arc<dyn Client>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How often each key has been asked.
    asked: HashMap<String, u32>,
    /// How many questions are open, and since when.
    open: Option<(u32, Instant)>,
    waited: Duration,
}

impl std::fmt::Debug for ClientLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ClientLink")
    }
}

impl ClientLink {
    pub(crate) fn to(client: Arc<dyn Client>) -> Arc<Self> {
        Arc::new(Self { client, state: Mutex::default() })
    }

    pub(crate) fn client<T: Client>(&self) -> Option<Arc<T>> {
        (Arc::clone(&self.client) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    pub(crate) async fn notify(&self, notice: Notice) {
        self.client.notify(notice).await;
    }

    pub(crate) fn follow_as_task(&self) {
        self.client.follow_as_task();
    }

    /// A key that is asked again gets a number.
    pub(crate) async fn ask(&self, key: String, question: &Question) -> Result<Value, Unanswered> {
        let key = {
            let mut state = self.state();
            state.open = Some(state.open.map_or((1, Instant::now()), |(count, since)| (count + 1, since)));
            let count = state.asked.entry(key.clone()).or_default();
            *count += 1;
            if *count == 1 { key } else { format!("{key}-{count}") }
        };
        let _waiting = Waiting(self);
        self.client.ask(&key, question).await
    }

    /// The time spent waiting for answers, which no timeout counts.
    pub(crate) fn waited(&self) -> Duration {
        let state = self.state();
        state.waited + state.open.map(|(_, since)| since.elapsed()).unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// One open question.
struct Waiting<'a>(&'a ClientLink);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        match state.open.take() {
            Some((1, since)) => state.waited += since.elapsed(),
            open => state.open = open.map(|(count, since)| (count - 1, since)),
        }
    }
}
