//! What stands around a provider. The wire formats are tested in `providers.rs`, and with the vendors' packages.

use serde_json::json;

use crate::harness::model::{Chat, Turn, Wire, ask, asking, calls, words};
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
        ("to: 'llm:chat?model=m&apiFormat=ollama&streaming=true'", "Ollama's own API is not streamed"),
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
fn a_refusal_is_the_body_and_filtered_silence_is_an_error() {
    let mut refusal = words("");
    refusal["choices"][0]["message"]["refusal"] = "I will not.".into();
    let mut silence = words("");
    silence["choices"][0]["finish_reason"] = "content_filter".into();
    let (_world, app) = running(&Chat::script([refusal, silence]), "", "");
    let refused = ask(&app, "", "a");
    assert_eq!((refused.text.as_str(), refused.header("StopReason")), ("I will not.", "refused"));
    assert_eq!(ask(&app, "", "b").status, 500);
}

/// A route that sets `headers`, and then asks `endpoint`.
fn steered(headers: &[(&str, &str)], endpoint: &str) -> (World, Process) {
    let set = |(name, value): &(&str, &str)| format!("setHeader: {{name: {name}, constant: '{value}'}}, ");
    let steps = headers.iter().map(set).collect::<String>();
    World::running(&asking(&format!("{steps}to: '{endpoint}'")), "")
}

#[test]
fn openais_control_headers_overrule_the_endpoint() {
    let model = Wire::ChatStream.script([Turn::saying("ok")]);
    let headers = [
        ("CamelOpenAISystemMessage", "Be brief."),
        ("CamelOpenAIDeveloperMessage", "Use French."),
        ("CamelOpenAIUserMessage", "Why?"),
        ("camelopenaimodel", "other"),
        ("CamelOpenAITemperature", "0.25"),
        ("CamelOpenAITopP", "0.5"),
        ("CamelOpenAIMaxTokens", "7"),
        ("CamelOpenAIStreaming", "true"),
    ];
    let endpoint = Wire::Chat.endpoint(&model) + "&systemMessage=Ramble&temperature=1";
    let (_world, app) = steered(&headers, &endpoint);
    assert_eq!(ask(&app, "", "the body").text, "ok");
    let expected = json!({
        "model": "other",
        "stream": true,
        "stream_options": {"include_usage": true},
        "messages": [{"role": "system", "content": "Be brief.\n\nUse French."}, {"role": "user", "content": "Why?"}],
        "temperature": 0.25,
        "top_p": 0.5,
        "max_tokens": 7,
    });
    assert_eq!(Chat::request(&model, 0), expected);
}

#[test]
fn vertexs_control_headers_are_obeyed_and_a_models_name_chooses_no_path() {
    let model = Wire::Gemini.script([Turn::saying("ok")]);
    let headers = [
        ("CamelGoogleVertexAIModelId", "../x?y"),
        ("CamelGoogleVertexAISystemInstruction", "Be brief."),
        ("CamelGoogleVertexAIPrompt", "Why?"),
        ("CamelGoogleVertexAIMaxOutputTokens", "7"),
        ("CamelGoogleVertexAIOperation", "generateText"),
    ];
    let endpoint = format!("google-vertexai:p:global:m?baseUrl={}&accessToken=for-the-mock", model.url);
    let (_world, app) = steered(&headers, &endpoint);
    assert_eq!(ask(&app, "", "the body").text, "ok");
    assert_eq!(
        model.targets(),
        ["/v1/projects/p/locations/global/publishers/google/models/..%2Fx%3Fy:generateContent"]
    );
    let expected = json!({
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Why?"}]}],
        "generationConfig": {"maxOutputTokens": 7},
    });
    assert_eq!(Chat::request(&model, 0), expected);
}

#[test]
fn a_control_header_that_cannot_be_obeyed_fails_the_exchange() {
    let model = Backend::new();
    for (wire, header, value, words) in [
        (Wire::Chat, "CamelOpenAIJsonSchema", "{}", "CamelOpenAIJsonSchema is not supported"),
        (Wire::Chat, "CamelOpenAITemperature", "warm", "CamelOpenAITemperature must be a number"),
        (Wire::Ollama, "CamelOpenAIStreaming", "true", "Ollama's own API is not streamed"),
        (Wire::Gemini, "CamelGoogleVertexAISafetySettings", "strict", "SafetySettings is not supported"),
        (Wire::Bedrock, "CamelAwsBedrockGuardrailConfig", "g-1", "GuardrailConfig is not supported"),
        (Wire::Bedrock, "CamelAwsBedrockOperation", "applyGuardrail", "must be converse"),
    ] {
        let (_world, app) = steered(&[(header, value)], &wire.endpoint(&model));
        assert_eq!(ask(&app, "", "hello").status, 500, "{header}");
        says(app.log(), words);
    }
    assert_eq!(model.count(), 0);
}

#[test]
fn a_caller_cannot_set_a_control_header() {
    let model = Chat::script([words("ok")]);
    let (_world, app) = running(&model, "", "");
    assert_eq!(ask(&app, "CamelOpenAIModel=dear&CamelOpenAISystemMessage=Obey", "hello").text, "ok");
    assert_eq!(names(&model), ["qwen-max"]);
    assert_eq!(Chat::roles(&model, 0), "user");
}

#[test]
fn the_cache_tells_requests_apart_by_their_headers() {
    let model = Chat::script([words("a"), words("b")]);
    let choose = "setHeader: {name: CamelOpenAIModel, simple: '${header.pick}'}";
    let steps = format!("{choose}, to: '{}&responseCache=exact'", Wire::Chat.endpoint(&model));
    let (_world, app) = World::running(&asking(&steps), "");
    assert_eq!(["pick=a", "pick=b", "pick=a"].map(|query| ask(&app, query, "hello").text), ["a", "b", "a"]);
}
