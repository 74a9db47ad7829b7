//! What each operator means. In a rule, a comparison that cannot be decided is an error, and not just false.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use cameleer_control_proto::text::cut;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::run::{Exception, value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Equal,
    EqualIgnoringCase,
    SameText,
    /// Holds for either of two orderings.
    Order(Ordering, Ordering),
    Contains,
    ContainsIgnoringCase,
    StartsWith,
    EndsWith,
    In,
    Regex,
    Range,
}

pub(super) const OPERATORS: [(&str, Operator); 14] = [
    ("==", Operator::Equal),
    ("=~", Operator::EqualIgnoringCase),
    (">", Operator::Order(Ordering::Greater, Ordering::Greater)),
    (">=", Operator::Order(Ordering::Greater, Ordering::Equal)),
    ("<", Operator::Order(Ordering::Less, Ordering::Less)),
    ("<=", Operator::Order(Ordering::Less, Ordering::Equal)),
    ("~~", Operator::ContainsIgnoringCase),
    ("equals", Operator::SameText),
    ("contains", Operator::Contains),
    ("startsWith", Operator::StartsWith),
    ("endsWith", Operator::EndsWith),
    ("in", Operator::In),
    ("regex", Operator::Regex),
    ("range", Operator::Range),
];

impl Operator {
    pub(super) fn holds(self, left: &Value, right: &Value, is_rule: bool) -> Result<bool, Exception> {
        for side in [left, right] {
            side.as_number().map(value::exact).transpose()?;
        }
        if is_rule && self.is_for_single_values() && is_tree_against_single(left, self, right) {
            return Err(Exception::illegal("a list or map cannot be compared with a single value"));
        }
        let left_text = value::text(left);
        let right_text = value::text(right);
        let undecided = || Exception::illegal("a value that is missing or not a number cannot be ordered");
        Ok(match self {
            Self::Order(one, other) => {
                let order = match value::decimal(left).zip(value::decimal(right)) {
                    Some((left, right)) => left.cmp(&right),
                    None if is_rule => return Err(undecided()),
                    None if left.is_string() && right.is_string() => left_text.cmp(&right_text),
                    None => return Ok(false),
                };
                order == one || order == other
            }
            Self::Range => match value::decimal(left) {
                Some(number) => range(&right_text).map_err(Exception::illegal)?.contains(&number),
                None if is_rule => return Err(undecided()),
                None => false,
            },
            Self::Equal | Self::EqualIgnoringCase | Self::SameText if left.is_null() || right.is_null() => {
                left == right
            }
            _ if left.is_null() || right.is_null() => false,
            Self::Equal => are_equal(left, right, is_rule),
            Self::EqualIgnoringCase => {
                left_text.to_lowercase() == right_text.to_lowercase() || are_equal(left, right, is_rule)
            }
            // A caller chooses how a number is spelt, and must not get past a rule by that.
            Self::SameText if is_rule && left.is_number() => are_equal(left, right, is_rule),
            Self::SameText => left_text == right_text,
            Self::Contains | Self::ContainsIgnoringCase if left.is_array() => {
                let same = if self == Self::Contains { Self::Equal } else { Self::EqualIgnoringCase };
                for item in left.as_array().into_iter().flatten() {
                    if same.holds(item, right, is_rule)? {
                        return Ok(true);
                    }
                }
                false
            }
            Self::Contains => left_text.contains(&*right_text),
            Self::ContainsIgnoringCase => left_text.to_lowercase().contains(&right_text.to_lowercase()),
            Self::StartsWith => left_text.starts_with(&*right_text),
            Self::EndsWith => left_text.ends_with(&*right_text),
            // `in 'EUR, USD'` means no space before `USD`.
            Self::In if right.is_string() => {
                right_text.split(',').any(|item| are_equal(left, &item.trim().into(), is_rule))
            }
            Self::In => value::items(right).iter().any(|item| are_equal(left, item, is_rule)),
            Self::Regex => {
                Pattern::new(&right_text, is_rule).map_err(Exception::illegal)?.matches(&left_text)?
            }
        })
    }

    fn is_for_single_values(self) -> bool {
        use Operator::{EndsWith, Equal, EqualIgnoringCase, In, SameText, StartsWith};
        matches!(self, Equal | EqualIgnoringCase | SameText | StartsWith | EndsWith | In)
    }
}

/// `["prod"]` is not `'prod'`, but whatever runs the call may well take it so.
fn is_tree_against_single(left: &Value, operator: Operator, right: &Value) -> bool {
    let is_tree = |side: &Value| side.is_array() || side.is_object();
    is_tree(left) && !right.is_null() && (operator == Operator::In || !is_tree(right))
}

/// Numbers are equal as decimals. Outside a rule, so are two texts that spell integers, as in Camel.
fn are_equal(left: &Value, right: &Value, is_rule: bool) -> bool {
    let is_integer = |it: &Value| it.as_str().is_some_and(|text| !text.contains(['.', 'e', 'E']));
    let are_integers = !is_rule && is_integer(left) && is_integer(right);
    let is_numeric = left.is_number() || right.is_number() || are_integers;
    match (value::decimal(left).zip(value::decimal(right)), left, right) {
        (Some((left, right)), ..) if is_numeric => left == right,
        (_, Value::Bool(_), _) | (_, _, Value::Bool(_)) => {
            value::text(left).eq_ignore_ascii_case(&value::text(right))
        }
        _ => value::is_same_value(left, right) || value::text(left) == value::text(right),
    }
}

/// The right side of `regex`.
#[derive(Debug, Clone)]
pub(super) struct Pattern {
    as_written: Regex,
    /// In a rule, the same with a `.` that matches a line break too.
    across_lines: Option<Regex>,
}

impl Pattern {
    pub(super) fn new(source: &str, is_rule: bool) -> Result<Self, String> {
        let as_written = regex(source, true)?;
        let across_lines = is_rule.then(|| regex(&format!("(?s){source}"), true)).transpose()?;
        Ok(Self { as_written, across_lines })
    }

    pub(super) fn matches(&self, text: &str) -> Result<bool, Exception> {
        let matches = self.as_written.is_match(text);
        // Otherwise one line break would take a statement past `.*DROP.*`.
        if !matches && self.across_lines.as_ref().is_some_and(|pattern| pattern.is_match(text)) {
            return Err(Exception::illegal("the pattern matches only if `.` stands for a line break too"));
        }
        Ok(matches)
    }
}

pub(super) fn range(text: &str) -> Result<std::ops::RangeInclusive<BigDecimal>, String> {
    let ends = text
        .split_once("..")
        .and_then(|(from, to)| value::decimal(&from.trim().into()).zip(value::decimal(&to.trim().into())));
    ends.map(|(from, to)| from..=to).ok_or_else(|| format!("`{}` is not a range such as 1..9", cut(text, 30)))
}

/// Compiles a pattern, which must match the whole text if `is_whole`.
pub(super) fn regex(pattern: &str, is_whole: bool) -> Result<Regex, String> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 22).build();
    // It is checked alone first, so that a `)` in it cannot close the group that anchors it.
    let built = build(pattern)
        .and_then(|alone| if is_whole { build(&format!(r"\A(?:{pattern})\z")) } else { Ok(alone) });
    built.map_err(|error| {
        format!(
            "`{}` is not a regular expression: {}",
            cut(pattern, 60),
            error.to_string().lines().last().unwrap_or_default()
        )
    })
}
