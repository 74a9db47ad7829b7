//! Gives each part what it needs of the configuration, and of the parts below it.

use std::sync::Arc;

use super::config::Config;
use super::registry::AiRegistry;
use crate::audit::{Chain, Mirror, Notary};
use crate::catalog::{Catalog, ManifestPins};
use crate::control::{Control, ControlSettings, Integration};
use crate::envelope::{Envelope, EnvelopeSettings};
use crate::options::Setting;
use crate::policy::Switchboard;
use crate::store::{Role, Store, StoreError, Switch};

pub(super) async fn integration(config: &Config, role: Role) -> Result<Integration, StoreError> {
    let store = Arc::new(Store::open(config.store.clone(), role, config.clock.clone()).await?);
    let (files, home, name) = (&config.audit.files, &config.home, &config.name);
    let archive =
        files.archive_dir(home, name, !config.store.is_server()).filter(|_| !config.store.is_memory());
    let chain = Chain::new(Arc::clone(&store), name, archive);

    let disabled = config.disabled_tools.iter().flat_map(Setting::items);
    let configured = disabled.map(|tool| Switch::configured(tool, store.now())).collect();
    let switchboard = Arc::new(Switchboard::new(configured, Arc::clone(store.switches())));

    let pins = (!config.unpinned).then(|| ManifestPins::new(config.manifest.clone()));
    let catalog = Arc::new(Catalog::new(&config.name, Arc::clone(&store), pins, config.calls.clone()));

    let settings = EnvelopeSettings {
        name: config.name.clone(),
        limits: config.limits,
        audits: config.audit.enabled,
        is_token_shared: config.server.tokens.generated().is_some(),
    };
    let envelope = Envelope::new(
        settings,
        Arc::clone(&store),
        chain.clone(),
        Arc::clone(&catalog),
        Arc::clone(&switchboard),
    );

    Ok(Integration {
        name: config.name.clone(),
        mirror: Mirror::new(files.audit_file.clone(), chain.clone()),
        notary: Notary::new(chain.clone(), files.key_file(home, name), files.checkpoint_file(home, name)),
        store,
        chain,
        catalog,
        switchboard,
        envelope: envelope.into(),
        servers: Default::default(),
    })
}

/// `url` is the listener's, if there is one.
pub(super) fn control(registry: &AiRegistry, url: Option<String>) -> Control {
    let config = registry.config();
    let server = &config.server;
    let public = server.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'));
    if let Some(base) = public.or(url.as_deref()).filter(|_| server.console) {
        registry.parts().envelope.console_url.get_or_init(|| format!("{base}/q/dev"));
    }
    let settings = ControlSettings {
        tokens: server.tokens.clone(),
        is_local: server.is_local(),
        max_body_size: server.max_body_size,
        json: config.limits.json,
        log: config.log.clone(),
    };
    Control::new(Arc::clone(registry.parts()), settings, url)
}
