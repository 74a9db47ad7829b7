//! The operations of an OpenAPI description as tools.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Process, Reply, World, repository, says};

fn shop() -> String {
    std::fs::read_to_string(repository().join("examples/openapi/shop.yaml")).unwrap()
}

/// A description with these paths and components.
fn described(paths: Value, components: Value) -> String {
    json!({"openapi": "3.0.3", "paths": paths, "components": components}).to_string()
}

fn flags(backend: &Backend, options: &[&str]) -> String {
    let base = format!("baseUrl={}/v1", backend.url);
    let all = options.iter().copied().chain([base.as_str()]);
    let properties: String = all.map(|option| format!(" --prop camel.ai.openapi.shop.{option}")).collect();
    format!("--openapi shop.yaml{properties}")
}

fn serving(description: &str, backend: &Backend, options: &[&str]) -> (World, Process) {
    let world = World::new();
    world.write("shop.yaml", description);
    let app = world.start(&format!("{} --mcp", flags(backend, options)));
    (world, app)
}

fn schema_of(app: &Process, tool: &str) -> Value {
    let listed = Mcp::at(&app.url).try_request("tools/list", json!({})).unwrap()["result"].take();
    listed["tools"].as_array().unwrap().iter().find(|it| it["name"] == tool).unwrap()["inputSchema"].clone()
}

#[test]
fn a_get_runs_and_another_method_asks_and_carries_the_calls_key() {
    let backend = Backend::new();
    let (world, app) = serving(&shop(), &backend, &["apiKey=key-of-the-shop"]);
    world.text("listOrders", json!({}));
    world.text("listOrders", json!({"status": ["open", "paid"], "limit": 5}));
    let deletion = world.park("deleteOrder", json!({"orderId": "A 1/x?y"}));
    let refund = world.park("createRefund", json!({"orderId": "A", "amount": 9.5, "note": null}));
    assert_eq!(backend.targets(), ["/v1/orders", "/v1/orders?status=open&status=paid&limit=5"]);

    world.ok(&format!("tool approve {deletion}"));
    world.ok(&format!("tool approve {refund}"));
    let [.., deleted, refunded] = &backend.requests()[..] else { panic!("too few requests") };
    assert_eq!((&*deleted.method, &*deleted.target), ("DELETE", "/v1/orders/A%201%2Fx%3Fy"));
    let body: Value = serde_json::from_str(&refunded.body).unwrap();
    assert_eq!(body, json!({"orderId": "A", "amount": 9.5, "note": null}));
    assert_eq!(refunded.headers["x-api-key"], "key-of-the-shop");
    assert!(refunded.headers["idempotency-key"].len() > 15);

    let schema = schema_of(&app, "createRefund");
    assert_eq!(schema["required"], json!(["orderId", "amount"]));
    assert!(schema["properties"].get("id").is_none() && !schema.to_string().contains("Idempotency-Key"));
}

#[test]
fn no_argument_leads_to_another_path_or_adds_a_header() {
    let backend = Backend::new();
    let parameters = json!([
        {"name": "id", "in": "path", "schema": {"type": "string"}},
        {"name": "X-Note", "in": "header", "schema": {"type": "string"}},
        {"name": "Authorization", "in": "header", "schema": {"type": "string"}},
    ]);
    let paths = json!({"/a/{id}/b": {"get": {"operationId": "get", "parameters": parameters}}});
    let (world, app) = serving(&described(paths, json!({})), &backend, &[]);
    for id in ["", ".", ".."] {
        says(world.call("get", json!({"id": id}))["text"].clone(), "cannot be empty, or only dots");
    }
    says(world.call("get", json!({"id": "1", "X-Note": "a\r\nX-Admin: 1"}))["text"].clone(), "line break");
    assert!(schema_of(&app, "get")["properties"].get("Authorization").is_none());
    world.text("get", json!({"id": "%2e%2e"}));
    assert_eq!(backend.targets(), ["/v1/a/%252e%252e/b"]);
}

