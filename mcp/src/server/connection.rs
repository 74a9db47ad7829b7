//! What rmcp talks to: one for each session, for stdio, or for each request of the stateless era.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use axum::http::request::Parts;
use cameleer_runtime_agent::{EntryKind, Receipt, Receipts, Session};
use rmcp::model::{InputResponses, JsonObject, ProtocolVersion, RequestId};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::Value;
use tokio::sync::{OnceCell, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use super::call::{Answer, Asked, CALL_ID, CONVERSATION_ID, PROMPT, Reach};
use super::hold::WAIT;
use super::news::{Notifications, Subscriptions};
use super::stdio::Unsent;
use crate::auth::Identity;
use crate::channel::{Abilities, CallChannel, EventStream, Guest, Leaving, LogLevel, Profile, Way};
use crate::gateway::Visitor;
use crate::lock;

pub(super) struct Connection {
    pub(super) server: Arc<Server>,
    /// Who is on stdio, and the receipts of its answers.
    stdio: Option<(Arc<Identity>, Arc<Unsent>)>,
    /// Set once the registry knows who is on stdio.
    introduced: OnceCell<()>,
    /// What stands in for a conversation in the older era, once it has made a call.
    session: OnceLock<Session>,
    /// The client in the older era, and the task that tells and asks it things between its requests.
    guest: OnceLock<(Arc<Guest>, AbortOnDropHandle<()>)>,
    pub(super) subscriptions: Subscriptions,
    /// The calls that a `notifications/cancelled` may name. rmcp does not tell that from a client that has gone.
    calls: Mutex<HashMap<RequestId, Weak<CallChannel>>>,
}

/// Who makes a request.
pub(super) struct Requester<'a> {
    pub(super) identity: Arc<Identity>,
    pub(super) profile: Profile,
    pub(super) guest: Option<&'a Arc<Guest>>,
}

/// What a request wants run, and what it has from the round before.
pub(super) struct Wanted<'a> {
    pub(super) kind: EntryKind,
    /// Its name in the catalog.
    pub(super) name: &'a str,
    pub(super) arguments: Option<JsonObject>,
    pub(super) state: Option<String>,
    pub(super) responses: Option<InputResponses>,
}

impl Requester<'_> {
    pub(super) fn visitor(&self) -> Visitor<'_> {
        self.identity.visitor(self.profile.clone(), self.guest)
    }
}

impl Connection {
    pub(super) fn new(server: &Arc<Server>, stdio: Option<(Arc<Identity>, Arc<Unsent>)>) -> Self {
        Self {
            server: Arc::clone(server),
            stdio,
            introduced: OnceCell::new(),
            session: OnceLock::new(),
            guest: OnceLock::new(),
            subscriptions: Subscriptions::default(),
            calls: Mutex::default(),
        }
    }

    pub(super) fn identity(&self, http: Option<&Parts>) -> Arc<Identity> {
        let verified = http
            .and_then(|parts| parts.extensions.get())
            .or(self.stdio.as_ref().map(|(identity, _)| identity));
        Arc::clone(verified.expect("the transport has verified the caller"))
    }

