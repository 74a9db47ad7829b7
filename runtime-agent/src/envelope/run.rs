//! Runs a call under its timeout, and commits its ending before its caller hears of it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cameleer_control_proto::audit::Entry;
use tokio::time::Instant;

use super::admit::{Admission, Leave};
use super::answer::{Answer, Responder};
use super::ledger::Claim;
use super::noting::Noting;
use super::refusal::Refusal;
use super::work::Work;
use super::{Envelope, RETRY, approval, compensate, elsewhere, ending};
use crate::call::{Arguments, AsTask, ToolResult};
use crate::catalog::{CallContext, Cut, Run, Tool};
use crate::lifecycle::{Call, CallId, Ending, Intent, State, Time};
use crate::policy::{Note, Pass};
use crate::store::{StoreError, Tx, Wants};

pub(super) async fn admitted(envelope: &Arc<Envelope>, admission: Admission, mut responder: Responder) {
    match admission.into_leave() {
        Leave::Read { tool, intent, arguments, pass } => {
            let context = context(envelope, unclaimed(envelope, intent), &mut responder);
            if let AsTask::After(time) = responder.as_task {
                return Box::pin(read_or_store(envelope, &tool, arguments, context, pass, time, responder))
                    .await;
            }
            let attempt = Attempt::of_tool(envelope, &tool, arguments, context, pass);
            let answered = responder.answer(read(envelope, &tool, attempt).await);
            answered.await;
        }
        Leave::Claimed { claim, .. } if claim.call().intent.terms.elsewhere.is_some() => {
            Box::pin(responder.answer(elsewhere::lend(envelope, *claim))).await
        }
        Leave::Claimed { tool, claim, pass } => {
            Box::pin(claimed(envelope, tool, *claim, pass, responder)).await
        }
    }
}

/// A handler that has been started.
struct Attempt<'a> {
    work: Work<'a>,
    context: CallContext,
    noting: Option<Box<Noting>>,
    pass: Pass,
    started: Instant,
    time_left: Option<Duration>,
}

impl<'a> Attempt<'a> {
    fn of_tool(
        envelope: &'a Envelope,
        tool: &Tool,
        arguments: Arguments,
        context: CallContext,
        pass: Pass,
    ) -> Self {
        let noting = Noting::before(envelope, tool, &arguments);
        let started = Instant::now();
        let handler = Arc::clone(&tool.handler);
        let own = context.clone();
        let work = Work::start(&envelope.in_flight, &context, handler.never_blocks(), async move {
            handler.call(arguments, own).await
        });
        Self { work, noting, pass, started, time_left: context.run().intent.terms.timeout, context }
    }

    fn of_undo_step(
        envelope: &'a Arc<Envelope>,
        step: &Call,
        arguments: Arguments,
        context: CallContext,
    ) -> Self {
        let started = Instant::now();
        let undo = compensate::undo(Arc::clone(envelope), step.clone(), arguments, context.clone());
        let work = Work::start(&envelope.in_flight, &context, false, undo);
        Self {
            work,
            context,
            noting: None,
            pass: Pass::default(),
            started,
            time_left: step.intent.terms.timeout,
        }
    }

    /// Whether it still runs after `time`, and has not timed out by then.
    async fn outlasts(&mut self, time: Duration) -> bool {
        if self.time_left.is_some_and(|left| left <= time) {
            return false;
        }
        match self.work.end_within(Some(time), &self.context).await {
            Some(returned) => self.work = Work::Over(returned),
            None => self.time_left = self.time_left.map(|left| left - time),
        }
        !matches!(self.work, Work::Over(_))
    }
}

/// What a handler, an undo step or a notice knows of a stored call.
pub(super) fn of_stored(call: &Call, now: Time) -> Run {
    let lease = if let State::Running { lease, .. } = &call.state { Some(lease) } else { None };
    Run {
        intent: Arc::clone(&call.intent),
        effect_key: call.effect_key().into(),
        call: call.id.clone().into(),
        approved_by: call.consent().map(|consent| consent.vote.approver.clone()),
        since: lease.map_or(now, |lease| lease.since),
        holder: lease.map(|lease| Arc::clone(&lease.holder)),
        is_undo_step: call.undo.is_some(),
        client: None,
        trace: None,
    }
}

