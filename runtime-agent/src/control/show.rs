//! The commands that only look: `list`, `search` and `show`.

use cameleer_control_proto::reply::{
    ApprovalRow, Approvals, Found, Shown, ToolDetail, ToolList, ToolRow, ToolStatus,
};
use cameleer_control_proto::{Error, ErrorCode};

use super::operator::Operator;
use crate::catalog::Tool;
use crate::host::AiRegistry;
use crate::policy::Switch;
use crate::store::{Approval, Lookup, Outline, Parked};

pub(super) async fn list(registry: &AiRegistry) -> Result<ToolList, Error> {
    // This read also brings in the switches of other processes.
    let pending_approvals = registry.0.store.waiting_count().await?;
    let (new, changed): (Vec<_>, Vec<_>) =
        registry.changes_to_accept().await.into_iter().partition(|change| change.pinned.is_null());
    Ok(ToolList {
        tools: registry.tools().iter().map(|tool| tool_row(registry, tool)).collect(),
        pending_approvals,
        withdrawn: changed.into_iter().map(|change| change.name).collect(),
        unaccepted: new.into_iter().map(|change| change.name).collect(),
    })
}

pub(super) fn search(registry: &AiRegistry, query: &str, limit: usize) -> Found {
    let is_on = |tool: &Tool| {
        registry.0.switchboard.holding(&tool.subject, None, registry.0.config.clock.now()).is_none()
    };
    Found {
        tools: registry.search(query, limit, is_on).iter().map(|tool| tool_row(registry, tool)).collect(),
    }
}

pub(super) async fn one(registry: &AiRegistry, name: &str, operator: &Operator) -> Result<Shown, Error> {
    if let Some(change) = registry.changes_to_accept().await.into_iter().find(|change| change.name == name) {
        registry.0.store.note_shown(change.name.clone(), change.hash.clone(), operator.to_string()).await?;
        return Ok(Shown::Change(Box::new(change)));
    }
    if let Some(tool) = registry.tool(name) {
        let mut calls = registry.running_calls().await?;
        calls.retain(|call| call.tool == name);
        return Ok(Shown::Tool(Box::new(ToolDetail {
            row: tool_row(registry, &tool),
            definition_hash: tool.definition.hash.clone(),
            input_schema: tool.definition.input_schema().clone(),
            output_schema: tool.definition.output_schema().cloned(),
            envelope: tool.guards.describe(),
            running: calls.len() as u64,
            calls,
            replica: registry.0.store.replica().into(),
        })));
    }
    match registry.0.store.look_up(name).await? {
        Lookup::Waiting(parked) => Ok(Shown::Approval(Box::new(approval_row(registry, parked)))),
        // Handles hold digits nearly always, and tools' names seldom.
        missing @ Lookup::Missing(_) => {
            let (no_tool, no_handle) = (registry.no_such_tool(name), registry.not_waiting(name, missing));
            let suggests =
                |error: &Error| error.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean"));
            let is_handle =
                !suggests(&no_tool) && (suggests(&no_handle) || name.contains(|c: char| c.is_ascii_digit()));
            Err(if is_handle { no_handle } else { no_tool })
        }
        other => Err(registry.not_waiting(name, other)),
    }
}

fn tool_row(registry: &AiRegistry, tool: &Tool) -> ToolRow {
    let (definition, now) = (&tool.definition, registry.0.config.clock.now());
    let switches = registry.0.switchboard.find(|switch| switch.covers(&tool.subject, now));
    ToolRow {
        integration: registry.name().to_owned(),
        name: definition.name.clone(),
        description: definition.description.clone(),
        tags: definition.tags.clone(),
        read_only: tool.is_read_only(),
        destructive: definition.hints.destructive == Some(true),
        version: definition.version.clone(),
        status: if switches.iter().any(|it| it.principal.is_none()) {
            ToolStatus::Disabled
        } else {
            ToolStatus::Enabled
        },
        switches: switches.iter().map(Switch::row).collect(),
    }
}

pub(crate) async fn approvals(registry: &AiRegistry, after: Option<&str>) -> Result<Approvals, Error> {
    let read_cursor = |text: &str| {
        let cursor = text.split_once('-').and_then(|(since, call)| since.parse().ok().zip(call.parse().ok()));
        cursor.ok_or_else(|| Error::new(ErrorCode::BadRequest, "`after` is not the `next` of a page"))
    };
    let page = registry.0.store.waiting_page(after.map(read_cursor).transpose()?).await?;
    Ok(Approvals {
        approvals: page.calls.into_iter().map(|(approval, call)| row(registry, approval, call)).collect(),
        next: page.next.map(|(since, call)| format!("{since}-{call}")),
    })
}

pub(crate) fn approval_row(registry: &AiRegistry, Parked { approval, intent }: Parked) -> ApprovalRow {
    let call = Outline {
        arguments: intent.arguments.clone(),
        is_cut: false,
        call_id: intent.caller.call_id.clone(),
        conversation: intent.caller.conversation_id().map(str::to_owned),
        approvers: intent.terms.approvers,
    };
    row(registry, approval, call)
}

fn row(registry: &AiRegistry, approval: Approval, call: Outline) -> ApprovalRow {
    ApprovalRow {
        integration: registry.name().to_owned(),
        approvers: registry.approvers(&approval.tool, call.approvers).unwrap_or(1),
        handle: approval.handle,
        tool: approval.tool,
        principal: approval.principal,
        arguments: call.arguments,
        arguments_cut: call.is_cut,
        reason: approval.reason,
        requested_at: approval.requested_at,
        expires_at: approval.expires_at,
        call_id: call.call_id,
        conversation_id: call.conversation,
        outcome_unknown: approval.outcome_unknown,
        approved_by: approval.votes.into_iter().filter_map(|vote| vote.operator).collect(),
        replica: approval.replica,
    }
}