    pub(super) async fn requester(
        &self,
        context: &RequestContext<RoleServer>,
    ) -> Result<Requester<'_>, ErrorData> {
        // A client on stdio may be a coding agent, which must be known before it can have a call waiting.
        if let Some(client) = self.stdio.as_ref().and_then(|_| context.client_info()) {
            let noted = self
                .introduced
                .get_or_try_init(|| self.server.registry.note_stdio_client(&client.name))
                .await;
            noted.map_err(|error| ErrorData::internal_error(error.message, None))?;
        }
        let has_rounds = context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let identity = self.identity(context.extensions.get());
        Ok(Requester {
            profile: Profile::declared(&context.client_capabilities().unwrap_or_default(), has_rounds),
            guest: (!has_rounds).then(|| self.guest(&context.peer, &identity)),
            identity,
        })
    }

    /// From the first time on, the client is told its notifications.
    pub(super) fn guest(&self, peer: &Peer<RoleServer>, identity: &Arc<Identity>) -> &Arc<Guest> {
        let welcome = || {
            let (outbox, questions) = mpsc::unbounded_channel();
            let (guest, news) = Guest::new(Some(outbox));
            let mut notifications =
                Notifications::new(&self.server, Arc::clone(identity), self.subscriptions.clone(), news);
            let peer = peer.clone();
            let task = tokio::spawn(async move {
                let way = Way { peer: &peer, events: None };
                let telling = async {
                    while let Some(messages) = notifications.next().await {
                        for message in messages {
                            let _ = way.tell(message).await;
                        }
                    }
                };
                way.serve(questions, std::pin::pin!(telling)).await;
            });
            (guest, AbortOnDropHandle::new(task))
        };
        &self.guest.get_or_init(welcome).0
    }

    pub(super) async fn call(
        &self,
        wanted: Wanted<'_>,
        requester: &Requester<'_>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Answer, ErrorData> {
        let Requester { identity, profile, guest } = requester;
        let meta = &context.meta;
        let others: JsonObject = meta
            .iter()
            .filter(|(key, _)| Abilities::passes_on(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let level =
            meta.get("io.modelcontextprotocol/logLevel").and_then(Value::as_str).and_then(LogLevel::named);
        let progress_token = meta.get("progressToken").cloned().map(Box::new);
        let client =
            progress_token.as_ref().map(|_| context.client_info().map(|it| it.name).unwrap_or_default());
        let has_tasks = context.client_capabilities().is_some_and(|declared| declared.supports_tasks());
        let abilities = Abilities {
            profile: profile.clone(),
            patience: self.server.patience(meta.get(WAIT), client.as_deref())?,
            has_tasks: has_tasks && profile.has_rounds && wanted.kind == EntryKind::Tool,
            progress_token,
            log_level: level.or(guest.and_then(|guest| guest.log_level())),
            meta: (!others.is_empty()).then(|| others.into()),
        };
        let ids = [CALL_ID, CONVERSATION_ID].map(|key| meta.get(key));
        let mut asked =
            Asked::new(wanted.name, wanted.arguments.unwrap_or_default(), ids, identity, abilities);
        asked.kind = wanted.kind;
        asked.state = wanted.state;
        asked.responses = wanted.responses.unwrap_or_default();
        let http = context.extensions.get::<Parts>().map(|parts| &parts.extensions);
        // Reading what a result links to does not make a conversation of a session that is opened for each call.
        if !profile.has_rounds && wanted.kind == EntryKind::Tool {
            let begin = || http.and_then(|http| http.get()).cloned().unwrap_or_else(Session::begin);
            *asked.call = asked.call.in_session(self.session.get_or_init(begin));
        }

        if let Some(prompt) = meta.get(PROMPT).and_then(Value::as_str) {
            // If the store does not take it, the call is refused, or asks more than it need.
            let _ = self.server.registry.trust_prompt(&asked.call.caller, prompt).await;
        }

        let note = |channel: &Arc<CallChannel>| {
            drop(lock(&self.calls).insert(context.id.clone(), Arc::downgrade(channel)))
        };
        let way = Way { peer: &context.peer, events: http.and_then(|http| http.get::<EventStream>()) };
        let call = self.server.call(asked, identity, Some(Reach { way, guest: *guest, note: &note }));
        // The call itself is a task of its own, and goes on.
        let answer = context.ct.run_until_cancelled(call).await;
        let answer = answer.ok_or_else(|| ErrorData::internal_error("the request was cancelled", None))?;
        lock(&self.calls).remove(&context.id);
        answer
            .as_ref()
            .ok()
            .and_then(Answer::receipt)
            .into_iter()
            .for_each(|it| self.confirm_when_sent(it, context));
        answer
    }

    /// Has the transport confirm `receipt` once it has written the answer to this request.
    pub(super) fn confirm_when_sent(&self, receipt: Receipt, context: &RequestContext<RoleServer>) {
        let http = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get::<Receipts>());
        match (http, &self.stdio) {
            _ if context.ct.is_cancelled() || !receipt.is_needed() => {}
            (Some(receipts), _) => receipts.add(receipt),
            (None, Some((_, unsent))) => unsent.add(context.id.clone(), receipt),
            (None, None) => {}
        }
    }

    pub(super) fn cancel(&self, id: &RequestId) {
        let channel = lock(&self.calls).remove(id).and_then(|channel| channel.upgrade());
        channel.iter().for_each(|channel| channel.leave(Leaving::Cancelled));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.session.get().into_iter().for_each(Session::end);
    }
}
