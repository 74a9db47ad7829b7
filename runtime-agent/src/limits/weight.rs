//! How much memory JSON takes once it is parsed. Text says little about that: `0,` has two bytes, and its value a hundred.

use serde_json::Value;

use crate::call::Arguments;

/// What one parsed value takes besides its text, with its allocation and the spare room in its array.
const BYTES_FOR_A_VALUE: u64 = 128;

/// The size of a JSON document.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct JsonSize {
    /// The bytes of its text.
    pub bytes: usize,
    /// How many values and keys it has.
    pub values: usize,
}

impl JsonSize {
    /// Measures `text` without parsing it. An empty array or object counts twice. A document that would not parse to what it says
    /// is past every limit.
    pub fn of_text(text: &[u8]) -> Self {
        let mut values = 1;
        let mut rest = text;
        while let Some((byte, after)) = rest.split_first() {
            values += usize::from(matches!(byte, b',' | b':' | b'[' | b'{'));
            let next = if *byte == b'"' { after_string(after) } else { after };
            if *byte == b'"' && is_parser_directive(&rest[..rest.len() - next.len()], next) {
                return Self { bytes: text.len(), values: u32::MAX as usize };
            }
            rest = next;
        }
        Self { bytes: text.len(), values }
    }

    /// Measures what has been parsed. Quotes and punctuation are not counted.
    pub fn of_value(value: &Value) -> Self {
        let mut size = Self::default();
        size.add(value);
        size
    }

    /// Measures a call's arguments.
    pub fn of_arguments(arguments: &Arguments) -> Self {
        let mut size = Self::default();
        size.add_fields(arguments);
        size
    }

    /// About how many bytes of memory one parsed copy takes.
    pub fn weight(self) -> u64 {
        self.bytes as u64 + self.values as u64 * BYTES_FOR_A_VALUE
    }

    fn add(&mut self, value: &Value) {
        self.values += 1;
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => self.bytes += number.as_str().len(),
            Value::String(text) => self.bytes += text.len(),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => self.add_fields(fields),
        }
    }

    fn add_fields(&mut self, fields: &Arguments) {
        for (name, field) in fields {
            self.values += 1;
            self.bytes += name.len();
            self.add(field);
        }
    }
}

/// serde_json takes an object with one of its own private keys for the JSON that its value spells.
fn is_parser_directive(quoted: &[u8], after: &[u8]) -> bool {
    // With each character escaped.
    const LONGEST: usize = 200;

    matches!(quoted.get(1), Some(b'$' | b'\\'))
        && quoted.len() <= LONGEST
        && after.trim_ascii_start().starts_with(b":")
        && serde_json::from_slice::<String>(quoted).is_ok_and(|key| key.starts_with("$serde_json::private::"))
}

/// What follows the string that `text` is the inside of.
fn after_string(mut text: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', text) {
        if text[at] == b'"' {
            return &text[at + 1..];
        }
        text = text.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_the_parser_would_obey_is_past_every_limit() {
        let values = |text: &str| JsonSize::of_text(text.as_bytes()).values;
        assert!(values(r#"{"\u0024serde_json::private::RawValue" : "[0]"}"#) > 1 << 30);
        assert_eq!(values(r#"{"$ref": "$serde_json::private::Number"}"#), 3);
    }

    #[test]
    fn text_and_its_value_have_as_many_values() {
        for text in ["1", "[1,2,[3]]", r#"{"a,b":"[\\","c":{"d":"\",:"}}"#] {
            let parsed = JsonSize::of_value(&serde_json::from_str(text).unwrap());
            assert_eq!(JsonSize::of_text(text.as_bytes()).values, parsed.values, "{text}");
        }
    }
}
