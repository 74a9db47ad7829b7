//! Keeps one server connected and its tools imported, and sends it calls. Nothing that may have arrived is sent again.

use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::{AiRegistry, Arguments, CallContext, Evidence, Faults, ToolError};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorCode, ServerNotification, Tool,
};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::config::{Rules, Server};
use super::connect::{Connection, connect};

/// How long a server may take to start and list its tools. `npx` may have to download it first.
const CONNECT: Duration = Duration::from_mins(2);
/// How often the list is read again, for servers that do not announce a change.
const RELIST: Duration = Duration::from_secs(30);
/// How long a call waits for a lost connection to come back.
const RECONNECT: Duration = Duration::from_secs(5);
/// How long an answer may still come after the call's timeout, before its outcome is unknown.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Upstream {
    pub(super) server: Server,
    pub(super) rules: Rules,
    link: watch::Sender<Link>,
    /// Asks for the list to be read, or for the next attempt to connect.
    nudge: Arc<Notify>,
    /// Has a token for each call that is on its way.
    in_flight: TaskTracker,
}

#[derive(Clone)]
pub(super) enum Link {
    Connecting,
    /// With the tools that it offers.
    Up(Peer<RoleClient>, Arc<Vec<Tool>>),
    Down(String),
    /// The configuration names tools that it does not have, so none is published.
    Misnamed(Faults),
}

impl Upstream {
    pub(super) fn new(server: Server, rules: Rules) -> Self {
        Self {
            server,
            rules,
            link: watch::Sender::new(Link::Connecting),
            nudge: Arc::default(),
            in_flight: TaskTracker::new(),
        }
    }

    pub(super) async fn first_link(&self) -> Link {
        let _ = timeout(
            self.server.start_timeout,
            self.link.subscribe().wait_for(|link| !matches!(link, Link::Connecting)),
        )
        .await;
        self.link.borrow().clone()
    }

    pub(super) async fn supervise(self: Arc<Self>, registry: AiRegistry, stop: CancellationToken) {
        // A result comes as content and as structure, and either may be escaped.
        let largest = registry.config().max_result_size().saturating_mul(3).max(16 << 20);
        let mut pause = Duration::ZERO;
        let mut imported = None;
        let mut complaint = None;
        while let Some(connected) =
            stop.run_until_cancelled(timeout(CONNECT, connect(&self.server, largest, &self.nudge))).await
        {
            let since = Instant::now();
            let why = match connected.unwrap_or_else(|_| Err("it did not answer".into())) {
                Ok(mut connection) => match stop
                    .run_until_cancelled(self.follow(&mut connection, &registry, &mut imported))
                    .await
                {
                    Some(why) => why,
                    None => return close(connection).await,
                },
                Err(why) => why,
            };
            let was_up = matches!(self.link.send_replace(Link::Down(why.clone())), Link::Up(..));
            if complaint.replace(why.clone()).as_ref() != Some(&why) || was_up {
                tracing::warn!(
                    "the MCP server `{}` is down, and will be tried again: {why}",
                    self.server.name
                );
            }
            pause = if since.elapsed() > RELIST {
                Duration::ZERO
            } else {
                (pause * 2).clamp(Duration::from_millis(250), RELIST)
            };
            // A call cuts the pause short, but not to nothing.
            let rest = async {
                tokio::join!(
                    sleep(pause.min(Duration::from_millis(250))),
                    timeout(pause, self.nudge.notified())
                )
            };
            stop.run_until_cancelled(rest).await;
        }
    }

