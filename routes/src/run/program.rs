//! The compiled routes, as a running exchange needs them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use axum::http::Extensions;
use cameleer_runtime_agent::{AiRegistry, ToolError, WeakRegistry};

use crate::parse::Properties;
use crate::run::Exception;
use crate::run::exception::Interrupt;
use crate::run::pipeline::{Processor, Route};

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
    pub(crate) shared: Mutex<Extensions>,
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

    /// What a component keeps for all routes, such as its connections.
    pub(crate) fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        Arc::clone(self.shared.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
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
