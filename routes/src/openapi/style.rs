//! How a value is written in a path, a query, a header or a form: OpenAPI's `style` and `explode`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::language::simple::encode;
use crate::run::value::text;

/// What is encoded in spite of `allowReserved`: all that could end a value, or be read as something else.
const STILL_ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/')
    .remove(b':')
    .remove(b'@')
    .remove(b'?')
    .remove(b'!')
    .remove(b'$')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',');

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Style {
    kind: Kind,
    explodes: bool,
    allows_reserved: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Simple,
    Label,
    Matrix,
    /// With what stands between the items of a list.
    Form(&'static str),
    DeepObject,
    /// The value is one JSON text.
    Json,
}

impl Style {
    pub(super) const JSON: Self = Self { kind: Kind::Json, explodes: false, allows_reserved: false };

    /// That of a parameter, or of a form's field.
    pub(super) fn read(described: &Value, usual: &str) -> Result<Self, String> {
        let name = described["style"].as_str().unwrap_or(usual);
        let kind = match name {
            "simple" => Kind::Simple,
            "label" => Kind::Label,
            "matrix" => Kind::Matrix,
            "form" => Kind::Form(","),
            "spaceDelimited" => Kind::Form("%20"),
            "pipeDelimited" => Kind::Form("%7C"),
            "deepObject" => Kind::DeepObject,
            other => return Err(format!("the style `{other}` is not known")),
        };
        let explodes = described["explode"].as_bool().unwrap_or(name == "form");
        Ok(Self {
            kind,
            explodes,
            allows_reserved: described["allowReserved"] == true && described["in"] != "cookie",
        })
    }

    /// For a segment of a path.
    pub(super) fn in_path(self, name: &str, value: &Value) -> String {
        let name = encode(name);
        let joined = |between| self.joined(value, between, |text| encode(text).to_string());
        match self.kind {
            Kind::Label => format!(".{}", joined(if self.explodes { "." } else { "," })),
            Kind::Matrix if self.explodes && value.is_object() => format!(";{}", joined(";")),
            Kind::Matrix if self.explodes => format!(";{name}={}", joined(&format!(";{name}="))),
            Kind::Matrix => format!(";{name}={}", joined(",")),
            _ => joined(","),
        }
    }

    pub(super) fn in_header(self, value: &Value) -> String {
        self.joined(value, ",", str::to_owned)
    }

    /// Each as `NAME=VALUE`, for a query, a cookie or a form.
    pub(super) fn pairs(self, name: &str, value: &Value) -> Vec<String> {
        let pair = |name: &str, value: &Value| format!("{}={}", encode(name), self.escape(&text(value)));
        let inner = |key: &dyn std::fmt::Display, value| self.pairs(&format!("{name}[{key}]"), value);
        match (self.kind, value) {
            (_, Value::Null) => Vec::new(),
            (Kind::Json, _) => vec![pair(name, &value.to_string().into())],
            (Kind::DeepObject, Value::Object(fields)) => {
                fields.iter().flat_map(|(key, it)| inner(key, it)).collect()
            }
            (Kind::DeepObject, Value::Array(items)) => {
                items.iter().enumerate().flat_map(|(at, it)| inner(&at, it)).collect()
            }
            (_, Value::Object(fields)) if self.explodes => {
                fields.iter().map(|(key, it)| pair(key, it)).collect()
            }
            (_, Value::Array(items)) if self.explodes => items.iter().map(|item| pair(name, item)).collect(),
            (Kind::Form(between), _) => {
                vec![format!(
                    "{}={}",
                    encode(name),
                    self.joined(value, between, |text| self.escape(text).replace(',', "%2C"))
                )]
            }
            _ => vec![pair(name, value)],
        }
    }

    fn escape(self, text: &str) -> String {
        if self.allows_reserved {
            utf8_percent_encode(text, STILL_ENCODED).to_string()
        } else {
            encode(text).to_string()
        }
    }

    fn joined(self, value: &Value, between: &str, escape: impl Fn(&str) -> String) -> String {
        let within = if self.explodes { "=" } else { between };
        let parts: Vec<_> = match value {
            _ if self.kind == Kind::Json => vec![escape(&value.to_string())],
            Value::Array(items) => items.iter().map(|item| escape(&text(item))).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, it)| format!("{}{within}{}", escape(key), escape(&text(it))))
                .collect(),
            scalar => vec![escape(&text(scalar))],
        };
        parts.join(between)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_style_writes_a_text_a_list_and_an_object() {
        let values = [json!("a/b"), json!([1, 2]), json!({"x": 1, "y": 2})];
        for (style, explode, expected) in [
            ("simple", false, "a%2Fb 1,2 x,1,y,2"),
            ("simple", true, "a%2Fb 1,2 x=1,y=2"),
            ("label", false, ".a%2Fb .1,2 .x,1,y,2"),
            ("label", true, ".a%2Fb .1.2 .x=1.y=2"),
            ("matrix", false, ";p=a%2Fb ;p=1,2 ;p=x,1,y,2"),
            ("matrix", true, ";p=a%2Fb ;p=1;p=2 ;x=1;y=2"),
            ("form", false, "p=a%2Fb p=1,2 p=x,1,y,2"),
            ("form", true, "p=a%2Fb p=1&p=2 x=1&y=2"),
            ("spaceDelimited", false, "p=a%2Fb p=1%202 p=x%201%20y%202"),
            ("pipeDelimited", false, "p=a%2Fb p=1%7C2 p=x%7C1%7Cy%7C2"),
            ("deepObject", true, "p=a%2Fb p%5B0%5D=1&p%5B1%5D=2 p%5Bx%5D=1&p%5By%5D=2"),
        ] {
            let read = Style::read(&json!({"style": style, "explode": explode}), "").unwrap();
            let write = |value| match read.kind {
                Kind::Form(_) | Kind::DeepObject => read.pairs("p", value).join("&"),
                _ => read.in_path("p", value),
            };
            assert_eq!(values.each_ref().map(write).join(" "), expected, "{style} {explode}");
        }
    }

    #[test]
    fn reserved_characters_stay_if_they_may_and_cannot_end_a_value() {
        let style = Style::read(&json!({"allowReserved": true}), "form").unwrap();
        assert_eq!(style.pairs("p", &json!("a/b:c&d=e#f+%")), ["p=a/b:c%26d%3De%23f%2B%25"]);
    }
}
