//! Guesses values that a schema accepts, to show a model whose arguments were wrong.

use std::cell::Cell;

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value};

use super::schema::{listed, referenced};

/// Values to try against `root`, plainest first. The caller validates them.
pub(super) fn candidates(root: &Value) -> impl Iterator<Item = Value> {
    let attempts =
        [false, true].into_iter().flat_map(|all_fields| (0..4).map(move |branch| (all_fields, branch)));
    attempts.map(|(all_fields, branch)| {
        Guess { root, all_fields, branch, budget: Cell::new(2000) }.value(root, 0, 0)
    })
}

struct Guess<'a> {
    root: &'a Value,
    /// Fill optional fields too, for schemas that require them in ways that are not followed here.
    all_fields: bool,
    /// Which alternative of `anyOf` and `oneOf` to take.
    branch: usize,
    /// Schemas left to visit, so that a recursive or vast one ends.
    budget: Cell<usize>,
}

impl Guess<'_> {
    /// The `nth` value for `schema`. Different `nth` give different values where they can, for `uniqueItems`.
    fn value(&self, schema: &Value, nth: usize, depth: usize) -> Value {
        if depth > 16 {
            return Value::Null;
        }
        let schema = &Value::Object(self.flatten(schema, 0));
        let given =
            [listed(schema, "enum"), listed(schema, "examples")].into_iter().find_map(|it| it.get(nth));
        if let Some(value) = schema.get("const").or(given) {
            return value.clone();
        }
        let count = |keyword: &str| schema[keyword].as_u64().map(|count| count.min(1000) as usize);
        let mut types = listed(schema, "type").iter().filter_map(Value::as_str);
        let implied = if schema.get("properties").is_some() { "object" } else { "string" };
        match schema["type"].as_str().or(types.find(|kind| *kind != "null")).unwrap_or(implied) {
            "object" => self.object(schema, count("minProperties").unwrap_or(0), depth),
            "array" => {
                let first = listed(schema, "prefixItems");
                let usual = usize::from(depth < 4 && schema["items"] != false).max(first.len());
                let length =
                    count("minItems").unwrap_or(0).max(usual).min(count("maxItems").unwrap_or(usize::MAX));
                let rest = schema.get("contains").unwrap_or(&schema["items"]);
                let nth = |index| if schema["uniqueItems"] == true { index } else { 0 };
                (0..length)
                    .map(|index| self.value(first.get(index).unwrap_or(rest), nth(index), depth + 1))
                    .collect()
            }
            "integer" => number(schema, true, nth),
            "number" => number(schema, false, nth),
            "boolean" => nth.is_multiple_of(2).into(),
            "null" => Value::Null,
            _ => string(schema, count("minLength").unwrap_or(0), count("maxLength"), nth).into(),
        }
    }

    fn object(&self, schema: &Value, least: usize, depth: usize) -> Value {
        let declared = schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let optional = declared.take(if self.all_fields && depth < 3 { usize::MAX } else { least });
        let names = listed(schema, "required").iter().filter_map(Value::as_str).chain(optional);
        names.map(|name| (name, self.value(&schema["properties"][name], 0, depth + 1))).collect()
    }

    /// `schema` with what it refers to and the chosen alternatives merged in.
    fn flatten(&self, schema: &Value, depth: usize) -> Map<String, Value> {
        let Some(budget) = self.budget.get().checked_sub(1).filter(|_| depth < 16) else { return Map::new() };
        self.budget.set(budget);
        let mut merged = schema.as_object().cloned().unwrap_or_default();
        let chosen = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| {
            let branches = listed(schema, keyword);
            branches.get(self.branch).or(branches.first())
        });
        for part in referenced(schema, self.root).into_iter().chain(listed(schema, "allOf")).chain(chosen) {
            merge(&mut merged, self.flatten(part, depth + 1));
        }
        merged
    }
}

fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (keyword, value) in from {
        match (into.get_mut(&keyword), value) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => merge(ours, theirs),
            (Some(Value::Array(ours)), Value::Array(theirs)) if keyword == "required" => ours.extend(theirs),
            (Some(_), _) => {}
            (None, value) => drop(into.insert(keyword, value)),
        }
    }
}

