//! The limits on a JSON value that a caller or a tool chooses.

use serde_json::Value;

use super::weight::JsonSize;
use crate::number;

#[derive(Debug, Clone, Copy)]
pub(crate) struct JsonLimits {
    pub(crate) depth: usize,
    pub(crate) values: usize,
}

impl JsonLimits {
    /// The value that `text` spells, unless it is no JSON or has too many values to be parsed.
    pub(crate) fn parse(self, text: &str) -> Option<Value> {
        self.check_size(JsonSize::of_text(text.as_bytes())).ok()?;
        serde_json::from_str(text).ok()
    }

    /// Says which limit is passed, in words that follow the value's name.
    pub(crate) fn check_size(self, size: JsonSize) -> Result<(), String> {
        if size.values > self.values {
            return Err(format!("has more than {} values (camel.ai.max-json-values)", self.values));
        }
        Ok(())
    }

    /// Checks the nesting and the numbers of `value`, which stands `level` levels deep.
    pub(crate) fn check(self, value: &Value, level: usize) -> Result<(), String> {
        match value {
            Value::Array(_) | Value::Object(_) if level >= self.depth => {
                Err(format!("is nested deeper than {} levels (camel.ai.max-json-depth)", self.depth))
            }
            Value::Array(items) => items.iter().try_for_each(|item| self.check(item, level + 1)),
            Value::Object(fields) => fields.values().try_for_each(|field| self.check(field, level + 1)),
            Value::Number(number) if !number::is_in_range(number) => Err(format!(
                "has a number of more than {} characters, or with an exponent beyond {}",
                number::LONGEST,
                number::LARGEST_POWER
            )),
            _ => Ok(()),
        }
    }
}
