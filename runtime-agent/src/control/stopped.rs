//! Commands on an integration that does not answer: the same door, opened on its store.

use std::io;
use std::path::PathBuf;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform;
use serde::{Deserialize, Serialize};

use super::Control;
use crate::store::Location;
use crate::{AiRegistry, Config, Error, ErrorCode, Options, Setting};

/// Where an integration keeps its state. It holds no password.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Whereabouts {
    store: String,
    audit_file: Option<PathBuf>,
}

/// Leaves the record that [`Control::on_store`] follows. With a store in memory, an earlier one would mislead.
pub(crate) fn leave_record(config: &Config) -> io::Result<()> {
    let path = config.home.store_record(&config.name);
    if matches!(config.store, Location::Memory) {
        return std::fs::remove_file(path)
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) });
    }
    let audit_file = config.audit.file.as_ref().map(std::path::absolute).transpose()?;
    let draft = path.with_extension(std::process::id().to_string());
    platform::create_private_dir(&config.home.state_dir(&config.name))?;
    let file = platform::private_file().write(true).create(true).truncate(true).open(&draft)?;
    serde_json::to_writer(&file, &Whereabouts { store: config.store.setting().into(), audit_file })?;
    file.sync_data()?;
    std::fs::rename(draft, path)
}

impl Control {
    /// Opens the store that the integration `name` last ran with from `home`. It has no tools, so only switches and
    /// the audit chain can be worked on.
    pub async fn on_store(home: Home, name: &str) -> Result<Self, Error> {
        let failed = |why: &dyn std::fmt::Display| {
            Error::new(ErrorCode::StoreUnavailable, format!("cannot open the store of `{name}`: {why}"))
        };
        let record = std::fs::read(home.store_record(name)).map_err(|error| failed(&error))?;
        let Whereabouts { store, audit_file } =
            serde_json::from_slice(&record).map_err(|error| failed(&error))?;
        let mut options = Options::from_iter([Setting::new("camel.ai.store", store)]);
        let mut config = Config::read(name, home, &mut options);
        options.finish("property").map_err(|faults| failed(&faults))?;
        config.audit.file = audit_file;
        let is_server = config.store.is_server();
        let registry = AiRegistry::open(config, true).await.map_err(|error| {
            if is_server {
                failed(&error).hint("its password is not kept: put it in PGPASSWORD")
            } else {
                failed(&error)
            }
        })?;
        Ok(Self::new(registry, None))
    }
}
