//! Speaks JSON-RPC to one MCP server, over any of the three transports and in either era.
//!
//! Messages stay plain JSON. rmcp's client reads them into its types, and so drops what it does not know, and loses a whole
//! list to one malformed tool.

mod events;
mod failure;
mod headers;
mod http;
mod inbox;
mod lines;
mod message;
mod old_sse;
mod process;
mod stream;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde_json::{Value, json};

pub(super) use self::failure::Failure;
pub(super) use self::http::{Http, pool as http_pool};
pub(super) use self::inbox::{Aside, Inbox, Listener, MessageLimits};
pub(super) use self::old_sse::OldSse;
pub(super) use self::process::Process;
use crate::channel::Profile;

/// The newest revision with a handshake. A server that also speaks the one without agrees to it.
pub(super) const LAST_WITH_SESSIONS: &str = "2025-11-25";
pub(super) const STATELESS: &str = "2026-07-28";

pub(super) struct Client {
    transport: Arc<Transport>,
    pub(super) inbox: Arc<Inbox>,
    last_id: AtomicU64,
    pub(super) revision: Arc<str>,
    /// What the server has said about itself.
    pub(super) greeting: Value,
}

pub(super) enum Transport {
    Process(Process),
    Http(Arc<Http>),
    OldSse(OldSse),
}

pub(super) struct Request<'a> {
    pub(super) id: u64,
    pub(super) method: &'a str,
    pub(super) params: Value,
    /// The tool's schema, which may want arguments repeated in headers.
    pub(super) schema: Option<&'a Value>,
    pub(super) listener: Option<Listener>,
}

/// A message on its way.
struct Outgoing<'a> {
    json: Vec<u8>,
    revision: &'a str,
    /// Nothing, for a notification or an answer.
    request: Option<&'a Request<'a>>,
}

#[derive(Serialize)]
struct RequestMessage<'a> {
    jsonrpc: &'static str,
    id: u64,
    method: &'a str,
    params: &'a Value,
}

/// A request that has no answer yet. Dropping it tells the server that none is wanted.
struct Awaiting<'a> {
    client: &'a Client,
    id: u64,
    may_be_cancelled: bool,
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        if self.client.inbox.forget(self.id) && self.may_be_cancelled {
            self.client.cancel(self.id);
        }
    }
}

impl Client {
    pub(super) fn new(transport: Transport, inbox: Arc<Inbox>) -> Self {
        Self {
            transport: transport.into(),
            inbox,
            last_id: AtomicU64::new(0),
            revision: "".into(),
            greeting: Value::Null,
        }
    }

    /// Opens a session of the older era.
    pub(super) async fn initialize(&mut self, profile: &Profile) -> Result<(), Failure> {
        self.revision = "".into();
        let params = json!({"protocolVersion": LAST_WITH_SESSIONS, "capabilities": profile.capabilities(), "clientInfo": ourselves()});
        self.greeting = self.ask("initialize", params).await?;
        let agreed = self.greeting["protocolVersion"].as_str().filter(|agreed| agreed.is_ascii());
        self.revision = agreed.ok_or_else(|| Failure::Lost("it names no revision of MCP".into()))?.into();
        self.notify("notifications/initialized").await
    }

    /// Asks whether the server speaks the stateless era, and speaks that from then on.
    pub(super) async fn discover(&mut self, profile: &Profile) -> Result<(), Failure> {
        self.revision = STATELESS.into();
        self.greeting = self.ask("server/discover", profile.in_meta()).await?;
        let mut revisions = self.greeting["supportedVersions"].as_array().into_iter().flatten();
        if !revisions.any(|revision| revision == STATELESS) {
            return Err(Failure::Lost("it speaks no revision of MCP that we do".into()));
        }
        Ok(())
    }

    pub(super) fn has_rounds(&self) -> bool {
        *self.revision >= *STATELESS
    }

    /// Whether nothing ties one request to the next, so that all callers can share this.
    pub(super) fn is_stateless(&self) -> bool {
        matches!(&*self.transport, Transport::Http(http) if !http.has_session())
    }

    /// What the server has declared under this path of its capabilities, such as `resources/subscribe`.
    pub(super) fn declares(&self, capability: &str) -> bool {
        let declared = self.greeting.pointer(&format!("/capabilities/{capability}"));
        declared.is_some_and(|declared| !declared.is_null() && *declared != false)
    }

