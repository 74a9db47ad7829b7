//! Who may decide: several approvers, and operators under accounts of their own.

use std::os::unix::process::CommandExt;

use cameleer_control_proto::platform;
use serde_json::json;

use crate::harness::{Backend, Mcp, Ran, World, http, orders, says};

const TOKENS: &str = "--console --mcp --prop camel.server.dev-console-tokens=a=ta,b=tb,c=tc";

#[test]
fn two_approvers_are_two_verified_operators_who_did_not_make_the_call() {
    let backend = Backend::new();
    let vouching = "- from: {uri: 'platform-http:/vouch', steps: [setHeader: {name: CamelAiToolApprovedBy, constant: boss}, to: 'ai-tool:refund']}\n\
        - from: {uri: 'platform-http:/ok', steps: [setHeader: {name: CamelAiToolApprovalHandle, header: h}, to: 'ai-tool:refund?operation=approve&trustCaller=true']}\n";
    let (world, app) = World::running(&(orders(&backend, "approvers: 2") + vouching), TOKENS);
    let decide = |token: &str, words: &str| {
        Ran::from(
            world
                .command(&format!("tool {words} --url {}", app.url))
                .env("CAMELEER_TOKEN", token)
                .output()
                .unwrap(),
        )
    };
    let post = |path: &str| http().post(format!("{}/{path}", app.url)).send().unwrap().text().unwrap();

    let handle = world.park("refund --principal c", json!({"id": "A"}));
    decide("tc", &format!("approve {handle}")).fails(1, "token:c made the call");
    world.run(&format!("tool approve {handle} --by someone-else")).fails(1, "made the call");
    says(post(&format!("ok?h={handle}")), "is not a verified operator");
    for name in ["first", "second"] {
        assert_eq!(decide("ta", &format!("approve {handle} --by {name}")).code, 4);
    }
    assert_eq!((&world.waiting()[0]["approvedBy"], backend.count()), (&json!(["token:a"]), 0));
    assert_eq!(decide("tb", &format!("approve {handle}")).out, "Refunded A\n");
    assert_eq!(
        world.decisions(),
        ["approval-required", "denied", "denied", "denied", "approval-counted", "approved/completed"]
    );

    says(post("vouch?id=B"), "Approval required");
    let eliciting = Mcp { capabilities: json!({"elicitation": {}}), ..Mcp::at(&app.url) };
    let handle = eliciting.call("refund", json!({"id": "C"}))["_meta"]["io.cameleer/approvalHandle"].take();
    assert_eq!(
        [decide("ta", &format!("approve {handle}")).code, decide("tb", &format!("deny {handle}")).code],
        [4, 0]
    );
    decide("tc", &format!("approve {handle}")).fails(1, "already denied");
    assert_eq!(backend.count(), 1);
}

#[test]
fn the_generated_token_is_no_second_approver() {
    let (mut world, app) = World::running(&orders(&Backend::new(), "approvers: 2"), "--console --mcp");
    let handle = Mcp::at(&app.url).call("refund", json!({}))["_meta"]["io.cameleer/approvalHandle"].take();
    assert_eq!(world.run(&format!("tool approve {handle}")).code, 4);
    world.variables.push(("CAMELEER_TOKEN".into(), world.json("console")["token"].as_str().unwrap().into()));
    world.run(&format!("tool approve {handle} --url {}", app.url)).fails(1, "every operator can get");
}

/// Only root can be other users. They are the accounts that every Debian has.
#[test]
#[ignore = "needs root"]
fn a_group_operates_a_service_that_runs_as_another_user() {
    assert_eq!(platform::own_uid(), 0, "run this as root");
    let (world, backend) = (World::on_sqlite(), Backend::new());
    world.write("app.camel.yaml", orders(&backend, "approvers: 2"));
    platform::set_mode(&world.path(""), 0o1777).unwrap();
    platform::set_mode(&world.path("app.camel.yaml"), 0o644).unwrap();
    // By another process, so that no thread of ours holds it open for writing when it is run.
    assert!(
        world
            .program("install")
            .args([env!("CARGO_BIN_EXE_cameleer"), "cameleer"])
            .status()
            .unwrap()
            .success()
    );
    let by = |(uid, gid): (u32, u32), line: &str| {
        let mut command = world.program(world.path("cameleer"));
        command
            .args(line.split(' '))
            .uid(uid)
            .gid(gid)
            .env("CAMELEER_HOME", world.path(&format!("home-{uid}")));
        command
    };
    // `daemon` is in its group by the list of users, and `bin` by its credentials.
    let (service, listed, by_gid, outsider) = ((65534, 65534), (1, 100), (2, 1), (3, 3));
    let run = |user, line: &str| Ran::from(by(user, line).output().unwrap());
    run(listed, "tool list").fails(3, &format!("home-1/run and {})", world.path("shared").display()));

    let app =
        world.spawn(&mut by(service, "run app.camel.yaml --mcp --port 0 --prop camel.control.group=daemon"));
    let handle =
        Mcp::at(&app.url).call("refund", json!({"id": "A"}))["_meta"]["io.cameleer/approvalHandle"].take();
    let approve = format!("tool approve {}", handle.as_str().unwrap());
    run(outsider, &approve).fails(3, "camel.control.group");
    assert_eq!([listed, by_gid].map(|user| run(user, &approve).code), [4, 0]);
    assert_eq!(
        world.records().iter().map(|it| it["operator"].as_str()).collect::<Vec<_>>(),
        [None, Some("unix:daemon"), Some("unix:bin")]
    );
    says(run(listed, "log").out, "approved by bin");
    assert_eq!((run(listed, "stop").code, backend.count()), (0, 1));
}
