//! What the code behind a tool gets, and what it gives back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use cameleer_control_proto::reply::Status;
use chrono::{DateTime, Utc};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::call::{Arguments, Caller, ToolCall, ToolResult};
use crate::client::Line;
use crate::effect::{Effect, Evidence};
use crate::host::AiRegistry;
use crate::limits::JsonLimits;
use crate::policy::Redaction;
use crate::store::{Claim, Intent, Keys};

/// The code behind a tool. Async closures implement it: see [`ToolBuilder::handler`](crate::ToolBuilder::handler).
#[async_trait]
pub trait ToolHandler: Send + Sync {
    /// Runs one call, with arguments that have passed the schema.
    async fn call(&self, arguments: Arguments, context: CallContext) -> Result<ToolOutput, ToolError>;

    /// Whether it is sure never to hold its thread for long. It then needs a task of its own only if it waits.
    fn never_blocks(&self) -> bool {
        false
    }
}

/// What a tool produced.
#[derive(Debug, Clone, Default)]
pub struct ToolOutput {
    /// The result. An object or array, or text that spells one, is the structured result too.
    pub body: Value,
    /// MCP content blocks, for images, audio and resources.
    pub content: Vec<Value>,
}

impl<T: Into<Value>> From<T> for ToolOutput {
    fn from(body: T) -> Self {
        Self { body: body.into(), content: Vec::new() }
    }
}

/// Why a tool has no result. `?` turns any error into [`Failed`](Self::Failed).
#[derive(Debug, Clone)]
pub enum ToolError {
    /// The tool declines, in words that the model reads as they are.
    Refused(String),
    /// It broke. A retry runs it again, unless it had [written](CallContext::wrote) something.
    Failed(String),
    /// It may or may not have had its effect, so a person must look.
    Unknown(String),
    /// It stopped early because it was [cancelled](CallContext::is_cancelled).
    Cancelled,
    /// It needs an answer that comes in the next round: see [`Unanswered::Later`](crate::Unanswered::Later).
    InputRequired,
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            text = format!("{text}: {cause}");
        }
        Self::Failed(text)
    }
}

/// One running call, as its handler sees it. Clones share it.
#[derive(Clone)]
pub struct CallContext(Arc<Running>);

struct Running {
    registry: AiRegistry,
    intent: Arc<Intent>,
    approved_by: Option<String>,
    line: Option<Arc<Line>>,
    since: DateTime<Utc>,
    is_claimed: bool,
    cancel: CancellationToken,
    cut: OnceLock<Cut>,
    wrote: AtomicBool,
    /// It has written in a way that no key keeps from happening again if the handler starts over.
    would_repeat: AtomicBool,
    unanswered: AtomicBool,
    /// The answer of a call inside this one that waits for a person.
    waits_for: OnceLock<ToolResult>,
}

/// Why a call was told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    Timeout,
    Operator,
    LostLease,
}

impl CallContext {
    pub(crate) fn new(
        registry: AiRegistry,
        intent: Arc<Intent>,
        claim: Option<&Claim>,
        line: Option<Arc<Line>>,
    ) -> Self {
        let (cancel, cut, wrote, unanswered, waits_for) = Default::default();
        let approved_by =
            claim.and_then(|claim| claim.approved.as_ref()).map(|approved| approved.vote.approver.clone());
        let (since, is_claimed) =
            (claim.map_or_else(|| registry.0.config.clock.now(), |claim| claim.since), claim.is_some());
        Self(Arc::new(Running {
            registry,
            intent,
            approved_by,
            line,
            since,
            is_claimed,
            cut,
            cancel,
            wrote,
            would_repeat: AtomicBool::new(false),
            unanswered,
            waits_for,
        }))
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.0.intent.tool
    }

    /// Whether the tool declares an argument `name`, which this call may have left out.
    pub fn declares(&self, name: &str) -> bool {
        self.0
            .registry
            .tool(self.tool())
            .is_some_and(|tool| tool.definition.argument_names().any(|own| own.eq_ignore_ascii_case(name)))
    }

