//! A tool talks to its client, and the client's user approves.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Reply, Session, World, orders, pause, says, tool};

const ASK: &str = r#"setHeader: {name: CamelAiToolElicitSchema, constant: {type: object, properties: {list: {type: string}}, required: [list]}},
  setBody: {constant: Which list?}, to: "ai-tool:current?operation=elicit""#;

fn able(url: &str) -> Mcp {
    let mut mcp = Mcp::at(url);
    mcp.capabilities = json!({"elicitation": {}, "sampling": {}});
    mcp
}

/// Makes the call of `round` again, with `answer` to its one question.
fn answer(mcp: &Mcp, name: &str, arguments: &Value, round: &Value, answer: Value) -> Value {
    let key = round["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let params = json!({"name": name, "arguments": arguments, "requestState": round["requestState"], "inputResponses": {key: answer}});
    let response = mcp.try_request("tools/call", params).unwrap();
    response.get("result").unwrap_or(&response).clone()
}

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[test]
fn rounds_keep_one_approval_and_work_once_on_any_process() {
    let backend = Backend::new();
    let sample = r#"setProperty: {name: list, simple: "${body[list]}"}, setBody: {constant: Name it}, to: "ai-tool:current?operation=sample""#;
    let steps = format!(
        r#"doTry: {{steps: [{ASK}], doCatch: [{{steps: [stop]}}]}}, {sample}, toD: "{}/${{exchangeProperty.list}}/${{body}}?httpMethod=POST""#,
        backend.url
    );
    let (world, first) = World::running(
        &tool("import", "parameter.file: string, destructiveHint: true, circuitBreakerThreshold: 1", &steps),
        "--mcp",
    );
    let (one, other, arguments) =
        (able(&first.url), able(&world.start("app.camel.yaml --mcp").url), json!({"file": "a\u{202e}"}));

    let form = one.call("import", arguments.clone());
    says(form["inputRequests"]["approval"]["params"]["message"].clone(), r#""file": "a\u202e""#);
    let yes = accept(json!({"approve": true}));
    let mut altered = form.clone();
    altered["requestState"] = format!("{}x", form["requestState"].as_str().unwrap()).into();
    assert_eq!(answer(&one, "import", &arguments, &altered, yes.clone())["error"]["code"], -32602);
    assert_eq!(answer(&one, "import", &json!({"file": "b"}), &form, yes.clone())["error"]["code"], -32602);
    let unasked = json!({"name": "import", "arguments": arguments, "inputResponses": {"approval": yes}});
    assert!(
        one.try_request("tools/call", unasked).unwrap()["result"]["inputRequests"]["approval"].is_object()
    );

    let question = answer(&other, "import", &arguments, &form, yes.clone());
    says(answer(&one, "import", &arguments, &form, yes)["error"]["message"].clone(), "has been used");
    let prompt = answer(&one, "import", &arguments, &question, accept(json!({"list": "news"})));
    assert_eq!(backend.count(), 0);
    let done = answer(
        &other,
        "import",
        &arguments,
        &prompt,
        json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "spring"}}),
    );
    assert_eq!((&done["isError"], backend.targets()), (&json!(false), vec!["/news/spring".to_owned()]));
    assert_eq!(one.call("import", arguments)["_meta"]["io.cameleer/duplicate"], true);
    let ending = world.records().into_iter().find(|record| record["outcome"].is_string()).unwrap();
    assert_eq!((&ending["decision"], &ending["operator"]), (&json!("approved"), &json!("mcp:anonymous")));
}

#[test]
fn a_dismissed_form_decides_nothing_and_the_first_decision_counts() {
    let backend = Backend::new();
    let (world, app) = World::running(&orders(&backend, ""), "--mcp");
    let (mcp, arguments) = (able(&app.url), json!({"id": "A"}));
    let dismissed = answer(
        &mcp,
        "refund",
        &arguments,
        &mcp.call("refund", arguments.clone()),
        json!({"action": "cancel"}),
    );
    let form = mcp.call("refund", arguments.clone());
    world.ok(&format!("tool deny {}", dismissed["_meta"]["io.cameleer/approvalHandle"]));
    assert_eq!(
        answer(&mcp, "refund", &arguments, &form, accept(json!({"approve": true})))["_meta"]["io.cameleer/status"],
        "denied"
    );

    // In the older era the form is open on the request's stream, and is taken back.
    let mut stream =
        Session::open(&mcp).stream("tools/call", json!({"name": "refund", "arguments": {"id": "B"}}));
    assert_eq!(stream.next().unwrap()["method"], "elicitation/create");
    world.ok(&format!("tool approve {}", world.waiting()[0]["handle"]));
    assert_eq!(stream.last().unwrap()["result"]["content"][0]["text"], "Refunded B");
    assert_eq!(backend.count(), 1);
}

#[test]
fn the_user_is_not_asked_where_operators_decide() {
    for (options, flags) in
        [("approvalEndpoint: log:ask", ""), ("", "--prop camel.server.mcp-client-approvals=false")]
    {
        let (_world, app) = World::running(&orders(&Backend::new(), options), &format!("--mcp {flags}"));
        assert_eq!(
            able(&app.url).call("refund", json!({}))["_meta"]["io.cameleer/status"],
            "approval-required"
        );
    }
}

