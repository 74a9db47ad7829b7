//! `cameleer store`: backups, restores, and the move to PostgreSQL.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::harness::postgres::{Cluster, Proxy};
use crate::harness::{Backend, World, orders, pause, says, tool, until};

const POLICY: &str = "rules: [{name: daily, tools: [pay], budget: {max: 2, window: 24h}, then: deny}]";

/// One call has run and spent from a budget, one waits, and a tool is off. It returns the handle.
fn after_some_work(world: &World, backend: &Backend) -> String {
    world.write("app.camel.yaml", orders(backend, "") + &tool("pay", "parameter.id: string", ""));
    world.write("policy.yaml", POLICY);
    world.start("app.camel.yaml --policy policy.yaml");
    world.text("pay", json!({"id": "Zoë\0"}));
    world.ok("tool disable lookup");
    world.park("refund", json!({"id": "A"}))
}

fn number_in(file: &Path, query: &str) -> i64 {
    rusqlite::Connection::open(file).unwrap().query_row(query, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_restored_store_repeats_no_effect_by_itself() {
    let (world, backend) = (World::new(), Backend::new());
    let handle = after_some_work(&world, &backend);
    world.ok("tool allow refund --for 1h --principal other");
    world.ok("audit checkpoint");
    world.ok("store backup app.db");
    world.run("store backup app.db app").fails(1, "is not overwritten");
    world.ok(&format!("tool approve {handle}"));
    world.run("store restore app.db app").fails(1, "is running");
    world.ok("stop");
    world.run("store restore policy.yaml app").fails(1, "nothing was restored");

    let restored = world.json("store restore app.db app");
    assert!(Path::new(restored["replaced"].as_str().unwrap()).join("store.db").exists());
    world.start("app.camel.yaml");
    says(world.call("pay", json!({"id": "new"}))["text"].take(), "is disabled");
    assert_eq!(world.json("tool grants")["grants"], json!([]));
    world.ok("tool enable '*' --writes");
    assert_eq!(world.call("refund", json!({"id": "A"}))["status"], "approval-required");
    world.run(&format!("tool approve {handle}")).fails(1, "withdrawn by a restore");
    let waiting = world.waiting().remove(0);
    assert_eq!((&waiting["outcomeUnknown"], backend.count()), (&json!(true), 1));
    says(waiting["reason"].clone(), "restored");
    world.ok(&format!("tool settle {} --done", waiting["handle"]));
    assert_eq!(world.call("pay", json!({"id": "Zoë\0"}))["duplicate"], true);
    world.ok(&format!("audit verify --key {}", world.ok("audit key")));
    assert_eq!((&restored["madeOf"], &restored["chainProblem"]), (&json!(null), &json!(null)));
    says(world.run("store restore app.db other").err, "the backup was made of `app`");

    world.ok("stop");
    rusqlite::Connection::open(world.path("app.db"))
        .unwrap()
        .execute("DELETE FROM audit WHERE seq = 2", [])
        .unwrap();
    says(world.run("store restore app.db app").err, "does not verify: there is a gap: record 2 is missing");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_takes_everything_along_however_it_is_interrupted() {
    let (cluster, world, backend) = (Cluster::start(), World::on_sqlite(), Backend::new());
    let proxy = Proxy::to(&cluster);
    let handle = after_some_work(&world, &backend);
    let moving = format!("store move app --to {}", proxy.address);
    world.run(&moving).fails(1, "is running");
    world.ok("stop");
    world.write("checkpoint", world.ok("audit checkpoint app"));
    let on_server = format!("app.camel.yaml --prop camel.ai.store={}", proxy.address);

    let gate = proxy.hold_the_commit_after("INSERT INTO audit VALUES");
    std::thread::scope(|scope| {
        scope.spawn(|| world.run(&moving).fails(1, "can be run again"));
        until("the copy is made", || proxy.is_holding());
        cluster.sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'cameleer_app'");
        drop(gate);
    });
    world.run(&format!("run {on_server}")).fails(1, "was interrupted");
    proxy.cut_the_commit_after("UPDATE owners SET expires = 1");
    world.run(&moving).fails(1, "can be run again");
    pause(Duration::from_millis(200));
    world.run(&format!("run {on_server}")).fails(1, "was interrupted");
    world.start("app.camel.yaml");
    world.ok("stop");
    proxy.cut_the_commit_after("DELETE FROM meta WHERE name");
    world.run(&moving).fails(1, "can be run again");
    world.run("run app.camel.yaml").fails(1, "it has moved to postgres://");
    assert_eq!(world.json(&moving)["chainProblem"], json!(null));
    std::fs::remove_file(world.path("home/state/app/store.db")).unwrap();
    world.run("run app.camel.yaml").fails(1, "has moved to postgres://");
    world.run(&moving).fails(1, "has already moved");

    world.start(&on_server);
    assert_eq!(world.call("pay", json!({"id": "Zoë\0"}))["duplicate"], true);
    let statuses = ["B", "C"].map(|id| world.call("pay", json!({"id": id}))["status"].take());
    assert_eq!(statuses, ["completed", "denied"]);
    says(world.call("lookup", json!({"id": "A"}))["text"].take(), "is disabled");
    assert_eq!(world.ok(&format!("tool approve {handle}")), "Refunded A\n");
    says(world.ok("audit log --grep zoë"), "Zoë");
    world.ok("audit verify --checkpoint checkpoint");

    let other = World::on_sqlite();
    after_some_work(&other, &backend);
    other.ok("stop");
    other.run(&moving).fails(1, "already holds a store");
}

#[test]
fn a_large_store_is_backed_up_every_time() {
    let (world, backend) = (World::new(), Backend::new());
    after_some_work(&world, &backend);
    world.ok("stop");
    // So many rows start a checkpoint beside the commit of the copy.
    world.sql(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 6000)
         INSERT INTO vectors SELECT CAST(n AS TEXT), '' FROM numbers",
    );
    for number in 0..8 {
        let file = format!("{number}.db");
        world.ok(&format!("store backup {file} app"));
        assert_eq!(number_in(&world.path(&file), "SELECT count(*) FROM vectors"), 6000);
        assert_eq!(
            number_in(&world.path(&file), "SELECT journal_mode = 'delete' FROM pragma_journal_mode"),
            1
        );
    }
}

#[test]
fn a_backup_that_is_not_whole_is_refused() {
    let (world, backend) = (World::new(), Backend::new());
    after_some_work(&world, &backend);
    world.ok("stop");
    world.ok("store backup app.db app");
    let whole = std::fs::read(world.path("app.db")).unwrap();
    let cut = [1, 100, 2048, 5000, whole.len()].map(|bytes| whole[..whole.len() - bytes].to_vec());
    let mut with_hole = whole.clone();
    with_hole[8192..12288].fill(0);
    for damaged in cut.into_iter().chain([with_hole]) {
        world.write("damaged.db", damaged);
        world.run("store restore damaged.db app").fails(1, "damaged.db: this is no whole backup");
    }
    world.start("app.camel.yaml");
    assert_eq!(world.call("pay", json!({"id": "Zoë\0"}))["duplicate"], true);
}

#[test]
fn a_store_that_was_set_aside_after_a_crash_is_restored_with_its_last_commits() {
    let (world, backend) = (World::on_sqlite(), Backend::new());
    after_some_work(&world, &backend);
    world.ok("store backup app.db");
    world.text("pay", json!({"id": "late"}));
    world.ok("stop --force");
    let replaced = world.json("store restore app.db app")["replaced"].take();
    world.ok(&format!("store restore {}/store.db app", replaced.as_str().unwrap()));
    world.start("app.camel.yaml");
    world.ok("tool enable '*' --writes");
    assert_eq!(world.call("pay", json!({"id": "late"}))["duplicate"], true);
}

#[test]
fn an_undo_step_from_a_backup_waits_for_a_person() {
    let backend = Backend::new();
    let undo =
        format!(r#"- from: {{uri: "direct:undo", steps: [toD: "{}/undo/${{header.id}}"]}}"#, backend.url);
    let (world, _) = World::running(&(orders(&backend, "compensation: direct:undo") + &undo), "");
    let [a, b, c] =
        ["A", "B", "C"].map(|id| world.park(&format!("refund --conversation {id}"), json!({"id": id})));
    world.ok(&format!("tool approve {a}"));
    world.ok(&format!("tool approve {b}"));
    world.ok("store backup app.db");
    world.ok(&format!("tool approve {c}"));
    world.ok("tool compensate A");
    world.ok("stop");
    assert_eq!(world.json("store restore app.db app")["waiting"], 1);
    world.start("app.camel.yaml");
    world.ok(&format!("tool settle {} --done", world.next_handle()));
    world.ok("tool enable '*' --writes");

    let ask = |conversation: &str| {
        let step = world.run(&format!("tool compensate {conversation} --json")).json()["steps"][0].take();
        assert_eq!(step["status"], "approval-required");
        step["handle"].clone()
    };
    world.ok(&format!("tool settle {} --done", ask("A")));
    world.run("tool compensate A").fails(1, "nothing to undo");
    world.ok(&format!("tool settle {} --not-done", ask("B")));
    world.ok("tool compensate B");
    world.ok(&format!("tool approve {}", ask("C")));
    assert_eq!(backend.targets()[3..], ["/undo/A", "/undo/B", "/undo/C"]);
}

#[test]
fn a_restore_does_not_hide_that_an_operator_had_stopped_the_writes() {
    let (world, backend) = (World::new(), Backend::new());
    after_some_work(&world, &backend);
    world.ok("tool disable --writes --reason 'fraud inquiry'");
    world.ok("store backup app.db");
    world.ok("stop");
    let warnings = world.run("store restore app.db app").err;
    assert!(warnings.contains("(fraud inquiry)") && !warnings.contains("lookup"), "{warnings}");
    world.start("app.camel.yaml");
    says(world.ok("tool list --json"), "fraud inquiry");
}

#[test]
fn an_approval_from_a_backup_is_not_used_a_second_time() {
    let world = World::of_a_developer();
    let is_let_through =
        || world.hook("codex --wait 0s", &world.before_bash("git push --force")).out.is_empty();
    assert!(!is_let_through());
    world.ok(&format!("tool approve {}", world.next_handle()));
    world.ok("store backup hooks.db");
    assert!(is_let_through());
    world.ok("stop");
    world.ok("store restore hooks.db coding-agents");
    world.ok("tool enable '*' coding-agents --writes");

    assert!(!is_let_through());
    let waiting = world.waiting().remove(0);
    assert_eq!(waiting["arguments"]["command"], "git push --force");
    says(waiting["reason"].clone(), "restored");
    world.ok(&format!("tool approve {}", waiting["handle"]));
    assert!(is_let_through());
}

#[test]
fn a_damaged_store_is_neither_backed_up_nor_started() {
    let (world, backend) = (World::on_sqlite(), Backend::new());
    after_some_work(&world, &backend);
    world.ok("stop");
    let whole = std::fs::read(world.path("home/state/app/store.db")).unwrap();
    for bytes in [1, 1000] {
        world.write("home/state/app/store.db", &whole[..whole.len() - bytes]);
        world.run("store backup app.db app").fails(1, "cut short");
        world.run("run app.camel.yaml").fails(1, "cut short");
    }

    world.write("home/state/app/store.db", whole);
    // The index no longer fits its table.
    world.sql(
        "PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = replace(sql, '(due)', '(attempt)') WHERE name = 'calls_by_due'",
    );
    world.run("store backup app.db app").fails(1, "calls_by_due");
    assert!(!world.path("app.db").exists());
}
