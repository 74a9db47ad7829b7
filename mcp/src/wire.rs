//! Our tools and results as MCP's.

use cameleer_runtime_agent::{Definition, Status, ToolResult};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// `value` as one of rmcp's types. It goes by way of text, because `from_value` cannot hand an integer beyond 64 bits to
/// an untagged or flattened type.
pub(crate) fn typed<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::from_slice(&serde_json::to_vec(value)?)
}

pub(crate) fn tool(object: Value) -> Tool {
    typed(&object).expect("the registry makes valid tool objects")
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
        result.status = Status::Error;
    }
}

pub(crate) fn result(result: ToolResult, exposes_errors: bool) -> CallToolResult {
    let is_error = result.is_error();
    let notice = result.notice();
    let mut meta =
        JsonObject::from_iter([("io.cameleer/status".to_owned(), result.status.to_string().into())]);
    meta.extend(result.handle.map(|handle| ("io.cameleer/approvalHandle".to_owned(), handle.into())));
    meta.extend(result.duplicate.then(|| ("io.cameleer/duplicate".to_owned(), true.into())));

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
