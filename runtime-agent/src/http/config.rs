//! The `camel.server.*` properties of the listener.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::Url;

use crate::{Options, Tokens};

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
    pub(crate) allowed_origins: Vec<String>,
}

impl ServerConfig {
    /// Whether only this machine can reach the listener.
    pub fn is_local(&self) -> bool {
        self.address.ip().is_loopback() && self.public_url.is_none()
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
        Self {
            address: SocketAddr::new(host.unwrap_or(Ipv4Addr::LOCALHOST.into()), port),
            public_url,
            max_body_size: options.size("camel.server.max-body-size").unwrap_or(4 << 20),
            tokens: tokens.unwrap_or_else(Tokens::generate),
            console: options.flag("camel.server.dev-console-enabled").unwrap_or(false),
            allowed_origins: options.list("camel.server.mcp-allowed-origins"),
        }
    }
}
