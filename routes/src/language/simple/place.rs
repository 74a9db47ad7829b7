//! A value stays a value. The literal text around a hole says, at start, how what goes into it is escaped.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Part, Template};
use crate::run::{Exception, value};

/// Where a hole stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Text,
    /// Inside a string with this quote, in JSON or JSONPath.
    Quoted(char),
    /// Where JSON has a value.
    JsonValue,
    /// Where JSONPath has a literal.
    PathLiteral,
    Segment,
    QueryValue,
    /// Inside a string, in a statement that a step spells out.
    SqlString,
    /// Elsewhere in such a statement.
    SqlWord,
}

/// `text` with everything but RFC 3986's unreserved characters percent-encoded.
pub(crate) fn encode(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED)
}

impl Place {
    pub(super) fn write(self, value: &Value, to: &mut String) -> Result<(), Exception> {
        let text = value::text(value);
        match self {
            Self::Text => to.push_str(&text),
            Self::Quoted(quote) => {
                let json = Value::from(text).to_string();
                let inner = &json[1..json.len() - 1];
                // JSONPath lets a string escape only its own quote.
                to.push_str(&if quote == '"' {
                    inner.to_owned()
                } else {
                    inner.replace("\\\"", "\"").replace('\'', "\\'")
                });
            }
            Self::JsonValue if value.is_string() && serde_json::from_str::<IgnoredAny>(&text).is_ok() => {
                to.push_str(&text)
            }
            Self::PathLiteral if value.is_array() || value.is_object() => {
                to.push_str(&Value::from(text).to_string())
            }
            Self::PathLiteral if serde_json::from_str::<serde_json::Number>(&text).is_ok() => {
                to.push_str(text.trim())
            }
            Self::JsonValue | Self::PathLiteral => to.push_str(&value.to_string()),
            Self::Segment | Self::QueryValue => to.push_str(&encode(&text).to_string()),
            Self::SqlString => to.push_str(&text.replace('\'', "''")),
            // The space keeps a minus before the hole from making a comment with one in it.
            Self::SqlWord if value::decimal(value).is_some() && text.starts_with('-') => {
                to.extend([" ", &text])
            }
            Self::SqlWord if text.chars().all(|c| c.is_alphanumeric() || "_.".contains(c)) => {
                to.push_str(&text)
            }
            Self::SqlWord => {
                return Err(Exception::illegal(
                    "outside quotes, a value in a statement must be a number or a name",
                ));
            }
        }
        Ok(())
    }
}

/// Refuses a path whose segment at `at` would lead to another resource.
pub(super) fn check_segment(url: &str, at: usize) -> Result<(), Exception> {
    let start = url[..at].rfind('/').map_or(0, |slash| slash + 1);
    let segment = url[start..].split(['/', '?', '#']).next().unwrap_or_default();
    match &*percent_decode_str(segment).decode_utf8_lossy() {
        "" => Err(Exception::illegal("a value in the address's path is empty")),
        dots @ ("." | "..") => Err(Exception::illegal(format!("a value in the address's path is `{dots}`"))),
        _ => Ok(()),
    }
}

impl Template {
    /// Gives each hole the place that `judge` finds from the text so far, in which earlier holes stand as `0`.
    fn placed(mut self, judge: impl Fn(&str) -> Result<Place, String>) -> Result<Self, String> {
        let mut before = String::new();
        for part in &mut self.parts {
            match part {
                Part::Text(text) => before.push_str(text),
                Part::Hole(_, place) => {
                    *place = judge(&before)?;
                    before.push('0');
                }
            }
        }
        Ok(self)
    }

    /// Its text with `0` in each hole.
    pub(crate) fn sample(&self) -> String {
        self.parts.iter().map(|part| if let Part::Text(text) = part { text.as_str() } else { "0" }).collect()
    }

    /// Whether its author means a JSON object or array, even one that is not quite valid.
    pub(super) fn is_json(&self) -> bool {
        let sample = self.clone().unescaped().sample();
        let opening: String = sample.chars().filter(|c| !c.is_whitespace()).take(2).collect();
        matches!(opening.as_str(), "{\"" | "[{" | "[\"")
            // `[${header.level}]` is more likely a label than a list.
|| (sample.starts_with(['{', '[']) && sample != "[0]" && serde_json::from_str::<IgnoredAny>(&sample).is_ok())
    }

