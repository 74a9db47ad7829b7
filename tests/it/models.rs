//! What stands around a provider. The wire formats are tested with the vendors' packages, in `tests/clients`.

use serde_json::json;

use crate::harness::model::{Chat, ask, asking, calls, words};
use crate::harness::{Backend, Process, Reply, World, orders, says, until};

fn running(model: &Backend, options: &str, tools: &str) -> (World, Process) {
    World::running(
        &(asking(&format!("to: 'llm:chat-completion?model=qwen-max&baseUrl={}&{options}'", model.url))
            + tools),
        "",
    )
}

fn names(model: &Backend) -> Vec<serde_json::Value> {
    (0..model.count()).map(|nth| Chat::request(model, nth)["model"].take()).collect()
}

#[test]
fn retries_and_fallbacks_repeat_no_tool_call() {
    let (backend, model) = (
        Backend::new(),
        Backend::answering(|_, before| match before {
            0 => Reply::json(&calls(&[("a", "refund", r#"{"id": "A"}"#)])),
            1 => Reply::With(429, "retry-after: 0\r\n", String::new()),
            2 => Reply::HangUp,
            3 => Reply::status(503),
            _ => Reply::json(&words("ok")),
        }),
    );
    let (_world, app) = running(
        &model,
        "tags=*&retryDelay=1ms&fallbackModels=second",
        &orders(&backend, "approval: never, idempotency: false"),
    );
    assert_eq!(ask(&app, "", "hello").text, "ok");
    assert_eq!(names(&model), ["qwen-max", "qwen-max", "qwen-max", "qwen-max", "second"]);
    assert_eq!(backend.count(), 1);
}

#[test]
fn retry_after_overrules_the_delay() {
    let model = Backend::answering(|_, before| match before {
        0 => Reply::With(429, "retry-after: 0\r\n", String::new()),
        1 => Reply::With(429, "retry-after: 3600\r\n", String::new()),
        _ => Reply::json(&words("ok")),
    });
    let (_world, app) = running(&model, "retryDelay=1h&fallbackModels=second", "");
    assert_eq!(ask(&app, "", "hello").text, "ok");
    assert_eq!(names(&model), ["qwen-max", "qwen-max", "second"]);
}

#[test]
fn a_key_reaches_no_log_error_or_recording_and_a_recording_replays() {
    let model = Backend::answering(|request, before| match before {
        0 => Reply::With(
            401,
            "",
            json!({"error": {"message": format!("wrong: {}", request.headers["authorization"])}}).to_string(),
        ),
        _ => Reply::json(&words("recorded")),
    });
    let (world, app) = running(&model, "apiKey=sk-secret&record=file:said.jsonl", "");
    let refused = ask(&app, "", "hello");
    assert_eq!((refused.status, model.count(), ask(&app, "", "hello").status), (500, 1, 200));
    says(app.log(), "status 401: wrong: Bearer ***");
    assert!(![refused.text, app.log(), world.read("said.jsonl")].concat().contains("sk-secret"));

    let (_world, app) = running(&model, &format!("replay=file:{}", world.path("said.jsonl").display()), "");
    assert_eq!((ask(&app, "", "hello").text.as_str(), model.count()), ("recorded", 2));
}

#[test]
fn the_cache_answers_equal_requests_and_coalescing_only_simultaneous_ones() {
    let model = Backend::answering(|_, before| Reply::json(&words(&before.to_string())));
    let (_world, app) = running(&model, "responseCache=exact", "");
    assert_eq!(["a", "b", "a"].map(|text| ask(&app, "", text).text), ["0", "1", "0"]);

    let (_, gate) = Backend::held();
    let waiting = gate.clone();
    let model = Backend::answering(move |_, before| {
        waiting.wait();
        Reply::json(&words(&before.to_string()))
    });
    let (_world, app) = running(&model, "coalesce=true", "");
    std::thread::scope(|scope| {
        let same = [(); 2].map(|()| scope.spawn(|| ask(&app, "", "same").text));
        until("the first is asked", || model.count() == 1);
        crate::harness::pause(std::time::Duration::from_millis(300));
        gate.open();
        assert_eq!(same.map(|asker| asker.join().unwrap()), ["0", "0"]);
    });
    assert_eq!(ask(&app, "", "same").text, "1");
}

#[test]
fn a_wrong_endpoint_stops_the_start() {
    let world = World::new();
    for (step, words) in [
        ("agent: {model: 'openai:chat-completion'}", "needs a `model`"),
        ("agent: {model: 'log:a'}", "is not a model"),
        ("agent: {model: 'gemini:chat?model=m', maxTurn: 3}", "did you mean `maxTurns`?"),
        ("agent: {model: 'gemini:chat?model=m', memory: '#redis'}", "camel.ai.store"),
        ("to: 'llm:chat?model=m&provider=grok'", "groq"),
        ("to: 'anthropic:messages?model=m&replay=file:missing.jsonl'", "missing.jsonl"),
    ] {
        world.write("a.camel.yaml", asking(step));
        world.run("validate a.camel.yaml").fails(1, words);
    }
}

#[test]
fn a_stream_that_numbers_its_calls_from_one_makes_each_once() {
    let piece =
        |call| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}));
    let pieces = [
        json!({"index": 1, "id": "a", "function": {"name": "refund", "arguments": ""}}),
        json!({"index": 1, "function": {"arguments": r#"{"id": "A"}"#}}),
    ];
    let end = "data: {\"choices\": [{\"index\": 0, \"delta\": {}, \"finish_reason\": \"tool_calls\"}]}\n\ndata: [DONE]\n\n";
    let (backend, stream) = (Backend::new(), pieces.map(piece).concat() + end);
    let model = Backend::answering(move |_, _| {
        Reply::With(200, "content-type: text/event-stream\r\n", stream.clone())
    });
    let (_world, app) =
        running(&model, "tags=*&streaming=true&maxToolIterations=1", &orders(&backend, "approval: never"));
    ask(&app, "", "hello");
    assert_eq!(backend.targets(), ["/orders/A/refund"]);
}

#[test]
fn a_refusal_is_the_answer_and_filtered_silence_is_an_error() {
    let (mut refusal, mut silence) = (words(""), words(""));
    refusal["choices"][0]["message"]["refusal"] = "I will not.".into();
    silence["choices"][0]["finish_reason"] = "content_filter".into();
    let (_world, app) = running(&Chat::script([refusal, silence]), "", "");
    assert_eq!((ask(&app, "", "a").text.as_str(), ask(&app, "", "b").status), ("I will not.", 500));
}
