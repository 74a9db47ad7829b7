//! Puts the envelope in front of other MCP servers. Each has a task of its own, so one that is down, slow or
//! broken affects only its own tools.

mod client_file;
mod config;
mod connect;
mod stderr;
mod tools;
mod upstream;

use std::sync::Arc;

use cameleer_runtime_agent::{AiRegistry, Faults};
use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::config::GatewayConfig;
use self::upstream::{Link, Upstream};

/// The connections to the upstream servers. Dropping it ends their processes.
pub struct Gateway {
    tasks: JoinSet<()>,
    stop: CancellationToken,
}

impl Gateway {
    /// Connects, and imports the tools of the servers that answer in time. The others follow when they do.
    pub async fn start(config: GatewayConfig, registry: &AiRegistry) -> Result<Self, Faults> {
        let upstreams: Vec<_> = config
            .servers
            .into_iter()
            .map(|server| Arc::new(Upstream::new(server, Arc::clone(&config.rules))))
            .collect();
        let mut gateway = Self { tasks: JoinSet::new(), stop: CancellationToken::new() };
        for upstream in &upstreams {
            registry.await_source(&upstream.server.source(), &upstream.server.prefix);
            gateway.tasks.spawn(Arc::clone(upstream).supervise(registry.clone(), gateway.stop.clone()));
        }
        let mut faults = Faults::default();
        for (upstream, link) in
            upstreams.iter().zip(join_all(upstreams.iter().map(|upstream| upstream.first_link())).await)
        {
            match link {
                Link::Misnamed(misnamed) => drop(faults.keep(Err::<(), _>(misnamed))),
                Link::Connecting => tracing::warn!(
                    "the MCP server `{}` has not answered yet; its tools follow when it does",
                    upstream.server.name
                ),
                Link::Up(..) | Link::Down(_) => {}
            }
        }
        faults.or(gateway)
    }

    /// Closes each connection, and gives each process a moment to exit by itself.
    pub async fn stop(self) {
        self.stop.cancel();
        self.tasks.join_all().await;
    }
}