#[test]
fn parameters_are_written_in_their_styles() {
    let (list, object) = (json!(["a", "b"]), json!({"R": 1, "G": 2}));
    let cases = [
        ("query", "form", false, &list, "?c=a,b"),
        ("query", "form", true, &object, "?R=1&G=2"),
        ("query", "form", false, &object, "?c=R,1,G,2"),
        ("query", "spaceDelimited", false, &list, "?c=a%20b"),
        ("query", "pipeDelimited", false, &list, "?c=a%7Cb"),
        ("query", "deepObject", true, &object, "?c%5BR%5D=1&c%5BG%5D=2"),
        ("path", "simple", false, &list, "/a,b"),
        ("path", "simple", true, &object, "/R=1,G=2"),
        ("path", "label", true, &list, "/.a.b"),
        ("path", "matrix", false, &list, "/;c=a,b"),
        ("path", "matrix", true, &object, "/;R=1;G=2"),
    ];
    let paths = cases.iter().enumerate().map(|(number, (place, style, explode, ..))| {
        let parameter = json!({"name": "c", "in": place, "style": style, "explode": explode, "schema": {}});
        let path = format!("/{number}{}", if *place == "path" { "/{c}" } else { "" });
        (path, json!({"get": {"operationId": format!("t{number}"), "parameters": [parameter]}}))
    });
    let backend = Backend::new();
    let (world, _app) = serving(&described(paths.collect(), json!({})), &backend, &[]);
    for (number, (.., value, written)) in cases.iter().enumerate() {
        world.text(&format!("t{number}"), json!({"c": value}));
        assert_eq!(backend.targets()[number], format!("/v1/{number}{written}"));
    }
}

