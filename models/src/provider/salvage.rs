//! Reads the responses in OpenAI's formats that genai refuses whole: those with a call that has no id, or whose
//! arguments are not JSON. Such a call must get a result too.

use serde_json::Value;

use super::count;
use crate::{Part, Response, ToolUse, Usage};

pub(super) fn read(body: &Value) -> Option<Response> {
    let text = |text: &Value| text.as_str().filter(|text| !text.is_empty()).map(String::from);
    let call = |id: &Value, function: &Value| {
        Part::ToolUse(ToolUse {
            id: text(id).unwrap_or_default(),
            name: text(&function["name"]).unwrap_or_default(),
            arguments: function["arguments"].clone(),
        })
    };
    let usage = |input: &str, output: &str| Usage {
        input: count(&body["usage"][input]),
        output: count(&body["usage"][output]),
    };
    if let Some(items) = body["output"].as_array() {
        let part = |item: &Value| match item["type"].as_str()? {
            "function_call" => Some(call(&item["call_id"], item)),
            "reasoning" => None,
            _ => Some(Part::Text { text: text(&item["content"][0]["text"])? }),
        };
        return Some(Response::new(
            items.iter().filter_map(part).collect(),
            body["status"] == "incomplete",
            usage("input_tokens", "output_tokens"),
        ));
    }
    let (choice, message) = (&body["choices"][0], &body["choices"][0]["message"]);
    let words = [
        text(&message["reasoning_content"]).map(|text| Part::Reasoning { text }),
        text(&message["content"]).map(|text| Part::Text { text }),
    ];
    let calls = message["tool_calls"].as_array()?.iter().map(|it| call(&it["id"], &it["function"]));
    Some(Response::new(
        words.into_iter().flatten().chain(calls).collect(),
        choice["finish_reason"] == "length",
        usage("prompt_tokens", "completion_tokens"),
    ))
}
