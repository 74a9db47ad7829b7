//! The one way to answer a caller: after its record has been committed.

use std::sync::Arc;

use cameleer_control_proto::audit::Entry;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::oneshot;

use super::refusal::Refusal;
use super::{Envelope, repeat};
use crate::call::{AsTask, Begin, Caller, ToolCall, ToolResult};
use crate::catalog::Tool;
use crate::client::ClientLink;
use crate::lifecycle::{Audience, Call, Citation, Intent, State};
use crate::limits::Room;
use crate::receipt::{Receipt, Session};
use crate::trace::Span;

/// A result, and what the chain must say about it.
pub(super) struct Answer {
    pub(super) result: ToolResult,
    /// What was decided. Nothing, if the store wrote the record together with a change of state.
    pub(super) record: Option<Entry>,
    /// The call whose ending this is, if that must learn who has it.
    ended: Option<Box<Call>>,
}

impl Answer {
    pub(super) fn new(result: ToolResult, record: Entry) -> Self {
        Self { result, record: Some(record), ended: None }
    }

    pub(super) fn already_recorded(result: ToolResult) -> Self {
        Self { result, record: None, ended: None }
    }

    /// Says that this is what `call` has recorded.
    pub(super) fn of(self, call: Call) -> Self {
        Self { ended: repeat::depends_on_answer(&call).then(|| call.into()), ..self }
    }
}

pub(super) struct Responder {
    envelope: Arc<Envelope>,
    /// Which call this is.
    subject: Box<Entry>,
    /// Its arguments as they were sent, until they have passed their check.
    sent: Option<Box<RawValue>>,
    is_audited: bool,
    is_published: bool,
    /// The undeclared arguments that the call runs without.
    dropped: Vec<String>,
    /// Nothing, if the answer goes to an operator and not to a caller.
    audience: Option<Audience>,
    session: Option<Session>,
    /// The caller's client, for the tool to talk to.
    pub(super) client: Option<Arc<ClientLink>>,
    pub(super) as_task: AsTask,
    pub(super) goes_on: bool,
    pub(super) begin: Option<Arc<Begin>>,
    /// That of the call that this one is inside.
    pub(super) room: Option<Room>,
    pub(super) span: Option<Span>,
    reply: oneshot::Sender<ToolResult>,
}

/// The other end of a [`Responder`].
pub(super) struct Awaited {
    result: oneshot::Receiver<ToolResult>,
    confirms: bool,
}

impl Awaited {
    /// Nothing, if the call was cut short.
    pub(super) async fn receive(self) -> Option<ToolResult> {
        let mut result = self.result.await.ok()?;
        if !self.confirms {
            std::mem::take(&mut result.receipt).confirm();
            result.room = Room::default();
        }
        Some(result)
    }
}

impl Responder {
    pub(super) fn new(envelope: &Arc<Envelope>, call: &ToolCall) -> (Self, Awaited) {
        let tool = envelope.catalog.tool(&call.tool);
        let tool_is_audited = tool.as_ref().is_none_or(|tool| tool.guards.audit);
        let (reply, result) = oneshot::channel();
        let responder = Self {
            envelope: Arc::clone(envelope),
            subject: call.caller.entry(&call.tool).into(),
            is_audited: (envelope.settings.audits && tool_is_audited) || call.caller.operator.is_some(),
            sent: None,
            is_published: tool.is_some(),
            dropped: Vec::new(),
            audience: None,
            session: call.session.clone(),
            client: call.client.clone(),
            as_task: call.as_task,
            goes_on: call.goes_on,
            begin: call.begin.clone(),
            room: call.room.clone(),
            span: call.span.clone(),
            reply,
        };
        (responder, Awaited { result, confirms: call.confirms })
    }

    /// For whoever waits for a run that a decision has set off: an operator, or else the caller who makes `asker`.
    pub(super) fn for_decision(envelope: &Arc<Envelope>, asker: Option<&ToolCall>) -> (Self, Awaited) {
        let (mut responder, awaited) = Self::new(envelope, asker.unwrap_or(&ToolCall::new("", Value::Null)));
        asker.iter().for_each(|asker| responder.answers_to(&asker.caller));
        (Self { is_audited: true, is_published: true, ..responder }, awaited)
    }

    /// Says which attempt that decision has set off.
    pub(super) fn about(self, call: &Call) -> Self {
        let span = self.envelope.trace_run(&call.intent.tool, &call.intent.caller);
        Self { subject: call.attempt_entry().into(), span, ..self }
    }

    /// Keeps them for the journal, in case the call is refused before they have been checked, or for what they are.
    pub(super) fn note_sent(&mut self, tool: &Tool, arguments: &Value) {
        self.sent = self.envelope.keeps_journal(tool).then(|| to_raw_value(arguments).ok()).flatten();
    }

    pub(super) fn identify(&mut self, intent: &Intent, dropped: Vec<String>) {
        self.sent = None;
        self.subject.journal.clone_from(&intent.journal);
        self.subject.arguments_digest = Some(intent.arguments_digest.clone());
        self.dropped = dropped;
    }

