//! A store that is lost or damaged is refused, and never taken for a new one.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde_json::json;

use crate::harness::postgres::Cluster;
use crate::harness::{Backend, Process, World, http, orders, says, until};

fn is_ready(app: &Process) -> bool {
    http().get(format!("{}/q/health/ready", app.url)).send().unwrap().status() == 200
}

/// An integration that has paid once, and its store's file.
fn after_a_payment(backend: &Backend) -> (World, Process, PathBuf) {
    let world = World::on_sqlite();
    world.write("app.camel.yaml", orders(backend, "approval: never"));
    let app = world.start("app.camel.yaml --mcp");
    world.text("refund --call-id 1", json!({"id": "A"}));
    let store = world.home.join("state/app/store.db");
    (world, app, store)
}

#[test]
fn a_store_that_is_deleted_under_a_process_stops_its_calls_and_its_next_start() {
    let backend = Backend::new();
    let (world, app, store) = after_a_payment(&backend);
    ["db", "db-wal", "db-shm"]
        .iter()
        .for_each(|ending| fs::remove_file(store.with_extension(ending)).unwrap());
    says(world.call("refund", json!({"id": "B"}))["text"].take(), "was deleted");
    assert!(!is_ready(&app));
    world.kill(&app);
    world.run("run app.camel.yaml").fails(1, "is missing or empty");
    assert_eq!(backend.count(), 1);

    fs::remove_dir_all(store.with_file_name("locations")).unwrap();
    says(world.start("app.camel.yaml").log(), "(new)");
}

#[test]
fn a_new_stores_log_that_is_deleted_stops_its_calls() {
    let backend = Backend::new();
    let (world, _app, store) = after_a_payment(&backend);
    fs::remove_file(store.with_extension("db-wal")).unwrap();
    says(world.call("refund", json!({"id": "B"}))["text"].take(), "db-wal was deleted");
    assert_eq!(backend.count(), 1);
}

#[test]
fn a_store_that_is_emptied_or_partly_zeroed_does_not_start() {
    let (world, _, store) = after_a_payment(&Backend::new());
    world.ok("stop");
    let file = fs::File::options().write(true).open(&store).unwrap();
    file.write_all_at(&[0; 10 * 4096], 6 * 4096).unwrap();
    world.run("run app.camel.yaml").fails(1, "the store is damaged");
    file.set_len(0).unwrap();
    world.run("run app.camel.yaml").fails(1, "is missing or empty");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_was_read_only_for_a_while_is_used_again() {
    let cluster = Cluster::start();
    let world = World::on_sqlite();
    world.write("app.camel.yaml", orders(&Backend::new(), "approval: never"));
    let flags = format!("app.camel.yaml --mcp --prop camel.ai.store={}", cluster.address);
    let app = world.start(&flags);

    cluster.sql("ALTER ROLE cameleer SET default_transaction_read_only = on");
    cluster.control("restart -m fast");
    until("it says why", || world.call("refund", json!({}))["text"].to_string().contains("read-only"));
    cluster.sql("BEGIN READ WRITE; ALTER ROLE cameleer RESET default_transaction_read_only; COMMIT");
    until("it is ready", || is_ready(&app));
    assert_eq!(world.text("refund", json!({"id": "A"})), "Refunded A");

    world.ok("stop");
    cluster.sql("DROP SCHEMA cameleer_app CASCADE");
    world.run(&format!("run {flags} --port 0")).fails(1, "is missing or empty");
}

#[test]
fn a_store_whose_log_was_lost_in_a_crash_does_not_start() {
    let backend = Backend::new();
    let (world, app, store) = after_a_payment(&backend);
    world.ok("stop");
    world.wait(&app);
    let app = world.start("app.camel.yaml");
    world.text("refund --call-id 2", json!({"id": "B"}));
    world.kill(&app);
    fs::write(store.with_extension("db-wal"), "").unwrap();
    for _ in 0..2 {
        world.run("run app.camel.yaml").fails(1, "calls that have run could run again");
    }
    fs::remove_dir_all(store.with_file_name("owners")).unwrap();
    world.start("app.camel.yaml");
    assert_eq!(world.call("refund --call-id 1", json!({"id": "A"}))["duplicate"], true);
}
