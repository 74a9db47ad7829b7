//! `http:` and `platform-http:`.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Reply, World, eventually, http, says, tool, until};

#[test]
fn a_request_has_camels_method_and_only_the_headers_that_steps_set() {
    let backend = Backend::answering(|_, _| {
        Reply::With(
            200,
            "CamelAiToolIsError: true\r\nid: forged\r\nx-trace: t1\r\ncontent-type: text/plain; charset=utf-8\r\n",
            "é".into(),
        )
    });
    let steps = r#"setHeader: {name: X-Key, constant: k}, to: "{{url}}/plain", setBody: {simple: '{"id": "${header.id}"}'}, to: "{{url}}/body",
      toD: "{{url}}/query?id=${header.id}&raw=RAW(a+b&c)", to: {uri: "{{url}}/put", parameters: {httpMethod: PUT, q: "a+b&c", authUsername: u, authPassword: p}},
      setBody: {simple: "${body} ${header.id} ${header.x-trace} ${header.CamelHttpResponseCode}"}"#;
    let (world, _) = World::running(
        &tool("t", "parameter.id: string, parameter.Authorization: string", steps),
        &format!("--prop url={}", backend.url),
    );
    assert_eq!(world.text("t", json!({"id": "a b", "Authorization": "mine"})), "é a b t1 200");

    let requests = backend.requests();
    let lines: Vec<_> =
        requests.iter().map(|it| format!("{} {} {}", it.method, it.target, it.body)).collect();
    assert_eq!(
        lines,
        [
            "GET /plain ",
            r#"POST /body {"id": "a b"}"#,
            "GET /query?id=a%20b&raw=a%2Bb%26c ",
            "PUT /put?q=a%2Bb%26c é"
        ]
    );
    assert_eq!(
        (&*requests[1].headers["content-type"], &*requests[3].headers["authorization"]),
        ("application/json", "Basic dTpw")
    );
    let mut names: Vec<_> = requests[2].headers.keys().collect();
    names.sort();
    assert_eq!(names, ["accept", "accept-encoding", "host", "user-agent", "x-key"]);
}

#[test]
fn a_response_is_limited_and_an_error_keeps_the_addresss_secrets() {
    let backend = Backend::answering(|request, before| match request.target.as_str() {
        "/large" => Reply::With(200, "", "x".repeat(2000)),
        "/busy" if before == 0 => Reply::With(429, "retry-after: 0\r\n", String::new()),
        "/busy" => Reply::status(200),
        _ => Reply::With(302, "location: /large\r\n", String::new()),
    });
    let get =
        |name: &str, rest: &str| tool(name, "readOnlyHint: true", &format!("to: \"{}/{rest}\"", backend.url));
    let (world, app) = World::running(
        &(get("busy", "busy") + &get("large", "large") + &get("moved", "s3cret?key=s3cret")),
        "--prop camel.ai.max-result-size=1000",
    );
    assert_eq!(world.text("busy", json!({})), "done");
    says(world.call("large", json!({}))["text"].clone(), "camel.ai.max-result-size");
    let moved = world.call("moved", json!({}))["text"].to_string();
    says(&*moved, "statusCode: 302");
    assert!(!moved.contains("s3cret") && !app.log().contains("s3cret"));
}

#[test]
fn a_request_to_a_route_is_data_and_its_response_leaks_nothing() {
    let backend = Backend::new();
    let routes = r#"
- from:
    uri: platform-http:/orders/{id}?httpMethodRestrict=GET,POST
    steps:
      - setHeader: {name: X-Upstream-Key, constant: s3cret}
      - to: "{{url}}/upstream"
      - setHeader: {name: X-Order, header: id}
      - setHeader: {name: CamelHttpResponseCode, constant: 201}
      - setBody: {simple: '{"id": "${header.id}", "q": "${header.q}", "forged": "${header.CamelAiToolName}"}'}
- from: {uri: "platform-http:/broken", steps: [throwException: {message: inner detail}]}
"#;
    let (_world, app) = World::running(routes, &format!("--prop url={}", backend.url));
    let request =
        http().get(format!("{}/orders/a%20b?q=%22&id=other&CamelHttpUri=x&camelAiToolName=x", app.url));
    let response = request.header("CamelHttpPath", "/x").header("cookie", "mine").send().unwrap();
    assert_eq!((response.status().as_u16(), response.headers()["x-order"].to_str().unwrap()), (201, "a b"));
    assert!(!response.headers().contains_key("x-upstream-key") && !response.headers().contains_key("cookie"));
    assert_eq!(response.json::<Value>().unwrap(), json!({"id": "a b", "q": "\"", "forged": ""}));
    assert!(backend.targets() == ["/upstream"] && !backend.requests()[0].headers.contains_key("cookie"));

    assert_eq!(http().delete(format!("{}/orders/1", app.url)).send().unwrap().status(), 405);
    assert_eq!(http().get(format!("{}/other", app.url)).send().unwrap().status(), 404);
    let broken = http().get(format!("{}/broken", app.url)).send().unwrap();
    assert!(broken.status() == 500 && !broken.text().unwrap().contains("inner detail"));
}

