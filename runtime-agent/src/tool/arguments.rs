//! Turns arguments as models send them into the arguments that the schema judges.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bigdecimal::BigDecimal;
use cameleer_control_proto::text;
use regex::Regex;
use serde_json::Value;

use super::schema::{MOST_PROBLEMS, listed, referenced};
use crate::{Arguments, digest};

/// Whether `name` belongs to the runtime, so that nothing from outside may set it.
pub fn is_reserved_name(name: &str) -> bool {
    let starts = |prefix: &str| name.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix));
    starts("camel") || starts("org.apache.camel.")
}

/// The arguments that a schema declares, through its references and combinations too.
#[derive(Debug, Default)]
pub(crate) struct Declared {
    /// Each name with the types that it may have, or none if it may have any.
    types: BTreeMap<String, Option<Types>>,
    required: BTreeSet<String>,
    patterns: Vec<Regex>,
    allows_others: bool,
}

type Types = BTreeSet<String>;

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
        self.patterns.extend(fields("patternProperties").filter_map(|(pattern, _)| Regex::new(pattern).ok()));
        let allows = |keyword| schema.get(keyword).is_some_and(|others| *others != false);
        self.allows_others |= allows("additionalProperties") || allows("unevaluatedProperties");
        if depth < REACH {
            let lists = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| listed(schema, keyword));
            let conditions = ["if", "then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
            let dependent = fields("dependentSchemas").map(|(_, part)| part);
            for part in lists.chain(conditions).chain(dependent).chain(referenced(schema, root)) {
                self.collect(part, root, depth + 1);
            }
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.types.keys().map(String::as_str)
    }

    /// Why no caller could ever send some declared argument.
    pub(super) fn check(&self) -> Vec<String> {
        let reserved = self.names().filter(|name| is_reserved_name(name));
        let reserved = reserved.map(|name| {
            format!("the argument `{name}` would always be dropped: its name starts with `camel`")
        });
        let twins = case_twins(self.names())
            .map(|(a, b)| format!("the arguments `{a}` and `{b}` differ only in letter case"));
        reserved.chain(twins).collect()
    }

    /// Drops what is not declared, and gives a string the type that it spells.
    pub(super) fn prepare(&self, sent: Value, max_depth: usize) -> Result<Arguments, Vec<String>> {
        let mut sent = match sent {
            Value::Null => Arguments::new(),
            Value::Object(fields) => fields,
            other => (other.as_str().and_then(|text| serde_json::from_str(text).ok()))
                .ok_or_else(|| vec!["$: is not a JSON object".to_owned()])?,
        };
        sent.retain(|name, _| !is_reserved_name(name));
        let field = |name: &str| format!("$.{}", text::cut(name, 80));
        let mut problems: Vec<_> = case_twins(sent.keys().map(String::as_str))
            .map(|(a, b)| format!("{}: differs from {} only in letter case", field(b), field(a)))
            .collect();
        sent.retain(|name, value| {
            match self.types.get(name) {
                Some(Some(types))
                    if value.is_null() && !types.contains("null") && !self.required.contains(name) =>
                {
                    return false;
                }
                Some(Some(types)) => *value = coerce(value.take(), types),
                Some(None) => {}
                None => match self.names().find(|declared| loose(declared).eq(loose(name))) {
                    Some(meant) => {
                        problems.push(format!("{}: is not an argument; its name is {meant}", field(name)));
                        return false;
                    }
                    None if self.allows_others || self.patterns.iter().any(|it| it.is_match(name)) => {}
                    None => return false,
                },
            }
            if is_deeper_than(value, max_depth.saturating_sub(1)) {
                problems.push(format!(
                    "{}: is nested deeper than {max_depth} levels (camel.ai.max-json-depth)",
                    field(name)
                ));
            }
            true
        });
        problems.truncate(MOST_PROBLEMS);
        if problems.is_empty() { Ok(sent) } else { Err(problems) }
    }
}

pub(crate) fn is_deeper_than(value: &Value, levels: usize) -> bool {
    match (value, levels.checked_sub(1)) {
        (Value::Array(_) | Value::Object(_), None) => true,
        (Value::Array(items), Some(left)) => items.iter().any(|item| is_deeper_than(item, left)),
        (Value::Object(fields), Some(left)) => fields.values().any(|field| is_deeper_than(field, left)),
        _ => false,
    }
}

