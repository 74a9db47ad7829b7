//! A process's life as an integration: open the store, publish tools, serve, stop.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use cameleer_control_proto::home::Announcement;
use cameleer_control_proto::{platform, text};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::config::{Config, Provenance};
use super::http::{Handler, Listener, Site, Visit};
use super::registry::AiRegistry;
use super::store_location::Whereabouts;
use super::upkeep;
use crate::audit::{AuditFileError, mirror};
use crate::control;
use crate::control::{Control, ControlSocket};
use crate::envelope::send_notices;
use crate::fault::Faults;
use crate::policy::switch;
use crate::store::StoreError;

/// How long answers that are ready get to reach their callers at a stop.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

/// An integration whose store is open, and which nobody can reach yet.
pub struct Agent {
    registry: AiRegistry,
    router: Option<Router>,
    handlers: Vec<(String, Handler)>,
    closing: CancellationToken,
    listens_on: Handle,
}

/// Why an integration cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its configuration is wrong.
    #[error(transparent)]
    Faults(#[from] Faults),
    /// Its store cannot be opened.
    #[error("cannot open the store {location}: {source}")]
    Store {
        /// Where the store is.
        location: String,
        /// What is wrong.
        source: StoreError,
    },
    /// It has run with a store that is no longer there.
    #[error(
        "the store {location} is missing or empty. A new one would forget every switch, and repeat calls that have run: \
         restore it from a backup, or remove {} to start afresh",
        record.display()
    )]
    StoreLost {
        /// Where the store was.
        location: String,
        /// The file that remembers it.
        record: PathBuf,
    },
    /// Its default name belongs to an integration from somewhere else.
    #[error(
        "the name `{name}` belongs to the integration in {}{}, whose switches and results this one would take over",
        owner.folder.display(),
        owner.profile.as_ref().map_or(" with no profile".into(), |profile| format!(" with the profile `{profile}`"))
    )]
    NameTaken {
        /// The name.
        name: String,
        /// Who used it first.
        owner: Provenance,
    },
    /// Its audit file cannot be continued.
    #[error("cannot continue the audit file {}: {source}", path.display())]
    AuditFile {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        source: AuditFileError,
    },
    /// Its port cannot be bound.
    #[error("cannot listen on {address}: {source}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What is wrong.
        source: io::Error,
    },
    /// Its record or socket cannot be made.
    #[error("cannot open the control socket in {}: {source}", folder.display())]
    Socket {
        /// Where they go.
        folder: PathBuf,
        /// What is wrong.
        source: io::Error,
    },
}

impl Agent {
    /// Opens the store, and takes over what dead processes left in it.
    pub async fn open(config: Config) -> Result<Self, StartError> {
        // This raises the limit on descriptors, before any is needed.
        crate::limits::descriptors::half();
        let location = config.store.to_string();
        let record = Whereabouts::record_of(&config);
        let failed = |source| match source {
            StoreError::Missing => {
                StartError::StoreLost { location: location.clone(), record: record.clone() }
            }
            source => StartError::Store { location: location.clone(), source },
        };
        let registry = AiRegistry::open(config, false).await.map_err(failed)?;
        let (store, config) = (&registry.0.store, &registry.0.config);
        if let Some(here) = &config.provenance
            && let Some(owner) = store.tie(here.clone()).await.map_err(failed)?
            && !here.name_is_chosen
        {
            return Err(StartError::NameTaken { name: config.name.clone(), owner });
        }
        if let Some(path) = &config.audit.file {
            mirror::open(path, store)
                .await
                .map_err(|source| StartError::AuditFile { path: path.clone(), source })?;
        }
        upkeep::recover(&registry).await.map_err(failed)?;
        store.sweep().await.map_err(failed)?;

        tracing::info!("the store is {location} ({})", if store.is_new { "new" } else { "existing" });
        for switch in registry.0.switchboard.find(|_| true) {
            tracing::info!("starting with tools disabled by {}", text::visible(&switch.describe()));
        }
        match store.waiting_count().await.map_err(failed)? {
            0 => {}
            waiting => {
                tracing::info!("starting with {waiting} call(s) waiting: see `cameleer tool approvals`")
            }
        }
        Ok(Self {
            registry,
            router: None,
            handlers: Vec::new(),
            listens_on: Handle::current(),
            closing: CancellationToken::new(),
        })
    }

    /// Where tools are published and called.
    pub fn registry(&self) -> &AiRegistry {
        &self.registry
    }

    /// Serves `router` on the integration's listener, behind its guards.
    pub fn mount(&mut self, router: Router) {
        self.router = Some(self.router.take().unwrap_or_default().merge(router));
    }

