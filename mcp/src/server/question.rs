//! A tool's question to its client, with every digit of its numbers.
//!
//! rmcp's types check a question, but hold a form's bounds and defaults as `f64` or `i64`. In a session the exact request
//! is sent in their place. A round has to pass through them, so the exact one rides along in `_meta`, and each transport
//! puts it back on the way out.

use axum::body::Bytes;
use rmcp::model::{CustomResult, InputRequest, InputRequiredResult, JsonObject, ServerResult};
use serde_json::{Value, json};

use crate::wire;

const EXACT: &str = "io.cameleer/exactInputRequests";

/// A request to the client that is known to be valid.
pub(super) struct ValidQuestion {
    typed: InputRequest,
    /// Its `method` and `params`.
    pub(super) exact: Value,
}

impl ValidQuestion {
    pub(super) fn new(request: &Value) -> Option<Self> {
        let mut plain = request.clone();
        let fields = plain.pointer_mut("/params/requestedSchema/properties").and_then(Value::as_object_mut);
        for field in fields.into_iter().flat_map(JsonObject::values_mut) {
            for keyword in ["minimum", "maximum", "default"] {
                if let Some(number) = field.get_mut(keyword).filter(|it| it.is_number()) {
                    *number = 0.into();
                }
            }
        }
        let typed: InputRequest = wire::typed(&plain).ok()?;
        let mut exact = serde_json::to_value(&typed).ok()?;
        copy_numbers(request, &mut exact);
        Some(Self { typed, exact })
    }

    /// The result that ends a round with this question. It must be [restored](restore) before it is sent.
    pub(super) fn into_round(self, key: String, state: String) -> InputRequiredResult {
        let meta = JsonObject::from_iter([(EXACT.to_owned(), json!({&key: self.exact}))]);
        let mut round = InputRequiredResult::new(Some([(key, self.typed)].into()), Some(state));
        round.meta = Some(meta.into());
        round
    }
}

/// Gives each number in `to` the digits of the number at the same place in `from`.
fn copy_numbers(from: &Value, to: &mut Value) {
    match (from, to) {
        (Value::Number(from), Value::Number(to)) => to.clone_from(from),
        (Value::Array(_), Value::Array(items)) => {
            items.iter_mut().enumerate().for_each(|(index, item)| copy_numbers(&from[index], item));
        }
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter_mut().for_each(|(name, field)| copy_numbers(&from[name], field));
        }
        _ => {}
    }
}

/// Puts the exact question into `result`, if that is a round.
pub(super) fn restore(result: &mut ServerResult) {
    if let ServerResult::InputRequiredResult(round) = result {
        let mut round = json!(round);
        restore_json(&mut round);
        *result = ServerResult::CustomResult(CustomResult(round));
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
    let meta = result.get_mut("_meta")?.as_object_mut()?;
    let exact = meta.shift_remove(EXACT)?;
    if meta.is_empty() {
        result.shift_remove("_meta");
    }
    result.insert("inputRequests".into(), exact);
    Some(())
}
