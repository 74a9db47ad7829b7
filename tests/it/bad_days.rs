//! Typos, crashes, frozen processes and hostile text.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform::own_uid;
use serde_json::{Value, json};

use crate::harness::{Backend, Ran, World, orders, says, tool, until};

fn run_files(world: &World) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        std::fs::read_dir(world.home.join("run")).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn a_typo_is_refused_with_the_nearest_name() {
    let (world, _) = World::running(&orders(&Backend::new(), ""), "");
    for command in ["disable", "enable", "show", "call"] {
        world.run(&format!("tool {command} refnud")).fails(1, "did you mean `refund`?");
    }
    let handle = world.park("refund", json!({"id": "A"}));
    world
        .run(&format!("tool approve {}_{}", &handle[..5], &handle[6..]))
        .fails(1, &format!("did you mean `{handle}`?"));
    world.run("tool approve ''").fails(1, "no call has the handle");
}

#[test]
fn switches_handles_and_the_chain_survive_kill_9() {
    let backend = Backend::new();
    let (world, app) = World::running(&orders(&backend, ""), "");
    let handle = world.park("refund", json!({"id": "A"}));
    world.ok("tool disable lookup");
    world.kill(&app);

    // The dead one's pid now belongs to a living process.
    let record = &run_files(&world)[0];
    std::fs::write(
        record,
        std::fs::read_to_string(record)
            .unwrap()
            .replace(&format!(":{},", app.pid), &format!(":{},", std::process::id())),
    )
    .unwrap();
    assert_eq!(world.json("ps"), json!({"integrations": []}));
    assert_eq!(run_files(&world), [] as [PathBuf; 0]);

    let app = world.start("app.camel.yaml");
    ["(existing)", "disabled by the switch `lookup`", "1 call(s) waiting"]
        .iter()
        .for_each(|words| says(app.log(), words));
    says(world.call("lookup", json!({}))["text"].clone(), "disabled");
    assert_eq!(world.ok(&format!("tool approve {handle}")), "Refunded A\n");
    assert_eq!((world.json("audit verify")["ok"].clone(), backend.count()), (json!(true), 1));
}

