//! Conditions in CEL. The `cel` crate parses them, and they are evaluated here, because its numbers are 64-bit and its cost
//! is bounded only in loops.
//!
//! There is one kind of number, an exact decimal. Whatever CEL calls an error leaves a condition [`Undecided`], and so does
//! a comparison of different kinds, where CEL would say false.

mod compile;
mod datum;
mod evaluate;
mod files;
mod functions;
mod host;
mod node;
mod path;
mod shell;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use bigdecimal::BigDecimal;
use serde_json::Value;

use self::datum::Datum;
use self::evaluate::Evaluation;
use self::node::Node;
use super::Subject;
use super::history::Recollection;
use crate::call::{Arguments, Caller};
use crate::lifecycle::Time;

/// An expression that has been checked as far as it can be without a call.
#[derive(Debug)]
pub(crate) struct Condition {
    pub(crate) needs: Needs,
    root: Node,
}

/// What a condition reads.
#[derive(Debug, Default, Clone)]
pub(crate) struct Needs {
    /// Whether it reads any of the arguments, and those that it names.
    pub(crate) reads_arguments: bool,
    pub(crate) arguments: BTreeSet<String>,
    /// The labels in `seen`, and in `cameFrom`.
    pub(crate) seen: BTreeSet<String>,
    pub(crate) came_from: BTreeSet<String>,
    /// Each tool in `ran`, with the names of the arguments that are compared.
    pub(crate) ran: BTreeSet<(String, BTreeSet<String>)>,
}

/// A call, as a condition sees it.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) tool: &'a Subject,
    pub(crate) is_destructive: bool,
    pub(crate) caller: &'a Caller,
    pub(crate) arguments: &'a Arguments,
    pub(crate) now: Time,
    /// Nothing, until a condition has turned out to need it.
    pub(crate) history: Option<&'a Recollection<'a>>,
}

/// Why a condition has no value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Undecided {
    /// For this reason, which quotes no value.
    Because(String),
    /// It must be asked again, with the caller's history.
    WithoutHistory,
}

/// What a condition says of a call.
#[derive(Debug)]
pub(crate) struct Answered {
    pub(crate) holds: bool,
    /// What it found in the caller's history, in words for the approver.
    pub(crate) clues: Vec<String>,
}

impl Condition {
    /// Compiles `source`, or says what is wrong with it.
    pub(crate) fn compile(source: &str) -> Result<Self, String> {
        let (root, needs) = compile::compile(source)?;
        Ok(Self { needs, root })
    }

    pub(crate) fn test(&self, scope: Scope<'_>) -> Result<Answered, Undecided> {
        let mut evaluation = Evaluation::new(scope);
        let holds = evaluation.of(&self.root)?.into_bool()?;
        Ok(Answered { holds, clues: evaluation.clues })
    }

    pub(crate) fn number(&self, scope: Scope<'_>) -> Result<BigDecimal, Undecided> {
        Evaluation::new(scope).of(&self.root)?.into_number()
    }

    /// Its value, which must not be null.
    pub(crate) fn value(&self, scope: Scope<'_>) -> Result<Value, Undecided> {
        let mut evaluation = Evaluation::new(scope);
        match evaluation.of(&self.root)? {
            Datum::Null => Err(because("it is null")),
            value => evaluation.json_of(&value),
        }
    }
}

impl Needs {
    pub(crate) fn reads_history(&self) -> bool {
        !(self.seen.is_empty() && self.came_from.is_empty() && self.ran.is_empty())
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.reads_arguments |= other.reads_arguments;
        self.arguments.extend(other.arguments.iter().cloned());
        self.seen.extend(other.seen.iter().cloned());
        self.came_from.extend(other.came_from.iter().cloned());
        self.ran.extend(other.ran.iter().cloned());
    }
}

fn because(why: impl Into<String>) -> Undecided {
    Undecided::Because(why.into())
}
