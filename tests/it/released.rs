//! What each release stored opens, whole, in this one. `tests/fixtures/write` made the files, which never change.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::gateway::{offer, upstream};
use crate::harness::model::{Chat, words};
use crate::harness::{Ran, World, pause, postgres, repository, says, until};

fn fixtures(release: &str) -> PathBuf {
    repository().join("tests/fixtures").join(release)
}

/// Its chain has `records`.
fn as_left_by(release: &str, records: u64) -> World {
    let world = World::new();
    let fixtures = fixtures(release);
    let read = |name: &str| std::fs::read(fixtures.join(name)).unwrap();
    for name in ["app.camel.yaml", "application.properties", "audit.jsonl", "manifest.json", "said.jsonl"] {
        world.write(name, read(name));
    }
    assert_eq!(world.json("audit verify --file audit.jsonl")["to"], records);
    match world.postgres() {
        Some(address) => {
            postgres::psql(address, &["-f", fixtures.join("postgres.sql").to_str().unwrap()]);
            // That file is the other store's chain.
            world.write("audit.jsonl", "");
        }
        None => world.write("home/state/app/store.db", read("store.db")),
    }
    world
}

#[test]
fn what_0_1_0_stored_opens_whole() {
    let world = as_left_by("0.1.0", 7);
    check_that_it_is_whole(&world);
}

#[test]
fn a_backup_upgrades_nothing() {
    let world = as_left_by("0.1.0", 7);
    if world.postgres().is_some() {
        world.run("store backup old.db app").fails(1, "pg_dump");
        return assert_eq!(world.number("SELECT max(version) FROM schema_version"), 1);
    }
    world.ok("store backup old.db app");
    assert_eq!(world.number("PRAGMA user_version"), 1);
    std::fs::rename(world.path("old.db"), world.path("home/state/app/store.db")).unwrap();
    assert_eq!(world.number("PRAGMA user_version"), 1);
    check_that_it_is_whole(&world);
}

#[test]
fn what_0_2_0_stored_opens_whole() {
    let world = as_left_by("0.2.0", 10);
    check_that_it_is_whole(&world);

    world.write("app.camel.yaml", std::fs::read(fixtures("0.2.0").join("app.camel.yaml")).unwrap());
    world.ok("stop");
    world.start("app.camel.yaml --name app --prop replay=");
    let repeat = world.call("pay --principal bot --call-id first", json!({"amount": 60.5}));
    assert_eq!((&repeat["text"], &repeat["duplicate"]), (&json!("Paid 60.5"), &json!(true)));
    says(world.reason(&world.park("pay --principal bot", json!({"amount": 40}))), "60.5 of 100 are spent");
    says(world.ok("audit log --grep 60.5"), "Paid 60.5");

    let store = if world.postgres().is_some() { "postgres" } else { "sqlite" };
    let read =
        |ending: &str| std::fs::read_to_string(fixtures("0.2.0").join(format!("{store}.{ending}"))).unwrap();
    world.write("old.checkpoint", read("checkpoint"));
    world.write("old.tlog-proof", read("tlog-proof"));
    world.ok(&format!("audit verify --checkpoint old.checkpoint --key {}", read("vkey")));
    world.ok(&format!("audit verify --receipt old.tlog-proof --key {}", read("vkey")));
}

#[test]
fn an_upgrade_that_is_killed_has_happened_whole_or_not_at_all() {
    let world = as_left_by("0.1.0", 7);
    // Enough calls that it takes a while. Each is that of `book`, under a key of its own.
    world.sql(
        r#"INSERT INTO calls WITH RECURSIVE numbers (n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM numbers WHERE n < 3099)
           SELECT n, owner, expires, uncollected_by, state, replace(data, '"key":"', '"key":"' || n) FROM numbers, calls WHERE id = 2;
           UPDATE summary SET data = replace(data, '"last_id":', '"last_id":400')"#,
    );
    let version = || {
        world.number(if world.postgres().is_some() {
            "SELECT max(version) FROM schema_version"
        } else {
            "PRAGMA user_version"
        })
    };
    let calls = world.number("SELECT count(*) FROM calls");
    let mut kills = 0;
    while version() == 1 {
        assert_eq!(world.number("SELECT count(*) FROM calls WHERE data IS NOT NULL"), calls);
        let mut process = world
            .command("run app.camel.yaml --name app --prop replay=")
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        kills += 1;
        pause(Duration::from_millis(20 * kills * kills));
        process.kill().unwrap();
        process.wait().unwrap();
    }
    assert!(kills > 1);
    assert_eq!(world.number("SELECT count(*) FROM call_keys WHERE call BETWEEN 100 AND 3099"), 3000);
    check_that_it_is_whole(&world);
}

