//! What `kill -9` cannot show: when the store is synced, and what happens while it cannot be written.
//!
//! A preloaded library (`tests/disk_spy.rs`) sees the binary's real writes and syncs.

#![cfg(target_os = "linux")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::json;

use crate::harness::{Backend, Process, Reply, World, orders, repository, says, until};

fn start_spied(world: &World, routes: &str) -> Process {
    static SPY: LazyLock<PathBuf> = LazyLock::new(|| {
        let library =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("disk_spy_{}.so", std::process::id()));
        let mut rustc = std::process::Command::new("rustc");
        rustc
            .args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "-Cstrip=symbols", "-o"])
            .arg(&library);
        assert!(rustc.arg(repository().join("tests/disk_spy.rs")).status().unwrap().success());
        library
    });
    world.write("app.camel.yaml", routes);
    world.spawn(world.command("run app.camel.yaml --console --port 0").env("LD_PRELOAD", &*SPY))
}

fn note(events: &Path, event: &str) {
    std::fs::OpenOptions::new().append(true).open(events).unwrap().write_all(event.as_bytes()).unwrap();
}

#[test]
fn the_store_is_synced_before_an_effect_and_before_an_answer() {
    let world = World::on_sqlite();
    let events = world.path("events");
    let backend = Backend::answering(move |_, _| {
        note(&events, "E");
        Reply::status(200)
    });
    start_spied(&world, &orders(&backend, "approval: \"${header.id} == 'large'\""));
    let handle = world.park("refund", json!({"id": "large"}));
    // Otherwise upkeep would begin the chain's tree at some moment below.
    world.ok("audit checkpoint");
    // `w` is a write to the store's log, `s` a sync of it, `E` the effect and `A` the answer.
    let watch = |line: &str| {
        world.write("events", "");
        world.ok(line);
        note(&world.path("events"), "A");
        regex::Regex::new("w+").unwrap().replace_all(&world.read("events"), "w").into_owned()
    };
    // With a call id, nothing is written once the answer is out.
    assert_eq!(watch(r#"tool call refund --call-id 1 --args '{"id": "small"}'"#), "wsEwsA");
    assert_eq!(watch(&format!("tool approve {handle}")), "wsEwsA");
    assert_eq!(watch("tool disable refund"), "wsA");
    assert!(watch("tool call lookup").starts_with('w'));
    until("a read's record is synced soon after", || world.read("events").contains('s'));
}

#[test]
fn a_full_disk_refuses_calls_lets_disable_work_and_is_recovered_from() {
    let (world, (backend, gate)) = (World::on_sqlite(), Backend::held());
    let app = start_spied(&world, &orders(&backend, "approval: never"));
    let ready = || crate::harness::http().get(format!("{}/q/health/ready", app.url)).send().unwrap().status();
    let mut calling = world.command(r#"tool call refund --json --args '{"id": "A"}'"#);
    let calling = calling.stdout(std::process::Stdio::piped()).spawn().unwrap();
    until("the call runs", || backend.count() == 1);
    world.write("full", "");
    gate.open();
    says(String::from_utf8(calling.wait_with_output().unwrap().stdout).unwrap(), "is unknown");
    for name in ["refund", "lookup"] {
        says(world.call(name, json!({"id": "B"}))["text"].clone(), "disk is full");
    }
    let disabled = world.run("tool disable lookup");
    assert_eq!((disabled.code, disabled.out.as_str()), (0, "tool lookup disabled\n"));
    says(disabled.err, "not recorded");
    assert_eq!(ready(), 503);

    std::fs::remove_file(world.path("full")).unwrap();
    until("the first call's result is recorded", || {
        world.call("refund", json!({"id": "A"}))["text"] == "Refunded A"
    });
    until("it is ready", || ready() == 200);
    until("the switch is recorded", || world.decisions().contains(&"tool-disabled".into()));
    says(world.call("lookup", json!({}))["text"].clone(), "disabled");
    assert_eq!((world.json("audit verify")["ok"].clone(), backend.count()), (json!(true), 1));
}
