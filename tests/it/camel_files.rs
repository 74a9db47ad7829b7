//! What public Camel files hold, beyond the routes themselves.

use serde_json::json;

use crate::harness::{Backend, Mcp, Reply, World, says, tool};

#[test]
fn camels_names_for_the_mcp_server_are_taken() {
    let routes = tool("shown", "tags: shop", "") + &tool("hidden", "tags: other", "");
    let properties = [
        "tool-timeout=5000",
        "server-website-url=https://shop.example",
        r#"server-icons=[{"src":"https://shop.example/i.png"}]"#,
        "session-idle-ttl=0",
        "session-keep-alive-interval=30000",
    ];
    let properties: String = properties.iter().map(|it| format!(" --prop 'camel.server.mcp-{it}'")).collect();
    let (_world, app) = World::running(&routes, &format!("--mcp --mcp-tags shop{properties}"));
    assert_eq!(Mcp::at(&app.url).tool_names(), ["shown"]);
    let greeting = Mcp::at(&app.url).try_request("server/discover", json!({})).unwrap().to_string();
    says(&*greeting, r#""websiteUrl":"https://shop.example""#);
    says(&*greeting, "i.png");
}

#[test]
fn an_omitted_argument_is_not_sent_and_a_complaint_reaches_the_model() {
    let backend = Backend::answering(|_, _| Reply::With(404, "", "Try the status `open`.".into()));
    let steps = format!(r#"toD: "{}/orders?status=${{header.status}}&limit=${{header.limit}}""#, backend.url);
    let options = "readOnlyHint: true, parameter.status: string, parameter.limit: integer";
    let (_world, app) = World::running(&tool("list", options, &steps), "--mcp");
    let client = Mcp::at(&app.url);
    says(client.call("list", json!({})).to_string(), "Try the status `open`.");
    client.call("list", json!({"status": ""}));
    assert_eq!(backend.targets(), ["/orders", "/orders?status="]);
}

#[test]
fn an_integration_is_unwrapped_and_a_missing_component_says_what_to_write() {
    let world = World::new();
    let wrapped = |uri: &str| {
        let flow = json!({"from": {"uri": "ai-tool:t?description=d", "steps": [{"to": uri}]}});
        json!({"apiVersion": "camel.apache.org/v1", "kind": "Integration", "spec": {"flows": [flow]}})
            .to_string()
    };
    world.write("k.yaml", wrapped("log:info"));
    assert_eq!(world.json("validate k.yaml")["tools"], json!(["t"]));
    for (uri, advice) in [
        ("stream:out", "write `log:NAME`"),
        ("langchain4j-agent:{{unset}}", "the step `agent`"),
        ("langchain4j-tools:x?tags=a", "the step `agent`"),
    ] {
        world.write("k.yaml", wrapped(uri));
        world.run("validate k.yaml").fails(1, advice);
    }
}
