//! A value stays a value, wherever a route puts it. The strings are arbitrary, from a fixed seed.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, World, tool};

const OPTIONS: &str = "parameter.v: string, readOnlyHint: true";

/// Calls `t` with many strings, and hands each to `check` with its result.
pub(crate) fn for_any_string(url: &str, check: impl Fn(&str, &Value)) {
    let awkward =
        r#"(\PC|['"\\/?#&=%.;:$*`|<>{}\[\]() \n-]|\$\{body\}|\{\{k\}\}|%2e|\.\./|:#v|' or '1'='1){0,8}"#;
    let mut runner = TestRunner::new(Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let strings = prop_oneof![awkward, Just("..".to_owned()), "(/|\\.\\./|secret|link|note){1,3}"];
    let test = |value: String| {
        check(&value, &Mcp::at(url).call("t", json!({"v": value})));
        Ok(())
    };
    runner.run(&strings, test).unwrap();
}

#[test]
fn in_a_url() {
    let backend = Backend::new();
    let (_world, app) = World::running(
        &tool("t", OPTIONS, &format!(r#"toD: "{}/a/${{header.v}}/b?q=${{header.v}}&r=1""#, backend.url)),
        "--mcp",
    );
    for_any_string(&app.url, |value, result| {
        assert_eq!(result["isError"], ["", ".", ".."].contains(&value));
        if result["isError"] == false {
            let target = backend.targets().pop().unwrap();
            let pieces: Vec<_> = target
                .split(['/', '?', '&', '=', '#'])
                .map(|it| percent_encoding::percent_decode_str(it).decode_utf8().unwrap())
                .collect();
            assert_eq!(pieces, ["", "a", value, "b", "q", value, "r", "1"]);
        }
    });
}

#[test]
fn in_sql() {
    let select = r#"toD: "sql:select :#v as named, :#${header.v} as function, 'it''s <${header.v}>' as quoted -- :#none?outputType=SelectOne""#;
    let (_world, app) = World::running(
        &tool("t", OPTIONS, select),
        "--mcp --prop spring.datasource.url=jdbc:sqlite::memory:",
    );
    for_any_string(&app.url, |value, result| {
        assert_eq!(
            result["structuredContent"],
            json!({"named": value, "function": value, "quoted": format!("it's <{value}>")})
        )
    });
}

#[test]
fn in_a_statement_that_a_step_spells_out() {
    let steps = r#"setBody: {simple: "select '${header.v}' as v"}, to: "sql:x?useMessageBodyForSql=true&dataSource=jdbc:sqlite::memory:""#;
    let (_world, app) = World::running(&tool("t", OPTIONS, steps), "--mcp");
    for_any_string(&app.url, |value, result| assert_eq!(result["structuredContent"], json!([{"v": value}])));
}

#[test]
fn in_a_command() {
    let (_world, app) = World::running(
        &tool(
            "t",
            OPTIONS,
            r#"toD: {uri: "exec:printf", parameters: {args: "<%s> ${header.v} 'x ${header.v}'"}}"#,
        ),
        "--mcp",
    );
    for_any_string(&app.url, |value, result| {
        assert_eq!(result["content"][0]["text"], format!("<{value}><x {value}>"))
    });
}

#[test]
fn in_a_file_name() {
    let (world, app) = World::running(
        &tool("t", OPTIONS, r#"pollEnrich: {simple: "file:docs?fileName=${header.v}&noop=true"}"#),
        "--mcp",
    );
    world.write("secret", "leaked");
    world.write("docs/note", "found");
    std::os::unix::fs::symlink("../secret", world.path("docs/link")).unwrap();
    for_any_string(&app.url, |_, result| assert!(!result.to_string().contains("leaked")));
    assert_eq!(world.text("t", json!({"v": "note"})), "found");
    for outside in ["../secret", "link", &world.path("secret").to_string_lossy()] {
        assert_eq!(world.call("t", json!({"v": outside}))["status"], "error");
    }
}

#[test]
fn in_a_json_template_and_a_jsonpath() {
    let steps = r#"setBody: {simple: '[{"k": "${header.v}"}, {"k": "another"}]'}, setBody: {jsonpath: "$[?(@.k == '${header.v}')].k"}"#;
    let (_world, app) = World::running(&tool("t", OPTIONS, steps), "--mcp");
    for_any_string(&app.url, |value, result| assert_eq!(result["structuredContent"], json!([value])));
}

#[test]
fn never_in_a_script() {
    let world = World::new();
    for line in [
        "bash?args=-cx '${header.v}'",
        "sh?args=-c -- 'echo ${header.v}'",
        "env?args=python3 -c print(${header.v})",
    ] {
        world.write("app.yaml", tool("t", OPTIONS, &format!("toD: \"exec:{line}\"")));
        world.run("validate app.yaml").fails(1, "would run a value as code");
    }
    let steps = r#"setHeader: {name: CamelExecCommandArgs, simple: "-c 'echo ${header.v}'"}, to: "exec:sh?allowControlHeaders=true""#;
    let (world, _) = World::running(&tool("t", OPTIONS, steps), "");
    crate::harness::says(world.call("t", json!({"v": "a; echo b"}))["text"].clone(), "as code");
}

/// Hands `check` many numbers as JSON spells them, most with more digits than a float keeps.
fn for_any_number(check: impl Fn(&str)) {
    ["89014103211118510720", "1.000000000000000001", "0.00000001"].into_iter().for_each(&check);
    let config =
        Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let test = |number: String| {
        check(&number);
        Ok(())
    };
    TestRunner::new(config)
        .run(&r"-?([1-9][0-9]{0,30}|(0|[1-9][0-9]{0,20})\.[0-9]{0,25}[1-9])", test)
        .unwrap();
}

fn text_of(url: &str, name: &str, arguments: &str) -> String {
    let result = Mcp::at(url).call(name, serde_json::from_str(arguments).unwrap());
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

const NUMBER: &str = "parameter.n: number, parameter.m: number, readOnlyHint: true";

#[test]
fn a_number_keeps_its_digits_through_every_step() {
    let backend = Backend::new();
    let steps = r#"setBody: {simple: '{"n": ${header.n}}'}, unmarshal: {json: {}}, marshal: {json: {}}, convertBodyTo: Map,
      setHeader: {name: Content-Type, constant: application/x-www-form-urlencoded},
      setVariable: {name: n, jsonpath: $.n}, toD: "{{url}}/${body[n]}?n=${variable.n}&httpMethod=POST",
      toD: "exec:printf?args=RAW(%s ${variable.n})", convertBodyTo: Double"#;
    let routes =
        tool("t", NUMBER, steps) + &tool("whole", NUMBER, "setBody: {header: n}, convertBodyTo: Long");
    let (_world, app) = World::running(&routes, &format!("--mcp --prop url={}", backend.url));
    for_any_number(|n| {
        let arguments = format!(r#"{{"n": {n}}}"#);
        assert_eq!(text_of(&app.url, "t", &arguments), n);
        let request = backend.requests().pop().unwrap();
        assert_eq!((request.target, request.body), (format!("/{n}?n={n}"), format!("n={n}")));
        let whole = text_of(&app.url, "whole", &arguments);
        assert!(if n.contains('.') { whole.contains("failed") } else { whole == n }, "{whole}");
    });
}

#[test]
fn numbers_that_differ_in_their_last_digit_are_told_apart() {
    let list = r#"setBody: {simple: '[{"id": ${header.n}}, {"id": ${header.m}}, {"id": "1"}]'}"#;
    let filter =
        |name, test| tool(name, NUMBER, &format!("{list}, setBody: {{jsonpath: '$[?({test})].id'}}"));
    let routes = filter("equal", "@.id == ${header.m}")
        + &filter("ordered", "${header.m} > @.id || @.id > ${header.m}")
        + &tool("rule", &format!(r#"{NUMBER}, authorize: "${{header.n}} == ${{header.m}}""#), "");
    let (_world, app) = World::running(&routes, "--mcp");
    for_any_number(|n| {
        let m = format!("{}{}", &n[..n.len() - 1], if n.ends_with('1') { 2 } else { 1 });
        let arguments = format!(r#"{{"n": {n}, "m": {m}}}"#);
        assert_eq!(text_of(&app.url, "equal", &arguments), format!("[{m}]"));
        assert_eq!(text_of(&app.url, "ordered", &arguments), format!("[{n}]"));
        assert_ne!(text_of(&app.url, "rule", &arguments), "No result");
        assert_eq!(text_of(&app.url, "rule", &format!(r#"{{"n": {n}, "m": {n}}}"#)), "No result");
    });
}

#[test]
fn a_number_in_a_route_file_keeps_its_digits() {
    let backend = Backend::new();
    let numbers = "89014103211118510720,1.000000000000000001,0.00000001";
    let steps = format!(
        "to: {{uri: '{}', parameters: {{one: 0.00000001, all: [{numbers},12E4]}}}}, setBody: {{constant: [{numbers}]}}",
        backend.url
    );
    let (_world, app) = World::running(&tool("t", "", &steps), "--mcp");
    assert_eq!(text_of(&app.url, "t", "{}"), format!("[{numbers}]"));
    assert_eq!(backend.targets(), [format!("/?one=0.00000001&all={}%2C12E4", numbers.replace(',', "%2C"))]);
}

#[test]
fn a_number_in_an_inline_schema_keeps_its_digits() {
    let options = "readOnlyHint: true, argSchema: {properties: {n: {enum: [89014103211118510721]}}}";
    let (_world, app) = World::running(&tool("t", options, "setBody: {header: n}"), "--mcp");
    assert_eq!(text_of(&app.url, "t", r#"{"n": 89014103211118510721}"#), "89014103211118510721");
    crate::harness::says(text_of(&app.url, "t", r#"{"n": 89014103211118510720}"#), "enumeration");
}
