//! Takes each request of a connection through the guards, to whatever is mounted at its path.

use std::convert::Infallible;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use cameleer_control_proto::reply::Reply;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::backpressure::Backpressure;
use super::config::ServerConfig;
use super::outgoing::Outgoing;
use super::refusal::OverLimit;
use super::visit::Visit;
use super::{cors, guard};

/// The most that a connection buffers in each direction, and so the largest head of a request.
const BUFFER: usize = 64 << 10;

/// What answers every request for one path.
type Handler = Box<dyn Fn(Request, Visit) -> BoxFuture<'static, Response> + Send + Sync>;

/// Something to [serve](crate::Agent::mount) on the listener.
pub struct Mount(Mounted);

enum Mounted {
    Router(Router),
    Handler(String, Handler),
}

/// Everything that is served.
pub(crate) struct Site {
    pub(super) config: ServerConfig,
    pub(super) max_json_values: usize,
    /// These go before the router, which costs each request several copies and allocations.
    handlers: Vec<(String, Handler)>,
    router: Router,
}

impl Mount {
    /// Has `handler` answer every request for exactly `path`, or for all below it if it ends in `/*`. Once it knows who calls, it must read the body with
    /// [`Visit::read_body`] and take a [`Visit::seat`].
    pub fn at<F>(path: &str, handler: impl Fn(Request, Visit) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        Self(Mounted::Handler(path.into(), Box::new(move |request, visit| Box::pin(handler(request, visit)))))
    }
}

impl From<Router> for Mount {
    fn from(router: Router) -> Self {
        Self(Mounted::Router(router))
    }
}

/// Whether `path` is the dev console's, a health check's or the metrics'.
fn is_for_operators(path: &str) -> bool {
    ["/q/dev", "/q/health", "/q/metrics"]
        .iter()
        .any(|start| path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
}

impl Site {
    pub(crate) fn new(
        config: ServerConfig,
        max_json_values: usize,
        mounts: impl Iterator<Item = Mount>,
    ) -> Self {
        let mut site = Self { config, max_json_values, handlers: Vec::new(), router: Router::new() };
        for Mount(mounted) in mounts {
            match mounted {
                Mounted::Router(router) => site.router = site.router.merge(router),
                Mounted::Handler(path, handler) => site.handlers.push((path, handler)),
            }
        }
        site
    }

    pub(super) async fn converse(
        self: Arc<Self>,
        stream: TcpStream,
        visit: Visit,
        closing: CancellationToken,
    ) {
        // Small answers would otherwise wait 40 ms for an acknowledgement.
        let _ = stream.set_nodelay(true);
        let visit = &visit;
        let service = hyper::service::service_fn(|request| {
            visit.work();
            let page = self.listed_origin(&request);
            let answer = self.answer(request, page.is_some(), visit);
            answer.map(move |response| Ok::<_, Infallible>(send_off(response, page, visit)))
        });
        let mut connection = pin!(
            hyper::server::conn::http1::Builder::new()
                .writev(false)
                .max_buf_size(BUFFER)
                .serve_connection(TokioIo::new(Backpressure::new(stream, visit.clone())), service)
        );
        // A connection that fails is its client's affair.
        if closing.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    fn handler(&self, path: &str) -> Option<&Handler> {
        let covers = |own: &str| own.strip_suffix('*').map_or(own == path, |start| path.starts_with(start));
        self.handlers.iter().find(|(own, _)| covers(own)).map(|(_, handler)| handler)
    }

    /// The request's `Origin`, if the configuration lists it and its pages may read what is at that path.
    fn listed_origin(&self, request: &Request<Incoming>) -> Option<HeaderValue> {
        let origin = request.headers().get(header::ORIGIN)?;
        let path = request.uri().path();
        let is_shared =
            self.handler(path).is_some() || path.starts_with("/.well-known/oauth-protected-resource");
        (is_shared && guard::is_listed(&self.config, origin.to_str().ok()?)).then(|| origin.clone())
    }

    fn answer(
        self: &Arc<Self>,
        request: Request<Incoming>,
        is_from_listed_page: bool,
        visit: &Visit,
    ) -> BoxFuture<'static, Response> {
        let path = request.uri().path();
        if let Err((status, error)) = guard::check(&self.config, request.headers(), is_for_operators(path)) {
            return ready((status, axum::Json(Reply::<()>::Error(error))).into_response()).boxed();
        }
        if is_from_listed_page && let Some(response) = cors::preflight(&request) {
            return ready(response).boxed();
        }
        match self.handler(path) {
            Some(handler) => handler(request.map(Body::new), visit.clone()),
            None => Arc::clone(self)
                .route(request.map(Body::new), visit.clone())
                .map(IntoResponse::into_response)
                .boxed(),
        }
    }

    /// The router gets a request whole, so nothing that is mounted on it has to keep the limits itself.
    async fn route(self: Arc<Self>, request: Request, visit: Visit) -> Result<Response, OverLimit> {
        let (head, body) = request.into_parts();
        // A token's name has no `=`, so no API key shares the operators' account.
        let principal =
            if self.config.tokens.holder(&head.headers).is_some() { "=operator" } else { "anonymous" };
        let mut body = visit.read_body(body, principal).await?;
        let _seat = if !is_for_operators(head.uri.path()) {
            Some(visit.seat(principal).await?)
        } else if body.size.values > self.max_json_values {
            return Err(OverLimit::JsonValues(self.max_json_values));
        } else {
            None
        };
        let mut request = Request::from_parts(head, Body::from(std::mem::take(&mut body.bytes)));
        // A route goes on when its client hangs up, and its body stays counted.
        request.extensions_mut().insert(body.clone());
        DefaultBodyLimit::max(self.config.max_body_size).apply(&mut request);
        Ok(self.router.clone().oneshot(request).await.into_response())
    }
}

fn send_off(mut response: Response, page: Option<HeaderValue>, visit: &Visit) -> Response<Outgoing> {
    if let Some(origin) = page {
        cors::allow(origin, response.headers_mut());
    }
    if visit.shared().is_crowded.load(Relaxed) {
        // Told so, a client sends no next request that closing the connection would lose.
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let receipts = response.extensions_mut().remove();
    response.map(|body| Outgoing::new(body, visit.clone(), receipts))
}