    /// Who calls.
    pub fn caller(&self) -> &Caller {
        &self.0.intent.caller
    }

    /// Who approved this call, if it needed that.
    pub fn approved_by(&self) -> Option<&str> {
        self.0.approved_by.as_deref()
    }

    /// A key that is the same for every attempt at this call, to pass on to a service that deduplicates.
    pub fn idempotency_key(&self) -> &str {
        &self.0.intent.key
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

    /// Calls another tool as a part of this call.
    ///
    /// The inner call has this call's principal and conversation, and never its approval. Unless it has an
    /// id of its own, it gets one from this call's key and `step`, so a second attempt does not repeat it.
    pub async fn call(&self, step: &str, call: ToolCall) -> ToolResult {
        self.call_inside(step, ToolCall { line: self.0.line.clone(), ..call }).await
    }

    /// Like [`call`](Self::call), for a call that has an id of its own and must not reach this call's client.
    pub async fn call_unattended(&self, call: ToolCall) -> ToolResult {
        self.call_inside("", call).await
    }

    async fn call_inside(&self, step: &str, mut call: ToolCall) -> ToolResult {
        let Running { registry, intent, .. } = &*self.0;
        let Caller { mut call_id, properties, variables, .. } = call.caller;
        // Two calls of a tool that may be repeated share a key without being the same call.
        let derive = |outer: &String| registry.0.store.digests().key(&["step", outer, step]);
        if call_id.is_none() && intent.terms.keys != Keys::WhileApproving {
            (call_id, call.reconnect_id) =
                (Some(derive(&intent.key)), intent.reconnect_key.as_ref().map(derive));
        }
        call.caller = Caller { call_id, properties, variables, ..intent.caller.clone() };
        call.depth = intent.depth + 1;
        let writes = registry.tool(&call.tool).is_some_and(|tool| !tool.is_read_only());
        let has_id = call.caller.call_id.is_some();
        let result = registry.call(call).await;
        if writes && result.status == Status::Completed {
            self.0.wrote.store(true, Ordering::Relaxed);
            self.0.would_repeat.fetch_or(!has_id, Ordering::Relaxed);
        }
        if result.handle.is_some() {
            let _ = self.0.waits_for.set(ToolResult { caller_may_decide: false, ..result.clone() });
        }
        result
    }

    pub(crate) fn redaction(&self) -> (Redaction, JsonLimits) {
        let redaction = self.0.registry.tool(self.tool()).map(|tool| tool.guards.redaction.clone());
        (redaction.unwrap_or_default(), self.0.registry.0.config.limits.json)
    }

    pub(crate) fn line(&self) -> Option<&Line> {
        self.0.line.as_deref()
    }

    pub(crate) fn waits_for(&self) -> Option<&ToolResult> {
        self.0.waits_for.get()
    }

    pub(crate) fn is_nested(&self) -> bool {
        self.0.intent.depth > 0
    }

    pub(crate) fn cancel(&self, why: Cut) {
        let _ = self.0.cut.set(why);
        self.0.cancel.cancel();
    }

    pub(crate) fn cut(&self) -> Option<Cut> {
        if self.0.is_claimed && !self.0.registry.0.store.lease_covers(self.0.since) {
            self.cancel(Cut::LostLease);
        }
        self.0.cut.get().copied()
    }

    pub(crate) fn intent(&self) -> &Intent {
        &self.0.intent
    }

    pub(crate) fn since(&self) -> DateTime<Utc> {
        self.0.since
    }

    pub(crate) fn is_claimed(&self) -> bool {
        self.0.is_claimed
    }

    /// Whether starting the handler over would have an effect a second time, which its tool does not allow.
    pub(crate) fn would_repeat_an_effect(&self) -> bool {
        self.0.intent.terms.parks_unknown() && self.0.would_repeat.load(Ordering::Relaxed)
    }

    pub(crate) fn has_written(&self) -> bool {
        self.0.wrote.load(Ordering::Relaxed)
    }

    pub(crate) fn has_unanswered(&self) -> bool {
        self.0.unanswered.load(Ordering::Relaxed)
    }
}
