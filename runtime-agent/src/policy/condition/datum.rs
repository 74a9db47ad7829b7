//! The values in a condition. Those of a call's arguments are borrowed, and read only as deep as it looks.

use std::borrow::Cow;
use std::rc::Rc;

use bigdecimal::BigDecimal;
use chrono::TimeDelta;
use serde_json::Value;

use super::{Undecided, because};
use crate::call::Arguments;
use crate::lifecycle::Time;
use crate::number;

/// So many bytes of text cost as much as one step.
const BYTES_IN_A_STEP: usize = 16;

#[derive(Debug, Clone)]
pub(super) enum Datum<'a> {
    Null,
    Bool(bool),
    Number(BigDecimal),
    Text(Cow<'a, str>),
    List(Rc<[Datum<'a>]>),
    /// One that the condition has written.
    Map(Rc<[(&'a str, Datum<'a>)]>),
    Object(&'a Arguments),
    Time(Time),
    Duration(TimeDelta),
}

impl<'a> Datum<'a> {
    pub(super) fn of(value: &'a Value) -> Result<Self, Undecided> {
        Ok(match value {
            Value::Null => Self::Null,
            Value::Bool(it) => Self::Bool(*it),
            Value::Number(it) => {
                Self::Number(number::decimal(it).ok_or_else(|| because("a number is too long"))?)
            }
            Value::String(it) => Self::Text(it.into()),
            Value::Array(items) => Self::List(items.iter().map(Self::of).collect::<Result<_, _>>()?),
            Value::Object(fields) => Self::Object(fields),
        })
    }

    pub(super) fn texts(texts: &'a [String]) -> Self {
        Self::List(texts.iter().map(|text| Self::Text(text.into())).collect())
    }

    /// About how many steps it takes to make it, or to go through it once.
    pub(super) fn cost(&self) -> usize {
        1 + match self {
            Self::Number(number) => number.as_bigint_and_scale().0.bits() as usize / 16,
            Self::Text(text) => text.len() / BYTES_IN_A_STEP,
            Self::List(items) => items.iter().map(Self::cost).sum(),
            Self::Map(entries) => entries.iter().map(|(_, value)| value.cost()).sum(),
            _ => 0,
        }
    }

    /// The field `name` of a map, if it has one.
    pub(super) fn field(&self, name: &str) -> Result<Option<Self>, Undecided> {
        match self {
            Self::Object(fields) => fields.get(name).map(Self::of).transpose(),
            Self::Map(entries) => Ok(entries.iter().find(|(key, _)| *key == name).map(|(_, it)| it.clone())),
            other => Err(other.is_not("a map")),
        }
    }

    /// The keys of a map. Nothing, for any other kind.
    pub(super) fn keys(&self) -> Option<Vec<&'a str>> {
        match self {
            Self::Object(fields) => Some(fields.keys().map(String::as_str).collect()),
            Self::Map(entries) => Some(entries.iter().map(|(key, _)| *key).collect()),
            _ => None,
        }
    }

    pub(super) fn into_bool(self) -> Result<bool, Undecided> {
        if let Self::Bool(it) = self { Ok(it) } else { Err(self.is_not("true or false")) }
    }

    pub(super) fn into_number(self) -> Result<BigDecimal, Undecided> {
        if let Self::Number(it) = self { Ok(it) } else { Err(self.is_not("a number")) }
    }

    pub(super) fn text(&self) -> Result<&str, Undecided> {
        if let Self::Text(it) = self { Ok(it) } else { Err(self.is_not("a text")) }
    }

    pub(super) fn is_not(&self, wanted: &str) -> Undecided {
        because(format!("{} stands where {wanted} is needed", self.kind()))
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a text",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Object(_) => "a map",
            Self::Time(_) => "a timestamp",
            Self::Duration(_) => "a duration",
        }
    }
}
