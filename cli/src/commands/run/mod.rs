//! `cameleer run` puts the crates together, and is the only place that does.

mod background;
mod local;
mod logging;
mod plan;
mod reload;
mod wrap;

use std::path::PathBuf;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode};
use cameleer_mcp::{Gateway, McpServer, StdioClient, Transport};
use cameleer_runtime_agent::{Agent, Origin, Setting, StartError};

use futures_util::future::OptionFuture;

pub(super) use self::local::{CODING_AGENTS, Local, check_for_hooks, start_unless_running};
pub(super) use self::logging::log_warnings;
pub(super) use self::plan::{Plan, Sources};
pub(super) use self::wrap::Wrap;
use crate::exit::{self, Exit, Result};
use crate::output::Output;

/// Run an integration: publish the tools of route files and other MCP servers, and serve them
///
/// Properties come from application.properties beside the first file, --properties, the profile's file, CAMEL_*
/// variables and --prop; each overrides those before it. SIGTERM and Ctrl-C let running calls finish.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer run orders.camel.yaml --mcp --console
  cameleer run --calls --name support-agent --policy policy.yaml
  cameleer run --import mcp.json --mcp-stdio
  cameleer run --openapi billing.yaml --mcp
  cameleer run orders.camel.yaml --name staging --port 0 --background
  cameleer run orders.camel.yaml --dev --prop payments.url=http://localhost:9000")]
pub(crate) struct Run {
    #[command(flatten)]
    sources: Sources,
    /// The integration's name, which chooses its store [default: the first file's name, up to its first dot]
    #[arg(long)]
    name: Option<String>,
    /// Serve the tools to MCP clients over HTTP, at /mcp
    #[arg(long)]
    mcp: bool,
    /// Serve the tools to the MCP client that started this process, over stdin and stdout
    #[arg(long, conflicts_with_all = ["mcp", "background"])]
    pub(super) mcp_stdio: bool,
    /// Serve only the tools with these tags, over HTTP unless --mcp-stdio is given
    #[arg(long, value_name = "TAGS")]
    mcp_tags: Option<String>,
    /// Serve the dev console, at /q/dev
    #[arg(long)]
    console: bool,
    /// The port of MCP, the console and platform-http; 0 takes a free one [default: 8080]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Return once the integration serves, and leave it running
    #[arg(long)]
    background: bool,
    /// Reload the routes whenever a file changes, and keep the old ones if the new ones are wrong
    #[arg(long)]
    dev: bool,
    /// In place of `CAMELEER_HOME`.
    #[arg(skip)]
    home: Option<Home>,
    /// That of the client on stdio, in place of `stdio`.
    #[arg(skip)]
    principal: Option<String>,
}

impl Run {
    /// For an integration that Cameleer starts itself.
    fn of(sources: Sources, name: String, home: Home) -> Self {
        Self {
            sources,
            name: Some(name),
            mcp: false,
            mcp_stdio: false,
            mcp_tags: None,
            console: false,
            port: None,
            background: false,
            dev: false,
            home: Some(home),
            principal: None,
        }
    }

    pub(crate) async fn run(self, output: Output) -> Result {
        let is_detached = self.background && background::is_child();
        if self.background && !is_detached {
            return background::start(output).await;
        }
        let log = logging::start();
        let served = self.serve(&log, is_detached).await;
        if let (Err(error), Some(file)) = (&served, self.log_if_unattended()) {
            log.note_failure(file, error);
        }
        match served {
            Err(error) if is_detached => Ok(Output { json: true }.fail(&error)),
            done => done,
        }
    }

    /// The log of an integration that Cameleer starts itself. Nobody watches that start, so `doctor` looks there.
    fn log_if_unattended(&self) -> Option<PathBuf> {
        // The name may be the very fault, and must not lead out of the folder.
        let name = self.name.as_ref().filter(|name| !name.contains('/'))?;
        Some(self.home.as_ref()?.log(name))
    }

