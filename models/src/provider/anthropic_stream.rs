//! Adds the events of a streamed message up to the answer that would have come whole.

use serde_json::{Value, json};

use super::events::Events;
use super::{Chunks, Failure, text};

pub(super) async fn gather(mut events: Events, chunks: &Chunks) -> Result<Value, Failure> {
    let mut answer = json!({"usage": {}});
    // Each with the JSON of its input so far.
    let mut blocks: Vec<(Value, String)> = Vec::new();
    loop {
        let event = events.next().await?.ok_or_else(Failure::broken_stream)?;
        for (name, count) in
            [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten()
        {
            if !count.is_null() {
                answer["usage"][name] = count.clone();
            }
        }
        let delta = &event["delta"];
        match text(&event["type"]) {
            "content_block_start" if event["content_block"].is_object() => {
                blocks.push((event["content_block"].clone(), String::new()))
            }
            "content_block_delta" => {
                let block = event["index"].as_u64().and_then(|index| blocks.get_mut(index as usize));
                let (block, input) = block.ok_or_else(Failure::not_a_response)?;
                chunks.pass_on(text(&delta["text"]));
                input.push_str(text(&delta["partial_json"]));
                for field in
                    ["text", "thinking", "signature"].into_iter().filter(|field| delta[field].is_string())
                {
                    block[field] = [text(&block[field]), text(&delta[field])].concat().into();
                }
            }
            "message_delta" => answer["stop_reason"] = delta["stop_reason"].clone(),
            "message_stop" => break,
            _ => {}
        }
    }
    let whole = |(mut block, input): (Value, String)| {
        if !input.is_empty() {
            // Arguments that were cut off stay text, and the model is told so.
            block["input"] = serde_json::from_str(&input).unwrap_or(input.into());
        }
        block
    };
    answer["content"] = blocks.into_iter().map(whole).collect();
    Ok(answer)
}
