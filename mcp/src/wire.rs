//! Our tools and results as MCP's.

use cameleer_runtime_agent::{Definition, EntryKind, Status, ToolResult};
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock, ErrorCode, JsonObject};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// `value` as one of rmcp's types. It goes by way of text, because `from_value` cannot hand an integer beyond 64 bits to
/// an untagged or flattened type.
pub(crate) fn typed<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::from_slice(&serde_json::to_vec(value)?)
}

/// Some clients show a model only `structuredContent`, so a repeat must say there too that it did not run.
///
/// Where the schema leaves no room for that, the answer goes without structure. A client then accepts it only as an error.
pub(crate) fn say_that_it_did_not_run(result: &mut ToolResult, tool: &Definition) {
    let Some(notice) = result.notice().filter(|_| result.is_second_answer) else { return };
    let Some(mut structured) = result.structured.take() else { return };
    if let Some(fields) = structured.as_object_mut() {
        fields.insert("cameleerNotice".into(), notice.clone().into());
    }
    if structured.is_object() && tool.allows_output(&structured) {
        result.structured = Some(structured);
    } else if tool.output_schema().is_some() {
        result.text = format!("{notice} It succeeded then, with this result: {}", result.text);
        result.content.clear();
        result.relayed = None;
        result.status = Status::Error;
    }
}

/// A call that a person has settled as done has no result, and a client accepts that of a tool with an output schema only as
/// an error.
pub(crate) fn admit_that_its_result_is_lost(result: &mut ToolResult, tool: &Definition) {
    if result.is_lost && tool.output_schema().is_some() {
        result.status = Status::Error;
    }
}

/// The `_meta` that we add to a tool's result.
fn own_meta(result: &ToolResult) -> JsonObject {
    let mut meta =
        JsonObject::from_iter([("io.cameleer/status".to_owned(), result.status.to_string().into())]);
    meta.extend(result.handle.clone().map(|handle| ("io.cameleer/approvalHandle".to_owned(), handle.into())));
    meta.extend(result.duplicate.then(|| ("io.cameleer/duplicate".to_owned(), true.into())));
    meta
}

/// A JSON-RPC error of another server's.
pub(crate) fn error(error: &Value) -> ErrorData {
    let code = error["code"]
        .as_i64()
        .and_then(|code| code.try_into().ok())
        .map_or(ErrorCode::INTERNAL_ERROR, ErrorCode);
    ErrorData::new(code, error["message"].as_str().unwrap_or_default().to_owned(), error.get("data").cloned())
}

/// The fields of a result that is passed on as it came. A prompt or a resource that has none is answered with an error.
pub(crate) fn relayed(
    mut result: ToolResult,
    kind: EntryKind,
    has_rounds: bool,
    exposes_errors: bool,
) -> Result<JsonObject, ErrorData> {
    let mut meta = own_meta(&result);
    let Some(mut others) = result.relayed.take() else {
        let code =
            if result.guarded_text.is_some() { ErrorCode::INTERNAL_ERROR } else { ErrorCode::INVALID_PARAMS };
        let text = result.guarded_text.filter(|_| !exposes_errors).unwrap_or(result.text);
        return Err(ErrorData::new(code, text, Some(meta.into())));
    };
    if let Some(theirs) = others.get("error") {
        return Err(error(theirs));
    }
    let mut fields = JsonObject::new();
    if kind == EntryKind::Tool {
        let text_block = |text: String| json!({"type": "text", "text": text});
        // The older era has only objects as structured results.
        let bare = result.structured.take_if(|structured| !has_rounds && !structured.is_object());
        result
            .content
            .extend(bare.filter(|_| result.content.is_empty()).map(|bare| text_block(bare.to_string())));
        result.content.extend(result.notice().map(text_block));
        fields.extend(result.structured.take().map(|structured| ("structuredContent".into(), structured)));
        fields.insert("isError".into(), result.is_error().into());
        if let Some(Value::Object(theirs)) = others.shift_remove("_meta") {
            meta.extend(theirs);
        }
        fields.insert("_meta".into(), meta.into());
    }
    fields.insert(kind.content_field().into(), result.content.into());
    fields.extend(*others);
    Ok(fields)
}

pub(crate) fn result(result: ToolResult, exposes_errors: bool) -> CallToolResult {
    let is_error = result.is_error();
    let notice = result.notice();
    let meta = own_meta(&result);
    let text = result.guarded_text.filter(|_| !exposes_errors).unwrap_or(result.text);
    let block = |block: Value| typed(&block).unwrap_or_else(|_| ContentBlock::text(block.to_string()));
    let mut content = if result.content.is_empty() {
        vec![ContentBlock::text(text)]
    } else {
        result.content.into_iter().map(block).collect()
    };
    content.extend(notice.map(ContentBlock::text));
    let mut answer = if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
    (answer.structured_content, answer.meta) = (result.structured, Some(meta.into()));
    answer
}
