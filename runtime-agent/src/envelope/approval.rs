//! Whether a call must wait for a person, and what its caller is told while it does. A model reads that, so it never says
//! how a call is decided.

use cameleer_control_proto::reply::Status;
use cameleer_control_proto::text;

use super::answer::Answer;
use super::{Envelope, authorize};
use crate::call::{Arguments, Caller, ToolResult};
use crate::catalog::{ApprovalRule, Tool};
use crate::lifecycle::{ApprovalNeed, ApprovalRequest, Call, Cause, Intent, Vote};

pub(super) fn need(
    tool: &Tool,
    caller: &Caller,
    arguments: &Arguments,
    approved_by: Option<String>,
) -> ApprovalNeed {
    let reason = match &tool.guards.approval {
        _ if !tool.is_accepted() => Some("the tool is new, and nobody has accepted it".into()),
        ApprovalRule::Never => None,
        ApprovalRule::Always(reason) => Some((*reason).to_owned()),
        ApprovalRule::When(rule) => match authorize::evaluate(rule, tool, caller, arguments) {
            Ok(matches) => matches.then(|| format!("it matches the rule {}", rule.source)),
            // The reason goes into the chain, so it leaves out the value that stood in the way.
            Err(problem) => {
                tracing::info!(
                    tool = tool.name(),
                    "the approval rule could not be decided: {}",
                    text::visible(&problem)
                );
                Some(format!("the rule {} could not be decided", rule.source))
            }
        },
    };
    // A name that a host vouches for is no verified operator.
    match (reason, approved_by.filter(|_| tool.guards.approvers.is_none())) {
        (_, Some(approver)) => ApprovalNeed::Vouched(approver),
        (Some(reason), None) => ApprovalNeed::Ask(Cause::Guard(reason)),
        (None, None) => ApprovalNeed::None,
    }
}

/// The answer for `call`, if it has just begun to wait.
pub(super) fn parked(envelope: &Envelope, call: &Call) -> Option<Answer> {
    let request = call.request()?;
    let principal = text::visible(&call.intent.caller.principal);
    tracing::info!(tool = call.intent.tool, handle = request.handle, %principal, "a call waits: {}", text::visible(request.reason()));
    envelope.notice_due.notify_one();
    Some(Answer::already_recorded(waiting(call, request, false)))
}

pub(super) fn waiting(call: &Call, request: &ApprovalRequest, is_repeat: bool) -> ToolResult {
    let Intent { tool, terms, .. } = &*call.intent;
    let handle = &request.handle;
    let state = match (&request.cause, is_repeat) {
        (Cause::UnknownOutcome(_), _) => format!(
            "The outcome of this call of {tool} is unknown: it may or may not have had its effect. \
             It will not run again unless an operator decides so (handle {handle})."
        ),
        (Cause::StaleRecord(_), _) => format!(
            "Approval required: the same call of {tool} has already run, and the tool has since been called with other \
             arguments. It has not run again, and waits for a person to say whether it should (handle {handle})."
        ),
        (Cause::Guard(_), false) => {
            format!(
                "Approval required: this call of {tool} has not run, and waits for a person (handle {handle})."
            )
        }
        (Cause::Guard(_), true) => {
            format!("This call of {tool} is still waiting for approval (handle {handle}).")
        }
    };
    let text = format!("{state} Tell the user, and make the same call again later to learn the outcome.");
    ToolResult {
        handle: Some(handle.clone()),
        call: Some(call.id.to_string()),
        duplicate: is_repeat,
        caller_may_decide: terms.approval_endpoint.is_none()
            && terms.approvers.is_none()
            && !request.is_unknown_outcome(),
        ..ToolResult::new(Status::ApprovalRequired, text)
    }
}

pub(crate) fn denied(tool: &str, vote: &Vote, was_unknown: bool) -> ToolResult {
    let by = &vote.approver;
    let reason = match &vote.reason {
        Some(reason) => format!(" Reason: {reason}"),
        None => " Do not retry it, or try to reach the same end another way. Tell the user.".into(),
    };
    let text = if was_unknown {
        format!(
            "This call of {tool} had an unknown outcome, and {by} settled it: it is not run again.{reason}"
        )
    } else {
        format!("This call of {tool} was denied by {by} and did not run.{reason}")
    };
    ToolResult::new(Status::Denied, text)
}
