//! What the code behind a tool gets.

mod client;
mod inside;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::tool::Tool;
use crate::call::{Caller, ToolCall, ToolResult};
use crate::client::ClientLink;
use crate::effect::{Effect, Evidence};
use crate::lifecycle::{CallId, Intent, Time};
use crate::limits::{JsonLimits, Room};
use crate::trace::{Span, SpanKind, TraceContext, Tracer};

/// One running call, as its handler sees it. Clones share it.
#[derive(Clone)]
pub struct CallContext(Arc<Running>);

struct Running {
    envelope: Arc<dyn EnvelopeAccess>,
    run: Run,
    room: OnceLock<Room>,
    cancel: CancellationToken,
    cut: OnceLock<Cut>,
    wrote: AtomicBool,
    /// It has written in a way that no key keeps from happening again if the handler starts over.
    would_repeat: AtomicBool,
    unanswered: AtomicBool,
    has_called_inside: AtomicBool,
    /// Its handler has saved where it stands, and goes on from there.
    has_paused: AtomicBool,
    /// The answer of a call inside this one that waits for a person.
    waits_for: OnceLock<ToolResult>,
    /// A call inside this one that had not ended when it was answered.
    open_inner: OnceLock<CallId>,
    /// The tool of a call inside this one that was a repeat by its arguments.
    repeated_inside: OnceLock<String>,
}

/// What is running.
pub(crate) struct Run {
    pub(crate) intent: Arc<Intent>,
    /// That of a call that is not stored is worked out when it is first needed, which is seldom.
    pub(crate) effect_key: OnceLock<String>,
    /// Set once it is stored.
    pub(crate) call: OnceLock<CallId>,
    pub(crate) approved_by: Option<String>,
    pub(crate) since: Time,
    /// The name under which this process holds it, if it is claimed.
    pub(crate) holder: Option<Arc<str>>,
    pub(crate) is_undo_step: bool,
    pub(crate) client: Option<Arc<ClientLink>>,
    /// That of the span of this run, which after an approval is not its caller's.
    pub(crate) trace: Option<Box<TraceContext>>,
}

/// What a running call needs of the envelope that it runs in.
pub(crate) trait EnvelopeAccess: Send + Sync {
    fn call_inside(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, ToolResult>;

    /// What the services behind a call that is not stored know it by.
    fn effect_key(&self, intent: &Intent) -> String;

    /// Gives `call` the id of the step `step` of `outer`.
    fn name_step(&self, call: &mut ToolCall, outer: &CallContext, step: &str);

    fn tool(&self, name: &str) -> Option<Arc<Tool>>;

    /// Whether this process still holds what it took as `holder`.
    fn is_held(&self, holder: &str) -> bool;

    fn tracer(&self) -> Option<&dyn Tracer>;

    fn json_limits(&self) -> JsonLimits;
}

/// Why a call was told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    Timeout,
    Operator,
    /// Its task was cancelled.
    Caller,
    LostLease,
}

impl CallContext {
    /// `room` is that of the call that it is inside.
    pub(crate) fn new(envelope: Arc<dyn EnvelopeAccess>, run: Run, room: Option<Room>) -> Self {
        Self(Arc::new(Running {
            envelope,
            run,
            room: room.map(OnceLock::from).unwrap_or_default(),
            cancel: CancellationToken::new(),
            cut: OnceLock::new(),
            wrote: AtomicBool::new(false),
            would_repeat: AtomicBool::new(false),
            unanswered: AtomicBool::new(false),
            has_called_inside: AtomicBool::new(false),
            has_paused: AtomicBool::new(false),
            waits_for: OnceLock::new(),
            open_inner: OnceLock::new(),
            repeated_inside: OnceLock::new(),
        }))
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.0.run.intent.tool
    }

    /// Whether the tool declares an argument `name`, which this call may have left out.
    pub fn declares(&self, name: &str) -> bool {
        self.0
            .envelope
            .tool(self.tool())
            .is_some_and(|tool| tool.definition.argument_names().any(|own| own.eq_ignore_ascii_case(name)))
    }

