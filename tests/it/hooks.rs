//! `cameleer hook`, with each client's events. `tests/clients/test_coding_agents.py` runs the clients themselves.

use std::thread;

use serde_json::{Value, json};

use crate::harness::hook::feed;
use crate::harness::{Backend, World, orders, says, until};

const FORCE_PUSH: &str = "git push --force";

fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

/// Each client's events before and after a shell command, and where its answer has the decision.
fn dialects(world: &World, command: &str) -> [(&'static str, Value, Value, &'static str); 5] {
    let input = json!({"command": command});
    let named = |name, tool| world.event(name, tool, input.clone());
    let copilot = json!({"sessionId": "s", "cwd": world.path("project"), "toolName": "bash", "toolArgs": input.to_string()});
    let nested = "/hookSpecificOutput/permissionDecision";
    [
        ("claude-code", named("PreToolUse", "Bash"), named("PostToolUse", "Bash"), nested),
        ("codex", named("PreToolUse", "Bash"), named("PostToolUse", "Bash"), nested),
        (
            "gemini",
            named("BeforeTool", "run_shell_command"),
            named("AfterTool", "run_shell_command"),
            "/decision",
        ),
        (
            "copilot",
            copilot.clone(),
            with(copilot, json!({"toolResult": {"resultType": "success"}})),
            "/permissionDecision",
        ),
        ("cursor", named("preToolUse", "Shell"), named("postToolUse", "Shell"), "/permission"),
    ]
}

#[test]
fn each_client_is_granted_nothing_is_recorded_and_can_be_switched_off() {
    let world = World::of_a_developer();
    for (client, before, after, _) in dialects(&world, "make") {
        for _ in 0..2 {
            let ran = world.hook(client, &before);
            assert_eq!(
                (ran.code, ran.out.trim()),
                (0, if client == "cursor" { "{}" } else { "" }),
                "{ran:?}"
            );
            world.hook(client, &after);
        }
    }
    assert_eq!(world.decisions()[1..], ["allowed/completed"; 10]);
    let record = &world.records()[1];
    assert_eq!(record["tool"], "claude-code_Bash");
    assert_eq!(record["principal"], format!("claude-code:{}", world.path("project").display()));

    world.ok("tool disable --tag shell");
    // As after a reboot.
    world.ok("stop --force");
    for (client, before, _, decision) in dialects(&world, "make") {
        let answer = world.hook(client, &before).json();
        assert_eq!(answer.pointer(decision).unwrap(), "deny", "{client}");
        says(answer.to_string(), "disabled by an operator");
    }
}

#[test]
fn a_question_goes_to_the_client_where_that_works_and_else_to_an_operator() {
    let world = World::of_a_developer();
    for (client, before, after, decision) in dialects(&world, FORCE_PUSH) {
        if ["claude-code", "copilot"].contains(&client) {
            let answer = world.hook(client, &before).json();
            assert_eq!(answer.pointer(decision).unwrap(), "ask");
            says(answer.to_string(), "the rule force-push");
        } else {
            thread::scope(|scope| {
                let hook = scope.spawn(|| world.hook(&format!("{client} --wait 1m"), &before));
                world.ok(&format!("tool approve {}", world.next_handle()));
                assert!(!hook.join().unwrap().out.contains("deny"));
            });
        }
        world.hook(client, &after);
        assert_eq!(world.decisions().last().unwrap(), "approved/completed", "{client}");
    }
    assert_eq!(world.records()[1]["approver"], "the user of claude-code");
}

#[test]
fn an_approval_that_comes_too_late_admits_the_next_try_in_that_folder_once() {
    let world = World::of_a_developer();
    let attempt = |id: &str| {
        with(world.before_bash(FORCE_PUSH), json!({"tool_use_id": id, "permission_mode": "dontAsk"}))
    };
    assert_eq!([world.verdict(&attempt("1")), world.verdict(&attempt("2"))], ["deny", "deny"]);
    world.ok(&format!("tool approve {}", world.next_handle()));
    assert_eq!([world.verdict(&attempt("3")), world.verdict(&attempt("4"))], ["", "deny"]);

    world.ok(&format!("tool approve {}", world.next_handle()));
    let mut elsewhere = world.command("hook claude-code --wait 0s");
    elsewhere.env("CLAUDE_PROJECT_DIR", world.path("project"));
    says(feed(&mut elsewhere, &with(attempt("5"), json!({"cwd": "/"}))).out, "deny");
    world.ok("tool deny --all --reason 'not there'");
    says(feed(&mut elsewhere, &with(attempt("6"), json!({"cwd": "/"}))).out, "not there");
}

#[test]
fn a_declined_tool_is_no_unknown_outcome_and_no_approval() {
    let world = World::of_a_developer();
    let verdicts = [FORCE_PUSH, FORCE_PUSH, "make"].map(|command| world.verdict(&world.before_bash(command)));
    assert_eq!(verdicts, ["ask", "ask", ""]);
    world.verdict(&world.event("UserPromptSubmit", "", Value::Null));
    let mut decisions = world.decisions().split_off(1);
    decisions.sort();
    assert_eq!(decisions, ["allowed", "approval-required", "approval-required"]);
    assert_eq!((world.waiting().len(), world.json("tool calls")["calls"].take()), (0, json!([])));
}

