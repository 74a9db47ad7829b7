//! The body of a request: which of its media types is sent, and how a value is written as that.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::description::Description;
use super::schema::items;
use super::style::Style;
use crate::run::value::text;

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

pub(super) enum Media {
    Json(String),
    /// With the style of each field that names one.
    Form(HashMap<String, Style>),
    /// With the fields that are files.
    Multipart(Vec<String>),
    Text(String),
    File(String),
}

impl Media {
    /// The one of `content` that is sent, with its schema.
    pub(super) fn choose<'a>(
        content: &'a Value,
        description: &'a Description,
    ) -> Result<(Self, &'a Value), String> {
        let rank = |kind: &str| match kind.split(';').next().unwrap_or_default().trim() {
            "application/json" => 0,
            "application/merge-patch+json" => 1,
            kind if kind.ends_with("json") => 2,
            "*/*" | "application/*" => 3,
            FORM => 4,
            MULTIPART => 5,
            _ => 6,
        };
        let offered = content.as_object().into_iter().flatten();
        let (kind, described) =
            offered.min_by_key(|(kind, _)| rank(kind)).ok_or("its body has no media type")?;
        let schema = &described["schema"];
        let resolved = description.resolve(schema)?;
        let media = match rank(kind) {
            3 if is_file(resolved, description) => Self::File("application/octet-stream".into()),
            3 => Self::Json("application/json".into()),
            0..=2 => Self::Json(kind.clone()),
            4 => {
                let encodings = described["encoding"].as_object().into_iter().flatten();
                let styled = encodings.filter(|(_, it)| it.get("style").or(it.get("explode")).is_some());
                let styles = styled.map(|(field, it)| Ok((field.clone(), Style::read(it, "form")?)));
                Self::Form(styles.collect::<Result<_, String>>()?)
            }
            5 => Self::Multipart(Vec::new()),
            _ if resolved["type"] == "object"
                || resolved["type"] == "array"
                || resolved.get("properties").is_some() =>
            {
                return Err(format!("a body of the type {kind} cannot be written"));
            }
            _ if kind.starts_with("text/") => Self::Text(kind.replace('*', "plain")),
            _ => Self::File(kind.clone()),
        };
        Ok((media, schema))
    }

    /// The content type and the bytes, or what the caller must mend.
    pub(super) fn write(&self, value: &Value) -> Result<(String, Vec<u8>), String> {
        let fields = || value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        Ok(match self {
            Self::Json(kind) => (kind.clone(), value.to_string().into()),
            Self::Text(kind) => (kind.clone(), text(value).into_owned().into()),
            Self::File(kind) => (value["contentType"].as_str().unwrap_or(kind).into(), contents(value)?),
            Self::Form(styles) => {
                let usual = Style::read(&Value::Null, "form")?;
                let style = |name, value: &Value| {
                    styles.get(name).copied().unwrap_or(if value.is_object() { Style::JSON } else { usual })
                };
                let pairs: Vec<_> =
                    fields().flat_map(|(name, value)| style(name, value).pairs(name, value)).collect();
                (FORM.into(), pairs.join("&").into())
            }
            Self::Multipart(files) => {
                let boundary = uuid::Uuid::new_v4().simple().to_string();
                let mut bytes = Vec::new();
                for (name, value) in fields() {
                    let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    for part in parts {
                        bytes.extend(format!("--{boundary}\r\n").as_bytes());
                        write_part(name, part, files.contains(name), &mut bytes)?;
                    }
                }
                bytes.extend(format!("--{boundary}--\r\n").as_bytes());
                (format!("{MULTIPART}; boundary={boundary}"), bytes)
            }
        })
    }
}

fn write_part(name: &str, value: &Value, is_file: bool, to: &mut Vec<u8>) -> Result<(), String> {
    // As browsers do, so that no name ends its header.
    let quoted = |text: &str| text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    let mut head = format!("Content-Disposition: form-data; name=\"{}\"", quoted(name));
    if is_file {
        let kind = value["contentType"].as_str().unwrap_or("application/octet-stream");
        let filename = value["filename"].as_str().unwrap_or(name);
        head += &format!("; filename=\"{}\"\r\nContent-Type: {}", quoted(filename), quoted(kind));
    } else if value.is_object() {
        head += "\r\nContent-Type: application/json";
    }
    to.extend(head.as_bytes());
    to.extend(b"\r\n\r\n");
    to.extend(if is_file { contents(value)? } else { text(value).into_owned().into() });
    to.extend(b"\r\n");
    Ok(())
}

/// Whether `schema` stands for a file, or for a list of them.
pub(super) fn is_file(schema: &Value, description: &Description) -> bool {
    let is_one = |schema: &Value| {
        let is_bytes = |it: &Value| {
            it["format"] == "binary"
                || (it.get("contentMediaType").is_some() && it.get("contentEncoding").is_none())
        };
        description.resolve(schema).is_ok_and(is_bytes)
    };
    items(&schema["anyOf"]).iter().chain([schema]).any(|it| is_one(it) || is_one(&it["items"]))
}

/// How a caller gives a file. It can never name one of this machine's.
pub(super) fn file_schema(original: &Value) -> Value {
    let file = json!({
        "type": "object",
        "description": "A file: give its content as `text` or as `base64`",
        "properties": {
            "filename": {"type": "string"},
            "contentType": {"type": "string"},
            "text": {"type": "string"},
            "base64": {"type": "string"},
        },
        "additionalProperties": false,
    });
    let is_list = items(&original["anyOf"]).iter().chain([original]).any(|it| it["type"] == "array");
    if is_list { json!({"type": "array", "items": file}) } else { file }
}

fn contents(file: &Value) -> Result<Vec<u8>, String> {
    match (file["text"].as_str(), file["base64"].as_str()) {
        (Some(text), None) => Ok(text.into()),
        (None, Some(encoded)) => {
            BASE64_STANDARD.decode(encoded.trim()).map_err(|_| "a file's `base64` is not Base64".into())
        }
        _ => Err("a file needs either `text` or `base64`".into()),
    }
}
