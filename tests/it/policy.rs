//! The policy's life, its budgets and grants.

use serde_json::{Value, json};

use crate::harness::office::{TOKENS, order, routes};
use crate::harness::{Backend, Mcp, World, orders, says, until};

const WAITS: &str = "approval-required";
const DAILY: &str = "rules: [{name: daily, tools: [payout, refund], budget: {sum: args.amount, max: 1, window: 24h}, then: deny}]";

fn apply(world: &World, policy: &str) {
    world.write("next.yaml", policy);
    world.ok("policy apply next.yaml");
}

fn count_of(status: &str, answers: &[Value]) -> usize {
    answers.iter().filter(|answer| answer["_meta"]["io.cameleer/status"] == status).count()
}

#[test]
fn a_wrong_file_names_each_line_and_leaves_the_old_policy() {
    let (world, _app) = World::under(DAILY, "");
    let before = world.json("policy show");
    world.write(
        "bad.yaml",
        "groups: {finance: [ann]}\nrules:\n  - name: a\n    tool: [refund]\n    then: block\n  - name: b\n    tools: []\n    \
         when: seen('web')\n    budget: {max: -1, window: 24}\n    then: allow\n",
    );
    world.write(
        "names.yaml",
        "rules:\n  - {name: a, tools: [refnd], then: deny}\n  - {name: b, tools: refund, when: has(args.amout), then: deny}\n",
    );
    world.write("empty.yaml", "# nothing\n");
    world.write("later.yaml", "rules: [{name: a, tools: [transfer], then: deny}]");
    insta::assert_snapshot!(
        world.transcript(&["policy apply bad.yaml", "policy apply names.yaml", "policy apply empty.yaml", "policy check later.yaml"]),
        @r#"
    $ cameleer policy apply bad.yaml
    error: bad.yaml:1: `ann` names no operator (write unix:ann or token:ann)
    error: bad.yaml:4: unknown key `tool` (did you mean `tools`?)
    error: bad.yaml:5: `then` must be one of allow, ask, deny
    error: bad.yaml:7: `tools` must be a list of one name or more
    error: bad.yaml:8: there is no label `web`
    error: bad.yaml:9: `max` must be a number such as 500 or 99.50
    error: bad.yaml:9: `window` must be a duration such as 30m, 24h or 7d
    error: bad.yaml:9: a budget applies to the call that would pass it, so it cannot `allow` (let this rule ask or deny, and allow in another)
    [exit 1]
    $ cameleer policy apply names.yaml
    error: names.yaml:2: there is no tool `refnd` (did you mean `refund`? If not, write `refnd*`)
    error: names.yaml:3: `refund` does not declare an argument `amout` (did you mean `amount`?)
    [exit 1]
    $ cameleer policy apply empty.yaml
    error: empty.yaml: it is empty (a policy without rules is `rules: []`)
    [exit 1]
    $ cameleer policy check later.yaml
    ok: 1 rule(s), for the tools of app
    warning: later.yaml:1: there is no tool `transfer`
    warning: later.yaml:1: the rule `a` covers no tool now
    "#
    );
    assert_eq!(world.json("policy show"), before);
    world.run("validate app.camel.yaml --policy names.yaml").fails(1, "names.yaml:3");
}

#[test]
fn the_last_change_wins_over_a_restart_and_each_is_recorded() {
    let (world, app) = World::under(DAILY, "");
    let restart = |app| {
        world.kill(&app);
        world.start("app.camel.yaml --policy policy.yaml")
    };
    let first = world.json("policy show")["hash"].take();
    apply(&world, "rules: [{name: stop, tools: payout, then: deny}]");
    let app = restart(app);
    says(app.log(), "policy.yaml is NOT in force");
    assert_eq!(world.status("payout", order(1, "1")), "denied");
    let denial = world.records().pop().unwrap();
    assert_eq!((&denial["rule"], &denial["policy"]), (&json!("stop"), &world.json("policy show")["hash"]));

    world.write("policy.yaml", "\u{feff}rules: []\r\n");
    restart(app);
    assert_eq!(world.status("payout", order(1, "1")), "completed");
    assert_eq!(world.decisions().iter().filter(|it| *it == "policy-applied").count(), 3);
    assert_eq!(world.ok(&format!("policy show --hash {first}")).trim(), DAILY);
}

