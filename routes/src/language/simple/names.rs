//! Checks that a call can have what a rule reads. A name that it cannot have is always null, and guards nothing.

use cameleer_control_proto::text::{cut, nearest};
use cameleer_runtime_agent::{RuleScope, is_reserved_name};
use regex::Regex;
use serde_json::Value;

use super::function::{Root, Store};
use super::navigation::Path;

/// The headers that describe any call.
const CALL_HEADERS: [&str; 5] = [
    "CamelAiToolName",
    "CamelAiToolPrincipal",
    "CamelAiToolCallId",
    "CamelAiToolConversationId",
    "CamelAiConversationId",
];

/// What is known of a caller that has authenticated, both as headers and as properties.
const IDENTITY: [&str; 5] = [
    "CamelMcpSecurityPrincipal",
    "CamelMcpSecurityPrincipalName",
    "CamelMcpSecurityPrincipalRoles",
    "CamelMcpSecurityPrincipalScopes",
    "CamelMcpSecurityMethod",
];

pub(super) fn check(root: &Root, path: &Path, tool: &RuleScope<'_>) -> Result<(), String> {
    let keys = path.literal_keys();
    match root {
        Root::Named(Store::Headers, _, Some(dotted)) if as_declared(dotted, tool).is_some() => Ok(()),
        Root::Named(Store::Headers, name, _) if is_reserved_name(name) => {
            let known = || CALL_HEADERS.into_iter().chain(IDENTITY);
            if known().any(|header| header.eq_ignore_ascii_case(name)) {
                return Ok(());
            }
            Err(unknown("a rule sees no header", name, known()))
        }
        Root::Named(Store::Headers, name, _) => {
            check_argument(as_declared(name, tool).unwrap_or(name), &keys, tool)
        }
        Root::Named(Store::Properties, name, _) if name.to_lowercase().starts_with("camelmcp") => {
            if IDENTITY.contains(&name.as_str()) {
                return Ok(());
            }
            Err(unknown("a rule sees no property", name, IDENTITY))
        }
        Root::Body => match keys.split_first() {
            Some((name, fields)) => check_argument(name, fields, tool),
            None => Ok(()),
        },
        Root::Exception | Root::RouteId => {
            Err("a rule is decided before any route runs, so it has no `exception` and no `routeId`".into())
        }
        // Other properties and variables are a calling route's. Where it has not set one, the rule is undecided.
        Root::Named(..) | Root::All(_) | Root::ExchangeId | Root::Now(_) | Root::Uuid => Ok(()),
    }
}

/// Checks that the argument at `root` can be `text`, if its schema lists what it can be.
pub(super) fn check_value(root: &Root, text: &str, tool: &RuleScope<'_>) -> Result<(), String> {
    let Root::Named(Store::Headers, header, None) = root else { return Ok(()) };
    let Some(name) = as_declared(header, tool) else { return Ok(()) };
    let shape = Shape::of(vec![tool.input_schema], tool.input_schema).member(name);
    let is_open =
        |part: &&Value| part.get("type").is_some_and(|kind| kind != "null") && part.get("enum").is_none();
    let listed = shape.parts.iter().filter_map(|part| part["enum"].as_array()).flatten();
    let words: Option<Vec<_>> = listed.filter(|it| !it.is_null()).map(Value::as_str).collect();
    match words.filter(|words| !words.is_empty() && !words.contains(&text) && !text.is_empty()) {
        Some(words) if !shape.parts.iter().any(is_open) => {
            Err(unknown(&format!("`{name}` is never"), text, words))
        }
        _ => Ok(()),
    }
}

/// The argument that the header `name` holds. Headers ignore case.
fn as_declared<'a>(name: &str, tool: &RuleScope<'a>) -> Option<&'a str> {
    tool.argument_names.iter().copied().find(|declared| declared.to_lowercase() == name.to_lowercase())
}

fn check_argument(name: &str, fields: &[String], tool: &RuleScope<'_>) -> Result<(), String> {
    let root = tool.input_schema;
    let arguments = Shape::of(vec![root], root);
    // A schema that is open and lists nothing gives no name to compare with.
    let takes_anything = tool.argument_names.is_empty() && arguments.allows_others() == Some(true);
    let is_declared = tool.argument_names.contains(&name);
    if !(is_declared || takes_anything || arguments.has_pattern_for(name)) {
        return Err(unknown("the tool declares no argument", name, tool.argument_names.iter().copied()));
    }

    let mut shape = arguments.member(name);
    let mut place = name.to_owned();
    for field in fields {
        if shape.lacks(field) {
            return Err(unknown(&format!("`{place}` declares no field"), field, shape.fields()));
        }
        shape = shape.member(field);
        place = format!("{place}.{field}");
    }
    Ok(())
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let hint = nearest(name, known).map(|near| format!("; did you mean `{near}`?"));
    format!("{what} `{}`{}", cut(name, 80), hint.unwrap_or_default())
}

/// All the schemas that speak of one value, through references and combinations.
struct Shape<'a> {
    parts: Vec<&'a Value>,
    root: &'a Value,
    /// Whether every reference could be followed.
    is_whole: bool,
}

impl<'a> Shape<'a> {
    fn of(mut pending: Vec<&'a Value>, root: &'a Value) -> Self {
        let mut shape = Self { parts: Vec::new(), root, is_whole: true };
        while let Some(part) = pending.pop() {
            if shape.parts.iter().any(|seen| std::ptr::eq(*seen, part)) {
                continue;
            }
            shape.parts.push(part);
            for keyword in ["allOf", "anyOf", "oneOf"] {
                pending.extend(part[keyword].as_array().into_iter().flatten());
            }
            pending.extend(["then", "else"].into_iter().filter_map(|keyword| part.get(keyword)));
            if let Some(reference) = part["$ref"].as_str() {
                let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
                shape.is_whole &= target.is_some();
                pending.extend(target);
            }
        }
        shape
    }

    /// The shape of the field or item `key`.
    fn member(&self, key: &str) -> Self {
        let of_part = |part: &&'a Value| part["properties"].get(key).or_else(|| part.get("items"));
        Self::of(self.parts.iter().filter_map(of_part).collect(), self.root)
    }

    fn keys_of(&self, keyword: &'static str) -> impl Iterator<Item = &'a str> {
        let maps = self.parts.iter().copied().filter_map(move |part| part[keyword].as_object());
        maps.flat_map(|map| map.keys()).map(String::as_str)
    }

    fn fields(&self) -> impl Iterator<Item = &'a str> {
        self.keys_of("properties")
    }

    fn has_pattern_for(&self, name: &str) -> bool {
        self.keys_of("patternProperties").any(|pattern| Regex::new(pattern).is_ok_and(|it| it.is_match(name)))
    }

    /// Whether it takes fields that it does not list, if it says.
    fn allows_others(&self) -> Option<bool> {
        let keywords = ["additionalProperties", "unevaluatedProperties"];
        let said = self.parts.iter().flat_map(|part| keywords.map(|keyword| part.get(keyword))).flatten();
        said.map(|others| *others != false).max()
    }

    /// Whether `field` cannot be there, or is a misspelling of one that is listed.
    fn lacks(&self, field: &str) -> bool {
        // On a map, `size` is also a method.
        let is_known = field == "size" || self.fields().any(|it| it == field) || self.has_pattern_for(field);
        let is_closed = self.allows_others() == Some(false);
        self.is_whole && !is_known && (is_closed || nearest(field, self.fields()).is_some())
    }
}
