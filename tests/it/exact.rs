//! The call that runs is the call that was sent.

use serde_json::{Value, json};

use crate::gateway::{offer, sent_arguments, upstream};
use crate::harness::{Backend, Mcp, World, orders, says, tool};

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Seeded decimals that a float would round, each with the one after it.
fn neighbours() -> impl Iterator<Item = [String; 2]> {
    let mut random = fastrand::Rng::with_seed(14);
    let drawn = std::iter::repeat_with(move || {
        let digits: String = (0..random.usize(19..40)).map(|_| random.char('1'..='9')).collect();
        let (whole, fraction) = digits.split_at(random.usize(1..=digits.len()));
        let sign = if random.bool() { "-" } else { "" };
        if fraction.is_empty() { format!("{sign}{whole}") } else { format!("{sign}{whole}.{fraction}") }
    });
    let known = ["8901410321111851072", "1.00000000000000000", "0.0000000"].map(String::from);
    known.into_iter().chain(drawn.take(6)).map(|start| [format!("{start}1"), format!("{start}2")])
}

#[test]
fn every_digit_passes_schema_rule_digest_store_gateway_and_redaction() {
    let mut pay = offer("pay", json!({}));
    pay["inputSchema"] = json!({"type": "object", "properties": {"n": {"type": "number"}, "do": {}}});
    let (backend, _) = upstream(json!([pay]));
    let world = World::new();
    let options =
        [&format!("url={}", backend.url), "idempotency=true", "redact=secret", "approval=${header.n} != 0"];
    world.write("up.properties", options.map(|option| format!("camel.ai.mcp.up.{option}\n")).concat());
    let mcp = Mcp::at(&world.start("up.properties --mcp").url);

    for pair in neighbours() {
        let arguments = pair.each_ref().map(|number| parsed(&format!(r#"{{"n": {number}, "do": "echo"}}"#)));
        let handles = arguments.clone().map(|sent| world.park("up_pay --principal anonymous", sent));
        assert_ne!(handles[0], handles[1], "{pair:?}");
        for ((number, sent), handle) in pair.iter().zip(arguments).zip(handles) {
            says(world.ok(&format!("tool show {handle}")), number);
            world.ok(&format!("tool approve {handle}"));
            assert_eq!(sent_arguments(&backend).pop(), Some(sent.clone()));
            assert_eq!(mcp.call("up_pay", sent.clone())["structuredContent"], sent);
        }
    }
}

#[test]
fn a_schema_judges_every_digit_and_a_number_past_all_use_is_refused() {
    let schema = r#"argSchema: '{"properties": {"n": {"maximum": 89014103211118510720}}}'"#;
    let (world, _) = World::running(&tool("t", schema, "setBody: {header: n}"), "");
    assert_eq!(world.text("t", parsed(r#"{"n": 89014103211118510720}"#)), "89014103211118510720");
    says(world.call("t", parsed(r#"{"n": 89014103211118510721}"#))["text"].take(), "maximum");
    says(world.call("t", parsed(r#"{"n": 1e-999999999}"#))["text"].take(), "exponent beyond 999");
}

#[test]
fn an_imported_tool_gets_its_arguments_whole() {
    let schemas = [
        (
            "some",
            json!({"properties": {"table": {"type": "string"}, "due": {"type": "string", "nullable": true}}}),
        ),
        ("none", json!({"properties": {}})),
        ("closed", json!({"properties": {"table": {}}, "additionalProperties": false})),
    ];
    let tools = schemas.map(
        |(name, schema)| json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": true}}),
    );
    let (backend, _) = upstream(tools.into());
    let world = World::new();
    world.start(&format!("--prop camel.ai.mcp.up.url={}", backend.url));
    let sent = json!({"table": "t", "due": null, "dry_run": true, "camelCase": 1});
    world.text("up_some", sent.clone());
    world.text("up_none", sent.clone());
    says(world.call("up_closed", sent.clone())["text"].take(), "dry_run");
    assert_eq!(sent_arguments(&backend), [sent.clone(), sent]);
}

#[test]
fn an_undeclared_argument_stops_a_destructive_route_and_is_named_by_any_other() {
    let backend = Backend::new();
    let (world, app) = World::running(&orders(&backend, "approval: never"), "--mcp");
    let mcp = Mcp::at(&app.url);
    let sent = json!({"id": "A", "simulate": true});
    says(mcp.call("refund", sent.clone())["content"][0]["text"].take(), "$.simulate: is not an argument");
    assert_eq!(backend.count(), 0);

    let answer = mcp.call("lookup", sent.clone());
    assert_eq!(answer["content"][0]["text"], "Order A");
    says(answer["content"][1]["text"].clone(), "ignored: simulate");
    assert_eq!(world.call("lookup", sent)["droppedArguments"], json!(["simulate"]));
}
