//! Whose session of a server a call runs in, and what passes between the server and the client on the way.

use serde_json::{Value, json};

use crate::harness::upstream::shell_server;
use crate::harness::{Mcp, Process, Session, World, says, until};

const KEYS: &str = "--prop camel.server.mcp-auth=api-key --prop camel.server.mcp-api-keys=ann=a,ben=b,cy=c";
/// It asks in the middle of its call, and says what it was answered.
const ASKS: &str = r#"echo ran >>effects
    echo '{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}}'
    until hear && case $line in *'"id":"q"'*) true ;; *) false ;; esac; do test -n "$line" || exit; done
    case $line in *accept*) say accepted ;; *) say other ;; esac"#;

fn gateway(on_call: &str, flags: &str) -> (World, Process) {
    let world = World::new();
    world.write("up.sh", shell_server(on_call));
    let process = start(&world, flags);
    (world, process)
}

fn start(world: &World, flags: &str) -> Process {
    world.start(&format!("--mcp --prop 'camel.ai.mcp.up.command=sh up.sh' {flags}"))
}

fn said(process: &Process, key: &str) -> String {
    let client = Mcp { token: Some(key.into()), ..Mcp::at(&process.url) };
    client.call("up_look", json!({}))["content"][0]["text"].as_str().unwrap().into()
}

fn is_running(pid: &str) -> bool {
    std::path::Path::new("/proc").join(pid).exists()
}

fn asking(process: &Process) -> Mcp {
    Mcp { capabilities: json!({"elicitation": {}}), ..Mcp::at(&process.url) }
}

fn answering(round: &Value) -> Value {
    let key = round["inputRequests"].as_object().unwrap().keys().next().unwrap();
    json!({"name": "up_write", "arguments": {}, "requestState": round["requestState"], "inputResponses": {key: {"action": "accept"}}})
}

#[test]
fn each_principal_has_its_own_process_up_to_the_limit() {
    let (world, gateway) = gateway("say $$", &format!("{KEYS} --prop camel.ai.mcp.up.maxSessions=2"));
    let [ann, ben] = ["a", "b"].map(|key| said(&gateway, key));
    assert!(ann != ben && said(&gateway, "a") == ann);
    says(said(&gateway, "c"), "are in use (maxSessions)");
    assert_eq!(world.json("tool servers")["servers"][0]["sessions"], 2);
    assert_eq!(world.read("starts").lines().filter(|pid| is_running(pid)).count(), 2);
}

#[test]
fn an_idle_process_ends_and_sharing_is_a_choice() {
    let (world, own) = gateway("say $$", &format!("{KEYS} --prop camel.ai.mcp.up.idleTimeout=300ms"));
    let first = said(&own, "a");
    until("it has ended", || {
        !is_running(&first) && world.json("tool servers")["servers"][0]["status"] == "idle"
    });
    assert_ne!(said(&own, "a"), first);

    let (_world, shared) = gateway("say $$", &format!("{KEYS} --prop camel.ai.mcp.up.shared=true"));
    assert_eq!(said(&shared, "a"), said(&shared, "b"));
}

#[test]
fn an_approved_call_runs_in_its_callers_session_in_whichever_process_that_is() {
    let flags = format!("{KEYS} --prop camel.ai.mcp.up.tools.write.approval=always");
    let (world, first) = gateway("say $$", &flags);
    for process in [first, start(&world, &flags), start(&world, &flags)] {
        let own = said(&process, "a");
        said(&process, "b");
        let client = Mcp { token: Some("a".into()), ..Mcp::at(&process.url) };
        let handle =
            client.call("up_write", json!({"at": own}))["_meta"]["io.cameleer/approvalHandle"].take();
        assert_eq!(world.json(&format!("tool approve {handle}"))["text"], own);
    }
}