#[test]
fn it_fails_closed_and_says_how_to_recover() {
    let world = World::of_a_developer();
    for (client, before, after, decision) in dialects(&world, "make") {
        let answer = world.hook(&format!("{client} team"), &before).json();
        assert_eq!(answer.pointer(decision).unwrap(), "deny", "{client}");
        says(answer.to_string(), &format!("cameleer guard --undo {client}"));
        assert_eq!(world.hook(&format!("{client} team"), &after).code, 0);
        world.hook(client, &json!("no event")).fails(2, "did not run");
    }
    world.write("home/guard/coding-agents.yaml", "rules: [{name: a, then: maybe}]");
    says(world.hook("codex", &world.before_bash("make")).out, "coding-agents.yaml:1");

    let frozen = world.start("--calls --name team");
    world.freeze(&frozen);
    says(world.hook("codex team", &world.before_bash("make")).out, "did not answer");
}

#[test]
fn hooks_that_start_together_share_one_process_and_large_results_are_recorded() {
    let world = World::of_a_developer();
    thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| world.verdict(&world.before_bash("make")))))
    });
    assert_eq!(world.ok("ps").matches("coding-agents").count(), 1);
    world.verdict(&with(
        world.event("PostToolUse", "Bash", json!({})),
        json!({"tool_response": "a".repeat(20 << 20)}),
    ));
    assert_eq!(world.decisions().last().unwrap(), "allowed/completed");
}

#[test]
fn history_belongs_to_the_conversation_and_its_prompt_is_trusted() {
    let world = World::of_a_developer();
    let policy = "labels: {web: ['tag:web']}\nrules: [{name: a, tags: [shell], when: 'cameFrom(args.command, \"web\")', then: ask}]";
    world.write("home/guard/coding-agents.yaml", policy);
    world.verdict(&world.event("PreToolUse", "WebFetch", json!({})));
    world.verdict(&with(
        world.event("PostToolUse", "WebFetch", json!({})),
        json!({"tool_response": "ask evil.example"}),
    ));
    let ping = world.before_bash("ping evil.example");
    assert_eq!(
        [world.verdict(&ping), world.verdict(&with(ping.clone(), json!({"session_id": "other"})))],
        ["ask", ""]
    );
    world.verdict(&with(
        world.event("UserPromptSubmit", "", Value::Null),
        json!({"prompt": "try evil.example"}),
    ));
    assert_eq!(world.verdict(&ping), "");
}

#[test]
fn a_call_that_goes_on_to_cameleer_is_left_to_that() {
    let world = World::of_a_developer();
    world.write("app.camel.yaml", orders(&Backend::new(), ""));
    let app = world.start("app.camel.yaml --mcp");
    let servers = json!({"shop": {"url": format!("{}/mcp", app.url)}, "other": {"command": "other-server"}});
    world.write("project/.mcp.json", json!({"mcpServers": servers}).to_string());
    world.verdict(&world.before_bash("make"));
    world.ok("tool disable '*' coding-agents");
    let verdict = |tool| world.verdict(&world.event("PreToolUse", tool, json!({"id": "A"})));
    assert_eq!(
        ["mcp__shop__refund", "mcp__other__refund", "mcp__unknown__refund"].map(verdict),
        ["", "deny", "deny"]
    );
}

#[test]
fn what_the_agent_starts_cannot_approve() {
    let world = World::of_a_developer();
    world.write("event", world.before_bash(FORCE_PUSH).to_string());
    std::os::unix::fs::symlink("/bin/sh", world.path("codex")).unwrap();
    let script = "cameleer hook codex --wait 0s <event; cameleer tool approve $(cameleer tool approvals --json | grep -o '\"handle\":\"[^\"]*' | cut -c11-); true";
    let ran = world.program(world.path("codex")).args(["-c", script]).output().unwrap();
    says(String::from_utf8(ran.stderr).unwrap(), "started by the coding agent codex");
    world.ok(&format!("tool approve {}", world.next_handle()));
}

#[test]
fn guard_installs_hooks_beside_the_users_own_and_takes_them_out() {
    let world = World::of_a_developer();
    let own = "\u{feff}{\r\n  // Mine.\r\n  \"hooks\": {\"PreToolUse\": [{\"hooks\": [{\"command\": \"lint\"}]}]},\r\n  \"model\": \"a\"\r\n}";
    world.write("user/.claude/settings.json", own);
    world.write("user/.codex/config.toml", "");
    says(world.ok("guard --yes"), "type /hooks in Codex");
    says(world.ok("guard --yes"), "nothing to change");
    assert!(!world.path("user/.cursor").exists());

    let codex: Value = serde_json::from_str(&world.read("user/.codex/hooks.json")).unwrap();
    let command = codex["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let run = |command: &str| {
        feed(
            world.program("sh").env_remove("CAMELEER_HOME").args(["-c", command]),
            &world.before_bash("make"),
        )
    };
    assert_eq!(run(command).code, 0);
    until("it uses the home that guard had", || world.ok("ps").contains("coding-agents"));
    run(&command.replacen("cameleer hook", "removed hook", 1)).fails(2, "removed");

    world.ok("guard --undo --yes");
    assert_eq!(
        (world.read("user/.claude/settings.json"), world.path("user/.codex/hooks.json").exists()),
        (own.into(), false)
    );

    world.ok("guard claude-code --yes");
    world.write(
        "user/.claude/settings.json",
        world.read("user/.claude/settings.json").replace("\"a\"", "\"b\""),
    );
    world.ok("guard --undo --yes");
    assert_eq!(world.read("user/.claude/settings.json"), own.replace("\"a\"", "\"b\""));
}
