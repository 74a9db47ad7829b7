//! An operator's ordinary day.

use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Backend, Mcp, World, orders, repository, says, tool, until};

#[test]
fn the_example_is_operated_as_the_specification_shows() {
    let world = World::new();
    let orders = world.start(&format!("{} --mcp", repository().join("examples/orders.camel.yaml").display()));
    let asked = Mcp::at(&orders.url).call("refund", json!({"orderId": "A-1", "amount": 25.5}));
    let handle = asked["_meta"]["io.cameleer/approvalHandle"].as_str().unwrap();
    assert_eq!(
        (&asked["isError"], &asked["_meta"]["io.cameleer/status"]),
        (&json!(true), &json!("approval-required"))
    );

    let approve = format!("tool approve {handle} --by on-call");
    let lines = [
        "tool list orders",
        "tool disable refund orders",
        &approve,
        "tool enable refund orders",
        &approve,
        &approve,
        "audit verify",
    ];
    assert_snapshot!(world.transcript(&lines), @r#"
    $ cameleer tool list orders
    NAME    TAGS    READ-ONLY  DESTRUCTIVE  VERSION  STATUS
    lookup  orders  yes                     1        enabled
    refund  orders             yes          2        enabled
    Pending approvals: 1
    $ cameleer tool disable refund orders
    tool refund disabled
    $ cameleer tool approve HANDLE__________ --by on-call
    error: tool `refund` is disabled by the switch `refund`, set by unix:USER, so the call still waits
    hint: enable the tool first, or deny the call
    [exit 1]
    $ cameleer tool enable refund orders
    tool refund enabled
    $ cameleer tool approve HANDLE__________ --by on-call
    Refunded 25.5 on order A-1
    $ cameleer tool approve HANDLE__________ --by on-call
    error: call HANDLE__________ of `refund` was already approved by on-call (unix:USER) at TIME: it completed
    [exit 1]
    $ cameleer audit verify
    ok: records 1 to 5 are intact
    head: 5:HASH
    "#);

    let answered = Mcp::at(&orders.url).call("refund", json!({"amount": "25.50", "orderId": "A-1"}));
    assert_eq!(answered["content"][0]["text"], "Refunded 25.5 on order A-1");
    assert_eq!(answered["_meta"]["io.cameleer/duplicate"], true);
    says(answered["content"][1]["text"].clone(), "did not run again");
}

#[test]
fn json_has_the_fields_of_the_contract() {
    let (world, _) = World::running(&orders(&Backend::new(), ""), "");
    let lines = [
        r#"tool call refund --principal bot --args '{"id": "A"}' --json"#,
        "tool approvals --json",
        "tool disable lookup --json",
        "tool enable lookup --json",
        "tool list --json",
        r#"tool call lookup --args '{"id": "A"}' --json"#,
        "tool call refnd --json",
        "audit verify --json",
    ];
    assert_snapshot!(world.transcript(&lines), @r#"
    $ cameleer tool call refund --principal bot --args '{"id": "A"}' --json
    {"status":"approval-required","text":"Approval required: this call of refund has not run, and waits for a person (handle HANDLE__________). Tell the user, and make the same call again later to learn the outcome.","duplicate":false,"handle":"HANDLE__________"}
    [exit 4]
    $ cameleer tool approvals --json
    {"approvals":[{"integration":"app","handle":"HANDLE__________","id":"HANDLE__________-1","attempt":0,"tool":"refund","principal":"bot","arguments":{"id":"A"},"reason":"the tool is destructive","requestedAt":"TIME","expiresAt":"TIME","outcomeUnknown":false,"approvers":1,"approvedBy":[],"replica":"HOST:PID"}]}
    $ cameleer tool disable lookup --json
    {"results":[{"integration":"app","tool":"lookup","status":"disabled","running":0,"cancelled":0}]}
    $ cameleer tool enable lookup --json
    {"results":[{"integration":"app","tool":"lookup","status":"enabled","running":0,"cancelled":0}]}
    $ cameleer tool list --json
    {"tools":[{"integration":"app","name":"lookup","description":"lookup","tags":[],"readOnly":true,"destructive":false,"asks":"never","version":"1","status":"enabled"},{"integration":"app","name":"refund","description":"refund","tags":[],"readOnly":false,"destructive":true,"asks":"always","version":"1","status":"enabled"}],"pendingApprovals":1}
    $ cameleer tool call lookup --args '{"id": "A"}' --json
    {"status":"completed","text":"Order A","duplicate":false}
    $ cameleer tool call refnd --json
    {"error":{"code":"unknown-tool","message":"no tool named `refnd` in `app`","hint":"did you mean `refund`?"}}
    [exit 1]
    $ cameleer audit verify --json
    {"ok":true,"from":1,"to":4,"head":"4:HASH"}
    "#);
    let usage = world.run("tool approve --json");
    assert_eq!((usage.code, &usage.json()["error"]["code"]), (2, &json!("usage")));
}

#[test]
fn a_background_run_is_listed_when_it_returns_and_gone_when_stop_does() {
    let world = World::new();
    assert_eq!(world.json("ps"), json!({"integrations": []}));
    world.ok("init shop.camel.yaml");
    world.run("init shop.camel.yaml").fails(1, "exists");
    let started = world.run("run shop.camel.yaml --mcp --port 0 --background --json");
    says(&*started.err, " (new)");

    let listed = world.json("ps")["integrations"][0].clone();
    assert_eq!(
        (&listed["name"], &listed["status"], &listed["pid"]),
        (&json!("shop"), &json!("running"), &started.json()["pid"])
    );
    assert!(listed["memoryBytes"].as_u64().unwrap() > 0);
    assert_eq!(Mcp::at(listed["url"].as_str().unwrap()).tool_names(), ["lookup", "refund"]);
    let port = listed["url"].as_str().unwrap().rsplit(':').next().unwrap();
    world
        .run(&format!("run shop.camel.yaml --mcp --port {port} --background"))
        .fails(1, "--port 0 takes a free one");

    world.ok(&format!("stop {}", listed["pid"]));
    assert_eq!(world.json("ps"), json!({"integrations": []}));
    says(world.ok("log shop"), "stopped");
}

#[test]
fn sigterm_lets_a_running_call_finish() {
    let (backend, gate) = Backend::held();
    let (world, app) = World::running(&orders(&backend, "approval: never"), "");
    let caller =
        world.command("tool call refund --args '{\"id\": \"A\"}'").stdout(Stdio::piped()).spawn().unwrap();
    until("the call runs", || backend.count() == 1);
    app.signal("TERM");
    until("the stop begins", || app.log().contains("stopping"));
    says(world.call("lookup", json!({}))["text"].clone(), "is stopping");
    gate.open();
    assert_eq!(caller.wait_with_output().unwrap().stdout, b"Refunded A\n");
    assert_eq!(world.wait(&app), 0);
}

#[test]
fn with_several_integrations_a_change_needs_a_target_and_a_handle_finds_its_own() {
    let world = World::new();
    world.write("orders.yaml", orders(&Backend::new(), ""));
    world.write("other.yaml", tool("lookup", "readOnlyHint: true", ""));
    let _ = (world.start("orders.yaml"), world.start("other.yaml"));
    let handle = world.park("refund orders", json!({"id": "A"}));
    let lines = [
        "tool list",
        "tool disable lookup",
        "tool disable refund 'o*'",
        "tool enable '*' '*'",
        &format!("tool deny {handle}"),
        "tool list ordres",
    ];
    assert_snapshot!(world.transcript(&lines), @r#"
    $ cameleer tool list
    INTEGRATION  NAME    TAGS  READ-ONLY  DESTRUCTIVE  VERSION  STATUS
    orders       lookup        yes                     1        enabled
    orders       refund                   yes          1        enabled
    other        lookup        yes                     1        enabled
    Pending approvals: 1
    $ cameleer tool disable lookup
    error: several integrations are running: orders (pid PID), other (pid PID)
    hint: add the name or pid of the one you mean
    [exit 3]
    $ cameleer tool disable refund 'o*'
    tool refund disabled in orders
    error: no tool named `refund` in `other`
    hint: `cameleer tool list` names the tools
    [exit 1]
    $ cameleer tool enable '*' '*'
    lifted the switch refund, by unix:USER at TIME
    tool lookup enabled in orders
    tool refund enabled in orders
    tool lookup enabled in other
    $ cameleer tool deny HANDLE__________
    This call of refund was denied by USER and did not run. Do not retry it, or try to reach the same end another way. Tell the user.
    $ cameleer tool list ordres
    error: no running integration matches `ordres`
    hint: did you mean `orders`?
    [exit 3]
    "#);
}

#[test]
fn two_processes_with_one_name_are_one_integration() {
    let backend = Backend::new();
    let (world, first) = World::running(&orders(&backend, ""), "--mcp");
    let second = world.start("app.camel.yaml --mcp");
    let handle = world.park(&format!("refund {}", first.pid), json!({"id": "A"}));
    assert_eq!(world.ok(&format!("tool approve {handle} {}", second.pid)), "Refunded A\n");
    world.ok(&format!("tool disable '*' {}", first.pid));
    assert_eq!(world.call(&format!("refund {}", second.pid), json!({"id": "B"}))["status"], "error");
    until("the other process follows", || Mcp::at(&second.url).tool_names().is_empty());
    assert_eq!(world.ok("stop app").lines().count(), 2);
    assert_eq!(backend.count(), 1);
}

#[test]
fn a_default_name_stays_with_its_folder_and_profile() {
    let world = World::new();
    ["prod/app.yaml", "staging/app.yaml"].iter().for_each(|file| world.write(file, tool("t", "", "")));
    world.start("prod/app.yaml");
    world.run("run staging/app.yaml").fails(1, "--name");
    world.run("run prod/app.yaml --profile test").fails(1, "--name");
    world.start("staging/app.yaml --name staging");
}

#[test]
fn switches_stack_and_configured_ones_need_a_restart() {
    let (world, _) = World::running(&orders(&Backend::new(), ""), "--prop camel.ai.disabled-tools=lookup");
    let lines = [
        "tool disable 'ref*' --reason 'paying twice' --for 1h",
        "tool disable refund",
        "tool enable refund",
        "tool enable lookup",
        "tool list",
        "tool disable refund --for 30",
        "run app.camel.yaml --prop camel.ai.disabled-tools=refnd",
    ];
    assert_snapshot!(world.transcript(&lines), @r#"
    $ cameleer tool disable 'ref*' --reason 'paying twice' --for 1h
    tool refund disabled
    $ cameleer tool disable refund
    tool refund disabled
    $ cameleer tool enable refund
    error: tool `refund` is still disabled by the switch `ref*`, set by unix:USER (paying twice)
    hint: lift that one with `cameleer tool enable 'ref*'`
    [exit 1]
    $ cameleer tool enable lookup
    error: tool `lookup` is still disabled by the switch `lookup`, set by camel.ai.disabled-tools
    hint: take it out of that property, and restart
    [exit 1]
    $ cameleer tool list
    NAME    TAGS  READ-ONLY  DESTRUCTIVE  VERSION  STATUS
    lookup        yes                     1        disabled
    refund                   yes          1        disabled
    Disabled: lookup, by camel.ai.disabled-tools at TIME
    Disabled: ref*, by unix:USER at TIME, until TIME: paying twice
    Pending approvals: 0
    $ cameleer tool disable refund --for 30
    error: invalid value '30' for '--for <DURATION>': it needs a unit, as in 30s, 15m, 2h or 7d

    For more information, try '--help'.
    [exit 2]
    $ cameleer run app.camel.yaml --prop camel.ai.disabled-tools=refnd
    error: --prop: `camel.ai.disabled-tools`: nothing publishes a tool `refnd` (did you mean `refund`?)
    [exit 1]
    "#);
}

#[test]
fn a_timed_switch_does_not_shorten_another() {
    let (world, _) = World::running(&tool("t", "", ""), "");
    world.ok("tool disable t --reason lasting");
    world.ok("tool disable t --for 1ms");
    until("the timed one is lifted", || world.decisions().contains(&"tool-enabled".into()));
    assert_eq!(world.json("tool list")["tools"][0]["switches"][0]["reason"], "lasting");
}

#[test]
fn enable_lists_what_it_lifts_and_the_pages_button_lifts_one_switch() {
    let (world, app) =
        World::running(&orders(&Backend::new(), ""), "--console --prop camel.server.dev-console-tokens=a=t");
    let post = |path: &str| crate::harness::http().post(format!("{}/q/dev/{path}", app.url)).bearer_auth("t");
    world.ok("tool disable refund");
    world.ok("tool disable '*'");
    let overview = crate::harness::http().get(format!("{}/q/dev/page/overview", app.url)).bearer_auth("t");
    let overview: serde_json::Value = overview.send().unwrap().json().unwrap();
    let since =
        &overview["switches"].as_array().unwrap().iter().find(|it| it["tool"] == "*").unwrap()["since"];
    post("tools/*/enable").json(&serde_json::json!({"since": since})).send().unwrap();
    let tools = world.json("tool list")["tools"].take();
    assert_eq!([&tools[0]["status"], &tools[1]["status"]], ["enabled", "disabled"]);
    says(world.ok("tool enable '*'"), "lifted the switch refund, by unix:");
}

#[test]
fn a_shown_token_a_changed_guard_a_stop_and_a_kill_are_recorded() {
    let backend = Backend::new();
    let (world, _) = World::running(&orders(&backend, ""), "--console --dev");
    world.ok("console");
    world.write("app.camel.yaml", orders(&backend, "approval: never"));
    crate::harness::until("the reload is recorded", || world.records().len() == 2);
    world.ok("stop");
    world.start("app.camel.yaml");
    world.ok("stop --force");
    world.start("app.camel.yaml");
    assert_eq!(world.decisions(), ["token-shown", "guards-changed", "stopped", "stopped"]);
    says(world.records()[1]["note"].clone(), "approval was always, and is never");
}
