//! Streamable HTTP: who is let in, whose session it is, and how many there may be. The listener has checked
//! `Host`, `Origin` and the body's size.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use cameleer_runtime_agent::Agent;
use futures_util::StreamExt;
use rmcp::transport::streamable_http_server::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::connection::Connection;
use super::line::EventStream;
use super::{McpServer, Server, direct};
use crate::auth::{Auth, Identity};

struct Endpoint {
    server: Arc<Server>,
    service: StreamableHttpService<Connection, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    /// The principal that opened each session.
    owners: Mutex<HashMap<String, String>>,
    streams: Arc<Semaphore>,
}

impl McpServer {
    /// Serves Streamable HTTP on `agent`'s listener.
    pub fn mount_on(&self, agent: &mut Agent) {
        let (server, config) = (Arc::clone(&self.0), &self.0.config);
        let mut sessions = LocalSessionManager::default();
        // rmcp searches the answers that it keeps for a resume at every request, which slows a busy session thirtyfold.
        sessions.session_config.completed_cache_ttl = Duration::ZERO;
        sessions.session_config.keep_alive = Some(config.session_timeout);
        let sessions = Arc::new(sessions);
        let transport = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_cancellation_token(agent.closing())
            .with_max_request_body_bytes(server.registry.config().server.max_body_size);
        let endpoint = Arc::new(Endpoint {
            server: Arc::clone(&server),
            service: StreamableHttpService::new(
                move || Ok(Connection::new(&server)),
                Arc::clone(&sessions),
                transport,
            ),
            sessions,
            owners: Mutex::default(),
            streams: Arc::new(Semaphore::new(config.max_streams)),
        });
        agent.mount_at(&config.path, move |request| serve(Arc::clone(&endpoint), request));
        if let Auth::Jwt(jwt) = &config.auth {
            let metadata = get(Json(jwt.metadata()));
            agent.mount(
                Router::new()
                    .route("/.well-known/oauth-protected-resource", metadata.clone())
                    .route("/.well-known/oauth-protected-resource/{*path}", metadata),
            );
        }
    }
}

fn session_id(headers: &HeaderMap) -> Option<String> {
    headers.get("mcp-session-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned())
}

fn full(limit: usize, of: &str, property: &str) -> Response {
    (
        StatusCode::SERVICE_UNAVAILABLE,
        [(header::RETRY_AFTER, "5")],
        format!("The limit of {limit} {of} is reached ({property})."),
    )
        .into_response()
}

async fn serve(endpoint: Arc<Endpoint>, mut request: Request) -> Response {
    let server = &endpoint.server;
    let identity = match server.config.auth.verify(request.headers()).await {
        Ok(identity) => identity,
        Err(refusal) => return *refusal,
    };
    if request.method() == Method::POST
        && let Some(tool) = direct::named_tool(request.headers()).cloned()
    {
        let (body, limit) =
            (std::mem::take(request.body_mut()), server.registry.config().server.max_body_size);
        let Ok(body) = axum::body::to_bytes(body, limit).await else {
            return (StatusCode::PAYLOAD_TOO_LARGE, "The request is larger than camel.server.max-body-size.")
                .into_response();
        };
        if let Some((id, call)) = server.read_plain(&tool, &body, &identity) {
            // Each would hold the connection's read buffer for as long as the call takes.
            request.headers_mut().clear();
            drop((tool, body, std::mem::take(request.uri_mut())));
            let answer = server.call(call, &identity, None).await;
            return server.respond(id, answer, std::mem::take(request.headers_mut()));
        }
        *request.body_mut() = body.into();
    }
    // Its future is large, and the short way would carry it.
    Box::pin(through_rmcp(&endpoint, request, identity.into())).await
}

async fn through_rmcp(endpoint: &Endpoint, mut request: Request, identity: Arc<Identity>) -> Response {
    let config = &endpoint.server.config;
    request.headers_mut().remove(header::AUTHORIZATION);
    let session = session_id(request.headers());
    if session.as_ref().is_some_and(|id| endpoint.owners().get(id) != Some(&identity.principal)) {
        // Someone else's session is answered like one that has ended.
        return (StatusCode::NOT_FOUND, "Not Found: Session not found").into_response();
    }
    let stays_open = request.method() == Method::GET
        || request.headers().get("mcp-method").is_some_and(|method| method == "subscriptions/listen");
    let Ok(permit) = stays_open.then(|| Arc::clone(&endpoint.streams).try_acquire_owned()).transpose() else {
        return full(config.max_streams, "open streams", "camel.server.mcp-max-streams");
    };
    let events = (session.is_some() && request.method() == Method::POST).then(|| {
        let (sender, events) = mpsc::channel(16);
        request.extensions_mut().insert(EventStream(sender));
        events
    });
    request.extensions_mut().insert(Arc::clone(&identity));

    let response = endpoint.service.handle(request).await.map(Body::new);
    if let Some(opened) = session_id(response.headers()).filter(|_| session.is_none())
        && !endpoint.admit(opened, &identity.principal).await
    {
        return full(config.max_sessions, "sessions", "camel.server.mcp-max-sessions");
    }
    let is_stream =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
    if is_stream { response.map(|body| merged(body, events, permit)) } else { response }
}

impl Endpoint {
    /// Notes whose a new session is, or closes it if there are too many.
    async fn admit(&self, id: String, principal: &str) -> bool {
        let is_admitted = {
            let (alive, mut owners) = (self.sessions.sessions.read().await, self.owners());
            if owners.len() >= 2 * alive.len() {
                owners.retain(|id, _| alive.contains_key(id.as_str()));
            }
            alive.len() <= self.server.config.max_sessions
                && owners.insert(id.clone(), principal.to_owned()).is_none()
        };
        if !is_admitted {
            let _ = self.sessions.close_session(&id.into()).await;
        }
        is_admitted
    }

    fn owners(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.owners.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `body` with our own events between rmcp's, each of which is one chunk. It holds `permit` until it ends.
fn merged(
    body: Body,
    mut events: Option<mpsc::Receiver<Value>>,
    permit: Option<OwnedSemaphorePermit>,
) -> Body {
    let mut theirs = body.into_data_stream();
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        let _held = &permit;
        match events.as_mut().map(|events| events.poll_recv(context)) {
            Some(Poll::Ready(Some(event))) => {
                Poll::Ready(Some(Ok(Bytes::from(format!("data: {event}\n\n")))))
            }
            _ => theirs.poll_next_unpin(context),
        }
    }))
}