    async fn serve(&self, log: &logging::Log, is_detached: bool) -> Result {
        let seen = reload::Seen::now(&self.sources);
        let Plan {
            mut config,
            mcp,
            mut gateway,
            notify,
            telemetry,
            routes,
            apis,
            embeddings,
            property_files,
            read_once,
        } = self.plan()?;
        config.unpinned = self.dev;
        config.log = Some(log.open(config.home.log(config.name()))?);
        property_files.iter().for_each(|file| tracing::info!("read {}", file.display()));

        let serves_http = routes.serves_http();
        let mut agent = Agent::open(config).await.map_err(not_started)?;
        let mut telemetry = telemetry.start(agent.registry()).await;
        let mut routes = routes.start(agent.registry()).await.map_err(exit::invalid)?;
        apis.import(agent.registry()).await?;
        let for_calls = listeners_runtime().map_err(|error| exit::failed("cannot start", error))?;
        gateway.connect_on(for_calls.clone());
        let on_stdio = || self.principal.as_ref().map_or_else(StdioClient::default, StdioClient::called);
        let mut client = (mcp.transport == Some(Transport::Stdio)).then(on_stdio);
        let gateway =
            Gateway::start_for(client.as_mut(), gateway, agent.registry()).await.map_err(exit::invalid)?;
        mcp.check(agent.registry().tools().iter().map(|tool| &**tool)).map_err(exit::invalid)?;
        if serves_http || (self.dev && mcp.transport == Some(Transport::Http)) {
            agent.mount(routes.router());
        }
        let (transport, serves_calls) = (mcp.transport, mcp.serves_calls);
        let mcp = McpServer::new(agent.registry(), mcp);
        if transport == Some(Transport::Http) {
            mcp.mount_on(&mut agent);
        }
        if serves_calls {
            mcp.mount_calls_on(&mut agent);
        }
        agent.listen_on(for_calls.clone());
        let mut serving = agent.serve().await.map_err(not_started)?;
        let _notifying =
            notify.start(&mut serving).map_err(|error| exit::failed("cannot tell people of calls", error))?;
        embeddings.into_iter().for_each(|embeddings| serving.embed_with(std::sync::Arc::new(embeddings)));
        let registry = serving.registry().clone();
        let name = registry.name();
        let tools = registry.tools().len();
        let at = serving.url().map(|url| format!(" at {url}")).unwrap_or_default();
        tracing::info!("{name} (pid {}) serves {tools} tool(s){at}", std::process::id());
        if is_detached {
            background::let_go(serving.control().hello(), log)?;
        }

        // A task of its own, so that calls that finish during a stop are still answered.
        let stdio = client.map(|client| for_calls.spawn(mcp.serve_client(client)));
        tokio::select! {
            Some(_) = OptionFuture::from(stdio) => {}
            () = serving.stop_requested() => {}
            () = reload::watch(self, seen, &read_once, &mut routes, &registry), if self.dev => {}
        }
        serving.stop_after(async { _ = tokio::join!(routes.stop(), telemetry.send_last_records()) }).await;
        gateway.stop().await;
        telemetry.stop().await;
        Ok(Exit::Done)
    }

    fn plan(&self) -> Result<Plan> {
        let set = |flag: &str, key: &str, value: &dyn ToString| Setting {
            origin: Origin::Named(flag.into()),
            ..Setting::new(key, value.to_string())
        };
        let transport = [
            (self.mcp_stdio, "--mcp-stdio", "stdio"),
            (self.mcp || self.mcp_tags.is_some(), "--mcp", "http"),
        ]
        .into_iter()
        .find(|(is_given, ..)| *is_given);
        let mcp = transport.iter().flat_map(|(_, flag, name)| {
            [set(flag, "camel.server.mcp-enabled", &true), set(flag, "camel.server.mcp-transport", name)]
        });
        let console = self.console.then(|| set("--console", "camel.server.dev-console-enabled", &true));
        let flags = mcp
            .chain(console)
            .chain(self.mcp_tags.iter().map(|tags| set("--mcp-tags", "camel.server.mcp-tags", tags)))
            .chain(self.port.map(|port| set("--port", "camel.server.port", &port)))
            .collect();
        let home = self.home.clone().map_or_else(crate::target::home, Ok)?;
        Plan::make(&self.sources, self.name.as_deref(), flags, home).map_err(exit::invalid)
    }
}

/// It lasts as long as the process. The store's thread keeps a core busy, and a worker that shared that core would lose
/// more to stealing and waking than it adds.
fn listeners_runtime() -> std::io::Result<tokio::runtime::Handle> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    Ok(Box::leak(Box::new(runtime)).handle().clone())
}

fn not_started(error: StartError) -> Error {
    let failed = Error::new(ErrorCode::Failed, error.to_string());
    match error {
        StartError::Faults(faults) => exit::invalid(faults),
        StartError::NameTaken { name, .. } => failed
            .hint(format!("choose another name with --name, or take that state over with --name {name}")),
        StartError::Listen { .. } => {
            failed.hint("choose another port with --port; --port 0 takes a free one")
        }
        _ => failed,
    }
}
