//! What a repeat is told.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry};

use super::admit::Checked;
use super::answer::{Answer, Responder};
use super::backoff::Backoff;
use super::ledger::{Arrival, Earlier};
use super::refusal::Refusal;
use super::{Envelope, admit, approval, authorize, ending, identity};
use crate::call::{AsTask, ToolCall, ToolResult};
use crate::lifecycle::{Call, CallKey, Ended, HeardBy, Intent, Kept, Recorded, State};

/// That an answer was written is noted just after, and a caller may be quicker than that.
const NOTING_AN_ANSWER: Duration = Duration::from_millis(25);

/// A call that may be one that is stored.
pub(super) struct Repeat {
    backoff: Backoff,
    has_let_answers_be_noted: bool,
    /// Set if it gets a task on a call that still runs: with its conversation.
    as_task: Option<Option<String>>,
    key: Option<CallKey>,
}

/// What is known of an earlier call.
#[derive(Debug)]
pub enum Recalled {
    /// What a repeat of it is answered.
    Result(Box<ToolResult>),
    /// It has paused, and goes on when it is made again.
    GoesOn,
    /// It was never stored, is forgotten, or may not be read.
    Nothing,
}

pub(super) enum Looked {
    Answer(Box<Answer>),
    /// It has been approved, and goes on when it is made again.
    GoesOn,
    Nothing,
}

impl Repeat {
    pub(super) fn new(intent: &Intent, responder: &Responder) -> Self {
        let (patience, as_task) = match responder.as_task {
            AsTask::After(time) => (Some(time), Some(responder.conversation())),
            AsTask::Never | AsTask::Resumed => (intent.terms.timeout, None),
        };
        let patience = responder.begin.as_ref().map(|begin| begin.patience).or(patience);
        Self {
            backoff: Backoff::new(patience),
            has_let_answers_be_noted: false,
            as_task,
            key: intent.key.clone(),
        }
    }

    /// Answers from `call`, after waiting for it if it runs. Nothing, if the store must be asked again: a call that fails
    /// leaves its place to the repeat.
    pub(super) async fn answer(
        &mut self,
        envelope: &Envelope,
        mut call: Call,
    ) -> Result<Option<Answer>, Refusal> {
        let is_unheard = matches!(&call.state, State::Ended(ended) if ended.heard_by < HeardBy::Another);
        if is_unheard
            && depends_on_answer(&call)
            && !std::mem::replace(&mut self.has_let_answers_be_noted, true)
        {
            tokio::time::sleep(NOTING_AN_ANSWER).await;
            return Ok(None);
        }
        let has_joined = matches!(call.state, State::Running { .. });
        while matches!(call.state, State::Running { .. }) && self.backoff.pause(&envelope.store).await {
            let id = call.id;
            let Some(later) = envelope.store.read(move |tx| tx.call(&id)).await? else { return Ok(None) };
            call = later;
        }

        let is_twin = call.intent.terms.elsewhere.is_some() && call.intent.key != self.key;
        if is_twin && has_joined && !call.is_open() {
            return Ok(None);
        }

        let mut task = None;
        if let (State::Running { .. }, Some(conversation)) = (&call.state, &self.as_task) {
            task = envelope.open_task(&call.id, conversation.clone()).await;
        }

        let tool = &call.intent.tool;
        let record = |decision| Entry { duplicate: true, ..call.entry(decision) };
        let (result, record) = match &call.state {
            State::Running { .. } => {
                let text = format!(
                    "The same call of {tool} is still running, so it was not started again. Repeat it later to learn the outcome."
                );
                let note = Some("the first call is still running".into());
                (
                    ToolResult { task, is_running: true, ..ToolResult::unknown(text) },
                    Entry { note, ..record(Decision::Allowed) },
                )
            }
            State::Waiting(request) => (
                approval::waiting(envelope, &call, request, true),
                Entry { handle: Some(request.handle.clone()), ..record(Decision::ApprovalRequired) },
            ),
            State::Ended(Ended { recorded: Recorded::Denial { handle, vote, was_unknown }, .. }) => (
                approval::denied(tool, vote, *was_unknown),
                Entry { handle: Some(handle.clone()), ..record(Decision::Rejected) },
            ),
            State::Ended(Ended { recorded: Recorded::Result(result), .. }) => {
                let result_digest = Some(ending::result_digest(envelope.store.digests(), result));
                (ToolResult::clone(result), Entry { result_digest, ..record(Decision::Allowed) })
            }
            _ => return Ok(None),
        };
        let is_second_answer = call.intent.key.is_none() && (has_joined || !is_unheard);
        let result =
            ToolResult { duplicate: true, is_second_answer, call: Some(call.id.to_string()), ..result };
        // Once a call that is remembered has been answered, only those who waited for it are new to it.
        let is_old_news = matches!(&call.state, State::Ended(Ended { kept: Kept::ForWindow, .. }))
            && !is_unheard
            && !has_joined;
        let answer = Answer::new(result, record);
        Ok(Some(if is_old_news { answer } else { answer.of(call) }))
    }
}

