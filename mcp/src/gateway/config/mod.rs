//! The servers to import: those of a client's file, and the `camel.ai.mcp.NAME.*` properties over them.

mod address;
mod server;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use cameleer_control_proto::reply::{ServerRow, ServerStatus};
use cameleer_control_proto::text::visible;
use cameleer_runtime_agent::{Faults, Options, Origin, RuleCompiler, ServerConfig, Setting, squash};
use serde_json::{Map, Value};
use tokio::runtime::Handle;

pub(super) use self::address::{Address, Remote};
pub(super) use self::server::Server;
use super::client_file::{ClientFile, Described};

pub(super) type Rules = Arc<dyn RuleCompiler + Send + Sync>;

/// The servers that are imported.
pub struct GatewayConfig {
    pub(super) servers: Vec<Server>,
    /// Those that are named, and will not be started.
    pub(super) unused: Vec<ServerRow>,
    pub(super) rules: Rules,
    pub(super) runtime: Option<Handle>,
}

impl GatewayConfig {
    /// Takes its properties out of `options`, and leaves its faults there. They override what `client_file` says.
    pub fn read(
        client_file: Option<&Path>,
        own: &ServerConfig,
        rules: impl RuleCompiler + Send + Sync + 'static,
        options: &mut Options,
    ) -> Self {
        let described = client_file.and_then(|path| {
            options.faults().keep(ClientFile::open(path).and_then(|(file, text)| file.describe(&text)))
        });
        let mut config = Self::of(described.unwrap_or_default(), Arc::new(rules), options);
        for server in config.servers.extract_if(.., |server| server.address.is_ourselves(own)) {
            tracing::info!("skipping the MCP server `{}`, which is this gateway", server.name);
            if client_file
                .is_some_and(|path| matches!(&server.origin, Origin::File(file, _) if **file == *path))
            {
                config.unused.push(unused(server.name, ServerStatus::Off, Self::OURSELVES.into()));
            }
        }
        config
    }

    const OURSELVES: &str = "it is this gateway";

    /// For the one server that a client has started us in place of. `entry` is as it stood in that client's file.
    pub fn wrapping(
        name: &str,
        entry: &Map<String, Value>,
        rules: impl RuleCompiler + Send + Sync + 'static,
        options: &mut Options,
    ) -> Self {
        let mut described = Described::wrapped(name, entry);
        // The client knows the server's own names, and has a timeout of its own for the start.
        described.settings.extend([Setting::new("toolPrefix", ""), Setting::new("startTimeout", "2m")]);
        let mut config = Self::of(vec![described], Arc::new(rules), options);
        for server in &mut config.servers {
            if let Address::Command(program) = &mut server.address {
                program.is_wrapped = true;
            }
            server.place = Some(server.address.digest());
        }
        config
    }

    fn of(described: Vec<Described>, rules: Rules, options: &mut Options) -> Self {
        let mut config = Self { servers: Vec::new(), unused: Vec::new(), rules, runtime: None };
        let mut named = BTreeMap::new();
        for server in described {
            if named.contains_key(&server.name) {
                config.unused.push(unused(
                    server.name,
                    ServerStatus::Off,
                    "another server has its name".into(),
                ));
            } else {
                named.insert(server.name.clone(), server);
            }
        }
        add_properties(&mut named, options);
        named.into_values().for_each(|server| config.add(server, options.faults()));
        config
    }

    /// A fault in a client's file costs only its server, as it would in the client.
    fn add(&mut self, mut described: Described, faults: &mut Faults) {
        let name = described.name;
        let switch = described.settings.extract_if(.., |setting| squash(&setting.key) == "enabled").last();
        let why_off = match switch.and_then(|switch| faults.keep(switch.flag())) {
            Some(is_on) => (!is_on).then(|| "`enabled` is false".into()),
            None => described.why_off,
        };
        if let Some(why) = why_off {
            tracing::info!("skipping the MCP server `{name}`: {why}");
            return self.unused.push(unused(name, ServerStatus::Off, why));
        }
        match Server::read(name.clone(), described.settings, &self.rules) {
            Ok(server) => {
                described
                    .warnings
                    .iter()
                    .for_each(|it| tracing::warn!("{}: `{name}`: {}", server.origin, visible(it)));
                self.servers.push(Server { warnings: described.warnings, ..server });
            }
            Err(own) if own.iter().all(|fault| Some(&fault.origin) == described.origin.as_ref()) => {
                tracing::warn!("the MCP server `{name}` is not started: {}", visible(&own.to_string()));
                self.unused.push(unused(name, ServerStatus::Down, own.to_string()));
            }
            Err(own) => drop(faults.keep(Err::<(), _>(own))),
        }
    }

    /// Keeps the connections on the runtime that serves the calls, which spares each call four changes of thread.
    pub fn connect_on(&mut self, runtime: Handle) {
        self.runtime = Some(runtime);
    }

    /// Whether it names no server but this gateway itself.
    pub fn is_empty(&self) -> bool {
        self.servers.is_empty()
            && self.unused.iter().all(|row| row.reason.as_deref() == Some(Self::OURSELVES))
    }

    /// Whether one of the servers could publish something of this name, or that this pattern matches.
    pub fn may_publish(&self, name: &str) -> bool {
        self.servers
            .iter()
            .any(|server| name.contains(':') || cameleer_runtime_agent::may_start_with(name, &server.prefix))
    }

    /// The `approvalEndpoint`s and `compensation`s, for the host to check that it can send there.
    pub fn endpoints(&self) -> impl Iterator<Item = &Setting> {
        let all = self.servers.iter().flat_map(|server| &server.options).map(|(_, setting)| setting);
        all.filter(|it| {
            ["approvalendpoint", "compensation"].contains(&squash(&it.key).as_str())
                && !it.value.trim().is_empty()
        })
    }
}

fn add_properties(named: &mut BTreeMap<String, Described>, options: &mut Options) {
    for (rest, setting) in options.take_prefixed("camel.ai.mcp.") {
        // In a variable, a name may hold `_` too.
        let known = rest
            .match_indices('_')
            .map(|(at, _)| (&rest[..at], &rest[at + 1..]))
            .rfind(|(name, _)| named.keys().any(|known| squash(known) == squash(name)));
        let Some((name, key)) = rest.split_once('.').or(known).or(rest.split_once('_')) else {
            options.faults().push(setting.fault("expected camel.ai.mcp.NAME.OPTION"));
            continue;
        };
        let spelt = named.keys().find(|known| squash(known) == squash(name)).cloned();
        let name =
            spelt.unwrap_or_else(|| if rest.contains('.') { name.into() } else { name.to_lowercase() });
        let server = named.entry(name.clone()).or_insert_with(|| Described { name, ..Described::default() });
        server.settings.push(Setting { key: key.into(), ..setting });
    }
}

fn unused(name: String, status: ServerStatus, why: String) -> ServerRow {
    ServerRow { name, status, reason: Some(why), ..ServerRow::default() }
}
