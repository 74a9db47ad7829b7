//! Endpoints that are named by a URI alone, and compiled when they are first sent to.

use std::sync::{Arc, PoisonError};

use async_trait::async_trait;
use cameleer_runtime_agent::{CallContext, Delivery, Endpoints, Faults, Setting, ToolError};

use crate::compile::compiler::Compiler;
use crate::component::{self, COMPONENTS, refusal};
use crate::run::Exchange;
use crate::run::exchange::Door;
use crate::run::pipeline::Processor;
use crate::run::program::Program;

/// The endpoint at `uri`, which is compiled once.
pub(crate) fn endpoint(program: &Arc<Program>, uri: &Setting) -> Result<Arc<dyn Processor>, Faults> {
    let endpoints = || program.endpoints.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = endpoints().get(&uri.value) {
        return Ok(Arc::clone(known));
    }
    let mut compiler = Compiler::new(Arc::clone(program), COMPONENTS);
    let endpoint = compiler.endpoint(uri);
    compiler.check_links(|name| program.direct(name).is_some());
    let endpoint: Arc<dyn Processor> =
        compiler.faults.or(endpoint)?.ok_or_else(|| uri.fault("it is not set"))?.into();
    endpoints().insert(uri.value.clone(), Arc::clone(&endpoint));
    Ok(endpoint)
}

/// Sends the registry's notices and undo steps.
pub(crate) struct Sender(pub(crate) Arc<Program>);

#[async_trait]
impl Endpoints for Sender {
    async fn send(&self, uri: &str, delivery: Delivery, call: CallContext) -> Result<(), ToolError> {
        let endpoint = endpoint(&self.0, &Setting::new("endpoint", uri))?;
        let mut exchange = Exchange::of_call(call.tool(), delivery.arguments, call.caller());
        exchange.body = delivery.body.into();
        exchange.headers.report("CamelAiToolIdempotencyKey", call.idempotency_key());
        let scope =
            delivery.headers.get("CamelAiToolApprovalHandle").map_or("undo".into(), ToString::to_string);
        delivery.headers.into_iter().for_each(|(name, value)| exchange.headers.report(name, value));
        exchange.door = Door::Delivery(call, scope);
        component::enter(&self.0, &*endpoint, &mut exchange).await?;
        refusal(&exchange).map_or(Ok(()), Err)
    }
}
