//! A compiled JSON Schema, and its complaints in words that a model can act on.

use std::sync::OnceLock;

use cameleer_control_proto::text;
use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::LocationSegment;
use jsonschema::{ValidationError, Validator};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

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
        let mut judged = json.clone();
        spell_out_nullable(&mut judged);
        let validator = jsonschema::validator_for(&judged).map_err(|error| {
            format!("it is not a valid JSON Schema: {error} (at `{}`)", error.instance_path())
        })?;
        Ok(Self { json, validator, example: OnceLock::new() })
    }

    /// Like [`compile`](Self::compile), but what cannot be checked as that server would check it is left to the server.
    pub(super) fn of_another_server(json: Value) -> Self {
        let mut judged = json.clone();
        super::loosen::loosen(&mut judged);
        let checked = Self::compile(judged).or_else(|_| Self::compile(json!({}))).expect("it is valid");
        Self { json, ..checked }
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

/// Says in JSON Schema what OpenAPI's `nullable: true` means, wherever that stands.
fn spell_out_nullable(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(parts) => return parts.iter_mut().for_each(spell_out_nullable),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    keywords.values_mut().for_each(spell_out_nullable);
    if keywords.get("nullable") != Some(&Value::Bool(true)) {
        return;
    }
    match keywords.get_mut("type") {
        Some(kind @ Value::String(_)) if *kind != "null" => *kind = json!([kind.take(), "null"]),
        Some(Value::Array(kinds)) if !kinds.contains(&"null".into()) => kinds.push("null".into()),
        _ => {}
    }
    if let Some(Value::Array(choices)) = keywords.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
    let parts: Map<_, _> =
        ["$ref", "allOf", "anyOf", "oneOf"].into_iter().filter_map(|it| keywords.remove_entry(it)).collect();
    if !parts.is_empty() {
        keywords.insert("anyOf".into(), json!([{"type": "null"}, parts]));
    }
}

/// The part of `root` that the `$ref` in `schema` names: by a pointer, an anchor or an `$id`.
pub(crate) fn referenced<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    let reference = schema["$ref"].as_str()?;
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    // Either may be relative to the other.
    let is_at_address = |part: &Value| {
        let id = part["$id"].as_str().unwrap_or_default().trim_end_matches('#');
        let ends_with =
            |whole: &str, end: &str| whole.strip_suffix(end).is_some_and(|start| start.ends_with('/'));
        !id.is_empty() && (id == address || ends_with(id, address) || ends_with(address, id))
    };
    let document = if address.is_empty() { root } else { find(root, &is_at_address)? };

    let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
    if fragment.is_empty() || fragment.starts_with('/') {
        return document.pointer(&fragment);
    }
    let as_id = format!("#{fragment}");
    find(document, &|part| {
        part["$anchor"] == *fragment || part["$dynamicAnchor"] == *fragment || part["$id"] == *as_id
    })
}

fn find<'a>(schema: &'a Value, is_wanted: &dyn Fn(&Value) -> bool) -> Option<&'a Value> {
    match schema {
        Value::Object(_) if is_wanted(schema) => Some(schema),
        Value::Object(keywords) => keywords.values().find_map(|part| find(part, is_wanted)),
        Value::Array(parts) => parts.iter().find_map(|part| find(part, is_wanted)),
        _ => None,
    }
}

/// The items of the list that `schema` has under `keyword`.
pub(crate) fn listed<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}
