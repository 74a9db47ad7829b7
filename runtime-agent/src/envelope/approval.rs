//! Whether a call must wait for a person, and what its caller is told while it does. A model reads that, so it never says
//! how a call is decided.

use std::sync::atomic::Ordering;

use cameleer_control_proto::reply::Status;
use cameleer_control_proto::text;

use super::answer::Answer;
use super::authorize;
use crate::call::ToolResult;
use crate::catalog::{ApprovalRule, Tool};
use crate::host::AiRegistry;
use crate::store::{Approval, Intent, Vote, Wish};

pub(super) fn wish(tool: &Tool, intent: &Intent, approved_by: Option<String>) -> Wish {
    let reason = match &tool.guards.approval {
        _ if tool.is_unaccepted.load(Ordering::Relaxed) => {
            Some("the tool is new, and nobody has accepted it".into())
        }
        ApprovalRule::Never => None,
        ApprovalRule::Always(reason) => Some((*reason).to_owned()),
        ApprovalRule::When(rule) => match authorize::evaluate(rule, intent) {
            Ok(matches) => matches.then(|| format!("it matches the rule {}", rule.source)),
            // The reason goes into the chain, so it leaves out the value that stood in the way.
            Err(problem) => {
                tracing::info!(
                    tool = intent.tool,
                    "the approval rule could not be decided: {}",
                    text::visible(&problem)
                );
                Some(format!("the rule {} could not be decided", rule.source))
            }
        },
    };
    // A name that a host vouches for is no verified operator.
    match (reason, approved_by.filter(|_| tool.guards.approvers.is_none())) {
        (Some(reason), None) => Wish::Park(reason),
        (_, approver) => Wish::Run(approver),
    }
}

/// The answer for a call that has just been parked.
pub(super) fn parked(registry: &AiRegistry, intent: &Intent, approval: &Approval) -> Answer {
    let principal = text::visible(&approval.principal);
    tracing::info!(tool = approval.tool, handle = approval.handle, %principal, "a call waits: {}", text::visible(&approval.reason));
    registry.0.notice_due.notify_one();
    Answer::already_recorded(waiting(intent, approval, false))
}

pub(super) fn waiting(intent: &Intent, approval: &Approval, is_repeat: bool) -> ToolResult {
    let Approval { tool, handle, .. } = approval;
    let state = match (approval.outcome_unknown, is_repeat) {
        (true, _) => format!(
            "The outcome of this call of {tool} is unknown: it may or may not have had its effect. \
             It will not run again unless an operator decides so (handle {handle})."
        ),
        (false, false) => format!(
            "Approval required: this call of {tool} has not run, and waits for a person (handle {handle})."
        ),
        (false, true) => format!("This call of {tool} is still waiting for approval (handle {handle})."),
    };
    let text = format!("{state} Tell the user, and make the same call again later to learn the outcome.");
    ToolResult {
        handle: Some(handle.clone()),
        duplicate: is_repeat,
        caller_may_decide: intent.terms.approval_endpoint.is_none()
            && intent.terms.approvers.is_none()
            && !approval.outcome_unknown,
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
