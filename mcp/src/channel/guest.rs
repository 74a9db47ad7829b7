//! A client that stays connected, and so can be reached between its requests.

use std::sync::{Arc, Mutex};

use cameleer_runtime_agent::EntryKind;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{LogLevel, Outgoing};
use crate::lock;

/// How much news waits for a slow client. What comes later is dropped.
const BACKLOG: usize = 64;

pub(crate) struct Guest {
    news: mpsc::Sender<News>,
    /// Nothing in the stateless era, in which a client is asked things only during a request.
    outbox: Option<mpsc::UnboundedSender<Outgoing>>,
    pub(crate) log_level: Mutex<Option<LogLevel>>,
}

/// What an imported server tells a guest.
#[derive(Clone)]
pub(crate) enum News {
    ListChanged(EntryKind),
    /// A resource of this server has changed, with the parameters that say which.
    Updated(String, Value),
    /// Any other notification.
    Message(Value),
}

impl Guest {
    pub(crate) fn new(outbox: Option<mpsc::UnboundedSender<Outgoing>>) -> (Arc<Self>, mpsc::Receiver<News>) {
        let (news, received) = mpsc::channel(BACKLOG);
        (Arc::new(Self { news, outbox, log_level: Mutex::default() }), received)
    }

    pub(crate) fn can_be_asked(&self) -> bool {
        self.outbox.is_some()
    }

    pub(crate) fn tell(&self, news: News) {
        let _ = self.news.try_send(news);
    }

    pub(crate) fn log_level(&self) -> Option<LogLevel> {
        *lock(&self.log_level)
    }

    /// `request` has a `method` and `params`.
    pub(crate) fn ask(&self, request: Value) -> impl Future<Output = Result<Value, String>> + use<> {
        Outgoing::deliver(request, self.outbox.clone())
    }
}
