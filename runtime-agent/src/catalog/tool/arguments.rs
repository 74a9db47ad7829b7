//! Turns arguments as models send them into the arguments that the schema judges. Nothing is left out in silence, or where
//! that could turn one call into another.

use std::collections::HashMap;

use cameleer_control_proto::text;
use serde_json::Value;

use super::declared::{Declared, Types, type_name};
use super::schema::MOST_PROBLEMS;
use crate::call::Arguments;
use crate::limits::{JsonLimits, JsonSize};
use crate::number;

/// Whether `name` belongs to the runtime, so that nothing from outside may set it.
pub fn is_reserved_name(name: &str) -> bool {
    let starts = |prefix: &str| name.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix));
    starts("camel") || starts("org.apache.camel.")
}

/// What becomes of an argument that the schema does not declare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Undeclared {
    /// The call runs without it, and its answer says so.
    Drop,
    /// The call is refused: it may have been a `dry_run`.
    Refuse,
    /// The tool gets it, if the schema does not forbid that.
    Forward,
}

/// The arguments that would run.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub(crate) arguments: Arguments,
    /// The first few names that were dropped.
    pub(crate) dropped: Vec<String>,
}

/// What is done with one argument.
enum Reading {
    Keep,
    Absent,
    Drop,
    Refuse(String),
}

impl Declared {
    /// Why no caller could ever send some declared argument.
    pub(super) fn check(&self, undeclared: Undeclared) -> Vec<String> {
        let reserved =
            self.names().filter(|name| undeclared != Undeclared::Forward && is_reserved_name(name));
        reserved
            .map(|name| {
                format!("the argument `{name}` would always be dropped: its name starts with `camel`")
            })
            .collect()
    }

    /// Why a route or a rule could not tell some two arguments apart.
    pub(super) fn twins(&self) -> impl Iterator<Item = String> {
        case_twins(self.names())
            .map(|(a, b)| format!("the arguments `{a}` and `{b}` differ only in letter case"))
    }

    /// Deals with what is not declared, and gives a string the type that it spells.
    pub(super) fn prepare(
        &self,
        sent: Value,
        undeclared: Undeclared,
        limits: JsonLimits,
    ) -> Result<Prepared, Vec<String>> {
        let mut arguments = as_object(sent, limits).map_err(|problem| vec![format!("$: {problem}")])?;
        let field = |name: &str| format!("$.{}", text::cut(name, 80));
        let mut problems: Vec<_> = case_twins(arguments.keys().map(String::as_str))
            .filter(|(a, b)| !(self.has(a) && self.has(b)))
            .map(|(a, b)| format!("{}: differs from {} only in letter case", field(b), field(a)))
            .collect();
        let mut dropped = Vec::new();
        let mut size = JsonSize::default();

        arguments.retain(|name, value| {
            let problem = match self.read(name, value, undeclared) {
                Reading::Absent => return false,
                Reading::Drop => {
                    dropped.extend((dropped.len() < MOST_PROBLEMS).then(|| text::cut(name, 80).into_owned()));
                    return false;
                }
                Reading::Refuse(problem) => Some(problem),
                Reading::Keep => {
                    // The values that earlier arguments have taken are no longer to be had.
                    let left = JsonLimits { values: limits.values.saturating_sub(size.values), ..limits };
                    self.types(name).into_iter().for_each(|types| coerce(value, types, left));
                    size.values += JsonSize::of_value(value).values;
                    limits.check(value, 1).err()
                }
            };
            problems.extend(problem.map(|problem| format!("{}: {problem}", field(name))));
            true
        });
        problems.extend(limits.check_size(size).err().map(|problem| format!("$: {problem}")));
        problems.truncate(MOST_PROBLEMS);
        if problems.is_empty() { Ok(Prepared { arguments, dropped }) } else { Err(problems) }
    }

    fn read(&self, name: &str, value: &Value, undeclared: Undeclared) -> Reading {
        if undeclared != Undeclared::Forward && is_reserved_name(name) {
            return Reading::Drop;
        }
        if self.has(name) {
            let is_absent = value.is_null() && self.reads_null_as_absent(name);
            return if is_absent { Reading::Absent } else { Reading::Keep };
        }
        if let Some(meant) = self.names().find(|declared| loose(declared).eq(loose(name))) {
            return Reading::Refuse(format!("is not an argument; its name is {meant}"));
        }
        match undeclared {
            Undeclared::Forward => Reading::Keep,
            _ if self.tolerates(name) => Reading::Keep,
            _ if value.is_null() => Reading::Absent,
            Undeclared::Drop => Reading::Drop,
            Undeclared::Refuse => Reading::Refuse("is not an argument of this tool, so nothing ran".into()),
        }
    }
}

