//! A person's decision on a waiting call. What runs is what was stored, under the rules of today.

use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::command::{Decide, DenyAll};
use cameleer_control_proto::reply::{ApprovalRow, Denials, Status};
use cameleer_control_proto::{Error, ErrorCode, text};

use super::admit::Admission;
use super::answer::{Answer, Responder};
use super::ledger::{Ballot, Voted, WaitingCall};
use super::{Envelope, approval, authorize, run};
use crate::call::{Arguments, ToolCall, ToolResult};
use crate::catalog::Tool;
use crate::lifecycle::{Call, Intent, Vote};
use crate::operator::{Operator, narrowing, words};
use crate::pattern;

/// Why an approval is refused, and how that is recorded.
type Refused = (Decision, Error);

impl Envelope {
    /// `asker` is the call itself, if its caller waits for the result and can be asked things.
    pub(crate) async fn approve(
        self: &Arc<Self>,
        decide: Decide,
        operator: &Operator,
        asker: Option<&ToolCall>,
    ) -> Result<ToolResult, Error> {
        let vote = self.vote(&decide, operator)?;
        let (responder, awaited) = Responder::for_decision(self, asker);
        let (envelope, operator) = (Arc::clone(self), operator.clone());
        // A task of its own: an operator who hangs up must not leave a claim that nobody runs.
        let run = self.spawn_for_operator(async move {
            envelope.run_approved(&decide.handle, vote, &operator, responder).await
        })?;
        let cut_short = || Error::new(ErrorCode::OutcomeUnknown, "the run was cut short");
        match awaited.receive().await {
            Some(result) => Ok(result),
            None => Err(run.await.ok().and_then(Result::err).unwrap_or_else(cut_short)),
        }
    }

    pub(crate) async fn deny(&self, decide: Decide, operator: &Operator) -> Result<ToolResult, Error> {
        let vote = self.vote(&decide, operator)?;
        let ledger = Arc::clone(&self.ledger);
        let prefix = decide.handle.clone();
        let cast = vote.clone();
        let denied = self.store.sync(move |tx| ledger.deny(tx, &prefix, &cast)).await?;
        let (call, request) = denied.map_err(|other| self.not_waiting(&decide.handle, other))?;
        let tool = &call.intent.tool;
        self.stats.count(tool, &call.entry(Decision::Rejected));
        tracing::info!(tool, handle = request.handle, "denied by {}", text::visible(&vote.approver));
        Ok(approval::denied(tool, &vote, request.is_unknown_outcome()))
    }

