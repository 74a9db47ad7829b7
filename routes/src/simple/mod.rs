//! Camel's Simple language, parsed once at start. What a function gives is never read as Simple again.

mod date;
mod function;
mod navigation;
mod place;
mod predicate;
mod scan;
mod template;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;

use cameleer_runtime_agent::{Arguments, Caller, Rule, RuleCompiler};

pub(crate) use self::place::encode;
pub(crate) use self::predicate::Predicate;
pub(crate) use self::scan::{closing, has_function};
pub(crate) use self::template::{Part, Template};
use crate::Exchange;

/// Compiles the `approval` and `authorize` rules of a tool as Simple predicates.
#[derive(Debug, Clone, Copy)]
pub struct SimpleRules;

impl RuleCompiler for SimpleRules {
    fn compile(&self, source: &str) -> Result<Arc<dyn Rule>, String> {
        Ok(Arc::new(Predicate::rule(source)?))
    }
}

impl Rule for Predicate {
    fn matches(&self, tool: &str, arguments: &Arguments, caller: &Caller) -> Result<bool, String> {
        self.test(&Exchange::of_call(tool, arguments.clone(), caller))
            .map_err(|exception| exception.message().into())
    }
}
