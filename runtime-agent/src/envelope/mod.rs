//! The envelope that every call goes through. [`admit`] lists its steps in order.
//!
//! A caller can be answered only through a [`Responder`], which commits the call's record first, so no
//! early return can skip the audit. A tool can be run only with an [`Admission`].

mod answer;
mod approval;
mod authorize;
mod cache;
mod compensate;
mod conversation;
mod decide;
mod door;
mod ending;
mod idempotency;
mod in_flight;
mod notice;
mod rate_limit;
mod recall;
mod refusal;
mod run;
mod seats;
mod stats;

mod work;

use std::sync::Arc;

use cameleer_control_proto::audit::Decision;
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use self::answer::{Answer, Responder};
pub(crate) use self::cache::Cache;
pub use self::conversation::{Conversation, Fate};
pub(crate) use self::idempotency::Patience;
pub(crate) use self::in_flight::InFlight;
pub(crate) use self::notice::send_notices;
pub use self::recall::Recalled;
pub(crate) use self::refusal::Refusal;
use self::seats::Seat;
pub(crate) use self::seats::Seats;
pub(crate) use self::stats::{Labels, Stats};
use crate::call::{ToolCall, ToolResult};
use crate::catalog::{Prepared, Tool};
use crate::host::AiRegistry;
use crate::limits::JsonSize;
use crate::policy::{Pass, Switch};
use crate::store::{Admitted, Claim, Earlier, Full, Intent, Wish};

/// The longest principal, call id or conversation id, in bytes.
const LONGEST_ID: usize = 256;

/// What is to be done with a call that was not refused.
enum Admission {
    /// Nothing runs: it is a repeat, is cached, or now waits for a person.
    Answered(Box<Answer>),
    /// It changes nothing, so it runs without a claim.
    Read(Arc<Tool>, Arc<Intent>, Pass),
    /// Its intent is on the disk.
    Claimed(Arc<Tool>, Box<Claim>, Pass),
}

/// Takes one call from the door to its answer. It goes on whether or not anyone still listens.
///
/// Its future is as large as the largest that it awaits, and is copied for every call. So what only some calls need is boxed.
async fn serve(
    registry: AiRegistry,
    call: Box<ToolCall>,
    reply: oneshot::Sender<ToolResult>,
    _awaited_at_a_stop: TaskTrackerToken,
) {
    let mut responder = Responder::new(&registry, &call, reply);
    let mut seat = match take_seat(&registry, &call) {
        Ok(seat) => seat,
        Err(refusal) => return Box::pin(responder.refuse(refusal)).await,
    };
    match admit(&registry, call, &mut responder, seat.as_mut()).await {
        Err(refusal) => Box::pin(responder.refuse(refusal)).await,
        Ok(Admission::Answered(answer)) => _ = responder.answer(*answer).await,
        Ok(Admission::Read(tool, intent, pass)) => {
            let line = responder.line.clone();
            let answered = responder.answer(run::read(&registry, &tool, intent, pass, line).await);
            answered.await;
        }
        Ok(Admission::Claimed(tool, claim, pass)) => {
            Box::pin(run::claimed(&registry, Some(tool), *claim, pass, responder)).await
        }
    }
}

/// Answers and records a call as one of a tool that does not exist.
pub(crate) async fn refuse_unknown(registry: &AiRegistry, call: &ToolCall) {
    Responder::new(registry, call, oneshot::channel().0).refuse(Refusal::UnknownTool).await;
}

