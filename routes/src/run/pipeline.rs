//! Runs steps one after another. A cancelled call stops between two of them, never inside one.

use std::sync::Arc;

use async_trait::async_trait;
use cameleer_runtime_agent::{Origin, ToolError};

use crate::run::exception::{Flow, Interrupt};
use crate::run::{Exception, Exchange};

/// A compiled step or endpoint.
#[async_trait]
pub(crate) trait Processor: Send + Sync {
    async fn process(&self, exchange: &mut Exchange) -> Flow;
}

/// Nothing, if it has a fault or is disabled.
pub(crate) type Built = Option<Box<dyn Processor>>;

/// What is done about a step that fails.
#[async_trait]
pub(crate) trait Recovery: Send + Sync {
    /// Whether a step may be run again, so that the exchange must be kept as it was before it.
    fn redelivers(&self) -> bool;

    async fn handle(
        &self,
        exception: Exception,
        step: &dyn Processor,
        before: Option<Box<Exchange>>,
        exchange: &mut Exchange,
    ) -> Flow;
}

/// A step that does not wait.
pub(crate) fn plain(
    step: impl Fn(&mut Exchange) -> Flow + Send + Sync + 'static,
) -> Option<Box<dyn Processor>> {
    struct Plain<F>(F);

    #[async_trait]
    impl<F: Fn(&mut Exchange) -> Flow + Send + Sync> Processor for Plain<F> {
        async fn process(&self, exchange: &mut Exchange) -> Flow {
            self.0(exchange)
        }
    }

    Some(Box::new(Plain(step)))
}

#[derive(Default)]
pub(crate) struct Pipeline {
    pub(crate) steps: Vec<(Origin, Box<dyn Processor>)>,
    pub(crate) handlers: Option<Arc<dyn Recovery>>,
}

impl Pipeline {
    pub(crate) async fn run(&self, exchange: &mut Exchange) -> Flow {
        let limit = exchange.program().max_depth;
        if exchange.depth >= limit {
            // If a `doCatch` could catch this and recurse again, the work would double at every level.
            let cause =
                format!("routes and steps are nested deeper than {limit} levels (camel.ai.max-route-depth)");
            return Err(Interrupt::Abort(ToolError::Failed(cause)));
        }
        exchange.depth += 1;
        let flow = self.run_steps(exchange).await;
        exchange.depth -= 1;
        flow
    }

    async fn run_steps(&self, exchange: &mut Exchange) -> Flow {
        for (origin, step) in &self.steps {
            checkpoint(exchange).await?;
            let redelivers = self.handlers.as_ref().is_some_and(|handlers| handlers.redelivers());
            let before = redelivers.then(|| Box::new(exchange.clone()));
            match step.process(exchange).await {
                Err(Interrupt::Thrown(exception)) => {
                    let exception = exception.at(origin);
                    let Some(handlers) = &self.handlers else {
                        exchange.catch(exception.clone());
                        return Err(Interrupt::Unhandled(exception));
                    };
                    handlers.handle(exception, &**step, before, exchange).await?;
                }
                flow => flow?,
            }
        }
        Ok(())
    }
}

/// Lets other tasks run, and stops if the call has been cancelled.
pub(crate) async fn checkpoint(exchange: &Exchange) -> Flow {
    tokio::task::coop::consume_budget().await;
    if exchange.call().is_some_and(|call| call.is_cancelled()) {
        Err(Interrupt::Abort(ToolError::Cancelled))
    } else {
        Ok(())
    }
}

pub(crate) struct Route {
    pub(crate) id: Arc<str>,
    pub(crate) steps: Pipeline,
}

#[async_trait]
impl Processor for Route {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let outer = std::mem::replace(&mut exchange.route_id, Arc::clone(&self.id));
        let flow = self.steps.run(exchange).await;
        exchange.route_id = outer;
        flow
    }
}
