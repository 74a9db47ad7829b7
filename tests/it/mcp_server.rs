//! Listing, calling and the limits, in both eras.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::harness::{Backend, Mcp, Session, World, messages, orders, says, tool, until};

#[test]
fn lists_are_ordered_paged_and_chosen_by_tags() {
    let routes = [
        ("e", "tags: crm-eu"),
        ("a", "tags: 'support,x'"),
        ("c", ""),
        ("b", "tags: internal"),
        ("d", "tags: support, allowedRoles: admin"),
    ];
    let flags =
        "--mcp --prop camel.server.mcp-tags=support,crm-*,untagged --prop camel.server.mcp-page-size=2";
    let (world, app) = World::running(&routes.map(|(name, options)| tool(name, options, "")).concat(), flags);
    let mcp = Mcp::at(&app.url);
    assert_eq!(mcp.tool_names(), ["a", "c"]);
    let cursor = mcp.try_request("tools/list", json!({})).unwrap()["result"]["nextCursor"].clone();
    let last = mcp.try_request("tools/list", json!({"cursor": cursor})).unwrap()["result"].clone();
    assert_eq!((&last["tools"][0]["name"], last.get("nextCursor")), (&json!("e"), None));
    assert_eq!(mcp.try_request("tools/list", json!({"cursor": "?"})).unwrap()["error"]["code"], -32602);
    assert_eq!(
        mcp.call("b", json!({}))["error"].to_string().replace("named b", "named z"),
        mcp.call("z", json!({}))["error"].to_string()
    );
    assert_eq!(world.decisions(), ["invalid", "invalid"]);
}

#[test]
fn a_definition_and_its_content_blocks_reach_the_client() {
    let blocks = "setHeader: {name: CamelAiToolContent, constant: [{type: image, data: AA==, mimeType: image/png}]}, setBody: {constant: {n: 1}}";
    let (_world, app) = World::running(
        &tool("t", "title: T, readOnlyHint: true, outputParameter.n: integer", blocks),
        "--mcp",
    );
    let listed =
        Mcp::at(&app.url).try_request("tools/list", json!({})).unwrap()["result"]["tools"][0].clone();
    assert_eq!((&listed["title"], &listed["annotations"]), (&json!("T"), &json!({"readOnlyHint": true})));
    assert_eq!(listed["outputSchema"]["properties"]["n"]["type"], "integer");
    let result = Mcp::at(&app.url).call("t", json!({}));
    assert_eq!(
        (&result["content"][0]["type"], &result["structuredContent"]),
        (&json!("image"), &json!({"n": 1}))
    );
}

#[test]
fn a_session_stands_in_for_a_conversation() {
    let backend = Backend::new();
    let (_world, app) = World::running(&orders(&backend, "approval: never"), "--mcp");
    let sessions = [(); 2].map(|()| Session::open(&Mcp::at(&app.url)));
    let is_repeat = |index: usize| {
        sessions[index].call("refund", json!({"id": "A"}))["_meta"]["io.cameleer/duplicate"] == true
    };
    assert!(!is_repeat(0) && is_repeat(0));
    until("another session is another conversation", || {
        !Session::open(&Mcp::at(&app.url)).call("refund", json!({"id": "A"}))["_meta"]["io.cameleer/duplicate"].is_boolean()
    });
    assert_eq!(backend.count(), 2);
}

#[test]
fn errors_are_exposed_only_on_request() {
    let (_world, app) = World::running(
        &tool("t", "", "throwException: {message: the cause}"),
        "--mcp --prop camel.server.mcp-expose-errors=true",
    );
    says(Mcp::at(&app.url).call("t", json!({}))["content"][0]["text"].clone(), "the cause");
}

