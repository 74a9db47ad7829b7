//! Calls that their callers run: a function in a Python agent, or a coding agent's shell.
//!
//! Such a call is admitted like any other. In place of a run, its caller gets a lease, which it renews, and then reports
//! the ending. The lease is in the store, so any process can take those.

use std::sync::Arc;

use cameleer_control_proto::audit::{Entry, Outcome};
use cameleer_control_proto::hook::Reported;
use cameleer_control_proto::reply::Status;
use cameleer_control_proto::text;
use serde_json::Value;

use super::answer::{Answer, Responder};
use super::ledger::Claim;
use super::noting::Noting;
use super::refusal::Refusal;
use super::{Envelope, Hold, approval, ending};
use crate::call::{Arguments, Begin, Caller, Leased, ToolCall, ToolResult};
use crate::catalog::{Tool, Undeclared};
use crate::digest;
use crate::lifecycle::{CALLER, Call, CallId, Ended, Ending, EndingKind, State};
use crate::policy::Redaction;
use crate::store::{StoreError, Tx};

/// The most of a failure's words that is kept.
const LONGEST_FAILURE: usize = 2000;

/// How a call has ended, as its caller tells it.
#[derive(Debug)]
pub struct Report {
    /// What became of it.
    pub outcome: Reported,
    /// Its result, or what went wrong. Nothing, if that could not be sent.
    pub result: Option<Value>,
}

/// Why a lease was not renewed, or a report not taken.
#[derive(Debug, thiserror::Error)]
pub enum Lapse {
    /// It is made up, or another principal's.
    #[error("this caller has no such lease")]
    NoSuchLease,
    /// Its attempt is over.
    #[error("this lease has ended")]
    Ended,
    /// It may be tried again.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Nobody may pass off a result as that of a tool of ours, and we have no code for one of theirs.
pub(super) fn check_place(tool: &Tool, call: &ToolCall) -> Result<(), Refusal> {
    let name = tool.name();
    let problem = match (tool.elsewhere, &call.begin) {
        (None, Some(_)) => "runs in the integration, so its caller cannot run it",
        (Some(_), None) => "runs in the program that has declared it, and cannot be called from here",
        (Some(it), _) if it.may_go_unreported != call.caller.workplace.is_some() => "is a coding agent's own",
        _ => return Ok(()),
    };
    Err(Refusal::Invalid(format!("Tool {name} {problem}.")))
}

/// The answer for a caller that has a claim. Its record comes with its ending.
pub(super) fn lend(envelope: &Envelope, claim: Claim) -> Answer {
    let (call, arguments) = claim.into_parts();
    let leased = Leased {
        lease: envelope.lease(&call.id, call.attempt, &call.intent.caller.principal),
        lasts: call.intent.terms.elsewhere.map(|elsewhere| elsewhere.lease).unwrap_or_default(),
        arguments: Arc::unwrap_or_clone(arguments),
        question: call.consent().and_then(|consent| consent.question.clone()),
    };
    let result = ToolResult::new(Status::Completed, "Its caller may run it.");
    Answer::already_recorded(ToolResult { leased: Some(leased.into()), ..result })
}

pub(super) fn need_not_wait() -> Answer {
    Answer::already_recorded(ToolResult::error("This call need not wait. It has not begun."))
}

impl Envelope {
    pub(crate) async fn begin(self: &Arc<Self>, mut call: ToolCall, mut begin: Begin) -> ToolResult {
        let declared = self.catalog.declare(&call.tool, begin.definition.take(), &call.caller).await;
        let hold = Hold { patience: begin.patience, places: begin.places.take() };
        let only_asks = begin.only_asks;
        call.begin = Some(begin.into());
        if let Err(undeclared) = declared {
            let (responder, awaited) = Responder::new(self, &call);
            let refusal = match undeclared {
                Undeclared::Refused(why) => Refusal::Invalid(why),
                Undeclared::Full(limit) => Refusal::Full(limit),
                Undeclared::Store(error) => Refusal::Store(error),
            };
            responder.refuse(refusal).await;
            return awaited.receive().await.expect("it has been answered");
        }
        if only_asks {
            let answer = self.call(call.confirming().going_on().into()).await;
            // Whatever an earlier call has to say is said when this one begins.
            return ToolResult { receipt: Default::default(), ..answer };
        }
        if hold.patience.is_zero() {
            return self.call(call.into()).await;
        }
        let answer = self.call(call.clone().into()).await;
        self.hold(call, answer, hold).await
    }

