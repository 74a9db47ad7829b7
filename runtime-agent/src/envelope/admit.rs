//! Whether a call runs. [`admit`] lists the checks in order, each of which is a module of its own.

use std::sync::Arc;

use cameleer_control_proto::audit::Decision;

use super::answer::{Answer, Responder};
use super::assess::Recall;
use super::ledger::{Admitted, Arrival, Claim};
use super::refusal::Refusal;
use super::repeat::{Looked, Repeat};
use super::seats::Seat;
use super::{Envelope, approval, assess, authorize, elsewhere, identity, repeat};
use crate::call::{Arguments, ToolCall};
use crate::catalog::{Prepared, Tool};
use crate::lifecycle::{Intent, Repeats};
use crate::limits::{JsonSize, LimitMet, QuotaFull};
use crate::policy::{Assessment, Course, Denial, OwnGuards, Pass, Rate, Ruling, rate_limit};
use crate::store::{Switch, Wants};

/// The longest principal, call id or conversation id, in bytes.
const LONGEST_ID: usize = 256;

/// Leave to run a tool or an undo step once. It comes from [`admit`], or from a claim that the ledger has made.
pub(super) struct Admission(Leave);

pub(super) enum Leave {
    /// It changes nothing, so it runs without a claim.
    Read { tool: Arc<Tool>, intent: Arc<Intent>, arguments: Arguments, pass: Pass },
    /// It is on the disk. An undo step has no tool.
    Claimed { tool: Option<Arc<Tool>>, claim: Box<Claim>, pass: Pass },
}

/// What is to be done with a call that was not refused.
pub(super) enum NextStep {
    Run(Admission),
    /// Nothing runs: it is a repeat, is cached, or now waits for a person.
    Answer(Box<Answer>),
}

impl Admission {
    /// For what an operator has set running. The breaker does not overrule a person.
    pub(super) fn for_operator(tool: Option<Arc<Tool>>, claim: Box<Claim>) -> Self {
        let tool = tool.filter(|_| claim.call().undo.is_none());
        let pass = tool.as_ref().map(|tool| tool.breaker.force()).unwrap_or_default();
        Self(Leave::Claimed { tool, claim, pass })
    }

    pub(super) fn into_leave(self) -> Leave {
        self.0
    }
}

pub(super) async fn admit(
    envelope: &Arc<Envelope>,
    call: Box<ToolCall>,
    responder: &mut Responder,
    seat: Option<&mut Seat>,
) -> Result<NextStep, Refusal> {
    let tool = envelope.catalog.tool(&call.tool).ok_or(Refusal::UnknownTool)?;
    responder.note_sent(&tool, &call.arguments);
    elsewhere::check_place(&tool, &call)?;
    if envelope.store.is_stale() && envelope.store.failure().is_none() {
        envelope.store.refresh().await?;
    }
    check_switch(envelope, &tool, &call.caller.principal)?;
    authorize::check_caller(&envelope.catalog, &tool, &call).await?;

    let Checked { mut intent, arguments, own, former_step_ids } =
        check_arguments(envelope, &tool, *call, responder)?;
    if let Some(seat) = seat {
        envelope.seats.weigh(seat, &intent.caller.principal, JsonSize::of_arguments(&arguments))?;
    }
    let goes_straight_to_claim = intent.terms.writes && !has_guards_before_claim(&tool);
    let recall = if goes_straight_to_claim { Recall::FromMemory } else { Recall::Afresh };
    let assessment = envelope.assess(&tool, &intent.caller, &arguments, own, recall).await?;
    let Ruling { course, citation, .. } = assessment.first_ruling();
    responder.cite(citation.as_deref());
    intent.citation = citation;
    let intent = Arc::new(intent);
    match course {
        Course::Deny(denial) if !intent.terms.writes => return Err(Refusal::Policy(denial)),
        Course::Run if !needs_claim(&intent, &assessment) && !responder.as_task.is_from_the_start() => {}
        course => {
            let mut arrival = identity::arrival(envelope, &tool, intent, arguments, former_step_ids);
            arrival.only_asks = responder.begin.as_ref().is_some_and(|begin| begin.only_asks);
            let denial = if let Course::Deny(denial) = course { Some(denial) } else { None };
            return Box::pin(admit_stored(
                envelope,
                tool,
                arrival.into(),
                assessment.into(),
                denial,
                responder,
            ))
            .await;
        }
    }

    if let Some(answer) = cached(envelope, &tool, &intent)? {
        return Ok(NextStep::Answer(answer.into()));
    }
    let pass = take_turn(envelope, &tool, &intent, responder.goes_on).await?;
    // Steps above may have waited, and an operator may have acted meanwhile.
    check_switch(envelope, &tool, &intent.caller.principal)?;
    Ok(NextStep::Run(Admission(Leave::Read { tool, intent, arguments, pass })))
}