fn unclaimed(envelope: &Envelope, intent: Arc<Intent>) -> Run {
    Run {
        effect_key: OnceLock::new(),
        call: OnceLock::new(),
        intent,
        approved_by: None,
        since: envelope.store.now(),
        holder: None,
        is_undo_step: false,
        client: None,
        trace: None,
    }
}

fn context(envelope: &Arc<Envelope>, run: Run, responder: &mut Responder) -> CallContext {
    let trace = responder.span.as_ref().map(|span| span.context().clone().into());
    CallContext::new(
        envelope.clone(),
        Run { client: responder.client.take(), trace, ..run },
        responder.room.take(),
    )
}

/// Runs a call that changes nothing. At its timeout it is simply dropped.
async fn read(envelope: &Envelope, tool: &Tool, attempt: Attempt<'_>) -> Answer {
    let Attempt { mut work, context, noting, mut pass, started, time_left } = attempt;
    let intent = &context.run().intent;
    let mut ending = match work.end_within(time_left, &context).await {
        Some(returned) => ending::conclude(envelope, Some(tool), &context, returned, &mut pass).await,
        None => {
            context.cancel(Cut::Timeout);
            work.abort();
            pass.report(false);
            ending::timed_out(intent)
        }
    };
    drop(work);
    ending.duration = Some(started.elapsed());
    if let Some(noting) = noting
        && let Err(error) =
            Box::pin(noting.after(&context).keep(envelope, &intent.caller.principal, &ending.result)).await
    {
        return Refusal::Store(error).answer(tool.name());
    }
    envelope.cache.keep(tool, intent, &ending);
    let record = ending.entry(Entry::default());
    Answer::new(ToolResult { room: context.room(), ..Arc::unwrap_or_clone(ending.result) }, record)
}

/// A read that takes longer than `time` is stored after all, and its caller gets a task.
async fn read_or_store(
    envelope: &Arc<Envelope>,
    tool: &Tool,
    arguments: Arguments,
    context: CallContext,
    pass: Pass,
    time: Duration,
    mut responder: Responder,
) {
    let stored_arguments = serde_json::to_string(&arguments).expect("arguments have string keys");
    let intent = Arc::clone(&context.run().intent);
    responder.answers_to(&intent.caller);
    let mut attempt = Attempt::of_tool(envelope, tool, arguments, context, pass);
    if attempt.outlasts(time).await {
        let stored = envelope.claim_with(
            envelope.store.scope(Wants::default),
            intent.arguments_size,
            move |ledger, tx, token| ledger.store_read(tx, &intent, &stored_arguments, token),
        );
        if let Ok(Some(call)) = stored.await {
            attempt.context.run().call.get_or_init(|| call.id.clone());
            let mut caller = Asker { responder: Some(responder), call: &call.id };
            caller.give_task(envelope, &attempt.context).await;
            return see_through(envelope, Some(tool), &call, attempt, caller).await;
        }
    }
    responder.answer(read(envelope, tool, attempt).await).await;
}

/// Runs a claimed call, or an undo step.
async fn claimed(
    envelope: &Arc<Envelope>,
    tool: Option<Arc<Tool>>,
    claim: Claim,
    pass: Pass,
    mut responder: Responder,
) {
    let (call, arguments) = claim.into_parts();
    let arguments = Arc::unwrap_or_clone(arguments);
    let tool = tool.as_deref();
    let context = context(envelope, of_stored(&call, envelope.store.now()), &mut responder);
    let as_task = responder.as_task;
    let mut caller = Asker { responder: Some(responder), call: &call.id };
    if as_task == AsTask::After(Duration::ZERO) {
        caller.give_task(envelope, &context).await;
    }
    let mut attempt = match tool {
        Some(tool) => Attempt::of_tool(envelope, tool, arguments, context, pass),
        None => Attempt::of_undo_step(envelope, &call, arguments, context),
    };
    if let (AsTask::After(time), Some(_)) = (as_task, &caller.responder)
        && attempt.outlasts(time).await
    {
        caller.give_task(envelope, &attempt.context).await;
    }
    see_through(envelope, tool, &call, attempt, caller).await;
}

