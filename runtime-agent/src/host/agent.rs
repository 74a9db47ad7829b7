//! A process's life as an integration: open the store, publish tools, serve, stop.

use std::sync::Arc;

use cameleer_control_proto::{platform, text};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::config::{Config, Provenance};
use super::http::{Listener, Mount, Site};
use super::registry::AiRegistry;
use super::serving::Serving;
use super::start_error::StartError;
use super::store_location::StoreLocation;
use super::{assembly, evidence, upkeep};
use crate::control;
use crate::control::{ControlSocket, Integration};
use crate::fault::Faults;
use crate::store::{Role, Store, StoreError, Tx};

/// An integration whose store is open, and which nobody can reach yet.
pub struct Agent {
    registry: AiRegistry,
    mounts: Vec<Mount>,
    closing: CancellationToken,
    listens_on: Handle,
}

impl Agent {
    /// Opens the store, and takes over what dead processes left in it.
    pub async fn open(config: Config) -> Result<Self, StartError> {
        // This raises the limit on descriptors, before any is needed.
        crate::limits::descriptors::half();
        let location = config.store.to_string();
        let failed = |source| StartError::Store { location: location.clone(), source };
        let objection = StoreLocation::objection_to_new_store(&config);
        let role = Role::Member { may_create: objection.is_none(), lease: config.lease };
        let registry = match (AiRegistry::open(config, role).await, objection) {
            (Err(StoreError::Missing), Some(objection)) => return Err(objection),
            (opened, _) => opened.map_err(failed)?,
        };
        let config = registry.config();
        let Integration { store, mirror, switchboard, envelope, .. } = &**registry.parts();
        if let Some(here) = &config.provenance
            && let Some(owner) = tie(store, here.clone()).await.map_err(failed)?
            && !here.name_is_chosen
        {
            return Err(StartError::NameTaken { name: config.name.clone(), owner });
        }
        if let Some(path) = &config.audit.files.audit_file {
            mirror.open().await.map_err(|source| StartError::AuditFile { path: path.clone(), source })?;
        }
        if let Some(policy) = &config.policy {
            envelope.rulebook.propose(policy).await.map_err(failed)?;
        }
        upkeep::recover(envelope).await.map_err(failed)?;
        envelope.sweep().await.map_err(failed)?;

        tracing::info!("the store is {location} ({})", if store.is_new { "new" } else { "existing" });
        for switch in switchboard.find(|_| true) {
            tracing::info!("starting with tools disabled by {}", text::visible(&switch.describe()));
        }
        match store.read(|tx| Ok(tx.totals.waiting)).await.map_err(failed)? {
            0 => {}
            waiting => {
                tracing::info!("starting with {waiting} call(s) waiting: see `cameleer tool approvals`")
            }
        }
        Ok(Self {
            registry,
            mounts: Vec::new(),
            listens_on: Handle::current(),
            closing: CancellationToken::new(),
        })
    }

    /// Where tools are published and called.
    pub fn registry(&self) -> &AiRegistry {
        &self.registry
    }

    /// Serves a [`Router`](axum::Router), or a handler [for one path](Mount::at), on the integration's listener and behind
    /// its guards.
    pub fn mount(&mut self, mount: impl Into<Mount>) {
        self.mounts.push(mount.into());
    }

    /// Serves the listener on a runtime of its own, so that a flood of calls does not queue before the control socket.
    pub fn listen_on(&mut self, runtime: Handle) {
        self.listens_on = runtime;
    }

    /// Cancelled at a stop, once the running calls have finished: the time to end open streams.
    pub fn closing(&self) -> CancellationToken {
        self.closing.clone()
    }