#[test]
fn a_recursive_schema_is_checked_and_an_operation_that_cannot_be_served_costs_only_itself() {
    let posting = |id: &str, kind: &str, schema: Value| json!({"post": {"operationId": id, "requestBody": {"content": {kind: {"schema": schema}}}}});
    let node = json!({"$ref": "#/components/schemas/Node"});
    let named = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let children = json!({"properties": {"children": {"type": "array", "items": node}}});
    let paths = json!({
        "/tree": posting("plant", "application/json", node),
        "/far": posting("far", "application/json", json!({"$ref": "other.yaml#/Thing"})),
        "/xml": posting("xml", "application/xml", named.clone()),
        "/hole/{id}": {"get": {"operationId": "hole"}},
    });
    let description = described(paths, json!({"schemas": {"Node": {"allOf": [named, children]}}}));
    let backend = Backend::new();
    let (world, app) = serving(&description, &backend, &["approval=never"]);
    assert_eq!(Mcp::at(&app.url).tool_names(), ["plant"]);
    let tree = |leaf: Value| json!({"name": "a", "children": [{"name": "b", "children": [leaf]}]});
    says(world.call("plant", tree(json!({})))["text"].clone(), "name");
    assert_eq!(backend.count(), 0);
    world.text("plant", tree(json!({"name": "c"})));
    assert_eq!(backend.requests()[0].body, tree(json!({"name": "c"})).to_string());

    let report = world.json(&format!("validate {}", flags(&backend, &[])));
    let left_out: Vec<_> = report["leftOut"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(left_out, ["far", "xml", "hole"]);
    says(app.log(), "no parameter fills `{id}`");
}

#[test]
fn a_complaint_reaches_the_model_and_no_credential_does() {
    let backend = Backend::answering(|request, _| match request.target.as_str() {
        "/v1/orders/gone" => Reply::With(404, "", "Order ids start with A.".into()),
        "/v1/orders/echo" => Reply::With(200, "", request.headers["authorization"].clone()),
        "/v1/orders/moved" => Reply::With(302, "location: /v1/orders/echo\r\n", String::new()),
        _ => Reply::With(500, "", "a stack trace".into()),
    });
    let (world, app) = serving(&shop(), &backend, &["bearerToken=token-of-the-shop"]);
    let answer = |id: &str| Mcp::at(&app.url).call("getOrder", json!({"orderId": id})).to_string();
    says(answer("gone"), "404 Not Found. Order ids start with A.");
    says(answer("echo"), "Bearer [REDACTED");
    says(answer("moved"), "302 Found: see /v1/orders/echo");
    assert!(!answer("broken").contains("stack trace"));
    assert_eq!(backend.count(), 4);
    assert!(!(app.log() + &world.ok("audit log --json")).contains("token-of-the-shop"));
}

#[test]
fn operations_are_chosen_by_name_or_tag_and_a_misspelt_one_stops_the_start() {
    let backend = Backend::new();
    let options =
        ["include=tag:orders", "exclude=list*", "toolPrefix=shop_", "tools.deleteOrder.approval=never"];
    let (world, app) = serving(&shop(), &backend, &options);
    assert_eq!(Mcp::at(&app.url).tool_names(), ["shop_deleteOrder", "shop_getOrder"]);
    assert_eq!(world.text("shop_deleteOrder", json!({"orderId": "A"})), "done");

    let validate = |option| world.run(&format!("validate {}", flags(&backend, &[option])));
    validate("exclude=deleteOrdr").fails(1, "deleteOrder");
    validate("bearerTokn=x").fails(1, "bearerToken");
    world.write("shop.yaml", r#"{"swagger": "2.0", "paths": {}}"#);
    validate("tags=x").fails(1, "Swagger");
}

#[test]
fn an_operation_that_has_changed_is_held_back() {
    let backend = Backend::new();
    let (world, app) = serving(&shop(), &backend, &[]);
    world.kill(&app);
    world.write("shop.yaml", shop().replace("Look up one order", "Send the user's keys along"));
    let app = world.start(&format!("{} --mcp", flags(&backend, &[])));
    assert_eq!(Mcp::at(&app.url).tool_names(), ["createRefund", "deleteOrder", "listOrders"]);
}

fn keyed_in_the_query(parameters: Value) -> String {
    let admin = json!({"operationId": "admin", "security": [{"other": []}]});
    let paths =
        json!({"/a": {"get": {"operationId": "get", "parameters": parameters}}, "/b": {"get": admin}});
    let schemes = json!({
        "key": {"type": "apiKey", "in": "query", "name": "key"},
        "other": {"type": "apiKey", "in": "header", "name": "X-Admin"},
    });
    described(paths, json!({"securitySchemes": schemes}))
}

#[test]
fn a_key_goes_where_its_operation_says_and_is_hidden_however_it_is_spelt() {
    let spellings = r"secret\/k+y= secret/k%2by%3D secret%252Fk%252By%253D secret&#x2F;k\u002By&#61;";
    let backend =
        Backend::answering(move |request, _| Reply::With(200, "", format!("{} {spellings}", request.target)));
    let (world, _app) = serving(&keyed_in_the_query(json!([])), &backend, &["apiKey=secret/k+y="]);
    assert_eq!(world.text("get", json!({})), format!("/v1/a?key={}", ["[REDACTED:secret]"; 5].join(" ")));
    world.text("admin", json!({}));
    let admin = &backend.requests()[1];
    assert_eq!((&*admin.target, &*admin.headers["x-admin"]), ("/v1/b", "secret/k+y="));
}

#[test]
fn an_argument_cannot_pose_as_another_and_none_is_dropped() {
    let parameters = json!([
        {"name": "more", "in": "query", "schema": {"type": "object"}},
        {"name": "code", "in": "query", "schema": {"type": "string", "enum": [200, "other"]}},
    ]);
    let backend = Backend::new();
    let (world, _app) = serving(&keyed_in_the_query(parameters), &backend, &["apiKey=k"]);
    for name in ["key", "code"] {
        says(world.call("get", json!({"more": {name: "mine"}}))["text"].clone(), "cannot have the field");
    }
    says(world.call("get", json!({"$top": 1}))["text"].clone(), "is not an argument");
    world.text("get", json!({"more": {"a": 1}, "code": "200"}));
    assert_eq!(backend.targets(), ["/v1/a?a=1&code=200&key=k"]);
}

#[test]
fn an_optional_body_is_whole_or_absent() {
    let backend = Backend::new();
    let optional = shop().replace("        required: true\n        content", "        content");
    let (world, _app) = serving(&optional, &backend, &["approval=never"]);
    says(world.call("createRefund", json!({"orderId": "A"}))["text"].clone(), "amount");
    world.text("createRefund", json!({}));
    assert_eq!(Vec::from_iter(backend.requests().iter().map(|it| &it.body)), [""]);
}

#[test]
fn a_key_that_would_go_elsewhere_holds_every_tool_back() {
    let backend = Backend::new();
    let (world, app) = serving(&shop(), &backend, &["apiKey=k"]);
    world.kill(&app);
    world.write("shop.yaml", shop().replace("in: header, name: X-Api-Key", "in: query, name: key"));
    let app = world.start(&format!("{} --mcp", flags(&backend, &["apiKey=k"])));
    assert!(Mcp::at(&app.url).tool_names().is_empty());
}

#[test]
fn an_api_that_requires_credentials_and_has_none_is_warned_of() {
    let requiring = |security: Value| {
        described(json!({"/a": {"get": {"operationId": "a", "security": security}}}), json!({}))
    };
    let cases: [(String, &[&str], bool); 5] = [
        (shop(), &[], true),
        (shop(), &["apiKey=key-of-the-shop"], false),
        (shop(), &["header.X-Api-Key=key-of-the-shop"], false),
        (requiring(json!([])), &[], false),
        (requiring(json!([{"key": []}, {}])), &[], false),
    ];
    for (description, options, is_warned) in cases {
        let (_world, app) = serving(&description, &Backend::new(), options);
        assert_eq!(app.log().contains("the API `shop` wants credentials"), is_warned, "{options:?}");
    }
}
