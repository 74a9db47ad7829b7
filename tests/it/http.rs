//! `http:` and `platform-http:`.

use serde_json::json;

use crate::harness::{Backend, Reply, World, http, says, tool};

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
    assert_eq!(response.json::<serde_json::Value>().unwrap(), json!({"id": "a b", "q": "\"", "forged": ""}));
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
