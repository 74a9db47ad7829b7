//! A step's share of the process's file descriptors.

use cameleer_runtime_agent::ToolError;
use cameleer_runtime_agent::limits::descriptors;
use tokio::sync::SemaphorePermit;

use crate::run::Exchange;
use crate::run::exception::Interrupt;

/// Waits until the step may open `count` descriptors, but no longer than its call may run.
pub(crate) async fn take(count: u8, exchange: &Exchange) -> Result<SemaphorePermit<'static>, Interrupt> {
    let Some(call) = exchange.call() else { return Ok(descriptors::for_call(count).await) };
    tokio::select! {
        biased;
        // A failure and no cancellation, since this step has plainly done nothing.
        () = call.cancelled() => Err(Interrupt::Abort(ToolError::Failed(
            "it was stopped while it waited for a free file descriptor (ulimit -n)".into(),
        ))),
        permit = descriptors::for_call(count) => Ok(permit),
    }
}
