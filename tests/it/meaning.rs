//! Search by meaning, against an endpoint that knows two topics.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Process, Reply, World, tool, until};

fn vector(text: &Value) -> Value {
    let is_about =
        |words: [&str; 2]| f64::from(words.iter().any(|word| text.as_str().unwrap().contains(word)));
    json!([is_about(["refund", "money back"]), is_about(["forecast", "umbrella"]), 0.1])
}

/// It answers in Ollama's format at Ollama's path, and else in OpenAI's.
fn embedder() -> Backend {
    Backend::answering(|request, _| {
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let vectors = body["input"].as_array().unwrap().iter().map(vector);
        if request.target == "/api/embed" {
            return Reply::json(&json!({"embeddings": Vec::from_iter(vectors)}));
        }
        let data = vectors.enumerate().map(|(index, it)| json!({"index": index, "embedding": it}));
        Reply::json(&json!({"data": Vec::from_iter(data.rev())}))
    })
}

fn searching(endpoint: &str) -> (World, String) {
    let world = World::new();
    world.write("app.camel.yaml", ["refund", "forecast", "greet"].map(|name| tool(name, "", "")).concat());
    let discovery = "--mcp --prop camel.server.mcp-discovery=true";
    (world, format!("app.camel.yaml {discovery} --prop 'camel.ai.search.embeddings={endpoint}'"))
}

fn found(app: &Process, query: &str) -> Vec<Value> {
    let result = Mcp::at(&app.url).call("search_tools", json!({"query": query}));
    result["structuredContent"]["tools"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
}

#[test]
fn other_words_find_a_tool_and_its_vector_is_kept_for_its_model() {
    for kind in ["openai:embeddings?apiKey=k&", "ollama:embeddings?"] {
        let endpoint = embedder();
        let (world, flags) = searching(&format!("{kind}model=one&timeout=1m&baseUrl={}", endpoint.url));
        let start = |flags: &str, embedded: u8| {
            let app = world.start(flags);
            until("the tools have vectors", || {
                app.log().contains(&format!("and {embedded} of them were embedded"))
            });
            app
        };
        let app = start(&flags, 3);
        assert_eq!(found(&app, "I want my money back"), ["refund"]);
        assert_eq!(found(&app, "Do I need an umbrella?"), ["forecast"]);
        world.ok("tool disable refund");
        assert!(!found(&app, "I want my money back").contains(&"refund".into()));
        world.kill(&app);
        world.kill(&start(&flags, 0));
        start(&flags.replace("model=one", "model=two"), 3);
    }
}

#[test]
fn an_endpoint_that_hangs_holds_up_neither_the_start_nor_a_search() {
    let (endpoint, _never_opened) = Backend::held();
    let (world, flags) =
        searching(&format!("ollama:embeddings?model=m&timeout=50ms&baseUrl={}", endpoint.url));
    let app = world.start(&flags);
    assert_eq!(found(&app, "forecast"), ["forecast"]);
    assert!(found(&app, "umbrella").is_empty());
}
