//! MCP over standard input and output, for the client that started this process. Each line is measured before rmcp sees it.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cameleer_runtime_agent::limits::JsonSize;
use cameleer_runtime_agent::{OverLimit, Receipt};
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Stdin, Stdout};
use tokio::sync::mpsc;

use super::connection::Connection;
use super::{McpServer, exact, oversized};
use crate::auth::Identity;
use crate::channel::Profile;
use crate::outline::{Heading, Outline};
use crate::{lock, wire};

/// How much is read, and handed on, at a time.
const PIECE: usize = 64 << 10;

/// The client on this process's standard input, before it is served. Nothing else in the process may use stdin or stdout.
pub struct StdioClient {
    input: BufReader<Stdin>,
    principal: String,
}

/// Hands the lines that are within the limits on to rmcp, and reports the others.
struct Screen {
    input: BufReader<Stdin>,
    max_size: usize,
    max_values: usize,
    passed: DuplexStream,
    refused: mpsc::Sender<(Heading, OverLimit)>,
}

/// rmcp's transport, behind a [`Screen`].
struct Screened {
    transport: AsyncRwTransport<RoleServer, DuplexStream, Stdout>,
    refused: mpsc::Receiver<(Heading, OverLimit)>,
    unsent: Arc<Unsent>,
}

/// The receipts of the answers that have yet to be written.
#[derive(Default)]
pub(super) struct Unsent {
    receipts: Mutex<HashMap<RequestId, Receipt>>,
    /// A client that has closed our input is on its way out, and may read nothing more.
    has_client_left: AtomicBool,
}

impl Unsent {
    pub(super) fn add(&self, id: RequestId, receipt: Receipt) {
        lock(&self.receipts).insert(id, receipt);
    }

    fn take(&self, id: &RequestId) -> Option<Receipt> {
        let receipt = lock(&self.receipts).remove(id);
        receipt.filter(|_| !self.has_client_left.load(Ordering::Relaxed))
    }
}

impl Default for StdioClient {
    fn default() -> Self {
        Self::called("stdio")
    }
}

impl StdioClient {
    /// One whose calls are those of `principal`.
    pub fn called(principal: impl Into<String>) -> Self {
        Self { input: BufReader::with_capacity(PIECE, tokio::io::stdin()), principal: principal.into() }
    }

    pub(crate) fn principal(&self) -> &str {
        &self.principal
    }

    /// What its first message says of it, which stays unread. A client sends that as soon as it has started us.
    pub(crate) async fn profile(&mut self) -> Option<Profile> {
        let unread = tokio::time::timeout(Duration::from_secs(1), self.input.fill_buf()).await.ok()?.ok()?;
        let first: serde_json::Value =
            serde_json::Deserializer::from_slice(unread).into_iter().next()?.ok()?;
        let has_rounds = first["method"] != "initialize";
        let params = &first["params"];
        let declared = if has_rounds { &params["_meta"][Profile::META_KEY] } else { &params["capabilities"] };
        Some(Profile::declared(&wire::typed(declared).ok()?, has_rounds))
    }
}

impl McpServer {
    /// Serves until the client closes its end. Nothing else in the process may use stdin or stdout.
    pub async fn serve_stdio(self) {
        self.serve_client(StdioClient::default()).await;
    }

    /// The same, for a client that has been met before.
    pub async fn serve_client(self, client: StdioClient) {
        let config = self.0.registry.config();
        let max_size = config.server.max_body_size;
        let (passed, lines) = tokio::io::duplex(PIECE);
        let (refuse, refused) = mpsc::channel(1);
        let screen = Screen {
            input: client.input,
            max_size,
            max_values: config.max_json_values(),
            passed,
            refused: refuse,
        };
        let _screening = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(screen.run()));
        let transport =
            AsyncRwTransport::new_server(lines, tokio::io::stdout()).with_max_line_length(usize::MAX);
        let unsent = Arc::default();
        let connection =
            Connection::new(&self.0, Some((Identity::stdio(&client.principal).into(), Arc::clone(&unsent))));
        match rmcp::serve_server(connection, Screened { transport, refused, unsent }).await {
            Ok(running) => drop(running.waiting().await),
            Err(error) => tracing::info!("the MCP client did not connect: {error}"),
        }
    }
}

impl Screen {
    /// Its end closes rmcp's input.
    async fn run(mut self) -> io::Result<()> {
        loop {
            let line = self.read_up_to(self.max_size.saturating_add(1)).await?;
            let refusal = if line.is_empty() {
                return Ok(());
            } else if line.len() > self.max_size && !line.ends_with(b"\n") {
                (self.skip_line(line).await?, OverLimit::BodySize(self.max_size))
            } else if JsonSize::of_text(&line).values > self.max_values {
                (Heading::of(&line), OverLimit::JsonValues(self.max_values))
            } else {
                self.passed.write_all(&line).await?;
                continue;
            };
            self.refused.send(refusal).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
    }

    /// Reads to the end of the line, or `most` bytes of it.
    async fn read_up_to(&mut self, most: usize) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.input).take(most as u64).read_until(b'\n', &mut line).await?;
        Ok(line)
    }

    /// Reads past the line that starts with `piece`.
    async fn skip_line(&mut self, mut piece: Vec<u8>) -> io::Result<Heading> {
        let mut outline = Outline::default();
        loop {
            outline.feed(&piece);
            if piece.is_empty() || piece.ends_with(b"\n") {
                return Ok(outline.heading());
            }
            piece = self.read_up_to(PIECE).await?;
        }
    }
}

impl Transport<RoleServer> for Screened {
    type Error = io::Error;

    fn send(
        &mut self,
        mut message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let receipt = match &mut message {
            ServerJsonRpcMessage::Response(response) => {
                exact::restore(&mut response.result);
                self.unsent.take(&response.id)
            }
            ServerJsonRpcMessage::Error(error) => error.id.as_ref().and_then(|id| self.unsent.take(id)),
            _ => None,
        };
        let sent = self.transport.send(message);
        async move { sent.await.inspect(|()| receipt.iter().for_each(Receipt::confirm)) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let (heading, limit) = tokio::select! {
                biased;
                Some(refusal) = self.refused.recv() => refusal,
                message = self.transport.receive() => {
                    self.unsent.has_client_left.store(message.is_none(), Ordering::Relaxed);
                    return message;
                }
            };
            match heading {
                // It answers a question of ours, and the tool that waits for it must learn why it does not come.
                Heading { id: Some(id), method: None } => {
                    return Some(ClientJsonRpcMessage::error(oversized::error(limit), Some(id)));
                }
                // A task of its own, since rmcp drops this future whenever it has something else to do.
                Heading { id, .. } => {
                    drop(tokio::spawn(self.send(ServerJsonRpcMessage::error(oversized::error(limit), id))))
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.transport.close().await
    }
}
