//! One imported server, with all that its links share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use cameleer_control_proto::reply::{ServerRow, ServerStatus};
use cameleer_runtime_agent::{Config, EntryKind, Faults, WeakRegistry};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::client::MessageLimits;
use super::config::{Address, Rules, Server};
use super::connect::Eras;
use super::import::{Merged, Summary};
use super::oauth::Logins;
use super::pool::Pool;
use crate::lock;

pub(super) struct Upstream {
    pub(super) server: Server,
    pub(super) rules: Rules,
    pub(super) setup: Setup,
    pub(super) pool: Mutex<Pool>,
    /// It is locked for as long as an import takes.
    pub(super) merged: tokio::sync::Mutex<Merged>,
    pub(super) summary: Mutex<Summary>,
    pub(super) eras: Mutex<Eras>,
    /// Only a remote server without a credential in its configuration has them.
    pub(super) logins: Option<Logins>,
    pub(super) connections: OnceLock<reqwest::Client>,
}

/// What all servers get of the integration.
#[derive(Clone)]
pub(super) struct Setup {
    pub(super) integration: String,
    /// Nothing, if the servers are only being tried.
    pub(super) registry: Option<WeakRegistry>,
    pub(super) limits: MessageLimits,
    logins: PathBuf,
    /// Links run there, whichever runtime's call has opened them.
    pub(super) runtime: Handle,
    pub(super) tasks: TaskTracker,
    pub(super) stop: CancellationToken,
}

impl Setup {
    pub(super) fn new(config: &Config, registry: Option<WeakRegistry>) -> Self {
        /// A small limit on results is not meant for a server's list of tools.
        const LEAST: MessageLimits = MessageLimits { bytes: 16 << 20, values: 250_000 };

        Self {
            integration: config.name().to_owned(),
            registry,
            // Text may grow by being escaped.
            limits: MessageLimits {
                bytes: config.max_relayed_size().saturating_mul(2).max(LEAST.bytes),
                values: config.max_json_values().max(LEAST.values),
            },
            logins: config.home.state_dir(config.name()).join("logins"),
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        }
    }
}

impl Upstream {
    pub(super) fn new(server: Server, rules: Rules, setup: Setup) -> Arc<Self> {
        let logins = match &server.address {
            Address::Http(remote) if !remote.headers.contains_key("authorization") => {
                Some(Logins::new(setup.logins.clone(), remote.url.clone(), remote.oauth.clone()))
            }
            _ => None,
        };
        Arc::new(Self {
            server,
            rules,
            setup,
            pool: Mutex::default(),
            merged: Default::default(),
            summary: Mutex::default(),
            eras: Mutex::default(),
            logins,
            connections: OnceLock::new(),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.server.name
    }

    /// Fails if the configuration names tools that the server does not have.
    pub(super) fn check_names(&self) -> Result<(), Faults> {
        lock(&self.summary).misnamed.clone().map_or(Ok(()), Err)
    }

    /// Whether `principal` may use anything of it now.
    pub(super) fn is_on_for(&self, principal: &str) -> bool {
        let Some(registry) = self.setup.registry.as_ref().and_then(WeakRegistry::upgrade) else {
            return false;
        };
        let summary = lock(&self.summary);
        let mut published = summary.imported.iter().filter_map(|(kind, name)| registry.entry(*kind, name));
        let is_enabled = registry.enabled_for(principal);
        published.any(|entry| is_enabled(&entry))
    }

    pub(super) fn describe(&self) -> ServerRow {
        let links = self.links();
        let sessions = links.iter().filter(|link| link.current().is_some()).count();
        let complaint = links.iter().find_map(|link| link.complaint());
        let summary = lock(&self.summary);
        let (status, reason) = match (&summary.misnamed, complaint) {
            (Some(faults), _) => (ServerStatus::Down, Some(faults.to_string())),
            _ if sessions > 0 => (ServerStatus::Up, None),
            (_, Some(complaint)) => (ServerStatus::Down, Some(complaint)),
            _ if links.is_empty() => (ServerStatus::Idle, None),
            _ => (ServerStatus::Starting, None),
        };
        let count = |wanted| summary.imported.iter().filter(|(kind, _)| *kind == wanted).count();
        ServerRow {
            integration: self.setup.integration.clone(),
            name: self.name().to_owned(),
            status,
            reason,
            address: self.server.address.to_string(),
            protocol: summary.revision.clone(),
            sessions,
            tools: count(EntryKind::Tool),
            prompts: count(EntryKind::Prompt),
            resources: count(EntryKind::Resource) > 0,
            left_out: summary.left_out.clone(),
            warnings: self.server.warnings.iter().chain(&summary.warnings).cloned().collect(),
        }
    }
}
