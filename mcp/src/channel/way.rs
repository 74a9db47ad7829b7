//! Sends what a tool wants sent, from the task of the request that it belongs to.

use std::pin::Pin;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rmcp::model::{CustomNotification, CustomRequest, ServerNotification, ServerRequest};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleServer};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::PATIENCE;
use crate::wire;

/// A message without its `jsonrpc` and `id`, and who waits for it to be sent or answered.
pub(crate) struct Outgoing(Value, oneshot::Sender<Result<Value, String>>);

/// The response of a request in an HTTP session, for events of our own.
#[derive(Clone)]
pub(crate) struct EventStream(pub(crate) mpsc::Sender<Value>);

#[derive(Clone, Copy)]
pub(crate) struct Way<'a> {
    pub(crate) peer: &'a Peer<RoleServer>,
    pub(crate) events: Option<&'a EventStream>,
}

impl Way<'_> {
    /// Runs `work`, and meanwhile sends what the tool wants sent.
    pub(crate) async fn serve<T>(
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

    /// Sends a notification.
    pub(crate) async fn tell(self, mut message: Value) -> Result<(), String> {
        if let Some(events) = self.events.filter(|_| message["method"] == "notifications/message") {
            // rmcp would put it on the session's other stream, which a client need not open.
            message["jsonrpc"] = "2.0".into();
            return events.0.send(message).await.map_err(|error| error.to_string());
        }
        let notification = wire::typed(&message).unwrap_or_else(|_| {
            let method = message["method"].as_str().unwrap_or_default();
            ServerNotification::CustomNotification(CustomNotification::new(
                method,
                Some(message["params"].clone()),
            ))
        });
        self.peer.send_notification(notification).await.map_err(|error| error.to_string())
    }

    async fn send(
        self,
        mut message: Value,
        reply: &mut oneshot::Sender<Result<Value, String>>,
    ) -> Result<Value, String> {
        if message["method"].as_str().is_some_and(|method| method.starts_with("notifications/")) {
            return self.tell(message).await.map(|()| Value::Null);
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

impl Outgoing {
    /// Sends `message` to whoever reads `outbox`, and waits until it is sent or answered.
    pub(super) async fn deliver(
        message: Value,
        outbox: Option<mpsc::UnboundedSender<Self>>,
    ) -> Result<Value, String> {
        let (reply, answer) = oneshot::channel();
        let _ = outbox.map(|outbox| outbox.send(Self(message, reply)));
        answer.await.unwrap_or_else(|_| Err("it has gone".into()))
    }
}