#[test]
fn a_budget_is_exact_across_processes_and_a_kill() {
    let (world, first) = World::under(DAILY, "");
    let second = world.start(&format!("app.camel.yaml {TOKENS}"));
    let answers: Vec<_> = std::thread::scope(|scope| {
        let pay = |id: usize| {
            let client = Mcp::at([&first.url, &second.url][id % 2]);
            scope.spawn(move || client.call("payout", order(id, "0.1")))
        };
        (0..24).map(pay).collect::<Vec<_>>().into_iter().map(|call| call.join().unwrap()).collect()
    });
    assert_eq!((count_of("completed", &answers), count_of("denied", &answers)), (10, 14));

    [&first, &second].into_iter().for_each(|app| world.kill(app));
    let client = Mcp::at(&world.start("app.camel.yaml --mcp").url);
    says(client.call("payout", order("late", "0.01"))["content"][0]["text"].take(), "1 of 1 are spent");
    for arguments in [order("back", "-5"), json!({"id": "none"})] {
        says(client.call("payout", arguments)["content"][0]["text"].take(), "could not be decided");
    }
    // A repeat is told that it has run, though a new call would be denied.
    for _ in 0..2 {
        assert_eq!(world.text("payout --principal other --call-id 1", order("all", "1")), "paid");
    }
}

#[test]
fn a_budget_slides_and_counts_by_any_key() {
    let once = "rules: [{name: once, tools: verify, budget: {max: 1, window: 2s, per: args.id}, then: deny}]";
    let (world, _app) = World::under(once, "");
    let verify = |id: &str, principal: &str| {
        world.status(&format!("verify --principal {principal}"), json!({"id": id}))
    };
    apply(&world, &once.replace("2s", "1h"));
    assert_eq!([verify("A", "a"), verify("A", "b"), verify("B", "b")], ["completed", "denied", "completed"]);
    assert_eq!([verify("no", "a"), verify("no", "a")], ["error", "error"]);
    apply(&world, once);
    assert_eq!(verify("C", "a"), "completed");
    until("the window to pass", || verify("C", "a") == "completed");
}

#[test]
fn an_unknown_outcome_keeps_its_amount() {
    let (backend, gate) = Backend::held();
    let world = World::new();
    world.write("app.camel.yaml", orders(&backend, "approval: never"));
    world.write(
        "policy.yaml",
        "rules: [{name: one, tools: refund, budget: {max: 1, window: 1h}, then: deny}]",
    );
    let app = world.start("app.camel.yaml --policy policy.yaml");
    std::thread::scope(|scope| {
        scope.spawn(|| world.run("tool call refund --args '{\"id\": \"A\"}'"));
        until("the call to arrive", || backend.count() == 1);
        world.kill(&app);
    });
    gate.open();
    world.start("app.camel.yaml");
    until("its outcome to be unknown", || world.waiting().len() == 1);
    assert_eq!(world.status("refund", json!({"id": "B"})), "denied");
    world.run(&format!("tool approve {}", world.waiting()[0]["handle"])).fails(1, "1 of 1 calls");
    assert_eq!(backend.count(), 1);
}

