//! What each release stored opens, whole, in this one. `tests/fixtures/write` made the files, which never change.

use serde_json::json;

use crate::harness::model::{Chat, words};
use crate::harness::{World, postgres, repository, says, until};

#[test]
fn what_0_1_0_stored_opens_whole() {
    let (world, fixtures) = (World::new(), repository().join("tests/fixtures/0.1.0"));
    let read = |name: &str| std::fs::read(fixtures.join(name)).unwrap();
    for name in ["app.camel.yaml", "application.properties", "audit.jsonl", "manifest.json", "said.jsonl"] {
        world.write(name, read(name));
    }
    assert_eq!(world.json("audit verify --file audit.jsonl")["to"], 7);
    match world.variables.iter().find(|(name, _)| name == "CAMEL_AI_STORE") {
        Some((_, address)) => {
            postgres::psql(address, &["-f", fixtures.join("postgres.sql").to_str().unwrap()]);
            // That file is the other store's chain.
            world.write("audit.jsonl", "");
        }
        None => world.write("home/state/app/store.db", read("store.db")),
    }
    let model = Chat::script([words("Still here.")]);
    world.start(&format!("app.camel.yaml --name app --prop replay= --prop model={}", model.url));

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
    world.ok("stop");

    world.start("app.camel.yaml --name app --prop replay=file:said.jsonl");
    assert_eq!(world.text("ask", json!({"text": "Refund A1"})), "It was delivered.");
    world.write("app.camel.yaml", world.read("app.camel.yaml").replace("tags=risky", "description=changed"));
    world.run("validate app.camel.yaml --prop replay=").fails(1, "version");
}
