//! What the person on call needs: wide switches, stopping calls, clearing the queue, and integrations that do not answer.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, World, eventually, orders, repository, says, tool, until};

fn disabled(world: &World) -> Vec<String> {
    let tools = world.json("tool list")["tools"].take();
    tools
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["status"] == "disabled")
        .map(|it| it["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn the_runbook_works() {
    let printed = crate::manual::run_page("docs/guides/runbook.md", &World::new());
    for words in [
        "payout  support-bot",
        "2 call(s) denied",
        "an operator cancelled it",
        "ok: records 1 to 12 are intact",
        "tool refund enabled",
    ] {
        says(&*printed, words);
    }
}

#[test]
fn disable_reports_a_running_call_of_a_tool_that_only_another_process_has() {
    let (world, old) = World::running(&tool("refund", "", ""), "");
    world.write("new.camel.yaml", tool("payout", "", "delay: {constant: 15000}"));
    let new = world.start("new.camel.yaml --name app");
    let mut calling =
        world.command(&format!("tool call payout {}", new.pid)).stdout(Stdio::null()).spawn().unwrap();
    until("it runs", || world.ok("tool calls").contains("payout"));
    let results = world.json(&format!("tool disable --writes {} --cancel", old.pid))["results"].take();
    assert_eq!((&results[0]["tool"], &results[0]["cancelled"]), (&json!("payout"), &json!(1)));
    assert_eq!(calling.wait().unwrap().code(), Some(4));
}

#[test]
fn a_tag_writes_and_a_pattern_cover_tools_that_come_later() {
    let first = tool("pay", "tags: money", "")
        + &tool("peek", "tags: money, readOnlyHint: true", "")
        + &tool("drop_a", "", "");
    let (world, _) = World::running(&first, "");
    insta::assert_snapshot!(world.transcript(&[
        "tool disable --tag mony",
        "tool disable --tag money app --reason 'paying twice' --for 1h",
        "tool disable --writes",
        "tool enable pay",
        "tool list",
        "tool enable --writes",
        "tool disable 'drop_*' --principal nobody",
        "tool disable 'drop_*'",
    ]), @r#"
    $ cameleer tool disable --tag mony
    error: no tool matches `* --tag mony` in `app`
    hint: did you mean `money`?
    [exit 1]
    $ cameleer tool disable --tag money app --reason 'paying twice' --for 1h
    tool pay disabled
    tool peek disabled
    $ cameleer tool disable --writes
    tool drop_a disabled
    tool pay disabled
    $ cameleer tool enable pay
    error: tool `pay` is still disabled by the switch `* --tag money`, set by unix:USER (paying twice)
    hint: lift that one with `cameleer tool enable --tag money`
    [exit 1]
    $ cameleer tool list
    NAME    TAGS   READ-ONLY  DESTRUCTIVE  VERSION  STATUS
    drop_a                                 1        disabled
    pay     money                          1        disabled
    peek    money  yes                     1        disabled
    Disabled: * --writes, by unix:USER at TIME
    Disabled: * --tag money, by unix:USER at TIME, until TIME: paying twice
    Pending approvals: 0
    $ cameleer tool enable --writes
    tool drop_a enabled
    error: tool `pay` is still disabled by the switch `* --tag money`, set by unix:USER (paying twice)
    hint: lift that one with `cameleer tool enable --tag money`
    [exit 1]
    $ cameleer tool disable 'drop_*' --principal nobody
    tool drop_a disabled
    warning: no call by the principal `nobody` is on record: check its spelling with `cameleer audit log`
    $ cameleer tool disable 'drop_*'
    tool drop_a disabled
    "#);
    world.ok("stop");
    world.write(
        "app.camel.yaml",
        first + &tool("repay", "tags: money", "") + &tool("drop_b", "", "") + &tool("other", "", ""),
    );
    world.start("app.camel.yaml");
    assert_eq!(disabled(&world), ["drop_a", "drop_b", "pay", "peek", "repay"]);
    world.ok("tool enable '*'");
    assert_eq!(disabled(&world), [""; 0]);

    world.text("other --principal bot", json!({}));
    assert_eq!(world.run("tool disable --principal bot").err, "");
    says(world.run("tool enable --principal bto").err, "nothing changed");
    says(world.call("other --principal bot", json!({}))["text"].clone(), "disabled");
    world.text("other", json!({}));
}

#[test]
fn any_process_lists_and_cancels_the_calls_of_all() {
    let ((backend, _gate), after) = (Backend::held(), Backend::new());
    let steps = format!("to: '{}?httpMethod=POST', to: '{}?httpMethod=POST'", backend.url, after.url);
    let (world, first) = World::running(
        &(tool("pay", "timeout: 0", &steps) + &tool("read", "timeout: 0, readOnlyHint: true", &steps)),
        "--mcp",
    );
    let second = world.start("app.camel.yaml --mcp");
    let calls = || world.json(&format!("tool calls {}", second.pid))["calls"].as_array().unwrap().clone();
    std::thread::scope(|scope| {
        let callers = ["pay", "read"].map(|name| scope.spawn(|| Mcp::at(&first.url).call(name, json!({}))));
        until("both are listed", || calls().len() == 2 && backend.count() == 2);
        assert!(calls().iter().all(|call| call["principal"] == "anonymous"
            && call["replica"].as_str().unwrap().ends_with(&format!(":{}", first.pid))));
        says(world.run(&format!("tool disable read {}", second.pid)).err, "1 call(s) of read started before");
        world.ok(&format!("tool disable '*' {} --cancel", second.pid));
        let [paid, read] = callers.map(|caller| caller.join().unwrap()["content"][0]["text"].take());
        says(paid, "is unknown");
        says(read, "An operator cancelled");
    });
    until("none is left", || calls().is_empty());
    says(world.waiting()[0]["reason"].clone(), "an operator cancelled it");
    assert_eq!(after.count(), 0);
}

#[test]
fn a_switch_reaches_the_store_of_a_stopped_or_frozen_integration() {
    let (world, app) = World::running(&orders(&Backend::new(), ""), "--mcp");
    world.kill(&app);
    insta::assert_snapshot!(world.transcript(&["tool disable refund", "tool disable refnud app", "tool disable --writes app", "audit log app"]), @r#"
    $ cameleer tool disable refund
    error: no integration is running (looked in DIR/home/run and DIR/shared)
    hint: start it, or the client that it guards; these are stopped, and `tool disable` and `audit` take their names: app
    [exit 3]
    $ cameleer tool disable refnud app
    note: not running, so this goes to the store: app (STORE)
    error: no tool named `refnud` in `app`
    hint: did you mean `refund`?
    [exit 1]
    $ cameleer tool disable --writes app
    tool refund disabled
    note: not running, so this goes to the store: app (STORE)
    $ cameleer audit log app
    TIME  tool-disabled        *                -  #1
                          by unix:USER; --writes
    note: not running, so this goes to the store: app (STORE)
    "#);

    let app = world.start("app.camel.yaml --mcp");
    assert_eq!(disabled(&world), ["refund"]);
    world.freeze(&app);
    let ran = world.run("tool disable lookup");
    assert_eq!((ran.code, ran.out.as_str()), (0, "tool lookup disabled\n"));
    says(ran.err, "written to its store");
    app.signal("CONT");
    says(Mcp::at(&app.url).call("lookup", json!({}))["content"][0]["text"].clone(), "is disabled");
}

#[test]
fn a_switch_that_cannot_be_stored_says_so() {
    let world = World::on_sqlite();
    world.write("app.camel.yaml", orders(&Backend::new(), ""));
    let (memory, app) = (
        world.start("app.camel.yaml --name volatile --prop camel.ai.store=memory"),
        world.start("app.camel.yaml"),
    );
    world.freeze(&app);
    memory.suspend();
    let lock = rusqlite::Connection::open(world.home.join("state/app/store.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let ran = world.run("tool disable refund '*'");
    ran.fails(3, "its store is in its memory");
    assert_eq!((ran.err.matches("THE SWITCH IS NOT SET").count(), ran.out.as_str()), (2, ""));
}

#[test]
fn deny_all_takes_filters_and_watch_sees_each_change() {
    let (world, _) =
        World::running(&(tool("a", "approval: always", "") + &tool("b", "approval: always", "")), "");
    let mut watch = world.command("tool approvals --watch --json").stdout(Stdio::piped()).spawn().unwrap();
    let mut counts = BufReader::new(watch.stdout.take().unwrap()).lines().map(|line| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["approvals"].as_array().unwrap().len()
    });
    assert_eq!(counts.next(), Some(0));
    ["a --principal x", "a --principal y", "b --principal x"]
        .iter()
        .for_each(|words| drop(world.park(words, json!({}))));
    assert!(counts.any(|count| count == 3));

    world.run("tool deny --all --principal ''").fails(1, "the principal is empty");
    world.run("tool deny --all --tool c").fails(1, "no tool named `c`");
    world.run("tool approve --all").fails(2, "--all");
    assert_eq!(world.ok("tool deny --all app --tool a --principal x"), "1 call(s) denied\n");
    assert_eq!(world.json("tool deny --all --reason flood")["denied"].as_array().unwrap().len(), 2);
    assert!(counts.any(|count| count == 0));
    says(world.call("b --principal x", json!({}))["text"].clone(), "Reason: flood");
    let _ = (watch.kill(), watch.wait());
}

#[test]
fn a_shell_completes_live_names_tools_and_handles() {
    let (world, _) = World::running(&orders(&Backend::new(), ""), "");
    let handle = world.park("refund", json!({}));
    let complete = |words: &str| {
        let script = format!(
            r#"source <(cameleer completions bash); COMP_WORDS=(cameleer {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               $(complete -p cameleer | grep -o '_clap[a-z_]*') cameleer "${{COMP_WORDS[-1]}}" 2>/dev/null; echo "${{COMPREPLY[@]}}""#
        );
        String::from_utf8(world.program("bash").args(["-c", &script]).output().unwrap().stdout)
            .unwrap()
            .trim()
            .to_owned()
    };
    assert_eq!(
        ["tool disable re", "tool disable refund a", &format!("tool approve {}", &handle[..1])].map(complete),
        ["refund", "app", &handle]
    );
}

#[test]
fn the_chat_example_posts_a_link_without_a_token() {
    let (world, chat) = (World::new(), Backend::new());
    let app = world.start(&format!(
        "{} --console --prop chat.webhook={}/hook",
        repository().join("examples/chat-approvals.camel.yaml").display(),
        chat.url
    ));
    let handle = world.park("close_account", json!({"accountId": "<!channel>"}));
    let posted: Value =
        serde_json::from_str(&eventually("the chat is told", || chat.requests().pop()).body).unwrap();
    assert_eq!(
        posted["text"],
        format!("A call of close_account waits for approval: {}/q/dev#call={handle}", app.url)
    );
}
