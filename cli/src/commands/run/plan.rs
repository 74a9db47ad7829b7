//! Reads files, variables and flags into everything that a start needs, without starting anything.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cameleer_control_proto::home::Home;
use cameleer_mcp::{GatewayConfig, McpConfig, Transport};
use cameleer_models::Embeddings;
use cameleer_notify::NotifyConfig;
use cameleer_routes::{CamelContext, Compiled, OpenApiConfig, OpenApis, Properties, SimpleRules};
use cameleer_runtime_agent::{Config, Faults, Options, Origin, Provenance, Setting, check_tools, squash};
use cameleer_telemetry::TelemetryConfig;
use serde_json::{Map, Value};

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("source").args(["files", "import", "openapi", "properties", "pairs", "calls"]).required(true).multiple(true))]
pub(crate) struct Sources {
    /// Route files. A .properties file is read as with --properties, and a .test.yaml file is skipped
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Import the servers in a desktop client's or an editor's MCP configuration
    #[arg(long, value_name = "MCP.JSON")]
    pub(crate) import: Option<PathBuf>,
    /// Publish each operation of this OpenAPI 3 description as a tool
    #[arg(long, value_name = "FILE")]
    openapi: Vec<PathBuf>,
    /// Serve /q/calls, for the SDKs and other callers that run their tools themselves
    #[arg(long)]
    calls: bool,
    /// The rules for all tools. It replaces the stored policy if it has changed since the last start
    #[arg(long, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
    /// Set a property, over every file and variable
    #[arg(long = "prop", value_name = "KEY=VALUE", value_parser = pair)]
    pairs: Vec<Setting>,
    /// Read properties from this file too
    #[arg(long, value_name = "FILE")]
    properties: Vec<PathBuf>,
    /// Read application-PROFILE.properties too
    #[arg(long)]
    profile: Option<String>,
    /// The name and the entry of the server that a client has started us in place of.
    #[arg(skip)]
    wrapped: Option<(String, Map<String, Value>)>,
    /// A client, a hook or an SDK has started us. The folder and the variables are theirs, so no properties come from either.
    #[arg(skip)]
    is_local: bool,
}

pub(crate) struct Plan {
    pub(crate) config: Config,
    pub(crate) mcp: McpConfig,
    pub(crate) gateway: GatewayConfig,
    pub(crate) notify: NotifyConfig,
    pub(crate) telemetry: TelemetryConfig,
    pub(crate) routes: Compiled,
    pub(crate) apis: OpenApis,
    pub(crate) embeddings: Option<Embeddings>,
    pub(crate) property_files: Vec<PathBuf>,
    pub(crate) read_once: ReadOnce,
}

/// What only a start applies, by a name for the log. A reload leaves it as it is.
#[derive(Default)]
pub(crate) struct ReadOnce(BTreeMap<String, (String, Vec<u8>)>);

impl ReadOnce {
    fn add(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.insert(squash(name), (name.to_owned(), value.into()));
    }

    /// The names of what is new, gone or different in `later`. The values may be secrets.
    pub(super) fn changed_in<'a>(&'a self, later: &'a Self) -> Vec<&'a str> {
        let value = |of: &'a Self, key: &String| of.0.get(key).map(|(_, value)| value);
        let all: BTreeMap<_, _> = self.0.iter().chain(&later.0).collect();
        let changed = all.into_iter().filter(|(key, _)| value(self, key) != value(later, key));
        changed.map(|(_, (name, _))| name.as_str()).collect()
    }
}

pub(super) fn pair(text: &str) -> Result<Setting, String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok(Setting { key: key.trim().into(), value: value.into(), origin: Origin::Named("--prop".into()) })
}

fn ends_with(path: &Path, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.to_string_lossy().ends_with(ending))
}

impl Sources {
    pub(crate) fn of(files: Vec<PathBuf>) -> Self {
        Self {
            files,
            import: None,
            openapi: Vec::new(),
            policy: None,
            pairs: Vec::new(),
            properties: Vec::new(),
            profile: None,
            wrapped: None,
            calls: false,
            is_local: false,
        }
    }

