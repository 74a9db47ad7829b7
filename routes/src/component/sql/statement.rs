//! Finds the parameters of a statement: `:#name`, `:#${...}`, `:#in:name`, `#`, and any function, in quotes or not.

use serde_json::Value;

use crate::simple::{Part, Template};
use crate::{Exception, Exchange, value};

pub(super) struct Statement(Vec<Piece>);

enum Piece {
    Text(String),
    One(Parameter),
    /// A string with values in it, which is bound whole.
    String(Template),
    List(Parameter),
}

enum Parameter {
    Named(String),
    Function(Template),
    Positional,
}

/// A statement's text around its values.
pub(super) struct Bound {
    /// One more than there are values.
    texts: Vec<String>,
    pub(super) values: Vec<Value>,
}

impl Bound {
    /// The text, with what `marker` makes of each value and its number.
    pub(super) fn text(&self, marker: impl Fn(usize, &Value) -> String) -> String {
        let markers = self
            .values
            .iter()
            .enumerate()
            .map(|(index, value)| marker(index + 1, value))
            .chain([String::new()]);
        self.texts.iter().zip(markers).map(|(text, marker)| format!("{text}{marker}")).collect()
    }
}

/// What the scanner is inside of.
enum Inside {
    Code,
    String(Template),
    /// A comment or a quoted name, up to this ending.
    Other(&'static str),
}

impl Statement {
    pub(super) fn parse(template: Template) -> Result<Self, String> {
        let (mut pieces, mut text, mut inside) = (Vec::new(), String::new(), Inside::Code);
        for part in template.parts {
            let Part::Text(source) = &part else {
                let function = Parameter::Function(Template { parts: vec![part.clone()] });
                match &mut inside {
                    Inside::String(string) => string.parts.push(part),
                    Inside::Other(_) => {
                        return Err("a value cannot stand in a comment or a quoted name".into());
                    }
                    Inside::Code => {
                        let (before, piece) = match text.strip_suffix(":#in:") {
                            Some(before) => (before, Piece::List(function)),
                            None => (text.strip_suffix(":#").unwrap_or(&text), Piece::One(function)),
                        };
                        pieces.extend([Piece::Text(before.to_owned()), piece]);
                        text.clear();
                    }
                }
                continue;
            };
            let mut rest = source.as_str();
            while let Some(c) = rest.chars().next() {
                let (length, found) = step(rest, c, &mut inside, &mut text);
                if let Some(piece) = found {
                    pieces.extend([Piece::Text(std::mem::take(&mut text)), piece]);
                }
                rest = &rest[length..];
            }
        }
        if matches!(inside, Inside::String(_)) {
            return Err("a ' in the statement is not closed".into());
        }
        pieces.push(Piece::Text(text));
        Ok(Self(pieces))
    }

    pub(super) fn bind(&self, exchange: &Exchange) -> Result<Bound, Exception> {
        let (mut bound, mut text) = (Bound { texts: Vec::new(), values: Vec::new() }, String::new());
        let mut positional = std::iter::once_with(|| value::items(&exchange.body)).flatten();
        let mut find = |parameter: &Parameter| match parameter {
            Parameter::Function(template) => template.evaluate(exchange),
            Parameter::Positional => positional
                .next()
                .ok_or_else(|| Exception::illegal("the body has fewer values than the statement has `#`")),
            Parameter::Named(name) => {
                // Only a map counts: text that a caller chose must not stand in for the headers that rules have seen.
                let found = exchange
                    .body
                    .get(name)
                    .or(exchange.headers.get(name))
                    .or(exchange.variables.get(name))
                    .cloned();
                let left_out = || exchange.call().filter(|call| call.declares(name)).map(|_| Value::Null);
                found
                    .or_else(left_out)
                    .ok_or_else(|| Exception::illegal(format!("nothing gives `:#{name}` a value")))
            }
        };
        for piece in &self.0 {
            let values = match piece {
                Piece::Text(more) => {
                    text.push_str(more);
                    continue;
                }
                Piece::One(parameter) => vec![find(parameter)?],
                Piece::String(template) => vec![template.render(exchange)?.into()],
                Piece::List(parameter) => Some(value::items(&find(parameter)?))
                    .filter(|items| !items.is_empty())
                    .unwrap_or(vec![Value::Null]),
            };
            for (index, value) in values.into_iter().enumerate() {
                bound.texts.push(if index == 0 { std::mem::take(&mut text) } else { ", ".into() });
                bound.values.push(value);
            }
        }
        bound.texts.push(text);
        Ok(bound)
    }
}

/// Reads one token from `rest`, which starts with `c`: its length, and the parameter that it is or ends.
fn step(rest: &str, c: char, inside: &mut Inside, text: &mut String) -> (usize, Option<Piece>) {
    let mut length = c.len_utf8();
    match inside {
        Inside::String(string) if c != '\'' || rest.starts_with("''") => {
            string.push(c);
            return (if c == '\'' { 2 } else { length }, None);
        }
        Inside::String(string) => {
            let string = std::mem::take(string);
            *inside = Inside::Code;
            if string.has_holes() {
                return (1, Some(Piece::String(string)));
            }
            text.extend(["'", &string.prefix().replace('\'', "''"), "'"]);
            return (1, None);
        }
        Inside::Other(end) if rest.starts_with(*end) => (length, *inside) = (end.len(), Inside::Code),
        Inside::Other(_) => {}
        Inside::Code if c == '\'' => {
            *inside = Inside::String(Template::default());
            return (1, None);
        }
        Inside::Code => {
            let openings = [("\"", "\""), ("--", "\n"), ("/*", "*/"), ("$$", "$$")];
            if let Some((opening, end)) = openings.into_iter().find(|(opening, _)| rest.starts_with(opening))
            {
                (length, *inside) = (opening.len(), Inside::Other(end));
            } else if let Some(marker) = [":#in:", ":#"].into_iter().find(|marker| rest.starts_with(marker)) {
                let name: String =
                    rest[marker.len()..].chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
                length = marker.len() + name.len();
                if !name.is_empty() {
                    return (
                        length,
                        Some(if marker == ":#" { Piece::One } else { Piece::List }(Parameter::Named(name))),
                    );
                }
            } else if c == '#' && !rest[1..].starts_with(['>', '-']) {
                return (1, Some(Piece::One(Parameter::Positional)));
            }
        }
    }
    text.push_str(&rest[..length]);
    (length, None)
}
