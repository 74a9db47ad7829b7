//! Each step of the envelope, through the real binary.

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Backend, Mcp, Reply, World, orders, says, tool, until};

const ECHO: &str = r#"setBody: {simple: "${body}"}"#;

#[test]
fn arguments_are_read_as_models_send_them_and_errors_name_each_field() {
    let schema = "argSchema: {properties: {n: {type: number, minimum: 5}, dry_run: {type: boolean}, tags: {type: array}, unit: {enum: [c, f]}}, required: [n]}";
    let (world, _) = World::running(&tool("t", &format!("argumentsAsBody: true, {schema}"), ECHO), "");
    let sent = json!({"n": "25.5", "tags": "[1]", "dry_run": null, "extra": 1, "CamelHttpUri": "x"});
    assert_eq!(world.call("t", sent)["structured"], json!({"n": 25.5, "tags": [1]}));
    let lines = [
        r#"tool call t --args '{"unit": "k"}'"#,
        r#"tool call t --args '{"n": 5, "dryrun": true}'"#,
        r#"tool call t --args '{"n": 5, "N": 500}'"#,
    ];
    assert_snapshot!(world.transcript(&lines), @r#"
    $ cameleer tool call t --args '{"unit": "k"}'
    error: Invalid arguments for tool t:
      - $.n: is missing but it is required
      - $.unit: does not have a value in the enumeration [c, f]
      Example of valid arguments: {"n":5}
    [exit 1]
    $ cameleer tool call t --args '{"n": 5, "dryrun": true}'
    error: Invalid arguments for tool t:
      - $.dryrun: is not an argument; its name is dry_run
      Example of valid arguments: {"n":5}
    [exit 1]
    $ cameleer tool call t --args '{"n": 5, "N": 500}'
    error: Invalid arguments for tool t:
      - $.N: differs from $.n only in letter case
      - $.N: is not an argument; its name is n
      Example of valid arguments: {"n":5}
    [exit 1]
    "#);
}

#[test]
fn a_result_must_match_its_output_schema() {
    let options = "parameter.json: string, readOnlyHint: true, outputParameter.total: number, outputParameter.total.required: true";
    let (world, _) = World::running(&tool("t", options, "setBody: {header: json}"), "");
    assert_eq!(world.call("t", json!({"json": r#"{"total": 3}"#}))["structured"], json!({"total": 3}));
    says(world.call("t", json!({"json": "{}"}))["text"].clone(), "$.total: is missing");
}

#[test]
fn a_retry_runs_once_by_each_kind_of_key() {
    let backend = Backend::new();
    let (world, _) =
        World::running(&orders(&backend, "approval: never, parameter.idempotency_key: string"), "");
    let is_new =
        |flags: &str, arguments| world.call(&format!("refund {flags}"), arguments)["duplicate"] == false;
    assert!(
        is_new("--conversation a", json!({"id": "A"})) && !is_new("--conversation a", json!({"id": "A"}))
    );
    assert!(
        is_new("--conversation b", json!({"id": "A"}))
            && is_new("--conversation a --principal other", json!({"id": "A"}))
    );
    for flags in ["--call-id 1", "--call-id 1 --conversation c", "--call-id 1 --conversation d"] {
        assert!(is_new(flags, json!({"id": "A"})) && !is_new(flags, json!({"id": "A"})), "{flags}");
    }
    let keyed = json!({"id": "A", "idempotency_key": "k"});
    assert!(is_new("--call-id 2", keyed.clone()) && !is_new("--call-id 3", keyed));
    says(world.call("refund --call-id 1", json!({"id": "B"}))["text"].clone(), "other arguments");
    assert_eq!(backend.count(), 7);
}

#[test]
fn a_plain_failure_is_forgotten_and_a_doubtful_one_goes_to_a_person() {
    let backend = Backend::answering(|request, _| match request.target.split('/').nth(2) {
        Some("drop") => Reply::HangUp,
        Some(status) => Reply::status(status.parse().unwrap()),
        None => Reply::status(200),
    });
    let twice = tool("twice", "", &format!(r#"to: "{0}?httpMethod=POST", to: "{0}/x/400""#, backend.url));
    let (world, _) = World::running(&(orders(&backend, "approval: never") + &twice), "");
    for _ in 0..2 {
        says(world.call("refund", json!({"id": "409"}))["text"].clone(), "409 Conflict");
    }
    assert_eq!(backend.count(), 2);
    for (name, arguments) in [
        ("refund", json!({"id": "drop"})),
        ("refund", json!({"id": "502"})),
        ("refund", json!({"id": "504"})),
        ("twice", json!({})),
    ] {
        let (handle, sent) = (world.park(name, arguments.clone()), backend.count());
        assert_eq!((world.park(name, arguments), backend.count()), (handle, sent));
    }
    let waiting = world.waiting();
    assert!(waiting.iter().all(|call| call["outcomeUnknown"] == true));
    let sent = backend.count();
    assert_eq!(world.run(&format!("tool approve {}", waiting[0]["handle"])).code, 4);
    world.ok(&format!("tool deny {}", waiting[1]["handle"]));
    says(world.call("refund", json!({"id": "502"}))["text"].clone(), "settled");
    assert_eq!(backend.count(), sent + 1);
}

#[test]
fn a_timeout_stops_the_next_step_and_keeps_the_claim() {
    let (backend, gate) = Backend::held();
    let step = |path| format!(r#"to: "{}/{path}?httpMethod=POST""#, backend.url);
    let routes = tool("last", "timeout: 300ms", &step("last"))
        + &tool("cut", "timeout: 300ms", &[step("first"), step("second")].join(", "));
    let (world, _) = World::running(&routes, "");
    for name in ["last", "cut"] {
        says(world.call(name, json!({}))["text"].clone(), "timed out");
        says(world.call(name, json!({}))["text"].clone(), "still running");
    }
    until("both steps run", || backend.count() == 2);
    gate.open();
    until("the late result is recorded", || world.call("last", json!({}))["text"] == "done");
    until("the other waits for a person", || world.waiting().len() == 1);
    assert_eq!(backend.targets(), ["/last", "/first"]);
}

#[test]
fn rules_fail_closed() {
    let amount = "parameter.amount: number, idempotency: false";
    let routes = tool(
        "small",
        &format!(
            r#"{amount}, authorize: "${{header.amount}} <= 100 %26%26 ${{header.CamelAiToolPrincipal}} == 'support'""#
        ),
        "",
    ) + &tool("large", &format!(r#"{amount}, approval: "${{header.amount}} > 500""#), "")
        + &tool("admin", "allowedRoles: admin", "");
    let (world, _) = World::running(&routes, "");
    for (words, arguments, status) in [
        ("small --principal support", json!({"amount": 100}), "completed"),
        ("small --principal support", json!({"amount": 100.01}), "denied"),
        ("small --principal support", json!({}), "denied"),
        ("small", json!({"amount": 1, "CamelAiToolPrincipal": "support"}), "denied"),
        ("large", json!({"amount": 500}), "completed"),
        ("large", json!({"amount": 500.5}), "approval-required"),
        ("large", json!({}), "approval-required"),
        ("admin", json!({}), "denied"),
    ] {
        assert_eq!(world.call(words, arguments.clone())["status"], status, "{words} {arguments}");
    }
}

#[test]
fn the_cache_and_the_rate_limit_are_for_each_principal_and_off_means_off() {
    let backend = Backend::new();
    let routes = tool(
        "t",
        "parameter.id: string, readOnlyHint: true, cacheTtl: 1h, rateLimit: 1, rateLimitPeriod: 1h",
        &format!("to: \"{}\"", backend.url),
    );
    let (world, _) = World::running(&routes, "");
    for (principal, id) in [("a", "1"), ("a", "1"), ("a", "2"), ("b", "1")] {
        world.call(&format!("t --principal {principal}"), json!({"id": id}));
    }
    world.ok("tool disable t");
    world.call("t --principal a", json!({"id": "1"}));
    assert_eq!(
        world.decisions(),
        ["allowed/completed", "cached", "rate-limited", "allowed/completed", "tool-disabled", "disabled"]
    );
    assert_eq!(backend.count(), 2);
}

#[test]
fn an_open_breaker_gives_the_fallback() {
    let backend = Backend::answering(|_, _| Reply::status(500));
    let options = "circuitBreakerThreshold: 2, circuitBreakerDelay: 1h, circuitBreakerFallback: Ask later";
    let (world, _) = World::running(&tool("t", options, &format!("to: \"{}\"", backend.url)), "");
    let texts: Vec<_> = (0..3).map(|_| world.call("t", json!({}))["text"].clone()).collect();
    assert_eq!((&texts[2], backend.count()), (&json!("Ask later"), 2));
}

#[test]
fn results_and_errors_are_redacted_and_causes_stay_with_operators() {
    let options = "readOnlyHint: true, redact: 'email,phone'";
    let routes = tool(
        "found",
        options,
        r#"setBody: {constant: '{"mail": "a@example.com", "at": "2030-01-31 12:30"}'}"#,
    ) + &tool("broken", options, "throwException: {message: no row for a@example.com}")
        + &tool(
            "refuses",
            options,
            "setHeader: {name: CamelAiToolIsError, constant: true}, setBody: {constant: It has shipped}",
        );
    let (world, app) = World::running(&routes, "--mcp");
    let mcp = Mcp::at(&app.url);
    assert_eq!(
        mcp.call("found", json!({}))["structuredContent"],
        json!({"mail": "[REDACTED:email]", "at": "2030-01-31 12:30"})
    );
    says(world.call("broken", json!({}))["text"].clone(), "no row for [REDACTED:email]");
    let hidden = mcp.call("broken", json!({}))["content"][0]["text"].as_str().unwrap().to_owned();
    assert!(!hidden.contains("no row") && !app.log().contains("a@example.com"));
    says(app.log(), hidden.trim_end_matches('.').rsplit(' ').next().unwrap());
    assert_eq!(mcp.call("refuses", json!({}))["content"][0]["text"], "It has shipped");
}

#[test]
fn a_definition_cannot_change_under_its_version() {
    let flags = "--prop camel.ai.manifest=tools.json";
    let (world, _) = World::running(&tool("t", "description: One", ""), flags);
    world.write("app.camel.yaml", tool("t", "description: Two", ""));
    for command in ["run", "validate"] {
        world.run(&format!("{command} app.camel.yaml {flags}")).fails(1, "but its version is still 1");
    }
    world.write("app.camel.yaml", tool("t", "description: Two, version: 2", ""));
    world.start(&format!("app.camel.yaml {flags}"));
}

#[test]
fn compensation_survives_a_crash_runs_newest_first_and_keeps_what_failed() {
    let backend = Backend::answering(|request, before| {
        Reply::status(if request.target == "/undo/B" && before < 5 { 409 } else { 200 })
    });
    let undo =
        format!(r#"- from: {{uri: "direct:undo", steps: [toD: "{}/undo/${{header.id}}"]}}"#, backend.url);
    let (world, app) = World::running(
        &(orders(&backend, "approval: never, compensation: direct:undo, cacheTtl: 1h") + &undo),
        "",
    );
    ["A", "B", "C"].iter().for_each(|id| _ = world.text("refund --conversation c", json!({"id": id})));
    world.kill(&app);
    world.start("app.camel.yaml");
    assert_eq!(world.run("tool compensate c").code, 1);
    world.ok("tool compensate c");
    world.run("tool compensate c").fails(1, "nothing to undo");
    assert_eq!(backend.targets()[3..], ["/undo/C", "/undo/B", "/undo/A", "/undo/B"]);
    assert_eq!(backend.requests()[3].body, "Refunded C");
    says(world.call("refund --conversation c", json!({"id": "A"}))["text"].clone(), "undone");
    world.text("refund --conversation d", json!({"id": "A"}));
    world.ok("tool compensate d");
    world.text("refund --conversation e", json!({"id": "A"}));
    assert_eq!(backend.targets()[7..], ["/orders/A/refund", "/undo/A", "/orders/A/refund"]);
}

#[test]
fn a_second_attempt_does_not_repeat_the_calls_inside_it() {
    let backend = Backend::answering(|request, before| {
        if request.target == "/last" && before < 3 { Reply::HangUp } else { Reply::status(200) }
    });
    let refund = r#"to: "ai-tool:refund?throwOnError=true""#;
    let report = r#"setBody: {simple: "${header.CamelAiToolStatus} ${header.CamelAiToolDuplicate}"}"#;
    let outer = tool(
        "outer",
        "parameter.id: string",
        &format!(r#"{refund}, {refund}, to: "{}/last", {report}"#, backend.url),
    );
    let (world, _) = World::running(&(orders(&backend, "approval: never") + &outer), "");
    let handle = world.park("outer --principal bot --conversation c", json!({"id": "A"}));
    assert_eq!(world.ok(&format!("tool approve {handle}")), "completed true\n");
    assert_eq!(backend.targets(), ["/orders/A/refund", "/orders/A/refund", "/last", "/last"]);
    assert!(
        world.records().iter().all(|record| record["principal"] == "bot" && record["conversationId"] == "c")
    );
}

#[test]
fn a_caller_that_hangs_up_does_not_stop_its_call() {
    let (backend, gate) = Backend::held();
    let (world, _) = World::running(&orders(&backend, "approval: never"), "");
    let mut caller = world.command(r#"tool call refund --args '{"id": "A"}'"#).spawn().unwrap();
    until("the call runs", || backend.count() == 1);
    let _ = (caller.kill(), caller.wait());
    gate.open();
    assert_eq!((world.text("refund", json!({"id": "A"})), backend.count()), ("Refunded A".into(), 1));
}

#[test]
fn a_call_waits_with_the_call_inside_it_across_sessions() {
    let backend = Backend::answering(|request, _| {
        Reply::status(if request.target.contains("lost") { 504 } else { 200 })
    });
    let routes = orders(&backend, "approval: \"${header.id} != 'lost'\"")
        + &tool("outer", "parameter.id: string", r#"to: "ai-tool:refund?throwOnError=true""#)
        + &tool("wrote", "parameter.id: string", "to: mock:first, to: ai-tool:refund");
    let (world, app) = World::running(&routes, "--mcp");
    let in_new_session =
        |id| crate::harness::Session::open(&Mcp::at(&app.url)).call("outer", json!({"id": id}));
    let handle = |id| in_new_session(id)["_meta"]["io.cameleer/approvalHandle"].as_str().unwrap().to_owned();
    assert_eq!((handle("lost"), backend.count()), (handle("lost"), 1));
    world.ok(&format!("tool approve {}", handle("A")));
    assert_eq!(
        (in_new_session("A")["content"][0]["text"].clone(), backend.count()),
        (json!("Refunded A"), 2)
    );

    // It cannot be run again unasked, and "still waiting" must not become its result.
    says(world.call("wrote", json!({"id": "B"}))["text"].clone(), "is unknown");
}
