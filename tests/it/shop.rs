//! The examples.

use serde_json::json;

use crate::harness::{World, repository, says};

#[test]
fn the_shop_looks_up_refunds_after_approval_and_undoes() {
    let world = World::new();
    world.start(&format!(
        "{} --prop spring.datasource.url=jdbc:sqlite:shop.db",
        repository().join("examples/shop/shop.camel.yaml").display()
    ));
    let refunded = || world.call("lookup", json!({"orderId": "A-1"}))["structured"]["refunded"].clone();
    assert_eq!(world.call("lookup", json!({"orderId": "A-1"}))["structured"]["email"], "[REDACTED:email]");
    says(world.call("lookup", json!({"orderId": "' or 1=1 --"}))["text"].clone(), "There is no order");

    let handle = world.park("refund --conversation case-1", json!({"orderId": "A-1", "cents": 1500}));
    assert_eq!(refunded(), 0);
    world.ok(&format!("tool approve {handle}"));
    assert_eq!(refunded(), 1500);
    let too_much = world.park("refund", json!({"orderId": "A-1", "cents": 9000}));
    world.run(&format!("tool approve {too_much}")).fails(1, "has less than 9000 cents left");
    world.ok("tool compensate case-1");
    assert_eq!(refunded(), 0);
}

#[test]
fn the_first_example_is_what_init_writes() {
    let world = World::new();
    world.ok("init orders.camel.yaml");
    assert_eq!(
        world.read("orders.camel.yaml"),
        std::fs::read_to_string(repository().join("examples/orders.camel.yaml")).unwrap()
    );
}

#[test]
fn a_rust_service_is_operated_by_the_same_commands() {
    let world = World::new();
    let billing = std::path::Path::new(env!("CARGO_BIN_EXE_cameleer")).with_file_name("examples/billing");
    assert!(billing.exists(), "this example is built by `cargo test --workspace`");
    let service = world.spawn(&mut world.program(billing));
    let handle = world.park("cancel_subscription billing", json!({"customer": "c-1"}));
    assert_eq!(
        world.json(&format!("tool approve {handle} --by on-call"))["structured"],
        json!({"cancelled": "c-1", "approvedBy": "on-call"})
    );
    world.ok("stop billing");
    assert_eq!(world.wait(&service), 0);
}