    /// It says whether the call should stop: an operator has cancelled it, or its time is up.
    pub(crate) async fn renew(&self, lease: &str, principal: &str) -> Result<bool, Lapse> {
        let (id, attempt) = self.open_lease(lease, principal)?;
        let ledger = Arc::clone(&self.ledger);
        let scope = self.store.scope(Default::default);
        let renewed = self.store.commit_in(scope, move |tx| ledger.renew(tx, &id, attempt)).await?;
        let Some(Call { intent, state: State::Running { lease, .. }, .. }) = renewed else {
            return Err(Lapse::Ended);
        };
        let is_late = intent.terms.timeout.is_some_and(|timeout| lease.since + timeout <= self.store.now());
        Ok(is_late || self.is_held_by(&self.switchboard.find(|switch| switch.cancels), &intent))
    }

    /// A second report changes nothing, and is told what the first has recorded.
    pub(crate) async fn finish(
        &self,
        lease: &str,
        principal: &str,
        report: Report,
    ) -> Result<ToolResult, Lapse> {
        let (id, attempt) = self.open_lease(lease, principal)?;
        let look = || {
            let id = id.clone();
            self.store.read(move |tx| Ok(tx.call(&id)?.filter(|call| call.attempt == attempt)))
        };
        let mut call = look().await?.ok_or(Lapse::Ended)?;
        if call.takes_report() {
            if let Some(result) = self.take_report(call, report).await? {
                return Ok(result);
            }
            call = look().await?.ok_or(Lapse::Ended)?;
        }
        match &call.state {
            State::Waiting(request) => Ok(approval::waiting(self, &call, request, true)),
            State::Ended(Ended { recorded, .. }) => {
                Ok(ToolResult { duplicate: true, ..approval::recorded(&call.intent.tool, recorded) })
            }
            _ => Err(Lapse::Ended),
        }
    }

    /// For a hook, which keeps no lease between its runs. Of several calls that fit, the newest is meant.
    pub(crate) async fn finish_for_hook(&self, made: &ToolCall, report: Report) -> Result<(), StoreError> {
        let digest = made.arguments.as_object().map(|arguments| self.store.digests().arguments(arguments));
        let is_meant = |call: &Call| {
            let is_same = match &made.caller.call_id {
                Some(_) => call.intent.caller.call_id == made.caller.call_id,
                None => Some(&call.intent.arguments_digest) == digest.as_ref(),
            };
            is_same && call.intent.tool == made.tool
        };
        let open = self.open_calls_of_hook(&made.caller).await?;
        match open.into_iter().filter(is_meant).max_by_key(|call| call.id.row) {
            Some(call) => self.take_report(call, report).await.map(drop),
            None => Ok(()),
        }
    }

    /// Ends the calls of a conversation that has gone on without a word of them.
    pub(crate) async fn close_unreported(&self, caller: &Caller) -> Result<(), StoreError> {
        for call in self.open_calls_of_hook(caller).await? {
            let ledger = Arc::clone(&self.ledger);
            let scope = self.store.scope(|| ledger.wants(&call, None));
            self.store.commit_in(scope, move |tx| ledger.finish(tx, &call, &Ending::unreported())).await?;
        }
        Ok(())
    }

    async fn open_calls_of_hook(&self, caller: &Caller) -> Result<Vec<Call>, StoreError> {
        let mut calls = self.store.read(|tx| tx.calls_held_by(CALLER)).await?;
        calls.retain(|call| {
            let maker = &call.intent.caller;
            maker.workplace.is_some() && maker.conversation == caller.conversation
        });
        Ok(calls)
    }

    /// Nothing, if the report does not apply.
    async fn take_report(&self, call: Call, report: Report) -> Result<Option<ToolResult>, StoreError> {
        let tool = self.catalog.tool(&call.intent.tool);
        let is_unread = report.result.is_none();
        let (mut ending, answer) = self.judge(tool.as_deref(), &call, report).await;
        self.journal_result(tool.as_deref(), &call.intent, &mut ending);
        let mut notes = Vec::new();
        let owner = call.intent.caller.history_owner().into_owned();
        if let Some(noting) = self.noting(tool.as_deref(), &call).await? {
            let noting = if is_unread { noting.unread() } else { noting };
            notes = self.history.keep_new(&owner, noting.notes(self, &answer).await).await;
        }

        let ending = Arc::new(ending);
        let (ledger, history) = (Arc::clone(&self.ledger), Arc::clone(&self.history));
        let (running, ended) = (call.clone(), Arc::clone(&ending));
        let report = move |tx: &mut Tx<'_>| {
            history.write(tx, &owner, &notes)?;
            ledger.report(tx, &running, &ended)
        };
        let scope = self.store.scope(|| self.ledger.wants(&call, None));
        let Some(ended) = self.store.sync_in(scope, ending.result.text.len(), report).await? else {
            return Ok(None);
        };

