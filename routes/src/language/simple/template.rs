//! Text with functions in it.

use std::borrow::Cow;

use cameleer_control_proto::text::cut;
use serde_json::Value;

use super::function::Term;
use super::place::Place;
use super::scan::{self, Scope};
use crate::run::{Exception, Exchange};

/// Literal text, and holes for values.
#[derive(Debug, Clone, Default)]
pub(crate) struct Template {
    pub(crate) parts: Vec<Part>,
}

#[derive(Debug, Clone)]
pub(crate) enum Part {
    Text(String),
    Hole(Term, Place),
}

impl Template {
    /// Reads `source` with its text as it stands.
    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        Self::parse_in(source, Scope::default())
    }

    /// Reads an expression: trimmed, with `\n` as a newline, and escaping its values if it is JSON.
    pub(crate) fn expression(source: &str) -> Result<Self, String> {
        let template = Self::parse(source.trim())?;
        Ok(if template.is_json() { template.in_json() } else { template.unescaped() })
    }

    pub(crate) fn literal(text: &str) -> Self {
        Self { parts: vec![Part::Text(text.to_owned())] }
    }

    pub(super) fn parse_in(source: &str, scope: Scope) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = source;
        while let Some((at, opening)) =
            rest.match_indices('$').find_map(|(at, _)| Some((at, scan::opening(&rest[at..])?)))
        {
            let end = at
                + scan::closing(&rest[at..])
                    .ok_or_else(|| format!("`{}` has no closing `}}`", cut(&rest[at..], 30)))?;
            parts.extend((at > 0).then(|| Part::Text(rest[..at].to_owned())));
            let mut choices = vec![Term::function(&rest[at + opening..end - 1], scope.inner()?)?];
            rest = &rest[end..];
            while let Some(fallback) = rest.strip_prefix(" ?: ").map(str::trim_start) {
                let (operand, after) = if fallback.starts_with(['\'', '"', '$']) {
                    scan::split_first(fallback)
                } else {
                    fallback.split_at(
                        fallback
                            .find(|c: char| c.is_whitespace() || ",}]\"&".contains(c))
                            .unwrap_or(fallback.len()),
                    )
                };
                choices.push(Term::operand(operand, scope.inner()?)?);
                rest = after;
            }
            parts.push(Part::Hole(Term::first_of(choices), Place::Text));
        }
        parts.extend((!rest.is_empty()).then(|| Part::Text(rest.to_owned())));
        Ok(Self { parts })
    }

    pub(crate) fn unescaped(mut self) -> Self {
        for part in &mut self.parts {
            if let Part::Text(text) = part {
                *text =
                    text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r").replace("\\}", "}");
            }
        }
        self
    }

    /// What stands in its holes.
    pub(super) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.parts.iter().filter_map(|part| if let Part::Hole(term, _) = part { Some(term) } else { None })
    }

    pub(crate) fn has_holes(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Hole(..)))
    }

    /// Whether it is one function and nothing else.
    pub(crate) fn is_lone(&self) -> bool {
        matches!(self.parts[..], [Part::Hole(..)])
    }

    /// The text before its first hole.
    pub(crate) fn prefix(&self) -> &str {
        if let Some(Part::Text(text)) = self.parts.first() { text } else { "" }
    }

    /// Its value. A lone function keeps its type.
    pub(crate) fn evaluate(&self, exchange: &Exchange) -> Result<Value, Exception> {
        match &self.parts[..] {
            [Part::Hole(term, Place::Text)] => term.evaluate(exchange).map(Cow::into_owned),
            _ => self.render(exchange).map(Value::String),
        }
    }

    /// Its text, with each value escaped for its place.
    pub(crate) fn render(&self, exchange: &Exchange) -> Result<String, Exception> {
        let mut text = String::with_capacity(64);
        let mut segments = Vec::new();
        for part in &self.parts {
            match part {
                Part::Text(literal) => text.push_str(literal),
                Part::Hole(term, place) => {
                    segments.extend((*place == Place::Segment).then_some(text.len()));
                    place.write(&*term.evaluate(exchange)?, &mut text)?;
                }
            }
        }
        segments.into_iter().try_for_each(|at| super::place::check_segment(&text, at))?;
        Ok(text)
    }

    /// The words of a command line. Literal white space parts them and literal quotes join them; a value does neither.
    pub(crate) fn words(self) -> Result<Vec<Self>, String> {
        let mut words = Vec::new();
        let mut word = None::<Self>;
        let mut quote = None;
        for part in self.parts {
            let Part::Text(text) = &part else {
                word.get_or_insert_default().parts.push(part);
                continue;
            };
            for c in text.chars() {
                match quote {
                    None if c.is_whitespace() => words.extend(word.take()),
                    None if matches!(c, '"' | '\'') => (quote, _) = (Some(c), word.get_or_insert_default()),
                    Some(open) if c == open => quote = None,
                    _ => word.get_or_insert_default().push(c),
                }
            }
        }
        words.extend(word);
        quote.map_or(Ok(words), |open| Err(format!("a {open} is not closed")))
    }

    pub(crate) fn push(&mut self, c: char) {
        match self.parts.last_mut() {
            Some(Part::Text(text)) => text.push(c),
            _ => self.parts.push(Part::Text(c.into())),
        }
    }
}