#[test]
fn a_question_in_the_middle_of_a_write_reaches_a_stateless_client_and_the_write_runs_once() {
    let (world, gateway) = gateway(ASKS, "");
    let client = asking(&gateway);
    says(client.call("up_write", json!({})).to_string(), r#"The MCP server \"up\" asks: Sure?"#);
    // The client has lost that question.
    let round = client.call("up_write", json!({}));
    assert_eq!(
        client.try_request("tools/call", answering(&round)).unwrap()["result"]["content"][0]["text"],
        "accepted"
    );
    assert_eq!(
        (world.read("effects"), world.decisions().pop().unwrap()),
        ("ran\n".into(), "allowed/completed".into())
    );
}

#[test]
fn a_write_that_was_killed_at_its_question_is_unknown_and_not_sent_again() {
    let (world, first) = gateway(ASKS, "");
    let round = asking(&first).call("up_write", json!({}));
    world.kill(&first);
    let answer = asking(&start(&world, "")).try_request("tools/call", answering(&round)).unwrap();
    says(answer["result"]["content"][0]["text"].clone(), "is unknown");
    assert_eq!(world.read("effects"), "ran\n");
}

#[test]
fn progress_and_logs_come_back_redacted_and_meta_goes_on() {
    let tells = r#"token=${line#*'"progressToken":'}; token=${token%%[,\}]*}
        echo '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":'$token',"progress":1,"message":"for ann@example.org"}}'
        echo '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"to ann@example.org"}}'
        say done"#;
    let (world, gateway) = gateway(tells, "--prop camel.ai.mcp.up.redact=email");
    let meta = json!({"progressToken": "mine", "traceparent": "00-1-2-01", "io.cameleer/toolCallId": "7"});
    let session = Session::open(&Mcp::at(&gateway.url));
    let told: Vec<_> = session.stream("tools/call", json!({"name": "up_look", "_meta": meta})).collect();
    let progress = told.iter().find(|it| it["method"] == "notifications/progress").unwrap();
    assert_eq!((told.len(), &progress["params"]["progressToken"]), (3, &json!("mine")), "{told:?}");
    assert!(!json!(told).to_string().contains("example.org"));

    Mcp::at(&gateway.url)
        .try_request("tools/call", json!({"name": "up_look", "_meta": {"tracestate": "a=1"}}));
    let heard = world.read("heard");
    assert!(
        heard.contains("00-1-2-01") && heard.contains("a=1") && !heard.contains("io.cameleer"),
        "{heard}"
    );
}

#[test]
fn a_cancellation_goes_on_and_a_client_that_only_leaves_loses_no_write() {
    let waits =
        r#"case $line in *'"look"'*) ;; *) (until test -e go; do sleep 0.02; done; say finished) & ;; esac"#;
    let (world, gateway) = gateway(waits, "");
    let client = Mcp::at(&gateway.url);
    let count = |words: &str| world.read("heard").matches(words).count();
    let begin = |session: &Session, id: u32, tool: &str| {
        let before = count("tools/call");
        let response = session.post(
            json!({"id": id, "method": "tools/call", "params": {"name": tool, "arguments": {"id": id}}}),
        );
        until("the server has the call", || count("tools/call") > before);
        response
    };
    let session = Session::open(&client);
    for (id, tool) in [(1, "up_look"), (2, "up_write")] {
        let _open = begin(&session, id, tool);
        session.post(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
        until("the server is told", || count("notifications/cancelled") == id as usize);
    }
    let _open = begin(&session, 3, "up_write");
    session.send(reqwest::Method::DELETE).send().unwrap();
    world.write("go", "");

    for id in [2, 3] {
        assert_eq!(
            Session::open(&client).call("up_write", json!({"id": id}))["content"][0]["text"],
            "finished"
        );
    }
    assert_eq!((count("tools/call"), count("notifications/cancelled")), (3, 2));
}

#[test]
fn two_clients_of_one_principal_keep_their_own_roots() {
    let asks = r#"echo '{"jsonrpc":"2.0","id":"r","method":"roots/list"}'
        until hear && case $line in *'"id":"r"'*) true ;; *) false ;; esac; do test -n "$line" || exit; done
        root=${line#*file://}; say "$$ ${root%%\"*}""#;
    let (_world, gateway) = gateway(asks, "");
    let client = Mcp { capabilities: json!({"roots": {}}), ..Mcp::at(&gateway.url) };
    let sessions = [Session::open(&client), Session::open(&client)];
    let look = |session: &Session, root: &str| {
        let mut stream = session.stream("tools/call", json!({"name": "up_look"}));
        let question = stream.next().unwrap();
        session.post(json!({"id": question["id"], "result": {"roots": [{"uri": format!("file://{root}")}]}}));
        let text = stream.next().unwrap()["result"]["content"][0]["text"].take();
        text.as_str().unwrap().strip_suffix(root).unwrap().to_owned()
    };
    let pids = [look(&sessions[0], "/a"), look(&sessions[1], "/b"), look(&sessions[0], "/a")];
    assert!(pids[0] != pids[1] && pids[0] == pids[2], "{pids:?}");
}