    pub(super) fn local(file: PathBuf, pairs: Vec<Setting>) -> Self {
        let properties = Vec::from_iter(file.is_file().then_some(file));
        Self { is_local: true, properties, pairs, ..Self::of(Vec::new()) }
    }

    pub(super) fn wrapping(
        server: String,
        entry: Map<String, Value>,
        file: PathBuf,
        pairs: Vec<Setting>,
    ) -> Self {
        Self { wrapped: Some((server, entry)), ..Self::local(file, pairs) }
    }

    pub(super) fn route_files(&self) -> Vec<&Path> {
        let mut seen = std::collections::HashSet::new();
        let files =
            self.files.iter().filter(|file| !ends_with(file, &[".properties", ".test.yaml", ".test.yml"]));
        files
            .filter(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.to_path_buf())))
            .map(PathBuf::as_path)
            .collect()
    }

    /// The file that names the integration, and whose folder its configuration is in.
    fn first(&self) -> &Path {
        let others = self
            .import
            .iter()
            .chain(&self.openapi)
            .chain(&self.files)
            .chain(&self.properties)
            .map(PathBuf::as_path);
        let without_files = Path::new(if self.calls { "calls" } else { "gateway" });
        self.route_files().into_iter().chain(others).next().unwrap_or(without_files)
    }

    /// In rising order.
    pub(super) fn property_files(&self) -> Vec<PathBuf> {
        if self.is_local {
            return self.properties.clone();
        }
        let find = |name: &str| {
            [self.first().with_file_name(name), name.into()].into_iter().find(|file| file.is_file())
        };
        let named = self.files.iter().filter(|file| {
            ends_with(file, &[".properties"]) && !file.to_string_lossy().contains("application-")
        });
        let profile =
            self.profile.as_ref().and_then(|profile| find(&format!("application-{profile}.properties")));
        find("application.properties")
            .into_iter()
            .chain(named.chain(&self.properties).cloned())
            .chain(profile)
            .collect()
    }

    fn read_properties(&self, files: &[PathBuf], flags: Vec<Setting>, faults: &mut Faults) -> Properties {
        let mut properties = Properties::default();
        if let Some(profile) = self
            .profile
            .as_ref()
            .filter(|it| !files.iter().any(|file| file.ends_with(format!("application-{it}.properties"))))
        {
            tracing::warn!(
                "the profile `{profile}` has no application-{profile}.properties beside {}",
                self.first().display()
            );
        }
        files.iter().for_each(|file| _ = faults.keep(properties.add_file(file)));
        if !self.is_local {
            properties.add_environment();
        }
        let policy = self.policy.as_ref().map(|file| Setting {
            origin: Origin::Named("--policy".into()),
            ..Setting::new("camel.ai.policy", file.to_string_lossy())
        });
        let calls = self.calls.then(|| Setting {
            origin: Origin::Named("--calls".into()),
            ..Setting::new("camel.server.calls-enabled", "true")
        });
        self.pairs
            .iter()
            .cloned()
            .chain(policy)
            .chain(calls)
            .chain(flags)
            .for_each(|setting| properties.set(setting));
        properties
    }
}

