//! The chain proves what it claims.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::harness::{Backend, Mcp, World, orders, says, tool, until};

fn with_records(count: usize, flags: &str) -> World {
    let (world, _) = World::running(&orders(&Backend::new(), ""), flags);
    (0..count).for_each(|id| _ = world.text("lookup", json!({"id": format!("order-{id}")})));
    world
}

#[test]
fn a_chain_can_be_checked_with_sha256_alone_and_holds_no_data() {
    let (world, mut prev) = (with_records(3, ""), "0".repeat(64));
    let export = world.ok("audit export");
    for line in export.lines() {
        let (body, hash) = line.rsplit_once(",\"hash\":\"").unwrap();
        says(body, &format!("\"prev\":\"{prev}\""));
        prev = const_hex::encode(Sha256::digest(format!("{body}}}")));
        assert_eq!(hash, format!("{prev}\"}}"));
    }
    assert_eq!(world.ok("audit head"), format!("3:{prev}\n"));
    assert!(
        !export.contains("order-")
            && !export.contains(&const_hex::encode(Sha256::digest(r#"{"id":"order-0"}"#)))
    );
}

#[test]
fn verify_tells_the_kinds_of_damage_apart() {
    let world = with_records(4, "--prop camel.ai.store=sqlite");
    let (export, head) = (world.ok("audit export"), world.ok("audit head"));
    let lines: Vec<_> = export.split_inclusive('\n').collect();
    let pick = |order: &[usize]| order.iter().map(|index| lines[*index]).collect::<String>();
    for (file, against, kind) in [
        (export.replacen("allowed", "cached", 1), "", "edit"),
        (pick(&[0, 2, 3]), "", "gap"),
        (pick(&[0, 2, 1, 3]), "", "reordering"),
        (export[..export.len() - 30].into(), "", "torn"),
        (pick(&[1, 2, 3]), "", "headless"),
        (pick(&[0, 1]), "app", "cut"),
        (pick(&[0, 1]), &format!("--head {head}"), "cut"),
    ] {
        world.write("copy.jsonl", file);
        let ran = world.run(&format!("audit verify --json --file copy.jsonl {against}"));
        assert_eq!((ran.code, &ran.json()["ok"], &ran.json()["kind"]), (1, &json!(false), &json!(kind)));
    }
    let store = rusqlite::Connection::open(world.home.join("state/app/store.db")).unwrap();
    store.execute("DELETE FROM audit WHERE seq = 4", []).unwrap();
    assert_eq!(world.json("audit verify")["kind"], "cut");
}

#[test]
fn the_audit_file_catches_up_is_continued_by_a_new_store_and_must_agree() {
    let flags = "--prop camel.ai.audit.file=audit.jsonl";
    let world = with_records(3, flags);
    let whole = world.ok("audit export");
    assert_eq!(world.read("audit.jsonl"), whole);
    world.ok("stop --force");
    world.write("audit.jsonl", &whole[..whole.len() / 2]);
    world.start(&format!("app.camel.yaml {flags}"));
    let whole = world.ok("audit export");
    until("the file catches up", || world.read("audit.jsonl") == whole);
    world.ok("stop");

    world.start(&format!("app.camel.yaml --name fresh {flags}"));
    world.text("lookup", json!({}));
    assert_eq!(world.json("audit verify fresh --file audit.jsonl")["from"], 1);
    assert_eq!(world.json("audit verify")["from"], 6);
    world.ok("stop");
    world.run(&format!("run app.camel.yaml {flags}")).fails(1, "cannot continue the audit file");
    world.write("audit.jsonl", whole.replacen("allowed", "cached", 1));
    world.run(&format!("run app.camel.yaml {flags}")).fails(1, "edited");
}

#[test]
fn with_auditing_off_approvals_and_switches_are_still_recorded() {
    let routes = tool("quiet", "audit: false", "") + &tool("asks", "audit: false, approval: always", "");
    let (world, app) = World::running(&routes, "--mcp");
    let mcp = Mcp::at(&app.url);
    assert_eq!(mcp.call("quiet", json!({}))["isError"], false);
    world.ok(&format!("tool approve {}", mcp.call("asks", json!({}))["_meta"]["io.cameleer/approvalHandle"]));
    world.ok("tool disable quiet");
    assert_eq!(world.decisions(), ["approval-required", "approved/completed", "tool-disabled"]);
}

#[test]
fn state_files_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let world = with_records(1, "--prop camel.ai.store=sqlite --prop camel.ai.audit.file=audit.jsonl");
    for name in
        ["home", "home/state/app/store.db", "home/state/app/store.db-wal", "home/logs/app.log", "audit.jsonl"]
    {
        assert_eq!(world.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn log_filters_follows_and_outlasts_a_restart() {
    use std::io::BufRead;
    let world = with_records(60, "");
    world.park("refund --principal 'b\"ot'", json!({"id": "A"}));
    let found = |flags: &str| -> Vec<u64> {
        let lines = world.ok(&format!("audit log --json {flags}"));
        lines
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["seq"].as_u64().unwrap())
            .collect()
    };
    for flags in ["--tool 're*'", "--principal 'b\"ot'", "--decision approval-required", "-n 1"] {
        assert_eq!(found(flags), [61], "{flags}");
    }
    assert_eq!(found(r#"--tool lookup --args '{"id": "order-7"}'"#), [8]);
    assert_eq!(
        ["", "--since 1h", "--since 2999-01-01", "--principal b"].map(|flags| found(flags).len()),
        [61, 61, 0, 0]
    );
    says(world.run("audit log").err, "the last 50");
    world.run("audit log --decision aproved").fails(2, "`approved`");

    let mut follow = world
        .command("audit log --follow --decision tool-disabled")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines =
        std::io::BufReader::new(follow.stdout.take().unwrap()).lines().map(Result::unwrap).step_by(2);
    for name in ["lookup", "refund"] {
        world.ok(&format!("tool disable {name}"));
        says(lines.next().unwrap(), name);
        world.ok("stop");
        world.start("app.camel.yaml");
    }
    let _ = (follow.kill(), follow.wait());
}

#[test]
fn prune_archives_first_and_what_remains_verifies_alone_and_joined() {
    let world = with_records(3, "--prop camel.ai.audit.file=mirror.jsonl");
    let (whole, prune) = (world.ok("audit export"), |archive: &str| {
        format!("audit prune app --before 2999-01-01 --archive {archive}")
    });
    world.write("notes.txt", "mine\n");
    world.run(&prune("notes.txt")).fails(1, "nothing was pruned");
    world.run(&prune("no/such/folder")).fails(1, "nothing was pruned");
    assert_eq!(world.json("audit prune --before 1d --archive old.jsonl")["pruned"], 0);
    assert_eq!((world.ok("audit export"), world.read("notes.txt")), (whole.clone(), "mine\n".into()));

    // As a command that was interrupted leaves it.
    world.write("old.jsonl", whole.lines().next().unwrap());
    assert_eq!(
        (world.json(&prune("old.jsonl"))["pruned"].take(), world.read("old.jsonl")),
        (3.into(), whole)
    );
    world.text("lookup", json!({}));
    world.ok("stop");
    assert_eq!(world.json(&prune("old.jsonl"))["to"], 6);
    world.start("app.camel.yaml --prop camel.ai.audit.file=mirror.jsonl");
    let (alone, joined) = (world.json("audit verify"), world.read("old.jsonl") + &world.ok("audit export"));
    assert_eq!(
        (&alone["ok"], &alone["from"], &joined),
        (&json!(true), &json!(7), &world.read("mirror.jsonl"))
    );
    assert_eq!(world.json("audit verify app --file mirror.jsonl")["from"], 1);
    says(world.records()[0]["operator"].take(), "unix:");
}
