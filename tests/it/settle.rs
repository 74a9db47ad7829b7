//! A person says whether a call with an unknown outcome had its effect.

use serde_json::json;

use crate::harness::{Backend, Mcp, Reply, World, orders, says, tool};

/// It hangs up on the first `lost` requests.
fn losing(lost: usize) -> Backend {
    Backend::answering(move |_, before| if before < lost { Reply::HangUp } else { Reply::status(200) })
}

#[test]
fn the_caller_is_told_which_and_only_what_was_not_done_runs_again() {
    let backend = losing(3);
    let (world, _app) = World::running(&orders(&backend, "approval: never"), "");
    world.park("refund", json!({"id": "A"}));
    world.park("refund", json!({"id": "B"}));
    world.park("refund --principal other", json!({"id": "C"}));

    assert_eq!(
        world.ok("tool settle --all --principal other --not-done --by ann"),
        "1 call(s) settled as not done\n"
    );
    assert_eq!(
        world.ok("tool settle --all --done --reason 'the bank has them'"),
        "2 call(s) settled as done\n"
    );
    for _ in 0..2 {
        says(world.text("refund", json!({"id": "B"})), "it was done. Its result is lost");
    }
    says(
        world.call("refund --principal other", json!({"id": "C"}))["text"].take(),
        "ann has checked: it was not done",
    );
    assert_eq!(backend.count(), 3);
    assert_eq!(world.text("refund --principal other", json!({"id": "C"})), "Refunded C");
    let settled: Vec<_> = world.decisions().into_iter().filter(|it| it.starts_with("settled")).collect();
    assert_eq!(settled, ["settled/error", "settled/completed", "settled/completed"]);
    let log = world.ok("audit log");
    assert_eq!([log.matches("settled as not done").count(), log.matches("settled as done").count()], [1, 2]);
}

#[test]
fn a_call_that_has_not_run_cannot_be_settled() {
    let (world, _app) = World::running(&orders(&Backend::new(), ""), "");
    let handle = world.park("refund", json!({"id": "A"}));
    world.run(&format!("tool settle {handle} --done")).fails(1, "has no outcome to settle");
    world.run(&format!("tool settle {handle}")).fails(2, "--done");
    assert_eq!(world.ok("tool settle --all --done"), "0 call(s) settled as done\n");
    assert_eq!(world.next_handle(), handle);
}

#[test]
fn only_what_was_not_done_gives_its_budget_back() {
    for (finding, status) in [("--done", "denied"), ("--not-done", "completed")] {
        let (world, backend) = (World::new(), losing(1));
        world.write("app.camel.yaml", orders(&backend, "approval: never"));
        world.write(
            "policy.yaml",
            "rules: [{name: one, tools: [refund], budget: {max: 1, window: 1h}, then: deny}]",
        );
        world.start("app.camel.yaml --policy policy.yaml");
        let handle = world.park("refund", json!({"id": "A"}));
        world.ok(&format!("tool settle {handle} {finding}"));
        world.run(&format!("tool approve {handle}")).fails(1, "already settled");
        assert_eq!(world.call("refund", json!({"id": "B"}))["status"], status);
    }
}

#[test]
fn a_lost_result_is_an_error_where_a_schema_promises_one() {
    let backend = losing(1);
    let routes = tool("pay", "outputParameter.id: string", &format!("to: '{}?httpMethod=POST'", backend.url));
    let (world, app) = World::running(&routes, "--mcp");
    Mcp::at(&app.url).call("pay", json!({}));
    world.ok("tool settle --all --done");
    let result = Mcp::at(&app.url).call("pay", json!({}));
    assert_eq!(result["isError"], true);
    says(result["content"][0]["text"].clone(), "it was done");
}
