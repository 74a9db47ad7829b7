//! What each model provider is sent, and what is made of its answers.

use serde_json::{Value, json};

use crate::harness::model::{Chat, Turn, Wire, ask, asking, calls, stream, words};
use crate::harness::{Backend, Process, Reply, World, orders, says, tool};

const REFUND: &str = r#"{"id": "A"}"#;

/// An agent that remembers, and may call every tool.
fn agent(endpoint: &str, tools: &str) -> (World, Process) {
    let step = format!("agent: {{model: '{endpoint}', tools: '*', memory: memory}}");
    World::running(&(asking(&step) + tools), "")
}

fn refunding(endpoint: &str, backend: &Backend) -> (World, Process) {
    agent(endpoint, &orders(backend, "approval: never"))
}

fn stopped(word: &'static str, text: &'static str) -> Turn {
    Turn { text, stop: Some(word), ..Turn::calling("refund", REFUND) }
}

#[test]
fn numbers_keep_every_digit_in_each_format() {
    const NUMBERS: [&str; 3] = ["89014103211118510720", "1.000000000000000001", "0.00000001"];
    const ARGUMENTS: &str = r#"{"sim":89014103211118510720,"rate":1.000000000000000001,"fee":0.00000001}"#;
    let tools = tool(
        "charge",
        "parameter.sim: number, parameter.rate: number, parameter.fee: number, approval: never",
        "setBody: {simple: 'Charged ${header.sim} ${header.rate} ${header.fee}'}",
    );
    let charged = format!("Charged {}", NUMBERS.join(" "));
    for wire in Wire::ALL {
        let model = wire.script([Turn::calling("charge", ARGUMENTS), Turn::saying("a"), Turn::saying("b")]);
        let (world, app) = agent(&(wire.endpoint(&model) + "&record=file:said.jsonl"), &tools);
        assert_eq!(ask(&app, "case=1", "charge").text, "a", "{wire:?}");
        // This message reads the conversation back from the store.
        assert_eq!(ask(&app, "case=1", "thanks").text, "b", "{wire:?}");
        for request in &model.requests()[1..] {
            says(request.body.replace('\\', ""), ARGUMENTS);
            says(request.body.as_str(), &charged);
        }

        let again = Chat::script([]);
        let recording = world.path("said.jsonl");
        let replay = format!("&replay=file:{}&record=file:again.jsonl", recording.display());
        let (replayed, app) = agent(&(wire.endpoint(&again) + &replay), &tools);
        assert_eq!(ask(&app, "", "charge").text, "a", "{wire:?}");
        says(replayed.read("again.jsonl").replace('\\', ""), ARGUMENTS);
    }
}

#[test]
fn no_call_runs_from_a_turn_that_was_refused_or_outgrew_the_context() {
    let backend = Backend::new();
    for (wire, word, reason) in [
        (Wire::Anthropic, "refusal", "refused"),
        (Wire::Anthropic, "model_context_window_exceeded", "cut-off"),
        (Wire::Bedrock, "guardrail_intervened", "refused"),
        (Wire::Bedrock, "content_filtered", "refused"),
        (Wire::Bedrock, "model_context_window_exceeded", "cut-off"),
        (Wire::Chat, "content_filter", "refused"),
        (Wire::ChatStream, "content_filter", "refused"),
        (Wire::Responses, "content_filter", "refused"),
        (Wire::ResponsesStream, "content_filter", "refused"),
        (Wire::Gemini, "SAFETY", "refused"),
    ] {
        let model = wire.script([stopped(word, "Well"), stopped(word, ""), Turn::saying("ok")]);
        let (_world, app) = refunding(&wire.endpoint(&model), &backend);
        let answer = ask(&app, "case=1", "poison");
        assert_eq!((answer.text.as_str(), answer.header("StopReason")), ("Well", reason), "{wire:?} {word}");

        assert_eq!(ask(&app, "case=1", "poison").status, 500, "{wire:?} {word}");
        says(app.log(), &format!("stopped with `{word}`"));

        assert_eq!(ask(&app, "case=1", "hello").text, "ok");
        assert!(!model.requests()[2].body.contains("poison"), "{wire:?} would end so again");
    }
    assert_eq!(backend.count(), 0);
}

