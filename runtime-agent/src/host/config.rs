//! The `camel.ai.*` and `camel.server.*` properties that the agent itself reads.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform;
use serde::{Deserialize, Serialize};

use super::evidence::AuditConfig;
use super::http::ServerConfig;
use crate::catalog::{CallsConfig, Tool, check_manifest};
use crate::fault::{Fault, Faults, Origin};
use crate::limits::Limits;
use crate::options::{Options, Setting};
use crate::pattern;
use crate::policy::Policy;
use crate::store::{Clock, StoreAddress};

/// How an integration is set up.
#[derive(Debug, Clone)]
pub struct Config {
    /// Where its record, socket and state go.
    pub home: Home,
    /// The log that `cameleer log` shows, if the host writes one.
    pub log: Option<PathBuf>,
    /// Where it is started from, if its name should stay tied to that.
    pub provenance: Option<Provenance>,
    /// Lets a definition change under the same version while the process runs, for development.
    pub unpinned: bool,
    /// The HTTP listener.
    pub server: ServerConfig,
    /// The policy file that it is started with.
    pub policy: Option<Arc<Policy>>,
    /// The tools that callers run themselves.
    pub calls: CallsConfig,
    pub(crate) name: String,
    pub(crate) store: StoreAddress,
    pub(crate) lease: Duration,
    /// The group that the control socket admits.
    pub(crate) group: Option<u32>,
    pub(crate) disabled_tools: Option<Setting>,
    pub(crate) manifest: Option<PathBuf>,
    pub(crate) audit: AuditConfig,
    pub(crate) limits: Limits,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) clock: Clock,
}

/// The folder and profile that an integration is started from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Provenance {
    /// The folder of its first file.
    pub folder: PathBuf,
    /// Its profile.
    pub profile: Option<String>,
    /// Whether the user chose the name, and so means the store that goes with it.
    #[serde(skip)]
    pub name_is_chosen: bool,
}

impl Config {
    /// The defaults, for the integration `name`.
    pub fn new(name: &str) -> Result<Self, Faults> {
        Self::with_properties(name, [])
    }

    /// The defaults, changed by properties such as `("camel.ai.store", "memory")`.
    pub fn with_properties<'a>(
        name: &str,
        properties: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Faults> {
        let mut options: Options =
            properties.into_iter().map(|(key, value)| Setting::new(key, value)).collect();
        let home = Home::from_env().map_err(|error| Origin::Code.fault(error.to_string()))?;
        let config = Self::read(name, home, &mut options);
        options.finish("property").map(|()| config)
    }

    /// Takes the agent's properties out of `options`, and leaves its faults there.
    pub fn read(name: &str, mut home: Home, options: &mut Options) -> Self {
        options.faults().keep(check_name(name));
        let lease = options.read("camel.ai.lease", |it| {
            crate::options::parse_duration(&it.value)
                .ok()
                .filter(|time| (1..=3600).contains(&time.as_secs()))
                .ok_or_else(|| it.expected("a duration from 1s to 1h"))
        });
        let lease = lease.unwrap_or(Duration::from_secs(10));
        let store = options
            .read("camel.ai.store", |it| StoreAddress::parse(it, &home, name, lease))
            .unwrap_or_else(|| StoreAddress::usual(&home, name));
        let group = options.filled("camel.control.group").and_then(|it| {
            options.faults().keep(
                platform::group_id(it.value.trim()).ok_or_else(|| it.expected("a group of this machine")),
            )
        });
        let policy =
            options.path("camel.ai.policy").and_then(|path| options.faults().keep(Policy::read(&path)));
        home.shared_dir = options.path("camel.control.dir").unwrap_or(home.shared_dir);
        Self {
            home,
            log: None,
            provenance: None,
            unpinned: false,
            server: ServerConfig::read(options),
            policy: policy.map(Arc::new),
            calls: CallsConfig::read(options),
            name: name.to_owned(),
            store,
            lease,
            group,
            disabled_tools: options.take("camel.ai.disabled-tools"),
            manifest: options.path("camel.ai.manifest"),
            audit: AuditConfig::read(options),
            limits: Limits::read(options),
            shutdown_timeout: options
                .duration("camel.ai.shutdown-timeout")
                .unwrap_or(Duration::from_secs(45)),
            clock: Clock::default(),
        }
    }

    /// The integration's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks `tools` against `camel.ai.manifest`, without writing it.
    pub fn check_manifest(&self, tools: &[Tool]) -> Result<(), Faults> {
        self.manifest.iter().try_for_each(|path| check_manifest(path, tools))
    }

    /// Checks that every name in `camel.ai.disabled-tools` is one of `tools`, or `may_come` later. A misspelt
    /// one would leave its tool on.
    pub fn check_disabled_tools(
        &self,
        tools: &[&str],
        may_come: impl Fn(&str) -> bool,
    ) -> Result<(), Faults> {
        let mut faults = Faults::default();
        let may_come = |name: &str| may_come(name) || self.calls.expects_tools || self.calls.may_come(name);
        if let Some(setting) = &self.disabled_tools {
            for name in setting
                .items()
                .iter()
                .filter(|name| !may_come(name) && !tools.iter().any(|tool| pattern::matches(name, tool)))
            {
                faults.push(
                    setting
                        .fault(format!("nothing publishes a tool `{name}`"))
                        .suggest(name, tools.iter().copied()),
                );
            }
        }
        faults.or(())
    }

    /// Checks the names in its policy against `tools`, and those that `may_come` later. It returns what is worth a warning.
    pub fn check_policy(
        &self,
        tools: &[Tool],
        may_come: impl Fn(&str) -> bool,
    ) -> Result<Vec<Fault>, Faults> {
        let known: Vec<_> = tools.iter().map(Tool::known).collect();
        let may_come = |name: &str| may_come(name) || self.calls.may_come(name);
        self.policy.as_ref().map_or(Ok(Vec::new()), |policy| policy.check_names(&known, &may_come))
    }

    /// The largest result of a call, in bytes.
    pub fn max_result_size(&self) -> usize {
        self.limits.result_size
    }

    /// The same for a result of an imported server.
    pub fn max_relayed_size(&self) -> usize {
        self.limits.relayed_size
    }

    /// The most values in one JSON document that is parsed.
    pub fn max_json_values(&self) -> usize {
        self.limits.json.values
    }
}

/// A name becomes a file name, and is matched by patterns.
fn check_name(name: &str) -> Result<(), Fault> {
    let fits = |c: char| c.is_alphanumeric() || " -_.+@()".contains(c) || ('\u{300}'..'\u{370}').contains(&c);
    if name.is_empty() || name.len() > 128 || name.starts_with(['.', '-']) || !name.chars().all(fits) {
        let fault = Origin::Code.fault(format!("`{name}` cannot be an integration's name"));
        return Err(fault.hint("choose one with --name, of letters, digits, `-` and `_`"));
    }
    Ok(())
}
