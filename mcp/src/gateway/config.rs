//! The `camel.ai.mcp.NAME.*` properties.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::{Fault, Faults, Options, Origin, RuleCompiler, ServerConfig, Setting, squash};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};

use super::stderr::StderrLog;
use super::{client_file, connect};

pub(super) type Rules = Arc<dyn RuleCompiler + Send + Sync>;

/// The servers whose tools are imported.
pub struct GatewayConfig {
    pub(super) servers: Vec<Server>,
    pub(super) rules: Rules,
}

pub(super) struct Server {
    pub(super) name: String,
    pub(super) origin: Origin,
    pub(super) address: Address,
    pub(super) prefix: String,
    pub(super) tags: Vec<String>,
    pub(super) include: Option<Setting>,
    pub(super) exclude: Option<Setting>,
    pub(super) start_timeout: Duration,
    pub(super) stderr: Arc<StderrLog>,
    /// Envelope options, each for the tool named or for all.
    pub(super) options: Vec<(Option<String>, Setting)>,
}

pub(super) enum Address {
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue> },
    Command { program: PathBuf, arguments: Vec<String>, variables: Vec<(String, String)>, folder: PathBuf },
}

impl GatewayConfig {
    /// Takes its properties out of `options`, and leaves its faults there. They override what `client_file` says.
    pub fn read(
        client_file: Option<&Path>,
        own: &ServerConfig,
        rules: impl RuleCompiler + Send + Sync + 'static,
        options: &mut Options,
    ) -> Self {
        let mut named = BTreeMap::<String, Vec<Setting>>::new();
        let from_file =
            client_file.and_then(|path| options.faults().keep(client_file::read(path))).unwrap_or_default();
        for (name, settings) in from_file {
            if named.insert(name.clone(), settings).is_some() {
                options.faults().push(Origin::Code.fault(format!("two servers are called `{name}`")));
            }
        }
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
            named.entry(name).or_default().push(Setting { key: key.into(), ..setting });
        }
        named.retain(|_, settings| {
            let switch = settings.extract_if(.., |setting| squash(&setting.key) == "enabled").last();
            switch.and_then(|switch| options.faults().keep(switch.flag())).unwrap_or(true)
        });
        let (rules, faults): (Rules, _) = (Arc::new(rules), options.faults());
        let mut servers: Vec<_> = named
            .into_iter()
            .filter_map(|(name, settings)| faults.keep(Server::read(name, settings, &rules)))
            .collect();
        for server in servers.extract_if(.., |server| connect::is_ourselves(&server.address, own)) {
            tracing::info!("skipping the MCP server `{}`, which is this gateway", server.name);
        }
        Self { servers, rules }
    }

    /// Whether one of the servers could publish a tool of this name, or one that this pattern matches.
    pub fn may_publish(&self, name: &str) -> bool {
        self.servers.iter().any(|server| cameleer_runtime_agent::may_start_with(name, &server.prefix))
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

impl Server {
    fn read(name: String, settings: Vec<Setting>, rules: &Rules) -> Result<Self, Faults> {
        let origin = settings.first().map(|setting| setting.origin.clone()).unwrap_or_default();
        let mut options: Options = settings.into_iter().collect();
        let address = Address::read(&name, &origin, &mut options);
        let for_one = options.take_prefixed("tools.").into_iter().map(|(rest, setting)| {
            let (tool, key) = rest.rsplit_once('.').unwrap_or((&rest, ""));
            (Some(tool.to_owned()), Setting { key: key.into(), ..setting })
        });
        let mut for_one: Vec<_> = for_one.collect();
        // The later counts, and a name is meant more than a pattern.
        for_one.sort_by_key(|(tool, _)| !tool.iter().any(|tool| tool.contains(['*', '?'])));
        for (_, setting) in for_one.extract_if(.., |(_, setting)| setting.key.is_empty()) {
            options
                .faults()
                .push(setting.origin.fault("expected tools.TOOL.OPTION, which only a property can spell"));
        }
        let server = Self {
            prefix: options
                .take("toolPrefix")
                .map_or_else(|| format!("{name}_"), |it| it.value.trim().to_owned()),
            tags: ["mcp".into(), format!("mcp:{name}")].into_iter().chain(options.list("tags")).collect(),
            stderr: StderrLog::new(&name),
            include: options.filled("include"),
            exclude: options.filled("exclude"),
            start_timeout: options.duration("startTimeout").unwrap_or(Duration::from_secs(5)),
            options: options.take_rest().into_iter().map(|setting| (None, setting)).chain(for_one).collect(),
            address: std::mem::take(options.faults())
                .or(address)?
                .expect("without faults there is an address"),
            name,
            origin,
        };
        server.check_options(rules).map(|()| server)
    }

    pub(super) fn source(&self) -> String {
        format!("mcp:{}", self.name)
    }
}

impl Address {
    fn read(name: &str, origin: &Origin, options: &mut Options) -> Option<Self> {
        let address = match (options.filled("url"), options.filled("command")) {
            (Some(url), None) => Self::http(&url, options),
            (None, Some(command)) => Self::command(&command, options),
            _ => Err(origin.fault(format!("the MCP server `{name}` needs either a `url` or a `command`"))),
        };
        options.faults().keep(address)
    }

    fn http(url: &Setting, options: &mut Options) -> Result<Self, Fault> {
        let token = options.filled("bearerToken").map(|it| {
            ("authorization".to_owned(), Setting { value: format!("Bearer {}", it.value.trim()), ..it })
        });
        let mut headers = HashMap::new();
        for (name, setting) in last_of_each(options.take_prefixed("header.").into_iter().chain(token)) {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(client_file::filled(&setting)?.trim()).ok());
            let (name, value) = header.ok_or_else(|| setting.fault("this cannot be an HTTP header"))?;
            headers.insert(name, value);
        }
        let parsed = Url::parse(client_file::filled(url)?.trim())
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        Ok(Self::Http { url: parsed.ok_or_else(|| url.fault("expected an http or https address"))?, headers })
    }

    fn command(command: &Setting, options: &mut Options) -> Result<Self, Fault> {
        let given = options.filled("args");
        let variables = last_of_each(options.take_prefixed("env."));
        let folder = options.filled("cwd");
        let folder = folder
            .map(|it| client_file::filled(&it).map(|path| it.origin.resolve(path.trim())))
            .transpose()?;
        let absolute = |path: PathBuf| std::path::absolute(Path::new(".").join(&path)).unwrap_or(path);
        let words = |setting: &Setting| {
            let text = client_file::filled(setting)?;
            serde_json::from_str(text)
                .ok()
                .or_else(|| shlex::split(text))
                .ok_or_else(|| setting.fault("a quote is not closed"))
        };
        // Some clients take a whole command line here.
        let is_line =
            command.value.trim().contains(' ') && !command.origin.resolve(command.value.trim()).exists();
        let mut arguments: Vec<String> =
            if is_line { words(command)? } else { vec![client_file::filled(command)?.trim().to_owned()] };
        arguments.extend(given.as_ref().map(words).transpose()?.unwrap_or_default());
        let program = arguments.remove(0);
        Ok(Self::Command {
            program: if program.contains('/') {
                absolute(command.origin.resolve(&program))
            } else {
                program.into()
            },
            arguments,
            variables: variables
                .into_iter()
                .map(|(name, setting)| Ok((name, client_file::filled(&setting)?.to_owned())))
                .collect::<Result<_, Fault>>()?,
            folder: absolute(folder.unwrap_or_else(|| command.origin.resolve("."))),
        })
    }
}

fn last_of_each(pairs: impl IntoIterator<Item = (String, Setting)>) -> Vec<(String, Setting)> {
    pairs
        .into_iter()
        .map(|pair| (pair.0.to_lowercase(), pair))
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect()
}
