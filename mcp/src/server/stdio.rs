//! MCP over standard input and output, for the client that started this process.

use rmcp::transport::async_rw::AsyncRwTransport;

use super::McpServer;
use super::connection::Connection;

impl McpServer {
    /// Serves until the client closes its end. Nothing else in the process may use stdin or stdout.
    pub async fn serve_stdio(self) {
        let limit = self.0.registry.config().server.max_body_size;
        let transport =
            AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()).with_max_line_length(limit);
        match rmcp::serve_server(Connection::new(&self.0), transport).await {
            Ok(running) => drop(running.waiting().await),
            Err(error) => tracing::info!("the MCP client did not connect: {error}"),
        }
    }
}
