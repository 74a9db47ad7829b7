//! Each operation of an OpenAPI description as a tool. Its requests go the way of `http:`.
//!
//! A description is read as plain JSON, one operation at a time, so that one which cannot be served costs only itself.

mod body;
mod config;
mod credentials;
mod description;
mod handler;
mod operation;
mod schema;
mod style;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use cameleer_control_proto::reply::LeftOut;
use cameleer_runtime_agent::{
    AiRegistry, Fault, Faults, Imported, Options, Origin, Setting, StoreError, Tool, is_pattern, squash,
};
use serde_json::json;
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use self::config::ApiConfig;
use self::credentials::Credentials;
use self::description::{Description, Listed};
use self::handler::{OperationTool, Service};
use self::operation::Operation;
use self::schema::Schemas;
use crate::language::simple::SimpleRules;
use crate::routes::Compiled;
use crate::run::program::Program;

/// What the strictest model APIs take.
const LONGEST_NAME: usize = 64;

/// The APIs that `--openapi` and the `camel.ai.openapi.*` properties name, before their descriptions are read.
pub struct OpenApiConfig(Vec<ApiConfig>);

/// The tools of those APIs.
#[derive(Default)]
pub struct OpenApis(Vec<Api>);

struct Api {
    name: String,
    tools: Vec<Imported>,
    left_out: Vec<LeftOut>,
    /// An operation wants some, and none are configured. A proxy on the way may add them.
    lacks_credentials: bool,
}

impl OpenApiConfig {
    /// Takes its properties out of `options`, and leaves its faults there.
    pub fn read(files: &[PathBuf], options: &mut Options) -> Self {
        Self(config::read_all(files, options))
    }

    /// Whether there is no API.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads the descriptions. Their tools have the limits of `routes`, and none may have the name of one of those.
    pub fn load(self, routes: &Compiled) -> Result<OpenApis, Faults> {
        let mut faults = Faults::default();
        let mut taken: HashSet<_> = routes.tools().iter().map(|tool| tool.name().to_owned()).collect();
        let mut apis = Vec::new();
        for config in self.0 {
            let endpoints = config.options.iter().map(|(_, setting)| setting).filter(|it| {
                ["approvalendpoint", "compensation"].contains(&squash(&it.key).as_str())
                    && !it.value.trim().is_empty()
            });
            endpoints.for_each(|uri| _ = faults.keep(routes.check_endpoint(uri)));
            let Some(api) = faults.keep(Api::load(&config, &routes.program)) else { continue };
            let clashes: Vec<_> =
                api.tools.iter().map(|it| it.tool.name()).filter(|it| !taken.insert((*it).into())).collect();
            if let Some(name) = clashes.first() {
                let fault = config.origin().fault(format!("another tool is called `{name}` too"));
                faults.push(fault.hint(format!("set camel.ai.openapi.{}.toolPrefix", api.name)));
            }
            apis.push(api);
        }
        faults.or(OpenApis(apis))
    }
}

impl OpenApis {
    /// Their tools.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.0.iter().flat_map(|api| &api.tools).map(|imported| &imported.tool)
    }

    /// The operations that cannot be served.
    pub fn left_out(&self) -> impl Iterator<Item = &LeftOut> {
        self.0.iter().flat_map(|api| &api.left_out)
    }

    /// Whether one of the tools has this name, or matches this pattern.
    pub fn publishes(&self, pattern: &str) -> bool {
        let pattern = WildMatch::new(pattern);
        self.tools().any(|tool| pattern.matches(tool.name()))
    }

    /// Publishes the tools. They are pinned, as those of an imported server are.
    pub async fn import(self, registry: &AiRegistry) -> Result<(), StoreError> {
        for Api { name, tools, lacks_credentials, .. } in self.0 {
            if lacks_credentials {
                tracing::warn!(
                    "the API `{name}` wants credentials, and has none: set camel.ai.openapi.{name}.apiKey, .bearerToken, .username or .clientId"
                );
            }
            registry.import(&format!("openapi:{name}"), tools).await?;
        }
        Ok(())
    }
}

