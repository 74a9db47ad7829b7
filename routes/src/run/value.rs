//! How the values in a message are read as text, truth and numbers. Every value is a JSON value.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, Zero};
use cameleer_runtime_agent::limits::JsonSize;
use serde::de::IgnoredAny;
use serde_json::{Number, Value};

use crate::run::{Exception, Exchange};

/// The default of `camel.ai.max-json-values`. It holds in rules, which are decided without a registry at hand.
const USUAL_JSON_VALUES: usize = 250_000;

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

pub(crate) fn is_zero_or_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().is_empty(),
        Value::Number(_) => decimal(value).is_some_and(|number| number.is_zero()),
        _ => false,
    }
}

/// Whether two JSON values are equal, however their numbers are spelt. `1.50` is `1.5`, and no digit is rounded away.
pub fn is_same_value(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(_), Value::Number(_)) => {
            left == right || decimal(left).is_some_and(|left| Some(left) == decimal(right))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len()
                && left.iter().zip(right).all(|(left, right)| is_same_value(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            let is_in_right =
                |(key, field)| right.get::<String>(key).is_some_and(|it| is_same_value(field, it));
            left.len() == right.len() && left.iter().all(is_in_right)
        }
        _ => left == right,
    }
}

/// A number, or text that spells one, exactly as it is written.
pub(crate) fn decimal(value: &Value) -> Option<BigDecimal> {
    match value {
        Value::Number(number) => parse_decimal(number.as_str()),
        Value::String(text) => parse_decimal(text),
        _ => None,
    }
}

/// A number that is about to be compared.
pub(crate) fn exact(number: &Number) -> Result<BigDecimal, Exception> {
    parse_decimal(number.as_str()).ok_or_else(|| {
        Exception::illegal("a number with more than 400 digits, or an exponent above 999, cannot be compared")
    })
}

fn parse_decimal(text: &str) -> Option<BigDecimal> {
    // The bounds keep a caller from choosing how long a comparison takes.
    let is_small = text.len() <= 400 && text.split(['e', 'E']).nth(1).is_none_or(|power| power.len() <= 4);
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    (is_small && is_plain).then(|| text.parse().ok()).flatten()
}

/// `number` without its fraction.
pub(crate) fn whole_part(number: &BigDecimal) -> Option<Value> {
    number.with_scale(0).to_plain_string().parse().ok().map(Value::Number)
}

/// The value itself if it is a list or map, or else the one that its text spells. See also [`measured_tree`].
pub(crate) fn tree(value: &Value) -> Option<Cow<'_, Value>> {
    match value {
        Value::Array(_) | Value::Object(_) => Some(Cow::Borrowed(value)),
        _ => serde_json::from_str(bracketed(value)?).ok().map(Cow::Owned),
    }
}

/// Like [`tree`], and refuses text that would take too much memory once it is parsed.
pub(crate) fn measured_tree<'a>(
    value: &'a Value,
    exchange: &Exchange,
) -> Result<Option<Cow<'a, Value>>, Exception> {
    match bracketed(value).map(|text| check_json_size(text, exchange)) {
        Some(Err(too_large)) if is_tree(value) => Err(too_large),
        Some(Err(_)) => Ok(None),
        Some(Ok(())) | None => Ok(tree(value)),
    }
}

/// Whether it is a list or map, or spells one. Nothing is built to find out.
pub(crate) fn is_tree(value: &Value) -> bool {
    value.is_array()
        || value.is_object()
        || bracketed(value).is_some_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

fn bracketed(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))
}

/// Refuses JSON text that holds more values than may be parsed.
pub(crate) fn check_json_size(text: &str, exchange: &Exchange) -> Result<(), Exception> {
    let registry = exchange.program.as_ref().and_then(|program| program.registry().ok());
    let most = registry.map_or(USUAL_JSON_VALUES, |registry| registry.config().max_json_values());
    if JsonSize::of_text(text.as_bytes()).values > most {
        let problem = format!("the JSON holds more than {most} values (camel.ai.max-json-values)");
        return Err(Exception::new("java.io.IOException", problem));
    }
    Ok(())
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

    /// `value` as this type. A number keeps every digit, or is refused.
    pub(crate) fn convert(self, value: Value, exchange: &Exchange) -> Result<Value, Exception> {
        let refused = |why: &str| {
            let problem = format!("the value cannot be converted to {self:?}{why}");
            Exception::new("org.apache.camel.TypeConversionException", problem)
        };
        let converted = match self {
            _ if value.is_null() => return Ok(value),
            Self::Any => return Ok(value),
            Self::Text => Some(text(&value).into()),
            Self::Integer => match parse_decimal(text(&value).trim()) {
                Some(number) if !number.is_integer() => return Err(refused(": it has a fraction")),
                number => number.as_ref().and_then(whole_part),
            },
            Self::Number => text(&value).trim().parse().ok().map(Value::Number),
            Self::Boolean => text(&value).trim().to_ascii_lowercase().parse().ok().map(Value::Bool),
            Self::Map => measured_tree(&value, exchange)?.map(Cow::into_owned).filter(Value::is_object),
            Self::List => measured_tree(&value, exchange)?
                .map(Cow::into_owned)
                .filter(Value::is_array)
                .or_else(|| Some(items(&value).into())),
        };
        converted.ok_or_else(|| refused(""))
    }
}
