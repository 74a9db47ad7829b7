//! Comparisons, joined by `&&` and `||` from left to right.

use cameleer_control_proto::text::{cut, nearest};
use serde_json::Value;

use super::function::{Read, Term};
use super::operator::{OPERATORS, Operator, Pattern, range};
use super::scan::{self, Scope};
use crate::run::{Exception, Exchange, value};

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
        pattern: Pattern,
    },
}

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
                    Test::Lone(term) => self.is_true(&*term.evaluate(exchange)?)?,
                    Test::Group(inner) => inner.test(exchange)?,
                    Test::Match { left, is_negated, pattern } => {
                        let left = left.evaluate(exchange)?;
                        (!left.is_null() && pattern.matches(&value::text(&left))?) != *is_negated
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

    /// Camel takes zero and a blank for true. Whoever writes a rule hardly does.
    fn is_true(&self, lone: &Value) -> Result<bool, Exception> {
        if self.is_rule && (value::is_zero_or_blank(lone) || lone.as_array().is_some_and(Vec::is_empty)) {
            return Err(Exception::illegal("a value that is zero or empty is neither true nor false"));
        }
        Ok(value::is_true(lone))
    }

    /// Each place that it compares for equality, with a text that is written out.
    pub(super) fn comparisons(&self) -> Vec<(Read<'_>, String)> {
        let mut found = Vec::new();
        for (_, test) in &self.tests {
            let (left, operator, right) = match test {
                Test::Compare { left, operator, right, .. } => (left, operator, right),
                Test::Group(inner) => {
                    found.extend(inner.comparisons());
                    continue;
                }
                Test::Lone(_) | Test::Match { .. } => continue,
            };
            let text = right.literal_text().filter(|_| !matches!(right, Term::Literal(Value::Null)));
            match (left.place(), operator, text) {
                (Some(place), Operator::Equal | Operator::SameText, Some(text)) => found.push((place, text)),
                (Some(place), Operator::In, Some(list)) => {
                    found.extend(list.split(',').map(|it| (place, it.trim().into())))
                }
                _ => {}
            }
        }
        found
    }

    /// Everything that it reads from an exchange.
    pub(super) fn reads(&self) -> Vec<Read<'_>> {
        let mut reads = Vec::new();
        for (_, test) in &self.tests {
            reads.extend(match test {
                Test::Lone(term) | Test::Match { left: term, .. } => term.reads(),
                Test::Group(inner) => inner.reads(),
                Test::Compare { left, right, .. } => [left.reads(), right.reads()].concat(),
            });
        }
        reads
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
        let is_negated = positive.is_some();
        let literal = scan::unquote(right).unwrap_or(right);
        let left = match operand(left, scope)? {
            // `header.amount > 500` would compare the words themselves.
            Term::Literal(Value::String(word)) if value::decimal(&word.as_str().into()).is_none() => {
                return Err(format!("`{}` needs `${{...}}` or quotes around it", cut(&word, 40)));
            }
            left => left,
        };
        match operator {
            _ if scan::has_function(right) => {}
            Operator::Regex => {
                return Ok(Self::Match { left, is_negated, pattern: Pattern::new(literal, scope.is_rule)? });
            }
            Operator::Range => drop(range(literal)?),
            _ => {}
        }
        let right = operand(right, scope)?;
        let left = match &right {
            Term::Literal(Value::String(word)) if scope.is_rule && is_hardly_meant_as_text(word) => {
                let word = cut(word, 40);
                return Err(format!(
                    "`{word}` needs `${{...}}` or straight quotes around it; a list is 'a,b'"
                ));
            }
            Term::Literal(Value::Null) => left.optional(),
            _ => left,
        };
        Ok(Self::Compare { left, operator: *operator, is_negated, right })
    }
}

/// Whether a word without quotes is such as `header.limit`, `['a','b']` or `‘prod’`, which no value would equal.
fn is_hardly_meant_as_text(word: &str) -> bool {
    let functions =
        ["header.", "headers.", "header[", "headers[", "body.", "body[", "variable.", "exchangeProperty."];
    word.starts_with(['[', '(', '{', '$', '`', '‘', '’', '“', '”', '„', '«'])
        || word.ends_with(['\'', '"', '’', '”', '`'])
        || functions.iter().any(|function| word.starts_with(function))
}

fn not_a_condition(source: &str) -> String {
    format!(
        "`{}` is not a condition: write `${{...}} == 'text'`, with spaces around the operator",
        cut(source, 60)
    )
}
