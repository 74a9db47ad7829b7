//! A handler at work.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::in_flight::{InFlight, Listed};
use crate::catalog::{CallContext, ToolError, ToolOutput};
use crate::client::ClientLink;

type Output = Result<ToolOutput, ToolError>;

/// What a handler returned, or nothing if it panicked.
pub(super) type Returned = Option<Output>;

pub(super) enum Work<'a> {
    /// It never had to wait.
    Over(Returned),
    /// On a task of its own, so that one that panics or blocks takes nothing else with it.
    Runs { task: JoinHandle<Output>, _listed: Listed<'a> },
}

impl<'a> Work<'a> {
    /// A handler that `never_blocks` gets its first turn here, which for a short route is all that it needs.
    pub(super) fn start(
        in_flight: &'a InFlight,
        context: &CallContext,
        never_blocks: bool,
        handler: impl Future<Output = Output> + Send + 'static,
    ) -> Self {
        if context.is_cancelled() {
            return Self::Over(Some(Err(ToolError::Cancelled)));
        }
        let mut handler: Pin<Box<dyn Future<Output = Output> + Send>> = Box::pin(handler);
        if never_blocks && let Some(returned) = AssertUnwindSafe(&mut handler).catch_unwind().now_or_never() {
            return Self::Over(returned.ok());
        }
        let task = tokio::spawn(handler);
        Self::Runs { _listed: in_flight.add(context, task.abort_handle()), task }
    }

    /// Nothing, if it is not over within `limit`. The time spent waiting for a person's answer does not count.
    pub(super) async fn end_within(
        &mut self,
        limit: Option<Duration>,
        context: &CallContext,
    ) -> Option<Returned> {
        let task = match self {
            Self::Over(returned) => return Some(returned.take()),
            Self::Runs { task, .. } => task,
        };
        let waited = || context.run().client.as_deref().map(ClientLink::waited).unwrap_or_default();
        let started = Instant::now();
        let before = waited();
        let mut left = limit;
        loop {
            match Box::pin(within(left, &mut *task)).await {
                Some(Err(stopped)) if stopped.is_cancelled() => return Some(Some(Err(ToolError::Cancelled))),
                Some(joined) => return Some(joined.ok()),
                None => {
                    left = Some(
                        (limit? + waited())
                            .checked_sub(before + started.elapsed())?
                            .max(Duration::from_millis(5)),
                    )
                }
            }
        }
    }

    pub(super) fn abort(&self) {
        if let Self::Runs { task, .. } = self {
            task.abort();
        }
    }
}

pub(super) async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    match limit {
        Some(limit) => tokio::time::timeout(limit, work).await.ok(),
        None => Some(work.await),
    }
}
