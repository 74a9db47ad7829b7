//! A call's arguments as the page shows them: each value on its own, so that none can hide or reorder another.
//!
//! Values go as text, since a browser would round their numbers.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};
use similar::TextDiff;

/// With more values than this, each argument is one text.
const MOST_FIELDS: usize = 100;
const DIFF_PATIENCE: Duration = Duration::from_millis(100);
/// What coding agents and MCP servers call the two sides of an edit.
const EDITS: [(&str, &str); 4] =
    [("old_string", "new_string"), ("old_str", "new_str"), ("oldText", "newText"), ("old_text", "new_text")];

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Field {
    name: String,
    kind: Kind,
    text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// One line of JSON.
    Value,
    Lines,
    /// Each line starts with `+`, `-` or something else.
    Diff,
}

pub(super) fn of(arguments: &Value) -> Vec<Field> {
    let Value::Object(arguments) = arguments else { return Vec::new() };
    let mut fields = Vec::new();
    add_object("", arguments, &mut fields);
    if fields.len() <= MOST_FIELDS {
        return fields;
    }
    let whole = |name: &str, value: &Value| Field {
        name: name.into(),
        kind: Kind::Lines,
        text: format!("{value:#}"),
    };
    if arguments.len() > MOST_FIELDS {
        return vec![whole("", &arguments.clone().into())];
    }
    arguments.iter().map(|(name, value)| whole(name, value)).collect()
}

fn add_object(prefix: &str, object: &Map<String, Value>, fields: &mut Vec<Field>) {
    let side = |name: &str| object.get(name)?.as_str();
    let edit = EDITS
        .into_iter()
        .find(|(old, new)| side(old).is_some() && side(new).is_some_and(|new| Some(new) != side(old)));
    for (name, value) in object {
        match edit {
            Some((_, new)) if name == new => {}
            Some((old, new)) if name == old => fields.push(Field {
                name: format!("{prefix}{old} → {new}"),
                kind: Kind::Diff,
                text: difference(side(old).unwrap_or_default(), side(new).unwrap_or_default()),
            }),
            _ if name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) => {
                add(format!("{prefix}{name}"), value, fields)
            }
            // So a name with a dot cannot pass for a path.
            _ => add(format!("{prefix}{}", Value::from(name.as_str())), value, fields),
        }
    }
}

fn add(name: String, value: &Value, fields: &mut Vec<Field>) {
    if fields.len() > MOST_FIELDS {
        return;
    }
    let (kind, text) = match value {
        Value::Object(object) if !object.is_empty() => {
            return add_object(&format!("{name}."), object, fields);
        }
        Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_string()) => {
            return items
                .iter()
                .enumerate()
                .for_each(|(at, item)| add(format!("{name}[{at}]"), item, fields));
        }
        Value::String(text) if is_patch(text) => (Kind::Diff, text.clone()),
        Value::String(text) if text.contains('\n') => (Kind::Lines, text.clone()),
        other => (Kind::Value, other.to_string()),
    };
    fields.push(Field { name, kind, text });
}

fn is_patch(text: &str) -> bool {
    ["*** Begin Patch\n", "diff --git "].iter().any(|opening| text.starts_with(opening))
        || (text.starts_with("--- ") && text.contains("\n+++ "))
}

fn difference(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split('\n').filter(|_| !text.is_empty())));
    let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_slices(&old, &new);
    let lines: Vec<_> =
        diff.iter_all_changes().map(|change| format!("{}{}", change.tag(), change.value())).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(arguments: &Value) -> Vec<String> {
        of(arguments).iter().map(|field| format!("{} {:?} {}", field.name, field.kind, field.text)).collect()
    }

    #[test]
    fn each_value_stands_alone_and_an_edit_is_a_difference() {
        let arguments =
            json!({"to": {"iban": "1"}, "to.iban": 1, "edits": [{"oldText": "a\nb", "newText": "a\nc"}]});
        let expected =
            ["to.iban Value \"1\"", "\"to.iban\" Value 1", "edits[0].oldText → newText Diff  a\n-b\n+c"];
        assert_eq!(shown(&arguments), expected);
    }

    #[test]
    fn many_values_hide_no_argument() {
        let fields = of(&json!({"items": vec!["x"; 500], "amount": 900}));
        assert_eq!((fields.len(), fields[1].text.as_str()), (2, "900"));
    }
}
