//! The one HTTP listener, and the guards in front of everything that is mounted on it.
//!
//! A web page can make a browser send requests to a loopback port, under its own `Origin` or, by DNS
//! rebinding, under its own `Host`. Both are refused.

mod config;

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cameleer_control_proto::reply::Reply;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;
use url::{Host, Url};

pub use self::config::ServerConfig;
use crate::{Error, ErrorCode};

/// What answers every request for one path.
pub(crate) type Handler = Box<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// Everything that is served.
pub(crate) struct Site {
    pub(crate) config: ServerConfig,
    /// These go before the router, which costs each request several copies and allocations.
    pub(crate) handlers: Vec<(String, Handler)>,
    pub(crate) router: Router,
}

pub(crate) struct Listener(std::net::TcpListener);

impl Listener {
    pub(crate) async fn bind(config: &ServerConfig) -> io::Result<Self> {
        // It is given to a runtime only where it is served.
        TcpListener::bind(config.address).await?.into_std().map(Self)
    }

    /// The base address at which this machine reaches it.
    pub(crate) fn url(&self) -> io::Result<String> {
        let bound = self.0.local_addr()?;
        let ip = match bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        Ok(format!("http://{}", SocketAddr::new(ip, bound.port())))
    }

    /// Serves until `closing`, and then until the answers on their way are out.
    pub(crate) async fn serve(self, site: Site, closing: CancellationToken) {
        let mut listener = match TcpListener::from_std(self.0) {
            Ok(listener) => listener,
            Err(error) => return tracing::error!("the listener has failed: {error}"),
        };
        let (site, connections) = (Arc::new(site), TaskTracker::new());
        while let Some((stream, _)) =
            closing.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
        {
            connections.spawn(Arc::clone(&site).converse(stream, closing.child_token()));
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }
}

impl Site {
    async fn converse(self: Arc<Self>, stream: TcpStream, closing: CancellationToken) {
        // Small answers would otherwise wait 40 ms for an acknowledgement.
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request| self.answer(request).map(Ok::<_, Infallible>));
        let mut connection = pin!(
            hyper::server::conn::http1::Builder::new()
                .writev(false)
                .serve_connection(TokioIo::new(stream), service)
        );
        // A connection that fails is its client's affair.
        if closing.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    fn answer(&self, request: Request<Incoming>) -> BoxFuture<'static, Response> {
        if let Err((status, error)) = check(&self.config, request.headers()) {
            return std::future::ready((status, axum::Json(Reply::<()>::Error(error))).into_response())
                .boxed();
        }
        let mut request = request.map(Body::new);
        if let Some((_, handler)) = self.handlers.iter().find(|(path, _)| path == request.uri().path()) {
            return handler(request);
        }
        DefaultBodyLimit::max(self.config.max_body_size).apply(&mut request);
        self.router.clone().oneshot(request).map(IntoResponse::into_response).boxed()
    }
}

fn check(config: &ServerConfig, headers: &HeaderMap) -> Result<(), (StatusCode, Error)> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let forbidden = |message: &str, hint: &str| {
        (StatusCode::FORBIDDEN, Error::new(ErrorCode::NoPermission, message).hint(hint))
    };
    let host = text(header::HOST);
    let own = || Url::parse(&format!("http://{}", host?)).ok();
    let is_loopback_address =
        host.and_then(|host| host.parse::<SocketAddr>().ok()).is_some_and(|it| it.ip().is_loopback());
    if !is_loopback_address && !own().is_some_and(|own| is_our_host(config, &own)) {
        return Err(forbidden(
            "this server is not known by that `Host`",
            "camel.server.public-url names its public address",
        ));
    }
    if text(header::ORIGIN)
        .is_some_and(|origin| !own().is_some_and(|own| is_allowed_origin(config, &own, origin)))
    {
        return Err(forbidden(
            "requests from that `Origin` are not allowed",
            "camel.server.mcp-allowed-origins lists others",
        ));
    }
    let limit = config.max_body_size as u64;
    if text(header::CONTENT_LENGTH)
        .and_then(|length| length.parse::<u64>().ok())
        .is_some_and(|length| length > limit)
    {
        return Err((StatusCode::PAYLOAD_TOO_LARGE, crate::control::too_large(limit)));
    }
    Ok(())
}

fn is_our_host(config: &ServerConfig, asked: &Url) -> bool {
    // Rebinding needs a name, so on an open listener any bare address will do.
    let is_address = matches!(asked.host(), Some(Host::Ipv4(_) | Host::Ipv6(_)));
    is_loopback(asked)
        || (is_address && !config.address.ip().is_loopback())
        || config.public_url.as_ref().is_some_and(|public| public.host() == asked.host())
}

fn is_allowed_origin(config: &ServerConfig, own: &Url, origin: &str) -> bool {
    let is_ours = |url: Url| {
        let origin = url.origin();
        is_loopback(&url)
            || origin == own.origin()
            || config.public_url.iter().any(|public| origin == public.origin())
    };
    let is_listed = |allowed: &String| crate::switch::matches(allowed.trim_end_matches('/'), origin);
    Url::parse(origin).is_ok_and(is_ours) || config.allowed_origins.iter().any(is_listed)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}
