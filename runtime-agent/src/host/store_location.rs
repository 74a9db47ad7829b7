//! Commands on an integration that does not answer: the same door, opened on its store.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode, platform};
use serde::{Deserialize, Serialize};

use super::assembly;
use super::config::Config;
use super::evidence::AuditFiles;
use super::registry::AiRegistry;
use super::start_error::StartError;
use crate::control::Control;
use crate::digest;
use crate::fault::Faults;
use crate::options::{Options, Setting};
use crate::store::{Role, StoreAddress};

/// A store that an integration has run with. Its record holds no password.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreLocation {
    /// As `camel.ai.store` has it.
    store: String,
    #[serde(flatten)]
    files: AuditFiles,
}

fn records(home: &Home, name: &str) -> PathBuf {
    home.state_dir(name).join("locations")
}

impl StoreLocation {
    /// Each store has a record of its own, so that a run with another one never hides the first.
    pub(crate) fn record(config: &Config) -> io::Result<()> {
        if config.store.is_memory() {
            return Ok(());
        }
        let record = Self { store: config.store.setting().into(), files: config.audit.files.clone() };
        platform::replace_file(&Self::record_of(config), &serde_json::to_vec(&record)?)?;
        // There is none, unless a backup was restored to where a store had moved from.
        let _ = Self::forwarding_of(config).map(std::fs::remove_file);
        Ok(())
    }

    /// Replaces the record of `from` with the place that its store has moved `to`. That outlasts the old store's file.
    pub(super) fn record_move(from: &Config, to: &Config) -> io::Result<()> {
        Self::record(to)?;
        if let Some(forwarding) = Self::forwarding_of(from) {
            platform::replace_file(&forwarding, to.store.setting().as_bytes())?;
        }
        // A run that was interrupted may have removed it.
        let _ = std::fs::remove_file(Self::record_of(from));
        Ok(())
    }

    /// Why no new store may be made for `config`, if there has been one.
    pub(super) fn objection_to_new_store(config: &Config) -> Option<StartError> {
        if let Some((to, record)) = Self::moved_to(config).zip(Self::forwarding_of(config)) {
            return Some(StartError::StoreMoved { to, record });
        }
        let record = Self::record_of(config);
        record.exists().then(|| StartError::StoreLost { location: config.store.to_string(), record })
    }

    /// The value of `camel.ai.store` for where the store of `config` is now, if it has moved.
    pub(super) fn moved_to(config: &Config) -> Option<String> {
        std::fs::read_to_string(Self::forwarding_of(config)?).ok()
    }

    /// Only a SQLite store moves. It lies beside that, and so goes along with a home that is copied.
    fn forwarding_of(config: &Config) -> Option<PathBuf> {
        let StoreAddress::File(store) = &config.store else { return None };
        Some(store.with_extension("moved"))
    }

    fn record_of(config: &Config) -> PathBuf {
        let hash = digest::hash(&config.store.to_string().into());
        records(&config.home, &config.name).join(format!("{hash:.16}.json"))
    }

    /// The stores that `name` has run with from `home`, or else the one that `CAMEL_AI_STORE` chooses.
    pub fn of(home: &Home, name: &str) -> Vec<Self> {
        let files =
            std::fs::read_dir(records(home, name)).into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |path: PathBuf| serde_json::from_slice(&std::fs::read(path).ok()?).ok();
        let recorded: Vec<Self> =
            files.filter(|path| path.extension().is_some_and(|it| it == "json")).filter_map(read).collect();
        // A store that was restored from a backup has no record.
        let restored =
            (recorded.is_empty() && home.state_dir(name).join("store.db").exists()).then(|| "sqlite".into());
        let Some(store) = std::env::var("CAMEL_AI_STORE").ok().or(restored) else { return recorded };
        let chosen = Self { store, files: AuditFiles::default() };
        let same = recorded.into_iter().find(|it| it.location(home, name) == chosen.location(home, name));
        vec![Self { files: same.map(|it| it.files).unwrap_or_default(), ..chosen }]
    }

    /// The SQLite store in the home.
    pub fn usual() -> Self {
        Self { store: "sqlite".into(), files: AuditFiles::default() }
    }

    /// Another store, with the same files beside it.
    pub(super) fn at(&self, store: &str) -> Self {
        Self { store: store.into(), files: self.files.clone() }
    }

    /// Where it is, as a process that runs on it says.
    pub fn location(&self, home: &Home, name: &str) -> String {
        self.config(home, name).map_or_else(|_| "camel.ai.store".into(), |config| config.store.to_string())
    }

    fn config(&self, home: &Home, name: &str) -> Result<Config, Faults> {
        self.config_with_lease(home, name, None)
    }

    pub(super) fn config_with_lease(
        &self,
        home: &Home,
        name: &str,
        lease: Option<Duration>,
    ) -> Result<Config, Faults> {
        let lease = lease.map(|lease| Setting::new("camel.ai.lease", format!("{}s", lease.as_secs())));
        let mut options =
            Options::from_iter([Setting::new("camel.ai.store", &self.store)].into_iter().chain(lease));
        let mut config = Config::read(name, home.clone(), &mut options);
        config.audit.files = self.files.clone();
        options.finish("property").map(|()| config)
    }

    /// Opens the door on the store. It has no tools, so only switches and the audit chain can be worked on.
    pub async fn open(&self, home: &Home, name: &str) -> Result<Control, Error> {
        let failed = |why: &dyn std::fmt::Display| {
            Error::new(
                ErrorCode::StoreUnavailable,
                format!("cannot open {}: {why}", self.location(home, name)),
            )
        };
        let config = self.config(home, name).map_err(|faults| failed(&faults))?;
        let forget =
            format!("if it is no longer used, remove its record from {}", records(home, name).display());
        let hint = if config.store.is_server() {
            format!("its password goes in PGPASSWORD; {forget}")
        } else {
            forget
        };
        let registry =
            AiRegistry::open(config, Role::Guest).await.map_err(|error| failed(&error).hint(hint))?;
        Ok(assembly::control(&registry, None))
    }
}
