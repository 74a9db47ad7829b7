//! Probes and metrics.

use serde_json::json;

use crate::harness::{Backend, World, http, orders, says, tool};

#[test]
fn metrics_count_calls_and_show_what_waits_is_off_or_is_open() {
    let failing = tool(
        "flaky",
        "circuitBreakerThreshold: 1, audit: false",
        "throwException: {exceptionType: IOException}",
    );
    let (world, app) = World::running(&(orders(&Backend::new(), "") + &failing), "--mcp");
    let mcp = crate::harness::Mcp::at(&app.url);
    ["lookup", "lookup", "refund", "flaky", "flaky", "made\"up"]
        .iter()
        .for_each(|name| drop(mcp.call(name, json!({}))));
    world.ok("tool disable lookup");
    let metrics = http().get(format!("{}/q/metrics", app.url)).send().unwrap().text().unwrap();
    for line in [
        r#"calls_total{tool="lookup",decision="allowed"} 2"#,
        r#"calls_total{tool="refund",decision="approval-required"} 1"#,
        r#"calls_total{tool="flaky",decision="circuit-open"} 1"#,
        r#"calls_total{tool="",decision="invalid"} 1"#,
        r#"call_outcomes_total{tool="flaky",outcome="error"} 1"#,
        r#"call_duration_seconds_count{tool="lookup"} 2"#,
        r#"waiting_calls{tool="refund"} 1"#,
        r#"oldest_waiting_call_age_seconds{tool="lookup"} 0"#,
        r#"breaker_open{tool="flaky"} 1"#,
        r#"tool_disabled{tool="lookup"} 1"#,
        "store_writable 1",
    ] {
        says(&*metrics, &format!("\ncameleer_{line}\n"));
    }
}

#[test]
fn behind_a_proxy_only_the_probes_are_open() {
    let flags = "--console --prop camel.server.public-url=https://tools.example --prop camel.server.dev-console-tokens=scraper=t";
    let (_world, app) = World::running(&orders(&Backend::new(), ""), flags);
    let get = |path: &str| http().get(format!("{}/q/{path}", app.url));
    let statuses = ["health", "health/live", "health/ready", "metrics", "dev/page/overview"]
        .map(|path| get(path).send().unwrap().status());
    assert_eq!(statuses, [200, 200, 200, 401, 401]);
    assert_eq!(get("metrics").bearer_auth("t").send().unwrap().status(), 200);
}
