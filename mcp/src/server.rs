//! Answers `tools/list` and `tools/call` from the registry.

use std::sync::Arc;

use cameleer_runtime_agent::{AiRegistry, ToolCall, ToolResult};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use sha2::{Digest, Sha256};

use crate::{McpConfig, wire};

/// The registry as an MCP server.
#[derive(Clone)]
pub struct McpServer {
    pub(crate) registry: AiRegistry,
    pub(crate) config: Arc<McpConfig>,
}

impl McpServer {
    /// Serves the tools of `registry` that `config` chooses.
    pub fn new(registry: &AiRegistry, config: McpConfig) -> Self {
        Self { registry: registry.clone(), config: Arc::new(config) }
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new(
            self.config.name.as_deref().unwrap_or(self.registry.name()),
            cameleer_control_proto::VERSION,
        );
        (info.server_info.title, info.server_info.description) =
            (self.config.title.clone(), self.config.description.clone());
        info.instructions = self.config.instructions.clone();
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.registry.tools();
        let listed = tools.iter().filter(|tool| {
            self.config.exposes(tool.definition())
                && tool.admits_roles(&[])
                && self.registry.is_enabled(tool.name(), "anonymous")
        });
        Ok(ListToolsResult::with_all_items(listed.map(|tool| wire::tool(tool.definition())).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.registry.tool(&request.name).is_some_and(|tool| self.config.exposes(tool.definition())) {
            return Err(ErrorData::invalid_params(ToolResult::unknown_tool(&request.name).text, None));
        }
        let mut call = ToolCall::new(request.name, request.arguments.unwrap_or_default().into());
        let id =
            |key| context.meta.get(key).map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned));
        (call.caller.call_id, call.caller.conversation) =
            (id("io.cameleer/toolCallId"), id("io.cameleer/conversationId"));
        let session = context
            .extensions
            .get::<axum::http::request::Parts>()
            .and_then(|parts| parts.headers.get("mcp-session-id"));
        // The id itself lets anyone into the session, and this goes into the chain.
        call.caller.session = session.map(|id| const_hex::encode(&Sha256::digest(id)[..12]));
        Ok(wire::result(self.registry.call(call).await, self.config.exposes_errors).into())
    }
}
