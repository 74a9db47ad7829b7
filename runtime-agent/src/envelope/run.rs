//! Runs a call under its timeout, and commits its ending before its caller hears of it.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::Entry;
use tokio::time::Instant;

use super::answer::{Answer, Responder};
use super::work::Work;
use super::{approval, compensate, ending};
use crate::call::ToolResult;
use crate::catalog::{CallContext, Cut, Tool};
use crate::client::Line;
use crate::host::AiRegistry;
use crate::policy::Pass;
use crate::store::{Claim, Ending, Finished, Intent, Keys, StoreError};

/// How long to wait before trying again to record an ending.
const RETRY: Duration = Duration::from_millis(250);

/// Runs a call that changes nothing. At its timeout it is simply dropped.
pub(super) async fn read(
    registry: &AiRegistry,
    tool: &Tool,
    intent: Arc<Intent>,
    mut pass: Pass,
    line: Option<Arc<Line>>,
) -> Answer {
    let (context, started) =
        (CallContext::new(registry.clone(), Arc::clone(&intent), None, line), Instant::now());
    let mut work = start(registry, tool, &context);
    let mut ending = match work.end_within(intent.terms.timeout, &context).await {
        Some(joined) => ending::conclude(registry, Some(tool), &intent, &context, joined, &mut pass).await,
        None => {
            context.cancel(Cut::Timeout);
            work.abort();
            pass.report(false);
            ending::timed_out(&intent)
        }
    };
    drop(work);
    ending.duration = Some(started.elapsed());
    registry.0.cache.keep(tool, &intent, &ending);
    let record = ending.entry(Entry::default());
    Answer::new(ending.result, record)
}

/// Runs a claimed call, or an undo step, whose tool may be gone by now.
///
/// At its timeout the caller is answered and the call is told to stop, but it keeps its claim until its
/// running step has ended: only then is it known what happened.
pub(super) async fn claimed(
    registry: &AiRegistry,
    tool: Option<Arc<Tool>>,
    claim: Claim,
    mut pass: Pass,
    responder: Responder,
) {
    let (intent, tool, started) = (&claim.intent, tool.as_deref(), Instant::now());

    let context =
        CallContext::new(registry.clone(), Arc::clone(intent), Some(&claim), responder.line.clone());
    let mut work = match tool.filter(|_| intent.undoes.is_none()) {
        Some(tool) => start(registry, tool, &context),
        None => Work::start(
            registry,
            &context,
            false,
            compensate::undo(registry.clone(), claim.clone(), context.clone()),
        ),
    };

    let mut responder = Some(responder);
    let joined = match work.end_within(intent.terms.timeout, &context).await {
        Some(joined) => joined,
        None => {
            context.cancel(Cut::Timeout);
            pass.report(false);
            let ending = Ending { duration: Some(started.elapsed()), ..ending::timed_out(intent) };
            let record = ending.entry(claim.entry());
            if intent.terms.keys == Keys::WhileParked && intent.terms.writes {
                // If this fails, so does every repeat: the store cannot be written.
                let _ = registry.0.store.outlast(&claim).await;
            }
            answer(&mut responder, Answer::new(ending.result, record)).await;
            work.end_within(None, &context).await.flatten()
        }
    };
    drop(work);
    let mut ending = ending::conclude(registry, tool, intent, &context, joined, &mut pass).await;
    ending.duration = Some(started.elapsed());
    ending.is_late = responder.is_none();
    if ending.is_late {
        ending.note.get_or_insert_with(|| "it ended after its timeout".into());
    }
    responder.iter().for_each(|responder| {
        responder.count(&ending.entry(Entry { decision: claim.decision(), ..Entry::default() }))
    });
    let ending = Arc::new(ending);

    let finished = loop {
        match registry.0.store.finish(claim.clone(), Arc::clone(&ending)).await {
            Ok(finished) => break finished,
            Err(StoreError::Closed) => break Finished::Lost,
            Err(error) => {
                let why = format!("it ran, but the store cannot be written ({error})");
                answer(&mut responder, unrecorded(intent, &why)).await;
                tokio::time::sleep(RETRY).await;
            }
        }
    };
    match finished {
        Finished::Recorded => {
            if let Some(tool) = tool.filter(|_| intent.undoes.is_none()) {
                registry.0.cache.keep(tool, intent, &ending);
            }
            let was_heard =
                answer(&mut responder, Answer::already_recorded(Arc::unwrap_or_clone(ending).result)).await;
            // After an approval it is the operator who has heard, and not yet the caller.
            if was_heard && claim.caller_is_there() {
                registry.0.store.collected(&claim);
            }
        }
        Finished::Parked(parked) => {
            answer(&mut responder, approval::parked(registry, intent, &parked)).await;
        }
        Finished::Lost => {
            answer(&mut responder, unrecorded(intent, "this process lost its claim")).await;
        }
    }
}

fn start<'a>(registry: &'a AiRegistry, tool: &Tool, context: &CallContext) -> Work<'a> {
    let (handler, own) = (Arc::clone(&tool.handler), context.clone());
    Work::start(registry, context, handler.never_blocks(), async move {
        handler.call(own.intent().arguments.clone(), own).await
    })
}

/// Answers the caller, unless that has been done.
async fn answer(responder: &mut Option<Responder>, answer: Answer) -> bool {
    match responder.take() {
        Some(responder) => responder.answer(answer).await,
        None => false,
    }
}

fn unrecorded(intent: &Intent, why: &str) -> Answer {
    let text = format!(
        "The outcome of this call of {} is unknown: {why}. Repeat it later to learn more.",
        intent.tool
    );
    Answer::already_recorded(ToolResult::error(text))
}
