//! A person's approval of a waiting call. What runs is what was stored, under the rules of today.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::command::Decide;
use cameleer_control_proto::reply::{GrantRow, Status};
use cameleer_control_proto::{Error, ErrorCode, text};

use super::admit::Admission;
use super::answer::{Answer, Responder};
use super::ledger::{Ballot, Voted, WaitingCall};
use super::{Envelope, assess, authorize, run};
use crate::call::{Arguments, ToolCall, ToolResult};
use crate::catalog::Tool;
use crate::lifecycle::{Call, Citation, Intent, Quorum, Vote};
use crate::operator::{Operator, words};
use crate::policy::{Assessment, OwnGuards, Redaction, Right, grant};
use crate::store::Scope;

/// Why an approval is refused, and how that is recorded.
type Refused = (Decision, Error);

/// An operator's yes, on its way.
struct Approval {
    /// The handle, or its start.
    prefix: String,
    vote: Vote,
    operator: Operator,
    grant_for: Option<Duration>,
    granted: OnceLock<GrantRow>,
}

impl Envelope {
    /// `asker` is the call itself, if its caller waits for the result and can be asked things.
    pub(crate) async fn approve(
        self: &Arc<Self>,
        decide: Decide,
        operator: &Operator,
        asker: Option<&ToolCall>,
    ) -> Result<ToolResult, Error> {
        self.approve_and_grant(decide, operator, asker, None).await.map(|(result, _)| result)
    }

    /// With `grant_for`, such calls of its principal then run unasked for that long.
    pub(crate) async fn approve_and_grant(
        self: &Arc<Self>,
        decide: Decide,
        operator: &Operator,
        asker: Option<&ToolCall>,
        grant_for: Option<Duration>,
    ) -> Result<(ToolResult, Option<GrantRow>), Error> {
        grant_for.into_iter().try_for_each(grant::check_duration)?;
        let approval = Arc::new(Approval {
            vote: self.vote(&decide, operator).await?,
            prefix: decide.handle,
            operator: operator.clone(),
            grant_for,
            granted: OnceLock::new(),
        });
        let (responder, awaited) = Responder::for_decision(self, asker);
        let (envelope, given) = (Arc::clone(self), Arc::clone(&approval));
        // A task of its own: an operator who hangs up must not leave a claim that nobody runs.
        let run = self.spawn_for_operator(async move { envelope.run_approved(&given, responder).await })?;
        let cut_short = || Error::new(ErrorCode::OutcomeUnknown, "the run was cut short");
        match awaited.receive().await {
            Some(result) => Ok((result, approval.granted.get().cloned())),
            None => Err(run.await.ok().and_then(Result::err).unwrap_or_else(cut_short)),
        }
    }

    async fn run_approved(self: &Arc<Self>, approval: &Approval, responder: Responder) -> Result<(), Error> {
        let Approval { prefix, vote, operator, .. } = approval;
        let waiting = self.look_up(prefix).await?.map_err(|other| self.not_waiting(prefix, other))?;
        let WaitingCall { call, request, .. } = &waiting;
        let name = &call.intent.tool;
        let handle = &request.handle;
        let tool = self.catalog.tool(name);
        if let Err((decision, error)) = self.check_again(tool.as_deref(), &waiting).await {
            return self.refuse_approval(call.entry(decision), handle, vote, error).await;
        }

        let (entry, error) = loop {
            let ballot = self.ballot(approval, &waiting, tool.as_deref()).await?;
            match self
                .claim_with(Scope::Store, 0, move |ledger, tx, token| ledger.approve(tx, &ballot, token))
                .await?
            {
                Voted::Outdated => {}
                Voted::Approved(claim, grant) => {
                    tracing::info!(tool = name, handle, "approved by {}", text::visible(&vote.approver));
                    if let Some(grant) = grant {
                        let integration = self.settings.name.clone();
                        approval.granted.get_or_init(|| GrantRow { integration, ..grant.row(0) });
                    }
                    let Some(claim) = claim else {
                        let text = format!("Approved. Its caller may now run this call of {name}, once.");
                        responder
                            .answer(Answer::already_recorded(ToolResult::new(Status::Completed, text)))
                            .await;
                        return Ok(());
                    };
                    let responder = responder.about(claim.call());
                    run::admitted(self, Admission::for_operator(tool, claim), responder).await;
                    return Ok(());
                }
                Voted::Counted { votes, lacking } => {
                    responder.answer(Answer::already_recorded(counted(&waiting, &votes, &lacking))).await;
                    return Ok(());
                }
                Voted::Reopened(call) => {
                    self.notice_due.notify_one();
                    responder.answer(Answer::already_recorded(reopened(&call))).await;
                    return Ok(());
                }
                Voted::NotWaiting(other) => return Err(self.not_waiting(handle, other)),
                Voted::NoGrant(error) => return Err(error),
                Voted::Off(switch) => {
                    let message = format!(
                        "tool `{name}` is disabled by {}, so the call still waits",
                        switch.describe()
                    );
                    let error = Error::new(ErrorCode::ToolDisabled, message);
                    break (
                        call.entry(Decision::Disabled),
                        error.hint("enable the tool first, or deny the call"),
                    );
                }
                Voted::DoesNotCount(why) => {
                    let message = format!("this approval of `{name}` does not count: {operator} {why}");
                    break (call.entry(Decision::Denied), Error::new(ErrorCode::NotAuthorized, message));
                }
                Voted::Denied(denial, citation) => {
                    let detail = denial.detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
                    let message =
                        format!("the rule {} now denies this call{detail}, so it was not run", denial.rule);
                    let entry = Citation::sign(citation.as_deref(), call.entry(Decision::Denied));
                    break (entry, Error::new(ErrorCode::NotAuthorized, message).hint("deny it"));
                }
            }
        };
        self.refuse_approval(entry, handle, vote, error).await
    }

