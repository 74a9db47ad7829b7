//! `ai-resource:NAME` publishes a route as a resource, whose contents are the body that it ends with.

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cameleer_runtime_agent::{EntryKind, Listing, Setting, ToolError};
use regex::Regex;
use serde_json::{Value, json};

use super::consumer::{given, publish};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::run::pipeline::Route;
use crate::run::{Exchange, value};

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\+?(\w+)\}").expect("it is valid"));

pub(super) fn build(address: &mut Address, route: Arc<Route>, compiler: &mut Compiler) {
    let name = compiler.faults.keep(address.name());
    let missing = address.fault("needs a `resourceUri`, such as docs://manual");
    let uri = address.options.filled("resourceUri").ok_or(missing);
    let uri = compiler.faults.keep(uri.and_then(|uri| checked_uri(&uri, compiler))).unwrap_or_default();
    let options = &mut address.options;
    let mime_type = options.text("mimeType").unwrap_or_else(|| "text/plain".into());
    let is_encoded = options.flag("base64").unwrap_or(false);
    let mut entry = given(json!({
        "name": name,
        "title": options.text("title"),
        "description": options.text("description"),
        "mimeType": mime_type,
    }));
    let variables: Vec<_> = VARIABLE.captures_iter(&uri).map(|found| found[1].to_owned()).collect();
    entry[if variables.is_empty() { "uri" } else { "uriTemplate" }] = uri.into();
    variables
        .iter()
        .for_each(|variable| options.set(Setting::new(format!("parameter.{variable}.required"), "true")));

    let listing = Listing { kind: EntryKind::Resource, entry, provider: None };
    let result = Box::new(move |exchange: &Exchange| contents(exchange, &mime_type, is_encoded));
    publish(name.map(|name| format!("resource:{name}")), Some((listing, result)), address, route, compiler);
}

fn checked_uri(setting: &Setting, compiler: &Compiler) -> Result<String, cameleer_runtime_agent::Fault> {
    let uri = setting.value.trim();
    let example = VARIABLE.replace_all(uri, "x");
    if example.contains(['{', '}']) || url::Url::parse(&example).is_err() {
        return Err(setting.expected("a URI such as docs://manual, or a template such as orders://{id}"));
    }
    let mut others = compiler.tools.iter().map(|tool| tool.definition().to_mcp());
    if others.any(|other| other["uri"] == uri || other["uriTemplate"] == uri) {
        return Err(setting.fault(format!("another route publishes {uri}")));
    }
    Ok(uri.to_owned())
}

fn contents(exchange: &Exchange, mime_type: &str, is_encoded: bool) -> Result<Value, ToolError> {
    let body = value::text(&exchange.body);
    let kind = mime_type.split(';').next().unwrap_or_default().trim();
    let is_text =
        kind.starts_with("text/") || ["json", "xml", "yaml"].iter().any(|ending| kind.ends_with(ending));
    let contents = if is_encoded {
        let blob: String = body.split_whitespace().collect();
        BASE64_STANDARD.decode(&blob).map_err(|_| ToolError::Failed("its body is not base64".into()))?;
        json!({"mimeType": mime_type, "blob": blob})
    } else if is_text {
        json!({"mimeType": mime_type, "text": body})
    } else {
        json!({"mimeType": mime_type, "blob": BASE64_STANDARD.encode(&*body)})
    };
    Ok(json!({"contents": [contents]}))
}