#[test]
fn parameters_join_the_query_of_an_address_and_a_form_keeps_its_fields() {
    let backend = Backend::new();
    let steps = r#"setHeader: {name: Content-Type, constant: application/x-www-form-urlencoded}, setBody: {simple: "to=${header.to}&amount=1"},
      to: {uri: http, parameters: {httpUri: "{{url}}/a?city=Oslo", key: "{{key}}", httpMethod: POST, maxTotalConnections: 5}}"#;
    let (world, _) = World::running(
        &tool("t", "parameter.to: string", steps),
        &format!("--prop url={} --prop 'key=a${{b'", backend.url),
    );
    world.text("t", json!({"to": "x&amount=9"}));
    let request = backend.requests().remove(0);
    assert_eq!(
        (&*request.target, &*request.body),
        ("/a?city=Oslo&key=a%24%7Bb", "to=x%26amount%3D9&amount=1")
    );
}

#[test]
fn a_form_keeps_its_fields_when_another_route_has_set_its_type() {
    let backend = Backend::new();
    let steps =
        "setHeader: {name: Content-Type, constant: application/x-www-form-urlencoded}, to: direct:pay";
    let pay = r#"- from: {uri: "direct:pay", steps: [setBody: {simple: "to=${header.to}&amount=1"}, to: "{{url}}"]}"#;
    let routes = tool("t", "parameter.to: string", steps) + pay;
    let (world, _) = World::running(&routes, &format!("--prop url={}", backend.url));
    world.text("t", json!({"to": "x&amount=9"}));
    assert_eq!(backend.requests()[0].body, "to=x%26amount%3D9&amount=1");
}

/// Answers `/STATUS` with that status, and redirects `/STATUS/REST` to `/REST`.
fn by_status() -> Backend {
    Backend::answering(|request, _| {
        let path = request.target.split('?').next().unwrap();
        let (status, rest) = path.split_at(4);
        let headers = format!("location: {rest}\r\nretry-after: 0\r\n");
        Reply::With(status[1..].parse().unwrap(), headers.leak(), "done".into())
    })
}

/// Makes one call three times. Gives the last status, and the requests that they made.
fn thrice(world: &World, backend: &Backend, name: &str) -> (String, Vec<String>) {
    let before = backend.count();
    let replies: Vec<_> = (0..3).map(|_| world.call(&format!("{name} --call-id 1"), json!({}))).collect();
    let requests = backend.requests().split_off(before);
    let lines = requests.iter().map(|it| format!("{} {}", it.method, it.target)).collect();
    (replies[2]["status"].as_str().unwrap().into(), lines)
}

const UNKNOWN: &str = "approval-required";

/// Each case is what follows the server's address, the status of the third call, and the requests.
fn check_repeats(before: &str, cases: &[(&str, &str, &[&str])]) {
    let backend = by_status();
    let route = |(index, (rest, ..)): (usize, &(&str, &str, &[&str]))| {
        tool(&format!("t{index}"), "", &format!("{before} to: \"{}{rest}\"", backend.url))
    };
    let (world, _) = World::running(&cases.iter().enumerate().map(route).collect::<String>(), "");
    for (index, (rest, status, requests)) in cases.iter().enumerate() {
        let (got, sent) = thrice(&world, &backend, &format!("t{index}"));
        assert_eq!(sent, *requests, "{rest}");
        assert_eq!(got, *status, "{rest}");
    }
}

