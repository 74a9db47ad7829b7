//! Gets a result past rmcp as it is.
//!
//! A handler must answer with one of rmcp's types, which drop the fields that they do not know and round numbers. So it
//! answers with an empty one, and the real fields ride along in `_meta`. Each transport puts them in place on the way out.

use axum::body::Bytes;
use rmcp::model::{CustomResult, JsonObject, MetaObject, ServerResult};
use serde_json::{Value, json};

const EXACT: &str = "io.cameleer/exactFields";

/// The `_meta` of a result that is to have `fields`.
pub(super) fn carrying(fields: JsonObject) -> Option<MetaObject> {
    Some(JsonObject::from_iter([(EXACT.to_owned(), fields.into())]).into())
}

pub(super) fn restore(result: &mut ServerResult) {
    if matches!(result, ServerResult::CallToolResult(call) if !call.meta.as_ref().is_some_and(|meta| meta.contains_key(EXACT)))
    {
        return;
    }
    let mut restored = json!(result);
    if restore_json(&mut restored).is_some() {
        *result = ServerResult::CustomResult(CustomResult(restored));
    }
}

/// The same for a message that rmcp has written, as a whole JSON body or as one event of a stream.
pub(super) fn restore_written(chunk: Bytes) -> Bytes {
    let restored = || {
        let text = str::from_utf8(&chunk).ok().filter(|text| text.contains(EXACT))?;
        let start = text.find('{')?;
        let end = text.rfind('}')?;
        let mut message: Value = serde_json::from_str(text.get(start..=end)?).ok()?;
        restore_json(message.get_mut("result")?)?;
        Some(format!("{}{message}{}", &text[..start], &text[end + 1..]))
    };
    restored().map_or(chunk, Bytes::from)
}

fn restore_json(result: &mut Value) -> Option<()> {
    let result = result.as_object_mut()?;
    let Value::Object(fields) = result.get_mut("_meta")?.as_object_mut()?.shift_remove(EXACT)? else {
        return None;
    };
    result.shift_remove("_meta");
    result.extend(fields);
    Some(())
}
