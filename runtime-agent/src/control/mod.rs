//! The one door for operators. The socket and the dev console only carry a command here, so they cannot differ.

mod audit;
mod coding_agents;
mod console;
mod monitor;
mod operator;
mod page;
mod show;
mod socket;
mod switches;

use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::command::{Call, Request};
use cameleer_control_proto::reply::{CallReply, Calls, Compensation, Console, Hello};
use cameleer_control_proto::{Command, Error, ErrorCode, PROTOCOL, VERSION, home, text};
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use self::console::routes as console_routes;
pub(crate) use self::monitor::routes as monitor_routes;
pub use self::operator::{Operator, Tokens};
pub(crate) use self::show::{approval_row, approvals};
pub(crate) use self::socket::ControlSocket;
use crate::audit::mirror;
use crate::call::ToolCall;
use crate::host::AiRegistry;
use crate::limits::JsonSize;

/// Carries out operators' commands on one process.
#[derive(Clone)]
pub struct Control {
    pub(crate) registry: AiRegistry,
    pub(crate) hello: Arc<Hello>,
    /// Cancelled to ask the process to stop.
    pub(crate) stop: CancellationToken,
}

impl Control {
    /// `url` is the listener's, if there is one.
    pub(crate) fn new(registry: AiRegistry, url: Option<String>) -> Self {
        let (config, store) = (&registry.0.config, &registry.0.store);
        let base = config
            .server
            .public_url
            .as_ref()
            .map(|url| url.as_str().trim_end_matches('/'))
            .or(url.as_deref());
        if let Some(base) = base.filter(|_| config.server.console) {
            registry.0.console_url.get_or_init(|| format!("{base}/q/dev"));
        }
        let hello = Hello {
            protocol: PROTOCOL,
            version: VERSION.into(),
            instance: store.instance().into(),
            name: config.name.clone(),
            pid: std::process::id(),
            url,
            started_at: config.clock.now(),
            store: store.location(),
        };
        Self { registry, hello: hello.into(), stop: CancellationToken::new() }
    }

    /// What this process says about itself.
    pub fn hello(&self) -> &Hello {
        &self.hello
    }

