//! When a call without a key is one that was made before.

use reqwest::Method;
use serde_json::{Value, json};

use crate::gateway::{offer, sent_arguments, upstream};
use crate::harness::{Backend, Mcp, Process, Reply, Session, StdioClient, World, orders, says, tool, until};

fn refunds(backend: &Backend) -> (World, Process) {
    World::running(&orders(backend, "approval: never"), "--mcp")
}

fn is_duplicate(result: &Value) -> bool {
    result["_meta"]["io.cameleer/duplicate"] == true
}

fn close(session: &Session) {
    assert_eq!(session.send(Method::DELETE).send().unwrap().status(), 200);
}

fn refund(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "refund", "arguments": {"id": "A"}}})
}

fn until_it_has_completed(world: &World, tool: &str) {
    until("it has ended", || {
        world.records().iter().any(|it| it["tool"] == tool && it["outcome"] == "completed")
    });
}

#[test]
fn a_call_that_was_never_answered_is_found_from_any_session() {
    for gives_up in ["by hanging up", "by cancelling", "by closing"] {
        let (backend, gate) = Backend::held();
        let (world, app) = refunds(&backend);
        let first = Session::open(&Mcp::at(&app.url));
        first.call("lookup", json!({}));
        let stream = first.post(refund(7));
        until("it runs", || backend.count() == 1);
        match gives_up {
            "by hanging up" => drop(stream),
            "by cancelling" => {
                drop(first.post(json!({"method": "notifications/cancelled", "params": {"requestId": 7}})))
            }
            _ => close(&first),
        }
        // Whatever else the caller does meanwhile.
        let second = Session::open(&Mcp::at(&app.url));
        second.call("lookup", json!({}));
        gate.open();
        until_it_has_completed(&world, "refund");
        second.call("refund", json!({"id": "B"}));

        let again = second.call("refund", json!({"id": "A"}));
        assert_eq!((&again["content"][0]["text"], backend.count()), (&json!("Refunded A"), 2), "{gives_up}");
    }
}

#[test]
fn a_call_that_was_cancelled_on_stdio_is_found_by_the_next_process() {
    let (backend, gate) = Backend::held();
    let world = World::new();
    world.write("app.camel.yaml", orders(&backend, "approval: never"));
    let connect = || {
        let mut client = StdioClient::start(&world, "");
        client.initialize(&json!({}));
        client.send(json!({"id": 1, "method": "tools/call", "params": {"name": "lookup"}}));
        client.receive();
        client
    };
    let mut first = connect();
    first.send(refund(2));
    until("it runs", || backend.count() == 1);
    first.send(json!({"method": "notifications/cancelled", "params": {"requestId": 2}}));
    first.send(json!({"id": 3, "method": "ping"}));
    first.receive();
    gate.open();
    until_it_has_completed(&world, "refund");

    let mut second = connect();
    second.send(refund(2));
    assert!(is_duplicate(&second.receive()["result"]));
    let mut third = connect();
    third.send(refund(2));
    assert!(!is_duplicate(&third.receive()["result"]));
    assert_eq!(backend.count(), 2);
}

#[test]
fn a_session_that_ended_after_one_call_is_no_conversation() {
    let backend = Backend::new();
    let (_world, app) = refunds(&backend);
    let open = || Session::open(&Mcp::at(&app.url));
    let alone = |id: &str| {
        let session = open();
        let result = session.call("refund", json!({"id": id}));
        close(&session);
        is_duplicate(&result)
    };
    assert_eq!([alone("A"), alone("A"), alone("A")], [false, true, true]);

    let (longer, still_open) = (open(), open());
    longer.call("refund", json!({"id": "B"}));
    longer.call("lookup", json!({}));
    close(&longer);
    assert!(!is_duplicate(&still_open.call("refund", json!({"id": "B"}))));
    assert!(!alone("B"));
    assert!(is_duplicate(&still_open.call("refund", json!({"id": "B"}))));
    assert_eq!(backend.count(), 4);
}

