//! The defaults in a schema. We fill in none, but the server behind a tool may, so a rule must hold either way.

use serde_json::Value;

use super::definition::Definition;
use crate::call::Arguments;

/// How many references and combinations are followed at one place.
const MOST_PARTS: usize = 64;

impl Definition {
    /// `arguments` with a default for each that is missing or null, if that changes them.
    pub(crate) fn with_defaults(&self, arguments: &Arguments) -> Option<Arguments> {
        let schema = self.has_defaults.then(|| self.input_schema())?;
        fields_with_defaults(schema, schema, arguments)
    }
}

fn fields_with_defaults(schema: &Value, root: &Value, fields: &Arguments) -> Option<Arguments> {
    let mut filled = None;
    for (name, property) in parts(schema, root).into_iter().flat_map(properties) {
        if let Some(value) = value_with_defaults(property, root, fields.get(name)) {
            filled.get_or_insert_with(|| fields.clone()).insert(name.clone(), value);
        }
    }
    filled
}

fn value_with_defaults(schema: &Value, root: &Value, given: Option<&Value>) -> Option<Value> {
    match given {
        None | Some(Value::Null) => parts(schema, root)
            .into_iter()
            .find_map(|part| part.get("default").filter(|it| !it.is_null()))
            .cloned(),
        Some(Value::Object(fields)) => fields_with_defaults(schema, root, fields).map(Value::Object),
        Some(_) => None,
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// All the schemas that speak of one value.
fn parts<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let mut parts = vec![schema];
    let mut next = 0;
    while let Some(part) = parts.get(next).copied().filter(|_| next < MOST_PARTS) {
        for keyword in ["allOf", "anyOf", "oneOf"] {
            parts.extend(part[keyword].as_array().into_iter().flatten());
        }
        parts.extend(part["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)));
        next += 1;
    }
    parts
}