    pub(super) fn prepare<'a>(&self, method: &'a str, params: Value) -> Request<'a> {
        Request { id: self.next_id(), method, params, schema: None, listener: None }
    }

    pub(super) fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// A request of our own, to which nothing but its answer belongs.
    pub(super) async fn ask(&self, method: &str, params: Value) -> Result<Value, Failure> {
        self.send(&mut self.prepare(method, params)).await
    }

    pub(super) async fn send(&self, request: &mut Request<'_>) -> Result<Value, Failure> {
        if self.has_rounds() {
            let meta = &mut request.params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            meta["io.modelcontextprotocol/clientInfo"] = ourselves();
            if meta.get(Profile::META_KEY).is_none() {
                meta[Profile::META_KEY] = json!({});
            }
        }
        let Request { id, method, .. } = *request;
        let mut answer = self.inbox.expect(id, request.listener.take())?;
        let is_handshake = matches!(method, "initialize" | "server/discover");
        let mut awaiting = Awaiting { client: self, id, may_be_cancelled: !is_handshake };

        let message = RequestMessage { jsonrpc: "2.0", id, method, params: &request.params };
        let json = serde_json::to_vec(&message).expect("a message has string keys");
        let sending =
            self.transport.send(Outgoing { json, revision: &self.revision, request: Some(request) });
        let answered = tokio::select! {
            biased;
            sent = sending => match sent {
                Ok(()) => answer.await,
                Err(failure) => {
                    awaiting.may_be_cancelled = false;
                    return Err(failure);
                }
            },
            answered = &mut answer => answered,
        };
        answered.unwrap_or_else(|_| Err(Failure::Lost(self.inbox.why_closed())))
    }

    /// Tells the server to stop working on a request, and says whether its answer may come all the same.
    pub(super) fn cancel(&self, id: u64) -> bool {
        // There, hanging up is how a request is cancelled.
        let hangs_up = self.has_rounds() && matches!(*self.transport, Transport::Http(_));
        if !hangs_up {
            self.post(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
        }
        !hangs_up
    }

    pub(super) async fn notify(&self, method: &str) -> Result<(), Failure> {
        self.transport.tell(json!({"method": method}), &self.revision).await
    }

    /// Answers a question of the server's.
    pub(super) fn reply(&self, id: Value, answer: Result<Value, String>) {
        self.inbox.close_question(&id);
        self.post(match answer {
            Ok(result) => json!({"id": id, "result": result}),
            Err(why) => json!({"id": id, "error": {"code": -32603, "message": why}}),
        });
    }

    /// Sends `message` without waiting for that.
    pub(super) fn post(&self, message: Value) {
        let (transport, revision) = (Arc::clone(&self.transport), Arc::clone(&self.revision));
        // Without a runtime the process is ending.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { transport.tell(message, &revision).await });
        }
    }

    /// Hears what the server sends outside any request, where that needs a stream of its own.
    pub(super) async fn listen(&self) {
        if let (Transport::Http(http), false) = (&*self.transport, self.has_rounds()) {
            http.listen(&self.revision).await;
        }
    }

    /// Keeps what a process writes to its stderr out of our log.
    pub(super) fn mute(&self, is_muted: bool) {
        if let Transport::Process(process) = &*self.transport {
            process.mute(is_muted);
        }
    }

    /// Ends the session, or gives the process a moment to exit by itself.
    pub(super) async fn close(&self) {
        let ended = async {
            match &*self.transport {
                Transport::Process(process) => process.close().await,
                Transport::Http(http) => http.end_session(&self.revision).await,
                Transport::OldSse(_) => {}
            }
        };
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), ended).await;
        self.inbox.close("it was closed");
    }
}

impl Transport {
    async fn send(&self, message: Outgoing<'_>) -> Result<(), Failure> {
        match self {
            Self::Process(process) => process.send(message.json).await,
            Self::Http(http) => http.send(message).await,
            Self::OldSse(sse) => Box::pin(sse.send(message)).await,
        }
    }

    async fn tell(&self, mut message: Value, revision: &str) -> Result<(), Failure> {
        message["jsonrpc"] = "2.0".into();
        self.send(Outgoing { json: message.to_string().into(), revision, request: None }).await
    }
}

fn ourselves() -> Value {
    json!({"name": "cameleer", "version": cameleer_control_proto::VERSION})
}
