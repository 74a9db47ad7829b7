//! The page at `/q/dev`, and the one document that it polls.
//!
//! Whatever came from a caller is made visible here, and arguments go as text: a browser would round their numbers.

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use cameleer_control_proto::audit::Record;
use cameleer_control_proto::command::Decide;
use cameleer_control_proto::reply::{ApprovalRow, SwitchRow};
use cameleer_control_proto::{Command, text};
use serde_json::{Value, json};

use super::console::{Door, Failure, Sent, document};
use super::{Control, Integration, show};
use crate::audit::Wanted;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
/// The most waiting calls and records that one answer has.
const MOST: usize = 100;

pub(super) fn routes() -> Router<Control> {
    let file = |kind: &'static str, body: &'static str| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        get(move || std::future::ready((headers.clone(), body)))
    };
    Router::new()
        .route("/q/dev", file("text/html; charset=utf-8", include_str!("page.html")))
        .route("/q/dev/", get(async || Redirect::to("../dev")))
        .route("/q/dev/page.css", file("text/css; charset=utf-8", include_str!("page.css")))
        .route("/q/dev/page.js", file("text/javascript; charset=utf-8", include_str!("page.js")))
        .route("/q/dev/page/overview", get(overview))
        .route("/q/dev/page/calls/{handle}", get(call))
        .route("/q/dev/page/calls/{handle}/{verb}", post(decide))
}

async fn overview(door: Door) -> Result<Response, Failure> {
    let integration = &door.control.integration;
    let Integration { store, chain, .. } = &**integration;
    let list = show::list(integration).await?;
    let running = integration.envelope.running_calls().await?;
    let tools = list.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "description": text::visible(&text::cut(&tool.description, 200)),
            "isOn": tool.status == cameleer_control_proto::reply::ToolStatus::Enabled,
            "switches": tool.switches.iter().map(switch).collect::<Value>(),
            "running": running.iter().filter(|call| call.tool == tool.name).count(),
            "recent": integration.envelope.stats.recent(&tool.name),
        })
    });
    let waiting = store.read_aside(|tx| tx.waiting_requests(None, u64::MAX)).await?;
    let records =
        chain.last_records(Wanted::default(), MOST).await?;
    let overview = json!({
        "name": integration.name,
        "operator": text::visible(&door.operator.to_string()),
        "now": integration.store.now(),
        "tools": tools.collect::<Value>(),
        "waiting": waiting.iter().map(|call| (call.handle.clone(), call.votes.into())).collect::<serde_json::Map<_, _>>(),
        "order": waiting.iter().take(MOST).map(|call| call.handle.as_str()).collect::<Value>(),
        "records": records.iter().filter_map(|row| serde_json::from_str(&row.line).ok()).map(record).collect::<Value>(),
    });
    Ok(document(StatusCode::OK, &overview))
}

/// A call is fetched once, since its arguments may be large and never change.
async fn call(door: Door, Path(handle): Path<String>) -> Result<Response, Failure> {
    let ApprovalRow { tool, principal, arguments, reason, expires_at, outcome_unknown, approvers, .. } =
        door.control.integration.envelope.waiting_call(&handle).await?;
    let call = json!({
        "tool": tool,
        "principal": text::visible(&principal),
        "arguments": text::pretty_json(&arguments),
        "reason": text::visible(&reason),
        "expiresAt": expires_at,
        "outcomeUnknown": outcome_unknown,
        "approvers": approvers,
    });
    Ok(document(StatusCode::OK, &call))
}

async fn decide(
    door: Door,
    Path((handle, verb)): Path<(String, Verb)>,
    Sent(decide): Sent<Decide>,
) -> Result<Response, Failure> {
    let decide = Decide { handle, ..decide };
    let command = match verb {
        Verb::Approve => Command::Approve(decide),
        Verb::Deny => Command::Deny(decide),
    };
    let mut reply = door.control.execute(command, &door.operator).await?;
    reply["text"] = text::visible(&text::cut(reply["text"].as_str().unwrap_or_default(), 2000)).into();
    Ok(document(StatusCode::OK, &reply))
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Approve,
    Deny,
}

fn switch(row: &SwitchRow) -> Value {
    let SwitchRow { tool, tag, writes, principal, since, .. } = row;
    json!({"text": text::visible(&row.to_string()), "lift": {"tool": tool, "tag": tag, "writes": writes, "principal": principal, "since": since}})
}

fn record(Record { seq, time, entry, .. }: Record) -> Value {
    let cells = [
        entry.tool.clone().unwrap_or_default(),
        entry.principal.clone().unwrap_or_default(),
        entry.verdict(),
        entry.remarks(),
    ];
    json!({"seq": seq, "time": time, "cells": cells.map(|cell| text::visible(&cell).into_owned())})
}