    async fn ballot(
        &self,
        approval: &Approval,
        waiting: &WaitingCall,
        tool: Option<&Tool>,
    ) -> Result<Ballot, Error> {
        let WaitingCall { call, arguments, .. } = waiting;
        let caller = &call.intent.caller;
        let assessment = match tool.filter(|_| call.undo.is_none()) {
            Some(tool) => {
                let own = assess::own_guards(tool, caller, arguments, None);
                self.assess(tool, caller, arguments, own, assess::Recall::Afresh).await?
            }
            None => Assessment::of_own(self.rulebook.in_force().await?.revision, OwnGuards::default()),
        };
        assessment
            .policy
            .iter()
            .try_for_each(|policy| policy.check_right(&approval.operator, Right::Decide))?;
        Ok(Ballot {
            waiting: waiting.clone(),
            tool: tool.map(|tool| Arc::clone(&tool.subject)),
            assessment,
            vote: approval.vote.clone(),
            approvers: self.approvers(&call.intent),
            unverified: why_unverified(&approval.operator, &call.intent, self.settings.is_token_shared),
            grant_for: approval.grant_for,
        })
    }

    async fn refuse_approval(
        &self,
        entry: Entry,
        handle: &str,
        vote: &Vote,
        error: Error,
    ) -> Result<(), Error> {
        let note = Some("an approval was refused".into());
        self.chain.record(Entry { handle: Some(handle.into()), note, ..vote.sign(entry) }).await?;
        Err(error)
    }

    /// How many verified operators its tool wants: the stricter of what held when it was parked, and what holds now.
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

    pub(super) async fn vote(&self, decide: &Decide, operator: &Operator) -> Result<Vote, Error> {
        self.rulebook.check_right(operator, Right::Decide).await?;
        let approver = words("a name", decide.by.as_deref(), 256)?;
        Ok(Vote {
            approver: approver.unwrap_or_else(|| operator.name().to_owned()),
            operator: Some(operator.to_string()),
            known_as: matches!(operator, Operator::Slack { .. }).then(|| operator.name().into()),
            reason: self.reason(decide.reason.as_deref()).await?,
            at: self.store.now(),
        })
    }

    /// A reason goes into the chain, from which nothing can be erased. So its secrets are taken out first.
    pub(crate) async fn reason(&self, given: Option<&str>) -> Result<Option<String>, Error> {
        let Some(reason) = words("a reason", given, 2000)? else { return Ok(None) };
        Ok(Some(Redaction::secrets().text(reason, self.settings.limits.json).await))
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

/// Why `operator` does not count towards `approvers`, if so.
fn why_unverified(operator: &Operator, intent: &Intent, is_token_shared: bool) -> Option<&'static str> {
    let is_operator = |who: &str| {
        ["unix:", "token:", "slack:"].iter().find_map(|kind| who.strip_prefix(kind)).unwrap_or(who)
            == operator.name()
    };
    let has_made_it =
        is_operator(&intent.caller.principal) || intent.caller.operator.as_deref().is_some_and(is_operator);
    match operator {
        Operator::Mcp(_) | Operator::Route(_) => Some("is not a verified operator"),
        Operator::Token(_) if is_token_shared => {
            Some("is a token that every operator can get; name each in camel.server.dev-console-tokens")
        }
        _ => has_made_it.then_some("made the call"),
    }
}

fn counted(WaitingCall { call, request, .. }: &WaitingCall, votes: &[Vote], lacking: &Quorum) -> ToolResult {
    let agreed = votes.iter().filter_map(|vote| vote.operator.as_deref()).collect::<Vec<_>>().join(", ");
    let groups = lacking.groups().map(String::from).reduce(|all, next| format!("{all} and {next}"));
    let text = format!(
        "Call {} of {} is approved by {agreed}, and waits for {} other operator(s){}.",
        request.handle,
        call.intent.tool,
        lacking.size(),
        groups.map(|groups| format!(" of {groups}")).unwrap_or_default(),
    );
    ToolResult { handle: Some(request.handle.clone()), ..ToolResult::new(Status::ApprovalRequired, text) }
}

fn reopened(call: &Call) -> ToolResult {
    let request = call.request().expect("a call that is reopened waits");
    let text = format!(
        "This call of {} has not run, since a budget has been spent meanwhile. It waits again as {}, because {}.",
        call.intent.tool,
        request.handle,
        request.explanation(),
    );
    ToolResult { handle: Some(request.handle.clone()), ..ToolResult::new(Status::ApprovalRequired, text) }
}
