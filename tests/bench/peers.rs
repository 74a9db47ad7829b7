//! `peers rmcp PORT` is a bare server on the official SDK, at its best, and `peers stdio` is the same over stdio.
//! `peers ceiling PORT` answers the same bytes with no protocol at all.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::serve::ListenerExt;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, schemars, tool, tool_handler, tool_router};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static TOOLS: LazyLock<ToolRouter<Orders>> = LazyLock::new(Orders::tool_router);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    id: String,
}

struct Orders;

#[tool_router]
impl Orders {
    #[tool(description = "Look up an order", annotations(read_only_hint = true))]
    fn lookup(&self, Parameters(order): Parameters<Order>) -> String {
        format!("Order {}", order.id)
    }
}

#[tool_handler(router = TOOLS)]
impl ServerHandler for Orders {}

async fn ceiling(request: String) -> impl axum::response::IntoResponse {
    let id = request.split(r#""id":""#).nth(1).and_then(|rest| rest.split('"').next()).unwrap_or_default();
    let result = format!(
        r#"{{"resultType":"complete","content":[{{"type":"text","text":"Order {id}"}}],"isError":false}}"#
    );
    ([("content-type", "application/json")], format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let words: Vec<_> = std::env::args().collect();
    let (kind, port) = match &words[1..] {
        [kind, port] => (kind, port),
        [kind] if kind == "stdio" => {
            let pipes = (tokio::io::stdin(), tokio::io::stdout());
            return Ok(rmcp::serve_server(Orders, pipes).await?.waiting().await.map(drop)?);
        }
        _ => anyhow::bail!("usage: peers rmcp|ceiling PORT, or peers stdio"),
    };
    // Sessions would slow a client of the older era, such as mcp-proxy, several times over.
    let transport =
        StreamableHttpServerConfig::default().with_json_response(true).with_legacy_session_mode(false);
    let router = match kind.as_str() {
        "ceiling" => Router::new().route("/mcp", axum::routing::post(ceiling)),
        _ => Router::new().route_service(
            "/mcp",
            StreamableHttpService::new(|| Ok(Orders), Arc::new(LocalSessionManager::default()), transport),
        ),
    };
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port.parse::<u16>()?)).await?;
    Ok(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await?)
}