fn number(schema: &Value, whole: bool, nth: usize) -> Value {
    let bound = |keyword: &str| schema[keyword].as_f64();
    let fits = |n: &f64| {
        bound("minimum").is_none_or(|b| *n >= b)
            && bound("maximum").is_none_or(|b| *n <= b)
            && bound("exclusiveMinimum").is_none_or(|b| *n > b)
            && bound("exclusiveMaximum").is_none_or(|b| *n < b)
            && (!whole || n.fract() == 0.0)
    };
    let low = bound("minimum").or(bound("exclusiveMinimum"));
    let high = bound("maximum").or(bound("exclusiveMaximum"));
    let step = bound("multipleOf").unwrap_or(1.0);
    let near =
        |start: f64| [0.0, 1.0, -1.0].map(|offset| ((start / step).ceil() + offset + nth as f64) * step);
    let middle = low.zip(high).map(|(low, high)| low.midpoint(high));
    let found =
        [Some(1.0), low, high].into_iter().flatten().flat_map(near).chain(middle).find(fits).unwrap_or(0.0);
    if found.fract() == 0.0 { (found as i64).into() } else { found.into() }
}

fn string(schema: &Value, shortest: usize, longest: Option<usize>, nth: usize) -> String {
    if let Some(pattern) = schema["pattern"].as_str().and_then(|pattern| regex_syntax::parse(pattern).ok()) {
        let spelt = (0..=shortest as u32).map(|extra| spell(&pattern, extra));
        return spelt
            .into_iter()
            .find(|text| !text.is_empty() && text.len() >= shortest)
            .unwrap_or_else(|| spell(&pattern, 1));
    }
    let text = match schema["format"].as_str() {
        Some("date") => "2030-01-31".into(),
        Some("date-time") => "2030-01-31T12:00:00Z".into(),
        Some("time") => "12:00:00Z".into(),
        Some("email") => "name@example.com".into(),
        Some("uri" | "url") => "https://example.com/".into(),
        Some("uuid") => "00000000-0000-4000-8000-000000000000".into(),
        Some("ipv4") => "192.0.2.1".into(),
        _ if nth > 0 => format!("{nth}text"),
        _ => "text".to_owned(),
    };
    format!("{text:x<shortest$}").chars().take(longest.unwrap_or(usize::MAX)).collect()
}

/// A text that matches `pattern`, with each repetition taken `extra` times more than it must be.
fn spell(pattern: &Hir, extra: u32) -> String {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into(),
        HirKind::Class(Class::Unicode(class)) => {
            let holds = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
            ['a', 'A', '1']
                .into_iter()
                .find(holds)
                .or(class.iter().next().map(|it| it.start()))
                .into_iter()
                .collect()
        }
        HirKind::Repetition(repeat) => {
            let once = spell(&repeat.sub, extra);
            let times = repeat.min.saturating_add(extra).min(repeat.max.unwrap_or(u32::MAX));
            once.repeat((times as usize).min(1000 / once.len().max(1)))
        }
        HirKind::Capture(group) => spell(&group.sub, extra),
        HirKind::Concat(parts) => parts.iter().map(|part| spell(part, extra)).collect(),
        HirKind::Alternation(branches) => spell(&branches[0], extra),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::catalog::tool::schema::Schema;

    #[test]
    fn demanding_schemas_get_an_example() {
        for field in [
            json!({"type": "string", "pattern": "^EU-[0-9]{4}(-[A-Z]+)?$"}),
            json!({"type": "string", "pattern": "^[a-f]+$", "minLength": 9}),
            json!({"type": "string", "maxLength": 2}),
            json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
            json!({"type": "integer", "minimum": 12, "multipleOf": 5}),
            json!({"type": "integer", "exclusiveMaximum": -3}),
            json!({"type": "array", "minItems": 3, "uniqueItems": true, "items": {"type": "integer"}}),
            json!({"oneOf": [{"not": {}}, {"$ref": "#/$defs/tree"}]}),
            json!({"allOf": [{"type": "object", "required": ["a"]}, {"properties": {"a": {"const": 7}}}]}),
        ] {
            let tree = json!({"type": "object", "required": ["kids"], "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}});
            let root = json!({"type": "object", "required": ["x"], "properties": {"x": field}, "$defs": {"tree": tree}});
            assert!(Schema::compile(root).unwrap().example().is_some(), "{field}");
        }
    }

    #[test]
    fn a_schema_that_nothing_passes_gets_none() {
        let schema =
            Schema::compile(json!({"required": ["x"], "type": "object", "properties": {"x": false}}));
        assert_eq!(schema.unwrap().example(), None);
    }
}