/// The rest of [`admit`], for a call that is stored before it runs or waits. One with a `denial` may be the repeat of such.
async fn admit_stored(
    envelope: &Arc<Envelope>,
    tool: Arc<Tool>,
    arrival: Arc<Arrival>,
    mut assessment: Arc<Assessment>,
    denial: Option<Box<Denial>>,
    responder: &mut Responder,
) -> Result<NextStep, Refusal> {
    let intent = &arrival.intent;
    responder.answers_to(&intent.caller);
    // A repeat spends no rate limit and meets no breaker. The claim finds repeats too, so this look is
    // needed only where something stands in between.
    if (denial.is_some() || has_guards_before_claim(&tool))
        && let Looked::Answer(answer) = repeat::look(envelope, &arrival, responder).await?
    {
        return Ok(NextStep::Answer(answer));
    }
    if let Some(denial) = denial {
        return Err(Refusal::Policy(denial));
    }
    if let Some(answer) = cached(envelope, &tool, intent)? {
        return Ok(NextStep::Answer(answer.into()));
    }
    let pass = take_turn(envelope, &tool, intent, responder.goes_on).await?;

    let mut repeat = Repeat::new(intent, responder);
    loop {
        let coming = Arc::clone(&arrival);
        let assessed = Arc::clone(&assessment);
        let admitted = envelope.claim_with(
            envelope.store.scope(|| arrival.wants()),
            intent.arguments_size,
            move |ledger, tx, token| ledger.admit(tx, &coming, &assessed, token),
        );
        let answer = match admitted.await? {
            Admitted::Outdated => {
                let own = assessment.own.clone();
                let again = envelope.assess(&tool, &intent.caller, &arrival.arguments, own, Recall::Afresh);
                assessment = again.await?.into();
                responder.cite(assessment.first_ruling().citation.as_deref());
                None
            }
            Admitted::Denied(denial, citation) => {
                responder.cite(citation.as_deref());
                return Err(Refusal::Policy(denial));
            }
            Admitted::Claimed(claim) => {
                return Ok(NextStep::Run(Admission(Leave::Claimed { tool: Some(tool), claim, pass })));
            }
            Admitted::NeedNotWait => Some(elsewhere::need_not_wait()),
            Admitted::Off(switch) => return Err(Refusal::Disabled(switch.into())),
            Admitted::Conflict => return Err(Refusal::KeyReused),
            Admitted::Full(limit) => return Err(Refusal::Full(limit)),
            Admitted::Waiting(call) => {
                responder.count(&call.entry(Decision::ApprovalRequired));
                approval::parked(envelope, &call)
            }
            Admitted::Repeat(call) => repeat.answer(envelope, *call).await?,
        };
        if let Some(answer) = answer {
            return Ok(NextStep::Answer(answer.into()));
        }
    }
}

/// A call whose arguments have passed the schema and the rules.
pub(super) struct Checked {
    pub(super) intent: Intent,
    pub(super) arguments: Arguments,
    pub(super) own: OwnGuards,
    pub(super) former_step_ids: Option<Vec<String>>,
}

