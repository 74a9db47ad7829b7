//! The checks in front of everything that is mounted on the listener.
//!
//! A web page can make a browser send requests to a loopback port, under its own `Origin` or, by DNS
//! rebinding, under its own `Host`. Both are refused.

use std::net::SocketAddr;

use axum::http::{HeaderMap, StatusCode, header};
use cameleer_control_proto::{Error, ErrorCode};
use url::{Host, Url};

use super::config::ServerConfig;
use crate::pattern;

/// What is for operators is closed to the listed origins, which are those of callers.
pub(super) fn check(
    config: &ServerConfig,
    headers: &HeaderMap,
    is_for_operators: bool,
) -> Result<(), (StatusCode, Error)> {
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
    if let Some(origin) = text(header::ORIGIN)
        && (is_for_operators || !is_listed(config, origin))
        && !own().is_some_and(|own| is_our_origin(config, &own, origin))
    {
        return Err(forbidden(
            "requests from that `Origin` are not allowed",
            "camel.server.mcp-allowed-origins lists others that may use MCP",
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

fn is_our_origin(config: &ServerConfig, own: &Url, origin: &str) -> bool {
    let is_ours = |url: Url| {
        let origin = url.origin();
        is_loopback(&url)
            || origin == own.origin()
            || config.public_url.iter().any(|public| origin == public.origin())
    };
    Url::parse(origin).is_ok_and(is_ours)
}

pub(super) fn is_listed(config: &ServerConfig, origin: &str) -> bool {
    config.allowed_origins.iter().any(|allowed| pattern::matches(allowed.trim_end_matches('/'), origin))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}