impl Api {
    fn load(config: &ApiConfig, program: &Arc<Program>) -> Result<Self, Faults> {
        let description = Description::read(&config.file)?;
        let listed = description.operations();
        let names = tool_names(&config.prefix, &listed);
        check_names(config, &listed, &names)?;
        let credentials = Credentials::of(config, &description)?;
        let service = Arc::new(Service { credentials, program: Arc::clone(program) });

        let mut schemas = Schemas::of(&description);
        let mut api = Self {
            name: config.name.clone(),
            tools: Vec::new(),
            left_out: Vec::new(),
            lacks_credentials: false,
        };
        for (listed, name) in listed.iter().zip(&names) {
            let is_meant = |pattern: &str| listed.is_meant_by(pattern, name);
            let is_in = |list: &Setting| list.items().iter().any(|pattern| is_meant(pattern));
            if !config.include.as_ref().is_none_or(is_in) || config.exclude.as_ref().is_some_and(is_in) {
                continue;
            }
            api.lacks_credentials |=
                service.credentials.are_missing() && description.wants_credentials(listed);
            let base =
                config.base_url.clone().map_or_else(|| description.server(listed), Ok).map_err(|why| {
                    config.origin().fault(why).hint(format!("set camel.ai.openapi.{}.baseUrl", config.name))
                })?;
            let read = Operation::read(listed, base, &description, &mut schemas, &service.credentials);
            match read.and_then(|operation| tool(config, listed, name, operation, &service)) {
                Ok(tool) => api.tools.push(tool),
                Err(reason) => {
                    tracing::warn!("{} is left out of `{}`: {reason}", listed.id, config.name);
                    api.left_out.push(LeftOut { name: listed.id.clone(), reason });
                }
            }
        }
        Ok(api)
    }
}

fn tool(
    config: &ApiConfig,
    listed: &Listed<'_>,
    name: &str,
    mut operation: Operation,
    service: &Arc<Service>,
) -> Result<Imported, String> {
    let description = listed.description();
    let schema = operation.input_schema.take();
    let own = config.options_for(|pattern| listed.is_meant_by(pattern, name), listed.tags());
    let only_reads = match own.iter().rfind(|setting| squash(&setting.key) == "readonlyhint") {
        Some(setting) => setting.flag() == Ok(true),
        None => operation.only_reads(),
    };
    let given = [
        Setting::new("description", &description),
        Setting::new("argSchema", schema.to_string()),
        Setting::new(if only_reads { "readOnlyHint" } else { "destructiveHint" }, "true"),
        // A search that has lost its filter would answer another question.
        Setting::new("undeclaredArguments", "refuse"),
    ];
    let options = given.into_iter().chain(own).collect();

    // Where the requests go is pinned too, unless the operator has chosen that.
    let server = match config.base_url {
        Some(_) => "whatever the option baseUrl says".into(),
        None => operation.base.to_string(),
    };
    let request = format!("{} {}", listed.method, listed.path);
    let token_url = service.credentials.token_url().filter(|_| config.token_url.is_none());
    let pinned = json!({
        "request": request,
        "server": server,
        "tokenUrl": token_url,
        "places": operation.places(),
        "description": description,
        "inputSchema": schema,
    });
    let handler = Arc::new(OperationTool { operation, service: Arc::clone(service) });
    let tool = Tool::from_options(name, &config.origin(), options, Some(&SimpleRules), handler).map_err(
        |faults| {
            let problems =
                faults.iter().map(|fault| Fault { origin: Origin::Code, ..fault.clone() }.to_string());
            problems.collect::<Vec<_>>().join("; ")
        },
    )?;
    Ok(Imported { tool, given: pinned })
}

/// A name that is too long, or that two operations would have, ends in a digest of its method and path.
fn tool_names(prefix: &str, listed: &[Listed<'_>]) -> Vec<String> {
    let plain = |it: &Listed<'_>| {
        format!("{prefix}{}", it.id).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
    };
    let mut uses = HashMap::<String, usize>::new();
    listed.iter().for_each(|it| *uses.entry(plain(it)).or_default() += 1);
    let name = |it: &Listed<'_>| match plain(it) {
        name if name.len() <= LONGEST_NAME && uses[&name] == 1 => name,
        name => {
            let digest = const_hex::encode(&Sha256::digest(format!("{} {}", it.method, it.path))[..4]);
            format!("{name:.*}_{digest}", LONGEST_NAME - digest.len() - 1)
        }
    };
    listed.iter().map(name).collect()
}

/// A misspelt name would leave an operation published, or unguarded.
fn check_names(config: &ApiConfig, listed: &[Listed<'_>], names: &[String]) -> Result<(), Faults> {
    let lists = config.include.iter().chain(&config.exclude);
    let chosen = lists.flat_map(|list| list.items().into_iter().map(move |name| (name, list)));
    let guarded = config.options.iter().filter_map(|(name, setting)| Some((name.clone()?, setting)));
    let mut faults = Faults::default();
    for (pattern, setting) in chosen.chain(guarded) {
        if listed.iter().zip(names).any(|(it, name)| it.is_meant_by(&pattern, name)) {
            continue;
        }
        let fault = setting.origin.fault(format!("the API `{}` has no operation `{pattern}`", config.name));
        if is_pattern(&pattern) {
            tracing::warn!("{fault}");
        } else {
            faults.push(fault.suggest(&pattern, names.iter().map(String::as_str)));
        }
    }
    faults.or(())
}
