//! A model that speaks from a script in any provider's format, and a route that puts a question to it.

use serde_json::{Value, json};

use super::{Backend, Process, Reply, http};

fn response(message: &Value, finish_reason: &str) -> Value {
    json!({"model": "m", "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
}

pub(crate) fn words(text: &str) -> Value {
    response(&json!({"role": "assistant", "content": text}), "stop")
}

/// Each call is an id, a name, and the arguments as the model wrote them.
pub(crate) fn calls(calls: &[(&str, &str, &str)]) -> Value {
    let call = |(id, name, arguments): &(&str, &str, &str)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    response(
        &json!({"role": "assistant", "tool_calls": calls.iter().map(call).collect::<Vec<_>>()}),
        "tool_calls",
    )
}

pub(crate) struct Chat;

impl Chat {
    pub(crate) fn script<const N: usize>(responses: [Value; N]) -> Backend {
        Backend::answering(move |_, before| Reply::json(&responses[before]))
    }

    pub(crate) fn request(model: &Backend, nth: usize) -> Value {
        serde_json::from_str(&model.requests()[nth].body).unwrap()
    }

    fn texts(model: &Backend, nth: usize, list: &str, pick: impl Fn(&Value) -> Option<&str>) -> Vec<String> {
        Self::request(model, nth)[list]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(pick)
            .map(String::from)
            .collect()
    }

    pub(crate) fn offered(model: &Backend, nth: usize) -> Vec<String> {
        Self::texts(model, nth, "tools", |tool| tool["function"]["name"].as_str())
    }

    pub(crate) fn results(model: &Backend, nth: usize) -> Vec<String> {
        Self::texts(model, nth, "messages", |message| {
            message["content"].as_str().filter(|_| message["role"] == "tool")
        })
    }

    pub(crate) fn roles(model: &Backend, nth: usize) -> String {
        Self::texts(model, nth, "messages", |message| message["role"].as_str()).join(" ")
    }
}

/// A provider's wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wire {
    Chat,
    ChatStream,
    Responses,
    ResponsesStream,
    Ollama,
    Anthropic,
    Gemini,
    Bedrock,
}

/// What a scripted model says in one turn.
#[derive(Clone, Default)]
pub(crate) struct Turn {
    pub(crate) text: &'static str,
    /// A tool, and the JSON of its arguments.
    pub(crate) call: Option<(&'static str, &'static str)>,
    /// The provider's word for why it stopped, unless it simply did.
    pub(crate) stop: Option<&'static str>,
}

impl Turn {
    pub(crate) fn saying(text: &'static str) -> Self {
        Self { text, ..Self::default() }
    }

    pub(crate) fn calling(tool: &'static str, arguments: &'static str) -> Self {
        Self { call: Some((tool, arguments)), ..Self::default() }
    }
}

impl Wire {
    pub(crate) const ALL: [Self; 8] = [
        Self::Chat,
        Self::ChatStream,
        Self::Responses,
        Self::ResponsesStream,
        Self::Ollama,
        Self::Anthropic,
        Self::Gemini,
        Self::Bedrock,
    ];

    /// The endpoint at which `model` is asked in this format.
    pub(crate) fn endpoint(self, model: &Backend) -> String {
        let start = match self {
            Self::Chat => "openai:chat-completion?model=m",
            Self::ChatStream => "openai:chat-completion?model=m&streaming=true",
            Self::Responses => "openai:responses?model=m",
            Self::ResponsesStream => "openai:responses?model=m&streaming=true",
            Self::Ollama => "llm:chat-completion?apiFormat=ollama&model=m",
            Self::Anthropic => "anthropic:messages?model=m",
            Self::Gemini => "gemini:chat?model=m",
            Self::Bedrock => "aws-bedrock:b?modelId=anthropic.claude",
        };
        format!("{start}&baseUrl={}&apiKey=for-the-mock&retryDelay=1ms", model.url)
    }

    pub(crate) fn script(self, turns: impl Into<Vec<Turn>>) -> Backend {
        let turns = turns.into();
        Backend::answering(move |_, before| self.reply(&turns[before]))
    }

    fn reply(self, turn: &Turn) -> Reply {
        match self {
            Self::ChatStream => {
                let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
                let piece = |call: Value| delta(json!({"tool_calls": [call]}));
                let mut events = vec![delta(json!({"content": turn.text}))];
                if let Some((name, arguments)) = turn.call {
                    events.push(piece(json!({"index": 0, "id": "c", "function": {"name": name}})));
                    let letter = |it: char| piece(json!({"index": 0, "function": {"arguments": it}}));
                    events.extend(arguments.chars().map(letter));
                }
                events
                    .push(json!({"choices": [{"delta": {}, "finish_reason": turn.stop.unwrap_or("stop")}]}));
                stream(&events)
            }
            Self::ResponsesStream => {
                let answer = self.answer(turn);
                let kind = format!("response.{}", answer["status"].as_str().unwrap());
                stream(&[json!({"type": kind, "response": answer})])
            }
            _ => Reply::json(&self.answer(turn)),
        }
    }

    fn answer(self, turn: &Turn) -> Value {
        let Turn { text, call, stop } = *turn;
        let (name, arguments) = call.unwrap_or(("", "{}"));
        let input: Value = serde_json::from_str(arguments).unwrap();
        let if_called = |block: Value| Vec::from_iter(call.map(|_| block));
        let blocks = |words: Value, block: Value| [vec![words], if_called(block)].concat();
        match self {
            Self::Chat | Self::ChatStream => {
                let calls = if_called(json!({"id": "c", "function": {"name": name, "arguments": arguments}}));
                response(&json!({"content": text, "tool_calls": calls}), stop.unwrap_or("stop"))
            }
            Self::Responses | Self::ResponsesStream => {
                let output = blocks(
                    json!({"type": "message", "content": [{"type": "output_text", "text": text}]}),
                    json!({"type": "function_call", "call_id": "c", "name": name, "arguments": arguments}),
                );
                let status = if stop.is_some() { "incomplete" } else { "completed" };
                json!({"status": status, "incomplete_details": {"reason": stop}, "error": null, "output": output})
            }
            Self::Ollama => {
                let calls = if_called(json!({"function": {"name": name, "arguments": input}}));
                let message = json!({"content": text, "tool_calls": calls});
                json!({"message": message, "done": true, "done_reason": stop.unwrap_or("stop")})
            }
            Self::Anthropic => {
                let content = blocks(
                    json!({"type": "text", "text": text}),
                    json!({"type": "tool_use", "id": "c", "name": name, "input": input}),
                );
                json!({"content": content, "stop_reason": stop.unwrap_or("end_turn")})
            }
            Self::Gemini => {
                let parts =
                    blocks(json!({"text": text}), json!({"functionCall": {"name": name, "args": input}}));
                json!({"candidates": [{"content": {"parts": parts}, "finishReason": stop.unwrap_or("STOP")}]})
            }
            Self::Bedrock => {
                let call = json!({"toolUse": {"toolUseId": "c", "name": name, "input": input}});
                let message = json!({"content": blocks(json!({"text": text}), call)});
                json!({"output": {"message": message}, "stopReason": stop.unwrap_or("end_turn")})
            }
        }
    }
}

/// Server-sent events, with no `[DONE]` after them.
pub(crate) fn stream(events: &[Value]) -> Reply {
    let body = events.iter().map(|event| format!("data: {event}\n\n")).collect::<Vec<_>>().concat();
    Reply::With(200, "content-type: text/event-stream\r\n", body)
}

/// A route at `/ask` around `steps`. It answers with the loop's headers, without their prefixes.
pub(crate) fn asking(steps: &str) -> String {
    let copy =
        |(to, from): (&str, String)| format!("setHeader: {{name: {to}, simple: '${{header.{from}}}'}}");
    let before =
        [("CamelAiConversationId", "case".into()), ("CamelAiToolPrincipal", "user".into())].map(copy);
    let after = ["StopReason", "Turns", "ToolCalls", "TotalTokens"]
        .map(|name| (name, format!("CamelAiAgent{name}")))
        .map(copy);
    let handle = copy(("Handle", "CamelAiApprovalHandle".into()));
    format!(
        "- from: {{uri: 'platform-http:/ask', steps: [{}, {steps}, {}, {handle}]}}\n",
        before.join(", "),
        after.join(", ")
    )
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) text: String,
    headers: reqwest::header::HeaderMap,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// `query` may name a `case` and a `user`.
pub(crate) fn ask(app: &Process, query: &str, text: &str) -> Answer {
    let response = http().post(format!("{}/ask?{query}", app.url)).body(text.to_owned()).send().unwrap();
    Answer {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        text: response.text().unwrap(),
    }
}
