//! The one HTTP listener, and the guards in front of everything that is mounted on it.
//!
//! A web page can make a browser send requests to a loopback port, under its own `Origin` or, by DNS
//! rebinding, under its own `Host`. Both are refused.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use axum::{Router, ServiceExt};
use cameleer_control_proto::reply::Reply;
use futures_util::future::Either;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower::Service;
use url::{Host, Url};

use crate::{Error, ErrorCode, ServerConfig};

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
    pub(crate) async fn serve(self, router: Router, config: ServerConfig, closing: CancellationToken) {
        let config = Arc::new(config);
        // As a layer of the router, this would cost each request several copies and allocations.
        let guarded =
            tower::service_fn(move |mut request: Request| match check(&config, request.headers()) {
                Ok(()) => {
                    DefaultBodyLimit::max(config.max_body_size).apply(&mut request);
                    Either::Left(router.clone().call(request))
                }
                Err((status, error)) => {
                    Either::Right(std::future::ready(Ok(
                        (status, axum::Json(Reply::<()>::Error(error))).into_response()
                    )))
                }
            });
        // Small answers would otherwise wait 40 ms for an acknowledgement.
        let served = async {
            let listener = TcpListener::from_std(self.0)?.tap_io(|stream| drop(stream.set_nodelay(true)));
            axum::serve(listener, guarded.into_make_service())
                .with_graceful_shutdown(closing.cancelled_owned())
                .await
        };
        if let Err(error) = served.await {
            tracing::error!("the listener has failed: {error}");
        }
    }
}

fn check(config: &ServerConfig, headers: &HeaderMap) -> Result<(), (StatusCode, Error)> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let forbidden = |message: &str, hint: &str| {
        (StatusCode::FORBIDDEN, Error::new(ErrorCode::NoPermission, message).hint(hint))
    };
    let own = || Url::parse(&format!("http://{}", text(header::HOST)?)).ok();
    let is_loopback_address = text(header::HOST)
        .and_then(|host| host.parse::<SocketAddr>().ok())
        .is_some_and(|it| it.ip().is_loopback());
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