    /// Imports the list whenever it changes, until the connection fails, and says why it did.
    async fn follow(
        self: &Arc<Self>,
        connection: &mut Connection,
        registry: &AiRegistry,
        imported: &mut Option<Arc<Vec<Tool>>>,
    ) -> String {
        let peer = connection.service.peer().clone();
        let relist = async {
            loop {
                match timeout(RELIST, peer.list_all_tools()).await {
                    Ok(Ok(offered))
                        if imported.is_none()
                            && let Err(faults) = self.server.check_names(&offered) =>
                    {
                        if !matches!(
                            self.link.send_replace(Link::Misnamed(faults.clone())),
                            Link::Misnamed(_)
                        ) {
                            tracing::error!(
                                "no tool of the MCP server `{}` is published: {faults}",
                                self.server.name
                            );
                        }
                    }
                    Ok(Ok(offered)) => {
                        if imported.as_deref() != Some(&offered) {
                            if let Err(error) = self.import(&offered, registry).await {
                                return format!("its tools cannot be pinned: {error}");
                            }
                            *imported = Some(Arc::new(offered));
                        }
                        self.link.send_replace(Link::Up(peer.clone(), imported.clone().unwrap_or_default()));
                    }
                    // Closing the connection would cut off the calls that are in flight.
                    Ok(Err(_)) | Err(_) if !self.in_flight.is_empty() => {
                        sleep(Duration::from_millis(250)).await;
                        continue;
                    }
                    Ok(Err(ServiceError::McpError(_))) if matches!(*self.link.borrow(), Link::Up(..)) => {}
                    Ok(Err(error)) => return self.server.address.describe(&error),
                    Err(_) => return "it does not answer".into(),
                }
                let _ = timeout(RELIST, self.nudge.notified()).await;
            }
        };
        let subscribe = async {
            // In the older era this fails, and changes come unasked.
            let filter = serde_json::from_value(serde_json::json!({"toolsListChanged": true}))
                .expect("it is a filter");
            if let Ok(mut subscription) = peer.listen(filter).await {
                while let Ok(Some(ServerNotification::ToolListChangedNotification(_))) =
                    subscription.next().await
                {
                    self.nudge.notify_one();
                }
                self.nudge.notify_one();
            }
            std::future::pending().await
        };
        let exit = async {
            match &mut connection.process {
                Some((child, _)) => child
                    .wait()
                    .await
                    .map_or_else(|error| error.to_string(), |status| format!("its process ended ({status})")),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            why = relist => why,
            why = exit => why,
            never = subscribe => never,
        }
    }

    /// The link, after one attempt to mend it if it is down or `is_stale`.
    async fn connected(&self, is_stale: bool) -> Link {
        let mut links = self.link.subscribe();
        let mut ask = async || {
            self.nudge.notify_one();
            let _ = timeout(RECONNECT, links.changed()).await;
        };
        if is_stale {
            ask().await;
        }
        if !matches!(*self.link.borrow(), Link::Up(..)) {
            ask().await;
        }
        self.link.borrow().clone()
    }

    /// Calls `tool`, which must still be as the caller knows it.
    pub(super) async fn call(
        &self,
        tool: &Tool,
        arguments: Arguments,
        context: &CallContext,
    ) -> Result<CallToolResult, ToolError> {
        let failed = |what: &str| format!("the MCP server `{}` {what}", self.server.name);
        for is_retry in [false, true] {
            let peer = match self.connected(is_retry).await {
                Link::Up(peer, offered) if offered.contains(tool) => peer,
                Link::Up(..) => return Err(ToolError::Failed(failed("has changed this tool"))),
                Link::Down(why) => return Err(ToolError::Failed(failed(&format!("is down: {why}")))),
                Link::Connecting | Link::Misnamed(_) => break,
            };
            if context.is_cancelled() {
                break;
            }
            let _in_flight = self.in_flight.token();
            let mut request = CallToolRequestParams::new(tool.name.clone());
            request.arguments = Some(arguments.clone());
            let answer = tokio::select! {
                answer = peer.call_tool_once(request) => answer,
                () = async { context.cancelled().await; sleep(GRACE).await } => return Err(ToolError::Unknown(failed("did not answer"))),
            };
            let evidence = evidence(&answer);
            context.saw(evidence);
            match answer {
                Ok(CallToolResponse::Complete(result)) => return Ok(result),
                Ok(_) => {
                    return Err(ToolError::Failed(failed(
                        "asks for input, which the gateway does not pass on",
                    )));
                }
                Err(ServiceError::McpError(error)) if error.code == ErrorCode::INVALID_PARAMS => {
                    return Err(ToolError::Refused(error.message.into()));
                }
                Err(ServiceError::McpError(error)) => {
                    return Err(ToolError::Failed(failed(&format!(
                        "answered with an error: {}",
                        error.message
                    ))));
                }
                Err(_) if evidence == Evidence::NotSent => {}
                Err(error) => {
                    self.nudge.notify_one();
                    let cause = self.server.address.describe(&error);
                    return Err(ToolError::Failed(failed(&format!("gave no answer: {cause}"))));
                }
            }
        }
        Err(ToolError::Failed(failed("cannot be reached")))
    }
}

fn evidence(answer: &Result<CallToolResponse, ServiceError>) -> Evidence {
    match answer {
        Ok(CallToolResponse::Complete(result)) if result.is_error == Some(true) => Evidence::ToolError,
        Ok(CallToolResponse::Complete(_)) => Evidence::Done,
        // A tool runs again from its start with the answer, so it has done nothing that it may not do twice.
        Ok(CallToolResponse::InputRequired(_)) => Evidence::NamedRefusal,
        Ok(_) => Evidence::NoAnswer,
        Err(ServiceError::McpError(error)) if is_about_the_result(&error.message) => Evidence::ToolError,
        Err(ServiceError::McpError(error)) => Evidence::RpcError(error.code.0),
        Err(error) if never_arrived(error) => Evidence::NotSent,
        Err(_) => Evidence::NoAnswer,
    }
}

/// The TypeScript SDK says "invalid parameters" also of a tool that has run, and whose result fails its schema.
fn is_about_the_result(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    ["output validation", "structured content", "invalid tools/call result"]
        .iter()
        .any(|words| message.contains(words))
}

/// Whether the server has certainly not acted on a request that failed this way.
fn never_arrived(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(error) = error else { return false };
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => error.is_connect(),
        Some(
            StreamableHttpError::SessionExpired
            | StreamableHttpError::AuthRequired(_)
            | StreamableHttpError::InsufficientScope(_),
        ) => true,
        _ => false,
    }
}

async fn close(Connection { service, process }: Connection) {
    let exit = async {
        let _ = service.cancel().await;
        if let Some((mut child, _group)) = process {
            let _ = child.wait().await;
        }
    };
    let _ = timeout(Duration::from_secs(2), exit).await;
}
