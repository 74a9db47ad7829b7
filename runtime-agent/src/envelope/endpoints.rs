//! How the envelope has a host send a notice or an undo step, without knowing how that is done.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::call::Arguments;
use crate::catalog::{CallContext, ToolError};
use crate::lock;

/// Sends to the URIs in `approvalEndpoint` and `compensation`.
#[async_trait]
pub trait Endpoints: Send + Sync {
    /// Sends `delivery` to `uri`, and waits until it has been handled.
    async fn send(&self, uri: &str, delivery: Delivery, context: CallContext) -> Result<(), ToolError>;
}

/// A message about a call: a notice that it waits, or the order to undo it.
#[derive(Debug, Clone)]
pub struct Delivery {
    /// The call's arguments. They stay data, as they do in the tool's own route.
    pub arguments: Arguments,
    /// Headers that the runtime vouches for.
    pub headers: Map<String, Value>,
    /// The body.
    pub body: String,
}

/// The host's way to send, once it has given one.
#[derive(Default)]
pub(crate) struct EndpointSlot(Mutex<Option<Arc<dyn Endpoints>>>);

impl EndpointSlot {
    pub(crate) fn set(&self, endpoints: Arc<dyn Endpoints>) {
        *lock(&self.0) = Some(endpoints);
    }

    pub(crate) fn is_set(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub(super) async fn send(
        &self,
        uri: Option<&str>,
        delivery: Delivery,
        context: CallContext,
    ) -> Result<(), ToolError> {
        let endpoints = lock(&self.0).clone();
        match endpoints.zip(uri) {
            Some((endpoints, uri)) => endpoints.send(uri, delivery, context).await,
            None => Err(ToolError::Failed("this process cannot send to endpoints".into())),
        }
    }
}
