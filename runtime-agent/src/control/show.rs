//! The commands that only look: `list`, `search` and `show`.

use cameleer_control_proto::Error;
use cameleer_control_proto::reply::{Found, Shown, ToolDetail, ToolList, ToolRow, ToolStatus};

use super::Integration;
use crate::catalog::{EntryKind, Tool};
use crate::envelope::NotWaiting;
use crate::operator::Operator;
use crate::store::Switch;

pub(super) async fn list(integration: &Integration) -> Result<ToolList, Error> {
    // This read also brings in the switches and the policy of other processes.
    let pending_approvals = integration.store.read(|tx| Ok(tx.totals.waiting)).await?;
    let _ = integration.envelope.rulebook.in_force().await;
    let (new, changed): (Vec<_>, Vec<_>) =
        integration.catalog.changes_to_accept().await.into_iter().partition(|change| change.pinned.is_null());
    let (tools, reads): (Vec<_>, Vec<_>) =
        integration.catalog.tools().into_iter().partition(|tool| tool.definition.kind() == EntryKind::Tool);
    Ok(ToolList {
        tools: tools.iter().map(|tool| tool_row(integration, tool)).collect(),
        reads: reads.iter().map(|read| tool_row(integration, read)).collect(),
        pending_approvals,
        withdrawn: changed.into_iter().map(|change| change.name).collect(),
        unaccepted: new.into_iter().map(|change| change.name).collect(),
    })
}

pub(super) async fn search(integration: &Integration, query: &str, limit: usize) -> Found {
    let now = integration.store.now();
    let is_on = |tool: &Tool| integration.switchboard.holding(&tool.subject, None, now).is_none();
    let found = integration.catalog.search_by_meaning(query, limit, is_on).await;
    Found { tools: found.iter().map(|tool| tool_row(integration, tool)).collect() }
}

pub(super) async fn one(integration: &Integration, name: &str, operator: &Operator) -> Result<Shown, Error> {
    if let Some(change) =
        integration.catalog.changes_to_accept().await.into_iter().find(|change| change.name == name)
    {
        integration.catalog.note_shown(&change, operator).await?;
        return Ok(Shown::Change(Box::new(change)));
    }
    if let Some(tool) = integration.catalog.tool(name) {
        let mut calls = integration.envelope.running_calls().await?;
        calls.retain(|call| call.tool == name);
        return Ok(Shown::Tool(Box::new(ToolDetail {
            row: tool_row(integration, &tool),
            definition_hash: tool.definition.hash.clone(),
            input_schema: tool.definition.input_schema().clone(),
            output_schema: tool.definition.output_schema().cloned(),
            envelope: tool.guards.describe(),
            running: calls.len() as u64,
            calls,
            replica: integration.store.replica().into(),
        })));
    }
    match integration.envelope.look_up(name).await? {
        Ok(waiting) => Ok(Shown::Approval(Box::new(integration.envelope.approval_row(waiting)))),
        // Handles hold digits nearly always, and tools' names seldom.
        Err(missing @ NotWaiting::Missing(_)) => {
            let no_tool = integration.catalog.no_such_tool(name);
            let no_handle = integration.envelope.not_waiting(name, missing);
            let suggests =
                |error: &Error| error.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean"));
            let is_handle =
                !suggests(&no_tool) && (suggests(&no_handle) || name.contains(|c: char| c.is_ascii_digit()));
            Err(if is_handle { no_handle } else { no_tool })
        }
        Err(other) => Err(integration.envelope.not_waiting(name, other)),
    }
}

fn tool_row(integration: &Integration, tool: &Tool) -> ToolRow {
    let definition = &tool.definition;
    let now = integration.store.now();
    let switches = integration.switchboard.find(|switch| switch.covers(&tool.subject, now));
    ToolRow {
        integration: integration.name.clone(),
        name: definition.name.clone(),
        description: definition.description.clone(),
        tags: definition.tags.clone(),
        read_only: tool.is_read_only(),
        destructive: definition.hints.destructive == Some(true),
        asks: integration.envelope.asks(tool, &integration.envelope.rulebook.last_known()),
        version: definition.version.clone(),
        status: if switches.iter().any(|it| it.principal.is_none()) {
            ToolStatus::Disabled
        } else {
            ToolStatus::Enabled
        },
        switches: switches.iter().map(Switch::row).collect(),
    }
}
