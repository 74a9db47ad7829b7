//! A call that waits for a person is held open, and is answered with what they decide.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::model::{Chat, calls, words};
use crate::harness::{Backend, Mcp, Process, Reply, Session, World, orders, pause, says, tool, until};

fn shop(options: &str, flags: &str) -> (World, Process, Backend) {
    let backend = Backend::new();
    let (world, app) = World::running(&orders(&backend, options), &format!("--mcp {flags}"));
    (world, app, backend)
}

fn call_of(tool: &str, id: &str) -> Value {
    json!({"name": tool, "arguments": {"id": id}, "_meta": {"progressToken": "p"}})
}

/// A refund whose client has had its first progress.
fn held(client: &Mcp, id: &str) -> impl Iterator<Item = Value> + use<> {
    let mut messages = client.stream("tools/call", call_of("refund", id));
    says(messages.next().unwrap()["params"]["message"].take(), "Waiting for");
    messages
}

fn result(messages: impl Iterator<Item = Value>) -> Value {
    messages.last().unwrap()["result"].take()
}

fn text(result: &Value) -> Value {
    result["content"][0]["text"].clone()
}

#[test]
fn an_approval_is_a_slow_tool_to_the_caller_in_both_eras() {
    let (world, app, backend) = shop("", "");
    let client = Mcp::at(&app.url);
    let session = Session::open(&client);
    for id in ["A", "B"] {
        let mut messages: Box<dyn Iterator<Item = Value>> = match id {
            "A" => Box::new(client.stream("tools/call", call_of("refund", id))),
            _ => Box::new(session.stream("tools/call", call_of("refund", id))),
        };
        let progress = messages.next().unwrap();
        assert_eq!(progress["params"]["message"], "Waiting for an operator to approve this call of refund.");
        world.ok(&format!("tool approve {}", world.next_handle()));
        let result = result(messages);
        assert_eq!(result["content"], json!([{"type": "text", "text": format!("Refunded {id}")}]));
        assert_eq!(result["_meta"], json!({"io.cameleer/status": "completed"}));
    }
    assert_eq!(backend.count(), 2);
    assert_eq!(world.decisions(), ["approval-required", "approved/completed"].repeat(2));
}

#[test]
fn a_denial_and_an_expiry_end_the_hold_in_their_own_words() {
    let (world, app, backend) = shop("approvalTimeout: 5s", "");
    let messages = held(&Mcp::at(&app.url), "A");
    world.ok(&format!("tool deny {} --by ann --reason 'too late'", world.next_handle()));
    says(text(&result(messages)), "denied by ann and did not run. Reason: too late");

    says(text(&result(held(&Mcp::at(&app.url), "B"))), "Nobody decided");
    assert_eq!((backend.count(), world.waiting().len()), (0, 0));
}

#[test]
fn another_process_answers_and_a_later_switch_hides_nothing() {
    let (backend, gate) = Backend::held();
    let (world, first) = World::running(&orders(&backend, ""), "--mcp");
    let second = world.start("app.camel.yaml");
    let messages = held(&Mcp::at(&first.url), "A");
    let approve = format!("tool approve {} {}", world.next_handle(), second.pid);
    thread::scope(|scope| {
        scope.spawn(|| world.ok(&approve));
        until("it runs", || backend.count() == 1);
        world.ok("tool disable refund");
        gate.open();
    });
    assert_eq!(text(&result(messages)), "Refunded A");
}

#[test]
fn patience_comes_from_the_request_then_the_property_then_the_token() {
    let (world, app, _backend) = shop("", "");
    let client = Mcp::at(&app.url);
    says(text(&client.call("refund", json!({"id": "A"}))), "Approval required");

    let mut brief = call_of("refund", "A");
    brief["_meta"]["io.cameleer/waitMs"] = 50.into();
    let messages: Vec<_> = client.stream("tools/call", brief.clone()).collect();
    says(text(&messages.last().unwrap()["result"]), "still waiting for approval");
    brief["_meta"]["io.cameleer/waitMs"] = "soon".into();
    says(client.try_request("tools/call", brief).unwrap()["error"]["message"].take(), "whole number");

    let never = Mcp::at(&world.start("app.camel.yaml --mcp --prop camel.server.mcp-hold=0").url);
    assert_eq!(never.stream("tools/call", call_of("refund", "A")).count(), 1);

    world.ok("tool deny --all");
    let always = Mcp::at(&world.start("app.camel.yaml --mcp --prop camel.server.mcp-hold=1m").url);
    thread::scope(|scope| {
        let calling = scope.spawn(|| always.call("refund", json!({"id": "B"})));
        world.ok(&format!("tool approve {}", world.next_handle()));
        assert_eq!(text(&calling.join().unwrap()), "Refunded B");
    });
}

