//! The operators and functions of conditions.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use chrono::{DateTime, Datelike, TimeDelta, Timelike};
use serde_json::Value;

use super::datum::Datum;
use super::evaluate::{Evaluated, Evaluation};
use super::node::{ClockField, Function};
use super::{Undecided, because, files, host, path, shell};
use crate::lifecycle::Time;
use crate::limits::JsonSize;
use crate::number;
use crate::options::parse_duration;

/// How many digits a number may have, before or after its point. Arithmetic takes time by the square of that.
const MOST_DIGITS: u64 = 3000;
/// What a look at the file system, and a division, cost in steps.
const SLOW: usize = 100;

impl<'a> Evaluation<'a> {
    pub(super) fn apply(&mut self, function: &Function, arguments: &[Datum<'a>]) -> Evaluated<'a> {
        use Function as F;
        let text = |text: String| Datum::Text(text.into());
        Ok(match (function, arguments) {
            (F::Not, [it]) => Datum::Bool(!it.clone().into_bool()?),
            (F::Negate, [it]) => Datum::Number(-it.clone().into_number()?),
            (F::Add | F::Subtract | F::Multiply | F::Divide | F::Remainder, [a, b]) => {
                self.calculate(function, a, b)?
            }
            (F::Equals, [a, b]) => Datum::Bool(self.are_equal(a, b)?),
            (F::Differs, [a, b]) => Datum::Bool(!self.are_equal(a, b)?),
            (F::Less, [a, b]) => Datum::Bool(order(a, b)?.is_lt()),
            (F::AtMost, [a, b]) => Datum::Bool(order(a, b)?.is_le()),
            (F::Greater, [a, b]) => Datum::Bool(order(a, b)?.is_gt()),
            (F::AtLeast, [a, b]) => Datum::Bool(order(a, b)?.is_ge()),

            (F::In, [it, Datum::List(items)]) => {
                Datum::Bool(self.any(items.iter(), |all, item| all.are_equal(it, item))?)
            }
            (F::In, [key, map]) => Datum::Bool(self.keys_of(map)?.contains(&key.text()?)),
            (F::Index, [Datum::List(items), at]) => {
                let at = Some(at.clone().into_number()?)
                    .filter(BigDecimal::is_integer)
                    .and_then(|at| at.to_usize());
                at.and_then(|at| items.get(at)).ok_or_else(|| because("a list has no such item"))?.clone()
            }
            (F::Index, [map, key]) => {
                map.field(key.text()?)?.ok_or_else(|| because("a map has no such key"))?
            }
            (F::Size, [Datum::Text(it)]) => count(it.chars().count()),
            (F::Size, [Datum::List(items)]) => count(items.len()),
            (F::Size, [map]) => count(self.keys_of(map)?.len()),
            (F::Sum, [Datum::List(items)]) => {
                items.iter().try_fold(count(0), |sum, item| self.calculate(&F::Add, &sum, item))?
            }

            (F::Contains, [it, part]) => Datum::Bool(it.text()?.contains(part.text()?)),
            (F::StartsWith, [it, part]) => Datum::Bool(it.text()?.starts_with(part.text()?)),
            (F::EndsWith, [it, part]) => Datum::Bool(it.text()?.ends_with(part.text()?)),
            (F::Matches(pattern), [it]) => Datum::Bool(pattern.is_match(it.text()?)),
            (F::LowerAscii, [it]) => text(it.text()?.to_ascii_lowercase()),
            (F::UpperAscii, [it]) => text(it.text()?.to_ascii_uppercase()),
            (F::Trim, [it]) => text(it.text()?.trim().into()),
            (F::Split, [it, separator]) => {
                let parts =
                    it.text()?.split(separator.text()?).map(|part| self.pay(1).map(|()| text(part.into())));
                Datum::List(parts.collect::<Result<_, _>>()?)
            }

            (F::String, [it]) => match self.json_of(it)? {
                Value::String(it) => text(it),
                other => text(other.to_string()),
            },
            (F::Double, [it]) => Datum::Number(as_number(it)?),
            (F::Int, [Datum::Time(time)]) => Datum::Number(time.timestamp().into()),
            (F::Int, [it]) => Datum::Number(as_number(it)?.with_scale_round(0, RoundingMode::Down)),
            (F::Timestamp, [it]) => {
                let time = DateTime::parse_from_rfc3339(it.text()?);
                Datum::Time(time.map_err(|_| because("a text is no timestamp"))?.to_utc())
            }
            (F::Duration, [it]) => {
                let has_unit = it.text()?.ends_with(char::is_alphabetic);
                let duration = parse_duration(it.text()?).ok().and_then(|it| TimeDelta::from_std(it).ok());
                Datum::Duration(
                    duration.filter(|_| has_unit).ok_or_else(|| because("a text is no duration"))?,
                )
            }
            (F::Clock(field, zone), [Datum::Time(time)]) => read_clock(*time, *field, zone)?,

            (F::Inside, [it, folder, base @ ..]) => {
                self.pay(SLOW * (1 + it.text()?.matches('/').count()))?;
                let base = base.first().map(Datum::text).transpose()?;
                Datum::Bool(path::is_inside(it.text()?, folder.text()?, base).map_err(because)?)
            }
            (F::Host, [it]) => text(host::of(it.text()?).map_err(because)?),
            (F::Commands, [script]) => {
                self.pay(SLOW + script.text()?.len() / 4)?;
                let commands = shell::commands(script.text()?, self.folder()).map_err(because)?;
                Datum::List(commands.into_iter().map(command).collect())
            }
            (F::IsScript, [script]) => {
                self.pay(SLOW + script.text()?.len() / 4)?;
                Datum::Bool(shell::commands(script.text()?, self.folder()).is_ok())
            }
            (F::Paths, [arguments]) => texts(files::named_in(&self.json_of(arguments)?, self.folder())),
            (F::Seen | F::CameFrom | F::Ran, _) => Datum::Bool(self.recall(function, arguments)?),

            (F::Sum, [other]) => return Err(other.is_not("a list")),
            (_, others) => return Err(others[0].is_not("a timestamp")),
        })
    }

    /// What the call's relative paths start from.
    fn folder(&self) -> &'a str {
        self.scope.caller.workplace.as_ref().map_or(files::UNKNOWN_FOLDER, |it| &it.folder)
    }

    fn recall(&mut self, function: &Function, arguments: &[Datum<'a>]) -> Result<bool, Undecided> {
        let history = self.scope.history.ok_or(Undecided::WithoutHistory)?;
        let clue = match (function, arguments) {
            (Function::CameFrom, [value, label]) => {
                let value = self.json_of(value)?;
                // Taking a text apart is several times as slow as reading it.
                self.pay(JsonSize::of_value(&value).bytes / 4)?;
                history.came_from(&value, label.text()?)
            }
            (Function::Ran, [tool, given]) => {
                let has_run = history.has_run(tool.text()?, &self.json_of(given)?).map_err(because)?;
                let verb = if has_run { "has" } else { "has not" };
                self.add_clue(format!("{} {verb} run with such arguments", tool.text()?));
                return Ok(has_run);
            }
            _ => history.seen(arguments[0].text()?),
        };
        Ok(clue.map(|clue| self.add_clue(clue)).is_some())
    }

    fn add_clue(&mut self, clue: String) {
        const MOST: usize = 3;
        if self.clues.len() < MOST && !self.clues.contains(&clue) {
            self.clues.push(clue);
        }
    }

    fn are_equal(&mut self, a: &Datum<'a>, b: &Datum<'a>) -> Result<bool, Undecided> {
        match (a, b) {
            (Datum::Null, other) | (other, Datum::Null) => Ok(matches!(other, Datum::Null)),
            (Datum::List(a), Datum::List(b)) => Ok(a.len() == b.len()
                && !self.any(a.iter().zip(b.iter()), |it, (a, b)| Ok(!it.are_equal(a, b)?))?),
            (Datum::Map(_) | Datum::Object(_), Datum::Map(_) | Datum::Object(_)) => {
                let mut keys = [self.keys_of(a)?, self.keys_of(b)?];
                keys.iter_mut().for_each(|keys| keys.sort_unstable());
                let differs = |it: &mut Self, key: &&str| {
                    let values = [it.value_at(a, key)?, it.value_at(b, key)?];
                    Ok(!it.are_equal(&values[0], &values[1])?)
                };
                Ok(keys[0] == keys[1] && !self.any(keys[0].iter(), differs)?)
            }
            _ => order(a, b).map(Ordering::is_eq),
        }
    }

    fn calculate(&mut self, operator: &Function, a: &Datum<'a>, b: &Datum<'a>) -> Evaluated<'a> {
        use Function as F;
        let result = match (operator, a, b) {
            (_, Datum::Number(a), Datum::Number(b)) => self.arithmetic(operator, a, b)?.map(Datum::Number),
            (F::Add, Datum::Text(a), Datum::Text(b)) => Some(Datum::Text([&**a, b].concat().into())),
            (F::Add, Datum::List(a), Datum::List(b)) => {
                Some(Datum::List(a.iter().chain(b.iter()).cloned().collect()))
            }
            (F::Add, Datum::Time(time), Datum::Duration(by))
            | (F::Add, Datum::Duration(by), Datum::Time(time)) => {
                time.checked_add_signed(*by).map(Datum::Time)
            }
            (F::Add, Datum::Duration(a), Datum::Duration(b)) => a.checked_add(b).map(Datum::Duration),
            (F::Subtract, Datum::Time(time), Datum::Duration(by)) => {
                time.checked_sub_signed(*by).map(Datum::Time)
            }
            (F::Subtract, Datum::Time(a), Datum::Time(b)) => Some(Datum::Duration(*a - *b)),
            (F::Subtract, Datum::Duration(a), Datum::Duration(b)) => a.checked_sub(b).map(Datum::Duration),
            _ => return Err(because(format!("it calculates with {} and {}", a.kind(), b.kind()))),
        };
        result.ok_or_else(|| because("a result is out of range"))
    }

    fn arithmetic(
        &mut self,
        operator: &Function,
        a: &BigDecimal,
        b: &BigDecimal,
    ) -> Result<Option<BigDecimal>, Undecided> {
        let span = |it: &BigDecimal| it.digits().max(it.fractional_digit_count().unsigned_abs());
        self.pay((span(a) + span(b)) as usize / 4)?;
        let result = match operator {
            Function::Add => a + b,
            Function::Subtract => a - b,
            Function::Multiply => a * b,
            _ if b.is_zero() => return Err(because("it divides by zero")),
            Function::Divide => self.pay(SLOW).map(|()| a / b)?,
            _ => a % b,
        };
        Ok(Some(result).filter(|result| span(result) <= MOST_DIGITS))
    }
}

fn order(a: &Datum<'_>, b: &Datum<'_>) -> Result<Ordering, Undecided> {
    Ok(match (a, b) {
        (Datum::Number(a), Datum::Number(b)) => a.cmp(b),
        (Datum::Text(a), Datum::Text(b)) => a.cmp(b),
        (Datum::Bool(a), Datum::Bool(b)) => a.cmp(b),
        (Datum::Time(a), Datum::Time(b)) => a.cmp(b),
        (Datum::Duration(a), Datum::Duration(b)) => a.cmp(b),
        _ => return Err(because(format!("it compares {} with {}", a.kind(), b.kind()))),
    })
}

fn texts(texts: Vec<String>) -> Datum<'static> {
    Datum::List(texts.into_iter().map(|text| Datum::Text(text.into())).collect())
}

