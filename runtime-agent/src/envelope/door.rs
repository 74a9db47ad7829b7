//! A call is driven by whoever waits for it, and becomes a task of its own when they leave. A task for every call would
//! cost a quick tool more than its work.

use std::pin::Pin;
use std::task::Poll;

use tokio::sync::oneshot;

use crate::call::{ToolCall, ToolResult};
use crate::host::AiRegistry;

/// A call that has yet to end.
struct Unfinished(Option<Pin<Box<dyn Future<Output = ()> + Send>>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        // Without a runtime the process is ending, which is a crash as far as the store can tell.
        if let Some((call, runtime)) =
            self.0.take().and_then(|call| Some((call, tokio::runtime::Handle::try_current().ok()?)))
        {
            runtime.spawn(call);
        }
    }
}

impl AiRegistry {
    /// Takes a call through the envelope. Once it has been polled, dropping the future does not stop the call, or its
    /// record.
    pub fn call(&self, call: impl Into<Box<ToolCall>>) -> impl Future<Output = ToolResult> + Send {
        // Without the box, every future that it passed through would hold a copy.
        self.drive(call.into())
    }

    async fn drive(&self, call: Box<ToolCall>) -> ToolResult {
        let ((reply, mut result), is_nested) = (oneshot::channel(), call.depth > 0);
        let mut call =
            Unfinished(Some(Box::pin(super::serve(self.clone(), call, reply, self.0.tasks.token()))));
        if is_nested {
            // Calls inside one another must not pile up on one stack.
            drop(Unfinished(call.0.take()));
        }
        let answer = std::future::poll_fn(|context| {
            // It is taken out for its turn, so that one that panics is not polled again.
            call.0 = call
                .0
                .take()
                .and_then(|mut call| matches!(call.as_mut().poll(context), Poll::Pending).then_some(call));
            Pin::new(&mut result).poll(context)
        });
        answer
            .await
            .unwrap_or_else(|_| ToolResult::error("The outcome of this call is unknown: it was cut short."))
    }
}
