//! Reads a schema from `parameter.*` and `argSchema`, or from their twins for the result.

use serde_json::{Map, Value, json};

use super::schema::Schema;
use crate::fault::{Fault, Faults};
use crate::options::{Options, Setting, read_named_file};

const TYPES: [(&str, &str); 11] = [
    ("string", "string"),
    ("integer", "integer"),
    ("number", "number"),
    ("boolean", "boolean"),
    ("object", "object"),
    ("array", "array"),
    ("int", "integer"),
    ("long", "integer"),
    ("double", "number"),
    ("float", "number"),
    ("bool", "boolean"),
];

pub(super) fn read_input(options: &mut Options) -> Option<Schema> {
    let whole = |setting: &Setting| {
        let mut schema = load(setting)?;
        // MCP requires the root to say this.
        match schema.entry("type").or_insert("object".into()).as_str() {
            Some("object") => Ok(schema),
            _ => Err(setting.fault("the arguments' schema must have the type `object`")),
        }
    };
    read(options, "argSchema", "parameter.", whole)
}

pub(super) fn none() -> Schema {
    Schema::compile(json!({"type": "object", "properties": {}})).expect("it is valid")
}

pub(super) fn read_output(options: &mut Options) -> Option<Schema> {
    read(options, "outputSchema", "outputParameter.", load)
}

fn read(
    options: &mut Options,
    whole_option: &'static str,
    prefix: &str,
    load_whole: impl Fn(&Setting) -> Result<Map<String, Value>, Fault>,
) -> Option<Schema> {
    let whole = options.take(whole_option);
    let fields = options.take_prefixed(prefix);
    let faults = options.faults();
    let (setting, json) = match (&whole, fields.first()) {
        (None, None) => return None,
        (Some(whole), Some(_)) => {
            faults.push(whole.fault(format!("it cannot be combined with `{prefix}*`")));
            return None;
        }
        (Some(whole), None) => (whole, faults.keep(load_whole(whole))?.into()),
        (None, Some((_, first))) => (first, assemble(&fields, faults)),
    };
    faults.keep(Schema::compile(json).map_err(|problem| setting.fault(problem)))
}

fn load(setting: &Setting) -> Result<Map<String, Value>, Fault> {
    let value = setting.value.trim();
    let value = value.strip_prefix("resource:").unwrap_or(value);
    let text = match value.strip_prefix("file:").or(value.strip_prefix("classpath:")) {
        Some(path) => read_named_file(setting, &setting.origin.resolve(path))?,
        None => value.to_owned(),
    };
    let problem = match crate::options::parse_json(&text) {
        Ok(Value::Object(schema)) => return Ok(schema),
        Ok(_) => "it is not a JSON object".into(),
        Err((line, problem)) => format!("its line {line} is not JSON: {problem}"),
    };
    Err(setting.fault(problem).hint("give the schema itself, or file:PATH"))
}

fn assemble(fields: &[(String, Setting)], faults: &mut Faults) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    // Types first, because an enum's values take the type wherever it is written.
    for (key, setting) in fields {
        let name = key.split('.').next().unwrap_or_default();
        let property = properties.entry(name).or_insert(json!({"type": "string"}));
        if name == key
            && let Some(kind) = faults.keep(kind(setting))
        {
            property["type"] = kind.into();
        }
    }
    for (key, setting) in fields {
        let Some((name, attribute)) = key.split_once('.') else { continue };
        let property = &mut properties[name];
        match attribute.to_ascii_lowercase().as_str() {
            "description" => property["description"] = setting.value.trim().into(),
            "type" => drop(faults.keep(kind(setting).map(|kind| property["type"] = kind.into()))),
            "enum" => drop(faults.keep(choices(setting, &property["type"]).map(|it| property["enum"] = it))),
            "required" => {
                required.retain(|other| *other != name);
                required.extend(faults.keep(setting.flag()).filter(|flag| *flag).map(|_| name));
            }
            _ => {
                let fault = setting.origin.fault(format!("unknown tool option `{}`", setting.key));
                let fault = fault.hint(
                    "a parameter has a type, `description`, `required` and `enum`; use a schema for more",
                );
                faults.push(fault.suggest(attribute, ["description", "required", "enum"]));
            }
        }
    }
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

fn kind(setting: &Setting) -> Result<&'static str, Fault> {
    let word = setting.value.trim().to_ascii_lowercase();
    let known = TYPES.iter().find(|(name, _)| *name == word || word.is_empty());
    known.map(|(_, kind)| *kind).ok_or_else(|| {
        let fault = setting.expected("string, integer, number, boolean, object or array");
        fault.suggest(&word, TYPES.map(|(name, _)| name))
    })
}

fn choices(setting: &Setting, kind: &Value) -> Result<Value, Fault> {
    let choice = |item: String| match (kind.as_str(), serde_json::from_str::<Value>(&item)) {
        (Some("string"), _) => Ok(item.into()),
        (Some("integer"), Ok(value)) if value.is_number() && !item.contains(['.', 'e', 'E']) => Ok(value),
        (Some("number"), Ok(value @ Value::Number(_))) | (Some("boolean"), Ok(value @ Value::Bool(_))) => {
            Ok(value)
        }
        _ => Err(setting.fault(format!("`{item}` is not of the type {kind}"))),
    };
    match setting.items() {
        items if items.is_empty() => Err(setting.fault("it allows no value at all")),
        items => items.into_iter().map(choice).collect(),
    }
}
