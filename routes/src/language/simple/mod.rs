//! Camel's Simple language, parsed once at start. What a function gives is never read as Simple again.

mod date;
mod function;
mod names;
mod navigation;
mod operator;
mod place;
mod predicate;
mod rule;
mod scan;
mod template;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use self::place::encode;
pub(crate) use self::predicate::Predicate;
pub use self::rule::SimpleRules;
pub(crate) use self::template::{Part, Template};
