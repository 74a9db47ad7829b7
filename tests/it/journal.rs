//! The journal says what a call did, holds no secret, and can be erased.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, World, orders, says, tool, until};

const ECHO: &str = r#"setBody: {simple: "Got ${header.text}"}"#;

fn log(world: &World, flags: &str) -> Vec<Value> {
    world
        .ok(&format!("audit log --json {flags}"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn is_in_the_store(world: &World, text: &str) -> bool {
    let files =
        ["store.db", "store.db-wal"].map(|name| std::fs::read(world.home.join("state/app").join(name)));
    files.iter().flatten().any(|bytes| regex::bytes::Regex::new(text).unwrap().is_match(bytes))
}

#[test]
fn it_shows_arguments_results_and_who_decided() {
    let (world, _) = World::running(&orders(&Backend::new(), ""), "");
    world.text("lookup", json!({"id": "A-1"}));
    let [first, second] = ["A-1", "A-2"].map(|id| world.park("refund --principal bot", json!({"id": id})));
    world.ok(&format!("tool approve {first} --by ann --reason 'it broke'"));
    world.ok(&format!("tool deny {second}"));
    world.call("refund", json!({"id": ["no text"]}));
    world.ok("tool disable lookup");
    world.call("lookup", json!({"id": "A-3"}));

    let records = log(&world, "");
    let ids: Vec<_> = records.iter().map(|record| record["arguments"]["id"].to_string()).collect();
    assert_eq!(ids.join(" "), r#""A-1" "A-1" "A-2" "A-1" "A-2" ["no text"] null "A-3""#);
    let results: Vec<_> = records.iter().filter_map(|record| record["result"].as_str()).collect();
    assert_eq!(results, ["Refunded A-1"]);
    assert!(
        records.iter().all(|record| record["journal"] == "whole" || record["decision"] == "tool-disabled")
    );
    assert!(!world.ok("audit export").contains("A-1"));

    let shown = world.json(&format!("audit show {}", &first[..8]));
    assert_eq!((&shown["approver"], &shown["result"]), (&json!("ann"), &json!("Refunded A-1")));
    assert_eq!(world.json("audit show 2")["records"], shown["records"]);
    says(world.ok("audit show 4"), "arguments:\n  {\n    \"id\": \"A-1\"\n  }\nresult:\n  Refunded A-1");
    world.run("audit show 99").fails(1, "no record `99`");

    let count = |flags| log(&world, flags).len();
    assert_eq!(
        ["--grep a-2", "--grep refunded", "--grep 'IT BROKE'", "--grep arguments"].map(count),
        [2, 1, 1, 0]
    );
    assert_eq!(
        ["--since yesterday --until now", "--until '2 days ago'", "--since 2020-01-31T03:00"].map(count),
        [8, 0, 8]
    );
    world.run("audit log --since soon").fails(2, "yesterday");
}

#[test]
fn a_day_is_this_machines_and_counts_to_its_end() {
    let (mut world, _) = World::running(&orders(&Backend::new(), ""), "");
    world.text("lookup", json!({}));
    let time: chrono::DateTime<chrono::Utc> = world.records()[0]["time"].as_str().unwrap().parse().unwrap();
    for (zone, hours) in [("EAST-14", 14), ("WEST12", -12)] {
        world.variables.push(("TZ".into(), zone.into()));
        let day = (time + chrono::TimeDelta::hours(hours)).date_naive();
        assert_eq!(log(&world, &format!("--since {day} --until {day}")).len(), 1);
        assert_eq!(log(&world, &format!("--until {}", day.pred_opt().unwrap())).len(), 0);
    }
}

#[test]
fn secrets_and_what_a_tool_leaves_out_never_reach_it() {
    let options = "parameter.text: string, parameter.password: string, parameter.amount: number";
    let routes = tool("send", options, ECHO)
        + &tool("private", &format!("{options}, journal: false"), ECHO)
        + &tool("omit", &format!("{options}, journalOmit: text"), ECHO)
        + &tool("mail", &format!("{options}, redact: email"), ECHO);
    let (world, _) = World::running(&routes, "");
    let key = format!("sk-ant-{}", "a1".repeat(10));
    world.text("send", json!({"text": key, "password": "hunter2"}));
    world.text("private", json!({"text": "hidden"}));
    world.text("omit", json!({"text": "hidden", "amount": 5}));
    world.text("mail", json!({"text": "hidden@example.com"}));
    world.text("send", json!({"text": format!("{} {key}", "a".repeat(100_000)), "amount": 7}));

    let records = log(&world, "");
    assert_eq!(
        records[0]["arguments"],
        json!({"text": "[REDACTED:secret]", "password": "[REDACTED:secret]"})
    );
    assert_eq!(records[0].get("result"), None);
    assert_eq!(
        (&records[2]["arguments"], &records[2]["journal"]),
        (&json!({"amount": 5}), &json!("partial"))
    );
    assert_eq!(records[4]["arguments"]["amount"], 7);
    assert!(records[4].to_string().len() < 80_000);
    for secret in ["hidden", "hunter2", "sk-ant"] {
        assert_eq!(world.number(&format!("SELECT count(*) FROM audit WHERE journal LIKE '%{secret}%'")), 0);
    }

    world.write("typo.camel.yaml", tool("omit", "parameter.card: string, journalOmit: crad", ""));
    world.run("validate typo.camel.yaml").fails(1, "did you mean `card`");
}

#[test]
fn erasing_removes_the_bytes_and_breaks_no_chain() {
    let world = World::on_sqlite();
    world.write("app.camel.yaml", tool("read", "parameter.text: string, readOnlyHint: true", ECHO));
    let mcp = Mcp::at(&world.start("app.camel.yaml --mcp").url);
    let mut random = fastrand::Rng::with_seed(20);
    for number in 0..600 {
        let word = ["Ann-Private", "Ben-Private", "Public"][number % 3];
        mcp.call("read", json!({"text": format!("{word} ").repeat(random.usize(1..300))}));
    }
    world.text("read --principal cy", json!({"text": "Cy-Private"}));
    for (flags, count, word) in
        [("--grep ann-private", 200, "Ann-P"), ("--principal cy", 1, "Cy-P"), ("", 400, "Ben-P")]
    {
        assert!(is_in_the_store(&world, word));
        assert_eq!(world.json(&format!("audit erase {flags}")), json!({"erased": count}));
        assert!(!is_in_the_store(&world, &format!("(?i){word}")), "{word}");
    }
    assert_eq!(world.json("audit verify")["to"], 604);
    assert_eq!(world.json("audit show 1")["journal"], "erased");
    assert_eq!(log(&world, "--decision journal-erased").len(), 3);
    world.run("audit erase --grep ''").fails(1, "empty");
}

#[test]
fn the_window_erases_and_says_so() {
    let (world, _) = World::running(&orders(&Backend::new(), ""), "--prop camel.ai.journal-window=1s");
    world.text("lookup", json!({"id": "Short-Lived"}));
    until("it is erased", || world.json("audit show 1")["journal"] == "erased");
    assert_eq!(world.decisions(), ["allowed/completed", "journal-erased"]);
    assert_eq!(world.number("SELECT count(*) FROM audit WHERE journal LIKE '%Short%'"), 0);

    world.ok("stop");
    world.start("app.camel.yaml --prop camel.ai.journal-window=0");
    world.text("lookup", json!({"id": "A"}));
    assert_eq!(log(&world, "-n 1")[0].get("journal"), None);
}

#[test]
fn an_altered_entry_is_told() {
    let (world, _) =
        World::running(&(orders(&Backend::new(), "") + &tool("send", "parameter.text: string", ECHO)), "");
    ["A-1", "A-2"].iter().for_each(|id| _ = world.text("lookup", json!({"id": id})));
    world.text("send", json!({"text": "x"}));
    world.sql(
        r#"UPDATE audit SET journal = replace(replace(journal, 'A-1', 'B-1'), 'Got', 'Lost');
           UPDATE audit SET journal = '{"arguments":{},"partial":true}' WHERE seq = 2"#,
    );
    assert!(log(&world, "").iter().all(|record| record["journal"] == "altered"));
    let ran = world.run("audit show 1");
    assert!(ran.code == 1 && ran.out.contains("ALTERED"), "{ran:?}");
}

#[test]
fn a_flood_of_large_arguments_costs_only_its_principals_details() {
    let routes = tool("read", "parameter.text: string, readOnlyHint: true", "");
    let (world, _) = World::running(&routes, "--prop camel.ai.max-journal-size=4MB");
    for principal in ["loud"; 12].into_iter().chain(["quiet"]) {
        world.text(&format!("read --principal {principal}"), json!({"text": "a".repeat(4000)}));
    }
    let states: Vec<_> = log(&world, "").iter().map(|record| record["journal"] == "whole").collect();
    assert_eq!([states[0], states[11], states[12]], [true, false, true]);
}

#[test]
fn a_replay_counts_budgets_and_labels_and_says_what_it_cannot_judge() {
    let routes = tool("pay", "parameter.amount: number, parameter.token: string", "")
        + &tool("web", "readOnlyHint: true", "")
        + &tool("send", "parameter.text: string", "")
        + &tool("wipe", "destructiveHint: true", "");
    let (world, _) = World::running(&routes, "");
    [60, 900, 30, 20].iter().for_each(|amount| _ = world.text("pay", json!({"amount": amount})));
    world.text("pay", json!({"amount": 1, "token": "a secret"}));
    world.ok(&format!("tool approve {}", world.park("wipe", json!({}))));
    world.text("send", json!({"text": "before"}));
    world.text("web", json!({}));
    world.text("send", json!({"text": "from a page"}));
    world.call("wipe --call-id second", json!({}));
    world.write(
        "policy.yaml",
        r#"
labels: {outside: [web]}
rules:
  - {name: large, tools: [pay], when: args.amount > 500, then: deny}
  - {name: daily, tools: [pay], budget: {sum: args.amount, max: 100, window: 24h}, then: ask}
  - {name: wiping, tools: [wipe], then: allow}
  - {name: tainted, tools: [wipe], when: 'seen("outside")', then: deny}
  - {name: copied, tools: [send], when: 'cameFrom(args, "outside")', then: ask}
"#,
    );
    let records = world.records().len();
    let replay = world.json("policy replay policy.yaml");
    let change =
        |it: &Value| format!("{} {} {} {}", it["seq"], it["was"], it["would"], it["rule"]).replace('"', "");
    let changes: Vec<_> = replay["changes"].as_array().unwrap().iter().map(change).collect();
    assert_eq!(
        changes,
        ["2 allow deny large", "4 allow ask daily", "6 ask allow wiping", "11 ask deny tainted"]
    );
    assert_eq!((&replay["calls"], &replay["same"]), (&json!(10), &json!(4)));
    let printed = world.ok("policy replay policy.yaml");
    says(&*printed, "1 could not be judged: `cameFrom`");
    says(printed, "1 could not be judged: the journal has only a part");
    assert_eq!(world.records().len(), records);
}

#[test]
fn a_secret_stays_out_when_a_result_repeats_it_or_a_command_line_has_it() {
    let echo = "setBody: {simple: 'saved ${header.password}'}";
    let (world, _) =
        World::running(&tool("note", "parameter.text: string, parameter.password: string", echo), "");
    world.text("note", json!({"password": "hunter2"}));
    world.text(
        "note",
        json!({"text": "curl -s -u bob:hunter3 x; db --password 'hunter 4' --api-key hunter5"}),
    );
    world.text("note", json!({"text": "docker run -u 1000:1000 --token $TOKEN"}));
    let printed = world.ok("audit log");
    assert!(!printed.contains("hunter") && printed.contains("-u 1000:1000 --token $TOKEN"), "{printed}");
}

#[test]
fn a_pattern_shows_the_running_and_the_stopped() {
    let world = World::on_sqlite();
    world.write("app.camel.yaml", crate::harness::tool("t", "parameter.id: string", ""));
    let first = world.start("app.camel.yaml --name first");
    world.text("t", json!({"id": "earlier"}));
    world.kill(&first);
    let _second = world.start("app.camel.yaml --name second");
    world.text("t", json!({"id": "later"}));

    let all = world.ok("audit log '*' --since yesterday");
    ["== first", "earlier", "== second", "later"].iter().for_each(|words| says(&*all, words));
    says(world.run("audit log").err, "'*' adds first");
}

#[test]
fn a_secret_in_an_operators_reason_stays_out_of_the_chain() {
    let (world, _app) = World::running(&crate::harness::tool("t", "destructiveHint: true", ""), "");
    let token = format!("ghp_{}", "a1".repeat(18));
    let handle = world.park("t", json!({}));
    world.ok(&format!("tool deny {handle} --reason 'it holds {token}'"));
    world.ok(&format!("tool disable t --reason 'it leaks {token}'"));
    let chain = world.ok("audit export");
    says(&*chain, "it holds [REDACTED");
    says(&*chain, "it leaks [REDACTED");
    assert!(!chain.contains(&token));
}