    /// Has `handler` answer every request for exactly `path`, behind the listener's guards. Once it knows who
    /// calls, it must read the body with [`Visit::read_body`] and take a [`Visit::seat`].
    pub fn mount_at<F>(&mut self, path: &str, handler: impl Fn(Request, Visit) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Response> + Send + 'static,
    {
        self.handlers.push((path.into(), Box::new(move |request, visit| Box::pin(handler(request, visit)))));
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
        let Self { registry, router, handlers, closing, listens_on } = self;
        check_published(&registry).await?;
        let (config, instance) = (&registry.0.config, registry.0.store.instance());
        let no_port = |source| StartError::Listen { address: config.server.address, source };
        let no_socket = |source| StartError::Socket { folder: config.home.run_dir(), source };

        let needs_port = router.is_some() || !handlers.is_empty() || config.server.console;
        let listener = if needs_port { Some(Listener::bind(&config.server).map_err(no_port)?) } else { None };
        let control = Control::new(
            registry.clone(),
            listener.as_ref().map(Listener::url).transpose().map_err(no_port)?,
        );
        let (tools, unkept) =
            (registry.subjects(), |source| StartError::Store { location: config.store.to_string(), source });
        registry.0.store.remember_tools(tools.clone()).await.map_err(unkept)?;
        Whereabouts::record(config).map_err(|error| unkept(error.into()))?;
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

        let (mut chores, answering) = (JoinSet::new(), TaskTracker::new());
        for socket in sockets {
            chores.spawn(socket.serve(control.clone(), answering.clone()));
        }
        chores.spawn(upkeep::keep_in_touch(registry.clone(), tools));
        let listening = registry.clone();
        chores.spawn(async move { listening.0.store.listen().await });
        chores.spawn(upkeep::run(registry.clone()));
        chores.spawn(send_notices(registry.clone()));
        if let Some(listener) = listener {
            let console = config.server.console.then(|| control::console_routes(control.clone()));
            let router = router
                .unwrap_or_default()
                .merge(console.unwrap_or_default())
                .merge(control::monitor_routes(control.clone()));
            let max_json_values = config.max_json_values();
            let site = Site { config: config.server.clone(), max_json_values, handlers, router };
            chores.spawn_on(answering.track_future(listener.serve(site, closing.clone())), &listens_on);
        }
        announcements.iter().try_for_each(|record| record.publish(&control.hello)).map_err(no_socket)?;
        Ok(Serving { control, termination, closing, chores, answering, announcements })
    }
}

/// What can be checked only once every tool is there.
async fn check_published(registry: &AiRegistry) -> Result<(), Faults> {
    let tools = registry.tools();
    let mut faults = Faults::default();
    let mut coming = Vec::new();
    for switch in &registry.0.switchboard.configured {
        coming.extend(registry.may_come(&switch.tools.tool).await.then_some(switch.tools.tool.as_str()));
    }
    let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
    faults.keep(registry.0.config.check_disabled_tools(&names, |name| coming.contains(&name)));
    for endpoint in tools.iter().flat_map(|tool| tool.endpoints()).filter(|_| !registry.has_endpoints()) {
        faults.push(
            endpoint
                .fault("this host cannot send to endpoints")
                .hint("give it a way with `AiRegistry::set_endpoints`"),
        );
    }
    faults.or(())
}

impl Config {
    /// Checks that every name in `camel.ai.disabled-tools` is one of `tools`, or `may_come` later. A misspelt
    /// one would leave its tool on.
    pub fn check_disabled_tools(
        &self,
        tools: &[&str],
        may_come: impl Fn(&str) -> bool,
    ) -> Result<(), Faults> {
        let mut faults = Faults::default();
        if let Some(setting) = &self.disabled_tools {
            for name in setting
                .items()
                .iter()
                .filter(|name| !may_come(name) && !tools.iter().any(|tool| switch::matches(name, tool)))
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
}

/// An integration that serves. Dropping it is a crash as far as the store can tell: call [`stop`](Self::stop).
pub struct Serving {
    control: Control,
    termination: Pin<Box<dyn Future<Output = ()> + Send + Sync>>,
    closing: CancellationToken,
    chores: JoinSet<()>,
    answering: TaskTracker,
    announcements: Vec<Announcement>,
}

impl Serving {
    /// Where tools are published and called.
    pub fn registry(&self) -> &AiRegistry {
        &self.control.registry
    }

    /// The door for operators' commands.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// The base address of the listener, if there is one.
    pub fn url(&self) -> Option<&str> {
        self.control.hello.url.as_deref()
    }

    /// Completes at SIGTERM, at SIGINT, or when an operator asks for a stop. The signals no longer end the
    /// process by themselves, so a host must wait for this.
    pub async fn stop_requested(&mut self) {
        let stop = self.control.stop.clone();
        if !stop.is_cancelled() {
            stop.run_until_cancelled(&mut self.termination).await;
            stop.cancel();
        }
    }

    /// Serves until a stop is [requested](Self::stop_requested), and then stops.
    pub async fn until_stopped(mut self) {
        self.stop_requested().await;
        self.stop().await;
    }

    /// Refuses new calls, lets the running ones finish, and closes the store. A second signal cuts that short.
    pub async fn stop(self) {
        self.stop_after(async {}).await;
    }

    /// Like [`stop`](Self::stop), and gives `other_work` the same time to finish.
    pub async fn stop_after(mut self, other_work: impl Future<Output = ()>) {
        let registry = &self.control.registry;
        let (tasks, patience) = (&registry.0.tasks, registry.0.config.shutdown_timeout);
        tasks.close();
        if !tasks.is_empty() {
            tracing::info!(
                "stopping: {} running call(s) get {} to finish",
                tasks.len(),
                humantime::format_duration(patience)
            );
        }
        let impatience = async {
            match platform::termination() {
                Ok(signal) => signal.await,
                Err(_) => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = timeout(patience, futures_util::future::join(tasks.wait(), other_work)) => {}
            () = impatience => {}
        }
        if !tasks.is_empty() {
            tracing::warn!("{} call(s) are cut short: their outcome will be unknown", tasks.len());
        }
        self.closing.cancel();
        self.answering.close();
        let _ = timeout(LAST_ANSWERS, self.answering.wait()).await;
        self.chores.shutdown().await;

        let recorded = async {
            registry.record_switches().await?;
            registry.0.store.head().await
        };
        let recorded = recorded.await;
        mirror::catch_up(registry).await;
        if let Err(error) = registry.0.store.close().await.and(recorded) {
            tracing::error!("the store was not closed cleanly: {error}");
        }
        tracing::info!("stopped");
        drop(self.announcements);
    }
}
