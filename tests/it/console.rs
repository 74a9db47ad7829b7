//! The dev console, and who gets in.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, World, http, orders, says};

#[test]
fn every_command_works_by_url_and_needs_the_token() {
    let (mut world, app) = World::running(&orders(&Backend::new(), ""), "--console");
    let url = format!("--url {}", app.url);
    world.run(&format!("tool disable refund {url}")).fails(3, "CAMELEER_TOKEN");
    world.variables.push(("CAMELEER_TOKEN".into(), "stale".into()));
    world.run(&format!("tool approvals {url}")).fails(3, "does not accept that token");
    world.variables.push(("CAMELEER_TOKEN".into(), world.json("console")["token"].as_str().unwrap().into()));

    let handle = world.park(&format!("refund {url}"), json!({"id": "A"}));
    for line in [
        "tool list",
        "tool approvals",
        &format!("tool show {handle}"),
        "audit export",
        "audit head",
        "audit verify",
        "console",
        "log",
    ] {
        assert_eq!(world.json_lines(&format!("{line} {url}")), world.json_lines(line), "{line}");
    }
    assert_eq!(world.ok(&format!("tool approve {handle} {url}")), "Refunded A\n");
    assert_eq!(world.records()[1]["operator"], "token:console");
    assert_eq!(world.ok(&format!("tool disable --writes app {url}")), "tool refund disabled\n");
    world.run(&format!("tool enable refund other {url}")).fails(3, "is `app`, and not `other`");
    world.ok(&format!("stop {url}"));
    assert_eq!(world.wait(&app), 0);
    world.run(&format!("tool list {url}")).fails(3, "did not answer");
}

impl World {
    fn json_lines(&self, line: &str) -> String {
        self.ok(&format!("{line} --json"))
    }
}

#[test]
fn the_json_endpoints_are_those_of_the_contract() {
    let (world, app) = World::running(
        &orders(&Backend::new(), ""),
        "--console --prop camel.server.dev-console-tokens=desk=s3cret",
    );
    let handle = world.park("refund", json!({"id": "A"}));
    let at = |path: &str| format!("{}/q/dev/{path}", app.url);
    assert_eq!(http().get(at("tools")).send().unwrap().json::<Value>().unwrap(), world.json("tool list"));
    for request in [
        http().get(at("approvals")),
        http().post(at("tools/refund/disable")),
        http().post(at(&format!("approvals/{handle}/approve"))).bearer_auth("wrong"),
    ] {
        assert_eq!(request.send().unwrap().status(), 401);
    }
    assert_eq!(http().get(at("tools/refund/disable")).bearer_auth("s3cret").send().unwrap().status(), 405);

    let post = |path: &str, body: &'static str| {
        http().post(at(path)).bearer_auth("s3cret").body(body).send().unwrap()
    };
    assert_eq!(post("tools/lookup/disable", "").json::<Value>().unwrap()["results"][0]["status"], "disabled");
    assert_eq!(post("tools/lookpu/enable", "").status(), 404);
    let denied: Value =
        post(&format!("approvals/{handle}/deny"), r#"{"by": "on-call", "reason": "no"}"#).json().unwrap();
    says(denied["text"].clone(), "denied by on-call");
    assert_eq!(world.json("console")["token"], Value::Null);
}

#[test]
fn the_listener_refuses_foreign_hosts_and_origins() {
    let (world, app) = World::running(&orders(&Backend::new(), ""), "--mcp --console");
    assert!(app.url.starts_with("http://127.0.0.1:"));
    for (name, value) in [("host", "rebound.example"), ("origin", "https://evil.example"), ("origin", "null")]
    {
        assert_eq!(
            Mcp::at(&app.url).prepare("tools/list", json!({})).header(name, value).send().unwrap().status(),
            403
        );
        assert_eq!(
            http().get(format!("{}/q/dev/tools", app.url)).header(name, value).send().unwrap().status(),
            403
        );
    }
    for open in ["camel.server.host=0.0.0.0", "camel.server.public-url=https://tools.example"] {
        world.run(&format!("run app.camel.yaml --mcp --prop {open}")).fails(1, "camel.server.mcp-auth");
    }
    let proxied =
        world.start("app.camel.yaml --console --prop camel.server.public-url=https://tools.example");
    assert_eq!(
        http()
            .get(format!("{}/q/dev/tools", proxied.url))
            .header("host", "tools.example")
            .send()
            .unwrap()
            .status(),
        401
    );
}
