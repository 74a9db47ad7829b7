//! The policy's file, its conditions, and what they read of a call. The tools only return what they are given.

use std::sync::{Arc, LazyLock};

use cameleer_control_proto::home::Home;
use cameleer_runtime_agent::{Agent, Config, Options, Policy, Setting, Tool, ToolCall, ToolResult};
use serde_json::{Value, json};

use crate::RUNTIME;

/// Shaped like a token of GitHub's.
const SECRET: &str = "ghp_0123456789abcdefghijABCDEFGHIJ012345";
const READS_EVERYTHING: &str = r#"
labels: {untrusted: [read]}
rules:
  - {name: shell, tools: [write], then: deny, when: 'commands(args.s).exists(c, c.program == "rm" && c.paths + c.writes != [])'}
  - {name: history, tools: [write], then: deny, when: 'cameFrom(args.s, "untrusted") && host(args.s) != ""'}
"#;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let mut options: Options = [Setting::new("camel.ai.store", "memory")].into_iter().collect();
    let config = Config::read("fuzz", Home::at(crate::FOLDER.path()), &mut options);
    let agent = RUNTIME.block_on(Agent::open(config)).expect("it opens");
    let tools = ["read", "write"].map(|name| {
        let tool = Tool::named(name).read_only().option("redact", "all");
        let tool = tool.optional("s", "string").optional("n", "number").optional("l", "array");
        tool.handler(|arguments, _| async move { Ok(arguments["s"].clone()) }).expect("it is sound")
    });
    agent.registry().publish("fuzz", tools).expect("they are new");
    agent
});

/// Says whether it is in force.
fn apply(text: &str) -> bool {
    let registry = AGENT.registry();
    let Ok(policy) = Policy::parse(text, "policy.yaml") else { return false };
    RUNTIME.block_on(registry.start_with_policy(&Arc::new(policy))).is_ok()
}

fn call(tool: &str, arguments: Value) -> ToolResult {
    RUNTIME.block_on(AGENT.registry().call(ToolCall::new(tool, arguments)))
}

pub(crate) fn files(bytes: &[u8]) {
    drop(Policy::parse(&String::from_utf8_lossy(bytes), "policy.yaml"));
}

pub(crate) fn conditions(bytes: &[u8]) {
    let rule =
        json!({"name": "r", "tools": ["write"], "when": String::from_utf8_lossy(bytes), "then": "deny"});
    if apply(&json!({"labels": {"untrusted": ["read"]}, "rules": [rule]}).to_string()) {
        call("write", json!({"s": "é1,b https://a.example/x", "n": 2.5, "l": [1, "x", {"k": null}]}));
    }
}

/// The input is a result, which is redacted and remembered, and then a shell command.
pub(crate) fn texts(bytes: &[u8]) {
    static IS_APPLIED: LazyLock<bool> = LazyLock::new(|| apply(READS_EVERYTHING));
    assert!(*IS_APPLIED);
    let text = String::from_utf8_lossy(bytes);
    let result = call("read", json!({"s": format!("{text} {SECRET} ")}));
    assert!(!result.text.contains(SECRET));
    call("write", json!({"s": text}));
}