/// Waits for the ending of a stored call, and commits it.
///
/// At its timeout the caller is answered and the call is told to stop, but it keeps its claim until its
/// running step has ended: only then is it known what happened.
async fn see_through(
    envelope: &Arc<Envelope>,
    tool: Option<&Tool>,
    call: &Call,
    attempt: Attempt<'_>,
    mut caller: Asker<'_>,
) {
    let Attempt { mut work, context, noting, mut pass, started, time_left } = attempt;
    let in_time = work.end_within(time_left, &context).await;
    let is_late = in_time.is_none();
    let returned = match in_time {
        Some(returned) => returned,
        None => {
            context.cancel(Cut::Timeout);
            pass.report(false);
            let ending = Ending { duration: Some(started.elapsed()), ..ending::timed_out(&call.intent) };
            let record = ending.entry(call.attempt_entry());
            caller.answer(Answer::new(Arc::unwrap_or_clone(ending.result), record)).await;
            work.end_within(None, &context).await.flatten()
        }
    };
    drop(work);
    let mut ending = ending::conclude(envelope, tool, &context, returned, &mut pass).await;
    ending.duration = Some(started.elapsed());
    envelope.journal_result(tool, &call.intent, &mut ending);
    if is_late {
        ending.note.get_or_insert_with(|| "it ended after its timeout".into());
    } else {
        let record = ending.entry(Entry { decision: call.run_decision(), ..Entry::default() });
        envelope.stats.count(&call.intent.tool, &record);
    }

    let mut notes = Vec::new();
    if let Some(noting) = noting {
        notes = noting.after(&context).notes(envelope, &ending.result).await;
        notes = envelope.history.keep_new(&call.intent.caller.principal, notes).await;
    }
    let ending = Arc::new(ending);
    let answer = match finish(envelope, call, &ending, notes, &mut caller).await {
        None => unrecorded(call, "this process lost its claim"),
        Some(ended) => approval::parked(envelope, &ended).unwrap_or_else(|| {
            tool.iter().for_each(|tool| envelope.cache.keep(tool, &call.intent, &ending));
            Answer::already_recorded(ToolResult { room: context.room(), ..ToolResult::clone(&ending.result) })
                .of(ended)
        }),
    };
    caller.answer(answer).await;
}

/// Commits `ending` and `notes`, however long that takes. Nothing, if the attempt is no longer this process's.
async fn finish(
    envelope: &Envelope,
    call: &Call,
    ending: &Arc<Ending>,
    notes: Vec<Note>,
    caller: &mut Asker<'_>,
) -> Option<Call> {
    loop {
        let ledger = Arc::clone(&envelope.ledger);
        let history = Arc::clone(&envelope.history);
        let running = call.clone();
        let ended = Arc::clone(ending);
        let notes = notes.clone();
        let finish = move |tx: &mut Tx<'_>| {
            history.write(tx, &running.intent.caller.principal, &notes)?;
            ledger.finish(tx, &running, &ended)
        };
        let scope = envelope.store.scope(|| envelope.ledger.wants(call, None));
        match envelope.store.sync_in(scope, ending.result.text.len(), finish).await {
            Ok(finished) => return finished,
            Err(StoreError::Closed) => return None,
            Err(error) => {
                caller
                    .answer(unrecorded(call, &format!("it ran, but the store cannot be written ({error})")))
                    .await;
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

/// Whoever waits for a claimed call. They are answered once.
struct Asker<'a> {
    responder: Option<Responder>,
    call: &'a CallId,
}

impl Asker<'_> {
    /// Answers with a task. If the store takes none, the caller goes on waiting.
    async fn give_task(&mut self, envelope: &Envelope, context: &CallContext) {
        let conversation = self.responder.as_ref().and_then(Responder::conversation);
        let Some(task) = envelope.open_task(self.call, conversation).await else { return };
        context.run().client.iter().for_each(|client| client.follow_as_task());
        self.answer(Answer::already_recorded(ToolResult {
            task: Some(task),
            ..approval::running(context.tool())
        }))
        .await;
    }

    async fn answer(&mut self, mut answer: Answer) {
        if let Some(responder) = self.responder.take() {
            answer.result.call.get_or_insert_with(|| self.call.to_string());
            responder.answer(answer).await;
        }
    }
}

fn unrecorded(call: &Call, why: &str) -> Answer {
    let text = format!(
        "The outcome of this call of {} is unknown: {why}. Repeat it later to learn more.",
        call.intent.tool
    );
    Answer::already_recorded(ToolResult::unknown(text))
}
