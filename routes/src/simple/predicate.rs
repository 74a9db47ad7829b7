//! Comparisons, joined by `&&` and `||` from left to right.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use cameleer_control_proto::text::{cut, nearest};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::function::Term;
use super::scan::{self, Scope};
use crate::{Exception, Exchange, value};

#[derive(Debug, Clone)]
pub(crate) struct Predicate {
    /// Each test, and whether `||` stands before it.
    tests: Vec<(bool, Test)>,
    is_rule: bool,
}

#[derive(Debug, Clone)]
enum Test {
    Lone(Term),
    Group(Predicate),
    Compare {
        left: Term,
        operator: Operator,
        is_negated: bool,
        right: Term,
    },
    /// `regex` with a literal pattern.
    Match {
        left: Term,
        is_negated: bool,
        pattern: Regex,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operator {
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

const OPERATORS: [(&str, Operator); 14] = [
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

type ReadOperand = fn(&str, Scope) -> Result<Term, String>;

impl Predicate {
    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        Self::read(source, Scope::default(), Term::operand)
    }

    /// A predicate that fails closed: what it cannot decide is an error.
    pub(super) fn rule(source: &str) -> Result<Self, String> {
        Self::read(source, Scope::RULE, Term::operand)
    }

    /// The condition of a ternary.
    pub(super) fn inner(source: &str, scope: Scope) -> Result<Self, String> {
        Self::read(source, scope, Term::inner_operand)
    }

    fn read(source: &str, scope: Scope, operand: ReadOperand) -> Result<Self, String> {
        let gaps = scan::top_level(source).filter(|at| source[*at..].starts_with(char::is_whitespace));
        let ends: Vec<_> = [0].into_iter().chain(gaps).chain([source.len()]).collect();
        let words: Vec<_> =
            ends.windows(2).map(|it| source[it[0]..it[1]].trim()).filter(|it| !it.is_empty()).collect();
        let is_join = |word: &&str| matches!(*word, "&&" | "||");
        let joins: Vec<_> = ["&&"].into_iter().chain(words.iter().copied().filter(is_join)).collect();
        if scope.is_rule && joins.windows(2).any(|pair| pair == ["||", "&&"]) {
            return Err("`a || b && c` can be read in two ways: add brackets".into());
        }
        let tests = joins
            .iter()
            .zip(words.split(is_join))
            .map(|(join, words)| Ok((*join == "||", Test::read(words, scope, operand)?)));
        Ok(Self { tests: tests.collect::<Result<_, String>>()?, is_rule: scope.is_rule })
    }

    pub(crate) fn test(&self, exchange: &Exchange) -> Result<bool, Exception> {
        let mut holds = true;
        for (is_or, test) in &self.tests {
            if holds != *is_or {
                holds = match test {
                    Test::Lone(term) => value::is_true(&*term.evaluate(exchange)?),
                    Test::Group(inner) => inner.test(exchange)?,
                    Test::Match { left, is_negated, pattern } => {
                        let left = left.evaluate(exchange)?;
                        (!left.is_null() && pattern.is_match(&value::text(&left))) != *is_negated
                    }
                    Test::Compare { left, operator, is_negated, right } => {
                        operator.holds(
                            &*left.evaluate(exchange)?,
                            &*right.evaluate(exchange)?,
                            self.is_rule,
                        )? != *is_negated
                    }
                };
            }
        }
        Ok(holds)
    }
}

impl Test {
    fn read(words: &[&str], scope: Scope, operand: ReadOperand) -> Result<Self, String> {
        // `a ?: b` is one operand.
        let mut words = words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        while let Some(at) =
            words.iter().position(|word| word == "?:").filter(|at| (1..words.len() - 1).contains(at))
        {
            let joined = words[at - 1..at + 2].join(" ");
            words.splice(at - 1..at + 2, [joined]);
        }
        let (left, between, right) = match &words[..] {
            [] => return Err("a condition is missing".into()),
            [group] if group.starts_with('(') && group.ends_with(')') => {
                return Predicate::read(&group[1..group.len() - 1], scope.inner()?, operand).map(Self::Group);
            }
            [lone] => {
                return match operand(lone, scope)? {
                    Term::Template(template) if !template.is_lone() => Err(not_a_condition(lone)),
                    Term::Literal(constant) if !constant.is_boolean() => Err(not_a_condition(lone)),
                    term => Ok(Self::Lone(term)),
                };
            }
            [left, between @ .., right] => (left, between.join(" "), right),
        };
        let spelt = between.replace("starts with", "startsWith").replace("ends with", "endsWith");
        let positive =
            if spelt == "!=" { Some("==") } else { spelt.strip_prefix('!').or(spelt.strip_prefix("not ")) };
        let Some((_, operator)) = OPERATORS.iter().find(|(word, _)| *word == positive.unwrap_or(&spelt))
        else {
            let near =
                if between == "=" { Some("==") } else { nearest(&between, OPERATORS.map(|(word, _)| word)) };
            return Err(match near {
                Some(near) => format!("there is no operator `{}`; did you mean `{near}`?", cut(&between, 30)),
                None => not_a_condition(&words.join(" ")),
            });
        };
        let (is_negated, literal) = (positive.is_some(), scan::unquote(right).unwrap_or(right));
        let left = match operand(left, scope)? {
            // `header.amount > 500` would compare the words themselves.
            Term::Literal(Value::String(word)) if value::decimal(&word.as_str().into()).is_none() => {
                return Err(format!("`{}` needs `${{...}}` or quotes around it", cut(&word, 40)));
            }
            left => left,
        };
        match operator {
            _ if scan::has_function(right) => {}
            Operator::Regex => return Ok(Self::Match { left, is_negated, pattern: regex(literal, true)? }),
            Operator::Range => drop(range(literal)?),
            _ => {}
        }
        Ok(Self::Compare { left, operator: *operator, is_negated, right: operand(right, scope)? })
    }
}

fn not_a_condition(source: &str) -> String {
    format!(
        "`{}` is not a condition: write `${{...}} == 'text'`, with spaces around the operator",
        cut(source, 60)
    )
}

impl Operator {
    fn holds(self, left: &Value, right: &Value, is_rule: bool) -> Result<bool, Exception> {
        let (left_text, right_text) = (value::text(left), value::text(right));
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
            Self::Equal => are_equal(left, right),
            Self::EqualIgnoringCase => {
                left_text.to_lowercase() == right_text.to_lowercase() || are_equal(left, right)
            }
            Self::SameText => left_text == right_text,
            Self::Contains | Self::ContainsIgnoringCase if left.is_array() => {
                let same = if self == Self::Contains { Self::Equal } else { Self::EqualIgnoringCase };
                value::items(left).iter().any(|item| same.holds(item, right, is_rule).unwrap_or(false))
            }
            Self::Contains => left_text.contains(&*right_text),
            Self::ContainsIgnoringCase => left_text.to_lowercase().contains(&right_text.to_lowercase()),
            Self::StartsWith => left_text.starts_with(&*right_text),
            Self::EndsWith => left_text.ends_with(&*right_text),
            // `in 'EUR, USD'` means no space before `USD`.
            Self::In if right.is_string() => {
                right_text.split(',').any(|item| are_equal(left, &item.trim().into()))
            }
            Self::In => value::items(right).iter().any(|item| are_equal(left, item)),
            Self::Regex => regex(&right_text, true).map_err(Exception::illegal)?.is_match(&left_text),
        })
    }
}

/// Numbers are equal as decimals, and so are two texts that spell integers. `'1.10'` is not `'1.1'`.
fn are_equal(left: &Value, right: &Value) -> bool {
    let is_integer = |it: &Value| it.as_str().is_some_and(|text| !text.contains(['.', 'e', 'E']));
    let is_numeric = left.is_number() || right.is_number() || (is_integer(left) && is_integer(right));
    match (value::decimal(left).zip(value::decimal(right)), left, right) {
        (Some((left, right)), ..) if is_numeric => left == right,
        (_, Value::Bool(_), _) | (_, _, Value::Bool(_)) => {
            value::text(left).eq_ignore_ascii_case(&value::text(right))
        }
        _ => left == right || value::text(left) == value::text(right),
    }
}

fn range(text: &str) -> Result<std::ops::RangeInclusive<BigDecimal>, String> {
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