#[test]
fn a_pin_of_0_1_0_still_holds_its_tool() {
    let (backend, tools) = upstream(json!([offer("same", json!({})), offer("changed", json!({}))]));
    let world = as_left_by("0.1.0", 7);
    for (name, tool) in ["up_same", "up_changed"].iter().zip(tools.lock().unwrap().as_array().unwrap()) {
        let mut pinned = tool.clone();
        pinned.as_object_mut().unwrap().remove("name");
        pinned["server"] = "up".into();
        world.sql(&format!("INSERT INTO meta VALUES ('pin:{name}', '{pinned}')"));
    }
    tools.lock().unwrap()[1]["description"] = "Does more".into();
    world.start(&format!(
        "app.camel.yaml --name app --prop replay= --prop camel.ai.mcp.up.url={}",
        backend.url
    ));
    let list = world.json("tool list");
    assert_eq!((&list["withdrawn"], list.get("unaccepted")), (&json!(["up_changed"]), None));
}

fn check_that_0_1_0_is_refused(world: &World) {
    // This is the first thing that a process of 0.1.0 does in a transaction.
    let refusal = match world.postgres() {
        Some(address) => {
            let psql = world
                .program("psql")
                .args([address, "-c", "SELECT FROM cameleer_app.summary FOR UPDATE"])
                .output();
            Ran::from(psql.unwrap()).err
        }
        None => world.store().prepare("SELECT data FROM summary").unwrap_err().to_string(),
    };
    says(refusal, "a newer release of Cameleer has upgraded this store");
}

fn check_that_it_is_whole(world: &World) {
    let model = Chat::script([words("Still here.")]);
    world.start(&format!("app.camel.yaml --name app --prop replay= --prop model={}", model.url));

    check_that_0_1_0_is_refused(world);
    until("the interrupted call is parked beside the one that waited", || world.waiting().len() == 2);
    let waiting = world.waiting();
    assert_eq!((&waiting[1]["tool"], &waiting[1]["outcomeUnknown"]), (&json!("slow"), &json!(true)));
    assert_eq!(world.ok(&format!("tool approve {}", waiting[0]["handle"])), "Refunded waits\n");
    says(world.call("refund --principal bot", json!({"id": "denied"}))["text"].take(), "not ours");
    says(world.call("wipe", json!({}))["text"].take(), "disabled");
    let book = |id: &str| world.call("book --principal bot --conversation trip", json!({"id": id}));
    assert_eq!(
        (book("done")["text"].take(), book("done")["duplicate"].take()),
        (json!("Booked done"), json!(true))
    );
    says(book("another")["text"].take(), "Rate limit");
    says(world.ok("tool compensate trip"), "undone");
    world.text("ask --principal bot --conversation case", json!({"text": "And now?"}));
    assert_eq!(Chat::roles(&model, 0), "user assistant tool assistant user");
    says(world.ok(r#"audit log --json --args '{"id": "denied"}'"#), r#"{"seq":3,"#);
    assert_eq!(world.json("audit verify app --file audit.jsonl")["ok"], true);
    world.write("receipt", world.ok("audit prove 3"));
    world.ok(&format!("audit verify --receipt receipt --key {}", world.ok("audit key")));
    world.ok("stop");

    world.start("app.camel.yaml --name app --prop replay=file:said.jsonl");
    assert_eq!(world.text("ask", json!({"text": "Refund A1"})), "It was delivered.");
    world.write("app.camel.yaml", world.read("app.camel.yaml").replace("tags=risky", "description=changed"));
    world.run("validate app.camel.yaml --prop replay=").fails(1, "version");
}