/// Whether `call` has ended, and it matters to later calls who has heard that.
pub(super) fn depends_on_answer(call: &Call) -> bool {
    let is_found_by_arguments = call.intent.key.is_none() || call.intent.terms.elsewhere.is_some();
    matches!(&call.state, State::Ended(ended) if is_found_by_arguments || ended.kept != Kept::ForWindow)
}

/// Looks for the call that `arrival` repeats, without ever starting it.
pub(super) async fn look(
    envelope: &Envelope,
    arrival: &Arc<Arrival>,
    responder: &Responder,
) -> Result<Looked, Refusal> {
    let mut repeat = Repeat::new(&arrival.intent, responder);
    loop {
        let (ledger, arrival) = (Arc::clone(&envelope.ledger), Arc::clone(arrival));
        let scope = envelope.store.scope(|| arrival.wants());
        let call = match envelope.store.commit_in(scope, move |tx| ledger.find(tx, &arrival)).await? {
            Earlier::Same(call) => call,
            Earlier::Conflict => return Err(Refusal::KeyReused),
            Earlier::Paused(call) if matches!(call.state, State::Paused { consent: Some(_), .. }) => {
                return Ok(Looked::GoesOn);
            }
            Earlier::Paused(_) | Earlier::Stale(..) | Earlier::Nothing => return Ok(Looked::Nothing),
        };
        if let Some(answer) = repeat.answer(envelope, *call).await? {
            return Ok(Looked::Answer(answer.into()));
        }
    }
}

impl Envelope {
    pub(crate) async fn recall(self: &Arc<Self>, call: ToolCall) -> Recalled {
        self.try_recall(call).await.unwrap_or(Recalled::Nothing)
    }

    async fn try_recall(self: &Arc<Self>, call: ToolCall) -> Result<Recalled, Refusal> {
        let tool = self.catalog.tool(&call.tool).ok_or(Refusal::UnknownTool)?;
        authorize::check_caller(&self.catalog, &tool, &call).await?;
        let (mut responder, result) = Responder::new(self, &call);
        let Checked { intent, arguments, former_step_ids, .. } =
            admit::check_arguments(self, &tool, call, &mut responder)?;
        responder.answers_to(&intent.caller);
        let arrival = identity::arrival(self, &tool, intent.into(), arguments, former_step_ids);
        match look(self, &arrival.into(), &responder).await? {
            Looked::Answer(answer) => responder.answer(*answer).await,
            Looked::GoesOn => return Ok(Recalled::GoesOn),
            Looked::Nothing => return Ok(Recalled::Nothing),
        }
        Ok(result.receive().await.map_or(Recalled::Nothing, |result| Recalled::Result(result.into())))
    }
}