    /// Carries out `command` for `operator`, whom the caller has verified.
    pub async fn execute(&self, command: Command, operator: &Operator) -> Result<Value, Error> {
        let registry = &self.registry;
        let store = &registry.0.store;
        Ok(match command {
            Command::List => json(show::list(registry).await?),
            Command::Approvals { after } => json(approvals(registry, after.as_deref()).await?),
            Command::Show(name) => json(show::one(registry, &name, operator).await?),
            Command::Search { query, limit } => json(show::search(registry, &query, limit)),
            Command::Disable(switch) => json(registry.disable_as(switch, operator).await?),
            Command::Enable(switch) => json(registry.enable_as(switch, operator).await?),
            Command::Approve(decide) => json(CallReply::from(registry.approve_as(decide, operator).await?)),
            Command::Deny(decide) => json(CallReply::from(registry.deny_as(decide, operator).await?)),
            Command::DenyAll(asked) => json(registry.deny_all(asked, operator).await?),
            Command::Calls => json(Calls { calls: registry.running_calls().await? }),
            Command::Call(call) => json(self.call(call, operator).await?),
            Command::Accept(asked) => json(registry.accept(&asked, operator).await?),
            Command::Compensate { conversation } => json(self.compensate(&conversation, operator).await?),
            Command::AuditHead => {
                let head = store.head().await?;
                mirror::catch_up(registry).await;
                json(head)
            }
            Command::AuditPage { after, through } => json(store.audit_page(after, through).await?),
            Command::AuditSearch(asked) => json(audit::search(registry, asked).await?),
            Command::AuditBefore(time) => json(store.last_before(time).await?),
            Command::AuditPrune(last) => json(audit::prune(registry, last, operator).await?),
            Command::Log { from } => {
                let unsupported = || {
                    Error::new(
                        ErrorCode::Unsupported,
                        format!("`{}` keeps its log elsewhere", registry.name()),
                    )
                };
                let path = registry.0.config.log.as_ref().ok_or_else(unsupported)?;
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
        })
    }

    /// Like [`execute`](Self::execute), for a command that the process `pid` of this machine gives.
    pub async fn execute_for(&self, pid: u32, command: Command, operator: &Operator) -> Result<Value, Error> {
        coding_agents::check(&self.registry, &command, pid).await?;
        self.execute(command, operator).await
    }

    /// Reads a request from either carrier, and carries it out. Only the socket knows its sender's `pid`.
    async fn handle(&self, request: &[u8], operator: &Operator, pid: Option<u32>) -> Result<Value, Error> {
        let too_many = |problem| Error::new(ErrorCode::BadRequest, format!("the request {problem}"));
        self.registry.0.config.limits.json.check_size(JsonSize::of_text(request)).map_err(too_many)?;
        let request: Request<Value> = serde_json::from_slice(request).map_err(|error| {
            Error::new(
                ErrorCode::BadRequest,
                format!("this is not a request: {}", text::cut(&error.to_string(), 200)),
            )
        })?;
        let mismatch = |what: String| {
            let message = format!("`{}` runs Cameleer {VERSION}, which {what}", self.registry.name());
            Error::new(ErrorCode::VersionMismatch, message)
                .hint("use the `cameleer` command of the same version")
        };
        if request.protocol != PROTOCOL {
            return Err(mismatch(format!("speaks protocol {PROTOCOL}, not {}", request.protocol)));
        }
        let command = serde_json::from_value(request.command).map_err(|error| {
            mismatch(format!("does not know this command: {}", text::cut(&error.to_string(), 100)))
        })?;
        match pid {
            Some(pid) => self.execute_for(pid, command, operator).await,
            None => self.execute(command, operator).await,
        }
    }

    async fn call(&self, call: Call, operator: &Operator) -> Result<CallReply, Error> {
        if self.registry.tool(&call.tool).is_none() {
            let name = &call.tool;
            if self.registry.changes_to_accept().await.iter().any(|change| change.name == *name) {
                let message = format!("tool `{name}` is withdrawn, because its definition has changed");
                return Err(Error::new(ErrorCode::UnknownTool, message)
                    .hint(format!("`cameleer tool show {name}` prints the difference")));
            }
            return Err(self.registry.no_such_tool(name));
        }
        let mut tool_call = ToolCall::new(call.tool, call.arguments);
        let caller = &mut tool_call.caller;
        caller.principal = call.principal.unwrap_or_else(|| operator.to_string());
        (caller.call_id, caller.conversation, caller.operator) =
            (call.call_id, call.conversation, Some(operator.to_string()));
        Ok(self.registry.call(tool_call).await.into())
    }

    async fn compensate(&self, conversation: &str, operator: &Operator) -> Result<Compensation, Error> {
        let steps = self.registry.compensate_as(conversation, operator).await?;
        if steps.is_empty() {
            let message = format!(
                "conversation `{}` has nothing to undo in `{}`",
                text::cut(conversation, 256),
                self.registry.name()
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
        Ok(self.registry.0.store.record(entry).await?)
    }

    fn console(&self) -> Result<Console, Error> {
        match self.registry.0.console_url.get() {
            Some(url) => Ok(Console {
                url: url.clone(),
                token: self.registry.0.config.server.tokens.generated().map(str::to_owned),
            }),
            None => Err(Error::new(
                ErrorCode::Unsupported,
                format!("`{}` has no dev console", self.registry.name()),
            )
            .hint("start it with --console")),
        }
    }
}

fn json(reply: impl Serialize) -> Value {
    serde_json::to_value(reply).expect("replies have string keys")
}

/// Words that an operator typed, where blank means none. They go into the chain, so they are limited.
pub(crate) fn words(what: &str, typed: Option<&str>, longest: usize) -> Result<Option<String>, Error> {
    match typed.map(str::trim).filter(|typed| !typed.is_empty()) {
        Some(typed) if typed.len() > longest => {
            Err(Error::new(ErrorCode::BadRequest, format!("{what} may have at most {longest} bytes")))
        }
        typed => Ok(typed.map(str::to_owned)),
    }
}

/// A word that narrows a command. An empty variable in a script must not widen it to everything.
pub(crate) fn narrowing(what: &str, typed: Option<&str>) -> Result<Option<String>, Error> {
    match (typed, words(&format!("a {what}"), typed, 256)?) {
        (Some(_), None) => Err(Error::new(ErrorCode::BadRequest, format!("the {what} is empty"))),
        _ => Ok(typed.map(String::from)),
    }
}

pub(crate) fn too_large(limit: u64) -> Error {
    Error::new(
        ErrorCode::BadRequest,
        format!("the request is larger than {limit} bytes (camel.server.max-body-size)"),
    )
}
