//! Streamable HTTP: who is let in, and what a request holds while it is served. The listener has checked `Host` and
//! `Origin`.

use std::sync::Arc;
use std::task::Poll;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use cameleer_runtime_agent::{Agent, Mount, OverLimit, Receipts, RequestBody, Seat, Session, Visit};
use futures_util::StreamExt;
use rmcp::model::ServerJsonRpcMessage;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::Connection;
use super::sessions::Sessions;
use super::{McpServer, Server, direct, exact, oversized};
use crate::auth::{Auth, Identity};
use crate::channel::EventStream;
use crate::outline::Heading;

struct Endpoint {
    server: Arc<Server>,
    service: StreamableHttpService<Connection, LocalSessionManager>,
    sessions: Sessions,
    /// The requests that rmcp has yet to answer.
    answering: TaskTracker,
}

/// A session's own stream. Some clients close that and send no `DELETE`, so its end is taken for the session's.
struct Listening(Session);

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl McpServer {
    /// Serves Streamable HTTP on `agent`'s listener.
    pub fn mount_on(&self, agent: &mut Agent) {
        let config = &self.0.config;
        let listener = &self.0.registry.config().server;
        // rmcp ends every stream at once, also one whose answer is on its way.
        let answering = TaskTracker::new();
        let streams_end = CancellationToken::new();
        tokio::spawn(end_streams(agent.closing(), answering.clone(), streams_end.clone()));
        let mut transport = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_cancellation_token(streams_end)
            .with_max_request_body_bytes(listener.max_body_size);
        if let Some(interval) = config.keep_alive {
            transport.sse_keep_alive = Some(interval).filter(|interval| !interval.is_zero());
        }
        let sessions = Sessions::new(config);
        let server = Arc::clone(&self.0);
        let connect = move || Ok(Connection::new(&server, None));
        let endpoint = Arc::new(Endpoint {
            server: Arc::clone(&self.0),
            service: StreamableHttpService::new(connect, Arc::clone(&sessions.manager), transport),
            sessions,
            answering,
        });
        agent.mount(Mount::at(&config.path, move |request, visit| {
            serve(Arc::clone(&endpoint), request, visit)
        }));
        if let Auth::Jwt(jwt) = &config.auth {
            let jwt = Arc::clone(jwt);
            let metadata = get(move |headers: HeaderMap| std::future::ready(Json(jwt.metadata(&headers))));
            agent.mount(
                Router::new()
                    .route("/.well-known/oauth-protected-resource", metadata.clone())
                    .route("/.well-known/oauth-protected-resource/{*path}", metadata),
            );
        }
    }
}

async fn end_streams(closing: CancellationToken, answering: TaskTracker, streams_end: CancellationToken) {
    closing.cancelled().await;
    answering.close();
    answering.wait().await;
    streams_end.cancel();
}

async fn serve(endpoint: Arc<Endpoint>, mut request: Request, visit: Visit) -> Response {
    let server = &endpoint.server;
    // A made-up key id waits for the issuer, and must not hold a connection that others need.
    let identity = match visit.idle_during(server.config.auth.verify(request.headers())).await {
        Ok(identity) => identity,
        Err(refusal) => return *refusal,
    };
    let mut body = match visit.read_body(std::mem::take(request.body_mut()), &identity.principal).await {
        Ok(body) => body,
        Err(limit) => return refuse(limit, &[]),
    };
    let max_values = server.registry.config().max_json_values();
    if body.size.values > max_values {
        return refuse(OverLimit::JsonValues(max_values), &body.bytes);
    }
    let seat = match visit.seat(&identity.principal).await {
        Ok(seat) => seat,
        Err(limit) => return refuse(limit, &body.bytes),
    };
    if request.method() == Method::POST
        && let Some(tool) = direct::named_tool(request.headers())
        && let Some((id, call)) = server.read_plain(tool, &body.bytes, &identity)
    {
        // Each would hold the connection's read buffer for as long as the call takes.
        request.headers_mut().clear();
        drop(std::mem::take(request.uri_mut()));
        drop(std::mem::take(&mut body.bytes));
        let answer = server.call(call, &identity, None).await;
        return server.respond(id, answer, std::mem::take(request.headers_mut()));
    }
    // Its future is large, and the short way would carry it.
    let mut response = Box::pin(endpoint.through_rmcp(request, body, identity.into(), seat)).await;
    response.headers_mut().insert("server-timing", HeaderValue::from_static("rmcp"));
    response
}

