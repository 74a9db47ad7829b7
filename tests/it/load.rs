//! No caller can take out another caller, or the operator.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Process, Session, StdioClient, World, http, messages, says, tool, until};

const KEYS: &str = "--mcp --console --prop camel.server.dev-console-tokens=desk=desk \
    --prop camel.server.mcp-auth=api-key --prop camel.server.mcp-api-keys=greedy=greedy,modest=modest";

/// A `quick` tool, and a `slow` one that waits for `backend`.
fn routes(backend: &Backend) -> String {
    let options = "readOnlyHint: true, timeout: 2m, parameter.list: array, parameter.text: string";
    let done = "setBody: {constant: done}";
    tool("quick", options, done) + &tool("slow", options, &format!("to: '{}', {done}", backend.url))
}

/// Runs `routes` with 1,024 descriptors and 1 GiB of memory, neither of which it can raise.
fn confined(routes: &str, flags: &str) -> (World, Process) {
    // The test itself holds more connections than that.
    cameleer_control_proto::platform::raise_descriptor_limit();
    let world = World::new();
    world.write("app.camel.yaml", routes);
    let line =
        format!("ulimit -n 1024; ulimit -d 1048576; exec cameleer run --port 0 app.camel.yaml {flags}");
    let app = world.spawn(world.program("sh").args(["-c", &line]));
    (world, app)
}

fn client(app: &Process, key: &str) -> Mcp {
    Mcp { token: Some(key.into()), ..Mcp::at(&app.url) }
}

