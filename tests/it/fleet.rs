//! Replicas on PostgreSQL. Each test has a server of its own, so that it can be restarted.

use std::time::Duration;

use serde_json::{Value, json};

use crate::crash::{Run, setting};
use crate::harness::postgres::{Cluster, Proxy};
use crate::harness::{Backend, Mcp, Process, Ran, World, http, orders, pause, says, tool, until};

fn flags(address: &str) -> String {
    format!("--mcp --prop camel.ai.store={address} --prop camel.ai.lease=2s")
}

fn replicas<const N: usize>(routes: &str, address: &str) -> (World, [Process; N]) {
    let world = World::on_sqlite();
    world.write("app.camel.yaml", routes);
    let start = || world.start(&format!("app.camel.yaml {}", flags(address)));
    let all = std::thread::scope(|scope| {
        [(); N].map(|()| scope.spawn(start)).map(|starting| starting.join().unwrap())
    });
    (world, all)
}

fn text(replica: &Process, tool: &str, id: &str) -> String {
    Mcp::at(&replica.url).call(tool, json!({"id": id}))["content"][0]["text"].as_str().unwrap().into()
}

fn is_ready(replica: &Process) -> bool {
    http().get(format!("{}/q/health/ready", replica.url)).send().unwrap().status() == 200
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_that_start_together_are_one_integration_beside_others() {
    let (cluster, backend) = (Cluster::start(), Backend::new());
    let routes =
        orders(&backend, "") + &tool("scarce", "parameter.id: string, rateLimit: 2, readOnlyHint: true", "");
    let (world, [a, b, c]) = replicas(&routes, &cluster.address);
    let other = world.start(&format!("app.camel.yaml --name 'Other app' {}", flags(&cluster.address)));

    says(text(&a, "refund", "A\0"), "Approval required");
    says(text(&b, "refund", "A\0"), "still waiting");
    world.ok(&format!("tool approve {} {}", world.waiting()[0]["handle"], c.pid));
    assert_eq!((text(&a, "refund", "A\0").as_str(), backend.count()), ("Refunded A\0", 1));
    assert_eq!(
        [&a, &b, &c, &other].map(|it| text(it, "scarce", "").contains("Rate limit")),
        [false, false, true, false]
    );

    world.ok(&format!("tool disable '*' {}", a.pid));
    says(text(&b, "refund", "B"), "is disabled");
    until("a read-only tool follows", || text(&c, "lookup", "B").contains("is disabled"));
    assert_eq!(text(&other, "lookup", "B"), "Order B");
    assert_eq!(
        ["app", "'Other app'"].map(|name| world.json(&format!("audit verify {name}"))["ok"].take()),
        [true, true]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_paused_replica_goes_no_further_on_a_lease_that_it_lost() {
    let (cluster, (bank, gate), ledger) = (Cluster::start(), Backend::held(), Backend::new());
    let steps = format!("to: '{}?httpMethod=POST', to: '{}?httpMethod=POST'", bank.url, ledger.url);
    let (world, [paused, other]) =
        replicas(&tool("pay", "parameter.id: string, timeout: 0", &steps), &cluster.address);
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| text(&paused, "pay", "A"));
        until("the first step runs", || bank.count() == 1);
        says(
            world.json(&format!("tool show pay {}", other.pid))["calls"][0]["replica"].take(),
            &format!(":{}", paused.pid),
        );
        paused.suspend();
        gate.open();
        until("its call is parked", || !world.waiting().is_empty());
        paused.signal("CONT");
        says(caller.join().unwrap(), "is unknown");
    });
    says(world.waiting()[0]["reason"].clone(), "a step that it had begun may still take effect");
    assert_eq!(
        (ledger.count(), world.decisions()),
        (0, vec!["allowed/unknown".into(), "approval-required".into()])
    );
    until("it serves again", || text(&paused, "pay", "B") == "done");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_its_database_a_replica_refuses_turns_not_ready_and_recovers() {
    let (cluster, backend) = (Cluster::start(), Backend::new());
    let (world, [app]) =
        replicas(&(orders(&backend, "approval: never") + &tool("other", "", "")), &cluster.address);
    assert!(is_ready(&app));
    cluster.control("stop -m immediate");
    until("it is not ready", || !is_ready(&app));
    ["refund", "lookup"].iter().for_each(|name| says(text(&app, name, "A"), "the database is not reached"));
    world.run("tool disable other").fails(1, "THE SWITCH IS NOT SET");
    cluster.control("start");
    until("it is ready", || is_ready(&app));
    assert_eq!((text(&app, "refund", "A").as_str(), backend.count()), ("Refunded A", 1));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_answer_is_lost_neither_strands_nor_repeats_a_call() {
    let (cluster, backend) = (Cluster::start(), Backend::new());
    let proxy = Proxy::to(&cluster);
    let (world, [app]) = replicas(&orders(&backend, "approval: never"), &proxy.address);
    for (id, written) in [("A", r#"{"running""#), ("B", "Refunded B")] {
        proxy.cut_the_commit_after(written);
        says(text(&app, "refund", id), "may or may not have taken effect");
        until("a retry has the result", || text(&app, "refund", id) == format!("Refunded {id}"));
    }
    assert_eq!((backend.count(), world.waiting().len()), (2, 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn in_a_rolling_deploy_only_the_parked_definition_runs() {
    let (cluster, backend) = (Cluster::start(), Backend::new());
    let (world, [old]) = replicas(&orders(&backend, ""), &cluster.address);
    world.write("next/app.camel.yaml", orders(&backend, "version: 2, parameter.note: string"));
    let new = world.start(&format!("next/app.camel.yaml --name app {}", flags(&cluster.address)));
    text(&old, "refund", "A");
    let handle = world.waiting()[0]["handle"].take();
    world
        .run(&format!("tool approve {handle} {}", new.pid))
        .fails(1, &format!(":{} parked it under", old.pid));
    assert_eq!(world.ok(&format!("tool approve {handle}")), "Refunded A\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_verified_and_the_password_is_kept_nowhere() {
    let cluster = Cluster::start();
    cluster.sql(
        "CREATE ROLE guarded LOGIN PASSWORD 'open-sesame'; CREATE SCHEMA cameleer_app AUTHORIZATION guarded",
    );
    let address = cluster.address.replace("cameleer@", "guarded:open-sesame@");
    let (mut world, [app]) =
        replicas(&orders(&Backend::new(), ""), &format!("{address}?sslrootcert={}/root.pem", cluster.folder));
    world
        .run(&format!("run app.camel.yaml {}", flags(&format!("{address}?sslmode=require"))))
        .fails(1, "certificate");
    let shown = [
        world.ok("ps --json"),
        world.ok("stop"),
        app.log(),
        Ran::from(world.program("sh").args(["-c", "cat home/state/app/locations/*"]).output().unwrap()).out,
    ];
    for odd in [address.replace("n-s", "n?s"), format!("{}?password=open&sesame=1", cluster.address)] {
        let ran = world.run(&format!("run app.camel.yaml {}", flags(&odd)));
        assert!(ran.code == 1 && !ran.err.contains("sesame"), "{ran:?}");
    }
    assert!(!shown.concat().contains("sesame"), "{shown:?}");

    world.run("tool disable refund app").fails(1, "PGPASSWORD");
    world.variables.push(("PGPASSWORD".into(), "open-sesame".into()));
    world.ok("tool disable refund app");
    assert_eq!(world.json("audit verify app")["to"], 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_effect_happens_twice_whatever_befalls_replicas_and_database() {
    let cluster = Cluster::start();
    let proxy = Proxy::to(&cluster);
    let run = Run::new(3, &flags(&proxy.address).replace("--mcp", ""));
    run.disturb(setting("CAMELEER_TEST_KILLS", 30), |run, random| match random.u8(..10) {
        0..4 => run.restart(random.usize(..3)),
        4 | 5 => {
            // For less than its lease, or for more.
            let frozen = run.processes.lock().unwrap()[random.usize(..3)].clone();
            frozen.suspend();
            pause(Duration::from_millis(random.u64(..3000)));
            frozen.signal("CONT");
        }
        6 => cluster.control("restart -m immediate"),
        7 => cluster.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cameleer_app'",
        ),
        _ => proxy.cut_the_commit_after(if random.bool() { r#"{"running""# } else { r#"{"ended""# }),
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_switch_on_a_stopped_name_reaches_each_store_that_it_has_run_with() {
    let cluster = Cluster::start();
    let (mut world, [_]) = replicas(&orders(&Backend::new(), ""), &cluster.address);
    world.start("app.camel.yaml");
    world.ok("stop app");
    assert_eq!(world.ok("tool disable refund app").lines().count(), 2);
    world.run("audit head app").fails(3, "CAMEL_AI_STORE");

    std::fs::remove_dir_all(&world.home).unwrap();
    world.variables.push(("CAMEL_AI_STORE".into(), cluster.address.clone()));
    says(world.ok("audit log app"), "tool-disabled");
}

/// Makes `calls` from eight threads, each on a replica in turn, and returns their texts.
fn race(replicas: &[Process], calls: usize, call: impl Fn(&Mcp, usize) -> Value + Sync) -> Vec<String> {
    let call = &call;
    std::thread::scope(|scope| {
        let start = |thread: usize| {
            let mcp = Mcp::at(&replicas[thread % replicas.len()].url);
            scope.spawn(move || Vec::from_iter((thread..calls).step_by(8).map(|number| call(&mcp, number))))
        };
        let threads = Vec::from_iter((0..8).map(start));
        let results = threads.into_iter().flat_map(|thread| thread.join().unwrap());
        results.map(|result| result["content"][0]["text"].as_str().unwrap().to_owned()).collect()
    })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_key_a_budget_a_limit_and_a_switch_hold_when_replicas_race() {
    let (cluster, backend) = (Cluster::start(), Backend::new());
    let post = format!("toD: '{}/${{header.id}}?httpMethod=POST'", backend.url);
    let routes = ["pay", "spend", "stop"]
        .map(|name| tool(name, "parameter.id: string, parameter.idempotency_key: string", &post))
        .concat()
        + &tool("scarce", "parameter.id: string, rateLimit: 25", &post)
        + &tool("ask", "parameter.id: string, approval: always", "");
    let (world, all) = replicas::<3>(&routes, &cluster.address);
    world.write(
        "policy.yaml",
        "rules: [{name: few, tools: [spend], budget: {max: 40, window: 24h}, then: deny}]",
    );
    world.ok("policy apply policy.yaml");
    let effects = |tool: &str| backend.targets().iter().filter(|target| target.contains(tool)).count();

    race(&all, 240, |mcp, number| mcp.call("pay", json!({"id": format!("pay{}", number / 8)})));
    race(&all, 240, |mcp, number| {
        mcp.call("pay", json!({"id": format!("keyed{number}"), "idempotency_key": (number / 8).to_string()}))
    });
    for name in ["spend", "scarce", "ask"] {
        race(&all, 120, |mcp, number| mcp.call(name, json!({"id": format!("{name}{number}")})));
    }
    assert_eq!(["pay", "keyed", "spend", "scarce"].map(effects), [30, 30, 40, 25]);
    assert_eq!(
        (world.waiting().len(), world.json("tool list")["pendingApprovals"].take()),
        (100, json!(100))
    );

    let (before, texts) = std::thread::scope(|scope| {
        let racing = scope.spawn(|| {
            race(&all, 800, |mcp, number| mcp.call("stop", json!({"id": format!("stop{number}")})))
        });
        until("calls run", || effects("stop") > 20);
        world.ok("tool disable stop");
        until("those that had begun have ended", || world.json("tool calls")["calls"] == json!([]));
        (effects("stop"), racing.join().unwrap())
    });
    assert_eq!(effects("stop"), before);
    assert_eq!(texts.iter().filter(|text| text.contains("is disabled")).count(), 800 - before);
    assert_eq!(world.json("audit verify")["ok"], true);
}

/// Its lease is so long that the server would not throw it out during the test.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_stalls_in_a_transaction_holds_up_only_the_same_call() {
    let (cluster, backend) = (Cluster::start(), Backend::new());
    let proxy = Proxy::to(&cluster);
    let world = World::on_sqlite();
    world.write("app.camel.yaml", orders(&backend, "approval: never"));
    let start =
        |address: &str| world.start(&format!("app.camel.yaml {}", flags(address).replace("=2s", "=1h")));
    let [stalled, other] = [start(&proxy.address), start(&cluster.address)];
    let gate = proxy.hold_the_commit_after(r#"{"running""#);
    std::thread::scope(|scope| {
        let first = scope.spawn(|| text(&stalled, "refund", "A"));
        until("its claim is written", || proxy.is_holding());
        let repeat = scope.spawn(|| text(&other, "refund", "A"));
        for id in ["B", "C", "D"] {
            assert_eq!(
                [text(&other, "refund", id), text(&other, "lookup", id)],
                [format!("Refunded {id}"), format!("Order {id}")]
            );
        }
        world.ok(&format!("tool disable lookup {}", other.pid));
        assert_eq!(backend.count(), 3);
        drop(gate);
        assert_eq!([first.join().unwrap(), repeat.join().unwrap()], ["Refunded A", "Refunded A"]);
    });
    assert_eq!(backend.count(), 4);
}
