//! Finds where functions, quotes and brackets end.

pub(super) use crate::parse::braces::{closing, has_function, opening};

/// How deeply functions and brackets may nest. The parsers recurse, so this bounds their stack.
const DEEPEST: usize = 24;

/// Where a parser stands.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Scope {
    depth: usize,
    /// In a rule, an ordering that cannot be decided is an error, and not just false.
    pub(super) is_rule: bool,
}

impl Scope {
    pub(super) const RULE: Self = Self { depth: 0, is_rule: true };

    pub(super) fn inner(self) -> Result<Self, String> {
        if self.depth >= DEEPEST {
            return Err(format!("the expression is nested deeper than {DEEPEST} levels"));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

/// The places in `text` that are outside every quote, bracket and function.
pub(super) fn top_level(text: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0usize;
    let mut quote = None;
    let mut skip_to = 0;
    text.char_indices().filter_map(move |(at, c)| {
        if at < skip_to {
            return None;
        }
        let is_outside = depth == 0 && quote.is_none();
        match (quote, c) {
            (_, '$') if opening(&text[at..]).is_some() => {
                skip_to = closing(&text[at..]).map_or(text.len(), |end| at + end)
            }
            (Some(open), _) => quote = (c != open).then_some(open),
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside.then_some(at)
    })
}

/// Splits at the first `mark` that is at the top level.
pub(super) fn split_once<'a>(text: &'a str, mark: &str) -> Option<(&'a str, &'a str)> {
    let at = top_level(text).find(|at| text[*at..].starts_with(mark))?;
    Some((&text[..at], &text[at + mark.len()..]))
}

/// Splits after the quote, bracket or function that `text` starts with.
pub(super) fn split_first(text: &str) -> (&str, &str) {
    text.split_at(top_level(text).nth(1).unwrap_or(text.len()))
}

/// The comma-separated arguments in `text`.
pub(super) fn arguments(mut text: &str) -> Vec<&str> {
    let mut all = Vec::new();
    while let Some((first, rest)) = split_once(text, ",") {
        all.push(first.trim());
        text = rest;
    }
    all.extend(Some(text.trim()).filter(|last| !last.is_empty()));
    all
}

/// What stands between the quotes, if `text` is one quoted string.
pub(super) fn unquote(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
    text[1..].strip_suffix(quote).filter(|_| split_first(text).1.is_empty())
}