    /// Denies the waiting calls that match. One whose outcome is unknown needs a look of its own, and is left.
    pub(crate) async fn deny_all(&self, asked: DenyAll, operator: &Operator) -> Result<Denials, Error> {
        let tool = narrowing("tool", asked.tool.as_deref())?;
        let principal = narrowing("principal", asked.principal.as_deref())?;
        let is_meant = |call: &ApprovalRow| {
            tool.iter().all(|tool| pattern::matches(tool, &call.tool))
                && principal.iter().all(|it| *it == call.principal)
        };
        let (outcome_unknown, calls): (Vec<_>, Vec<_>) =
            self.waiting_calls().await?.into_iter().filter(is_meant).partition(|call| call.outcome_unknown);
        if calls.is_empty() && outcome_unknown.is_empty() {
            tool.iter().try_for_each(|tool| self.catalog.check_pattern(tool))?;
        }
        let deny = |call: &ApprovalRow| {
            self.deny(
                Decide { handle: call.handle.clone(), by: asked.by.clone(), reason: asked.reason.clone() },
                operator,
            )
        };
        let mut answers = Vec::new();
        // Each denial reads its call's arguments, so large ones go alone.
        for some in calls.chunks(256).flat_map(|some| some.split_inclusive(|call| call.arguments_cut)) {
            answers.extend(futures_util::future::join_all(some.iter().map(deny)).await);
        }
        let mut denied = Vec::new();
        for (call, answer) in calls.into_iter().zip(answers) {
            match answer {
                Ok(_) => denied.push(call),
                Err(error) if matches!(error.code, ErrorCode::AlreadyDecided | ErrorCode::Expired) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Denials { denied, outcome_unknown })
    }

    async fn run_approved(
        self: &Arc<Self>,
        prefix: &str,
        vote: Vote,
        operator: &Operator,
        responder: Responder,
    ) -> Result<(), Error> {
        let waiting = self.look_up(prefix).await?.map_err(|other| self.not_waiting(prefix, other))?;
        let (call, handle) = (waiting.call.clone(), waiting.request.handle.clone());
        let name = &call.intent.tool;
        let tool = self.catalog.tool(name);
        let needed = self.approvers(&call.intent);
        let counts =
            needed.map_or(Ok(()), |_| check_approver(operator, &call.intent, self.settings.is_token_shared));
        if let Err(refused) = counts.and(self.check_again(tool.as_deref(), &waiting).await) {
            return self.refuse_approval(&call, handle, &vote, refused).await;
        }

        let needed = needed.unwrap_or(1);
        let ballot = Ballot {
            waiting,
            tool: tool.as_ref().map(|tool| Arc::clone(&tool.subject)),
            vote: vote.clone(),
            needed,
        };
        match self.claim_with(0, move |ledger, tx, token| ledger.approve(tx, &ballot, token)).await? {
            Voted::Claimed(claim) => {
                tracing::info!(tool = name, handle, "approved by {}", text::visible(&vote.approver));
                let responder = responder.about(claim.call());
                run::admitted(self, Admission::for_operator(tool, claim), responder).await;
            }
            Voted::Counted(votes) => {
                let agreed: Vec<_> = votes.iter().filter_map(|vote| vote.operator.as_deref()).collect();
                let agreed = agreed.join(", ");
                let lacking = needed as usize - votes.len();
                let text = format!(
                    "Call {handle} of {name} is approved by {agreed}, and waits for {lacking} other operator(s)."
                );
                let result =
                    ToolResult { handle: Some(handle), ..ToolResult::new(Status::ApprovalRequired, text) };
                responder.answer(Answer::already_recorded(result)).await;
            }
            Voted::NotWaiting(other) => return Err(self.not_waiting(&handle, other)),
            Voted::Off(switch) => {
                let message =
                    format!("tool `{name}` is disabled by {}, so the call still waits", switch.describe());
                let error = Error::new(ErrorCode::ToolDisabled, message)
                    .hint("enable the tool first, or deny the call");
                return self.refuse_approval(&call, handle, &vote, (Decision::Disabled, error)).await;
            }
        }
        Ok(())
    }

    async fn refuse_approval(
        &self,
        call: &Call,
        handle: String,
        vote: &Vote,
        (decision, error): Refused,
    ) -> Result<(), Error> {
        let note = Some("an approval was refused".into());
        self.chain.record(Entry { handle: Some(handle), note, ..vote.sign(call.entry(decision)) }).await?;
        Err(error)
    }

    /// How many verified operators must agree: the stricter of what held when it was parked, and what holds now.
    pub(super) fn approvers(&self, intent: &Intent) -> Option<u32> {
        intent.terms.approvers.max(self.catalog.tool(&intent.tool).and_then(|tool| tool.guards.approvers))
    }

    /// The definition must be the one that the call was parked under, and its rules must still allow it.
    async fn check_again(&self, tool: Option<&Tool>, waiting: &WaitingCall) -> Result<(), Refused> {
        let WaitingCall { call, arguments, .. } = waiting;
        if call.undo.is_some() {
            return Ok(());
        }
        let Intent { tool: name, definition, caller, .. } = &*call.intent;
        let Some(tool) = tool.filter(|tool| tool.definition.fingerprint() == *definition) else {
            return Err((Decision::Invalid, definition_changed(tool, waiting)));
        };
        let again =
            ToolCall { caller: caller.clone(), ..ToolCall::new(name, Arguments::clone(arguments).into()) };
        let allowed = authorize::check_caller(&self.catalog, tool, &again).await;
        allowed.and_then(|()| authorize::check_rule(tool, caller, arguments)).map_err(|_| {
            let message = format!("the rules of tool `{name}` no longer allow this call, so it was not run");
            (Decision::Denied, Error::new(ErrorCode::NotAuthorized, message).hint("deny it"))
        })
    }

    fn vote(&self, decide: &Decide, operator: &Operator) -> Result<Vote, Error> {
        let approver = words("a name", decide.by.as_deref(), 256)?;
        Ok(Vote {
            approver: approver.unwrap_or_else(|| operator.name().to_owned()),
            operator: Some(operator.to_string()),
            reason: words("a reason", decide.reason.as_deref(), 2000)?,
            at: self.store.now(),
        })
    }
}

/// `tool` is what is published under the call's name now.
fn definition_changed(tool: Option<&Tool>, WaitingCall { call, request, .. }: &WaitingCall) -> Error {
    let is_clients_own = |tool: &Tool| tool.definition.provider().is_some_and(|it| it.place.is_some());
    let elsewhere =
        format!("approve it on a process with the definition that {} parked it under", request.replica);
    let (how, way) = match tool {
        Some(tool) if is_clients_own(tool) => (
            "runs in another folder, with other settings or with another definition than when this call was parked",
            format!("start the client of {} as it was then", call.intent.caller.principal),
        ),
        Some(_) => ("has changed since this call was parked", elsewhere),
        None => ("is no longer published", elsewhere),
    };
    let message = format!("tool `{}` {how}, so the call was not run", call.intent.tool);
    Error::new(ErrorCode::DefinitionChanged, message).hint(format!("deny it, or {way}"))
}

/// Whether `operator` counts towards `approvers`.
fn check_approver(operator: &Operator, intent: &Intent, is_token_shared: bool) -> Result<(), Refused> {
    let is_operator = |who: &str| {
        ["unix:", "token:"].iter().find_map(|kind| who.strip_prefix(kind)).unwrap_or(who) == operator.name()
    };
    let why = match operator {
        Operator::Mcp(_) | Operator::Route(_) => "is not a verified operator",
        Operator::Token(_) if is_token_shared => {
            "is a token that every operator can get; name each in camel.server.dev-console-tokens"
        }
        _ if is_operator(&intent.caller.principal)
            || intent.caller.operator.as_deref().is_some_and(is_operator) =>
        {
            "made the call"
        }
        _ => return Ok(()),
    };
    Err((
        Decision::Denied,
        Error::new(
            ErrorCode::NotAuthorized,
            format!("this approval of `{}` does not count: {operator} {why}", intent.tool),
        ),
    ))
}
