//! OpenAPI's schemas as JSON Schema 2020-12, for a request.
//!
//! What validators differ on is left to the server, so a schema only ever allows more than its original.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use cameleer_control_proto::text;
use serde_json::{Map, Value, json};

use super::description::Description;

/// The bytes of definitions in one tool's schema. Those beyond, which are the furthest from its top, have only their type.
const DEFINITIONS: usize = 12_000;
const DEEPEST: usize = 24;
/// In characters.
const LONGEST_DESCRIPTION: usize = 300;
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const COUNTS: [&str; 6] =
    ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];

/// Converts the schemas of one description. Each definition is converted once.
pub(super) struct Schemas<'a> {
    description: &'a Description,
    definitions: HashMap<&'a str, Rc<Definition<'a>>>,
    /// The name of each reference under `$defs`.
    names: HashMap<&'a str, String>,
    /// The references in what has been converted since they were last taken.
    referred: Vec<&'a str>,
}

struct Definition<'a> {
    schema: Value,
    bytes: usize,
    referred: Vec<&'a str>,
}

/// The properties of an object, through its references and its `allOf`.
#[derive(Default)]
pub(super) struct Fields<'a> {
    pub(super) properties: Vec<(&'a str, &'a Value)>,
    pub(super) required: Vec<&'a str>,
    /// Whether it has choices, or properties without a name, so that its fields do not say all.
    pub(super) is_open: bool,
}

impl<'a> Schemas<'a> {
    pub(super) fn of(description: &'a Description) -> Self {
        Self { description, definitions: HashMap::new(), names: HashMap::new(), referred: Vec::new() }
    }

    /// Forgets the references of an operation that was left out.
    pub(super) fn begin(&mut self) {
        self.referred.clear();
    }

    pub(super) fn convert(&mut self, schema: &'a Value) -> Result<Value, String> {
        self.convert_at(schema, 0)
    }

    /// The `$defs` for what has been converted since [`begin`](Self::begin).
    pub(super) fn definitions(&mut self) -> Result<Map<String, Value>, String> {
        let mut wanted = VecDeque::from(std::mem::take(&mut self.referred));
        let mut room = DEFINITIONS;
        let mut all = Map::new();
        while let Some(reference) = wanted.pop_front() {
            let name = self.name(reference);
            if all.contains_key(&name) {
                continue;
            }
            let definition = self.definition(reference)?;
            let schema = match room.checked_sub(definition.bytes) {
                Some(left) => {
                    room = left;
                    wanted.extend(&definition.referred);
                    definition.schema.clone()
                }
                None => definition.schema.get("type").map_or(json!({}), |kind| json!({"type": kind})),
            };
            all.insert(name, schema);
        }
        Ok(all)
    }

