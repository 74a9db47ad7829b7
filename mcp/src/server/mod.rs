//! The registry as an MCP server.

mod approval;
mod between_rounds;
mod call;
mod complete;
mod connection;
mod direct;
mod elsewhere;
mod exact;
mod greeting;
mod hold;
mod http;
mod list;
mod methods;
mod news;
mod oversized;
mod resources;
mod round;
mod sessions;
mod stdio;
mod tasks;

use std::sync::Arc;

use cameleer_runtime_agent::limits::Quota;
use cameleer_runtime_agent::{AiRegistry, EntryKind, Tool, discovery};
use rmcp::model::RequestStateCodec;

use self::between_rounds::BetweenRounds;
pub use self::stdio::StdioClient;
use crate::McpConfig;
use crate::auth::Identity;
use crate::gateway::Servers;

/// Serves the tools, prompts and resources of a registry. Clones share it.
#[derive(Clone)]
pub struct McpServer(Arc<Server>);

struct Server {
    registry: AiRegistry,
    config: McpConfig,
    /// Seals `requestState`, under a key that every process of the integration has.
    seals: RequestStateCodec,
    between_rounds: BetweenRounds,
    /// For streams and held requests. Neither ends by itself, so together they must leave connections for calls.
    streams: Quota,
}

impl McpServer {
    /// Serves what `config` chooses of `registry`.
    pub fn new(registry: &AiRegistry, config: McpConfig) -> Self {
        let seals =
            RequestStateCodec::try_new(registry.secret("request-state")).expect("the secret is long enough");
        let streams =
            Quota::new(config.max_streams.min(registry.config().server.max_connections() / 2) as u64);
        Self(Arc::new(Server {
            registry: registry.clone(),
            config,
            seals,
            between_rounds: BetweenRounds::default(),
            streams,
        }))
    }
}

impl Server {
    /// The imported servers, if there are any.
    fn servers(&self) -> Option<Arc<Servers>> {
        self.registry.servers()
    }

    /// The entry `name`, if it is served at all.
    fn exposed(&self, kind: EntryKind, name: &str) -> Option<Arc<Tool>> {
        self.registry.entry(kind, name).filter(|entry| self.exposes(entry))
    }

    fn exposes(&self, entry: &Tool) -> bool {
        // An imported server may add a tool with one of those names at any time.
        !(self.config.has_discovery && discovery::is_own(entry.name()))
            && self.config.exposes(entry.definition())
    }

    /// Whether this caller could use `entry` while no switch holds it.
    fn admits(&self, entry: &Tool, identity: &Identity) -> bool {
        self.exposes(entry) && entry.admits_roles(&identity.roles)
    }

    /// Whether this caller may know of `entry`.
    fn offers(&self, entry: &Tool, identity: &Identity) -> bool {
        self.offer_to(identity)(entry)
    }

    /// Like [`offers`](Self::offers) as of now, for many entries.
    fn offer_to(&self, identity: &Identity) -> impl Fn(&Tool) -> bool {
        let is_enabled = self.registry.enabled_for(&identity.principal);
        move |entry| self.admits(entry, identity) && is_enabled(entry)
    }

    /// In order of name.
    fn offered(&self, kind: EntryKind, identity: &Identity) -> Vec<Arc<Tool>> {
        let mut entries = self.registry.entries(kind);
        let is_offered = self.offer_to(identity);
        entries.retain(|entry| is_offered(entry));
        entries
    }
}
