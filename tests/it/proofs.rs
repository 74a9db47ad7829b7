//! Checkpoints, receipts and archives. `tests/clients/test_proofs.py` checks their formats with other implementations.

use cameleer_control_proto::audit::{Head, Record};
use serde_json::{Value, json};

use crate::harness::{Mcp, World, says, tool, until};

fn with_records(count: usize, flags: &str) -> (World, Mcp) {
    let (world, app) = World::running(&tool("read", "readOnlyHint: true", ""), &format!("--mcp {flags}"));
    let mcp = Mcp::at(&app.url);
    call(&mcp, count);
    (world, mcp)
}

fn call(mcp: &Mcp, count: usize) {
    std::thread::scope(|scope| {
        for start in 0..8 {
            scope.spawn(move || (start..count).step_by(8).for_each(|_| drop(mcp.call("read", json!({})))));
        }
    });
}

/// Keeps a checkpoint as `name`, and returns the flags that verify against it.
fn keep(world: &World, name: &str) -> String {
    world.write(name, world.ok("audit checkpoint app"));
    format!("--checkpoint {name} --key {}", world.ok("audit key app"))
}

fn kind(world: &World, flags: &str) -> Value {
    world.json(&format!("audit verify {flags}"))["kind"].take()
}

#[test]
fn one_old_checkpoint_finds_out_a_store_that_is_rewritten_or_set_back() {
    let (world, mcp) = with_records(5, "");
    let against = keep(&world, "old");
    call(&mcp, 2);
    assert_eq!(
        world.json(&format!("audit verify {against}"))["checkpoint"],
        json!({"seq": 5, "signed": true})
    );
    world.ok("stop");

    let records: Vec<Record> =
        world.ok("audit export app").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let rewrite = |count: usize, tool: &str| {
        let mut head = Head::default();
        let mut sql = "DELETE FROM audit; DELETE FROM subtrees;".to_owned();
        for Record { mut entry, time, instance, .. } in records[..count].iter().cloned() {
            entry.tool = entry.tool.map(|_| tool.into());
            let line = entry.seal(&mut head, time, &instance);
            sql += &format!("INSERT INTO audit VALUES ({}, '{line}', NULL);", head.seq);
        }
        let totals = json!({"head": head, "synced": head.seq});
        world.sql(&format!("{sql} UPDATE totals SET data = '{totals}'"));
        assert_eq!(world.json("audit verify app")["ok"], true);
        kind(&world, &format!("app {against}"))
    };
    assert_eq!(
        [rewrite(8, "read"), rewrite(8, "other"), rewrite(4, "read")],
        [Value::Null, json!("diverged"), json!("cut")]
    );
    world.run("audit checkpoint app").fails(1, "rewritten or set back");
}

#[test]
fn a_receipt_needs_only_the_public_key() {
    let (world, _) = with_records(300, "");
    let key = world.ok("audit key");
    let receipts = [1, 256, 257, 300].map(|seq| world.ok(&format!("audit prove {seq}")));
    world.run("audit prove 301").fails(1, "record 301 is pruned, or does not exist");
    let stranger = with_records(1, "").0.ok("audit key");
    world.ok("stop");

    let verify = |receipt: &str, key: &str| {
        world.write("receipt", receipt);
        world.json(&format!("audit verify --receipt receipt --key {key}"))
    };
    assert_eq!(receipts.each_ref().map(|it| verify(it, &key)["record"]["seq"].take()), [1, 256, 257, 300]);
    assert_eq!(verify(&format!("\u{feff}{}", receipts[0].trim().replace('\n', "\r\n")), &key)["ok"], true);
    assert_eq!(verify(&receipts[0], &stranger)["kind"], "signature");
    assert_eq!(verify(&receipts[0].replace("index 0", "index 1"), &key)["kind"], "not-included");
    assert_eq!(verify(&receipts[0].replace("\n300\n", "\n301\n"), &key)["kind"], "signature");
    assert_eq!(
        verify(&receipts[0].replace("\n300\n", "\n18446744073709551615\n"), &key)["kind"],
        "malformed"
    );
    assert_eq!(world.number("SELECT count(*) FROM meta WHERE data LIKE '%PRIVATE%'"), 0);
}

#[test]
fn both_keys_sign_until_the_old_one_is_retired() {
    let (world, _) = with_records(1, "");
    let before = keep(&world, "before");
    let keys = [world.ok("audit key"), world.ok("audit key --rotate")];
    let kinds = || keys.each_ref().map(|key| kind(&world, &format!("--key {key}")));
    assert_eq!(kinds(), [Value::Null, Value::Null]);
    world.ok("audit key --retire");
    assert_eq!(kinds(), [json!("signature"), Value::Null]);
    assert_eq!(kind(&world, &before), Value::Null);
    assert_eq!(world.decisions()[1..], ["keys-changed", "keys-changed"]);
}