#[test]
fn an_answer_that_met_the_output_limit_is_cut_off() {
    for (wire, word) in [
        (Wire::Chat, "length"),
        (Wire::ChatStream, "length"),
        (Wire::Responses, "max_output_tokens"),
        (Wire::Ollama, "length"),
        (Wire::Anthropic, "max_tokens"),
        (Wire::Gemini, "MAX_TOKENS"),
        (Wire::Bedrock, "max_tokens"),
    ] {
        let model = wire.script([Turn { stop: Some(word), ..Turn::saying("It is") }]);
        let (_world, app) = agent(&wire.endpoint(&model), "");
        let answer = ask(&app, "", "hello");
        assert_eq!((answer.text.as_str(), answer.header("StopReason")), ("It is", "cut-off"), "{wire:?}");
    }
}

#[test]
fn a_malformed_turn_is_asked_for_again_and_runs_nothing() {
    let backend = Backend::new();
    for (wire, word) in [
        (Wire::Bedrock, "malformed_tool_use"),
        (Wire::Bedrock, "malformed_model_output"),
        (Wire::Anthropic, "a_word_of_next_year"),
        (Wire::Gemini, "MALFORMED_FUNCTION_CALL"),
        (Wire::Chat, "error"),
    ] {
        let model = wire.script([stopped(word, "Well"), Turn::saying("ok")]);
        let (_world, app) = refunding(&wire.endpoint(&model), &backend);
        let answer = ask(&app, "", "hello");
        assert_eq!((answer.text.as_str(), answer.header("Turns")), ("ok", "1"), "{wire:?} {word}");
    }
    assert_eq!(backend.count(), 0);
}

