//! What a caller is told of a call that waits for a person. A model reads that, so it never says how a call is decided.

use cameleer_control_proto::reply::Status;
use cameleer_control_proto::text;

use super::Envelope;
use super::answer::Answer;
use crate::call::ToolResult;
use crate::lifecycle::{ApprovalRequest, Call, Cause, Intent, Recorded, Vote};
use crate::lock;
use crate::operator::Operator;
use crate::policy::Right;

/// The answer for `call`, if it has just begun to wait.
pub(super) fn parked(envelope: &Envelope, call: &Call) -> Option<Answer> {
    let request = call.request()?;
    let principal = text::visible(&call.intent.caller.principal);
    tracing::info!(tool = call.intent.tool, handle = request.handle, %principal, "a call waits: {}", text::visible(request.reason()));
    envelope.notice_due.notify_one();
    Some(Answer::already_recorded(waiting(envelope, call, request, false)))
}

pub(super) fn waiting(
    envelope: &Envelope,
    call: &Call,
    request: &ApprovalRequest,
    is_repeat: bool,
) -> ToolResult {
    let Intent { tool, citation, .. } = &*call.intent;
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
    let message =
        citation.as_ref().and_then(|it| it.message.as_ref()).filter(|_| !request.is_unknown_outcome());
    let message = message.map(|message| format!(" {message}")).unwrap_or_default();
    let text =
        format!("{state}{message} Tell the user, and make the same call again later to learn the outcome.");
    ToolResult {
        handle: Some(handle.clone()),
        call: Some(call.id.to_string()),
        duplicate: is_repeat,
        caller_may_decide: user_may_decide(envelope, &call.intent) && !request.is_unknown_outcome(),
        ..ToolResult::new(Status::ApprovalRequired, text)
    }
}

/// Whether the user of the caller's own client may stand in for an operator.
pub(super) fn user_may_decide(envelope: &Envelope, intent: &Intent) -> bool {
    let user = Operator::Mcp(intent.caller.principal.clone());
    intent.terms.approval_endpoint.is_none()
        && intent.approvers().is_none()
        && envelope.rulebook.last_known().check_right(&user, Right::Decide).is_ok()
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

pub(super) fn recorded(tool: &str, recorded: &Recorded) -> ToolResult {
    match recorded {
        Recorded::Result(result) => ToolResult::clone(result),
        Recorded::Denial { vote, was_unknown, .. } => denied(tool, vote, *was_unknown),
    }
}

pub(super) fn running(tool: &str) -> ToolResult {
    let text =
        format!("This call of {tool} is still running. Make the same call again later to learn the outcome.");
    ToolResult { is_running: true, ..ToolResult::unknown(text) }
}

pub(super) fn expired(tool: &str) -> ToolResult {
    ToolResult::error(format!(
        "Nobody decided on this call of {tool} in time, so it did not run. Tell the user."
    ))
}

/// For a call that has paused for one inside it.
pub(super) fn abandoned(tool: &str) -> ToolResult {
    ToolResult::error(format!(
        "This call of {tool} stopped to wait for a person, and did not go on in time. What it had done until then is not \
         undone. Tell the user."
    ))
}

/// Says who is being asked, for a client to show while it waits.
pub(super) fn progress(envelope: &Envelope, call: &Call, request: &ApprovalRequest) -> String {
    let Intent { tool, citation, terms, .. } = &*call.intent;
    let in_force = envelope.rulebook.last_known();
    let asking = citation.iter().flat_map(|it| it.asking_rules.iter().chain(&it.passed_budgets));
    let asking: Vec<_> = asking.collect();
    let rules =
        in_force.policy.iter().flat_map(|policy| &policy.rules).filter(|rule| asking.contains(&&rule.name));
    let groups: Vec<_> =
        rules.filter_map(|rule| Some(rule.approvers.as_ref()?.group.as_ref()?.0.as_str())).collect();

    let needed = call.intent.approvers().unwrap_or(1) as usize;
    let mut who = match needed.saturating_sub(request.votes.len()) {
        0 | 1 if request.votes.is_empty() => "an operator".to_owned(),
        0 | 1 => "one more operator".into(),
        more => format!("{more} operators"),
    };
    if !groups.is_empty() {
        who += &format!(" of {}", groups.join(" and "));
    }
    let what = if request.is_unknown_outcome() { "check the outcome of" } else { "approve" };
    let mut channels = lock(&envelope.messengers).clone();
    channels.extend(terms.approval_endpoint.as_ref().map(|_| "the tool's endpoint"));
    let how =
        if channels.is_empty() { String::new() } else { format!(" (asked through {})", channels.join(", ")) };
    format!("Waiting for {who} to {what} this call of {tool}{how}.")
}
