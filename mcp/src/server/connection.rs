//! What rmcp talks to: one for each session, for stdio, or for each request of the stateless era.

use std::sync::{Arc, OnceLock};

use axum::http::request::Parts;
use cameleer_runtime_agent::{Receipts, Session};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams, ProtocolVersion,
    ServerConfig, SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::{OnceCell, watch};

use super::Server;
use super::call::{Asked, CALL_ID, CONVERSATION_ID};
use super::channel::{Abilities, EventStream, Way};
use super::stdio::Unsent;
use crate::auth::Identity;
use crate::wire;

pub(super) struct Connection {
    server: Arc<Server>,
    /// What stands in for a conversation in the older era, once it has made a call.
    session: OnceLock<Session>,
    unsent: Arc<Unsent>,
    /// What `logging/setLevel` chose. Its receivers also learn from it that the connection is gone.
    log_level: watch::Sender<Option<serde_json::Value>>,
    /// Set once the registry knows who is on stdio.
    introduced: OnceCell<()>,
}

impl Connection {
    pub(super) fn new(server: &Arc<Server>, unsent: Arc<Unsent>) -> Self {
        Self {
            server: Arc::clone(server),
            session: OnceLock::new(),
            unsent,
            log_level: watch::Sender::new(None),
            introduced: OnceCell::new(),
        }
    }

    /// A client on stdio may be a coding agent, which must be known before it can have a call waiting.
    async fn introduce(&self, context: &RequestContext<RoleServer>) -> Result<(), ErrorData> {
        if context.extensions.get::<Parts>().is_some() {
            return Ok(());
        }
        let Some(client) = context.client_info() else { return Ok(()) };
        let noted =
            self.introduced.get_or_try_init(|| self.server.registry.note_stdio_client(&client.name)).await;
        noted.map(drop).map_err(|error| ErrorData::internal_error(error.message, None))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.session.get().into_iter().for_each(Session::end);
    }
}

fn identity(context: &RequestContext<RoleServer>) -> Arc<Identity> {
    match context.extensions.get::<Parts>() {
        Some(parts) => {
            parts.extensions.get::<Arc<Identity>>().cloned().expect("the endpoint has verified the caller")
        }
        None => Arc::new(Identity::stdio()),
    }
}

#[expect(deprecated, reason = "logging is on its way out of the protocol, and tools still use it")]
impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        self.server.info()
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.server.exposed(name).map(|tool| wire::tool(tool.definition().to_mcp()))
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.introduce(&context).await?;
        self.server.list(page.and_then(|page| page.cursor).as_deref(), &identity(&context))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.introduce(&context).await?;
        let has_rounds = context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let identity = identity(&context);
        let meta = &context.meta;
        let abilities = Abilities::of(&context.client_capabilities().unwrap_or_default(), has_rounds)
            .listening(
                meta.get("progressToken"),
                meta.get("io.modelcontextprotocol/logLevel").or(self.log_level.borrow().as_ref()),
            );
        let ids = [CALL_ID, CONVERSATION_ID].map(|key| meta.get(key));
        let mut asked =
            Asked::new(&request.name, request.arguments.unwrap_or_default(), ids, &identity, abilities);
        (asked.state, asked.responses) = (request.request_state, request.input_responses.unwrap_or_default());
        let http = context.extensions.get::<Parts>().map(|parts| &parts.extensions);
        if !has_rounds {
            let begin = || http.and_then(|http| http.get()).cloned().unwrap_or_else(Session::begin);
            *asked.call = asked.call.in_session(self.session.get_or_init(begin));
        }

        let events = http.and_then(|http| http.get::<EventStream>());
        let call = self.server.call(asked, &identity, Some(Way { peer: &context.peer, events }));
        // The call itself is a task of its own, and goes on.
        let cancelled = || Err(ErrorData::internal_error("the request was cancelled", None));
        let answer = context.ct.run_until_cancelled(call).await.unwrap_or_else(cancelled)?;
        if let Some(receipt) = answer.receipt().filter(|_| !context.ct.is_cancelled()) {
            match http.and_then(|http| http.get::<Receipts>()) {
                Some(receipts) => receipts.add(receipt),
                None => self.unsent.add(context.id.clone(), receipt),
            }
        }
        Ok(self.server.to_wire(answer))
    }

    async fn set_level(
        &self,
        request: rmcp::model::SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.log_level.send_replace(serde_json::to_value(request.level).ok());
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.server.registry.changes();
        let mut alive = self.log_level.subscribe();
        // A client that says so twice gets one watcher.
        if self.log_level.receiver_count() > 1 {
            return;
        }
        tokio::spawn(async move {
            let tell = async {
                while changes.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok()
                {
                }
            };
            tokio::select! {
                () = tell => {}
                _ = alive.wait_for(|_| false) => {}
            }
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        // rmcp narrows it to our capabilities.
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.server.registry.changes();
        let tell = async {
            while changes.changed().await.is_ok() {
                // It fails if the client has not asked for these, or has gone, which ends the wait below.
                let _ = subscription.sink().notify_tool_list_changed().await;
            }
        };
        tokio::select! {
            () = tell => {}
            () = subscription.cancelled() => {}
        }
        Ok(())
    }
}
