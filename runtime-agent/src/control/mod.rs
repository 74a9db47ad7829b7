//! The one door for operators. The socket and the dev console only carry a command here, so they cannot differ.

mod audit;
pub(crate) mod coding_agents;
mod console;
mod hook;
mod monitor;
mod page;
mod policy;
mod servers;
mod session;
mod show;
mod socket;
mod switches;
mod tokens;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::command::{Call, Request};
use cameleer_control_proto::reply::{CallReply, Calls, Compensation, Console, Hello, Reply};
use cameleer_control_proto::{Command, Error, ErrorCode, PROTOCOL, VERSION, home, text};
use chrono::DateTime;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use self::console::routes as console_routes;
pub(crate) use self::monitor::routes as monitor_routes;
pub use self::servers::ImportedServers;
pub(crate) use self::socket::ControlSocket;
pub use self::tokens::Tokens;
use crate::audit::{Chain, Mirror, Notary};
use crate::call::{ToolCall, ToolResult};
use crate::catalog::Catalog;
use crate::envelope::{Envelope, Hold};
use crate::limits::{JsonLimits, JsonSize, Quota};
use crate::operator::Operator;
use crate::policy::Switchboard;
use crate::receipt::Receipt;
use crate::store::Store;

/// Carries out operators' commands on one process.
#[derive(Clone)]
pub struct Control {
    integration: Arc<Integration>,
    settings: Arc<ControlSettings>,
    hello: Arc<Hello>,
    /// The commands that wait for a decision. They must leave connections for the one that decides.
    held: Quota,
    /// Cancelled to ask the process to stop.
    pub(crate) stop: CancellationToken,
}

/// The parts that commands work on.
pub(crate) struct Integration {
    pub(crate) name: String,
    pub(crate) store: Arc<Store>,
    pub(crate) chain: Chain,
    pub(crate) mirror: Mirror,
    pub(crate) notary: Notary,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) switchboard: Arc<Switchboard>,
    pub(crate) envelope: Arc<Envelope>,
    pub(crate) servers: ArcSwapOption<Arc<dyn ImportedServers>>,
}

pub(crate) struct ControlSettings {
    pub(crate) tokens: Tokens,
    /// Whether only this machine can reach the listener.
    pub(crate) is_local: bool,
    pub(crate) max_body_size: usize,
    pub(crate) json: JsonLimits,
    /// The log that `cameleer log` shows.
    pub(crate) log: Option<PathBuf>,
}

impl Control {
    /// `url` is the listener's, if there is one.
    pub(crate) fn new(integration: Arc<Integration>, settings: ControlSettings, url: Option<String>) -> Self {
        let store = &integration.store;
        let hello = Hello {
            protocol: PROTOCOL,
            version: VERSION.into(),
            instance: store.instance().into(),
            name: integration.name.clone(),
            pid: std::process::id(),
            url,
            started_at: store.now(),
            store: store.location(),
        };
        let held = Quota::new(socket::MOST_CONNECTIONS as u64 / 2);
        Self {
            integration,
            settings: settings.into(),
            hello: hello.into(),
            held,
            stop: CancellationToken::new(),
        }
    }

    /// What this process says about itself.
    pub fn hello(&self) -> &Hello {
        &self.hello
    }

    /// Carries out `command` for `operator`, whom the caller has verified.
    pub async fn execute(&self, command: Command, operator: &Operator) -> Result<Value, Error> {
        let (reply, receipt) = self.carry_out(command, operator).await?;
        receipt.confirm();
        Ok(reply)
    }