    /// Those that a request may have.
    pub(super) fn fields(&self, schema: &'a Value) -> Result<Fields<'a>, String> {
        let mut fields = Fields::default();
        self.add_fields(schema, &mut fields, 0)?;
        let is_for_requests = |(_, property): &(&str, &'a Value)| !self.is_read_only(property);
        let (kept, read_only): (Vec<_>, Vec<_>) = fields.properties.into_iter().partition(is_for_requests);
        fields.required.retain(|name| read_only.iter().all(|(other, _)| other != name));
        fields.is_open |= fields.required.iter().any(|name| kept.iter().all(|(other, _)| other != name));
        Ok(Fields { properties: kept, ..fields })
    }

    fn add_fields(&self, schema: &'a Value, fields: &mut Fields<'a>, depth: usize) -> Result<(), String> {
        if depth > DEEPEST {
            return Err("its `allOf` goes round in a circle".into());
        }
        let schema = self.description.resolve(schema)?;
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            fields.properties.retain(|(other, _)| other != name);
            fields.properties.push((name, property));
        }
        fields.required.extend(items(&schema["required"]).iter().filter_map(Value::as_str));
        fields.is_open |= ["oneOf", "anyOf", "patternProperties"].iter().any(|it| schema.get(it).is_some())
            || schema.get("additionalProperties").is_some_and(|more| *more != false);
        items(&schema["allOf"]).iter().try_for_each(|part| self.add_fields(part, fields, depth + 1))
    }

    fn is_read_only(&self, property: &'a Value) -> bool {
        property["readOnly"] == true
            || self.description.resolve(property).is_ok_and(|it| it["readOnly"] == true)
    }

    fn name(&mut self, reference: &'a str) -> String {
        if let Some(name) = self.names.get(reference) {
            return name.clone();
        }
        let name = reference.trim_start_matches("#/components/schemas/");
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c), "_");
        let name = if plain == name { plain } else { format!("{plain}.{}", self.names.len()) };
        self.names.entry(reference).or_insert(name).clone()
    }

    fn definition(&mut self, reference: &'a str) -> Result<Rc<Definition<'a>>, String> {
        if let Some(known) = self.definitions.get(reference) {
            return Ok(Rc::clone(known));
        }
        let schema = self.convert(self.description.target(reference)?)?;
        let definition = Definition {
            bytes: schema.to_string().len(),
            schema,
            referred: std::mem::take(&mut self.referred),
        };
        Ok(Rc::clone(self.definitions.entry(reference).or_insert(definition.into())))
    }

    fn convert_at(&mut self, schema: &'a Value, depth: usize) -> Result<Value, String> {
        let Some(keywords) = schema.as_object().filter(|_| depth < DEEPEST) else { return Ok(json!({})) };
        let mut converted = Map::new();
        for (keyword, value) in keywords {
            converted.extend(
                self.keyword(schema, keyword, value, depth + 1)?
                    .map(|(keyword, value)| (keyword.into(), value)),
            );
        }
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
            // 3.0 has a flag beside the bound.
            let limit = (schema[exclusive] == true).then(|| converted.shift_remove(bound)).flatten();
            converted.extend(limit.map(|limit| (exclusive.into(), limit)));
        }
        Ok(if schema["nullable"] == true { or_null(converted) } else { converted.into() })
    }

    fn keyword(
        &mut self,
        schema: &'a Value,
        keyword: &'a str,
        value: &'a Value,
        depth: usize,
    ) -> Result<Option<(&'a str, Value)>, String> {
        let is_type = |kind: &Value| kind.as_str().is_some_and(|kind| TYPES.contains(&kind));
        let converted = match (keyword, value) {
            ("$ref", Value::String(reference)) => {
                // One that leads only to itself would be checked for ever.
                self.fields(schema)?;
                self.referred.push(reference);
                format!("#/$defs/{}", self.name(reference)).into()
            }
            ("description", Value::String(words)) => text::cut(words.trim(), LONGEST_DESCRIPTION).into(),
            ("properties", Value::Object(properties)) => {
                let kept: Vec<_> =
                    properties.iter().filter(|(_, property)| !self.is_read_only(property)).collect();
                let convert =
                    |(name, property): (&String, _)| Ok((name.clone(), self.convert_at(property, depth)?));
                kept.into_iter().map(convert).collect::<Result<Map<_, _>, String>>()?.into()
            }
            ("required", Value::Array(names)) => {
                let mut names: Vec<_> = names.iter().filter_map(Value::as_str).collect();
                names.retain(|name| !self.is_read_only(&schema["properties"][name]));
                names.sort_unstable();
                names.dedup();
                names.into()
            }
            ("additionalProperties", Value::Bool(_)) if schema.get("patternProperties").is_none() => {
                value.clone()
            }
            ("items" | "additionalProperties", Value::Object(_)) if schema.get("prefixItems").is_none() => {
                self.convert_at(value, depth)?
            }
            // A definition that has lost its details may fit where another does too.
            ("oneOf" | "anyOf" | "allOf", Value::Array(parts)) if !parts.is_empty() => {
                let parts =
                    parts.iter().map(|part| self.convert_at(part, depth)).collect::<Result<_, _>>()?;
                return Ok(Some((if keyword == "allOf" { keyword } else { "anyOf" }, parts)));
            }
            ("type", kind) if is_type(kind) || (kind.is_array() && items(kind).iter().all(is_type)) => {
                kind.clone()
            }
            // YAML makes a number of an unquoted `200`.
            ("enum", Value::Array(choices)) if schema["type"] == "string" => {
                let is_unquoted = |it: &Value| it.is_number() || it.is_boolean();
                choices
                    .iter()
                    .map(|it| if is_unquoted(it) { it.to_string().into() } else { it.clone() })
                    .collect()
            }
            ("pattern", Value::String(pattern)) if is_portable(pattern) => value.clone(),
            ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_))
            | ("enum", Value::Array(_))
            | ("format", Value::String(_))
            | ("uniqueItems" | "deprecated", Value::Bool(_))
            | ("const" | "default", _) => value.clone(),
            _ if COUNTS.contains(&keyword) && value.is_u64() => value.clone(),
            _ => return Ok(None),
        };
        Ok(Some((keyword, converted)))
    }
}

fn or_null(mut schema: Map<String, Value>) -> Value {
    if ["$ref", "allOf", "anyOf", "const"].iter().any(|keyword| schema.contains_key(*keyword)) {
        return json!({"anyOf": [schema, {"type": "null"}]});
    }
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string() && **kind != "null") {
        *kind = json!([kind.take(), "null"]);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
    schema.into()
}

/// Classes such as `\w`, and look-around, mean different things to different engines.
fn is_portable(pattern: &str) -> bool {
    !pattern.contains('\\') && !pattern.contains("(?") && regex::Regex::new(pattern).is_ok()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
