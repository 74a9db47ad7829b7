//! The `exec:` component.

use serde_json::json;

use crate::harness::{Mcp, World, says, tool};

/// A world in which `sh pay.sh` writes a line, and then fails.
fn with_failing_script(routes: &str) -> (World, String) {
    let world = World::new();
    world.write("pay.sh", "echo paid >> ledger; echo half done; echo s3cret >&2; exit 1\n");
    world.write("app.yaml", routes);
    let app = world.start("app.yaml --mcp");
    (world, app.url)
}

#[test]
fn a_program_that_fails_is_not_run_again() {
    let policy = "onException: {redeliveryPolicy: {maximumRedeliveries: 2, redeliveryDelay: 1}}";
    let routes = tool("strict", "", &format!(r#"{policy}, to: "exec:sh?args=pay.sh&exitValues=0""#))
        + &tool("plain", "", r#"to: "exec:sh?args=pay.sh""#)
        + &tool("missing", "", r#"to: "exec:./no-such-program""#);
    let (world, _) = with_failing_script(&routes);
    for _ in 0..3 {
        world.park("strict --call-id 1", json!({}));
        says(world.call("plain --call-id 1", json!({}))["text"].clone(), "exited with 1");
        says(world.call("missing --call-id 1", json!({}))["text"].clone(), "cannot be started");
    }
    assert_eq!(world.read("ledger"), "paid\npaid\n");
    assert_eq!(world.waiting().len(), 1);
}

#[test]
fn the_model_learns_of_a_failure_unless_the_route_looks_at_it() {
    let fail = r#"to: "exec:sh?args=pay.sh""#;
    let cope =
        r#"filter: {simple: "${header.CamelExecExitValue} != 0", steps: [setBody: {constant: coped}]}"#;
    let cases = [
        (fail.to_owned(), "The program `sh` failed: it exited with 1.\nhalf done"),
        (format!(r#"{fail}, log: "${{header.CamelExecExitValue}}""#), "exited with 1"),
        (format!(r#"{fail}, to: "exec:true", {cope}"#), "exited with 1"),
        (format!("split: {{constant: 'a,b', steps: [{fail}]}}"), "exited with 1"),
        (format!("{fail}, {cope}"), "coped"),
        (format!("{fail}, to: direct:cope"), "coped"),
        (r#"to: "exec:sh?args=pay.sh&exitValues=0,1""#.to_owned(), "half done"),
    ];
    let routes: String =
        cases.iter().enumerate().map(|(index, (steps, _))| tool(&format!("t{index}"), "", steps)).collect();
    let (_world, url) =
        with_failing_script(&format!("{routes}- from: {{uri: 'direct:cope', steps: [{cope}]}}"));
    for (index, (steps, expected)) in cases.iter().enumerate() {
        let result = Mcp::at(&url).call(&format!("t{index}"), json!({}));
        says(result["content"][0]["text"].clone(), expected);
        assert_eq!(result["isError"], expected.contains("exited"), "{steps}");
        assert!(!result.to_string().contains("s3cret"));
    }
}

#[test]
fn a_value_never_becomes_an_option() {
    let cat = |name, args| {
        tool(name, "parameter.v: string, readOnlyHint: true", &format!(r#"toD: "exec:cat?args={args}""#))
    };
    let (world, _) = World::running(&(cat("bare", "${header.v}") + &cat("ended", "-- ${header.v}")), "");
    world.write("--version", "a file");
    says(world.call("bare", json!({"v": "--version"}))["text"].clone(), "put `--` before it");
    assert_eq!(world.text("ended", json!({"v": "--version"})), "a file");
}