#[test]
fn a_failed_call_is_flagged_where_the_format_can() {
    for (wire, flag) in [
        (Wire::Anthropic, r#""is_error":true"#),
        (Wire::Bedrock, r#""status":"error""#),
        (Wire::Gemini, r#""response":{"error":"#),
    ] {
        let model = wire.script([
            Turn::calling("lookup", REFUND),
            Turn::calling("nothing", "{}"),
            Turn::saying("ok"),
        ]);
        let (_world, app) = refunding(&wire.endpoint(&model), &Backend::new());
        assert_eq!(ask(&app, "", "hello").text, "ok");
        let flags: Vec<_> = model.requests().iter().map(|it| it.body.matches(flag).count()).collect();
        assert_eq!(flags, [0, 0, 1], "{wire:?}");
    }
}

#[test]
fn a_bedrock_model_that_takes_no_status_is_told_in_words() {
    let model = Wire::Bedrock.script([Turn::calling("nothing", "{}"), Turn::saying("ok")]);
    let endpoint = Wire::Bedrock.endpoint(&model).replace("anthropic.claude", "meta.llama");
    let (_world, app) = refunding(&endpoint, &Backend::new());
    ask(&app, "", "hello");
    assert_eq!(
        Chat::request(&model, 1)["messages"][2]["content"][0]["toolResult"],
        json!({"toolUseId": "c", "content": [{"text": "Error: There is no tool named nothing."}]})
    );
}

#[test]
fn each_service_gets_the_fields_that_it_takes_and_no_others() {
    for (wire, endpoint, fields) in [
        (Wire::Chat, "openai:chat?model=gpt-5.6", "model stream messages max_completion_tokens"),
        (Wire::Chat, "azure-openai:chat?deploymentName=ours", "model stream messages max_completion_tokens"),
        (Wire::Chat, "llm:chat?provider=deepseek&model=m", "model stream messages max_tokens"),
        (Wire::Responses, "openai:responses?model=gpt-5.6", "model store stream input max_output_tokens"),
        (Wire::Gemini, "gemini:chat?model=gemini-2.0-flash", "contents generationConfig"),
    ] {
        let model = wire.script([Turn::saying("ok")]);
        let (_world, app) = agent(&format!("{endpoint}&baseUrl={}&maxTokens=9", model.url), "");
        assert_eq!(ask(&app, "", "hello").text, "ok");
        let request = Chat::request(&model, 0);
        let sent: Vec<_> = request.as_object().unwrap().keys().map(String::as_str).collect();
        assert_eq!(sent.join(" "), fields);
        assert!(!model.requests()[0].body.contains("includeThoughts"));
    }
}

#[test]
fn a_deployment_that_refuses_one_name_of_the_limit_gets_the_other() {
    let refusal = |words: &str| Reply::With(400, "", json!({"error": {"message": words}}).to_string());
    let model = Backend::answering(move |_, before| match before {
        0 => refusal("Unrecognized request argument supplied: max_completion_tokens"),
        1 => Reply::json(&words("ok")),
        _ => refusal("max_completion_tokens is too large"),
    });
    let (_world, app) =
        agent(&format!("azure-openai:chat?deploymentName=d&endpoint={}&maxTokens=9", model.url), "");
    assert_eq!(ask(&app, "", "hello").text, "ok");
    let second = Chat::request(&model, 1);
    assert_eq!((second.get("max_tokens"), second.get("max_completion_tokens")), (Some(&json!(9)), None));

    assert_eq!(ask(&app, "", "hello").status, 500);
    assert_eq!(model.count(), 3);
}

#[test]
fn responses_gets_its_phases_and_reasoning_back_and_the_user_no_commentary() {
    let message = |phase: &str, text: &str| json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"});
    let output = json!([reasoning, message("commentary", "Let me see."), message("final_answer", "Yes.")]);
    let model =
        Backend::answering(move |_, _| Reply::json(&json!({"status": "completed", "output": output})));
    let (_world, app) = agent(&Wire::Responses.endpoint(&model), "");
    assert_eq!(ask(&app, "case=1", "Is it?").text, "Yes.");
    ask(&app, "case=1", "Sure?");
    let expected = json!([
        {"type": "message", "role": "user", "content": "Is it?"},
        reasoning,
        {"type": "message", "role": "assistant", "content": "Let me see.", "phase": "commentary"},
        {"type": "message", "role": "assistant", "content": "Yes.", "phase": "final_answer"},
        {"type": "message", "role": "user", "content": "Sure?"},
    ]);
    assert_eq!(Chat::request(&model, 1)["input"], expected);
}

#[test]
fn reasoning_goes_back_as_it_came_and_never_to_groq() {
    let details = json!([{"type": "reasoning.text", "text": "Hm.", "signature": "s"}]);
    let chunks = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]);
    for (provider, field, thought, goes_back) in [
        ("groq", "reasoning", json!("Hm."), false),
        ("groq", "reasoning_content", json!("Hm."), false),
        ("deepseek", "reasoning_content", json!("Hm."), true),
        ("vllm", "reasoning", json!("Hm."), true),
        ("openrouter", "reasoning_details", details, true),
        ("mistral", "content", chunks, true),
    ] {
        let mut turn = calls(&[("c", "lookup", r#"{"id":"A"}"#)]);
        let mut expected = turn["choices"][0]["message"].clone();
        expected["content"] = "".into();
        if goes_back {
            expected[field] = thought.clone();
        }
        turn["choices"][0]["message"][field] = thought;
        let model = Chat::script([turn, words("ok")]);
        let endpoint = format!("{}&provider={provider}", Wire::Chat.endpoint(&model));
        let (_world, app) = refunding(&endpoint, &Backend::new());
        assert_eq!(ask(&app, "", "hello").text, "ok");
        assert_eq!(Chat::request(&model, 1)["messages"][1], expected, "{provider}");
    }
}

#[test]
fn mistral_gets_no_user_message_right_after_a_result() {
    let model = Chat::script([calls(&[("c", "refund", REFUND)]), words("ok")]);
    let endpoint = Wire::Chat.endpoint(&model) + "&provider=mistral";
    let (world, app) = agent(&endpoint, &orders(&Backend::new(), ""));
    world.ok(&format!("tool approve {}", ask(&app, "case=1", "pay").header("Handle")));
    assert_eq!(ask(&app, "case=1", "well?").text, "ok");
    assert_eq!(Chat::roles(&model, 1), "user assistant tool assistant user");
}

#[test]
fn a_blocked_prompt_gives_geminis_reason_and_is_not_sent_again() {
    let model = Chat::script([json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})]);
    let (_world, app) = agent(&Wire::Gemini.endpoint(&model), "");
    assert_eq!(ask(&app, "", "hello").status, 500);
    says(app.log(), "blocked the prompt with `PROHIBITED_CONTENT`");
    assert_eq!(model.count(), 1);
}

#[test]
fn an_error_with_status_200_is_retried_falls_back_and_is_reported() {
    let error = |code: u16, message: &str| json!({"error": {"code": code, "message": message}});
    for wire in [Wire::Chat, Wire::ChatStream] {
        let model = Backend::answering(move |_, before| {
            let answer = match before {
                0 => return Reply::json(&error(502, "the model is down")),
                1 => json!({"choices": [error(429, "slow down")]}),
                2 => json!({"error": {"code": "server_error", "message": "it hung up"}}),
                3 => return Reply::json(&words("ok")),
                _ => error(402, "no credits left for for-the-mock"),
            };
            if wire == Wire::ChatStream { stream(&[answer]) } else { Reply::json(&answer) }
        });
        let (_world, app) =
            agent(&(wire.endpoint(&model) + "&provider=openrouter&fallbackModels=second"), "");
        assert_eq!(ask(&app, "", "hello").text, "ok");
        assert_eq!(ask(&app, "", "hello").status, 500);
        let asked: Vec<_> =
            (0..model.count()).map(|nth| Chat::request(&model, nth)["model"].take()).collect();
        assert_eq!(asked, ["m", "m", "m", "second", "m"]);
        says(app.log(), "status 502: the model is down");
        says(app.log(), "status 402: no credits left for ***");
    }
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

#[test]
fn a_stream_that_breaks_off_runs_nothing_and_is_not_heard_twice() {
    let backend = Backend::new();
    let call = json!({"index": 0, "id": "c", "function": {"name": "refund", "arguments": REFUND}});
    let model = Backend::answering(move |_, before| match before {
        0 => stream(&[delta(json!({"tool_calls": [call]}))]),
        _ => stream(&[delta(json!({"content": "Heard"}))]),
    });
    let endpoint = Wire::ChatStream.endpoint(&model) + "&streamingChunkProcessor=log:chunks";
    let (_world, app) = refunding(&endpoint, &backend);
    assert_eq!(ask(&app, "", "hello").status, 500);
    assert_eq!(model.count(), 2);
    assert_eq!(backend.count(), 0);
}

#[test]
fn streamed_calls_under_one_index_stay_apart_and_signed_reasoning_is_joined() {
    let backend = Backend::new();
    let call = |id: &str| {
        let function = json!({"name": "refund", "arguments": json!({"id": id}).to_string()});
        delta(json!({"tool_calls": [{"index": 0, "id": id, "function": function}]}))
    };
    let detail = |field: &str, text: &str| {
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, field: text}]}))
    };
    let end = json!({"choices": [{"finish_reason": "tool_calls"}]});
    let events =
        [detail("text", "H"), detail("text", "m."), detail("signature", "s"), call("A"), call("B"), end];
    let model = Backend::answering(
        move |_, before| if before == 0 { stream(&events) } else { Reply::json(&words("ok")) },
    );
    let (_world, app) = refunding(&Wire::ChatStream.endpoint(&model), &backend);
    assert_eq!(ask(&app, "", "hello").text, "ok");
    assert_eq!(Chat::results(&model, 1), ["Refunded A", "Refunded B"]);
    assert_eq!(
        Chat::request(&model, 1)["messages"][1]["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "s"}])
    );
}

