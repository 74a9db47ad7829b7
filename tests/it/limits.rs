//! What the envelope lets one principal take, and what an operator's list shows of it.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, World, http, orders, says, tool, until};

#[test]
fn one_principal_cannot_take_every_seat_and_a_nested_call_needs_none() {
    let (backend, gate) = Backend::held();
    let steps = format!("to: '{}?httpMethod=POST', to: 'ai-tool:lookup?throwOnError=true'", backend.url);
    let routes = orders(&backend, "") + &tool("slow", "parameter.id: string", &steps);
    let (world, _) = World::running(&routes, "--prop camel.ai.max-calls-in-flight=4");
    let call = |principal: &str, id: usize| {
        world.call(&format!("slow --principal {principal}"), json!({"id": id.to_string()}))
    };
    std::thread::scope(|scope| {
        let mut calls: Vec<_> = (0..3).map(|id| scope.spawn(move || call("greedy", id))).collect();
        until("three run", || backend.count() == 3);
        let refused = call("greedy", 3);
        calls.push(scope.spawn(|| call("calm", 0)));
        until("the other principal's runs", || backend.count() == 4);
        gate.open();
        says(refused["text"].clone(), "camel.ai.max-calls-in-flight");
        calls.into_iter().for_each(|call| assert_eq!(call.join().unwrap()["status"], "completed"));
    });
}

#[test]
fn arguments_are_limited_by_the_memory_that_they_take() {
    let routes = tool("t", "parameter.list: array, readOnlyHint: true", "");
    let (world, _) = World::running(
        &routes,
        "--prop camel.ai.max-bytes-in-flight=1MiB --prop camel.ai.max-json-values=20000",
    );
    let call = |list: Value| world.call("t", json!({"list": list}));
    assert_eq!(call(vec![0; 1000].into())["status"], "completed");
    says(call(vec![0; 10_000].into())["text"].take(), "camel.ai.max-bytes-in-flight");
    says(
        call(Value::from(vec![0; 10_000]).to_string().into())["text"].take(),
        "camel.ai.max-bytes-in-flight",
    );
    says(call(vec![0; 30_000].into())["error"]["message"].take(), "camel.ai.max-json-values");
}

#[test]
fn waiting_calls_are_listed_in_pages_with_long_arguments_cut() {
    let routes = orders(&Backend::new(), "parameter.amount: number");
    let (world, app) = World::running(&routes, "--mcp --console --prop camel.server.dev-console-tokens=a=t");
    let long = "x".repeat(3 << 20);
    for amount in 0..8 {
        Mcp::at(&app.url).call("refund", json!({"id": long, "amount": amount}));
    }
    let page = |query: &str| -> Value {
        http()
            .get(format!("{}/q/dev/approvals{query}", app.url))
            .bearer_auth("t")
            .send()
            .unwrap()
            .json()
            .unwrap()
    };
    let first = page("");
    let second = page(&format!("?after={}", first["next"].as_str().unwrap()));
    assert_eq!([&first, &second].map(|page| page["approvals"].as_array().unwrap().len()), [6, 2]);

    let waiting = world.waiting();
    assert!(
        waiting
            .iter()
            .map(|call| &call["arguments"]["amount"])
            .eq(&(0..8).map(Value::from).collect::<Vec<_>>())
    );
    assert!(waiting.iter().all(|call| call["argumentsCut"] == true && call.to_string().len() < 1000));
    assert_eq!(world.json(&format!("tool show {}", waiting[0]["handle"]))["arguments"]["id"], long);
    says(world.ok("tool deny --all"), "8 call(s) denied");
}
