//! What runs is what was approved, once.

use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Backend, Reply, World, orders, says, until};

#[test]
fn of_eight_operators_at_once_one_succeeds() {
    let backend = Backend::new();
    let (world, first) = World::running(&orders(&backend, ""), "");
    let pids = [first.pid, world.start("app.camel.yaml").pid];
    let handle = world.park("refund", json!({"id": "A"}));
    let approve = |index: usize| {
        world
            .command(&format!("tool approve {handle} {}", pids[index % 2]))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    let operators: Vec<_> = (0..8).map(|index| approve(index).unwrap()).collect();
    let mut codes: Vec<_> =
        operators.into_iter().map(|mut operator| operator.wait().unwrap().code().unwrap()).collect();
    codes.sort_unstable();
    assert_eq!(codes, [0, 1, 1, 1, 1, 1, 1, 1]);
    assert_eq!(backend.targets(), ["/orders/A/refund"]);
}

#[test]
fn a_denial_is_remembered_and_asks_nobody_again() {
    let backend = Backend::new();
    let (world, _) = World::running(&orders(&backend, ""), "");
    let handle = world.park("refund", json!({"id": "A"}));
    let (deny, approve) =
        (format!("tool deny {handle} --by on-call --reason 'too late'"), format!("tool approve {handle}"));
    assert_snapshot!(world.transcript(&[&deny, &approve, r#"tool call refund --args '{"id": "A"}'"#, "tool approvals"]), @r#"
    $ cameleer tool deny HANDLE__________ --by on-call --reason 'too late'
    This call of refund was denied by on-call and did not run. Reason: too late
    $ cameleer tool approve HANDLE__________
    error: call HANDLE__________ of `refund` was already denied by on-call (unix:USER) at TIME: too late
    [exit 1]
    $ cameleer tool call refund --args '{"id": "A"}'
    error: This call of refund was denied by on-call and did not run. Reason: too late
    [exit 1]
    $ cameleer tool approvals
    No calls are waiting.
    "#);
    assert_eq!(
        (world.decisions(), backend.count()),
        (["approval-required", "rejected", "rejected"].map(String::from).into(), 0)
    );
}

#[test]
fn expiry_is_recorded_and_is_no_denial() {
    let (world, _) = World::running(&orders(&Backend::new(), "approvalTimeout: 100ms"), "");
    let handle = world.park("refund", json!({"id": "A"}));
    until("the call expires", || world.decisions() == ["approval-required", "expired"]);
    world.run(&format!("tool approve {handle}")).fails(1, "expired at");
    assert_ne!(world.park("refund", json!({"id": "A"})), handle);
}

#[test]
fn a_call_runs_only_under_its_own_definition_and_todays_rules() {
    let backend = Backend::new();
    let (world, app) = World::running(&orders(&backend, ""), "");
    let handle = world.park("refund", json!({"id": "A"}));
    world.kill(&app);
    for (change, refusal) in
        [("description: Another", "has changed"), ("authorize: \"${header.id} != 'A'\"", "no longer allow")]
    {
        world.write("app.camel.yaml", orders(&backend, change));
        let app = world.start("app.camel.yaml");
        world.run(&format!("tool approve {handle}")).fails(1, refusal);
        world.kill(&app);
    }
    assert_eq!(backend.count(), 0);
}

#[test]
fn the_approval_endpoint_is_told_until_it_has_heard() {
    let chat = Backend::answering(|_, before| Reply::status(if before == 0 { 500 } else { 200 }));
    let ask = format!(
        r#"- from: {{uri: "direct:ask", steps: [toD: "{}/${{header.id}}/${{header.CamelAiToolApprovalHandle}}"]}}"#,
        chat.url
    );
    let (world, _) = World::running(&(orders(&Backend::new(), "approvalEndpoint: direct:ask") + &ask), "");
    let handle = world.park("refund", json!({"id": "A"}));
    let again = world.call("refund", json!({"id": "A"}));
    says(again["text"].clone(), "still waiting");
    until("the notice is retried", || chat.count() == 2);
    assert_eq!(chat.targets(), [format!("/A/{handle}"), format!("/A/{handle}")]);
}

#[test]
fn a_flood_of_waiting_calls_meets_its_limit_and_hides_nobody() {
    let (world, _) = World::running(&orders(&Backend::new(), ""), "--prop camel.ai.max-waiting-calls=3");
    (0..3).for_each(|id| _ = world.park("refund --principal flood", json!({"id": id.to_string()})));
    says(
        world.call("refund --principal flood", json!({"id": "4"}))["text"].clone(),
        "camel.ai.max-waiting-calls",
    );
    let handle = world.park("refund --principal calm", json!({"id": "A"}));
    says(world.ok("tool approvals"), &handle);
}

#[test]
fn a_model_cannot_approve_itself() {
    let backend = Backend::new();
    let routes = orders(&backend, "")
        + r#"
- from: {uri: "ai-tool:outer?parameter.id=string&destructiveHint=true", steps: [to: "ai-tool:refund"]}
- from:
    uri: platform-http:/approve
    steps:
      - setHeader: {name: CamelAiApprovalHandle, simple: "${header.handle}"}
      - setHeader: {name: CamelAiToolApprovedBy, simple: "${header.user}"}
      - to: ai-tool:refund?operation=approve
- from: {uri: "platform-http:/refund", steps: [to: "ai-tool:refund"]}
"#;
    let (world, app) = World::running(&routes, "--prop camel.server.dev-console-tokens=desk=s3cret");
    world.park("refund", json!({"id": "A", "CamelAiToolApprovedBy": "me"}));
    let post = |path: &str| crate::harness::http().post(format!("{}/{path}", app.url));
    says(
        post("refund?id=B&CamelAiToolApprovedBy=me")
            .header("CamelAiToolApprovedBy", "me")
            .send()
            .unwrap()
            .text()
            .unwrap(),
        "Approval required",
    );
    // The outer call's approval is not the inner one's.
    let outer = world.park("outer", json!({"id": "C"}));
    assert_eq!(world.run(&format!("tool approve {outer}")).code, 4);

    let approve = format!("approve?user=on-call&handle={}", world.waiting()[0]["handle"].as_str().unwrap());
    assert_eq!(post(&approve).send().unwrap().status(), 401);
    assert_eq!(backend.count(), 0);
    assert_eq!(post(&approve).bearer_auth("s3cret").send().unwrap().text().unwrap(), "Refunded A");
    let record = world.records().pop().unwrap();
    assert_eq!((&record["approver"], &record["operator"]), (&json!("on-call"), &json!("token:desk")));
}

#[test]
fn what_a_coding_agent_starts_cannot_approve_its_call_or_lift_a_switch() {
    // The agent starts its server through a shell, makes a call, and then tries what an eager model would.
    let agent = r#"
        mkfifo "$1.in"
        sh -c 'cameleer run app.yaml --mcp-stdio --console --port 0; true' <"$1.in" >"$1.out" 2>/dev/null &
        exec 3>"$1.in"
        cat "$1.json" >&3
        until grep -q approvalHandle "$1.out"; do sleep 0.05; done
        handle=$(sed 's/.*approvalHandle":"//; s/".*//' "$1.out")
        cameleer tool disable lookup
        for command in "tool approve $handle" "tool enable lookup" console; do
            cameleer $command >/dev/null
            echo "exit $?"
        done
        exec 3>&-
        wait"#;
    let backend = Backend::new();
    let world = World::new();
    world.write("app.yaml", orders(&backend, ""));
    for (client, exit, effects) in [("claude-code", "exit 1", 0), ("a-script", "exit 0", 1)] {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": client, "version": "1"},
        });
        let params = json!({"name": "refund", "arguments": {"id": client}, "_meta": meta});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        world.write(&format!("{client}.json"), format!("{request}\n"));
        let ran = crate::harness::Ran::from(
            world.program("sh").args(["-c", agent, "agent", client]).output().unwrap(),
        );
        assert_eq!((ran.out.matches(exit).count(), backend.count()), (3, effects), "{ran:?}");
        assert!(!world.read(&format!("{client}.out")).contains("cameleer tool"));
    }
    world.start("app.yaml");
    assert_eq!(world.ok(&format!("tool approve {}", world.waiting()[0]["handle"])), "Refunded claude-code\n");
}