#[test]
fn turns_that_the_first_release_stored_are_sent_as_they_came() {
    let signature = json!({"type": "signature", "data": "s"});
    let reasoning = json!({"type": "reasoning", "text": "Hm."});
    let call = |id: &str| json!({"type": "tool_use", "id": id, "name": "lookup", "arguments": {"id": "A"}});
    for (wire, parts, place, expected) in [
        (
            Wire::Anthropic,
            json!([signature, reasoning, call("c")]),
            "/messages/1/content/0",
            json!({"type": "thinking", "thinking": "Hm.", "signature": "s"}),
        ),
        (
            Wire::Gemini,
            json!([reasoning, signature, call("call#lookup#0")]),
            "/contents/1/parts",
            json!([{"functionCall": {"name": "lookup", "args": {"id": "A"}}, "thoughtSignature": "s"}]),
        ),
    ] {
        let model = wire.script([Turn::saying("ok")]);
        let world = World::new();
        let line = json!({"response": {"message": {"role": "assistant", "parts": parts}}});
        world.write("old.jsonl", line.to_string());
        let routes = |options: &str| {
            let step = format!(
                "agent: {{model: '{}', tools: '*', memory: memory, {options}}}",
                wire.endpoint(&model)
            );
            asking(&step) + &orders(&Backend::new(), "")
        };
        world.write("app.camel.yaml", routes("maxTurns: 1, replay: 'file:old.jsonl'"));
        let earlier = world.start("app.camel.yaml");
        assert_eq!(ask(&earlier, "case=1", "hello").header("StopReason"), "max-turns");
        world.kill(&earlier);

        world.write("app.camel.yaml", routes("maxTurns: 1"));
        assert_eq!(ask(&world.start("app.camel.yaml"), "case=1", "well?").text, "ok");
        assert_eq!(Chat::request(&model, 0).pointer(place), Some(&expected));
    }
}