    /// Starts to serve. From when this returns, `cameleer ps` lists the process.
    pub async fn serve(self) -> Result<Serving, StartError> {
        let Self { registry, mounts, closing, listens_on } = self;
        let config = registry.config();
        let Integration { store, catalog, envelope, .. } = &**registry.parts();
        let unkept = |source| StartError::Store { location: config.store.to_string(), source };
        catalog.follow_callers_tools().await.map_err(unkept)?;
        check_published(&registry).await?;
        let instance = store.instance();
        let no_port = |source| StartError::Listen { address: config.server.address, source };
        let no_socket = |source| StartError::Socket { folder: config.home.run_dir(), source };

        let needs_port = !mounts.is_empty() || config.server.console;
        let listener = if needs_port { Some(Listener::bind(&config.server).map_err(no_port)?) } else { None };
        // As late as can be, so that a start that fails leaves the policy of the others alone.
        super::policy::settle(registry.parts(), config.policy.as_ref()).await?;
        let control =
            assembly::control(&registry, listener.as_ref().map(Listener::url).transpose().map_err(no_port)?);
        let tools = catalog.subjects();
        catalog.remember(tools.clone()).await.map_err(unkept)?;
        StoreLocation::record(config).map_err(|error| unkept(error.into()))?;
        // Listing clears away what dead processes left. Failing at that is no reason not to start.
        let _ = config.home.instances();
        let mut sockets = vec![
            config
                .home
                .announce(instance)
                .and_then(|record| ControlSocket::bind(record, None))
                .map_err(no_socket)?,
        ];
        if config.group.is_some() {
            let shared = config
                .home
                .announce_shared(instance)
                .and_then(|record| ControlSocket::bind(record, config.group));
            sockets.push(
                shared.map_err(|source| StartError::Socket {
                    folder: config.home.shared_dir.clone(),
                    source,
                })?,
            );
        }
        let (announcements, sockets): (Vec<_>, Vec<_>) = sockets.into_iter().unzip();
        // Before the process is listed, so that whoever finds it can stop it gently.
        let termination = Box::pin(platform::termination().map_err(no_socket)?);

        let mut chores = JoinSet::new();
        let answering = TaskTracker::new();
        for socket in sockets {
            chores.spawn(socket.serve(control.clone(), answering.clone()));
        }
        chores.spawn(upkeep::keep_in_touch(registry.clone(), tools));
        let listening = Arc::clone(store);
        chores.spawn(async move { listening.listen().await });
        chores.spawn(upkeep::run(registry.clone()));
        chores.spawn(evidence::keep(registry.clone()));
        chores.spawn(Arc::clone(envelope).send_notices());
        if let Some(listener) = listener {
            let console = config.server.console.then(|| control::console_routes(control.clone()));
            let own = console.into_iter().chain([control::monitor_routes(control.clone())]).map(Mount::from);
            let site =
                Site::new(config.server.clone(), config.max_json_values(), mounts.into_iter().chain(own));
            chores.spawn_on(answering.track_future(listener.serve(site, closing.clone())), &listens_on);
        }
        announcements.iter().try_for_each(|record| record.publish(control.hello())).map_err(no_socket)?;
        Ok(Serving { registry, control, termination, closing, chores, answering, announcements })
    }
}

/// What can be checked only once every tool is there.
async fn check_published(registry: &AiRegistry) -> Result<(), Faults> {
    let Integration { catalog, envelope, .. } = &**registry.parts();
    let tools = catalog.tools();
    let mut faults = Faults::default();
    let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
    faults.keep(registry.config().check_disabled_tools(&names, catalog.expected().await));
    for endpoint in tools.iter().flat_map(|tool| tool.endpoints()).filter(|_| !envelope.endpoints.is_set()) {
        faults.push(
            endpoint
                .fault("this host cannot send to endpoints")
                .hint("give it a way with `AiRegistry::set_endpoints`"),
        );
    }
    faults.or(())
}

/// Ties the store to `here`, unless it is tied to somewhere else that still exists: then says where.
async fn tie(store: &Store, here: Provenance) -> Result<Option<Provenance>, StoreError> {
    let tie = move |tx: &mut Tx<'_>| match tx.meta::<Provenance>("provenance")? {
        Some(there) if there.folder.exists() => {
            Ok(((&there.folder, &there.profile) != (&here.folder, &here.profile)).then_some(there))
        }
        _ => tx.set_meta("provenance", &here).map(|()| None),
    };
    store.sync(tie).await
}