pub(super) fn check_arguments(
    envelope: &Envelope,
    tool: &Tool,
    call: ToolCall,
    responder: &mut Responder,
) -> Result<Checked, Refusal> {
    let ToolCall { arguments, caller, approved_by, depth, former_step_ids, .. } = call;
    let Prepared { arguments, dropped } =
        tool.definition.accept(arguments, envelope.settings.limits.json).map_err(Refusal::Invalid)?;
    let intent = identity::intent(envelope, tool, caller, &arguments, depth, former_step_ids.is_some());
    responder.identify(&intent, dropped);
    // Before anything that answers from a record: a stored result must not outlive permission.
    authorize::check_rule(tool, &intent.caller, &arguments)?;
    let mut own = assess::own_guards(tool, &intent.caller, &arguments, approved_by);
    let user = responder.begin.as_ref().and_then(|begin| begin.user.clone());
    own.callers_user = user.filter(|_| approval::user_may_decide(envelope, &intent));
    Ok(Checked { intent, arguments, own, former_step_ids })
}

/// The limits that a call meets before its tool is even looked up.
pub(super) fn take_seat(envelope: &Envelope, call: &ToolCall) -> Result<Option<Seat>, Refusal> {
    // A call made inside a running one is a part of letting that one finish.
    if envelope.tasks.is_closed() && call.depth == 0 {
        return Err(Refusal::Stopping);
    }
    let caller = &call.caller;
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
    if call.depth > envelope.settings.limits.call_depth {
        return Err(Refusal::Full(LimitMet {
            limit: envelope.settings.limits.call_depth as u64,
            of: "tool calls inside one another",
            property: "camel.ai.max-call-depth",
            why: QuotaFull::ForAll,
        }));
    }
    // A call inside another one sits in that one's seat: its outer call may have written already.
    (call.depth == 0).then(|| envelope.seats.take(call)).transpose()
}

/// A call may go on only if no switch holds it and what it does can be recorded.
fn check_switch(envelope: &Envelope, tool: &Tool, principal: &str) -> Result<(), Refusal> {
    // The clock is read only if there is a switch.
    let holds = |switch: &Switch| switch.holds(&tool.subject, Some(principal), envelope.store.now());
    if let Some(switch) = envelope.switchboard.find(holds).into_iter().next() {
        return Err(Refusal::Disabled(switch.into()));
    }
    envelope.store.failure().map_or(Ok(()), |error| Err(error.into()))
}

fn has_guards_before_claim(tool: &Tool) -> bool {
    let guards = &tool.guards;
    guards.cache_ttl.is_some() || guards.rate_limit.is_some() || guards.breaker.is_some()
}

fn needs_claim(intent: &Intent, assessment: &Assessment) -> bool {
    let terms = &intent.terms;
    terms.writes
        || terms.elsewhere.is_some()
        || terms.repeats == Repeats::Remembered
        || terms.compensation.is_some()
        || assessment.own.vouched_by.is_some()
        || assessment.has_budgets()
}

fn cached(envelope: &Envelope, tool: &Tool, intent: &Intent) -> Result<Option<Answer>, Refusal> {
    let Some(answer) = envelope.cache.answer(tool, intent) else { return Ok(None) };
    check_switch(envelope, tool, &intent.caller.principal).map(|()| Some(answer))
}

/// `rateLimit`, and then the breaker.
async fn take_turn(
    envelope: &Envelope,
    tool: &Tool,
    intent: &Intent,
    goes_on: bool,
) -> Result<Pass, Refusal> {
    if let Some((calls, period)) = tool.guards.rate_limit.filter(|_| !goes_on) {
        let key = envelope.store.digests().key(&["rate", tool.name(), &intent.caller.principal]);
        let most = envelope.settings.limits.stored_calls;
        let scope = envelope.store.scope(Wants::default);
        match envelope
            .store
            .commit_in(scope, move |tx| rate_limit::take(tx, &key, calls, period, most))
            .await?
        {
            Rate::Taken => {}
            Rate::Wait(wait) => return Err(Refusal::RateLimited { calls, period, wait }),
            Rate::Full(limit) => return Err(Refusal::Full(limit)),
        }
    }
    tool.breaker.check().map_err(|open| Refusal::CircuitOpen { fallback: open.fallback })
}