    pub(super) fn in_json(mut self) -> Self {
        // Simple's escapes hold between strings. Inside one, JSON gives them the same meaning.
        let mut before = String::new();
        for part in &mut self.parts {
            let Part::Text(text) = part else { continue };
            let mut pieces = text.split('\\');
            let start = before.len();
            before.push_str(pieces.next().unwrap_or_default());
            for piece in pieces {
                match (piece.split_at_checked(1), open_quote(&before, &['"'])) {
                    (Some(("}", _)), _) if !before.ends_with('\\') => before.push_str(piece),
                    (Some(("n", rest)), None) => before.extend(["\n", rest]),
                    (Some(("t", rest)), None) => before.extend(["\t", rest]),
                    _ => before.extend(["\\", piece]),
                }
            }
            *text = before[start..].to_owned();
        }
        let judge = |before: &str| Ok(open_quote(before, &['"']).map_or(Place::JsonValue, Place::Quoted));
        self.placed(judge).expect("JSON has a place for every hole")
    }

    pub(crate) fn in_json_path(mut self) -> Result<Self, String> {
        // `$.${header.key}` names one member, however the key is spelt.
        for index in 1..self.parts.len() {
            let is_quoted =
                open_quote(&Self { parts: self.parts[..index].to_vec() }.sample(), &['"', '\'']).is_some();
            if let [Part::Text(before), Part::Hole(..), after @ ..] = &mut self.parts[index - 1..]
                && before.ends_with('.')
                && !is_quoted
            {
                if !before.ends_with("..") {
                    before.pop();
                }
                before.push_str("[\"");
                match after.first_mut() {
                    Some(Part::Text(text)) => text.insert_str(0, "\"]"),
                    _ => self.parts.insert(index + 1, Part::Text("\"]".into())),
                }
            }
        }
        self.placed(|before| Ok(open_quote(before, &['"', '\'']).map_or(Place::PathLiteral, Place::Quoted)))
    }

    /// For a whole address, or for its path if it has no scheme.
    pub(crate) fn in_url(self) -> Result<Self, String> {
        self.placed(|before| match (before.split_once('?'), before.split_once("://")) {
            (Some((_, query)), _) => in_query(query),
            (None, Some((_, rest))) if !rest.contains('/') => {
                Err("a value cannot be a part of the host".into())
            }
            _ => Ok(Place::Segment),
        })
    }

    /// For `CamelHttpUri`, where an author may take the start of the address from a value: `${variable.base}/orders`.
    pub(crate) fn in_whole_url(mut self) -> Result<Self, String> {
        let base = matches!(self.parts.first(), Some(Part::Hole(..))).then(|| self.parts.remove(0));
        let mut placed = self.in_url()?;
        placed.parts.splice(..0, base);
        Ok(placed)
    }

    pub(crate) fn in_query(self) -> Result<Self, String> {
        self.placed(in_query)
    }

    pub(crate) fn in_sql(self) -> Result<Self, String> {
        self.placed(|before| {
            let strings: Vec<_> = before.split('\'').collect();
            match strings[..] {
                _ if strings.len() % 2 == 1 => Ok(Place::SqlWord),
                [.., opener, _]
                    if opener.ends_with(['e', 'E'])
                        && !opener[..opener.len() - 1].ends_with(char::is_alphabetic) =>
                {
                    Err("a value cannot stand in an E'' string".into())
                }
                _ => Ok(Place::SqlString),
            }
        })
    }
}

fn in_query(before: &str) -> Result<Place, String> {
    let has_name = before.rsplit('&').next().is_some_and(|pair| pair.contains('='));
    has_name
        .then_some(Place::QueryValue)
        .ok_or_else(|| "a value cannot be the name of a query parameter".into())
}

/// The quote of the string that is still open at the end of `text`.
fn open_quote(text: &str, quotes: &[char]) -> Option<char> {
    let mut open = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match open {
            Some(_) if c == '\\' => drop(chars.next()),
            Some(quote) if c == quote => open = None,
            None if quotes.contains(&c) => open = Some(c),
            _ => {}
        }
    }
    open
}
