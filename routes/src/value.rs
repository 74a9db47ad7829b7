//! How the values in a message are read as text, truth and numbers. Every value is a JSON value.

use std::borrow::Cow;

use bigdecimal::BigDecimal;
use serde_json::Value;

use crate::Exception;

/// A value as text: nothing for null, and JSON for a list or map.
pub(crate) fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// A value is true unless it is null or false.
pub(crate) fn is_true(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.trim().eq_ignore_ascii_case("false"),
        _ => true,
    }
}

/// A number, or text that spells one, exactly as it is written.
pub(crate) fn decimal(value: &Value) -> Option<BigDecimal> {
    let text = (value.is_number() || value.is_string()).then(|| text(value))?;
    // The bounds keep a caller from choosing how long a comparison takes.
    let is_small = text.len() <= 400 && text.split(['e', 'E']).nth(1).is_none_or(|power| power.len() <= 4);
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    (is_small && is_plain).then(|| text.parse().ok()).flatten()
}

/// The value itself if it is a list or map, or else the one that its text spells.
pub(crate) fn tree(value: &Value) -> Option<Cow<'_, Value>> {
    match value {
        Value::Array(_) | Value::Object(_) => Some(Cow::Borrowed(value)),
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            serde_json::from_str(text).ok().map(Cow::Owned)
        }
        _ => None,
    }
}

/// The items of a list, or of comma-separated text.
pub(crate) fn items(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.clone(),
        Value::String(text) if text.is_empty() => Vec::new(),
        Value::String(text) => text.split(',').map(Value::from).collect(),
        one => vec![one.clone()],
    }
}

/// A Java type that a value can be converted to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Any,
    Text,
    Integer,
    Number,
    Boolean,
    Map,
    List,
}

impl Type {
    pub(crate) fn named(name: &str) -> Result<Self, String> {
        let simple = name.trim().trim_end_matches(".class").rsplit('.').next().unwrap_or_default();
        Ok(match simple.to_ascii_lowercase().as_str() {
            "object" | "jsonnode" => Self::Any,
            "string" | "byte[]" => Self::Text,
            "int" | "integer" | "long" | "short" | "biginteger" => Self::Integer,
            "double" | "float" | "number" | "bigdecimal" => Self::Number,
            "bool" | "boolean" => Self::Boolean,
            "map" | "hashmap" | "linkedhashmap" | "jsonobject" => Self::Map,
            "list" | "arraylist" | "jsonarray" => Self::List,
            _ => {
                return Err(format!(
                    "`{name}` is not one of the types String, Integer, Double, Boolean, Map and List"
                ));
            }
        })
    }

    pub(crate) fn convert(self, value: Value) -> Result<Value, Exception> {
        let converted = match self {
            _ if value.is_null() => return Ok(value),
            Self::Any => return Ok(value),
            Self::Text => Some(text(&value).into()),
            Self::Integer => value.as_f64().filter(|_| value.is_f64()).map_or_else(
                || text(&value).trim().parse::<i64>().ok().map(Value::from),
                |number| (number.abs() < 9e18).then(|| Value::from(number as i64)),
            ),
            Self::Number => serde_json::from_str(&text(&value)).ok().filter(Value::is_number),
            Self::Boolean => text(&value).trim().to_ascii_lowercase().parse().ok().map(Value::Bool),
            Self::Map => tree(&value).map(Cow::into_owned).filter(Value::is_object),
            Self::List => tree(&value)
                .map(Cow::into_owned)
                .filter(Value::is_array)
                .or_else(|| Some(items(&value).into())),
        };
        converted.ok_or_else(|| {
            Exception::new(
                "org.apache.camel.TypeConversionException",
                format!("the value cannot be converted to {self:?}"),
            )
        })
    }
}
