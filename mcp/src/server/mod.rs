//! The registry as an MCP server.

mod approval;
mod call;
mod channel;
mod connection;
mod direct;
mod http;
mod list;
mod oversized;
mod question;
mod round;
mod sessions;
mod stdio;

use std::sync::Arc;

use cameleer_runtime_agent::{AiRegistry, Tool, discovery};
use rmcp::model::{Implementation, RequestStateCodec, ServerCapabilities, ServerConfig};

use crate::McpConfig;

/// Serves the tools of a registry. Clones share it.
#[derive(Clone)]
pub struct McpServer(Arc<Server>);

struct Server {
    registry: AiRegistry,
    config: McpConfig,
    /// Seals `requestState`, under a key that every process of the integration has.
    seals: RequestStateCodec,
}

impl McpServer {
    /// Serves the tools of `registry` that `config` chooses.
    pub fn new(registry: &AiRegistry, config: McpConfig) -> Self {
        let seals =
            RequestStateCodec::try_new(registry.secret("request-state")).expect("the secret is long enough");
        Self(Arc::new(Server { registry: registry.clone(), config, seals }))
    }
}

impl Server {
    fn info(&self) -> ServerConfig {
        // Many clients ask for prompts and resources unasked, and take empty lists better than errors.
        let capabilities = serde_json::json!({"tools": {"listChanged": true}, "logging": {}, "prompts": {}, "resources": {}});
        let mut info = ServerConfig::new(
            serde_json::from_value::<ServerCapabilities>(capabilities).expect("they are valid"),
        );
        info.server_info = Implementation::new(
            self.config.name.as_deref().unwrap_or(self.registry.name()),
            cameleer_control_proto::VERSION,
        );
        (info.server_info.title, info.server_info.description) =
            (self.config.title.clone(), self.config.description.clone());
        info.instructions = self.config.instructions.clone();
        info
    }

    /// The tool `name`, if it is served at all.
    fn exposed(&self, name: &str) -> Option<Arc<Tool>> {
        self.registry.tool(name).filter(|tool| self.exposes(tool))
    }

    fn exposes(&self, tool: &Tool) -> bool {
        // An imported server may add a tool with one of those names at any time.
        !(self.config.has_discovery && discovery::is_own(tool.name()))
            && self.config.exposes(tool.definition())
    }
}
