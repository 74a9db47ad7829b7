//! `cameleer doctor`, and a guard that outlasts the cache that it was started from.

use std::fs;

use serde_json::json;

use crate::gateway::{offer, upstream};
use crate::harness::{Ran, World, says, tool};

fn with_clients() -> World {
    let world = World::of_a_developer();
    world.write("user/.cursor/mcp.json", json!({"mcpServers": {"files": {"command": "files"}}}).to_string());
    world.write("user/.claude/settings.json", "{}");
    world
}

/// Runs `guard` with a copy of the binary in `folder`, and removes that folder.
fn guard_from(world: &World, folder: &str) {
    world.write(&format!("{folder}/README"), "");
    let copy = world.path(folder).join("cameleer");
    // By another process: a file that one of our threads has open for writing cannot be run.
    assert!(world.program("cp").arg(env!("CARGO_BIN_EXE_cameleer")).arg(&copy).status().unwrap().success());
    assert_eq!(Ran::from(world.program(copy).args(["guard", "--yes"]).output().unwrap()).code, 0);
    fs::remove_dir_all(world.path(folder)).unwrap();
}

#[test]
fn each_problem_comes_with_the_command_that_mends_it() {
    let world = with_clients();
    let unguarded = world.run("doctor");
    assert_eq!(unguarded.code, 1);
    says(&*unguarded.out, "PROBLEM cursor: the server files is NOT guarded");
    says(&*unguarded.out, "PROBLEM claude-code: its own tools are NOT guarded");
    says(&*unguarded.out, "-> cameleer guard claude-code");

    guard_from(&world, "removed");
    says(world.run("doctor").out, "its own tools are cut off, since");
    world.ok("guard cursor claude-code --yes");
    says(world.ok("doctor"), "cursor: the server files is guarded");
}

#[test]
fn a_server_that_is_down_and_a_damaged_store_are_found() {
    let world = World::of_a_developer();
    world.write("app.camel.yaml", tool("t", "", ""));
    world.write("mcp.json", json!({"mcpServers": {"broken": {"command": "false"}}}).to_string());
    let app = world.start("app.camel.yaml --import mcp.json --mcp --name app");
    says(world.run("doctor").out, "PROBLEM app: the server broken is down");

    world.ok("stop app");
    world.wait(&app);
    assert_eq!(world.json("doctor")["ok"], true);
    fs::write(world.home.join("state/app/store.db"), "no database".repeat(999)).unwrap();
    let damaged = world.run("doctor");
    assert_eq!(damaged.code, 1, "{}", damaged.out);
    says(damaged.out, "PROBLEM app:");
}

#[test]
fn clients_do_not_depend_on_the_cache_of_npx_or_uvx() {
    for cache in ["npm/_npx/1", "uv/archive-v0/1"] {
        let world = with_clients();
        guard_from(&world, cache);
        assert_eq!(world.json("doctor")["ok"], true);
        says(world.read("user/.cursor/mcp.json"), world.home.join("bin/cameleer").to_str().unwrap());
    }
}

#[test]
fn hooks_that_are_narrowed_switched_off_or_without_a_policy_are_problems() {
    let world = with_clients();
    world.ok("guard --yes");
    let settings: serde_json::Value =
        serde_json::from_str(&world.read("user/.claude/settings.json")).unwrap();
    let mut narrowed = settings.clone();
    narrowed["hooks"]["PreToolUse"][0]["matcher"] = "Read".into();
    let mut off = settings.clone();
    off["disableAllHooks"] = true.into();
    for (changed, finding) in [(narrowed, "some tools may pass"), (off, "remove `disableAllHooks`")] {
        world.write("user/.claude/settings.json", changed.to_string());
        says(world.run("doctor").out, finding);
    }
    world.write("user/.claude/settings.json", settings.to_string());
    world.ok("doctor");
    fs::create_dir_all(world.home.join("guard")).unwrap();
    fs::write(world.home.join("guard/coding-agents.yaml"), "rules: [").unwrap();
    says(world.run("doctor").out, "hooks deny every call");
}

#[test]
fn the_log_has_the_warnings_from_reading_the_configuration() {
    let (world, _app) = World::running(&tool("t", "", ""), "--profile nightly");
    says(world.ok("log"), "has no application-nightly.properties");
}

#[test]
fn a_fault_that_has_ended_an_integration_is_found() {
    let (backend, _tools) = upstream(json!([offer("edit", json!({}))]));
    let world = World::of_a_developer();
    let run =
        format!("run --name app --mcp --port 0 --background --prop camel.ai.mcp.up.url={}", backend.url);
    world.run(&format!("{run} --prop camel.ai.mcp.up.tools.edi.approval=never")).fails(1, "edi");
    says(world.run("doctor").out, "PROBLEM app: its last run ended with");

    world.ok(&run);
    world.ok("stop app");
    assert_eq!(world.json("doctor")["ok"], true);
}

#[test]
fn so_is_one_that_keeps_a_guarded_server_from_ever_starting() {
    let world = World::of_a_developer();
    let wrap = world.run("wrap --server=files --prop camel.ai.lease=soon -- true");
    assert_eq!(wrap.err.matches("camel.ai.lease").count(), 1, "{}", wrap.err);
    let doctor = world.run("doctor");
    says(&*doctor.out, "PROBLEM files: its last run ended with");
    says(&*doctor.out, "camel.ai.lease");

    let (_, log) = doctor.out.split_once("delete ").unwrap();
    fs::remove_file(log.lines().next().unwrap()).unwrap();
    world.ok("doctor");
}