    /// The reply, and the receipt for its carrier to confirm.
    async fn carry_out(&self, command: Command, operator: &Operator) -> Result<(Value, Receipt), Error> {
        let integration = &*self.integration;
        let Integration { chain, notary, envelope, .. } = integration;
        // This account could as well open the store. Any other needs the right to make calls.
        let is_own_hook = matches!(command, Command::Hook(_)) && *operator == Operator::this_process();
        if !is_own_hook {
            envelope.rulebook.check_right(operator, policy::right_for(&command)).await?;
        }
        let mut receipt = Receipt::default();
        let reply = match command {
            Command::List => json(show::list(integration).await?),
            Command::Approvals { after } => json(envelope.approvals(after.as_deref()).await?),
            Command::Show(name) => json(show::one(integration, &name, operator).await?),
            Command::Search { query, limit } => json(show::search(integration, &query, limit).await),
            Command::Disable(switch) => json(integration.disable(switch, operator).await?),
            Command::Enable(switch) => json(integration.enable(switch, operator).await?),
            Command::Approve(decide) => {
                json(CallReply::from(envelope.approve(decide, operator, None).await?))
            }
            Command::ApproveFor { decide, for_ms } => {
                let lasts = Some(Duration::from_millis(for_ms));
                let (result, grant) = envelope.approve_and_grant(decide, operator, None, lasts).await?;
                json(CallReply { grant, ..result.into() })
            }
            Command::Allow(asked) => json(integration.allow(asked, operator).await?),
            Command::Grants => json(integration.grants().await?),
            Command::Revoke(id) => json(integration.revoke(id, operator).await?),
            Command::CheckPolicy(file) => json(integration.check_policy(&file).await?.1),
            Command::ApplyPolicy(file) => json(integration.apply_policy(&file, operator).await?),
            Command::ShowPolicy(hash) => json(integration.show_policy(hash).await?),
            Command::ReplayPolicy { file, since } => {
                let (policy, report) = integration.check_policy(&file).await?;
                let mut replay = envelope.replay(policy, since.max(DateTime::UNIX_EPOCH)).await?;
                replay.warnings.extend(report.warnings);
                json(replay)
            }
            Command::Explain(mut call) => {
                let workplace = call.workplace.take().map(Box::new);
                let mut call = tool_call(call, operator);
                call.caller.workplace = workplace;
                json(envelope.explain(call).await?)
            }
            Command::Hook(hook) => json(self.hook(*hook).await?),
            Command::Deny(decide) => json(CallReply::from(envelope.deny(decide, operator).await?)),
            Command::DenyAll(asked) => json(envelope.deny_all(asked, operator).await?),
            Command::Settle { decide, done } => {
                json(CallReply::from(envelope.settle(decide, done, operator).await?))
            }
            Command::SettleAll { decide, done } => json(envelope.settle_all(decide, done, operator).await?),
            Command::Calls => json(Calls { calls: envelope.running_calls().await? }),
            Command::Call(call) => {
                let mut result = self.call(call, operator).await?;
                receipt = std::mem::take(&mut result.receipt);
                json(CallReply::from(result))
            }
            Command::Accept(asked) => json(integration.catalog.accept(&asked, operator).await?),
            Command::Servers => json(integration.describe_servers()),
            Command::BeginLogin { account, redirect_uri } => {
                json(integration.begin_login(&account, &redirect_uri).await?)
            }
            Command::FinishLogin { account, callback } => {
                json(integration.finish_login(&account, &callback, operator).await?)
            }
            Command::Logout(account) => json(integration.log_out(&account, operator).await?),
            Command::Compensate { conversation } => json(self.compensate(&conversation, operator).await?),
            Command::AuditHead => {
                let head = chain.head().await?;
                integration.mirror.catch_up().await;
                json(head)
            }
            Command::AuditPage { after, through } => json(chain.audit_page(after, through).await?),
            Command::AuditSearch(asked) => json(audit::search(integration, asked, self.settings.json).await?),
            Command::AuditShow(name) => json(audit::show(integration, &name).await?),
            Command::AuditErase(asked) => json(audit::erase(integration, asked, operator).await?),
            Command::AuditKeys(change) => json(notary.change_keys(change, operator.to_string()).await?),
            Command::AuditCheckpoint => json(notary.checkpoint().await?),
            Command::AuditProve(seq) => json(notary.receipt(seq).await?.to_string()),
            Command::AuditBefore(time) => json(chain.last_before(time).await?),
            Command::AuditPrune(last) => json(audit::prune(integration, last, operator).await?),
            Command::Log { from } => {
                let unsupported = || {
                    Error::new(
                        ErrorCode::Unsupported,
                        format!("`{}` keeps its log elsewhere", integration.name),
                    )
                };
                let path = self.settings.log.as_ref().ok_or_else(unsupported)?;
                let unreadable =
                    |error| Error::new(ErrorCode::Failed, format!("cannot read {}: {error}", path.display()));
                json(home::read_log(path, from).map_err(unreadable)?)
            }
            Command::Console => {
                let console = self.console()?;
                if console.token.is_some() {
                    self.record(Decision::TokenShown, operator, None).await?;
                }
                json(console)
            }
            Command::Killed { pid } => {
                json(self.record(Decision::Stopped, operator, Some(format!("pid {pid} was killed"))).await?)
            }
            Command::Stop => {
                tracing::info!("{} asked for a stop", text::visible(&operator.to_string()));
                // A store that cannot be written is no reason to keep running.
                let note = format!("pid {}", self.hello.pid);
                if let Err(error) = self.record(Decision::Stopped, operator, Some(note)).await {
                    tracing::warn!("the stop was not recorded: {error}");
                }
                self.stop.cancel();
                Value::Null
            }
        };
        Ok((reply, receipt))
    }

    /// Like [`execute`](Self::execute), for a command that the process `pid` of this machine gives.
    pub async fn execute_for(&self, pid: u32, command: Command, operator: &Operator) -> Result<Value, Error> {
        coding_agents::check(&self.integration.store, &command, pid).await?;
        self.execute(command, operator).await
    }

