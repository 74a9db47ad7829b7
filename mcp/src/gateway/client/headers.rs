//! The headers in which revision 2026-07-28 repeats parts of a request, for whatever routes it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::Request;

pub(super) fn repeat(request: &Request<'_>, headers: &mut HeaderMap) {
    let params = &request.params;
    headers.insert(const { HeaderName::from_static("mcp-method") }, encoded(request.method));
    let named = match request.method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params["taskId"].as_str(),
        "resources/read" => params["uri"].as_str(),
        _ => None,
    };
    headers.extend(named.map(|name| (const { HeaderName::from_static("mcp-name") }, encoded(name))));
    request.schema.into_iter().for_each(|schema| repeat_arguments(schema, &params["arguments"], headers));
}

fn repeat_arguments(schema: &Value, arguments: &Value, headers: &mut HeaderMap) {
    for (name, argument) in arguments.as_object().into_iter().flatten() {
        let property = &schema["properties"][name];
        let header = property["x-mcp-header"]
            .as_str()
            .and_then(|it| HeaderName::try_from(format!("mcp-param-{it}")).ok());
        match (argument, header) {
            (Value::Object(_), _) => repeat_arguments(property, argument, headers),
            (Value::String(text), Some(header)) => _ = headers.insert(header, encoded(text)),
            (Value::Bool(_) | Value::Number(_), Some(header)) => {
                _ = headers.insert(header, encoded(&argument.to_string()))
            }
            _ => {}
        }
    }
}

fn encoded(text: &str) -> HeaderValue {
    let is_plain = text.trim() == text
        && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if is_plain {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", BASE64_STANDARD.encode(text)))
    };
    value.expect("it is printable ASCII")
}