#[test]
fn a_model_that_sees_only_the_structure_learns_that_nothing_ran() {
    let paid = r#"setBody: {constant: '{"paid": 5}'}"#;
    let closed = "outputSchema: {type: object, properties: {paid: {}}, additionalProperties: false}";
    let (_world, app) = World::running(&(tool("open", "", paid) + &tool("closed", closed, paid)), "--mcp");
    let mcp = Mcp::at(&app.url);
    for tool in ["open", "closed"] {
        assert_eq!(mcp.call(tool, json!({}))["structuredContent"], json!({"paid": 5}));
    }
    let open = mcp.call("open", json!({}));
    assert_eq!((&open["structuredContent"]["paid"], &open["isError"]), (&json!(5), &json!(false)));
    says(open["structuredContent"]["cameleerNotice"].clone(), "did not run again");
    let closed = mcp.call("closed", json!({}));
    assert_eq!((&closed["structuredContent"], &closed["isError"]), (&Value::Null, &json!(true)));
    says(
        closed["content"][0]["text"].clone(),
        r#"did not run again. It succeeded then, with this result: {"paid": 5}"#,
    );
}

#[test]
fn on_off_on_waits_for_a_person_and_a_denial_gives_the_record() {
    let backend = Backend::new();
    let (world, _) = refunds(&backend);
    let set = |state: &str| world.call("refund", json!({"id": state}));
    set("on");
    set("off");
    let handle = world.park("refund", json!({"id": "on"}));
    assert_eq!((&world.waiting()[0]["isRepeat"], &set("on")["handle"]), (&json!(true), &json!(handle)));
    world.ok(&format!("tool approve {handle}"));
    assert_eq!((&set("on")["status"], backend.count()), (&json!("completed"), 3));

    world.ok(&format!("tool deny {}", world.park("refund", json!({"id": "off"}))));
    let recorded = set("off");
    assert_eq!(
        (&recorded["text"], &recorded["duplicate"], backend.count()),
        (&json!("Refunded off"), &json!(true), 3)
    );
}

#[test]
fn approved_calls_are_collected_in_any_order_and_stale_only_after() {
    let backend = Backend::new();
    let (world, _) = World::running(&orders(&backend, ""), "");
    let park = |id: &str| world.park("refund", json!({"id": id}));
    let collect = |id: &str| world.text("refund", json!({"id": id}));
    for id in ["A", "B"] {
        world.ok(&format!("tool approve {}", park(id)));
    }
    assert_eq!([collect("A"), collect("B")], ["Refunded A", "Refunded B"]);

    for (id, handle) in ["on", "off"].map(|id| (id, park(id))) {
        world.ok(&format!("tool approve {handle}"));
        collect(id);
    }
    park("on");
    assert_eq!(backend.count(), 4);
}

#[test]
fn a_session_ends_when_its_stream_is_closed() {
    let backend = Backend::new();
    let (_world, app) = refunds(&backend);
    let first = Session::open(&Mcp::at(&app.url));
    let stream = first.send(Method::GET).send().unwrap();
    first.call("refund", json!({"id": "A"}));
    drop(stream);
    // Each try that comes too soon runs, in a session that is never closed.
    until("the end is noticed", || {
        is_duplicate(&Session::open(&Mcp::at(&app.url)).call("refund", json!({"id": "A"})))
    });
}

#[test]
fn a_tool_that_may_be_repeated_says_when_the_write_inside_it_was_not() {
    let backend = Backend::new();
    let routes = orders(&backend, "approval: never")
        + &tool("outer", "parameter.id: string, idempotency: false", "to: 'ai-tool:refund'");
    let (_world, app) = World::running(&routes, "--mcp");
    let mcp = Mcp::at(&app.url);
    let content = || mcp.call("outer", json!({"id": "A"}))["content"].take();
    assert_eq!(content(), json!([{"type": "text", "text": "Refunded A"}]));
    says(content()[1]["text"].take(), "refund as an earlier one, which did not run again");
    assert_eq!(backend.count(), 1);
}