#[test]
fn each_limit_is_named_when_it_is_met() {
    let (backend, gate) = Backend::held();
    let limits = [
        "server.max-body-size=2000",
        "ai.max-result-size=50",
        "ai.max-calls-in-flight=1",
        "server.mcp-max-sessions=1",
        "server.mcp-max-streams=1",
        "ai.max-json-depth=3",
    ];
    let flags = limits.map(|limit| format!("--prop camel.{limit}")).join(" ");
    let routes = orders(&backend, "approval: never") + &tool("any", "parameter.tree: array", "");
    let (_world, app) =
        World::running(&routes, &format!("--mcp --prop camel.server.mcp-expose-errors=true {flags}"));
    let mcp = Mcp::at(&app.url);
    let text = |name, arguments| mcp.call(name, arguments)["content"][0]["text"].clone();

    let large = mcp
        .prepare("tools/call", json!({"name": "lookup", "arguments": {"id": "x".repeat(3000)}}))
        .send()
        .unwrap();
    assert_eq!(large.status(), 413);
    says(large.text().unwrap(), "camel.server.max-body-size");
    says(text("lookup", json!({"id": "x".repeat(100)})), "camel.ai.max-result-size");
    says(text("any", json!({"tree": [[[[1]]]]})), "camel.ai.max-json-depth");
    std::thread::scope(|scope| {
        scope.spawn(|| until("a seat is free", || text("refund", json!({"id": "A"})) == "Refunded A"));
        until("one call is in flight", || backend.count() == 1);
        let refused = text("lookup", json!({}));
        gate.open();
        says(refused, "camel.ai.max-calls-in-flight");
    });

    let session = Session::open(&mcp);
    says(Session::try_open(&mcp).err().unwrap(), "camel.server.mcp-max-sessions");
    let listen = || {
        mcp.prepare("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
            .send()
            .unwrap()
    };
    let open = listen();
    says(session.send(reqwest::Method::GET).send().unwrap().text().unwrap(), "camel.server.mcp-max-streams");
    drop(open);
    // Any other success makes some version of the Python client print an error.
    assert_eq!(session.send(reqwest::Method::DELETE).send().unwrap().status(), 200);
    until("both places are free again", || listen().status() == 200 && Session::try_open(&mcp).is_ok());
}

#[test]
fn stdio_carries_only_the_protocol_and_ends_with_its_client() {
    let world = World::new();
    world.write(
        "app.yaml",
        tool("t", "", r#"log: noise, to: "exec:cat", setBody: {header: CamelAiToolPrincipal}"#),
    );
    let mut server = world
        .command("run app.yaml --mcp-stdio --json")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut next = || messages(&output.next().unwrap().unwrap()).pop().expect("every line is a message");
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}))
        .unwrap();
    assert_eq!(next()["result"]["protocolVersion"], "2025-06-18");
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
    writeln!(
        input,
        "{}",
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "t"}})
    )
    .unwrap();
    assert_eq!(next()["result"]["content"][0]["text"], "stdio");
    world.ok("tool disable t");
    assert_eq!(next()["method"], "notifications/tools/list_changed");
    drop(input);
    assert!(server.wait().unwrap().success());
}

/// A progress token sends a call through rmcp, and these tools send no progress. What rmcp serves says so in a header.
#[test]
fn the_short_way_and_rmcps_answer_alike() {
    let routes = [
        tool(
            "text",
            "parameter.id: string, readOnlyHint: true",
            r#"setBody: {simple: '["${header.id}", 1.5]'}"#,
        ),
        tool("words", "parameter.id: string, readOnlyHint: true", "setBody: {simple: 'Is ${header.id}'}"),
        tool("fails", "", "setHeader: {name: CamelAiToolIsError, constant: true}"),
        tool(
            "asks",
            "readOnlyHint: true",
            "setBody: {constant: why}, to: 'ai-tool:current?operation=sample'",
        ),
    ];
    let (_world, app) = World::running(&routes.concat(), "--mcp");
    for (name, arguments, header, is_plain) in [
        ("text", json!({"id": "é"}), None, true),
        ("words", json!({"id": "\"é\n"}), None, true),
        ("text", json!({"id": []}), None, true),
        ("text", json!([]), None, false),
        ("text", json!(null), None, false),
        ("fails", json!({}), None, true),
        ("asks", json!({}), None, true),
        ("missing", json!({}), None, false),
        ("text", json!({}), Some(("mcp-name", "fails")), false),
        ("text", json!({}), Some(("mcp-protocol-version", "2026-07-28")), false),
    ] {
        let answer = |meta, is_short: bool| {
            let request = Mcp::at(&app.url)
                .prepare("tools/call", json!({"name": name, "arguments": arguments, "_meta": meta}));
            let response = header
                .iter()
                .fold(request, |request, (name, value)| request.header(*name, *value))
                .send()
                .unwrap();
            assert_eq!(!response.headers().contains_key("server-timing"), is_short, "{name} {arguments}");
            (response.status(), response.headers()["content-type"].clone(), response.text().unwrap())
        };
        assert_eq!(answer(json!({}), is_plain), answer(json!({"progressToken": 1}), false));
    }
}
