//! A compiled JSON Schema, and its complaints in words that a model can act on.

use std::sync::OnceLock;

use cameleer_control_proto::text;
use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::LocationSegment;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

/// More complaints than this help nobody, and would let the caller choose the size of the answer.
pub(crate) const MOST_PROBLEMS: usize = 20;

#[derive(Debug)]
pub(crate) struct Schema {
    json: Value,
    validator: Validator,
    example: OnceLock<Option<Value>>,
}

impl Schema {
    /// Compiles `json` as draft 2020-12, unless it names another. No `$ref` is ever fetched.
    pub(crate) fn compile(json: Value) -> Result<Self, String> {
        let validator = jsonschema::validator_for(&json).map_err(|error| {
            format!("it is not a valid JSON Schema: {error} (at `{}`)", error.instance_path())
        })?;
        Ok(Self { json, validator, example: OnceLock::new() })
    }

    pub(crate) fn json(&self) -> &Value {
        &self.json
    }

    /// What is wrong with `value`, a field at a time. Values are never quoted, since they may be secret.
    pub(crate) fn problems(&self, value: &Value) -> Vec<String> {
        if self.validator.is_valid(value) {
            return Vec::new();
        }
        self.validator.iter_errors(value).take(MOST_PROBLEMS).map(|error| describe(&error)).collect()
    }

    /// A value that passes, if one can be found. One that would not pass is never shown.
    pub(crate) fn example(&self) -> Option<&Value> {
        let find = || super::example::candidates(&self.json).find(|value| self.validator.is_valid(value));
        self.example.get_or_init(find).as_ref()
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let mut path = String::from("$");
    for segment in error.instance_path() {
        path = match segment {
            LocationSegment::Property(name) => format!("{path}.{}", text::cut(&name, 80)),
            LocationSegment::Index(index) => format!("{path}[{index}]"),
        };
    }
    let bare = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            format!("{path}.{}: is missing but it is required", bare(property))
        }
        ValidationErrorKind::Enum { options } => {
            let options: Vec<_> = options.as_array().into_iter().flatten().map(bare).collect();
            format!("{path}: does not have a value in the enumeration [{}]", options.join(", "))
        }
        _ => format!("{path}: {}", text::cut(error.masked_with("").to_string().trim(), 300)),
    }
}

/// The schema that a local `$ref` in `schema` points to.
pub(crate) fn referenced<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// The items of the list that `schema` has under `keyword`.
pub(crate) fn listed<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}