#[test]
fn a_client_that_hangs_up_loses_nothing_and_its_repeat_is_held_again() {
    let (world, app, backend) = shop("idempotency: keyed", "");
    let client = Mcp::at(&app.url);
    drop(held(&client, "A"));
    let handle = world.next_handle();
    let again = held(&client, "A");
    world.ok(&format!("tool approve {handle}"));
    assert_eq!(text(&result(again)), "Refunded A");

    drop(held(&client, "B"));
    world.ok(&format!("tool approve {}", world.next_handle()));
    assert_eq!(text(&client.call("refund", json!({"id": "B"}))), "Refunded B");
    assert_eq!(backend.count(), 2);
}

#[test]
fn of_two_held_twins_one_is_told_that_it_did_not_run() {
    let (world, app, backend) = shop("", "");
    let twins = [held(&Mcp::at(&app.url), "A"), held(&Mcp::at(&app.url), "A")];
    world.ok(&format!("tool approve {}", world.next_handle()));
    let [first, second] = twins.map(result);
    assert_eq!((first["content"].as_array().unwrap().len(), backend.count()), (1, 1));
    says(second["content"][1]["text"].clone(), "did not run again");
}

#[test]
fn held_calls_take_no_seat_and_no_timeout_and_have_a_limit_of_their_own() {
    let limits = "--prop camel.ai.max-calls-in-flight=2 --prop camel.ai.max-held-calls=4";
    let (world, app, _backend) = shop("timeout: 2s", limits);
    let client = Mcp::at(&app.url);
    let all = ["A", "B", "C"].map(|id| held(&client, id));
    assert_eq!(text(&client.call("lookup", json!({"id": "A"}))), "Order A");
    says(text(&result(client.stream("tools/call", call_of("refund", "D")))), "Approval required");

    // This one outlasts the tool's timeout.
    let ran = world.run(r#"tool call refund --wait 2500ms --args '{"id": "E"}'"#);
    assert_eq!(ran.code, 4);
    world.ok("tool deny --all");
    all.into_iter().for_each(|messages| says(text(&result(messages)), "was denied"));
}

#[test]
fn a_stop_answers_with_the_handle() {
    let (world, app, _backend) = shop("", "");
    let messages = held(&Mcp::at(&app.url), "A");
    let handle = world.next_handle();
    world.ok("stop");
    assert_eq!(result(messages)["_meta"]["io.cameleer/approvalHandle"], handle);
}

#[test]
fn an_unknown_outcome_is_told_at_once() {
    let backend = Backend::answering(|_, _| Reply::HangUp);
    let (world, app) = World::running(&orders(&backend, ""), "--mcp");
    let messages = held(&Mcp::at(&app.url), "A");
    world.run(&format!("tool approve {}", world.next_handle()));
    says(text(&result(messages)), "is unknown");
}

#[test]
fn progress_names_the_group_and_counts_down() {
    let world = World::new();
    world.write("app.camel.yaml", orders(&Backend::new(), ""));
    world.write(
        "policy.yaml",
        "groups: {finance: ['unix:*', token:ben]}\nrules: [{name: two, then: ask, approvers: {group: finance, count: 2}}]",
    );
    let app = world.start("app.camel.yaml --mcp --policy policy.yaml");
    let mut messages = Mcp::at(&app.url).stream("tools/call", call_of("refund", "A"));
    says(messages.next().unwrap()["params"]["message"].take(), "for 2 operators of finance to approve");
    world.run(&format!("tool approve {}", world.next_handle()));
    says(messages.next().unwrap()["params"]["message"].take(), "for one more operator of finance");
}

#[test]
fn a_shell_waits_too_also_for_a_call_inside_its_own() {
    let backend = Backend::new();
    let outer = tool("outer", "parameter.id: string", "to: ai-tool:refund");
    let (world, _app) = World::running(&(orders(&backend, "") + &outer), "");
    for (name, id) in [("refund", "A"), ("outer", "B")] {
        thread::scope(|scope| {
            let calling = scope.spawn(|| world.text(&format!("{name} --wait 1m"), json!({"id": id})));
            world.ok(&format!("tool approve {}", world.next_handle()));
            assert_eq!(calling.join().unwrap(), format!("Refunded {id}"));
        });
    }
    assert_eq!(backend.count(), 2);
}

/// An agent that writes a note, refunds, and answers.
fn agent_inside(options: &str, backend: &Backend) -> (String, Backend) {
    let model = Chat::script([
        calls(&[("n", "note", "{}")]),
        calls(&[("r", "refund", r#"{"id": "A"}"#)]),
        words("It is refunded."),
    ]);
    let agent = format!(
        "agent: {{model: 'openai:chat-completion?model=m&baseUrl={}', tools: a, {options}}}",
        model.url
    );
    let routes = orders(backend, "tags: a")
        + &tool("note", "tags: a", &format!("to: '{}/note?httpMethod=POST'", backend.url))
        + &tool("support", "parameter.id: string", &format!("setBody: {{constant: help}}, {agent}"));
    (routes, model)
}

#[test]
fn an_agent_inside_a_tool_goes_on_where_it_paused() {
    for options in ["", "memory: memory"] {
        let backend = Backend::new();
        let (routes, model) = agent_inside(options, &backend);
        let (world, app) = World::running(&routes, "--mcp");
        for _ in 0..2 {
            let waiting = Session::open(&Mcp::at(&app.url)).call("support", json!({"id": "A"}));
            assert_eq!(waiting["_meta"]["io.cameleer/approvalHandle"], world.next_handle(), "{waiting}");
        }
        world.kill(&app);

        let app = world.start("app.camel.yaml --mcp");
        let mut messages = Session::open(&Mcp::at(&app.url)).stream("tools/call", call_of("support", "A"));
        messages.next();
        world.ok(&format!("tool approve {}", world.next_handle()));
        assert_eq!(text(&result(messages)), "It is refunded.", "{options}");
        assert_eq!(backend.targets(), ["/note", "/orders/A/refund"]);
        assert_eq!((model.count(), Chat::results(&model, 2)), (3, vec!["done".into(), "Refunded A".into()]));
        assert_eq!(world.number("SELECT count(*) FROM conversations"), i64::from(!options.is_empty()));
    }
}

#[test]
fn an_agent_does_not_pause_a_route_that_has_written() {
    let backend = Backend::new();
    let (routes, _model) = agent_inside("", &backend);
    let first = format!("to: '{}/first?httpMethod=POST', setBody: {{constant: help}}", backend.url);
    let (world, _app) = World::running(&routes.replace("setBody: {constant: help}", &first), "");
    assert_eq!(world.text("support", json!({"id": "A"})), "This waits for a person's approval.");
}

#[test]
fn a_paused_agent_is_one_call_from_any_conversation() {
    let backend = Backend::new();
    let (routes, _model) = agent_inside("", &backend);
    let (world, _app) = World::running(&routes, "");
    let handles =
        ["x", "y"].map(|name| world.park(&format!("support --conversation {name}"), json!({"id": "A"})));
    assert_eq!(handles[0], handles[1]);
    assert_eq!(backend.targets(), ["/note"]);
}

#[test]
fn an_agent_stays_paused_for_as_long_as_an_outcome_is_unknown() {
    let backend =
        Backend::answering(|_, before| if before == 0 { Reply::status(200) } else { Reply::HangUp });
    let (routes, _model) = agent_inside("", &backend);
    let brief = "approval: never, approvalTimeout: 1s, idempotencyWindow: 1ms";
    let (world, _app) = World::running(&routes.replace("destructiveHint: true", brief), "");
    let handle = world.park("support", json!({"id": "A"}));
    pause(Duration::from_millis(1100));
    assert_eq!(world.park("support", json!({"id": "A"})), handle);
    assert_eq!(backend.count(), 2);
}

#[test]
fn going_on_costs_no_rate_limit_and_not_going_on_is_not_called_not_running() {
    let outer = tool("outer", "parameter.id: string, rateLimit: 2", "to: ai-tool:refund");
    let (world, _app) = World::running(&(orders(&Backend::new(), "approvalTimeout: 3s") + &outer), "");
    thread::scope(|scope| {
        let calling = scope.spawn(|| world.text("outer --wait 1m", json!({"id": "A"})));
        world.ok(&format!("tool approve {}", world.next_handle()));
        assert_eq!(calling.join().unwrap(), "Refunded A");
    });
    says(world.call("outer --wait 1m", json!({"id": "B"}))["text"].take(), "is not undone");
}