fn command(shell::Command { program, args, paths, writes, from }: shell::Command) -> Datum<'static> {
    let fields = [
        ("program", Datum::Text(program.into())),
        ("args", texts(args)),
        ("paths", texts(paths)),
        ("writes", texts(writes)),
        ("from", texts(from)),
    ];
    Datum::Map(fields.into())
}

fn count(count: usize) -> Datum<'static> {
    Datum::Number((count as u64).into())
}

fn as_number(value: &Datum<'_>) -> Result<BigDecimal, Undecided> {
    let Datum::Text(text) = value else { return value.clone().into_number() };
    text.parse().ok().as_ref().and_then(number::decimal).ok_or_else(|| because("a text is no number"))
}

/// Months count from 0, and so do the days of the week, from Sunday.
fn read_clock(time: Time, field: ClockField, zone: &tz::TimeZone) -> Evaluated<'static> {
    let offset =
        zone.find_local_time_type(time.timestamp()).map(|it| TimeDelta::seconds(it.ut_offset().into()));
    let local = offset.ok().and_then(|offset| time.checked_add_signed(offset));
    let local = local.ok_or_else(|| because("a timestamp is out of range"))?;
    Ok(Datum::Number(match field {
        ClockField::FullYear => local.year().into(),
        ClockField::Month => local.month0().into(),
        ClockField::Date => local.day().into(),
        ClockField::DayOfWeek => local.weekday().num_days_from_sunday().into(),
        ClockField::Hours => local.hour().into(),
        ClockField::Minutes => local.minute().into(),
    }))
}
