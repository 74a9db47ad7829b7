//! Routes that have started.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use cameleer_runtime_agent::{AiRegistry, Faults, Setting};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::component::{self, Live, Mocks};
use crate::context::Compiled;
use crate::endpoints::{Sender, endpoint};
use crate::run::{Exception, Exchange};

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
            let (is_setup, ticking) =
                (timer.is_setup(), self.timers.spawn(timer.run(Arc::clone(&program), stop.clone())));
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