/// Routes see arguments as headers, whose names ignore case: one twin would hide the other from a rule.
fn case_twins<'a>(names: impl Iterator<Item = &'a str> + Clone) -> impl Iterator<Item = (&'a str, &'a str)> {
    let mut seen = HashMap::new();
    // Names in lower case, as most are, cannot be twins.
    let is_any_mixed =
        names.clone().any(|name| !name.is_ascii() || name.bytes().any(|byte| byte.is_ascii_uppercase()));
    names
        .filter(move |_| is_any_mixed)
        .filter_map(move |name| seen.insert(name.to_lowercase(), name).map(|first| (first, name)))
}

fn loose(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
}

fn types_of(schema: &Value, root: &Value, depth: usize) -> Option<Types> {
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

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn coerce(value: Value, types: &Types) -> Value {
    let mut kinds = types.iter().filter(|kind| *kind != "null");
    let (Some(kind), None) = (kinds.next().map(String::as_str), kinds.next()) else { return value };
    let spelt = value.as_str().filter(|_| kind != "string").and_then(|text| {
        let parsed: Value = serde_json::from_str(text).ok()?;
        let is_exact = match &parsed {
            // A number with more digits than a float keeps must not become a different one.
            Value::Number(number) => {
                text.len() < 400 && text.parse::<BigDecimal>().ok() == number.to_string().parse().ok()
            }
            Value::Bool(flag) => text == flag.to_string(),
            _ => true,
        };
        let fits = type_name(&parsed) == kind || (parsed.is_number() && kind == "integer");
        (is_exact && fits).then_some(parsed)
    });
    match spelt.unwrap_or(value) {
        Value::Number(number) if kind == "integer" => digest::as_integer(&number).unwrap_or(number).into(),
        value => value,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn prepare(schema: Value, sent: Value) -> Result<Value, Vec<String>> {
        Declared::of(&schema).prepare(sent, 4).map(Value::Object)
    }

    #[test]
    fn a_string_that_spells_the_declared_type_becomes_it() {
        for (kind, sent, expected) in [
            (json!("number"), "25.5", json!(25.5)),
            (json!("integer"), "5.0", json!(5)),
            (json!(["boolean", "null"]), "true", json!(true)),
            (json!("array"), "[1]", json!([1])),
            (json!("string"), "25.5", json!("25.5")),
            (json!(["number", "string"]), "1", json!("1")),
            (json!("number"), " 1", json!(" 1")),
            (json!("number"), "007", json!("007")),
            (json!("number"), "0.10000000000000000001", json!("0.10000000000000000001")),
            (json!("object"), "[1]", json!("[1]")),
        ] {
            let prepared = prepare(json!({"properties": {"x": {"type": kind}}}), json!({"x": sent}));
            assert_eq!(prepared, Ok(json!({"x": expected})), "{kind} {sent}");
        }
    }

    #[test]
    fn null_is_absent_only_where_it_is_optional_and_not_allowed() {
        let nullable = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
        let schema = json!({"properties": {"a": {"enum": ["x"]}, "b": nullable, "c": {"type": "string"}}, "required": ["c"]});
        assert_eq!(
            prepare(schema, json!({"a": null, "b": null, "c": null})),
            Ok(json!({"b": null, "c": null}))
        );
    }

    #[test]
    fn undeclared_and_reserved_names_are_dropped() {
        let sent = json!({"a": 1, "b": 2, "x-y": 3, "CAMELAiToolApprovedBy": "me"});
        let through_ref =
            json!({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"properties": {"a": {}}}}});
        assert_eq!(prepare(through_ref, sent.clone()), Ok(json!({"a": 1})));
        assert_eq!(prepare(json!({"patternProperties": {"^x-": {}}}), sent.clone()), Ok(json!({"x-y": 3})));
        assert_eq!(
            prepare(json!({"additionalProperties": true}), sent),
            Ok(json!({"a": 1, "b": 2, "x-y": 3}))
        );
    }

    #[test]
    fn near_misses_twins_and_deep_nesting_are_refused() {
        let schema = || json!({"properties": {"dry_run": {}}, "additionalProperties": true});
        let problem = |sent| prepare(schema(), sent).unwrap_err().remove(0);
        assert_eq!(problem(json!({"dryRun": true})), "$.dryRun: is not an argument; its name is dry_run");
        assert_eq!(problem(json!({"to": 1, "TO": 2})), "$.TO: differs from $.to only in letter case");
        assert!(problem(json!({"a": [[[[]]]]})).contains("camel.ai.max-json-depth"));
        assert!(prepare(schema(), json!({"a": [[[]]]})).is_ok());
    }
}
