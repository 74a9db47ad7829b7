//! The arguments that a schema declares, through its references and combinations too.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::Value;

use super::schema::{listed, referenced};

#[derive(Debug, Default)]
pub(crate) struct Declared {
    /// Each name with the types that it may have, or none if it may have any.
    types: BTreeMap<String, Option<Types>>,
    required: BTreeSet<String>,
    patterns: Vec<Regex>,
    /// The schema takes other names too, or has parts that cannot be followed here.
    allows_others: bool,
}

pub(super) type Types = BTreeSet<String>;

/// How many `$ref` and combinations deep a schema is followed. It ends cycles.
const REACH: usize = 6;

impl Declared {
    pub(super) fn of(root: &Value) -> Self {
        let mut declared = Self::default();
        declared.collect(root, root, 0);
        declared.required =
            listed(root, "required").iter().filter_map(Value::as_str).map(str::to_owned).collect();
        declared
    }

    fn collect(&mut self, schema: &Value, root: &Value, depth: usize) {
        let fields = |keyword: &str| schema.get(keyword).and_then(Value::as_object).into_iter().flatten();
        for (name, property) in fields("properties") {
            let known = self.types.entry(name.clone()).or_default();
            if let Some(types) = types_of(property, root, 0) {
                known.get_or_insert_default().extend(types);
            }
        }
        for name in listed(schema, "required").iter().filter_map(Value::as_str) {
            self.types.entry(name.to_owned()).or_default();
        }
        for (pattern, _) in fields("patternProperties") {
            match Regex::new(pattern) {
                Ok(pattern) => self.patterns.push(pattern),
                Err(_) => self.allows_others = true,
            }
        }
        let allows = |keyword| schema.get(keyword).is_some_and(|others| *others != false);
        self.allows_others |= allows("additionalProperties") || allows("unevaluatedProperties");

        let target = referenced(schema, root);
        let refers = ["$ref", "$dynamicRef"].into_iter().any(|keyword| schema.get(keyword).is_some());
        self.allows_others |= refers && target.is_none();

        let lists = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| listed(schema, keyword));
        let conditions = ["if", "then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
        let dependent = fields("dependentSchemas").chain(fields("dependencies")).map(|(_, part)| part);
        for part in lists.chain(conditions).chain(dependent).chain(target) {
            if depth < REACH {
                self.collect(part, root, depth + 1);
            } else {
                self.allows_others = true;
            }
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.types.keys().map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.types.contains_key(name)
    }

    /// Whether the schema takes `name` without declaring it.
    pub(super) fn tolerates(&self, name: &str) -> bool {
        self.allows_others || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }

    pub(super) fn types(&self, name: &str) -> Option<&Types> {
        self.types.get(name)?.as_ref()
    }

    /// Whether a null for `name` can only mean that it was left out.
    pub(super) fn reads_null_as_absent(&self, name: &str) -> bool {
        self.types(name).is_some_and(|types| !types.contains("null")) && !self.required.contains(name)
    }
}

fn types_of(schema: &Value, root: &Value, depth: usize) -> Option<Types> {
    let mut types = stated_types(schema, root, depth)?;
    if schema["nullable"] == true {
        types.insert("null".into());
    }
    Some(types)
}

fn stated_types(schema: &Value, root: &Value, depth: usize) -> Option<Types> {
    if let Some(declared) = schema.get("type") {
        let names = listed(schema, "type").iter().chain([declared]);
        return Some(names.filter_map(Value::as_str).map(str::to_owned).collect());
    }
    let values: Types =
        listed(schema, "enum").iter().chain(schema.get("const")).map(|it| type_name(it).into()).collect();
    if !values.is_empty() || depth == REACH {
        return Some(values).filter(|values| !values.is_empty());
    }
    let of = |part| types_of(part, root, depth + 1);
    let branches: Option<Vec<_>> =
        listed(schema, "anyOf").iter().chain(listed(schema, "oneOf")).map(of).collect();
    let any = branches.filter(|branches| !branches.is_empty()).map(|it| it.into_iter().flatten().collect());
    any.or_else(|| referenced(schema, root).into_iter().chain(listed(schema, "allOf")).find_map(of))
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
