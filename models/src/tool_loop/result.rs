//! A tool's result as the text that a model reads. Whatever has no text is named, so that it is not missed.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cameleer_runtime_agent::ToolResult;
use serde_json::Value;

/// What the envelope says for an empty body.
const NO_RESULT: &str = "No result";

/// The result, cut to `most` characters, with what the model must know about it.
pub(super) fn for_the_model(result: &ToolResult, most: usize) -> String {
    let mut text = result.guarded_text.clone().unwrap_or_else(|| whole(result));
    if let Some((end, _)) = text.char_indices().nth(most) {
        let length = text.chars().count();
        text.truncate(end);
        text += &format!("\n[The result was cut: these are the first {most} of {length} characters.]");
    }
    text.extend(result.notice().map(|notice| format!("\n{notice}")));
    text
}

/// The body and the content blocks, each once.
pub(super) fn whole(result: &ToolResult) -> String {
    let repeats_the_body = |block: &&Value| {
        let json = block["text"].as_str().and_then(|text| serde_json::from_str(text).ok());
        json.is_some() && json == result.structured
    };
    let blocks: Vec<_> = result.content.iter().filter(|block| !repeats_the_body(block)).collect();
    let texts: Vec<_> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
    let body = Some(result.text.clone()).filter(|body| body != NO_RESULT && *body != texts.join("\n"));
    let pieces: Vec<_> = body.into_iter().chain(blocks.into_iter().map(block_as_text)).collect();
    Some(pieces.join("\n")).filter(|text| !text.trim().is_empty()).unwrap_or_else(|| NO_RESULT.into())
}

fn block_as_text(block: &Value) -> String {
    match field(block, "type") {
        "text" => field(block, "text").into(),
        "resource" => {
            let resource = &block["resource"];
            let uri = field(resource, "uri");
            match resource_text(resource) {
                Some(text) => format!("[Resource {uri}]\n{text}"),
                None => left_out(&format!("resource {uri}"), resource),
            }
        }
        "resource_link" => {
            let words = ["name", "description"].map(|name| field(block, name)).join(" ");
            format!("[Link to the resource {}] {}", field(block, "uri"), words.trim())
        }
        kind => left_out(kind, block),
    }
}

/// Servers send text files as blobs too.
fn resource_text(resource: &Value) -> Option<String> {
    if let Some(text) = resource["text"].as_str() {
        return Some(text.into());
    }
    let media_type = field(resource, "mimeType").split(';').next()?.trim();
    if !media_type.starts_with("text/") && !["json", "xml", "yaml"].iter().any(|it| media_type.ends_with(it))
    {
        return None;
    }
    String::from_utf8(BASE64_STANDARD.decode(field(resource, "blob")).ok()?).ok()
}

fn left_out(what: &str, holder: &Value) -> String {
    let media_type = holder["mimeType"].as_str().unwrap_or("of an unknown type");
    format!("[The result's {what} ({media_type}) is not text, and cannot be shown.]")
}

fn field<'a>(holder: &'a Value, name: &str) -> &'a str {
    holder[name].as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str, content: Value) -> String {
        let result = ToolResult {
            structured: serde_json::from_str(text).ok(),
            content: content.as_array().unwrap().clone(),
            ..ToolResult::error(text)
        };
        whole(&result)
    }

    #[test]
    fn a_structured_body_is_read_once_with_the_words_beside_it() {
        let blocks =
            json!([{"type": "text", "text": "{ \"a\": 1 }"}, {"type": "text", "text": "Page 1 of 9"}]);
        assert_eq!(read(r#"{"a":1}"#, blocks), "{\"a\":1}\nPage 1 of 9");
    }

    #[test]
    fn every_block_is_read_or_named() {
        let blocks = json!([
            {"type": "resource", "resource": {"uri": "f:a", "mimeType": "text/csv", "blob": "YSxi"}},
            {"type": "resource", "resource": {"uri": "f:b", "mimeType": "application/pdf", "blob": "YSxi"}},
            {"type": "resource_link", "uri": "f:c", "name": "Notes"},
            {"type": "image", "mimeType": "image/png", "data": "YSxi"},
        ]);
        let expected = "[Resource f:a]\na,b\n\
            [The result's resource f:b (application/pdf) is not text, and cannot be shown.]\n\
            [Link to the resource f:c] Notes\n\
            [The result's image (image/png) is not text, and cannot be shown.]";
        assert_eq!(read(NO_RESULT, blocks), expected);
    }
}