#[test]
fn an_approval_is_checked_against_the_policy_of_its_time() {
    let (world, app) = World::under(&DAILY.replace("deny", "ask"), "");
    let handles = [1, 2, 3].map(|id| world.park("refund --principal bot", order(id, "0.6")));
    world.ok(&format!("tool approve {} --reason 'the customer called'", handles[0]));
    assert_eq!(world.records().pop().unwrap()["note"], "the customer called");
    let again = world.json(&format!("tool approve {}", handles[1]));
    says(again["text"].clone(), "0.6 of 1 are spent");
    world.run(&format!("tool approve {}", handles[1])).fails(1, "waits again as");
    assert_eq!(world.ok(&format!("tool approve {}", again["handle"])), "refunded\n");

    let approve = format!("tool approve {}", handles[2]);
    apply(&world, "rules: [{name: stop, then: deny}]");
    world.run(&approve).fails(1, "the rule stop now denies this call");
    apply(
        &world,
        "groups: {a: [token:ann], b: [token:ben, token:carla]}\n\
         rules: [{name: a, then: ask, approvers: a}, {name: b, then: ask, approvers: {group: b, count: 2}}]",
    );
    let codes =
        ["dan", "ben", "ben", "ann", "carla"].map(|operator| world.run_as(operator, &app, &approve).code);
    assert_eq!(codes, [1, 4, 4, 4, 0]);
}

#[test]
fn a_grant_waives_only_what_it_was_given_against() {
    let policy = "rules:\n- {name: large, tools: refund, when: args.amount > 100, then: ask, message: Stay below 100.}\n\
        - {name: odd, tools: refund, when: args.id == 'odd', then: ask}\n- {name: never, when: args.amount > 999, tools: refund, then: deny}";
    let (world, _app) = World::under(policy, "");
    let refund = |id: &str, amount| world.status("refund", order(id, amount));
    let asks = || {
        world.json("tool list")["tools"].as_array().unwrap().iter().find(|it| it["name"] == "refund").unwrap()
            ["asks"]
            .clone()
    };
    world.run("tool allow payout --for 1h").fails(1, "would change nothing");
    world.run("tool allow refund --for 1h --rule never").fails(1, "--rule takes large, odd");
    world.run("tool allow refund --for 1h --when 'args.amout < 5'").fails(1, "did you mean `amount`");
    world.run("tool allow refund --for 32d").fails(1, "31 days");
    assert_eq!(asks(), "always");

    let grant = world.json("tool allow refund --for 1h --max 2")["id"].take();
    assert_eq!([refund("no", "1"), refund("no", "2"), refund("a", "1")], ["error", "error", "completed"]);
    assert_eq!(world.records().pop().unwrap()["rule"], format!("grant:{}", grant.as_str().unwrap()));
    assert_eq!((&world.json("tool grants")["grants"][0]["used"], asks()), (&json!(1), json!("sometimes")));
    let large = world.call("refund", order("b", "101"));
    says(large["text"].clone(), "Stay below 100.");
    world.ok(&format!("tool revoke {grant}"));
    assert_eq!(refund("c", "1"), WAITS);

    world.ok(&format!("tool approve {} --for 1h", large["handle"]));
    assert_eq!(
        [refund("d", "500"), refund("odd", "500"), refund("e", "1000")],
        ["completed", WAITS, "denied"]
    );
    world.ok("tool disable refund");
    assert_eq!(refund("f", "1"), "error");
    world.ok("stop app");
    world.ok("tool revoke '*' app");
    assert_eq!(world.ok("tool grants app"), "No grant is in force.\n");
}

#[test]
fn allow_lifts_no_guard_that_a_tool_has_set_itself() {
    for options in ["approval: always", "approvers: 1", "approval: '${header.id} == 1'"] {
        let (world, _app) = World::running(&orders(&Backend::new(), options), "");
        apply(&world, "rules: [{name: all, then: allow}]");
        assert_eq!(world.status("refund", json!({"id": "1"})), WAITS, "{options}");
    }
}

