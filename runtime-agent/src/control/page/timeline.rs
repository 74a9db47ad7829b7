//! A page of records, the newest first.

use axum::http::StatusCode;
use axum::response::Response;
use cameleer_control_proto::audit::{Decision, Outcome, Record};
use cameleer_control_proto::command::AuditSearch;
use cameleer_control_proto::reply::AuditRow;
use cameleer_control_proto::text;
use serde_json::{Value, json};

use super::{Query, fields};
use crate::control::audit;
use crate::control::console::{Door, Failure, document};

const ROWS: usize = 30;

/// Takes `principal`, `tool`, `text`, and the `through` that the page before has given as `next`.
pub(super) async fn timeline(door: Door, Query(mut query): Query) -> Result<Response, Failure> {
    let asked = AuditSearch {
        through: query.get("through").and_then(|seq| seq.parse().ok()),
        backwards: true,
        most: Some(ROWS),
        grep: query.remove("text"),
        tool: query.remove("tool"),
        principal: query.remove("principal"),
        ..AuditSearch::default()
    };
    let found = audit::search(&door.control.integration, asked, door.control.settings.json).await?;
    let page = json!({
        "rows": found.rows.iter().filter_map(row).collect::<Value>(),
        "next": (found.through > found.after).then_some(found.through),
        "missing": found.missing,
    });
    Ok(document(StatusCode::OK, &page))
}

fn row(row: &AuditRow) -> Option<Value> {
    let Record { seq, time, entry, .. } = serde_json::from_str(&row.line).ok()?;
    let is_refused = matches!(
        entry.decision,
        Decision::Invalid
            | Decision::Rejected
            | Decision::Denied
            | Decision::Disabled
            | Decision::RateLimited
            | Decision::CircuitOpen
    );
    let arguments = row.arguments.as_ref().and_then(Value::as_object).into_iter().flatten();
    let gist = arguments.take(4).map(|(name, value)| {
        (text::cut(name, 30).into_owned(), text::cut(&value.to_string(), 60).into_owned())
    });
    Some(json!({
        "seq": seq,
        "time": time,
        "tool": entry.tool,
        "principal": entry.principal,
        "verdict": entry.verdict(),
        "isBad": is_refused || entry.outcome.is_some_and(|outcome| outcome != Outcome::Completed),
        "remarks": entry.remarks(),
        "gist": gist.collect::<Vec<_>>(),
        "fields": row.arguments.as_ref().map(fields::of).unwrap_or_default(),
        "result": row.result,
        "journal": row.journal,
        "traceId": entry.trace_id,
    }))
}
