//! Reads a whole MCP result, so that the envelope can record and redact it, and a client still gets what was sent.

use cameleer_control_proto::reply::Status;
use serde_json::{Map, Value};

use crate::call::ToolResult;
use crate::catalog::EntryKind;
use crate::limits::{JsonSize, Limits};

/// The result that `sent` stands for, or why it cannot be passed on. An object with `error` stands for a JSON-RPC error.
pub(super) fn result(limits: &Limits, kind: EntryKind, sent: Value) -> Result<ToolResult, String> {
    let withheld = |problem: &str| format!("The tool ran, but its result {problem}, so it is withheld.");
    if JsonSize::of_value(&sent).bytes > limits.relayed_size {
        let most = limits.relayed_size;
        return Err(withheld(&format!("is larger than {most} bytes (camel.ai.max-result-size)")));
    }
    limits.json.check(&sent, 0).map_err(|problem| withheld(&problem))?;

    let mut fields = if let Value::Object(fields) = sent { fields } else { Map::new() };
    let is_error = fields.shift_remove("isError") == Some(true.into()) || fields.contains_key("error");
    let structured = fields.shift_remove("structuredContent").filter(|it| !it.is_null());
    let mut content = match fields.shift_remove(kind.content_field()) {
        Some(Value::Array(blocks)) => blocks,
        _ => Vec::new(),
    };
    if let ([block], None, false, true) = (&mut content[..], &structured, is_error, fields.is_empty())
        && kind == EntryKind::Tool
        && let Some(text) = take_plain_text(block)
    {
        return Ok(ToolResult::new(Status::Completed, text));
    }
    let text = match (&structured, words(&content, &fields)) {
        (Some(structured), words) if !is_error || words.is_empty() => structured.to_string(),
        (_, words) if !words.is_empty() => words,
        _ if is_error => "The tool failed, and gave no text.".into(),
        _ => "No result".into(),
    };
    let status = if is_error { Status::Error } else { Status::Completed };
    Ok(ToolResult { structured, content, relayed: Some(fields.into()), ..ToolResult::new(status, text) })
}

/// Whether `result` is a JSON-RPC error that speaks of a broken server, and not of a wrong request.
pub(super) fn is_servers_fault(result: &ToolResult) -> bool {
    let error = result.relayed.as_ref().and_then(|fields| fields.get("error"));
    error.is_some_and(|error| matches!(error["code"].as_i64(), Some(-32603 | -32000)))
}

/// The text of a block that has nothing else.
fn take_plain_text(block: &mut Value) -> Option<String> {
    let fields = block.as_object_mut().filter(|fields| fields.len() == 2)?;
    let is_text = fields.get("type").is_some_and(|kind| kind == "text");
    match fields.get_mut("text") {
        Some(Value::String(text)) if is_text && !text.is_empty() => Some(std::mem::take(text)),
        _ => None,
    }
}

/// What a caller who takes only text is told.
fn words(content: &[Value], fields: &Map<String, Value>) -> String {
    let texts =
        content.iter().filter_map(|block| block["text"].as_str().or(block["content"]["text"].as_str()));
    let message = fields.get("error").and_then(|error| error["message"].as_str());
    texts.chain(message).collect::<Vec<_>>().join("\n")
}
