//! A tool's `approval` and `authorize`, as Simple predicates over a call.

use std::sync::Arc;

use cameleer_runtime_agent::{Arguments, Caller, Rule, RuleCompiler, RuleScope};

use super::function::Root;
use super::{Predicate, names};
use crate::run::Exchange;

/// Compiles the `approval` and `authorize` rules of a tool as Simple predicates.
#[derive(Debug, Clone, Copy)]
pub struct SimpleRules;

struct SimpleRule {
    predicate: Predicate,
    /// The body is a second copy of the arguments, so only a rule that reads it gets one.
    reads_body: bool,
}

impl RuleCompiler for SimpleRules {
    fn compile(&self, source: &str) -> Result<Arc<dyn Rule>, String> {
        let predicate = Predicate::rule(source)?;
        let reads_body = predicate.reads().iter().any(|(root, _)| matches!(root, Root::Body));
        Ok(Arc::new(SimpleRule { predicate, reads_body }))
    }
}

impl Rule for SimpleRule {
    fn matches(&self, tool: &str, arguments: &Arguments, caller: &Caller) -> Result<bool, String> {
        let mut exchange = Exchange::of_call(tool, arguments.clone(), caller);
        if self.reads_body {
            exchange.body = arguments.clone().into();
        }
        self.predicate.test(&exchange).map_err(|exception| exception.message().into())
    }

    fn check_names(&self, tool: &RuleScope<'_>) -> Result<(), String> {
        self.predicate.reads().into_iter().try_for_each(|(root, path)| names::check(root, path, tool))?;
        self.predicate
            .comparisons()
            .iter()
            .try_for_each(|((root, _), text)| names::check_value(root, text, tool))
    }
}
