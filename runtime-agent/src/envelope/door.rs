//! A call is driven by whoever waits for it, and becomes a task of its own when they leave. A task for every call would
//! cost a quick tool more than its work.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::admit::NextStep;
use super::answer::{Answer, Responder};
use super::noting::Noting;
use super::refusal::Refusal;
use super::{Envelope, admit, identity, run};
use crate::call::{ToolCall, ToolResult};
use crate::catalog::{CallContext, EnvelopeAccess, Tool};
use crate::lifecycle::Intent;
use crate::limits::JsonLimits;
use crate::trace::Tracer;

/// A call that has yet to end.
struct Unfinished(Option<Pin<Box<dyn Future<Output = ()> + Send>>>);

impl Unfinished {
    /// Inside an `async fn`, all of [`serve`] would be compiled again in each crate that makes calls.
    #[inline(never)]
    fn new(envelope: &Arc<Envelope>, call: Box<ToolCall>, responder: Responder) -> Self {
        Self(Some(Box::pin(serve(Arc::clone(envelope), call, responder, envelope.tasks.token()))))
    }
}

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

impl Envelope {
    /// Without the box, every future that the call passed through would hold a copy.
    pub(crate) async fn call(self: &Arc<Self>, mut call: Box<ToolCall>) -> ToolResult {
        self.trace_call(&mut call);
        let is_nested = call.depth > 0;
        let (responder, awaited) = Responder::new(self, &call);
        let mut call = Unfinished::new(self, call, responder);
        if is_nested {
            // Calls inside one another must not pile up on one stack.
            drop(Unfinished(call.0.take()));
        }
        let mut result = std::pin::pin!(awaited.receive());
        let answer = std::future::poll_fn(|context| {
            // It is taken out for its turn, so that one that panics is not polled again.
            call.0 = call
                .0
                .take()
                .and_then(|mut call| matches!(call.as_mut().poll(context), Poll::Pending).then_some(call));
            result.as_mut().poll(context)
        });
        answer
            .await
            .unwrap_or_else(|| ToolResult::unknown("The outcome of this call is unknown: it was cut short."))
    }

    /// Records `call` as one of a tool that does not exist.
    pub(crate) async fn refuse_unknown(self: &Arc<Self>, call: &ToolCall) {
        Responder::new(self, call).0.refuse(Refusal::UnknownTool).await;
    }
}

/// Takes one call from the door to its answer. It goes on whether or not anyone still listens.
///
/// Its future is as large as the largest that it awaits, and is copied for every call. So what only some calls need is boxed.
async fn serve(
    envelope: Arc<Envelope>,
    call: Box<ToolCall>,
    mut responder: Responder,
    _awaited_at_a_stop: TaskTrackerToken,
) {
    let mut seat = match admit::take_seat(&envelope, &call) {
        Ok(seat) => seat,
        Err(refusal) => return Box::pin(responder.refuse(refusal)).await,
    };
    match admit::admit(&envelope, call, &mut responder, seat.as_mut()).await {
        Err(refusal) => Box::pin(responder.refuse(refusal)).await,
        Ok(NextStep::Answer(answer)) => Box::pin(answer_again(&envelope, *answer, responder)).await,
        Ok(NextStep::Run(admission)) => run::admitted(&envelope, admission, responder).await,
    }
}

/// A result from a record or the cache is read as much as a new one.
async fn answer_again(envelope: &Envelope, mut answer: Answer, responder: Responder) {
    let (tool, principal) = responder.parties();
    let tool = envelope.catalog.tool(tool).filter(|_| answer.result.handle.is_none());
    if let Some(noting) = tool.and_then(|tool| Noting::of(envelope, &tool)) {
        let result = Arc::new(answer.result);
        if let Err(error) = noting.keep(envelope, principal, &result).await {
            return responder.refuse(error.into()).await;
        }
        answer.result = Arc::unwrap_or_clone(result);
    }
    responder.answer(answer).await;
}

impl EnvelopeAccess for Envelope {
    fn call_inside(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, ToolResult> {
        Box::pin(async move { self.call(call.into()).await })
    }

    fn effect_key(&self, intent: &Intent) -> String {
        identity::effect_key(self.store.digests(), intent)
    }

    fn name_step(&self, call: &mut ToolCall, outer: &CallContext, step: &str) {
        identity::name_step(&self.store, call, outer, step);
    }

    fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.catalog.tool(name)
    }

    fn is_held(&self, holder: &str) -> bool {
        self.store.is_held(holder)
    }

    fn tracer(&self) -> Option<&dyn Tracer> {
        self.tracer.get().map(|tracer| &**tracer)
    }

    fn json_limits(&self) -> JsonLimits {
        self.settings.limits.json
    }
}
