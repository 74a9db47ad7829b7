//! A person's decision on a waiting call. What runs is what was stored, under the rules of today.

use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::command::{Decide, DenyAll};
use cameleer_control_proto::reply::{ApprovalRow, Denials, Status};
use cameleer_control_proto::{Error, ErrorCode, text};
use chrono::{DateTime, SecondsFormat, Utc};
use tokio::sync::oneshot;

use super::answer::Responder;
use super::{approval, authorize, run};
use crate::call::{ToolCall, ToolResult};
use crate::catalog::Tool;
use crate::client::{Client, Line};
use crate::control::{Operator, approval_row, approvals, narrowing, words};
use crate::host::AiRegistry;
use crate::policy::{Pass, switch};
use crate::store::{Approval, Claim, Intent, Lookup, Parked, Undecided, Verdict, Vote};

/// What an approval came to.
enum Voted {
    Claimed(Option<Arc<Tool>>, Claim),
    /// Others must agree too.
    Counted(ToolResult),
}

impl AiRegistry {
    /// Runs the call that waits under `handle`, and returns its result. The record names this process's user
    /// as the operator.
    pub async fn approve(&self, handle: &str, approver: &str) -> Result<ToolResult, Error> {
        let decide = Decide { handle: handle.into(), by: Some(approver.into()), reason: None };
        self.approve_as(decide, &Operator::this_process()).await
    }

    /// Rejects the call that waits under `handle`. Its caller is told `reason`.
    pub async fn deny(&self, handle: &str, approver: &str, reason: &str) -> Result<ToolResult, Error> {
        let decide = Decide { handle: handle.into(), by: Some(approver.into()), reason: Some(reason.into()) };
        self.deny_as(decide, &Operator::this_process()).await
    }

    /// Like [`approve`](Self::approve), for an operator whom the host has verified.
    pub async fn approve_as(&self, decide: Decide, operator: &Operator) -> Result<ToolResult, Error> {
        self.run_approved(decide, operator, None).await
    }

    /// Like [`approve_as`](Self::approve_as), when the call's own client waits for the result and can be asked things.
    pub async fn approve_for_caller(
        &self,
        decide: Decide,
        user: &Operator,
        client: Arc<dyn Client>,
    ) -> Result<ToolResult, Error> {
        self.run_approved(decide, user, Some(Line::to(client))).await
    }

    async fn run_approved(
        &self,
        decide: Decide,
        operator: &Operator,
        line: Option<Arc<Line>>,
    ) -> Result<ToolResult, Error> {
        let (registry, vote, operator) = (self.clone(), self.vote(&decide, operator)?, operator.clone());
        let (refuse, refused) = oneshot::channel();
        let (reply, result) = oneshot::channel();
        // A task of its own: an operator who hangs up must not leave a claim that nobody runs.
        self.spawn_for_operator(async move {
            match registry.claim_approved(&decide.handle, vote, &operator, line.is_some()).await {
                Ok(Voted::Counted(waiting)) => drop(reply.send(waiting)),
                Ok(Voted::Claimed(tool, claim)) => {
                    let pass = tool
                        .as_ref()
                        .filter(|_| claim.intent.undoes.is_none())
                        .map_or_else(Pass::default, |it| it.breaker.force());
                    let mut responder = Responder::for_claim(&registry, &claim, reply);
                    responder.line = line;
                    run::claimed(&registry, tool, claim, pass, responder).await;
                }
                Err(error) => drop(refuse.send(error)),
            }
        })?;
        match result.await {
            Ok(result) => Ok(result),
            Err(_) => Err(refused
                .await
                .unwrap_or_else(|_| Error::new(ErrorCode::OutcomeUnknown, "the run was cut short"))),
        }
    }

    /// Like [`deny`](Self::deny), for an operator whom the host has verified.
    pub async fn deny_as(&self, decide: Decide, operator: &Operator) -> Result<ToolResult, Error> {
        let vote = self.vote(&decide, operator)?;
        let denied = self.0.store.deny(decide.handle.clone(), vote.clone()).await?;
        let Parked { approval, intent } =
            denied.map_err(|lookup| self.not_waiting(&decide.handle, lookup))?;
        self.0.stats.count(&intent.tool, &intent.entry(Decision::Rejected));
        tracing::info!(
            tool = approval.tool,
            handle = approval.handle,
            "denied by {}",
            text::visible(&vote.approver)
        );
        Ok(approval::denied(&approval.tool, &vote, approval.outcome_unknown))
    }