    /// Says what the policy has said of the call.
    pub(super) fn cite(&mut self, citation: Option<&Citation>) {
        if citation.is_some() {
            *self.subject = Citation::sign(citation, std::mem::take(&mut self.subject));
        }
    }

    /// The tool and the principal.
    pub(super) fn parties(&self) -> (&str, &str) {
        (
            self.subject.tool.as_deref().unwrap_or_default(),
            self.subject.principal.as_deref().unwrap_or_default(),
        )
    }

    /// Lets a stored call learn that `caller` has its answer.
    pub(super) fn answers_to(&mut self, caller: &Caller) {
        self.audience = Some(Audience::of(caller));
    }

    /// The conversation that the caller has named.
    pub(super) fn conversation(&self) -> Option<String> {
        if let Some(Audience::Conversation(named)) = &self.audience { Some(named.clone()) } else { None }
    }

    pub(super) async fn refuse(mut self, refusal: Refusal) {
        let (tool, principal) = self.parties();
        if let Some((sent, tool)) = self.sent.as_ref().zip(self.envelope.catalog.tool(tool))
            && let Some(Value::Object(arguments)) = self.envelope.settings.limits.json.parse(sent.get())
        {
            let caller = Caller { principal: principal.into(), ..Caller::default() };
            self.subject.journal = self.envelope.journal_entry(&tool, &caller, &arguments);
        }
        let answer = refusal.answer(self.subject.tool.as_deref().unwrap_or_default());
        self.answer(answer).await;
    }

    /// Counts the call in the metrics, whether or not it is audited.
    pub(super) fn count(&self, record: &Entry) {
        let tool = self.subject.tool.as_deref().filter(|_| self.is_published);
        self.envelope.stats.count(tool.unwrap_or_default(), record);
    }

    /// Records, and then answers.
    pub(super) fn answer(self, answer: Answer) -> impl Future<Output = ()> {
        let Answer { mut result, record, ended } = answer;
        record.iter().for_each(|record| self.count(record));
        let Self { envelope, mut subject, is_audited, reply, dropped, audience, session, span, .. } = self;
        span.iter().for_each(|span| envelope.show_arguments(span, subject.journal.as_deref()));
        result.dropped_arguments = dropped;
        if let Some((call, audience)) = ended.zip(audience) {
            result.receipt = receipt(&envelope, *call, audience, session);
        }
        let recording = record.filter(|_| is_audited).map(|mut record| {
            // The record of a stored call cites what that was decided under.
            if record.call.is_none() {
                record.policy = subject.policy.take();
                record.rule = subject.rule.take();
                record.watched = subject.watched.take();
            }
            record.tool = subject.tool.take();
            record.principal = subject.principal.take();
            record.call_id = subject.call_id.take();
            record.conversation_id = subject.conversation_id.take();
            record.arguments_digest = subject.arguments_digest.take();
            record.operator = subject.operator.take();
            record.trace_id = subject.trace_id.take();
            record.journal = subject.journal.take();
            (envelope.chain.append(&record), record.tool.unwrap_or_default())
        });
        async move {
            // A refusal stands even if it cannot be recorded. A result does not leave without its record.
            if let Some((committed, tool)) = recording
                && let Err(error) = committed.await
                && !result.is_error()
            {
                result = Refusal::Store(error).answer(&tool).result;
            }
            span.into_iter().for_each(|span| span.conclude(&result));
            // A caller who has gone drops the receipt.
            let _ = reply.send(result);
        }
    }
}

/// None of this is synced or waited for. If it is lost, the call counts as unanswered, and one more repeat finds it.
fn receipt(envelope: &Arc<Envelope>, call: Call, to: Audience, session: Option<Session>) -> Receipt {
    let envelope = Arc::clone(envelope);
    // The result is not needed again, and may be large.
    let seen = Arc::new(Call { state: State::Forgotten, ..call });
    Receipt::new(move || {
        let session = session.filter(|_| matches!(to, Audience::Session(_)));
        let note_answer = |is_lone_session| {
            let (ledger, seen) = (Arc::clone(&envelope.ledger), Arc::clone(&seen));
            let scope = envelope.store.scope(|| ledger.wants(&seen, Some(&to)));
            drop(
                envelope
                    .store
                    .commit_in(scope, move |tx| ledger.answered(tx, &seen, to.clone(), is_lone_session)),
            );
        };
        let Some(session) = session else { return note_answer(false) };
        let (envelope, seen) = (Arc::clone(&envelope), Arc::clone(&seen));
        session.answered(note_answer, move |change| {
            let ledger = Arc::clone(&envelope.ledger);
            let scope = envelope.store.scope(|| ledger.wants(&seen, Some(&Audience::AnySession)));
            drop(envelope.store.commit_in(scope, move |tx| ledger.session_changed(tx, &seen, change)));
        });
    })
}