#[test]
fn in_a_session_notices_ride_the_request_and_waiting_uses_no_timeout() {
    let log = |level| {
        format!(
            r#"setHeader: {{name: CamelAiToolLogLevel, constant: {level}}}, to: "ai-tool:current?operation=log""#
        )
    };
    let progress =
        r#"setHeader: {name: CamelAiToolProgress, constant: 1}, to: "ai-tool:current?operation=progress""#;
    let steps = format!(
        r#"{progress}, {}, {}, {ASK}, setBody: {{simple: "${{header.CamelAiToolElicitAction}} ${{body[list]}}"}}"#,
        log("info"),
        log("error")
    );
    let (_world, app) = World::running(&tool("t", "readOnlyHint: true, timeout: 1s", &steps), "--mcp");
    let session = Session::open(&able(&app.url));
    session.stream("logging/setLevel", json!({"level": "warning"})).count();
    let mut stream = session.stream("tools/call", json!({"name": "t", "_meta": {"progressToken": 7}}));
    let mut before: Vec<_> = stream.by_ref().take(3).collect();
    let question = before.pop().unwrap();
    before.sort_by_key(|message| message["method"].to_string());
    assert_eq!(
        (&before[0]["params"]["level"], &before[1]["params"]["progressToken"]),
        (&json!("error"), &json!(7))
    );
    pause(std::time::Duration::from_millis(1200));
    session.post(json!({"id": question["id"], "result": accept(json!({"list": "news"}))}));
    assert_eq!(stream.next().unwrap()["result"]["content"][0]["text"], "accept news");
}

#[test]
fn a_client_that_cannot_be_asked_is_told_why_unless_the_route_falls_back() {
    let catch = "doCatch: [{exception: [org.apache.camel.component.ai.InteractionUnavailableException], steps: [setBody: {constant: default}]}]";
    let (world, app) = World::running(
        &(tool("asks", "", ASK) + &tool("copes", "", &format!("doTry: {{steps: [{ASK}], {catch}}}"))),
        "--mcp",
    );
    let (mcp, why) = (Mcp::at(&app.url), "the client did not declare the elicitation capability");
    assert_eq!(Session::open(&mcp).call("asks", json!({}))["content"][0]["text"], why);
    let error = mcp.call("asks", json!({}))["error"].clone();
    assert_eq!((&error["code"], &error["message"]), (&json!(-32021), &json!(why)));
    assert_eq!(
        (mcp.call("copes", json!({}))["content"][0]["text"].clone(), world.text("copes", json!({}))),
        (json!("default"), "default".into())
    );
}

#[test]
fn a_form_decides_only_for_a_local_client_without_a_credential_unless_that_is_allowed() {
    let backend = Backend::new();
    let (world, local) = World::running(&orders(&backend, ""), "--mcp");
    let yes = accept(json!({"approve": true}));
    // The key has the local client's name, so that the state of its form fits.
    let keyed = "--prop camel.server.mcp-auth=api-key --prop camel.server.mcp-api-keys=anonymous=key";
    let public = "--prop camel.server.mcp-auth=none --prop camel.server.public-url=https://tools.example";
    let start = |flags: &str| Mcp {
        token: Some("key".into()),
        ..able(&world.start(&format!("app.camel.yaml --mcp {flags}")).url)
    };
    let arguments = json!({"id": "A"});
    for flags in [keyed, public] {
        let agent = start(flags);
        let form = able(&local.url).call("refund", arguments.clone());
        for result in [
            agent.call("refund", arguments.clone()),
            Session::open(&agent).call("refund", arguments.clone()),
            answer(&agent, "refund", &arguments, &form, yes.clone()),
        ] {
            assert_eq!(result["_meta"]["io.cameleer/status"], "approval-required", "{result}");
        }
    }
    let proxied = able(&local.url).prepare("tools/call", json!({"name": "refund", "arguments": arguments}));
    let proxied: Value = proxied.header("x-forwarded-for", "192.0.2.1").send().unwrap().json().unwrap();
    assert_eq!(proxied["result"]["_meta"]["io.cameleer/status"], "approval-required");
    assert_eq!(backend.count(), 0);

    let trusted = start(&format!("{keyed} --prop camel.server.mcp-client-approvals=true"));
    let form = trusted.call("refund", arguments.clone());
    assert_eq!(answer(&trusted, "refund", &arguments, &form, yes)["content"][0]["text"], "Refunded A");
}

#[test]
fn an_old_form_does_not_settle_an_unknown_outcome() {
    let backend = Backend::answering(|_, _| Reply::HangUp);
    let (world, app) = World::running(&orders(&backend, ""), "--mcp");
    let mcp = able(&app.url);
    let arguments = json!({"id": "A"});
    let form = mcp.call("refund", arguments.clone());
    world.run(&format!("tool approve {}", world.waiting()[0]["handle"]));
    assert_eq!(backend.count(), 1);
    let late = answer(&mcp, "refund", &arguments, &form, accept(json!({"approve": true})));
    assert_eq!(late["isError"], true);
    assert_eq!(backend.count(), 1);
}

#[test]
fn a_route_that_has_written_is_not_started_over_for_an_answer() {
    let backend = crate::harness::Backend::new();
    let form = "{message: Sure?, requestedSchema: {type: object, properties: {}}}";
    let steps = format!(
        "to: '{}?httpMethod=POST', setBody: {{constant: {form}}}, to: 'ai-tool:current?operation=elicit'",
        backend.url
    );
    let (_world, app) = World::running(&tool("t", "", &steps), "--mcp");
    let mcp = Mcp { capabilities: json!({"elicitation": {}}), ..Mcp::at(&app.url) };
    for _ in 0..2 {
        says(mcp.call("t", json!({}))["content"][0]["text"].take(), "the effect is not repeated");
    }
    assert_eq!(backend.count(), 1);
}