    /// Denies the waiting calls that match. One whose outcome is unknown needs a look of its own, and is left.
    pub(crate) async fn deny_all(&self, asked: DenyAll, operator: &Operator) -> Result<Denials, Error> {
        let (tool, principal) =
            (narrowing("tool", asked.tool.as_deref())?, narrowing("principal", asked.principal.as_deref())?);
        let is_meant = |call: &ApprovalRow| {
            tool.iter().all(|tool| switch::matches(tool, &call.tool))
                && principal.iter().all(|it| *it == call.principal)
        };
        let (outcome_unknown, calls): (Vec<_>, Vec<_>) =
            self.waiting_calls().await?.into_iter().filter(is_meant).partition(|call| call.outcome_unknown);
        if calls.is_empty() && outcome_unknown.is_empty() {
            tool.iter().try_for_each(|tool| self.matching(tool).map(drop))?;
        }
        let deny = |call: &ApprovalRow| {
            self.deny_as(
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

    /// The calls that wait, oldest first, with long arguments cut.
    pub async fn waiting_calls(&self) -> Result<Vec<ApprovalRow>, Error> {
        let mut all = approvals(self, None).await?;
        while let Some(after) = all.next {
            let page = approvals(self, Some(&after)).await?;
            all.approvals.extend(page.approvals);
            all.next = page.next;
        }
        Ok(all.approvals)
    }

    /// The call that waits under exactly this handle.
    pub async fn waiting_call(&self, handle: &str) -> Result<ApprovalRow, Error> {
        match self.0.store.look_up(handle).await? {
            Lookup::Waiting(parked) if parked.approval.handle == handle => Ok(approval_row(self, parked)),
            Lookup::Over(approval) if approval.handle == handle => Err(over(&approval)),
            // Whoever asks may be a stranger, who must learn nothing of other handles.
            _ => Err(self.not_waiting(handle, Lookup::Missing(Vec::new()))),
        }
    }

    async fn claim_approved(
        &self,
        handle: &str,
        vote: Vote,
        operator: &Operator,
        by_caller: bool,
    ) -> Result<Voted, Error> {
        let store = &self.0.store;
        let Parked { approval, intent } = match store.look_up(handle).await? {
            Lookup::Waiting(parked) => parked,
            other => return Err(self.not_waiting(handle, other)),
        };
        let (tool, handle) = (self.tool(&intent.tool), approval.handle);
        let (needed, subject) = (
            self.approvers(&intent.tool, intent.terms.approvers),
            tool.as_ref().map(|tool| Arc::clone(&tool.subject)),
        );
        let counts = needed.map_or(Ok(()), |_| self.check_approver(operator, &intent));
        let (decision, error) = match counts
            .and(self.check_again(tool.as_deref(), &intent, &approval.replica).await)
        {
            Err(refused) => refused,
            Ok(()) => match store
                .approve(handle.clone(), subject, vote.clone(), needed.unwrap_or(1), by_caller)
                .await?
            {
                Ok(claim) => {
                    tracing::info!(
                        tool = intent.tool,
                        handle,
                        "approved by {}",
                        text::visible(&vote.approver)
                    );
                    return Ok(Voted::Claimed(tool, claim));
                }
                Err(Undecided::Short(parked, lacking)) => {
                    let agreed: Vec<_> =
                        parked.approval.votes.iter().filter_map(|vote| vote.operator.as_deref()).collect();
                    let text = format!(
                        "Call {handle} of {} is approved by {}, and waits for {lacking} other operator(s).",
                        intent.tool,
                        agreed.join(", ")
                    );
                    return Ok(Voted::Counted(ToolResult {
                        handle: Some(handle),
                        ..ToolResult::new(Status::ApprovalRequired, text)
                    }));
                }
                Err(Undecided::NotWaiting(lookup)) => return Err(self.not_waiting(&handle, lookup)),
                Err(Undecided::Off(switch)) => {
                    let message = format!(
                        "tool `{}` is disabled by {}, so the call still waits",
                        intent.tool,
                        switch.describe()
                    );
                    (
                        Decision::Disabled,
                        Error::new(ErrorCode::ToolDisabled, message)
                            .hint("enable the tool first, or deny the call"),
                    )
                }
            },
        };
        let entry = vote.sign(intent.entry(decision));
        store
            .append(Box::new(Entry {
                handle: Some(handle),
                note: Some("an approval was refused".into()),
                ..entry
            }))
            .await?;
        Err(error)
    }

    /// How many verified operators must agree: the stricter of what held when it was parked, and what holds now.
    pub(crate) fn approvers(&self, tool: &str, when_parked: Option<u32>) -> Option<u32> {
        when_parked.max(self.tool(tool).and_then(|tool| tool.guards.approvers))
    }

    /// Whether `operator` counts towards `approvers`.
    fn check_approver(&self, operator: &Operator, intent: &Intent) -> Result<(), (Decision, Error)> {
        let is_operator = |who: &str| {
            ["unix:", "token:"].iter().find_map(|kind| who.strip_prefix(kind)).unwrap_or(who)
                == operator.name()
        };
        let why = match operator {
            Operator::Mcp(_) | Operator::Route(_) => "is not a verified operator",
            Operator::Token(_) if self.0.config.server.tokens.generated().is_some() => {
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

    /// The definition must be the one that the call was parked under, and its rules must still allow it.
    async fn check_again(
        &self,
        tool: Option<&Tool>,
        intent: &Intent,
        parked_by: &str,
    ) -> Result<(), (Decision, Error)> {
        if intent.undoes.is_some() {
            return Ok(());
        }
        let name = &intent.tool;
        let Some(tool) = tool.filter(|tool| tool.definition.fingerprint() == intent.definition) else {
            let how = if tool.is_some() {
                "has changed since this call was parked"
            } else {
                "is no longer published"
            };
            let error = Error::new(
                ErrorCode::DefinitionChanged,
                format!("tool `{name}` {how}, so the call was not run"),
            );
            return Err((
                Decision::Invalid,
                error.hint(format!(
                    "deny it, or approve it on a process with the definition that {parked_by} parked it under"
                )),
            ));
        };
        let call = ToolCall {
            caller: intent.caller.clone(),
            ..ToolCall::new(name, intent.arguments.clone().into())
        };
        let allowed = authorize::check_caller(self, tool, &call)
            .await
            .and_then(|()| authorize::check_rule(tool, intent));
        allowed.map_err(|_| {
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
            at: self.0.config.clock.now(),
        })
    }

    pub(crate) fn not_waiting(&self, typed: &str, lookup: Lookup) -> Error {
        let (typed, name) = (text::cut(typed, 64), self.name());
        match lookup {
            Lookup::Over(approval) | Lookup::Waiting(Parked { approval, .. }) => over(&approval),
            Lookup::Several(handles) => {
                Error::new(ErrorCode::AmbiguousHandle, format!("several handles start with `{typed}`"))
                    .hint(format!("type more of it: {}", handles.join(", ")))
            }
            Lookup::Missing(handles) => {
                let error = Error::new(
                    ErrorCode::UnknownHandle,
                    format!("no call has the handle `{typed}` in `{name}`"),
                );
                // What was typed may be a prefix, so it is compared with as much of each handle.
                let start = |handle: &'_ String| handle.chars().take(typed.len().max(4)).collect::<String>();
                let starts: Vec<_> = handles.iter().map(start).collect();
                let near = text::nearest(&typed, starts.iter().map(String::as_str));
                match near.and_then(|near| handles.iter().find(|handle| handle.starts_with(near))) {
                    Some(handle) => error.hint(format!("did you mean `{handle}`?")),
                    None => error.hint("`cameleer tool approvals` lists the calls that wait"),
                }
            }
        }
    }
}

/// Says by whom, when and how a request was ended.
fn over(approval: &Approval) -> Error {
    let time = |at: &DateTime<Utc>| at.to_rfc3339_opts(SecondsFormat::Secs, true);
    let Approval { handle, tool, .. } = approval;
    let vote = approval.votes.last();
    let by = vote.map(|vote| {
        format!(" by {} ({}) at {}", vote.approver, vote.operator.as_deref().unwrap_or("?"), time(&vote.at))
    });
    let (verb, detail) = match &approval.verdict {
        Some(Verdict::Expired { at }) => {
            return Error::new(
                ErrorCode::Expired,
                format!("call {handle} of `{tool}` expired at {}, undecided", time(at)),
            );
        }
        Some(Verdict::Approved { then }) => ("approved", Some(then.as_deref().unwrap_or("it is running"))),
        Some(Verdict::Denied) | None => ("denied", vote.and_then(|vote| vote.reason.as_deref())),
    };
    let (by, detail) = (by.unwrap_or_default(), detail.map(|it| format!(": {it}")).unwrap_or_default());
    Error::new(ErrorCode::AlreadyDecided, format!("call {handle} of `{tool}` was already {verb}{by}{detail}"))
}