impl Endpoint {
    async fn through_rmcp(
        self: Arc<Self>,
        mut request: Request,
        mut body: RequestBody,
        identity: Arc<Identity>,
        seat: Seat,
    ) -> Response {
        let session = session_id(request.headers());
        let mut listening = None;
        if let Some(id) = &session {
            // Someone else's session is answered like one that has ended.
            let Some(own) = self.sessions.of(id, &identity.principal) else {
                return (StatusCode::NOT_FOUND, "Not Found: Session not found").into_response();
            };
            listening = (request.method() == Method::GET).then(|| own.clone());
            request.extensions_mut().insert(own);
        }
        let receipts = Receipts::default();
        request.extensions_mut().insert(receipts.clone());
        let method = request.method().clone();
        let named = request.headers().get("mcp-method").cloned();
        let is_named = |name: &str| named.as_ref().is_some_and(|named| named == name);
        let stays_open = method == Method::GET || is_named("subscriptions/listen");
        let Ok(stream) = stays_open.then(|| self.server.streams.take(&identity.principal, 1)).transpose()
        else {
            let properties = "camel.server.mcp-max-streams, and at most half of camel.server.max-connections";
            return full(self.server.streams.limit(), "open streams", properties);
        };
        let answering = (!stays_open).then(|| self.answering.token());
        let events = (session.is_some() && method == Method::POST).then(|| {
            let (sender, events) = mpsc::channel(16);
            request.extensions_mut().insert(EventStream(sender));
            events
        });
        request.headers_mut().remove(header::AUTHORIZATION);
        request.extensions_mut().insert(Arc::clone(&identity));
        *request.body_mut() = std::mem::take(&mut body.bytes).into();
        // rmcp keeps the extensions with the parsed message, which in a session outlives a client that hangs up.
        request.extensions_mut().insert(body.clone());

        let mut response = if session.is_none() && (named.is_none() || is_named("initialize")) {
            // On a task of its own, or a client that hangs up could leave a session that nobody has counted.
            let opening = tokio::spawn(Arc::clone(&self).open_session(request, body, identity));
            opening.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        } else {
            self.service.handle(request).await.map(Body::new)
        };
        if let Some(ended) = session.filter(|_| method == Method::DELETE && response.status().is_success()) {
            self.sessions.forget(&ended);
            // rmcp says 202, which the Python clients of version 1 report as a failure.
            *response.status_mut() = StatusCode::OK;
        }

        response.extensions_mut().insert(receipts);
        if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream") {
            response.map(|body| merged(body, events, (seat, stream, answering, listening.map(Listening))))
        } else {
            with_exact_fields(response).await
        }
    }

    /// Serves a request that may open a session.
    async fn open_session(
        self: Arc<Self>,
        request: Request,
        body: RequestBody,
        identity: Arc<Identity>,
    ) -> Response {
        let response = self.service.handle(request).await.map(Body::new);
        if let Some(opened) = session_id(response.headers())
            && self.sessions.admit(opened, &identity.principal, body.size).await.is_err()
        {
            return full(self.sessions.limit(), "sessions", "camel.server.mcp-max-sessions");
        }
        response
    }
}

fn session_id(headers: &HeaderMap) -> Option<String> {
    headers.get("mcp-session-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned())
}

/// `message` is the request's body, if that was kept.
fn refuse(limit: OverLimit, message: &[u8]) -> Response {
    limit.respond_with(Json(ServerJsonRpcMessage::error(oversized::error(limit), Heading::of(message).id)))
}

fn full(limit: u64, of: &str, property: &str) -> Response {
    let why = format!("This caller's share of the {limit} {of} is in use ({property}).");
    (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], why).into_response()
}

async fn with_exact_fields(response: Response) -> Response {
    let (head, body) = response.into_parts();
    match axum::body::to_bytes(body, usize::MAX).await {
        Ok(message) => Response::from_parts(head, exact::restore_written(message).into()),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// `body` with our own events between rmcp's, each of which is one chunk. It keeps `held` until it ends.
fn merged(body: Body, mut events: Option<mpsc::Receiver<Value>>, held: impl Send + 'static) -> Body {
    let mut theirs = body.into_data_stream().map(|event| event.map(exact::restore_written));
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        let _held = &held;
        match events.as_mut().map(|events| events.poll_recv(context)) {
            Some(Poll::Ready(Some(event))) => {
                Poll::Ready(Some(Ok(Bytes::from(format!("data: {event}\n\n")))))
            }
            _ => theirs.poll_next_unpin(context),
        }
    }))
}
