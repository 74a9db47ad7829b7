//! Streamable HTTP. The listener has checked `Host`, `Origin` and the body's size.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use crate::McpServer;

impl McpServer {
    /// The endpoint, for [`Agent::mount`](cameleer_runtime_agent::Agent::mount). Its streams end at `closing`.
    pub fn router(&self, closing: CancellationToken) -> Router {
        let mut sessions = LocalSessionManager::default();
        // rmcp searches the answers that it keeps for a resume at every request, which slows a busy session thirtyfold.
        sessions.session_config.completed_cache_ttl = Duration::ZERO;
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_cancellation_token(closing)
            .with_max_request_body_bytes(self.registry.config().server.max_body_size);
        let server = self.clone();
        Router::new().route_service(
            &self.config.path,
            StreamableHttpService::new(move || Ok(server.clone()), Arc::new(sessions), config),
        )
    }
}
