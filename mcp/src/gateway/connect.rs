//! One connection to an upstream server, and the process behind it.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::platform::{self, TiedGroup};
use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::ServerConfig;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient};
use sha2::{Digest, Sha256};
use tokio::process::Child;
use tokio::sync::Notify;

use super::config::{Address, Server};

/// Names the commands that the gateways above this process are running, however they were wrapped.
const ANCESTORS: &str = "CAMELEER_UPSTREAMS";

pub(super) struct Connection {
    pub(super) service: RunningService<RoleClient, Listener>,
    pub(super) process: Option<(Child, TiedGroup)>,
}

/// Hears that the server's tools have changed.
pub(super) struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("cameleer", cameleer_control_proto::VERSION);
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

pub(super) async fn connect(
    server: &Server,
    largest: usize,
    changed: &Arc<Notify>,
) -> Result<Connection, String> {
    let either_era = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    };
    // Some older servers exit when their first message is not `initialize`.
    match attempt(server, either_era, largest, changed).await {
        Err(_) => attempt(server, ClientLifecycleMode::Initialize, largest, changed).await,
        connected => connected,
    }
}

async fn attempt(
    server: &Server,
    era: ClientLifecycleMode,
    largest: usize,
    changed: &Arc<Notify>,
) -> Result<Connection, String> {
    let listener = Listener(Arc::clone(changed));
    let (service, process) = match &server.address {
        Address::Http { url, headers } => {
            let client = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never());
            // A request that meets a connection which the server has just closed has an unknown outcome.
            let client =
                client.connect_timeout(Duration::from_secs(10)).pool_idle_timeout(Duration::from_secs(2));
            let mut config =
                StreamableHttpClientTransportConfig::with_uri(url.as_str()).max_concurrent_requests(256);
            // A new session may have other tools, so it must go through the pins.
            (config.reinit_on_expired_session, config.custom_headers) = (false, headers.clone());
            (config.max_sse_event_size, config.max_json_response_size) = (largest, largest);
            let transport = StreamableHttpClientTransport::with_client(
                client.build().map_err(|error| error.to_string())?,
                config,
            );
            (listener.serve_with_lifecycle(transport, era).await, None)
        }
        Address::Command { program, arguments, variables, folder } => {
            let mut command = platform::child(program);
            command.args(arguments).envs(variables.iter().cloned()).current_dir(folder);
            command.env(
                ANCESTORS,
                format!("{} {}", std::env::var(ANCESTORS).unwrap_or_default(), mark(&server.address)),
            );
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let (mut child, group) = TiedGroup::spawn(&mut command)
                .map_err(|error| format!("cannot start {}: {error}", program.display()))?;
            let ((stdin, stdout), stderr) =
                child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).expect("they are piped");
            tokio::spawn(Arc::clone(&server.stderr).relay(stderr));
            (
                listener
                    .serve_with_lifecycle(
                        AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(largest),
                        era,
                    )
                    .await,
                Some((child, group)),
            )
        }
    };
    Ok(Connection { service: service.map_err(|error| server.address.describe(&error))?, process })
}

impl Address {
    /// An error of this connection in words, without the parts of its address that may be secrets.
    pub(super) fn describe(&self, error: &dyn std::error::Error) -> String {
        let root =
            std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string();
        match self {
            Self::Http { url, .. } => {
                cut(&root.replace(url.as_str(), &url.origin().ascii_serialization()), 300).into_owned()
            }
            Self::Command { .. } => cut(&root, 300).into_owned(),
        }
    }
}

fn mark(address: &Address) -> String {
    let Address::Command { program, arguments, .. } = address else { return String::new() };
    const_hex::encode(&Sha256::digest(format!("{program:?} {arguments:?}"))[..8])
}

/// Whether connecting to `address` would lead back to this gateway, or start another one without end.
pub(super) fn is_ourselves(address: &Address, own: &ServerConfig) -> bool {
    match address {
        Address::Http { url, .. } => {
            let is_here = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
                && url.port_or_known_default() == Some(own.address.port());
            is_here || own.public_url.as_ref().is_some_and(|public| url.as_str().starts_with(public.as_str()))
        }
        Address::Command { program, arguments, .. } => {
            let is_gateway = program.ends_with("cameleer")
                && arguments.iter().any(|argument| argument.starts_with("--import"));
            is_gateway || std::env::var(ANCESTORS).is_ok_and(|above| above.contains(&mark(address)))
        }
    }
}
