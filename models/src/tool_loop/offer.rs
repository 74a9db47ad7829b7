//! Which tools a model is told of, and in what form. The envelope still enforces each schema whole.

use cameleer_runtime_agent::{Tool, discovery};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Run;
use crate::provider::Offer;

impl Run<'_> {
    /// Whether the tool is among those that the loop was given. No other can be called.
    pub(super) fn has_chosen(&self, tool: &Tool) -> bool {
        self.terms.tags.iter().any(|tag| tag == "*" || tool.definition().tags.contains(tag))
    }

    /// Which tools the model may know of now.
    pub(super) fn may_list(&self) -> impl Fn(&Tool) -> bool {
        let caller = &self.requester.caller;
        let is_enabled = self.requester.registry.enabled_for(&caller.principal);
        move |tool| self.has_chosen(tool) && tool.admits_roles(&caller.roles) && is_enabled(tool)
    }

    pub(super) fn is_offered(&self, name: &str) -> bool {
        (self.terms.searches && discovery::is_own(name))
            || self.requester.registry.tool(&self.real_name(name)).is_some_and(|tool| self.has_chosen(&tool))
    }

    pub(super) fn real_name(&self, name: &str) -> String {
        let registry = self.requester.registry;
        let behind_alias = || registry.tools().into_iter().find(|tool| alias(tool.name()) == name);
        registry.tool(name).or_else(behind_alias).map_or(name.into(), |tool| tool.name().into())
    }

    /// As of now, so that a switch takes a tool away between two turns.
    pub(super) fn offers(&self) -> Vec<Offer> {
        let registry = self.requester.registry;
        let searches = self.terms.searches;
        let is_direct =
            |tool: &Tool| !(searches && (tool.definition().searchable || discovery::is_own(tool.name())));
        let may_list = self.may_list();
        let direct = registry
            .tools()
            .into_iter()
            .filter(|tool| is_direct(tool) && may_list(tool))
            .map(|tool| tool.definition().to_mcp());
        let own = searches.then(|| discovery::definitions(registry, &may_list)).flatten();
        let offer = |mut tool: Value| Offer {
            name: alias(tool["name"].as_str().unwrap_or_default()),
            description: tool["description"].as_str().unwrap_or_default().into(),
            schema: portable(tool["inputSchema"].take()),
        };
        direct.chain(own.into_iter().flatten()).map(offer).collect()
    }
}

/// `name` if every provider takes it: up to 64 letters, digits, `_` and `-`, the first of them a letter.
pub(super) fn alias(name: &str) -> String {
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c);
    if name.len() <= 64 && !name.contains(is_odd) && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return name.into();
    }
    let start = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "t" };
    format!("{start}{:.54}_{}", name.replace(is_odd, "_"), const_hex::encode(&Sha256::digest(name)[..4]))
}

/// A looser schema that every provider takes. Several refuse a root that is not a plain object.
fn portable(mut schema: Value) -> Value {
    let mut properties = Map::new();
    gather(&schema, &schema, &mut properties, 0);
    if let Some(root) = schema.as_object_mut() {
        root.retain(|keyword, _| {
            ![
                "$schema", "$id", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then",
                "else",
            ]
            .contains(&keyword.as_str())
        });
        root.insert("properties".into(), properties.into());
    }
    spell_out(&mut schema);
    schema
}

/// The properties that the root and its alternatives name.
fn gather(schema: &Value, root: &Value, properties: &mut Map<String, Value>, depth: usize) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let known = properties.entry(name).or_insert_with(|| property.clone());
        if known != property {
            *known = json!({"anyOf": [known.take(), property]});
        }
    }
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let alternatives =
        ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    alternatives
        .chain(referred)
        .filter(|_| depth < 4)
        .for_each(|inner| gather(inner, root, properties, depth + 1));
}

/// OpenAI wants `items` on every array, and Ollama an object for every property.
fn spell_out(schema: &mut Value) {
    if schema.is_boolean() {
        *schema = json!({});
    }
    let is_array = schema["type"] == "array"
        || schema["type"].as_array().is_some_and(|kinds| kinds.contains(&json!("array")));
    let Some(keywords) = schema.as_object_mut() else { return };
    if is_array {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(spell_out)
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(each)) => {
                each.iter_mut().for_each(spell_out)
            }
            ("items", inner) | ("additionalProperties", inner @ Value::Object(_)) => spell_out(inner),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_and_a_name_are_made_portable() {
        let schema = json!({
            "$schema": "x", "type": "object", "$defs": {"b": {"properties": {"ids": {"type": "array"}}}},
            "oneOf": [{"properties": {"any": true}, "required": ["any"]}, {"$ref": "#/$defs/b"}],
        });
        let ids = json!({"type": "array", "items": {}});
        assert_eq!(
            portable(schema),
            json!({"type": "object", "$defs": {"b": {"properties": {"ids": ids}}}, "properties": {"any": {}, "ids": ids}})
        );
        assert!(
            alias("a.b") != alias("a_b")
                && alias("a.b").starts_with("a_b_")
                && alias(&"9".repeat(128)).len() == 64
        );
    }
}
