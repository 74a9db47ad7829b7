//! The calls that wait, and what has become of one that the page shows.

use std::collections::{BTreeMap, HashMap, HashSet};

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use cameleer_control_proto::audit::{Outcome, Record};
use cameleer_control_proto::reply::{ApprovalRow, AuditRow};
use cameleer_control_proto::{Error, ErrorCode};
use serde_json::{Value, json};

use super::{Query, fields};
use crate::control::console::{Door, Failure, document};
use crate::control::{Integration, audit};
use crate::envelope::{NotWaiting, WaitingBrief};
use crate::lifecycle::Verdict;

const MOST_LISTED: usize = 200;

/// Takes `principal`, `tool`, `most`, and the handles that the page has `shown`.
pub(super) async fn waiting(door: Door, Query(query): Query) -> Result<Response, Failure> {
    let all = door.control.integration.envelope.waiting_in_brief().await?;
    let shown: HashSet<_> = query.get("shown").iter().flat_map(|shown| shown.split(',')).collect();
    let votes =
        all.iter().filter(|call| shown.contains(call.handle.as_str())).map(|call| (&call.handle, call.votes));
    let fits = |name: &str, value: &String| query.get(name).is_none_or(|wanted| wanted == value);
    let matching: Vec<_> =
        all.iter().filter(|call| fits("principal", &call.principal) && fits("tool", &call.tool)).collect();
    let most = query.get("most").and_then(|most| most.parse().ok()).unwrap_or(MOST_LISTED).min(MOST_LISTED);
    let waiting = json!({
        "matching": matching.len(),
        "deniable": matching.iter().filter(|call| !call.is_unknown).count(),
        "first": in_turns(&matching).into_iter().take(most).map(|call| call.handle.as_str()).collect::<Value>(),
        "votes": votes.collect::<HashMap<_, _>>(),
        "principals": counts(all.iter().map(|call| &call.principal)),
        "tools": counts(all.iter().map(|call| &call.tool)),
    });
    Ok(document(StatusCode::OK, &waiting))
}

/// Principals take turns, so that one's hundred calls do not hide another's one.
fn in_turns<'a>(oldest_first: &[&'a WaitingBrief]) -> Vec<&'a WaitingBrief> {
    let mut turns: HashMap<_, usize> = HashMap::new();
    let with_turn = |call: &&'a WaitingBrief| {
        let turn = turns.entry((&call.principal, call.is_unknown)).or_default();
        *turn += 1;
        (*turn, *call)
    };
    let mut calls: Vec<_> = oldest_first.iter().map(with_turn).collect();
    calls.sort_by_key(|(turn, call)| (*turn, !call.is_unknown));
    calls.into_iter().map(|(_, call)| call).collect()
}

/// The most frequent first.
fn counts<'a>(names: impl Iterator<Item = &'a String>) -> Vec<(&'a String, usize)> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.truncate(MOST_LISTED);
    counts
}

/// A call that waits is fetched once, since its arguments may be large and never change.
pub(super) async fn call(door: Door, Path(handle): Path<String>) -> Result<Response, Failure> {
    let integration = &door.control.integration;
    let envelope = &integration.envelope;
    let view = match envelope.look_up(&handle).await? {
        Ok(waiting) => json!({"call": card(integration, envelope.approval_row(waiting)).await?}),
        Err(NotWaiting::Over { handle, verdict, .. }) => {
            json!({"fate": fate(&door, &handle, &verdict).await?})
        }
        Err(other) => return Err(envelope.not_waiting(&handle, other).into()),
    };
    Ok(document(StatusCode::OK, &view))
}

async fn card(integration: &Integration, row: ApprovalRow) -> Result<Value, Error> {
    let runs = if row.outcome_unknown { runs(integration, &row.handle).await? } else { Vec::new() };
    let began = |record: &Record| {
        record.time - std::time::Duration::from_millis(record.entry.duration_ms.unwrap_or(0))
    };
    Ok(json!({
        "tool": row.tool,
        "principal": row.principal,
        "fields": fields::of(&row.arguments.into()),
        "reason": row.reason,
        "expiresAt": row.expires_at,
        "outcomeUnknown": row.outcome_unknown,
        "attempts": row.attempt,
        "runs": runs.iter().map(|(record, _)| began(record)).collect::<Vec<_>>(),
        "approvers": row.approvers,
    }))
}

async fn fate(door: &Door, handle: &str, verdict: &Verdict) -> Result<Value, Error> {
    let (vote, then) = match verdict {
        Verdict::Approved { vote, then } => (Some(vote), then.as_deref().or(Some("it is running"))),
        Verdict::Settled { vote, is_done } => {
            (Some(vote), Some(if *is_done { "it was done" } else { "it was not done" }))
        }
        Verdict::Denied { vote, .. } => (Some(vote), vote.reason.as_deref()),
        Verdict::Withdrawn { .. } | Verdict::Expired { .. } | Verdict::Restored { .. } => (None, None),
    };
    let has_run = matches!(verdict, Verdict::Approved { then: Some(_), .. });
    let mut runs = if has_run { runs(&door.control.integration, handle).await? } else { Vec::new() };
    runs.retain(|(record, _)| record.entry.handle.as_deref() == Some(handle));
    let run = runs.last();
    Ok(json!({
        "verdict": verdict.word(),
        "by": vote.map(|vote| vote.operator.as_ref().unwrap_or(&vote.approver)),
        "at": vote.map(|vote| vote.at),
        "then": then,
        "isRunning": matches!(verdict, Verdict::Approved { then: None, .. }),
        "hasFailed": run.is_some_and(|(record, _)| record.entry.outcome != Some(Outcome::Completed)),
        "result": run.and_then(|(_, row)| row.result.as_ref()),
    }))
}

/// The records of the runs of the call that has had `handle`, unless they have left the chain.
async fn runs(integration: &Integration, handle: &str) -> Result<Vec<(Record, AuditRow)>, Error> {
    let rows = match audit::show(integration, handle).await {
        Err(error) if error.code == ErrorCode::UnknownRecord => Vec::new(),
        found => found?.rows,
    };
    let records =
        rows.into_iter().filter_map(|row| Some((serde_json::from_str::<Record>(&row.line).ok()?, row)));
    let is_run = |record: &Record| {
        !record.entry.duplicate && record.entry.outcome.is_some_and(|it| it != Outcome::Timeout)
    };
    Ok(records.filter(|(record, _)| is_run(record)).collect())
}