/// A connection on which `bytes` have been sent. Only a broken product meets its deadlines.
fn send(app: &Process, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(app.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    stream.set_write_timeout(Some(Duration::from_mins(1))).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

/// The bytes of a `tools/call`.
fn call(mcp: &Mcp, params: Value) -> Vec<u8> {
    let request = mcp.prepare("tools/call", params).build().unwrap();
    let body = request.body().unwrap().as_bytes().unwrap();
    let mut head = format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n", body.len());
    for (name, value) in request.headers() {
        head += &format!("{name}: {}\r\n", value.to_str().unwrap());
    }
    [head.as_bytes(), b"\r\n", body].concat()
}

/// The body of the next answer. The connection stays open, as a client's pool would keep it.
fn answer(stream: &TcpStream) -> String {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    String::from_utf8(body).unwrap()
}

fn is_done(answer: &str) -> bool {
    answer.contains(r#""text":"done""#)
}

/// Asserts that another caller, the dev console and the control socket are all answered.
#[track_caller]
fn others_are_served(world: &World, app: &Process) {
    says(answer(&send(app, &call(&client(app, "modest"), json!({"name": "quick"})))), "done");
    let console = b"GET /q/dev/approvals HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer desk\r\n\r\n";
    says(answer(&send(app, console)), r#""approvals""#);
    world.ok("tool approvals");
    world.ok("tool disable quick");
    world.ok("tool enable quick");
}

fn is_reset(written: std::io::Result<()>) -> bool {
    written.is_err_and(|error| matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset))
}

/// Nothing, half a head, and half a body.
const UNFINISHED: [&[u8]; 3] = [
    b"",
    b"POST /mcp HTTP/1.1\r\nhost: loc",
    b"POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer greedy\r\ncontent-length: 99\r\n\r\n{",
];

#[test]
fn more_idle_connections_than_descriptors_stop_nobody() {
    let flags = format!("{KEYS} --prop camel.server.idle-timeout=1h");
    let (world, app) = confined(&routes(&Backend::new()), &flags);
    let idle: Vec<_> = UNFINISHED.iter().cycle().take(1100).map(|bytes| send(&app, bytes)).collect();
    others_are_served(&world, &app);
    assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0, "the oldest has made room");
}

#[test]
fn a_client_that_stops_sending_or_reading_is_closed_and_one_that_waits_is_not() {
    let (backend, gate) = Backend::held();
    let echo = tool("echo", "readOnlyHint: true, parameter.text: string", "setBody: {header: text}");
    let flags = format!("{KEYS} --prop camel.server.idle-timeout=2s");
    let (_world, app) = World::running(&(routes(&backend) + &echo), &flags);
    let greedy = client(&app, "greedy");
    let waiting = send(&app, &call(&greedy, json!({"name": "slow"})));
    until("the call runs", || backend.count() == 1);

    let unfinished = UNFINISHED.map(|bytes| send(&app, bytes));
    let large = call(&greedy, json!({"name": "echo", "arguments": {"text": "x".repeat(1 << 20)}}));
    let empty = b"GET /missing HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(1000);
    std::thread::scope(|scope| {
        for requests in [&large, &empty] {
            let mut deaf = send(&app, b"");
            scope.spawn(move || {
                until("a client that never reads is closed", || is_reset(deaf.write_all(requests)))
            });
        }
    });
    for mut stream in unfinished {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    gate.open();
    says(answer(&waiting), "done");
}

#[test]
fn unread_answers_cannot_pile_up() {
    let copies = "${header.text}".repeat(100);
    let routes =
        tool("t", "readOnlyHint: true, parameter.text: string", &format!("setBody: {{simple: '{copies}'}}"));
    let flags = "--mcp --prop camel.server.idle-timeout=1h --prop camel.server.max-body-memory=1000000";
    let (_world, app) = World::running(&routes, flags);
    let request = call(&Mcp::at(&app.url), json!({"name": "t", "arguments": {"text": "x".repeat(20_000)}}));
    let mut deaf = send(&app, b"");
    until("it is closed", || is_reset(deaf.write_all(&request)));
}

#[test]
fn more_concurrent_calls_than_connections_all_succeed() {
    let (backend, gate) = Backend::held();
    let (_world, app) = confined(&routes(&backend), &format!("{KEYS} --prop camel.server.queue-timeout=1m"));
    let request = call(&client(&app, "greedy"), json!({"name": "slow"}));
    let calls: Vec<_> = (0..600).map(|_| send(&app, &request)).collect();
    until("many run at once", || backend.count() >= 100);
    gate.open();
    assert_eq!(calls.iter().filter(|stream| is_done(&answer(stream))).count(), 600);
}

#[test]
fn one_principals_slow_calls_leave_connections_for_others() {
    let (backend, gate) = Backend::held();
    let flags =
        format!("{KEYS} --prop camel.server.max-connections=32 --prop camel.server.queue-timeout=250ms");
    let (world, app) = World::running(&routes(&backend), &flags);
    let request = call(&client(&app, "greedy"), json!({"name": "slow"}));
    let calls: Vec<_> = (0..60).map(|_| send(&app, &request)).collect();
    others_are_served(&world, &app);
    gate.open();
    let (done, refused): (Vec<_>, Vec<_>) = calls.iter().map(answer).partition(|answer| is_done(answer));
    assert_eq!(done.len(), backend.count(), "a refused call has not run");
    assert!(!refused.is_empty());
    refused.into_iter().for_each(|answer| says(answer, "camel.server.max-connections"));
}

#[test]
fn one_principals_sessions_and_streams_leave_room_for_others() {
    let flags =
        format!("{KEYS} --prop camel.server.max-connections=32 --prop camel.server.mcp-max-sessions=8");
    let (world, app) = World::running(&routes(&Backend::new()), &flags);
    let greedy = client(&app, "greedy");
    let modest = client(&app, "modest");
    let sessions = std::iter::from_fn(|| Session::try_open(&greedy).ok()).take(9);
    assert_eq!(sessions.count(), 6);
    says(Session::try_open(&greedy).err().unwrap(), "camel.server.mcp-max-sessions");
    let wordy =
        Mcp { capabilities: json!({"experimental": {"a": {"b": "x".repeat(100_000)}}}), ..modest.clone() };
    says(Session::try_open(&wordy).err().unwrap(), "camel.server.mcp-max-sessions");
    assert_eq!(Session::open(&modest).call("quick", json!({}))["isError"], false);

    let listen = |mcp: &Mcp| {
        mcp.prepare("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
            .send()
            .unwrap()
    };
    let streams: Vec<_> = (0..32).map(|_| listen(&greedy)).take_while(|it| it.status() == 200).collect();
    assert_eq!(streams.len(), 12);
    says(listen(&greedy).text().unwrap(), "camel.server.mcp-max-streams");
    assert_eq!(listen(&modest).status(), 200);
    assert_eq!(greedy.call("quick", json!({}))["isError"], false);
    others_are_served(&world, &app);
}

#[test]
fn a_session_that_has_timed_out_frees_its_place() {
    let flags = "--mcp --prop camel.server.mcp-max-sessions=1 --prop camel.server.mcp-session-timeout=200ms";
    let (_world, app) = World::running(&routes(&Backend::new()), flags);
    Session::open(&Mcp::at(&app.url));
    until("there is room again", || Session::try_open(&Mcp::at(&app.url)).is_ok());
}

#[test]
fn the_heaviest_requests_leave_the_process_alive_and_others_served() {
    let (backend, gate) = Backend::held();
    let (world, app) = confined(&routes(&backend), KEYS);
    let arguments = json!({"list": vec![0; 249_900], "text": "x".repeat(3_600_000)});
    // A progress token sends a call through rmcp.
    let requests = [json!({}), json!({"progressToken": 1})].map(|meta| {
        call(&client(&app, "greedy"), json!({"name": "slow", "arguments": arguments, "_meta": meta}))
    });
    let calls: Vec<_> = requests.iter().cycle().take(24).map(|request| send(&app, request)).collect();
    says(answer(calls.last().unwrap()), "camel.server.max-body-memory");
    others_are_served(&world, &app);
    let large = json!({"text": "x".repeat(1 << 20)});
    assert_eq!(client(&app, "modest").call("quick", large)["isError"], false);
    gate.open();
    assert!(calls[..23].iter().any(|stream| is_done(&answer(stream))));
}

#[test]
fn too_many_values_are_refused_by_name_on_every_way_in() {
    let limit = "--prop camel.ai.max-json-values=100 --prop camel.server.mcp-discovery=true";
    let (world, app) = World::running(&routes(&Backend::new()), &format!("{KEYS} {limit}"));
    let mcp = client(&app, "modest");
    let many = json!({"list": vec![0; 100]});
    let params = json!({"name": "quick", "arguments": many});
    let is_refused = |reply: Value, id: Value, limit: &str| {
        says(reply["error"]["message"].clone(), limit);
        assert_eq!(reply["id"], id);
    };
    let wrapped = json!({"name": "call_tool", "arguments": {"name": "quick", "arguments": many.to_string()}});
    for params in [&params, &wrapped] {
        is_refused(
            mcp.try_request("tools/call", params.clone()).unwrap(),
            json!(1),
            "camel.ai.max-json-values",
        );
    }
    let in_session =
        Session::open(&mcp).post(json!({"method": "tools/call", "params": params, "id": "la\"}st"}));
    assert_eq!(in_session.status(), 413);
    is_refused(messages(&in_session.text().unwrap()).remove(0), json!("la\"}st"), "camel.ai.max-json-values");
    let console = http().post(format!("{}/q/dev/command", app.url)).bearer_auth("desk").json(&many);
    says(console.send().unwrap().text().unwrap(), "camel.ai.max-json-values");

    let flags = format!("{limit} --prop camel.server.max-body-size=100000");
    let mut stdio = StdioClient::start(&world, &flags);
    stdio.initialize(&json!({}));
    let long = json!({"name": "quick", "arguments": {"text": "\\\"{".repeat(100_000)}});
    for (params, limit) in [(params, "camel.ai.max-json-values"), (long, "camel.server.max-body-size")] {
        stdio.send(json!({"method": "tools/call", "params": params, "id": 7}));
        is_refused(stdio.receive(), json!(7), limit);
    }
    stdio.send(json!({"id": 8, "method": "tools/call", "params": {"name": "quick"}}));
    assert_eq!(stdio.receive()["result"]["isError"], false);
}

#[test]
fn large_results_take_turns_at_the_memory() {
    let rows = Value::from(vec![json!({"a": 1}); 60_000]);
    let backend = Backend::answering(move |_, _| crate::harness::Reply::json(&rows));
    let fetch = tool("fetch", "readOnlyHint: true, timeout: 0", &format!("to: '{}'", backend.url));
    let (_world, app) = confined(&fetch, "--mcp");
    let fetch = || {
        Mcp::at(&app.url)
            .prepare("tools/call", json!({"name": "fetch"}))
            .send()
            .unwrap()
            .text()
            .unwrap()
            .len()
    };
    std::thread::scope(|scope| {
        let calls: Vec<_> = (0..40).map(|_| scope.spawn(fetch)).collect();
        calls.into_iter().for_each(|call| assert!(call.join().unwrap() > 480_000));
    });
}
