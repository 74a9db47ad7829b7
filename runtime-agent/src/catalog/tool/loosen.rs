//! Takes out of another server's schema what we might not judge as that server does. It only ever allows more, and the
//! server still checks the rest.

use serde_json::{Map, Value};

/// Their values are data, and not schemas.
const DATA: [&str; 4] = ["const", "enum", "default", "examples"];
/// Their keys are names, and not keywords.
const MAPS: [&str; 5] = ["properties", "$defs", "definitions", "dependentSchemas", "dependencies"];

pub(super) fn loosen(schema: &mut Value) {
    let mut has_loosened = false;
    visit(schema, &mut |keywords| has_loosened |= drop_dialects(keywords));
    if has_loosened {
        visit(schema, &mut drop_negations);
    }
}

fn visit(schema: &mut Value, change: &mut dyn FnMut(&mut Map<String, Value>)) {
    let keywords = match schema {
        Value::Array(parts) => return parts.iter_mut().for_each(|part| visit(part, change)),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    change(keywords);
    for (keyword, value) in keywords.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
        match value {
            Value::Object(named) if MAPS.contains(&keyword.as_str()) => {
                named.values_mut().for_each(|part| visit(part, change));
            }
            part => visit(part, change),
        }
    }
}

/// Removes the keywords on which validators differ, and says whether there were any.
fn drop_dialects(keywords: &mut Map<String, Value>) -> bool {
    let before = keywords.len();
    for keyword in ["format", "contentEncoding", "contentMediaType"] {
        keywords.shift_remove(keyword);
    }
    if keywords.get("pattern").and_then(Value::as_str).is_some_and(|pattern| !is_portable(pattern)) {
        keywords.shift_remove("pattern");
    }
    if keywords.shift_remove("patternProperties").is_some() {
        keywords.shift_remove("additionalProperties");
    }
    keywords.len() < before
}

/// `\w`, `\d` and `\b` know Unicode in Python and not in JavaScript, and other escapes exist in only one of them.
fn is_portable(pattern: &str) -> bool {
    let has_class =
        pattern.as_bytes().windows(2).any(|pair| pair[0] == b'\\' && pair[1].is_ascii_alphanumeric());
    !has_class && !pattern.contains("(?") && regex::Regex::new(pattern).is_ok()
}

/// Under these, a part that allows more could make the whole allow less.
fn drop_negations(keywords: &mut Map<String, Value>) {
    for keyword in ["not", "if", "then", "else", "maxContains", "unevaluatedProperties"] {
        keywords.shift_remove(keyword);
    }
    if let Some(choices) = keywords.shift_remove("oneOf") {
        keywords.entry("anyOf").or_insert(choices);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::catalog::tool::Schema;

    fn allows(property: serde_json::Value, value: serde_json::Value) -> bool {
        let schema =
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"format": property}});
        Schema::of_another_server(schema).problems(&json!({"format": value})).is_empty()
    }

    #[test]
    fn what_validators_differ_on_is_left_to_the_server() {
        for (property, value) in [
            (json!({"pattern": r"^[\w-.]+$"}), "Köln"),
            (json!({"pattern": r"^a\Z"}), "a"),
            (json!({"format": "uri"}), "https://example.org/wiki/Köln"),
            (json!({"oneOf": [{"pattern": r"^\d$"}, {"pattern": r"^\D$"}]}), "1"),
            (json!({"not": {"format": "date"}}), "soon"),
            (json!({"$ref": "#/$defs/gone"}), "any"),
        ] {
            assert!(allows(property.clone(), value.into()), "{property}");
        }
    }

    #[test]
    fn the_rest_is_still_checked() {
        assert!(!allows(json!({"type": "string", "format": "uri"}), json!(1)));
        assert!(!allows(json!({"pattern": "^[a-z]+$"}), json!("A")));
        assert!(!allows(json!({"const": {"format": "x"}}), json!({})));
    }
}