#[test]
fn a_pruned_chain_is_still_covered() {
    let (world, mcp) = with_records(300, "");
    let early = keep(&world, "early");
    let between = chrono::Utc::now().to_rfc3339();
    call(&mcp, 100);
    let late = keep(&world, "late");
    assert_eq!(world.json(&format!("audit prune --before {between} --archive old.jsonl"))["to"], 300);
    call(&mcp, 200);
    let after = keep(&world, "after");

    assert_eq!(
        [&early, &late, &after].map(|flags| kind(&world, flags)),
        [json!("head-pruned"), Value::Null, Value::Null]
    );
    world.write("joined.jsonl", world.read("old.jsonl") + &world.ok("audit export"));
    assert_eq!(kind(&world, &format!("--file joined.jsonl {early}")), Value::Null);
    world.write("receipt", world.ok("audit prove 301"));
    world.ok(&format!("audit verify --receipt receipt --key {}", world.ok("audit key")));
    world.run("audit prove 300").fails(1, "record 300 is pruned");
}

#[test]
fn a_chain_that_starts_late_is_covered_from_there() {
    let flags = "--prop camel.ai.audit.file=audit.jsonl";
    let (world, _) = with_records(3, flags);
    world.ok("stop");
    world.start(&format!("app.camel.yaml --name fresh {flags}"));
    world.text("read", json!({}));
    let note = world.ok("audit checkpoint");
    says(&*note, "/after-4\n2\n");
    world.write("note", note);
    world.ok("audit head");
    for chain in ["fresh", "--file audit.jsonl"] {
        assert_eq!(world.json(&format!("audit verify {chain} --checkpoint note"))["checkpoint"]["seq"], 6);
    }
}

#[test]
fn the_index_of_schema_5_still_finds_its_records() {
    let (world, _) = with_records(2100, "");
    until("a block is indexed", || world.number("SELECT count(*) FROM block_names") == 1);
    world.ok("stop");
    world.sql(
        "CREATE TABLE audit_blocks (block INTEGER PRIMARY KEY, hashes TEXT NOT NULL);
         INSERT INTO audit_blocks SELECT 0, block_names.hashes || block_digests.hashes FROM block_names, block_digests;
         DROP TABLE block_names; DROP TABLE block_digests",
    );
    let is_on_server = world.postgres().is_some();
    world.sql(if is_on_server { "UPDATE schema_version SET version = 5" } else { "PRAGMA user_version = 5" });

    world.start("app.camel.yaml --name app");
    for filter in ["--tool read", "--args {}"] {
        assert_eq!(world.ok(&format!("audit log --json {filter}")).lines().count(), 2100, "{filter}");
    }
}

#[test]
fn a_restore_on_a_new_machine_finds_the_archives_or_says_that_they_are_missing() {
    let flags = "--prop camel.ai.audit.archive-dir=archive --prop camel.ai.audit.max-stored-records=10";
    let (old, _) = with_records(2100, flags);
    until("a block has left the store", || old.number("SELECT min(seq) FROM audit") == 2049);
    old.ok("store backup app.db");
    old.ok("stop");
    old.write("archive/000000/000000002049-000000004096.jsonl.gz", "later");
    let restoring = format!("store restore {} app", old.path("app.db").display());

    says(World::new().json(&restoring)["chainProblem"].take(), "starts at record 2049");
    let mut new = World::new();
    new.variables.push(("CAMEL_AI_AUDIT_ARCHIVE_DIR".into(), old.path("archive").to_str().unwrap().into()));
    let restored = new.json(&restoring);
    new.variables.pop();
    assert_eq!(restored["chainProblem"], Value::Null);
    assert_eq!(restored["archiveDir"].is_string(), new.postgres().is_some());
    assert_eq!(std::fs::read_dir(restored["laterArchives"].as_str().unwrap()).unwrap().count(), 1);
    assert_eq!(new.json("audit verify app")["from"], 1);

    new.variables.push(("CAMEL_AI_AUDIT_ARCHIVE_DIR".into(), String::new()));
    assert_eq!(new.json(&restoring)["chainProblem"], Value::Null);
}

#[test]
fn old_records_move_to_archives_and_stay_in_the_chain() {
    let flags = "--prop camel.ai.audit.archive-dir=archive --prop camel.ai.audit.max-stored-records=10";
    let (world, _) = with_records(4200, flags);
    until("two blocks have left the store", || world.number("SELECT min(seq) FROM audit") == 4097);
    let against = keep(&world, "note");
    let verified = world.json(&format!("audit verify {against}"));
    assert_eq!((&verified["ok"], &verified["from"]), (&json!(true), &json!(1)));
    assert_eq!(world.json("audit verify --file archive")["to"], 4096);
    assert_eq!(world.json("audit show 7")["tool"], "read");
    assert_eq!(world.ok("audit log --json --tool read").lines().count(), 4200);
    says(world.ok("audit prove 7"), "index 6");

    let first = "archive/000000/000000000001-000000002048.jsonl.gz";
    std::fs::rename(world.path(first), world.path("moved.gz")).unwrap();
    assert_eq!(world.json("audit verify --file moved.gz")["to"], 2048);
    says(world.run("audit log --json").err, "2048 records are left out");
    assert_eq!(kind(&world, ""), "headless");
    assert_eq!(world.json("audit prune --before 1d --discard")["pruned"], 2048);
    assert_eq!(kind(&world, &against), Value::Null);
    world.ok("audit prune --before now --discard");
    assert_eq!(world.path("archive/000000").read_dir().unwrap().count(), 0);
}
