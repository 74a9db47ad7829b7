//! The `camel.server.*` properties of the listener.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use url::Url;

use crate::control::Tokens;
use crate::limits::descriptors;
use crate::options::Options;

/// Fewer connections could not be shared out.
const LEAST_CONNECTIONS: usize = 8;

/// The one HTTP listener, which MCP, the dev console and routes share.
#[derive(Debug, Clone)]
pub struct ServerConfig {
    /// The address to bind.
    pub address: SocketAddr,
    /// The address that clients use, if a proxy stands in front.
    pub public_url: Option<Url>,
    /// The largest request, over HTTP and the control socket.
    pub max_body_size: usize,
    /// The operators who may use the dev console.
    pub tokens: Tokens,
    pub(crate) console: bool,
    pub(super) allowed_origins: Vec<String>,
    pub(super) max_body_memory: usize,
    pub(super) idle_timeout: Duration,
    pub(super) queue_timeout: Duration,
    wanted_connections: usize,
}

impl ServerConfig {
    /// Whether only this machine can reach the listener.
    pub fn is_local(&self) -> bool {
        self.address.ip().is_loopback() && self.public_url.is_none()
    }

    /// The most connections that the listener holds: as many as are configured, if there are descriptors for them.
    pub fn max_connections(&self) -> usize {
        self.wanted_connections.min(descriptors::half())
    }

    pub(crate) fn read(options: &mut Options) -> Self {
        let host = options.read("camel.server.host", |it| match it.value.trim() {
            "localhost" => Ok(IpAddr::V4(Ipv4Addr::LOCALHOST)),
            host => host.trim_matches(['[', ']']).parse().map_err(|_| it.expected("an IP address")),
        });
        let port = options.number("camel.server.port").unwrap_or(8080);
        let public_url = options.filled("camel.server.public-url").and_then(|it| {
            let url = Url::parse(it.value.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            options.faults().keep(url.ok_or_else(|| it.expected("an http or https address")))
        });
        let tokens = options.filled("camel.server.dev-console-tokens");
        let tokens = tokens.and_then(|it| options.faults().keep(Tokens::parse(&it)));
        let connections = options.read("camel.server.max-connections", |it| {
            let count = it.value.trim().parse().ok().filter(|count| *count >= LEAST_CONNECTIONS);
            count.ok_or_else(|| it.expected("a number from 8 up"))
        });
        Self {
            address: SocketAddr::new(host.unwrap_or(Ipv4Addr::LOCALHOST.into()), port),
            public_url,
            max_body_size: options.size("camel.server.max-body-size").unwrap_or(4 << 20),
            tokens: tokens.unwrap_or_else(Tokens::generate),
            console: options.flag("camel.server.dev-console-enabled").unwrap_or(false),
            allowed_origins: options.list("camel.server.mcp-allowed-origins"),
            max_body_memory: options.size("camel.server.max-body-memory").unwrap_or(128 << 20),
            // Longer than the minute for which load balancers keep a connection, so that they close it first.
            idle_timeout: options.period("camel.server.idle-timeout").unwrap_or(Duration::from_secs(75)),
            queue_timeout: options.period("camel.server.queue-timeout").unwrap_or(Duration::from_secs(5)),
            wanted_connections: connections.unwrap_or(24_000),
        }
    }
}
