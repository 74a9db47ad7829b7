//! A number crosses the wire with every digit, whichever transport, era and way it takes.

use serde_json::{Value, json};

use crate::harness::{Mcp, Session, StdioClient, World, tool};

/// Those that a float changes, and a seeded draw of others. serde_json writes the sign of every exponent.
fn numbers() -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = || {
        let mut digits = |most| -> String { (0..random.usize(..most)).map(|_| random.digit(10)).collect() };
        let whole = format!("1{}", digits(45));
        let fraction = format!(".{}0", digits(30));
        let exponent = format!("e{}", random.i32(-400..400));
        let parts =
            [("-", random.bool()), (&whole, true), (&fraction, random.bool()), (&exponent, random.bool())];
        parts.iter().filter(|(_, is_taken)| *is_taken).map(|(part, _)| *part).collect::<String>()
    };
    let known = [
        "89014103211118510720",
        "1.000000000000000001",
        "0.00000001",
        "1e400",
        "1.50",
        "-9223372036854775809",
    ];
    let texts = known.map(String::from).into_iter().chain((0..60).map(|_| draw()));
    texts.map(|text| text.parse().unwrap()).collect()
}

/// Each number under a name of its own, as `wrap` has it.
fn named(wrap: impl Fn(Value) -> Value) -> Value {
    numbers().into_iter().enumerate().map(|(index, number)| (format!("n{index}"), wrap(number))).collect()
}

fn schema() -> Value {
    json!({"type": "object", "properties": named(|number| json!({"type": "number", "maximum": number, "default": number}))})
}

/// The schemas and the form are given as JSON, so that only the wire is tested.
fn routes() -> String {
    let declared =
        format!("readOnlyHint: true, searchable: false, argSchema: '{0}', outputSchema: '{0}'", schema());
    let log = r#"to: "ai-tool:current?operation=log""#;
    let open = "readOnlyHint: true, parameter.value: object";
    tool("declares", &declared, "")
        + &tool("echo", open, &format!("setBody: {{header: value}}, {log}"))
        + &tool("asks", open, r#"setBody: {header: value}, to: "ai-tool:current?operation=elicit""#)
}

const DISCOVERY: &str = "--prop camel.server.mcp-discovery=true";

fn capabilities() -> Value {
    json!({"elicitation": {}})
}

/// The user's answer to a request for a form, which must hold every digit.
fn fill_in(request: &Value) -> Value {
    assert_eq!(request["params"]["requestedSchema"], schema());
    json!({"action": "accept", "content": named(|number| number)})
}

/// `request` gives a method's result. In a session, it also answers what the server asks meanwhile.
fn check(mut request: impl FnMut(&str, Value) -> Value) {
    let listed = request("tools/list", json!({}));
    let declares =
        listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "declares").unwrap();
    assert_eq!(declares["inputSchema"]["properties"], schema()["properties"]);
    assert_eq!(declares["outputSchema"]["properties"], schema()["properties"]);

    let value = json!({"list": numbers()});
    let echo = json!({"name": "echo", "arguments": {"value": value}});
    let as_text = json!({"name": "echo", "arguments": echo["arguments"].to_string()});
    let wrapped = [&echo, &as_text].map(|inner| json!({"name": "call_tool", "arguments": inner}));
    for params in [echo.clone()].into_iter().chain(wrapped) {
        let result = request("tools/call", params);
        assert_eq!(result["structuredContent"], value, "{result}");
        assert_eq!(result["content"][0]["text"], value.to_string());
    }

    let mut asks =
        json!({"name": "asks", "arguments": {"value": {"message": "Which?", "requestedSchema": schema()}}});
    let mut result = request("tools/call", asks.clone());
    if let Some(questions) = result["inputRequests"].as_object() {
        assert!(!result.to_string().contains("io.cameleer/exact"));
        asks["inputResponses"] = questions.iter().map(|(key, question)| (key, fill_in(question))).collect();
        asks["requestState"] = result["requestState"].clone();
        result = request("tools/call", asks);
    }
    assert_eq!(result["structuredContent"], named(|number| number), "{result}");
}

/// The result, if `message` is the response. A form is answered through `reply`, and a log message is checked.
fn handle(mut message: Value, reply: impl FnOnce(Value)) -> Option<Value> {
    match message["method"].as_str() {
        Some("elicitation/create") => reply(json!({"id": message["id"], "result": fill_in(&message)})),
        Some(_) => assert_eq!(message["params"]["data"], json!({"list": numbers()})),
        None => return Some(message["result"].take()),
    }
    None
}

#[test]
fn every_digit_crosses_http() {
    let (_world, app) = World::running(&routes(), &format!("--mcp {DISCOVERY}"));
    let mcp = Mcp { capabilities: capabilities(), ..Mcp::at(&app.url) };
    // The short way, rmcp's, and rmcp's with a stream.
    for meta in [json!({}), json!({"progressToken": 1}), json!({"io.modelcontextprotocol/logLevel": "info"})]
    {
        check(|method, mut params| {
            params["_meta"] = meta.clone();
            mcp.try_request(method, params).unwrap()["result"].take()
        });
    }
    let session = Session::open(&mcp);
    session.stream("logging/setLevel", json!({"level": "info"})).count();
    check(|method, params| {
        session
            .stream(method, params)
            .find_map(|message| handle(message, |reply| drop(session.post(reply))))
            .unwrap()
    });
}

#[test]
fn every_digit_crosses_stdio() {
    let world = World::new();
    world.write("app.camel.yaml", routes());
    for has_session in [true, false] {
        let mut stdio = StdioClient::start(&world, DISCOVERY);
        if has_session {
            stdio.initialize(&capabilities());
        }
        let mut id = 0;
        check(|method, mut params| {
            if !has_session {
                Mcp::introduce(&mut params, &capabilities());
                params["_meta"]["io.modelcontextprotocol/logLevel"] = "info".into();
            }
            id += 1;
            stdio.send(json!({"id": id, "method": method, "params": params}));
            loop {
                if let Some(result) = handle(stdio.receive(), |reply| stdio.send(reply)) {
                    break result;
                }
            }
        });
    }
}
