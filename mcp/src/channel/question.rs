//! A question to a client, as the request that asks it.

#![expect(
    deprecated,
    reason = "sampling and roots are on their way out of the protocol, and tools still use them"
)]

use cameleer_runtime_agent::Question;
use rmcp::model::{CreateMessageResult, ElicitResult, InputRequest, JsonObject, ListRootsResult};
use serde_json::{Value, json};

use super::Profile;
use crate::wire;

/// Its `method` and `params`.
#[derive(Clone)]
pub(crate) struct Request(pub(crate) Value);

impl Request {
    /// Nothing, if a question of our own tool's is not valid. Another server's is for the client to judge.
    pub(super) fn of(question: &Question) -> Option<Self> {
        match question {
            Question::Elicit(params) => checked(&json!({"method": "elicitation/create", "params": params})),
            Question::Sample(params) => {
                checked(&json!({"method": "sampling/createMessage", "params": params}))
            }
            Question::Roots => Some(json!({"method": "roots/list", "params": {}})),
            Question::Relayed { request, .. } => Some(request.clone()),
        }
        .map(Self)
    }

    /// The capability that it needs.
    pub(crate) fn capability(&self) -> &'static str {
        match self.0["method"].as_str() {
            Some("elicitation/create") => "elicitation",
            Some("sampling/createMessage") => "sampling",
            Some("roots/list") => "roots",
            _ => "unknown",
        }
    }

    pub(crate) fn suits(&self, client: &Profile) -> bool {
        match self.capability() {
            "elicitation" => client.can_elicit(self.0["params"]["mode"].as_str().unwrap_or("form")),
            capability => client.has(capability),
        }
    }

    pub(super) fn is_answered_by(&self, answer: &Value) -> bool {
        match self.capability() {
            "elicitation" => wire::typed::<ElicitResult>(answer).is_ok(),
            "sampling" => wire::typed::<CreateMessageResult>(answer).is_ok(),
            _ => wire::typed::<ListRootsResult>(answer).is_ok(),
        }
    }
}

/// `request` as rmcp's types would send it, with every digit of its numbers. They hold a form's bounds as `f64` or `i64`.
fn checked(request: &Value) -> Option<Value> {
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
    Some(exact)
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
