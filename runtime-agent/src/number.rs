//! JSON numbers as exact decimals. A number keeps the digits that it was sent with, and is compared by its value.

use bigdecimal::{BigDecimal, ToPrimitive};
use serde_json::{Number, Value};

/// The longest number that is worked with, in characters. Arithmetic takes time by the square of that.
pub(crate) const LONGEST: usize = 400;

/// Its largest power of ten, up or down.
pub(crate) const LARGEST_POWER: u32 = 999;

/// Whether `number` is within those two limits.
pub(crate) fn is_in_range(number: &Number) -> bool {
    let text = number.as_str();
    let power = text.split_once(['e', 'E']).map_or(Ok(0), |(_, power)| power.parse::<i32>());
    text.len() <= LONGEST && power.is_ok_and(|power| power.unsigned_abs() <= LARGEST_POWER)
}

pub(crate) fn decimal(number: &Number) -> Option<BigDecimal> {
    is_in_range(number).then(|| number.as_str().parse().ok()).flatten()
}

/// The 64-bit integer that a number such as `5.0` or `1e3` equals.
pub(crate) fn as_integer(number: &Number) -> Option<Number> {
    plain_integer(number).or_else(|| {
        let whole = decimal(number).filter(BigDecimal::is_integer)?;
        whole.to_u64().map(Number::from).or(whole.to_i64().map(Number::from))
    })
}

fn plain_integer(number: &Number) -> Option<Number> {
    number.as_u64().map(Number::from).or_else(|| number.as_i64().map(Number::from))
}

/// The one spelling of every number with this value. It goes into digests, so it is a part of the stored format.
pub(crate) fn canonical(number: &Number) -> String {
    if let Some(integer) = as_integer(number) {
        return integer.to_string();
    }
    let Some(exact) = decimal(number) else { return number.to_string() };
    match number.as_f64().and_then(Number::from_f64) {
        Some(float) if decimal(&float).as_ref() == Some(&exact) => float.to_string(),
        _ => exact.normalized().to_scientific_notation(),
    }
}

/// Rounds each number in `value` to a 64-bit integer or a float, as 0.1.0 did before it stored or hashed it.
pub(crate) fn round_all(value: &mut Value) {
    match value {
        Value::Number(number) => *number = rounded(number).unwrap_or_else(|| number.clone()),
        Value::Array(items) => items.iter_mut().for_each(round_all),
        Value::Object(fields) => fields.values_mut().for_each(round_all),
        _ => {}
    }
}

/// Whether [`round_all`] would change the value of a number in `value`.
pub(crate) fn needs_rounding(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            plain_integer(number).is_none()
                && rounded(number).is_some_and(|it| decimal(&it) != decimal(number))
        }
        Value::Array(items) => items.iter().any(needs_rounding),
        Value::Object(fields) => fields.values().any(needs_rounding),
        _ => false,
    }
}

fn rounded(number: &Number) -> Option<Number> {
    plain_integer(number).or_else(|| {
        let float = number.as_f64()?;
        let whole = Number::from_i128(float as i128).filter(|_| float.fract() == 0.0);
        whole.as_ref().and_then(plain_integer).or(Number::from_f64(float))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn number(text: &str) -> Number {
        text.parse().unwrap()
    }

    #[test]
    fn a_number_that_a_float_holds_is_spelt_as_0_1_0_spelt_it() {
        for (sent, spelt) in [
            ("25.50", "25.5"),
            ("1e2", "100"),
            ("-0.0", "0"),
            ("0.00000001", "1e-8"),
            ("1e19", "10000000000000000000"),
            ("100000000000000000000000", "1e+23"),
        ] {
            assert_eq!(canonical(&number(sent)), spelt);
            assert!(!needs_rounding(&number(sent).into()), "{sent}");
        }
    }

    #[test]
    fn rounding_gives_what_0_1_0_stored() {
        for (sent, stored) in
            [("89014103211118510720", "8.901410321111851e+19"), ("1.000000000000000001", "1")]
        {
            let mut value = Value::from(number(sent));
            assert!(needs_rounding(&value));
            round_all(&mut value);
            assert_eq!(canonical(value.as_number().unwrap()), stored);
        }
    }

    #[test]
    fn a_number_that_would_take_long_is_out_of_range() {
        assert!(is_in_range(&number("1e999")) && is_in_range(&number("-1.5e-999")));
        for text in ["1e1000", "1e-99999999999999999999", &"7".repeat(401)] {
            assert!(!is_in_range(&number(text)), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(14), ..Default::default() })]

        #[test]
        fn a_spelling_has_its_numbers_value_and_equal_numbers_share_it(
            digits in "-?[1-9][0-9]{0,30}",
            power in -40..40_i32,
            zeros in 1..4_usize,
        ) {
            let plain = number(&format!("{digits}e{power}"));
            let padded = number(&format!("{digits}{}.0e{}", "0".repeat(zeros), power - zeros as i32));
            prop_assert_eq!(canonical(&plain), canonical(&padded));
            prop_assert_eq!(decimal(&number(&canonical(&plain))), decimal(&plain));
        }
    }
}