impl Plan {
    pub(crate) fn make(
        sources: &Sources,
        name: Option<&str>,
        flags: Vec<Setting>,
        home: Home,
    ) -> Result<Self, Faults> {
        let mut faults = Faults::default();
        let property_files = sources.property_files();
        let first = sources.first();
        let mut properties = sources.read_properties(&property_files, flags, &mut faults);
        // Without a file's properties, every placeholder would be a fault of its own.
        let mut faults = faults.or(Faults::default())?;
        let mut settings = properties.under(&["camel.ai.", "camel.server.", "camel.control."], &mut faults);
        settings.retain(|it| !CamelContext::PROPERTIES.iter().any(|name| squash(name) == squash(&it.key)));
        let mut read_once = ReadOnce::default();
        settings.iter().for_each(|setting| read_once.add(&setting.key, setting.value.as_str()));
        for file in sources.import.iter().chain(&sources.openapi) {
            read_once.add(&file.to_string_lossy(), std::fs::read(file).unwrap_or_default());
        }
        let mut options: Options = settings.into_iter().collect();
        CamelContext::PROPERTIES.into_iter().for_each(|name| options.know(name));
        // Camel needs this to open its listener. Ours opens when something is served.
        options.flag("camel.server.enabled");

        let configured = faults.keep(properties.get("camel.main.name")).flatten().map(|it| it.value);
        configured.iter().for_each(|name| read_once.add("camel.main.name", name.as_str()));
        let file_name = first.file_name().unwrap_or_default().to_string_lossy();
        let default = configured
            .as_deref()
            .unwrap_or_else(|| file_name.trim_start_matches('.').split('.').next().unwrap_or_default());
        let mut config = Config::read(name.unwrap_or(default), home, &mut options);
        let folder = first.with_file_name(".").canonicalize().unwrap_or_default();
        let provenance =
            Provenance { folder, profile: sources.profile.clone(), name_is_chosen: name.is_some() };
        config.provenance = (!sources.is_local).then_some(provenance);
        let mcp = McpConfig::read(&config.server, &mut options);
        config.calls.expects_tools = mcp.serves_calls || (sources.is_local && sources.wrapped.is_none());
        config.calls.rules = Some(Arc::new(SimpleRules));
        options.faults().keep(config.calls.check());
        let gateway = match &sources.wrapped {
            Some((server, entry)) => GatewayConfig::wrapping(server, entry, SimpleRules, &mut options),
            None => GatewayConfig::read(sources.import.as_deref(), &config.server, SimpleRules, &mut options),
        };
        let notify =
            NotifyConfig::read(sources.is_local || mcp.transport == Some(Transport::Stdio), &mut options);
        let telemetry = TelemetryConfig::read(sources.is_local, &mut options);
        let apis = OpenApiConfig::read(&sources.openapi, &mut options);
        let embeddings = options.filled("camel.ai.search.embeddings");
        let embeddings = embeddings.and_then(|endpoint| options.faults().keep(Embeddings::parse(&endpoint)));
        // Camel's name for the timeout of a tool that has none of its own.
        if let Some(timeout) = options.filled("camel.server.mcp-tool-timeout")
            && properties.get("camel.component.ai-tool.timeout").is_ok_and(|own| own.is_none())
        {
            properties.set(Setting { key: "camel.component.ai-tool.timeout".into(), ..timeout });
        }
        let has_no_other_fault = options.faults().iter().next().is_none();
        faults.keep(options.finish("property"));

        let mut context = CamelContext::with_properties(properties);
        sources.route_files().into_iter().for_each(|file| context.add_file(file));
        let has_tools = !sources.route_files().is_empty()
            || !gateway.is_empty()
            || !apis.is_empty()
            || config.calls.expects_tools;
        if !has_tools && has_no_other_fault {
            faults.push(match &sources.import {
                Some(file) => Origin::File(file.as_path().into(), 0)
                    .fault("it names no MCP server but this gateway")
                    .hint(
                        "import a copy that still has the servers, or put them back and use `cameleer guard`",
                    ),
                None => Origin::Code.fault("there is no route file, and no MCP server to import"),
            });
        }
        let routes = faults.keep(context.compile());
        let apis = routes.as_ref().and_then(|routes| faults.keep(apis.load(routes)));
        if let Some((routes, apis)) = routes.as_ref().zip(apis.as_ref()) {
            let may_come = |name: &str| gateway.may_publish(name) || apis.publishes(name);
            faults.keep(routes.check_called_tools(may_come));
            gateway.endpoints().for_each(|uri| _ = faults.keep(routes.check_endpoint(uri)));
            faults.keep(mcp.check(routes.tools().iter().chain(apis.tools())));
            faults.keep(check_tools(routes.tools(), |_| false, |_| false));
            faults.keep(config.check_policy(routes.tools(), may_come));
            faults.keep(config.check_disabled_tools(
                &routes.tools().iter().map(|tool| tool.name()).collect::<Vec<_>>(),
                may_come,
            ));
        }
        Ok(Self {
            routes: faults.or(routes)?.expect("without faults there are routes"),
            config,
            mcp,
            gateway,
            notify,
            telemetry,
            apis: apis.unwrap_or_default(),
            embeddings,
            property_files,
            read_once,
        })
    }
}
