//! `peers rmcp PORT` is a bare server on the official SDK, at its best, and `peers stdio` is the same over stdio.
//! `peers ceiling PORT` answers the same bytes with no protocol at all.
//! `peers delay TARGET MICROS PORT` passes connections on to the port TARGET, and holds what they send for that long.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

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

#[expect(clippy::disallowed_methods, reason = "a runtime's timers are not finer than a millisecond")]
fn delay(target: u16, time: Duration, port: u16) -> io::Result<()> {
    for client in TcpListener::bind(("127.0.0.1", port))?.incoming() {
        let mut client = client?;
        let mut server = TcpStream::connect(("127.0.0.1", target))?;
        [&client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
        let (held, due) = mpsc::channel::<(Instant, Vec<u8>)>();
        std::thread::spawn(move || io::copy(&mut answers, &mut back));
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 18];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let _ = held.send((Instant::now() + time, buffer[..length].to_vec()));
            }
        });
        std::thread::spawn(move || {
            for (at, bytes) in due {
                std::thread::sleep(at.saturating_duration_since(Instant::now()));
                server.write_all(&bytes)?;
            }
            server.shutdown(Shutdown::Both)
        });
    }
    Ok(())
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
        [kind, target, micros, port] if kind == "delay" => {
            return Ok(delay(target.parse()?, Duration::from_micros(micros.parse()?), port.parse()?)?);
        }
        _ => anyhow::bail!("usage: peers rmcp|ceiling PORT, peers stdio, or peers delay TARGET MICROS PORT"),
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
