//! Whether a number survives a database's types. One that does not is refused, and never rounded.

use std::fmt::LowerExp;
use std::str::FromStr;

use bigdecimal::BigDecimal;
use serde_json::Value;

use super::session::Failure;
use crate::run::value;

/// Whether it is a number, or text that spells one, that some numeric type would round.
pub(super) fn may_be_rounded(value: &Value) -> bool {
    // Even a 32-bit float holds every whole number below 2^24.
    let is_small = |number: BigDecimal| number.is_integer() && number.abs() < 1 << 24;
    decimal(value).map_or(value.is_number(), |number| !is_small(number))
}

/// The number that a database would read in `value`.
pub(super) fn decimal(value: &Value) -> Option<BigDecimal> {
    match value {
        Value::String(text) if text.trim().len() < text.len() => value::decimal(&text.trim().into()),
        _ => value::decimal(value),
    }
}

/// The float that reads back as `number`, if there is one.
pub(super) fn float<F: FromStr + LowerExp>(number: &BigDecimal) -> Option<F> {
    let float: F = number.to_scientific_notation().parse().ok()?;
    let read_back: BigDecimal = format!("{float:e}").parse().ok()?;
    (read_back == *number).then_some(float)
}

/// A float in its fewest digits, and without an exponent unless that saves a long row of zeros.
pub(super) fn spell(float: f64) -> Value {
    let has_small_exponent = (1e-20..1e-4).contains(&float.abs());
    match float {
        _ if has_small_exponent => serde_json::from_str(&float.to_string()).unwrap_or_else(|_| float.into()),
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => float.into(),
    }
}

pub(super) fn would_be_rounded(column: &str) -> Failure {
    Failure::rounding(format!(
        "the column `{column}` would round the number that it is given; send fewer digits, or have the statement round it"
    ))
}