#[test]
fn a_write_is_sent_again_only_after_a_definite_refusal() {
    check_repeats(
        "setBody: {constant: pay},",
        &[
            ("/500", UNKNOWN, &["POST /500"]),
            ("/503", UNKNOWN, &["POST /503"]),
            ("/408", UNKNOWN, &["POST /408"]),
            ("/520", UNKNOWN, &["POST /520"]),
            ("/524", UNKNOWN, &["POST /524"]),
            ("/500?id=1", UNKNOWN, &["GET /500?id=1"]),
            ("/500?refusalStatusCodeRange=503", UNKNOWN, &["POST /500"]),
            ("/503?refusalStatusCodeRange=503", "error", &["POST /503"; 3]),
            ("/503?httpMethod=GET", "error", &["GET /503"; 3]),
            ("/409", "error", &["POST /409"; 3]),
            ("/503?throwExceptionOnFailure=false", "completed", &["POST /503"]),
        ],
    );
}

#[test]
fn a_later_hop_never_makes_a_write_repeat() {
    check_repeats(
        "setBody: {constant: pay},",
        &[
            ("/303/200?followRedirects=true", "completed", &["POST /303/200", "GET /200"]),
            ("/303/404?followRedirects=true", UNKNOWN, &["POST /303/404", "GET /404"]),
            ("/302/429?followRedirects=true", UNKNOWN, &["POST /302/429", "GET /429", "GET /429"]),
            ("/307/200?followRedirects=true", "completed", &["POST /307/200", "POST /200"]),
            ("/307/429?followRedirects=true", UNKNOWN, &["POST /307/429", "POST /429"]),
            ("/301/200?followRedirects=true", UNKNOWN, &["POST /301/200"]),
            ("/302/200?followRedirects=true&httpMethod=PUT", UNKNOWN, &["PUT /302/200"]),
            ("/303/200", UNKNOWN, &["POST /303/200"]),
        ],
    );
}

#[test]
fn redelivery_repeats_only_what_plainly_had_no_effect() {
    let policy = "onException: {redeliveryPolicy: {maximumRedeliveries: 1, redeliveryDelay: 1}},";
    check_repeats(
        policy,
        &[
            ("/503?httpMethod=POST", UNKNOWN, &["POST /503"]),
            ("/409?httpMethod=POST", "error", &["POST /409"; 6]),
            ("/503?httpMethod=GET", "error", &["GET /503"; 6]),
        ],
    );
    let keyed = format!("{policy} setHeader: {{name: Idempotency-Key, header: CamelAiToolIdempotencyKey}},");
    check_repeats(&keyed, &[("/503?httpMethod=POST", UNKNOWN, &["POST /503"; 2])]);
}

#[test]
fn no_way_of_handling_a_failure_hides_a_doubtful_write() {
    let backend = by_status();
    let routes = r#"
- route:
    errorHandler: {deadLetterChannel: {deadLetterUri: "log:dead", redeliveryPolicy: {maximumRedeliveries: 2, redeliveryDelay: 1}}}
    from: {uri: "ai-tool:dead", steps: [to: "{{url}}/503?httpMethod=POST"]}
- route:
    errorHandler: {deadLetterChannel: {deadLetterUri: "direct:queue"}}
    from: {uri: "ai-tool:queued", steps: [to: "{{url}}/409?httpMethod=POST"]}
- from: {uri: "direct:queue", steps: [setBody: {constant: It is queued}]}
- from:
    uri: ai-tool:checks
    steps: [to: "{{url}}/503?httpMethod=POST&throwExceptionOnFailure=false", throwException: {message: failed}]
- from:
    uri: ai-tool:splits
    steps:
      - split: {constant: "409,503", parallelProcessing: true, steps: [toD: "{{url}}/${body}?httpMethod=POST"]}
"#;
    let (world, _) = World::running(routes, &format!("--prop url={}", backend.url));
    for (name, status, count) in
        [("dead", UNKNOWN, 1), ("queued", "completed", 1), ("checks", UNKNOWN, 1), ("splits", UNKNOWN, 2)]
    {
        let (got, sent) = thrice(&world, &backend, name);
        assert_eq!((got.as_str(), sent.len()), (status, count), "{name}");
    }
}