        let record = ending.entry(Entry { decision: call.run_decision(), ..Entry::default() });
        self.stats.count(&call.intent.tool, &record);
        if let Some(tool) = &tool {
            tool.breaker.force().report(ending.outcome == Outcome::Completed);
            self.cache.keep(tool, &call.intent, &ending);
        }
        drop(ending);
        Ok(Some(approval::parked(self, &ended).map_or_else(|| Arc::unwrap_or_clone(answer), |it| it.result)))
    }

    async fn noting(&self, tool: Option<&Tool>, call: &Call) -> Result<Option<Box<Noting>>, StoreError> {
        let Some(tool) = tool.filter(|tool| Noting::of(self, tool).is_some()) else { return Ok(None) };
        let id = call.id.clone();
        let read = move |tx: &mut Tx<'_>| match tx.call(&id)?.filter(Call::takes_report) {
            Some(_) => Ok(Some(serde_json::from_str::<Arguments>(&tx.arguments(id.row)?)?)),
            None => Ok(None),
        };
        Ok(self.store.read(read).await?.and_then(|arguments| Noting::before(self, tool, &arguments)))
    }

    /// The ending, and what the caller is to go on with. That is its result, unless the result is too large to keep.
    async fn judge(&self, tool: Option<&Tool>, call: &Call, report: Report) -> (Ending, Arc<ToolResult>) {
        let limits = &self.settings.limits;
        let name = &call.intent.tool;
        let none = Redaction::default();
        let redaction = tool.map_or(&none, |tool| &tool.guards.redaction);
        let lost = || ToolResult {
            is_lost: true,
            ..ToolResult::new(
                Status::Completed,
                format!("This call of {name} was done. Its result was not kept."),
            )
        };
        let reported = report.result.map_or_else(lost, result_of);
        let unredacted = call.intent.terms.compensation.as_ref().map(|_| reported.text.clone());
        let (result, redacted) = redaction.result(reported, limits.json).await;

        let words = if result.is_lost {
            "it gave no reason".into()
        } else {
            text::cut(&result.text, LONGEST_FAILURE)
        };
        let failure = || ToolResult::error(format!("Tool {name} failed: {words}"));
        let mut ending = match report.outcome {
            Reported::Completed => {
                let is_too_deep = result.structured.iter().any(|tree| limits.json.check(tree, 0).is_err());
                let kept =
                    if is_too_deep || result.bytes() > limits.result_size { lost() } else { result.clone() };
                let digest = ending::result_digest(self.store.digests(), &result);
                Ending {
                    result_digest: Some(digest),
                    unredacted,
                    ..Ending::new(EndingKind::Done, Outcome::Completed, kept)
                }
            }
            // A command that fails may have done much.
            Reported::Error if call.intent.terms.may_go_unreported() => {
                Ending::new(EndingKind::Done, Outcome::Error, failure())
            }
            Reported::Unknown if call.intent.terms.writes => {
                let kind = EndingKind::Unknown { cause: format!("its caller could not tell ({words})") };
                Ending { kind, ..Ending::unknown(name, "its caller could not tell") }
            }
            Reported::Error | Reported::Unknown => {
                Ending::new(EndingKind::Failed { inner: None }, Outcome::Error, failure())
            }
        };
        if let State::Running { lease, .. } = &call.state {
            ending.duration = (self.store.now() - lease.since).to_std().ok();
        }
        ending.note = ending.note.or((redacted > 0).then(|| format!("redacted {redacted} value(s)")));
        let answer =
            if ending.outcome == Outcome::Completed { result.into() } else { Arc::clone(&ending.result) };
        (ending, answer)
    }

    /// Only the store's key makes one, so it need not be stored.
    fn lease(&self, id: &CallId, attempt: u32, principal: &str) -> String {
        let named = format!("{id}.{attempt}");
        format!("{named}.{}", self.store.digests().key(&["lease", &named, principal]))
    }

    fn open_lease(&self, lease: &str, principal: &str) -> Result<(CallId, u32), Lapse> {
        let mut parts = lease.split('.');
        let named = parts.next().and_then(CallId::parse).zip(parts.next().and_then(|it| it.parse().ok()));
        // The time that it takes to compare hashes says nothing of how near a guess was.
        let hash = |lease: &str| digest::hash(&lease.into());
        let is_real =
            |(id, attempt): &(CallId, u32)| hash(&self.lease(id, *attempt, principal)) == hash(lease);
        named.filter(is_real).ok_or(Lapse::NoSuchLease)
    }
}

/// Any value but null is the structured result too, so that a repeat gets it back with its type.
fn result_of(value: Value) -> ToolResult {
    let text = match &value {
        Value::Null => "No result".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    ToolResult {
        structured: Some(value).filter(|it| !it.is_null()),
        ..ToolResult::new(Status::Completed, text)
    }
}