async fn admit(
    registry: &AiRegistry,
    call: Box<ToolCall>,
    responder: &mut Responder,
    seat: Option<&mut Seat>,
) -> Result<Admission, Refusal> {
    let tool = registry.tool(&call.tool).ok_or(Refusal::UnknownTool)?;
    if registry.0.store.is_stale() && registry.0.store.failure().is_none() {
        registry.0.store.refresh().await?;
    }
    check_switch(registry, &tool, &call.caller.principal)?;
    authorize::check_caller(registry, &tool, &call).await?;

    let (intent, approved_by) = {
        let ToolCall { arguments, caller, approved_by, depth, reconnect_id, .. } = *call;
        let Prepared { arguments, dropped } =
            tool.definition.accept(arguments, registry.0.config.limits.json).map_err(Refusal::Invalid)?;
        responder.dropped = dropped;
        (Arc::new(idempotency::intent(registry, &tool, caller, arguments, depth, reconnect_id)), approved_by)
    };
    responder.identify(&intent);
    if let Some(seat) = seat {
        registry.0.seats.weigh(seat, &intent.caller.principal, JsonSize::of_arguments(&intent.arguments))?;
    }

    // Before anything that answers from a record: a stored result must not outlive permission.
    authorize::check_rule(&tool, &intent)?;

    let wish = approval::wish(&tool, &intent, approved_by);
    let needs_claim = idempotency::needs_claim(&intent, &wish);
    // A repeat spends no rate limit and meets no breaker. The claim finds repeats too, so this look is
    // needed only where something stands in between.
    let guards = &tool.guards;
    if needs_claim
        && (guards.cache_ttl.is_some() || guards.rate_limit.is_some() || guards.breaker.is_some())
        && let Some(answer) = Box::pin(idempotency::await_earlier(registry, &intent)).await?
    {
        return Ok(Admission::Answered(answer.into()));
    }
    if let Some(answer) = registry.0.cache.answer(&tool, &intent) {
        check_switch(registry, &tool, &intent.caller.principal)?;
        return Ok(Admission::Answered(answer.into()));
    }
    rate_limit::take(registry, &tool, &intent).await?;
    let pass = tool.breaker.check()?;

    if !needs_claim {
        // Steps above may have waited, and an operator may have acted meanwhile.
        check_switch(registry, &tool, &intent.caller.principal)?;
        return Ok(Admission::Read(tool, intent, pass));
    }
    Box::pin(claim(registry, tool, intent, wish, pass, responder)).await
}

async fn claim(
    registry: &AiRegistry,
    tool: Arc<Tool>,
    intent: Arc<Intent>,
    wish: Wish,
    pass: Pass,
    responder: &Responder,
) -> Result<Admission, Refusal> {
    loop {
        let answer =
            match registry.0.store.admit(Arc::clone(&tool.subject), Arc::clone(&intent), wish.clone()).await?
            {
                Admitted::Claimed(claim) => return Ok(Admission::Claimed(tool, claim.into(), pass)),
                Admitted::Off(switch) => return Err(Refusal::Disabled(switch.into())),
                Admitted::Full(full) => return Err(Refusal::Full(full)),
                Admitted::Parked(approval) => {
                    responder.count(&intent.entry(Decision::ApprovalRequired));
                    Some(approval::parked(registry, &intent, &approval))
                }
                // If the call that is running fails and is forgotten, this one takes its place.
                Admitted::Repeat(Earlier::Running) => idempotency::await_earlier(registry, &intent).await?,
                Admitted::Repeat(earlier) => Some(idempotency::repeat(registry, &intent, earlier)?),
            };
        if let Some(answer) = answer {
            return Ok(Admission::Answered(answer.into()));
        }
    }
}

/// The limits that a call meets before its tool is even looked up.
fn take_seat(registry: &AiRegistry, call: &ToolCall) -> Result<Option<Seat>, Refusal> {
    let (inner, caller) = (&registry.0, &call.caller);
    let full = |limit, of, property| Refusal::Full(Full { limit: limit as u64, of, property });
    // A call made inside a running one is a part of letting that one finish.
    if inner.tasks.is_closed() && call.depth == 0 {
        return Err(Refusal::Stopping);
    }
    let mut ids = [&caller.principal]
        .into_iter()
        .chain(&caller.call_id)
        .chain(&caller.conversation)
        .chain(&call.approved_by);
    if ids.any(|id| id.is_empty() || id.len() > LONGEST_ID) {
        let text =
            format!("A principal, call id, conversation id or approver must have 1 to {LONGEST_ID} bytes.");
        return Err(Refusal::Invalid(text));
    }
    if call.depth > inner.config.limits.call_depth {
        return Err(full(
            inner.config.limits.call_depth,
            "tool calls inside one another",
            "camel.ai.max-call-depth",
        ));
    }
    // A call inside another one sits in that one's seat: its outer call may have written already.
    (call.depth == 0).then(|| inner.seats.take(call)).transpose()
}

/// A call may go on only if no switch holds it and what it does can be recorded.
fn check_switch(registry: &AiRegistry, tool: &Tool, principal: &str) -> Result<(), Refusal> {
    let inner = &registry.0;
    // The clock is read only if there is a switch.
    let holds = |switch: &Switch| switch.holds(&tool.subject, Some(principal), inner.config.clock.now());
    if let Some(switch) = inner.switchboard.find(holds).into_iter().next() {
        return Err(Refusal::Disabled(switch.into()));
    }
    inner.store.failure().map_or(Ok(()), |error| Err(error.into()))
}
