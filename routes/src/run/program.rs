//! The compiled routes, as a running exchange needs them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use cameleer_runtime_agent::{
    AiRegistry, CallContext, Delivery, Endpoints, Faults, Setting, ToolError, WeakRegistry,
};

use crate::compile::compiler::Compiler;
use crate::component::{Connections, Databases, HttpClients, Mocks, refusal};
use crate::parse::Properties;
use crate::run::exception::{Flow, Interrupt};
use crate::run::exchange::Door;
use crate::run::pipeline::{Processor, Route};
use crate::run::{Exception, Exchange};

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) properties: Properties,
    /// What the Rust host has registered for `process`.
    pub(crate) processors: HashMap<String, Arc<dyn Processor>>,
    /// How many lists of steps an exchange may be inside.
    pub(crate) max_depth: usize,
    /// The most bytes that a step may take in or build.
    pub(crate) max_size: usize,
    pub(crate) directs: OnceLock<HashMap<String, Arc<Route>>>,
    pub(crate) registry: OnceLock<WeakRegistry>,
    pub(crate) http: HttpClients,
    pub(crate) databases: Databases,
    pub(crate) mocks: Mocks,
    /// The endpoints that are named by a URI alone, such as an undo step in the store.
    pub(crate) endpoints: Mutex<HashMap<String, Arc<dyn Processor>>>,
}

impl Program {
    pub(crate) fn direct(&self, name: &str) -> Option<&Arc<Route>> {
        self.directs.get()?.get(name)
    }

    pub(crate) fn registry(&self) -> Result<AiRegistry, Exception> {
        let registry = self.registry.get().and_then(WeakRegistry::upgrade);
        registry
            .ok_or_else(|| Exception::new("java.lang.IllegalStateException", "the integration has stopped"))
    }

    /// Refuses what is larger than a result may be.
    pub(crate) fn check_size(&self, what: &str, bytes: usize) -> Result<(), Exception> {
        if bytes > self.max_size {
            return Err(Exception::new(
                "java.io.IOException",
                format!("{what} is larger than {} bytes (camel.ai.max-result-size)", self.max_size),
            ));
        }
        Ok(())
    }

    /// The endpoint at `uri`, which is compiled once.
    pub(crate) fn endpoint(self: &Arc<Self>, uri: &Setting) -> Result<Arc<dyn Processor>, Faults> {
        let endpoints = || self.endpoints.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = endpoints().get(&uri.value) {
            return Ok(Arc::clone(known));
        }
        let mut compiler = Compiler::new(Arc::clone(self));
        let endpoint = compiler.endpoint(uri);
        compiler.check_links(|name| self.direct(name).is_some());
        let endpoint: Arc<dyn Processor> =
            compiler.faults.or(endpoint)?.ok_or_else(|| uri.fault("it is not set"))?.into();
        endpoints().insert(uri.value.clone(), Arc::clone(&endpoint));
        Ok(endpoint)
    }

    /// Takes `exchange` through `processor`, from a door to the end. No transaction outlasts that.
    pub(crate) async fn enter(self: &Arc<Self>, processor: &dyn Processor, exchange: &mut Exchange) -> Flow {
        exchange.program = Some(Arc::clone(self));
        let connections = Arc::new(Connections::default());
        exchange.connections = Some(Arc::clone(&connections));
        let flow = processor.process(exchange).await;
        exchange.connections = None;
        let closed = connections.close().await;
        match flow {
            // A route that refuses does not claim to have saved anything, and its own words say more.
            Ok(()) | Err(Interrupt::Stop) if closed.is_err() && refusal(exchange).is_some() => Ok(()),
            Ok(()) | Err(Interrupt::Stop) => closed.map_err(Interrupt::Unhandled),
            flow => flow,
        }
    }
}

impl From<Interrupt> for ToolError {
    fn from(interrupt: Interrupt) -> Self {
        match interrupt {
            // A client can mend this one, so it is told.
            Interrupt::Thrown(exception) | Interrupt::Unhandled(exception)
                if exception.distance_to("InteractionUnavailableException").is_some() =>
            {
                Self::Refused(exception.message().to_owned())
            }
            Interrupt::Thrown(exception) | Interrupt::Unhandled(exception) => {
                Self::Failed(exception.to_string())
            }
            Interrupt::Abort(error) => error,
            Interrupt::Stop => Self::Cancelled,
        }
    }
}

impl From<Interrupt> for Exception {
    fn from(interrupt: Interrupt) -> Self {
        match interrupt {
            Interrupt::Thrown(exception) | Interrupt::Unhandled(exception) => exception,
            Interrupt::Abort(ToolError::Failed(cause)) => Self::new("java.lang.IllegalStateException", cause),
            Interrupt::Abort(_) | Interrupt::Stop => {
                Self::new("java.lang.IllegalStateException", "the route was cut short")
            }
        }
    }
}

/// Sends the registry's notices and undo steps.
pub(crate) struct Sender(pub(crate) Arc<Program>);

#[async_trait]
impl Endpoints for Sender {
    async fn send(&self, uri: &str, delivery: Delivery, call: CallContext) -> Result<(), ToolError> {
        let endpoint = self.0.endpoint(&Setting::new("endpoint", uri))?;
        let mut exchange = Exchange::of_call(call.tool(), delivery.arguments, call.caller());
        exchange.body = delivery.body.into();
        exchange.headers.report("CamelAiToolIdempotencyKey", call.idempotency_key());
        let scope =
            delivery.headers.get("CamelAiToolApprovalHandle").map_or("undo".into(), ToString::to_string);
        delivery.headers.into_iter().for_each(|(name, value)| exchange.headers.report(name, value));
        exchange.door = Door::Delivery(call, scope);
        self.0.enter(&*endpoint, &mut exchange).await?;
        refusal(&exchange).map_or(Ok(()), Err)
    }
}