#[test]
fn explain_says_what_each_rule_makes_of_a_call_and_changes_nothing() {
    let (world, _app) = World::under(&crate::cookbook::recipe("Free below 100"), "");
    world.text("refund", order(1, "99.5"));
    let records = world.records().len();
    let explain = |amount: &str| format!("policy explain refund --args '{{\"amount\": {amount}}}'");
    insta::assert_snapshot!(world.transcript(&[&explain("20"), &explain("450"), &explain("null")]), @r#"
    $ cameleer policy explain refund --args '{"amount": 20}'
    allow: it would run, by small-refunds

    RULE           THEN   APPLIES  DETAIL
    daily-refunds  ask             99.5 spent so far
    small-refunds  allow  yes
    $ cameleer policy explain refund --args '{"amount": 450}'
    ask: it would wait for a person, by daily-refunds
    the tool is destructive; it would pass the budget daily-refunds: 99.5 of 500 are spent in 24h, and this call takes 450

    RULE           THEN   APPLIES  DETAIL
    daily-refunds  ask    yes      99.5 of 500 are spent in 24h, and this call takes 450
    small-refunds  allow
    $ cameleer policy explain refund --args '{"amount": null}'
    ask: it would wait for a person, by daily-refunds
    the tool is destructive; the rule daily-refunds could not be decided (`amount` is missing)

    RULE           THEN   APPLIES  DETAIL
    daily-refunds  ask    yes      it could not be decided: `amount` is missing
    small-refunds  allow           it could not be decided: `amount` is missing
    "#);
    assert_eq!(world.records().len(), records);
}

#[test]
fn the_starter_lets_a_project_be_edited_and_a_route_test_takes_a_policy() {
    let world = World::new();
    world.write("shop/app.camel.yaml", routes());
    assert!(
        world.command("policy init policy.yaml").current_dir(world.path("shop")).status().unwrap().success()
    );
    let write = |path: &str, status: &str| {
        let path = json!(world.path(path));
        format!(
            "    - {{callTool: {{name: write_file, arguments: {{path: {path}}}}}, expect: {{status: {status}}}}}\n"
        )
    };
    let steps = [
        ("shop/src/a.py", "completed"),
        ("b.py", WAITS),
        ("shop/.git/hooks/a", WAITS),
        ("shop/policy.yaml", WAITS),
        ("shop/app.camel.yaml", WAITS),
    ];
    let steps = steps.map(|(path, status)| write(path, status)).concat();
    world.write(
        "shop/app.test.yaml",
        format!("- test:\n    name: edits\n    routes: [app.camel.yaml]\n    policy: policy.yaml\n    steps:\n{steps}"),
    );
    says(world.ok("test shop"), "1 passed");
}

#[test]
fn an_approvers_grant_lifts_no_budget_no_rule_that_came_later_and_none_that_was_rewritten() {
    let large = "- {name: large, tools: refund, when: args.amount > 100, then: ask}\n";
    let daily = "- {name: daily, tools: [refund, payout], budget: {sum: args.amount, max: 500, window: 1d}, then: ask}\n";
    let (world, _app) = World::under(&format!("rules:\n{large}{daily}"), "");
    let payout = world.park("payout", order("a", "600"));
    world.run(&format!("tool approve {payout} --for 1h")).fails(1, "no grant can waive");

    let refund = world.park("refund", order("odd", "200"));
    let odd = "- {name: odd, tools: refund, when: args.id.startsWith('odd'), then: ask}\n";
    apply(&world, &format!("rules:\n{large}{daily}{odd}"));
    let grant = world.json(&format!("tool approve {refund} --for 1h"))["grant"].take();
    assert_eq!(grant["waives"], json!(["the destructive hint", "the rule large"]));
    let refund = |id: &str, amount| world.status("refund", order(id, amount));
    assert_eq!([refund("b", "150"), refund("odder", "1"), refund("c", "151")], ["completed", WAITS, WAITS]);

    apply(&world, &format!("rules:\n{}", large.replace("100", "10")));
    assert_eq!([refund("d", "10"), refund("e", "11")], ["completed", WAITS]);
}

#[test]
fn a_budgets_window_is_named_rightly() {
    let (world, _app) = World::under(&DAILY.replace("24h", "21d"), "");
    says(world.call("payout", order(1, "2"))["text"].take(), "0 of 1 are spent in 21days,");
}
