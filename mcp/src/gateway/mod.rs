//! Puts the envelope in front of other MCP servers. Each connection has a task of its own, so a server that is down, slow or
//! broken affects only itself.
//!
//! An [`Upstream`] is one server. It has a [`Link`](link::Link) for each principal that uses it, which is kept connected
//! until it is idle. What those links are offered is merged, pinned and published, and calls are forwarded over the
//! caller's own link.

mod client;
mod client_file;
mod config;
mod connect;
mod entries;
mod exchange;
mod forward;
mod import;
mod link;
mod names;
mod oauth;
mod offer;
mod pool;
mod questions;
mod resources;
mod servers;
mod stderr;
mod supervise;
mod task;
mod unasked;
mod upstream;
mod watch;
pub mod wrapped;

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::reply::{ServerRow, ServerStatus};
use cameleer_runtime_agent::{AiRegistry, Config, Faults, ImportedServers};
use futures_util::future::join_all;
use tokio_util::sync::DropGuard;
use tokio_util::task::TaskTracker;

pub use self::client_file::{ClientFile, ServerEntry};
pub use self::config::GatewayConfig;
pub(crate) use self::link::Visitor;
pub(crate) use self::names::in_catalog;
pub(crate) use self::resources::{Claims, Resources};
pub(crate) use self::servers::{Servers, View};
use self::upstream::{Setup, Upstream};
pub(crate) use self::watch::Watch;
use crate::StdioClient;

/// The connections to the upstream servers. Dropping it ends their processes.
pub struct Gateway {
    servers: Arc<Servers>,
    tasks: TaskTracker,
    stop: DropGuard,
}

impl Gateway {
    /// Connects, and imports from the servers that answer in time. The others follow when they do.
    pub async fn start(config: GatewayConfig, registry: &AiRegistry) -> Result<Self, Faults> {
        Self::start_for(None, config, registry).await
    }

    /// Like [`start`](Self::start). If `client` will be the only one, each server is started just as it would start them.
    pub async fn start_for(
        client: Option<&mut StdioClient>,
        config: GatewayConfig,
        registry: &AiRegistry,
    ) -> Result<Self, Faults> {
        let only_client = match client.filter(|_| !config.servers.is_empty()) {
            Some(client) => Some((client.principal().to_owned(), client.profile().await)),
            None => None,
        };
        config.servers.iter().for_each(|server| registry.await_source(&server.source(), &server.prefix));
        let gateway = Self::new(config, Setup::new(registry.config(), Some(registry.downgrade())));
        if !gateway.servers.is_empty() {
            registry.set_servers(gateway.servers.clone());
        }
        let upstreams = &gateway.servers.upstreams;
        join_all(
            upstreams
                .iter()
                .map(|upstream| upstream.start(only_client.clone(), upstream.server.start_timeout)),
        )
        .await;

        for late in gateway.servers.describe().iter().filter(|row| row.status == ServerStatus::Starting) {
            tracing::warn!(
                "the MCP server `{}` has not answered yet; its tools follow when it does",
                late.name
            );
        }
        let mut faults = Faults::default();
        upstreams.iter().for_each(|upstream| _ = faults.keep(upstream.check_names()));
        faults.or(gateway)
    }

    /// Connects to each server once, publishes nothing, and says what a start would find.
    pub async fn probe(config: GatewayConfig, integration: &Config) -> Vec<ServerRow> {
        /// Nothing follows later here, so a server gets longer than at a start.
        const PATIENCE: Duration = Duration::from_secs(30);

        let gateway = Self::new(config, Setup::new(integration, None));
        let upstreams = gateway.servers.upstreams.iter();
        join_all(upstreams.map(|upstream| upstream.start(None, upstream.server.start_timeout.max(PATIENCE))))
            .await;
        let rows = gateway.servers.describe();
        gateway.stop().await;
        rows
    }

    fn new(config: GatewayConfig, mut setup: Setup) -> Self {
        let GatewayConfig { servers, unused, rules, runtime } = config;
        setup.runtime = runtime.unwrap_or(setup.runtime);
        let upstreams =
            servers.into_iter().map(|server| Upstream::new(server, Arc::clone(&rules), setup.clone()));
        let servers =
            Servers { upstreams: upstreams.collect(), unused, integration: setup.integration.clone() };
        Self { servers: servers.into(), tasks: setup.tasks, stop: setup.stop.drop_guard() }
    }

    /// Closes each connection, and gives each process a moment to exit by itself.
    pub async fn stop(self) {
        drop(self.stop);
        self.tasks.close();
        self.tasks.wait().await;
    }
}