#[test]
fn a_frozen_integration_is_given_up_on_and_a_lost_reply_is_called_unknown() {
    let (backend, _gate) = Backend::held();
    let (world, app) = World::running(&orders(&backend, "approval: never"), "");
    let start = |line| world.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let calling = start(r#"tool call refund --args '{"id": "A"}' --json"#);
    until("the call runs", || backend.count() == 1);
    app.suspend();
    let [call, list, ps] = [calling, start("tool list"), start("ps --json")]
        .map(|child| Ran::from(child.wait_with_output().unwrap()));
    assert_eq!((call.code, &call.json()["error"]["code"]), (3, &json!("outcome-unknown")));
    list.fails(3, "did not answer within 5 s");
    assert_eq!(ps.json()["integrations"][0]["status"], "unresponsive");
    world.ok("stop --force");
    world.run("tool list").fails(3, "no integration is running");
}

#[test]
fn another_user_is_told_that_it_has_no_permission() {
    let (world, _) = World::running(&tool("t", "", ""), "");
    let set_mode =
        |path: PathBuf, mode| std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
    if own_uid() != 0 {
        set_mode(world.home.join("run"), 0o000);
        world.run("tool list").fails(3, "no permission");
        return set_mode(world.home.join("run"), 0o700);
    }
    std::fs::copy(env!("CARGO_BIN_EXE_cameleer"), world.path("cameleer")).unwrap();
    set_mode(world.path(""), 0o755);
    let as_nobody = || {
        Ran::from(crate::harness::eventually("the copy can be run", || {
            world.program(world.path("cameleer")).args(["tool", "list"]).uid(65534).gid(65534).output().ok()
        }))
    };
    as_nobody().fails(3, "no permission");
    // With every file open to all, the socket still asks who is there.
    [world.home.clone(), world.home.join("run")]
        .into_iter()
        .chain(run_files(&world))
        .for_each(|path| set_mode(path, 0o777));
    as_nobody().fails(3, "admits only");
}

#[test]
fn a_home_longer_than_a_socket_path_works() {
    let mut world = World::new();
    world.home = world.path(&"deep/".repeat(40));
    world.write("app.yaml", tool("t", "", "setBody: {constant: here}"));
    world.start("app.yaml");
    assert_eq!(world.text("t", json!({})), "here");
}

#[test]
fn garbage_on_the_socket_harms_no_other_client() {
    let (world, _) = World::running(&tool("t", "", ""), "");
    let socket = run_files(&world).pop().unwrap();
    let _silent = UnixStream::connect(&socket).unwrap();
    let send = |bytes: &[u8]| {
        let mut stream = UnixStream::connect(&socket).unwrap();
        let _ = stream.write_all(bytes);
        let reply = BufReader::new(stream)
            .lines()
            .map(Result::unwrap)
            .filter(|line| !line.is_empty())
            .nth(1)
            .unwrap();
        serde_json::from_str::<Value>(&reply).unwrap()["error"].clone()
    };
    assert_eq!(send(b"\xff\x00 GET /\n")["code"], "bad-request");
    says(send(&vec![b'x'; 5 << 20])["message"].clone(), "camel.server.max-body-size");
    assert_eq!(send(b"{\"protocol\":99,\"command\":\"list\"}\n")["code"], "version-mismatch");
    assert_eq!(
        send(b"{\"protocol\":1,\"command\":{\"disable\":{\"tool\":\"t\",\"newer\":1}}}\n")["code"],
        "version-mismatch"
    );
    assert_eq!(world.json("tool list")["tools"][0]["status"], "enabled");
}

#[test]
fn a_runtime_of_another_version_is_named() {
    let world = World::new();
    let home = Home::at(&world.home);
    let hello = json!({"protocol": 99, "version": "9.0.0", "instance": "i", "name": "next", "pid": 1, "url": null, "startedAt": "2030-01-01T00:00:00Z", "store": "s"});
    let record = home.announce("i").unwrap();
    let listener = UnixListener::bind(home.socket("i")).unwrap();
    record.publish(&serde_json::from_value(hello.clone()).unwrap()).unwrap();
    std::thread::spawn(move || writeln!(listener.accept().unwrap().0, "{}", json!({"ok": hello})));
    world.run("tool list").fails(3, "runs Cameleer version 9.0.0");
}

#[test]
fn a_callers_text_cannot_disguise_itself() {
    let (world, app) =
        World::running(&orders(&Backend::new(), "approvalEndpoint: \"log:approvals?showHeaders=true\""), "");
    let trick = "A\u{1b}[2K\r\n\u{202e}\u{200b}\u{9b}";
    let id = format!("{trick}{}end", "x".repeat(300));
    let call = world
        .command("tool call refund --json")
        .args(["--principal", trick, "--args", &json!({"id": id}).to_string()])
        .output();
    let handle = Ran::from(call.unwrap()).json()["handle"].as_str().unwrap().to_owned();
    until("the notice is logged", || app.log().contains("[approvals]"));

    let (table, whole) = (world.ok("tool approvals"), world.ok(&format!("tool show {handle}")));
    says(&*table, "Some values are cut");
    says(&*whole, &format!("{}end", "x".repeat(300)));
    assert_eq!(world.waiting()[0]["arguments"]["id"], id);
    for shown in [
        table,
        whole,
        world.ok("tool approvals --json"),
        world.ok("audit export"),
        world.ok("log"),
        app.log(),
        world.ok(&format!("tool approve {handle}")),
    ] {
        says(&*shown, r"A\u001b[2K");
        assert!(shown.is_ascii() || shown.replace('…', "").is_ascii(), "{shown}");
        assert!(!shown.contains(['\u{1b}', '\r']), "{shown}");
    }
}

#[test]
fn a_closed_pipe_ends_output_quietly() {
    let (world, _) = World::running(&tool("t", "", ""), "");
    world.text("t", json!({}));
    for line in ["tool list", "audit export", "log --follow", "ps --json", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::from(world.command(line).stdout(writer).output().unwrap());
        assert_eq!((ran.code, ran.err.as_str()), (0, ""), "{line}");
    }
}
