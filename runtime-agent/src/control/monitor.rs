//! `/q/health` and `/q/metrics`, on every listener.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use cameleer_control_proto::reply::ServerStatus;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::console::{Failure, document, viewer};
use super::{Control, Integration};
use crate::catalog::Tool;
use crate::envelope::Labels;

/// Anyone may ask whether we are ready, so the store is tried at most this often. It is also how long a try may take.
const PROBE: Duration = Duration::from_secs(1);

pub(crate) fn routes(control: Control) -> Router {
    let last = Arc::new(Mutex::new(None));
    let ready =
        get(move |State(control): State<Control>| async move { ready(&control.integration, &last).await });
    Router::new()
        .route("/q/health", ready.clone())
        .route("/q/health/ready", ready)
        .route("/q/health/live", get(async || health(&[])))
        .route("/q/metrics", get(metrics))
        .with_state(control)
}

async fn ready(integration: &Integration, last: &Mutex<Option<(Instant, bool)>>) -> Response {
    let store = &integration.store;
    let mut last = last.lock().await;
    let answered = match *last {
        Some((at, answered)) if at.elapsed() < PROBE => answered,
        _ => {
            let answered =
                timeout(PROBE, store.commit_in(store.scope(Default::default), |tx| tx.probe())).await.is_ok();
            last.insert((Instant::now(), answered)).1
        }
    };
    health(&[
        ("store", answered && store.failure().is_none()),
        ("accepting-calls", !integration.envelope.tasks.is_closed()),
    ])
}

/// As MicroProfile Health has it.
fn health(checks: &[(&str, bool)]) -> Response {
    let word = |is_up| if is_up { "UP" } else { "DOWN" };
    let is_up = checks.iter().all(|(_, is_up)| *is_up);
    let checks: Vec<_> =
        checks.iter().map(|(name, is_up)| json!({"name": name, "status": word(*is_up)})).collect();
    document(
        if is_up { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
        &json!({"status": word(is_up), "checks": checks}),
    )
}

async fn metrics(State(control): State<Control>, headers: HeaderMap) -> Result<Response, Failure> {
    let integration = &control.integration;
    let mut all = Registry::with_prefix("cameleer");
    if !control.settings.is_local {
        viewer(&control, &headers).await?;
    }
    let stats = &integration.envelope.stats;
    let store = &integration.store;
    let now = integration.store.now();
    all.register("calls", "Calls that this process answered, by what was decided", stats.calls.clone());
    all.register(
        "call_outcomes",
        "Calls that ran in this process, by how they ended",
        stats.outcomes.clone(),
    );
    all.register("call_duration_seconds", "How long they ran", stats.durations.clone());

    let tools = integration.catalog.tools();
    let mut gauge = |name, help, values: &mut dyn Iterator<Item = (&str, i64)>| {
        let family = Family::<Labels, Gauge>::default();
        values.for_each(|(tool, value)| _ = family.get_or_create(&vec![("tool", tool.into())]).set(value));
        all.register(name, help, family);
    };
    let is_off = |tool: &Tool| integration.switchboard.holding(&tool.subject, None, now).is_some();
    gauge(
        "tool_disabled",
        "Whether a switch holds the tool off for everyone",
        &mut tools.iter().map(|it| (it.name(), is_off(it).into())),
    );
    gauge(
        "breaker_open",
        "Whether the tool's circuit breaker is open",
        &mut tools.iter().filter_map(|it| Some((it.name(), it.breaker.is_open()?.into()))),
    );
    // Without the store these are not known, and the rest is needed most.
    if let Ok(Ok(approvals)) =
        timeout(2 * PROBE, store.read_aside(|tx| tx.waiting_requests(None, u64::MAX))).await
    {
        let mut waiting: HashMap<_, _> = tools.iter().map(|tool| (tool.name(), (0, 0))).collect();
        for approval in &approvals {
            let (count, oldest) = waiting.entry(&approval.tool).or_default();
            (*count, *oldest) =
                (*count + 1, (now - approval.waiting_since.unwrap_or(now)).num_seconds().max(*oldest));
        }
        gauge(
            "waiting_calls",
            "Calls that wait for a decision, in the whole integration",
            &mut waiting.iter().map(|(tool, it)| (*tool, it.0)),
        );
        gauge(
            "oldest_waiting_call_age_seconds",
            "How long the oldest has waited",
            &mut waiting.iter().map(|(tool, it)| (*tool, it.1)),
        );
    }
    let servers = Family::<Labels, Gauge>::default();
    for server in integration.describe_servers().servers {
        servers
            .get_or_create(&vec![("server", server.name)])
            .set((server.status == ServerStatus::Down).into());
    }
    all.register("server_down", "Whether an imported MCP server cannot be reached", servers);
    let writable = Gauge::<i64>::default();
    writable.set(store.failure().is_none().into());
    all.register("store_writable", "Whether the last write to the store succeeded", writable);

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &all).expect("a string takes any text");
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response())
}