fn gateway(annotations: Value, flags: &str) -> (World, Backend) {
    let (backend, _) = upstream(json!([offer("set", annotations)]));
    let world = World::new();
    world.write(
        "app.camel.yaml",
        tool("outer", "idempotency: keyed", "to: 'ai-tool:up_set?throwOnError=true'"),
    );
    world.start(&format!("app.camel.yaml --mcp --prop camel.ai.mcp.up.url={} {flags}", backend.url));
    (world, backend)
}

#[test]
fn on_off_on_of_an_imported_tool_runs_each_that_is_approved() {
    let (world, backend) = gateway(json!({}), "");
    for state in ["on", "off", "on"] {
        world.ok(&format!("tool approve {}", world.park("up_set", json!({"do": state}))));
    }
    assert_eq!(sent_arguments(&backend), ["on", "off", "on"].map(|state| json!({"do": state})));
}

#[test]
fn a_late_result_of_an_imported_tool_waits_for_the_retry_that_gets_it() {
    let (world, backend) = gateway(json!({"destructiveHint": false}), "--prop camel.ai.mcp.up.timeout=500ms");
    let slow = json!({"do": "slow"});
    says(world.call("up_set", slow.clone())["text"].take(), "it will not run twice");
    until_it_has_completed(&world, "up_set");
    world.text("up_set", json!({"do": "other"}));

    assert_eq!(world.text("up_set", slow.clone()), "late");
    assert_eq!(sent_arguments(&backend).len(), 2);
    // It has been answered now.
    says(world.call("up_set", slow)["text"].take(), "timed out");
}

#[test]
fn a_keyed_route_without_a_key_runs_its_inner_call_each_time() {
    let (world, backend) = gateway(json!({"destructiveHint": false}), "");
    (0..2).for_each(|_| _ = world.text("outer", json!({})));
    assert_eq!(sent_arguments(&backend).len(), 2);
}

#[test]
fn a_retry_after_a_failure_is_the_next_attempt_at_the_same_call() {
    let backend = Backend::answering(|_, before| Reply::status(if before == 0 { 409 } else { 200 }));
    let post = format!("toD: '{}/${{header.CamelAiToolIdempotencyKey}}?httpMethod=POST'", backend.url);
    let (world, _) = World::running(&tool("pay", "", &post), "");
    for conversation in ["a", "a", "b"] {
        world.call(&format!("pay --conversation {conversation}"), json!({}));
    }
    let records = world.records();
    let attempts: Vec<_> = records.iter().map(|it| it["attempt"].as_u64().unwrap()).collect();
    let ids: Vec<_> = records.iter().map(|it| format!("/{}", it["call"].as_str().unwrap())).collect();
    assert_eq!((attempts, &ids), (vec![1, 2, 1], &backend.targets()));
    assert!(ids[0] == ids[1] && ids[1] != ids[2]);
}

#[test]
fn a_doubt_inside_a_call_that_nothing_deduplicates_is_the_outer_calls() {
    let backend = Backend::answering(|_, _| Reply::status(503));
    let routes = "- onException: {redeliveryPolicy: {maximumRedeliveries: 2, redeliveryDelay: 1}}\n"
        .to_owned()
        + &tool("inner", "idempotency: false", &format!("to: '{}?httpMethod=POST'", backend.url))
        + &tool("outer", "", "to: 'ai-tool:inner?throwOnError=true'");
    let (world, _) = World::running(&routes, "");
    (0..2).for_each(|_| _ = world.park("outer --call-id 1", json!({})));
    assert_eq!(backend.count(), 1);
}

#[test]
fn one_principal_cannot_fill_the_store() {
    let backend = Backend::new();
    let (world, _) =
        World::running(&orders(&backend, "approval: never"), "--prop camel.ai.max-stored-calls=8");
    let pay = |principal: &str, id: u32| {
        world.call(&format!("refund --principal {principal}"), json!({"id": id.to_string()}))
    };
    assert_eq!((0..8).filter(|id| pay("greedy", *id)["status"] == "completed").count(), 6);
    says(pay("greedy", 9)["text"].take(), "whole share of the 8 stored calls (camel.ai.max-stored-calls)");
    assert_eq!(pay("other", 1)["status"], "completed");
}