    /// Who calls.
    pub fn caller(&self) -> &Caller {
        &self.0.run.intent.caller
    }

    /// Who approved this call, if it needed that.
    pub fn approved_by(&self) -> Option<&str> {
        self.0.run.approved_by.as_deref()
    }

    /// A key that is the same for every attempt at this call, to pass on to a service that deduplicates.
    pub fn idempotency_key(&self) -> &str {
        let Running { envelope, run, .. } = &*self.0;
        run.effect_key.get_or_init(|| envelope.effect_key(&run.intent))
    }

    /// Starts the span of a request that this call makes, if the host has a [`Tracer`]. Send its context along.
    pub fn trace_request(&self, name: impl FnOnce() -> String) -> Option<Span> {
        let parent = self.0.run.trace.as_deref().or(self.caller().trace.as_deref());
        Some(Span::start(self.0.envelope.tracer()?, name(), SpanKind::Client, parent))
    }

    /// Whether the call must stop, as when its time is up. Stop before the next step with [`ToolError::Cancelled`].
    pub fn is_cancelled(&self) -> bool {
        self.cut().is_some()
    }

    /// Completes when the caller's time is up, or an operator cancels the call.
    pub async fn cancelled(&self) {
        self.0.cancel.cancelled().await;
    }

    /// Says what a step saw after it tried to write. Unless that is a definite refusal, a failure from here on is an
    /// unknown outcome.
    pub fn saw(&self, evidence: Evidence) {
        match evidence.effect() {
            Effect::None => {}
            Effect::Happened => self.wrote(),
            Effect::Unknown => self.got_no_answer(),
        }
    }

    /// Says that a step with an effect has succeeded. A failure from here on is an unknown outcome.
    pub fn wrote(&self) {
        self.0.wrote.store(true, Ordering::Relaxed);
        self.0.would_repeat.store(true, Ordering::Relaxed);
    }

    /// What the call's steps have done so far.
    pub fn effect(&self) -> Effect {
        match (self.has_unanswered(), self.has_written()) {
            (true, _) => Effect::Unknown,
            (false, true) => Effect::Happened,
            (false, false) => Effect::None,
        }
    }

    /// Says that a request was sent and got no answer. A failure from here on is an unknown outcome.
    pub fn got_no_answer(&self) {
        self.0.unanswered.store(true, Ordering::Relaxed);
    }

    /// Waits until the process has memory to spare for a result of this [weight](crate::limits::JsonSize::weight). Ask
    /// before reading or parsing anything large. The call keeps that room until it has been answered.
    pub async fn make_room(&self, weight: u64) {
        if Room::is_needed_for(weight) {
            Box::pin(self.0.room.get_or_init(Room::new).grow_to(weight)).await;
        }
    }

    pub(crate) fn room(&self) -> Room {
        self.0.room.get().cloned().unwrap_or_default()
    }

    pub(crate) fn cancel(&self, why: Cut) {
        let _ = self.0.cut.set(why);
        self.0.cancel.cancel();
    }

    pub(crate) fn cut(&self) -> Option<Cut> {
        if self.0.run.holder.as_ref().is_some_and(|holder| !self.0.envelope.is_held(holder)) {
            self.cancel(Cut::LostLease);
        }
        self.0.cut.get().copied()
    }

    pub(crate) fn run(&self) -> &Run {
        &self.0.run
    }

    /// Whether starting the handler over would have an effect a second time, which its tool does not allow.
    pub(crate) fn would_repeat_an_effect(&self) -> bool {
        self.0.run.intent.terms.parks_unknown() && self.0.would_repeat.load(Ordering::Relaxed)
    }

    pub(crate) fn has_written(&self) -> bool {
        self.0.wrote.load(Ordering::Relaxed)
    }

    pub(crate) fn has_unanswered(&self) -> bool {
        self.0.unanswered.load(Ordering::Relaxed)
    }
}