fn as_object(sent: Value, limits: JsonLimits) -> Result<Arguments, String> {
    let spelt = match sent {
        Value::Null => return Ok(Arguments::new()),
        Value::String(text) => {
            limits.check_size(JsonSize::of_text(text.as_bytes()))?;
            serde_json::from_str(&text).unwrap_or_default()
        }
        other => other,
    };
    match spelt {
        Value::Object(fields) => Ok(fields),
        _ => Err("is not a JSON object".into()),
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

fn coerce(value: &mut Value, types: &Types, limits: JsonLimits) {
    let mut kinds = types.iter().filter(|kind| *kind != "null");
    let (Some(kind), None) = (kinds.next().map(String::as_str), kinds.next()) else { return };
    if let Some(spelt) = value.as_str().and_then(|text| spelt_as(kind, text, limits)) {
        *value = spelt;
    }
    if let Some(integer) = value.as_number().filter(|_| kind == "integer").and_then(number::as_integer) {
        *value = integer.into();
    }
}

/// The value of the type `kind` that `text` spells exactly.
fn spelt_as(kind: &str, text: &str, limits: JsonLimits) -> Option<Value> {
    let is_scalar = !matches!(kind, "array" | "object");
    if kind == "string" || (is_scalar && text.trim() != text) {
        return None;
    }
    let parsed = limits.parse(text)?;
    let fits = type_name(&parsed) == kind || (parsed.is_number() && kind == "integer");
    fits.then_some(parsed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const LIMITS: JsonLimits = JsonLimits { depth: 4, values: 50 };

    fn prepare(schema: Value, sent: Value) -> Result<Value, Vec<String>> {
        prepare_with(Undeclared::Drop, schema, sent)
    }

    fn prepare_with(undeclared: Undeclared, schema: Value, sent: Value) -> Result<Value, Vec<String>> {
        Declared::of(&schema).prepare(sent, undeclared, LIMITS).map(|prepared| prepared.arguments.into())
    }

    #[test]
    fn an_undeclared_argument_is_dropped_aloud_refused_or_forwarded() {
        let schema = || json!({"properties": {"table": {}}});
        let sent = || json!({"table": "t", "simulate": true, "camelCase": 1});
        let prepared = Declared::of(&schema()).prepare(sent(), Undeclared::Drop, LIMITS).unwrap();
        assert_eq!(prepared.dropped, ["simulate", "camelCase"]);
        let refused = prepare_with(Undeclared::Refuse, schema(), sent()).unwrap_err();
        assert!(refused[0].starts_with("$.simulate: is not an argument"), "{refused:?}");
        assert_eq!(prepare_with(Undeclared::Forward, schema(), sent()), Ok(sent()));
    }

    #[test]
    fn arguments_behind_any_kind_of_reference_arrive() {
        let part = json!({"$id": "part.json", "$anchor": "part", "properties": {"n": {"type": "integer"}}});
        for reference in ["#part", "part.json", "https://example.com/part.json#part", "#/$defs/a%20b"] {
            let schema = json!({"$ref": reference, "$defs": {"a b": part}});
            assert_eq!(prepare(schema, json!({"n": "1", "other": 2})), Ok(json!({"n": 1})), "{reference}");
        }
        assert_eq!(prepare(json!({"$dynamicRef": "#later"}), json!({"n": 1})), Ok(json!({"n": 1})));
    }

    #[test]
    fn text_cannot_spell_more_values_than_may_be_sent() {
        let schema = json!({"properties": {"a": {"type": "array"}, "b": {"type": "array"}}});
        let text = Value::from(vec![0; 30]).to_string();
        let prepared = prepare(schema, json!({"a": text, "b": text})).unwrap();
        assert!(prepared["a"].is_array() && prepared["b"].is_string());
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
            (json!("number"), "0.10000000000000000001", "0.10000000000000000001".parse().unwrap()),
            (json!("object"), "[1]", json!("[1]")),
        ] {
            let prepared = prepare(json!({"properties": {"x": {"type": kind}}}), json!({"x": sent}));
            assert_eq!(prepared, Ok(json!({"x": expected})), "{kind} {sent}");
        }
    }

    #[test]
    fn null_is_absent_only_where_it_is_optional_and_not_allowed() {
        let nullable = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
        let schema = json!({"properties": {"a": {"enum": ["x"]}, "b": nullable, "c": {"type": "string"}, "d": {"type": "string", "nullable": true}}, "required": ["c"]});
        assert_eq!(
            prepare(schema, json!({"a": null, "b": null, "c": null, "d": null})),
            Ok(json!({"b": null, "c": null, "d": null}))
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
