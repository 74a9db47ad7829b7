//! Makes a filter compare numbers to the digit.
//!
//! The library compares floats, and one float serves 89014103211118510720 and ...721. So each number that would be
//! taken for a smaller one is replaced by the next free float while the query runs. That keeps their order.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use bigdecimal::BigDecimal;
use regex::{Captures, Regex};
use serde_json::{Number, Value};

use super::{QUOTED, STRING};
use crate::run::{Exception, value};

/// No two numbers of up to this many digits share a float.
const SAFE_DIGITS: usize = 15;

/// A string, which is skipped, or a number after or before a comparison.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?";
    let pattern = format!(r"{STRING}|[=<>]\s*({number})|[?(&|\s]({number})\s*[=!<>]");
    Regex::new(&pattern).expect("it is valid")
});

/// The numbers that are replaced, each with what replaces it.
pub(super) struct StandIns(HashMap<Number, Number>);

impl StandIns {
    /// Nothing, if floats tell all the numbers apart or `path` compares none.
    pub(super) fn needed_for(path: &str, tree: &Value) -> Result<Option<Self>, Exception> {
        let bare = QUOTED.replace_all(path, "");
        if !bare.contains(['=', '<', '>']) {
            return Ok(None);
        }
        let literals: Vec<_> = LITERAL.captures_iter(path).filter_map(|found| literal(&found)).collect();
        let mut numbers: Vec<_> = literals.iter().collect();
        collect_numbers(tree, &mut numbers);
        let is_safe = |text: &str| text.len() <= SAFE_DIGITS && !text.contains(['e', 'E']);
        if numbers.iter().all(|number| is_safe(number.as_str())) {
            return Ok(None);
        }

        let stand_ins = Self::assign(&numbers)?;
        // What these functions give cannot be replaced, so a literal that it is compared with must not be.
        let counts = bare.contains("length(") || bare.contains("count(");
        if counts && literals.iter().any(|it| it.is_u64() && stand_ins.0.contains_key(it)) {
            return Err(incomparable());
        }
        Ok(Some(stand_ins).filter(|it| !it.0.is_empty()))
    }

    fn assign(numbers: &[&Number]) -> Result<Self, Exception> {
        let mut by_value = BTreeMap::<BigDecimal, Vec<&Number>>::new();
        for number in numbers {
            by_value.entry(value::exact(number)?).or_default().push(number);
        }
        let mut stand_ins = HashMap::new();
        let mut last = f64::NEG_INFINITY;
        for spellings in by_value.into_values() {
            let own = spellings[0].as_f64().ok_or_else(incomparable)?;
            if own > last {
                last = own;
                continue;
            }
            last = last.next_up();
            let stand_in = Number::from_f64(last).ok_or_else(incomparable)?;
            stand_ins.extend(spellings.into_iter().map(|number| (number.clone(), stand_in.clone())));
        }
        Ok(Self(stand_ins))
    }

    pub(super) fn in_path(&self, path: &str) -> String {
        let replace =
            |found: &Captures<'_>| match (digits(found), literal(found).and_then(|it| self.0.get(&it))) {
                (Some(digits), Some(stand_in)) => found[0].replacen(digits, stand_in.as_str(), 1),
                _ => found[0].to_owned(),
            };
        LITERAL.replace_all(path, replace).into_owned()
    }

    pub(super) fn in_tree(&self, tree: &Value) -> Value {
        let mut tree = tree.clone();
        replace_numbers(&mut tree, &self.0);
        tree
    }

    /// `found`, with the real numbers again.
    pub(super) fn restore(self, mut found: Vec<Value>) -> Vec<Value> {
        let real = self.0.into_iter().map(|(number, stand_in)| (stand_in, number)).collect();
        found.iter_mut().for_each(|tree| replace_numbers(tree, &real));
        found
    }
}

fn incomparable() -> Exception {
    Exception::illegal("the JSONPath's filter cannot compare these numbers exactly")
}

fn digits<'a>(found: &Captures<'a>) -> Option<&'a str> {
    found.get(1).or(found.get(2)).map(|digits| digits.as_str())
}

fn literal(found: &Captures<'_>) -> Option<Number> {
    digits(found)?.parse().ok()
}

fn collect_numbers<'a>(tree: &'a Value, numbers: &mut Vec<&'a Number>) {
    match tree {
        Value::Number(number) => numbers.push(number),
        Value::Array(items) => items.iter().for_each(|item| collect_numbers(item, numbers)),
        Value::Object(fields) => fields.values().for_each(|field| collect_numbers(field, numbers)),
        _ => {}
    }
}

fn replace_numbers(tree: &mut Value, by: &HashMap<Number, Number>) {
    match tree {
        Value::Number(number) => {
            if let Some(other) = by.get(number) {
                number.clone_from(other);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| replace_numbers(item, by)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_numbers(field, by)),
        _ => {}
    }
}
