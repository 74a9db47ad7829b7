//! The settings of one imported server.

use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::{Faults, Options, Origin, Setting, squash};

use super::{Address, Rules};
use crate::gateway::stderr::StderrLog;

pub(in crate::gateway) struct Server {
    pub(in crate::gateway) name: String,
    pub(in crate::gateway) origin: Origin,
    pub(in crate::gateway) address: Address,
    pub(in crate::gateway) prefix: String,
    pub(in crate::gateway) tags: Vec<String>,
    pub(in crate::gateway) include: Option<Setting>,
    pub(in crate::gateway) exclude: Option<Setting>,
    pub(in crate::gateway) start_timeout: Duration,
    /// Whether all principals use one session or process.
    pub(in crate::gateway) is_shared: bool,
    pub(in crate::gateway) max_sessions: usize,
    pub(in crate::gateway) idle_timeout: Duration,
    pub(in crate::gateway) stderr: Arc<StderrLog>,
    /// Envelope options, each for the tool named or for all.
    pub(in crate::gateway) options: Vec<(Option<String>, Setting)>,
    /// A digest of its address, if each client that starts us chooses that.
    pub(in crate::gateway) place: Option<String>,
    /// About its entry in a client's file.
    pub(in crate::gateway) warnings: Vec<String>,
}

impl Server {
    /// Its own options. Any other is one of its tools'.
    pub(in crate::gateway) const OPTIONS: [&str; 15] = [
        "url",
        "transport",
        "bearerToken",
        "clientId",
        "clientSecret",
        "scopes",
        "command",
        "args",
        "include",
        "exclude",
        "toolPrefix",
        "startTimeout",
        "shared",
        "maxSessions",
        "idleTimeout",
    ];

    pub(super) fn read(name: String, settings: Vec<Setting>, rules: &Rules) -> Result<Self, Faults> {
        let origin = settings.first().map(|setting| setting.origin.clone()).unwrap_or_default();
        let mut options: Options = settings.into_iter().collect();
        let Some(address) = Address::read(&name, &origin, &mut options) else {
            return Err(std::mem::take(options.faults()));
        };
        let for_some = options.take_for_tools();
        // A process takes far more than a session does.
        let usual_most = if matches!(address, Address::Command(_)) { 32 } else { 1000 };
        let server = Self {
            prefix: options
                .take("toolPrefix")
                .map_or_else(|| format!("{name}_"), |it| it.value.trim().to_owned()),
            tags: ["mcp".into(), format!("mcp:{name}")].into_iter().chain(options.list("tags")).collect(),
            stderr: StderrLog::new(&name),
            include: options.filled("include"),
            exclude: options.filled("exclude"),
            start_timeout: options.duration("startTimeout").unwrap_or(Duration::from_secs(5)),
            is_shared: options.flag("shared").unwrap_or(false),
            max_sessions: options.number("maxSessions").map_or(usual_most, std::num::NonZeroUsize::get),
            idle_timeout: options.period("idleTimeout").unwrap_or(Duration::from_mins(30)),
            options: options.take_rest().into_iter().map(|setting| (None, setting)).chain(for_some).collect(),
            place: None,
            warnings: Vec::new(),
            address,
            name,
            origin,
        };
        std::mem::take(options.faults()).or(())?;
        server.check_options(rules).map(|()| server)
    }

    pub(in crate::gateway) fn source(&self) -> String {
        format!("mcp:{}", self.name)
    }

    /// Whether anything of it is redacted.
    pub(in crate::gateway) fn redacts(&self) -> bool {
        self.options
            .iter()
            .any(|(_, setting)| squash(&setting.key) == "redact" && !setting.value.trim().is_empty())
    }
}
