//! `ai-prompt:NAME` publishes a route as a prompt, whose messages are the body that it ends with.

use std::sync::Arc;

use cameleer_runtime_agent::{EntryKind, Listing, Options, Setting, ToolError};
use serde_json::{Map, Value, json};

use super::consumer::{given, publish};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::run::pipeline::Route;
use crate::run::{Exchange, value};

pub(super) fn build(address: &mut Address, route: Arc<Route>, compiler: &mut Compiler) {
    let name = compiler.faults.keep(address.name());
    let options = &mut address.options;
    let description = options.text("description");
    let entry = given(json!({
        "name": name,
        "title": options.text("title"),
        "description": description,
        "arguments": arguments(options),
    }));
    let listing = Listing { kind: EntryKind::Prompt, entry, provider: None };
    let result = Box::new(move |exchange: &Exchange| {
        Ok(given(json!({"description": description, "messages": messages(&exchange.body)?})))
    });
    publish(name.map(|name| format!("prompt:{name}")), Some((listing, result)), address, route, compiler);
}

/// Reads `argument.NAME.description` and `argument.NAME.required`, and declares each as a parameter of the type `string`.
fn arguments(options: &mut Options) -> Vec<Value> {
    let mut arguments = Map::new();
    for (key, setting) in options.take_prefixed("argument.") {
        let (name, attribute) = key.split_once('.').unwrap_or((&key, ""));
        let argument = arguments.entry(name).or_insert_with(|| json!({"name": name}));
        match attribute.to_ascii_lowercase().as_str() {
            "description" => argument["description"] = setting.value.trim().into(),
            "required" => argument["required"] = (setting.flag() == Ok(true)).into(),
            _ => {
                let fault = setting.origin.fault(format!("unknown prompt option `{}`", setting.key));
                options.faults().push(fault.hint("an argument has a `description`, and may be `required`"));
                continue;
            }
        }
        options.set(Setting { key: format!("parameter.{key}"), ..setting });
    }
    arguments.into_values().collect()
}

/// Only a list is several messages. Text that spells one may be a caller's, and stays text.
fn messages(body: &Value) -> Result<Vec<Value>, ToolError> {
    let text_block = |text: &Value| json!({"type": "text", "text": value::text(text)});
    let message = |item: &Value| match (item["role"].as_str(), &item["content"]) {
        _ if !item.is_object() => Ok(json!({"role": "user", "content": text_block(item)})),
        (Some(role @ ("user" | "assistant")), text @ Value::String(_)) => {
            Ok(json!({"role": role, "content": text_block(text)}))
        }
        (Some(role @ ("user" | "assistant")), block) if block["type"].is_string() => {
            Ok(json!({"role": role, "content": block}))
        }
        _ => Err(ToolError::Failed(
            "a message needs the `role` user or assistant, and text or a block as its `content`".into(),
        )),
    };
    match body {
        Value::Array(items) => items.iter().map(message).collect(),
        one => Ok(vec![json!({"role": "user", "content": text_block(one)})]),
    }
}
