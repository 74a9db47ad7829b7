//! How the integration stands: for the page's header, its tools and switches, and its budgets, grants and servers.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use bigdecimal::{BigDecimal, ToPrimitive};
use cameleer_control_proto::reply::ToolStatus;
use cameleer_control_proto::{PROTOCOL, text};
use serde_json::{Value, json};

use crate::control::console::{Door, Failure, document};
use crate::control::{Integration, show};
use crate::policy::{Policy, Right, in_words};
use crate::store::{StoreError, Switch, Tx};

/// Of each budget, so many balances are read, and the largest of them shown.
const BALANCES_READ: u64 = 10_000;
const BALANCES_SHOWN: usize = 20;

pub(super) async fn overview(door: Door) -> Result<Response, Failure> {
    let Integration { name, store, envelope, .. } = &*door.control.integration;
    // A store that cannot be read must not take the button away that stops the writes.
    let waiting = store.read(|tx| Ok(tx.totals.waiting)).await.ok();
    let rights = envelope.rulebook.last_known();
    let switches = in_force(&door.control.integration);
    let stops_all_writes = |switch: &Switch| {
        switch.tools.tool == "*" && switch.tools.tag.is_none() && switch.principal.is_none()
    };
    let overview = json!({
        "name": name,
        "protocol": PROTOCOL,
        "operator": door.operator.to_string(),
        "mayDecide": rights.check_right(&door.operator, Right::Decide).is_ok(),
        "mayAdminister": rights.check_right(&door.operator, Right::Administer).is_ok(),
        "now": store.now(),
        "waiting": waiting,
        "writesAreOff": switches.iter().any(stops_all_writes),
        "switches": switches.iter().map(Switch::row).collect::<Vec<_>>(),
    });
    Ok(document(StatusCode::OK, &overview))
}

fn in_force(integration: &Integration) -> Vec<Switch> {
    let now = integration.store.now();
    integration.switchboard.find(|switch| switch.until.is_none_or(|until| until > now))
}

pub(super) async fn tools(door: Door) -> Result<Response, Failure> {
    let integration = &door.control.integration;
    let list = show::list(integration).await?;
    let running = integration.envelope.running_calls().await?;
    let tools = list.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "description": text::cut(&tool.description, 200),
            "writes": !tool.read_only,
            "isOn": tool.status == ToolStatus::Enabled,
            "isOffForSome": !tool.switches.is_empty(),
            "running": running.iter().filter(|call| call.tool == tool.name).count(),
            "recent": integration.envelope.stats.recent(&tool.name),
        })
    });
    Ok(document(StatusCode::OK, &tools.collect::<Value>()))
}

pub(super) async fn limits(door: Door) -> Result<Response, Failure> {
    let integration = &door.control.integration;
    let mut budgets = Vec::new();
    if let Some(policy) = &integration.envelope.rulebook.in_force().await?.policy {
        let policy = Arc::clone(policy);
        budgets = integration.store.read_aside(move |tx| bars(tx, &policy)).await?;
    }
    let limits = json!({
        "budgets": budgets,
        "grants": integration.grants().await?.grants,
        "servers": integration.describe_servers().servers,
    });
    Ok(document(StatusCode::OK, &limits))
}

/// Amounts go as text: a browser would round them.
fn bars(tx: &Tx<'_>, policy: &Policy) -> Result<Vec<Value>, StoreError> {
    let exact = |amount: &BigDecimal| amount.normalized().to_plain_string();
    let mut bars = Vec::new();
    for (rule, budget) in policy.rules.iter().filter_map(|rule| Some((rule, rule.budget.as_ref()?))) {
        let mut balances = tx.balances_of(&rule.name, BALANCES_READ)?;
        balances.sort_by(|(_, one), (_, other)| other.cmp(one));
        let unshown = balances.len().saturating_sub(BALANCES_SHOWN);
        let shown = balances.iter().take(BALANCES_SHOWN).map(|(principal, spent)| {
            let share = spent.to_f64().zip(budget.max.to_f64()).map(|(spent, max)| (spent / max).min(1.0));
            json!({"principal": principal, "spent": exact(spent), "share": share})
        });
        bars.push(json!({
            "rule": rule.name,
            "max": exact(&budget.max),
            "window": in_words(budget.window),
            "countsCalls": budget.sum.is_none(),
            "isShared": budget.per.is_some(),
            "balances": shown.collect::<Value>(),
            "unshown": unshown,
        }));
    }
    Ok(bars)
}