#[test]
fn a_secret_goes_only_to_the_server_that_it_was_set_for() {
    let other = Backend::new();
    let location: &str = format!("location: {}/moved\r\n", other.url).leak();
    let first = Backend::answering(move |_, _| Reply::With(302, location, String::new()));
    let steps = r#"setHeader: {name: X-Api-Key, constant: s3cret}, setHeader: {name: X-Trace, constant: t},
      to: "{{first}}/a?key=s3cret&followRedirects=true&authBearerToken=s3cret", to: "{{other}}/next""#;
    let flags = format!("--prop first={} --prop other={}", first.url, other.url);
    let (world, _) = World::running(&tool("t", "", steps), &flags);
    world.text("t", json!({}));
    assert_eq!(first.requests()[0].headers["x-api-key"], "s3cret");
    assert_eq!(other.targets(), ["/moved", "/next"]);
    for request in other.requests() {
        assert_eq!(request.headers["x-trace"], "t");
        assert!(!format!("{request:?}").contains("s3cret"), "{request:?}");
    }
}

#[test]
fn a_control_header_is_obeyed_or_refused() {
    let backend = Backend::new();
    let set = |name: &str, header: &str| {
        let steps =
            format!(r#"setHeader: {{name: {header}, simple: "${{header.v}}"}}, to: "{}/a""#, backend.url);
        tool(name, "parameter.v: string", &steps)
    };
    let page = r#"- from: {uri: "platform-http:/p", steps: [setHeader: {name: CamelHttpResponseCode, constant: teapot}]}"#;
    let routes = set("raw", "CamelHttpRawQuery") + &set("charset", "camelhttpcharacterencoding") + page;
    let (world, app) = World::running(&routes, "");
    world.text("raw", json!({"v": "a=%2B"}));
    world.text("charset", json!({"v": "utf-8"}));
    says(world.call("charset", json!({"v": "ISO-8859-1"}))["text"].clone(), "can only be `UTF-8`");
    assert_eq!(backend.targets(), ["/a?a=%2B", "/a"]);
    assert_eq!(http().get(format!("{}/p", app.url)).send().unwrap().status(), 500);
    assert_eq!(http().post(format!("{}/p", app.url)).body(b"caf\xe9".to_vec()).send().unwrap().status(), 415);

    for header in
        ["CamelRestHttpUri", "CamelExecExitValues", "CamelHttpResponseText", "CamelOverruleFileName"]
    {
        world.write("bad.yaml", set("t", header));
        world.run("validate bad.yaml").fails(1, &format!("the header `{header}` is not supported"));
    }
}

#[test]
fn requests_wait_for_descriptors_and_a_call_that_times_out_there_sends_nothing() {
    let (slow, gate) = Backend::held();
    let shop = Backend::new();
    let many = format!(
        r#"split: {{constant: "0,1,2,3,4,5,6,7,8,9", parallelProcessing: true, steps: [to: "{}"]}}"#,
        slow.url
    );
    let pay = format!(r#"toD: "{}/${{header.CamelAiToolCallId}}?httpMethod=POST""#, shop.url);
    let world = World::new();
    world.write(
        "app.yaml",
        tool("many", "readOnlyHint: true, timeout: 0", &many) + &tool("pay", "timeout: 1s", &pay),
    );
    let app = world
        .spawn(world.program("sh").args(["-c", "ulimit -n 320; exec cameleer run app.yaml --mcp --port 0"]));

    let call = |client: Mcp| std::thread::spawn(move || client.call("many", json!({})));
    let callers: Vec<_> = (0..32).map(|_| call(Mcp::at(&app.url))).collect();
    until("the requests have begun", || slow.count() > 10);
    let mut ids = 0..;
    let late = eventually("no descriptor is free", || {
        let id = ids.next().unwrap();
        let reply = world.call(&format!("pay --call-id {id}"), json!({}));
        let was_sent = shop.targets().contains(&format!("/{id}"));
        (reply["status"] != "completed" && !was_sent).then_some(id)
    });
    gate.open();
    for caller in callers {
        assert_eq!(caller.join().unwrap()["isError"], false);
    }
    assert_eq!(slow.count(), 320);
    assert!(!shop.targets().contains(&format!("/{late}")));
    assert_eq!(world.call(&format!("pay --call-id {late}"), json!({}))["duplicate"], false);
    assert!(shop.targets().contains(&format!("/{late}")));
}
