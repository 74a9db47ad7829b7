//! Routes that have been compiled, and routes that have started.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use cameleer_runtime_agent::{AiRegistry, Faults, Origin, Setting, Tool};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::component::{self, Live, Mocks};
use crate::endpoints::{Sender, endpoint};
use crate::run::consumer::{Page, Timer};
use crate::run::program::Program;
use crate::run::{Exception, Exchange};

/// Routes in which nothing is wrong, and which have not started.
pub struct Compiled {
    pub(crate) program: Arc<Program>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) pages: Vec<Page>,
    pub(crate) timers: Vec<Timer>,
    pub(crate) wanted_tools: Vec<(String, Origin)>,
    pub(crate) count: usize,
}

impl Compiled {
    /// How many routes there are.
    pub fn route_count(&self) -> usize {
        self.count
    }

    /// The tools that they publish.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Whether a route consumes from `platform-http`.
    pub fn serves_http(&self) -> bool {
        !self.pages.is_empty()
    }

    /// Checks that `uri` is an endpoint that can be sent to.
    pub fn check_endpoint(&self, uri: &Setting) -> Result<(), Faults> {
        endpoint(&self.program, uri).map(drop)
    }

    /// Checks that every tool that a step calls is one of these routes', or one that `exists` elsewhere.
    pub fn check_called_tools(&self, exists: impl Fn(&str) -> bool) -> Result<(), Faults> {
        let mut faults = Faults::default();
        let names = || self.tools.iter().map(Tool::name);
        for (name, origin) in
            self.wanted_tools.iter().filter(|(name, _)| !names().any(|own| own == name) && !exists(name))
        {
            faults.push(origin.fault(format!("nothing publishes the tool `{name}`")).suggest(name, names()));
        }
        faults.or(())
    }

    /// Publishes the tools in `registry`, and starts the timers.
    pub async fn start(self, registry: &AiRegistry) -> Result<Routes, Faults> {
        Routes::start(self, registry).await
    }
}

/// The running routes. Dropping this stops their timers; their tools stay published.
pub struct Routes {
    registry: AiRegistry,
    live: Arc<ArcSwap<Live>>,
    timers: TaskTracker,
    stop_timers: DropGuard,
}

impl Routes {
    pub(crate) async fn start(compiled: Compiled, registry: &AiRegistry) -> Result<Self, Faults> {
        let stop_timers = CancellationToken::new().drop_guard();
        let mut routes = Self {
            registry: registry.clone(),
            live: Arc::default(),
            timers: TaskTracker::new(),
            stop_timers,
        };
        routes.reload(compiled).await.map(|()| routes)
    }

    /// Replaces these routes with `compiled`, or keeps them if its tools cannot be published.
    pub async fn reload(&mut self, compiled: Compiled) -> Result<(), Faults> {
        let Compiled { program, tools, pages, timers, .. } = compiled;
        program.registry.get_or_init(|| self.registry.downgrade());
        self.registry.publish("routes", tools)?;
        self.registry.set_endpoints(Arc::new(Sender(Arc::clone(&program))));
        self.live.store(Arc::new(Live { program: Arc::clone(&program), pages }));
        let stop = CancellationToken::new();
        self.stop_timers = stop.clone().drop_guard();
        for timer in timers {
            let is_setup = timer.is_setup();
            let ticking = self.timers.spawn(timer.run(Arc::clone(&program), stop.clone()));
            if is_setup {
                let _ = ticking.await;
            }
        }
        Ok(())
    }

    /// Serves the `platform-http` routes, for [`Agent::mount`](cameleer_runtime_agent::Agent::mount).
    pub fn router(&self) -> Router {
        component::pages(Arc::clone(&self.live))
    }

    /// Sends `exchange` to an endpoint such as `direct:start`, and returns what became of it.
    pub async fn send(&self, uri: &str, mut exchange: Exchange) -> Result<Exchange, Exception> {
        let program = Arc::clone(&self.live.load().program);
        let endpoint = endpoint(&program, &Setting::new("uri", uri))
            .map_err(|faults| Exception::illegal(faults.to_string()))?;
        component::enter(&program, &*endpoint, &mut exchange).await?;
        Ok(exchange)
    }

    /// How many messages the endpoint `mock:NAME` has received, if there is one.
    pub fn mock_count(&self, name: &str) -> Option<u64> {
        self.live.load().program.shared::<Mocks>().count(name)
    }

    /// Stops the timers, and waits for the routes that they have set off.
    pub async fn stop(self) {
        drop(self.stop_timers);
        self.timers.close();
        self.timers.wait().await;
    }
}