    /// Reads a request from either carrier, and carries it out. Only the socket knows its sender's `pid`.
    async fn handle(
        &self,
        request: &[u8],
        operator: &Operator,
        pid: Option<u32>,
    ) -> Result<(Value, Receipt), Error> {
        let too_many = |problem| Error::new(ErrorCode::BadRequest, format!("the request {problem}"));
        self.settings.json.check_size(JsonSize::of_text(request)).map_err(too_many)?;
        let request: Request<Value> = serde_json::from_slice(request).map_err(|error| {
            Error::new(
                ErrorCode::BadRequest,
                format!("this is not a request: {}", text::cut(&error.to_string(), 200)),
            )
        })?;
        let mismatch = |what: String| {
            let message = format!("`{}` runs Cameleer {VERSION}, which {what}", self.integration.name);
            Error::new(ErrorCode::VersionMismatch, message)
                .hint("use the `cameleer` command of the same version")
        };
        if request.protocol != PROTOCOL {
            return Err(mismatch(format!("speaks protocol {PROTOCOL}, not {}", request.protocol)));
        }
        let command = serde_json::from_value(request.command).map_err(|error| {
            mismatch(format!("does not know this command: {}", text::cut(&error.to_string(), 100)))
        })?;
        if let Some(pid) = pid {
            coding_agents::check(&self.integration.store, &command, pid).await?;
        }
        self.carry_out(command, operator).await
    }

    async fn call(&self, mut call: Call, operator: &Operator) -> Result<ToolResult, Error> {
        if self.integration.catalog.tool(&call.tool).is_none() {
            let name = &call.tool;
            if self.integration.catalog.changes_to_accept().await.iter().any(|change| change.name == *name) {
                let message = format!("tool `{name}` is withdrawn, because its definition has changed");
                return Err(Error::new(ErrorCode::UnknownTool, message)
                    .hint(format!("`cameleer tool show {name}` prints the difference")));
            }
            return Err(self.integration.catalog.no_such_tool(name));
        }
        let prompt = call.prompt.take();
        let patience = call.wait_ms.map(Duration::from_millis);
        let call = tool_call(call, operator).confirming();
        let envelope = &self.integration.envelope;
        if let Some(prompt) = prompt {
            envelope.trust_prompt(&call.caller, &prompt).await?;
        }
        let Some(patience) = patience else { return Ok(envelope.call(call.into()).await) };
        let answer = envelope.call(call.clone().into()).await;
        Ok(envelope.hold(call, answer, Hold { patience, places: Some(self.held.clone()) }).await)
    }

    async fn compensate(&self, conversation: &str, operator: &Operator) -> Result<Compensation, Error> {
        let steps = self.integration.envelope.compensate(conversation, operator).await?;
        if steps.is_empty() {
            let message = format!(
                "conversation `{}` has nothing to undo in `{}`",
                text::cut(conversation, 256),
                self.integration.name
            );
            return Err(Error::new(ErrorCode::UnknownConversation, message));
        }
        Ok(Compensation { steps })
    }

    async fn record(
        &self,
        decision: Decision,
        operator: &Operator,
        note: Option<String>,
    ) -> Result<(), Error> {
        let entry = Entry { decision, operator: Some(operator.to_string()), note, ..Entry::default() };
        Ok(self.integration.chain.record(entry).await?)
    }

    fn console(&self) -> Result<Console, Error> {
        match self.integration.envelope.console_url.get() {
            Some(url) => {
                Ok(Console { url: url.clone(), token: self.settings.tokens.generated().map(str::to_owned) })
            }
            None => Err(Error::new(
                ErrorCode::Unsupported,
                format!("`{}` has no dev console", self.integration.name),
            )
            .hint("start it with --console")),
        }
    }
}

fn tool_call(call: Call, operator: &Operator) -> ToolCall {
    let mut tool_call = ToolCall::new(call.tool, call.arguments);
    let caller = &mut tool_call.caller;
    caller.principal = call.principal.unwrap_or_else(|| operator.to_string());
    caller.call_id = call.call_id;
    caller.conversation = call.conversation;
    caller.operator = Some(operator.to_string());
    tool_call
}

/// A reply as its carrier sends it, and the receipt that it then confirms.
fn split_reply(handled: Result<(Value, Receipt), Error>) -> (Reply<Value>, Receipt) {
    match handled {
        Ok((reply, receipt)) => (Reply::Ok(reply), receipt),
        Err(error) => (Reply::Error(error), Receipt::default()),
    }
}

fn json(reply: impl Serialize) -> Value {
    serde_json::to_value(reply).expect("replies have string keys")
}

pub(crate) fn too_large(limit: u64) -> Error {
    Error::new(
        ErrorCode::BadRequest,
        format!("the request is larger than {limit} bytes (camel.server.max-body-size)"),
    )
}
