//! The guards whose meaning a host supplies: rules in its language, and policies in its code.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::call::{Arguments, Caller, ToolCall};

/// Turns the text of `approval` and `authorize` into rules.
pub trait RuleCompiler {
    /// Compiles `source`, or says what is wrong with it.
    fn compile(&self, source: &str) -> Result<Arc<dyn Rule>, String>;
}

/// A predicate over a call.
pub trait Rule: Send + Sync {
    /// Whether the call matches, or why that cannot be decided.
    fn matches(&self, tool: &str, arguments: &Arguments, caller: &Caller) -> Result<bool, String>;

    /// Says which name in the rule no call of `tool` could have. A rule with such a name would guard nothing.
    fn check_names(&self, tool: &RuleScope<'_>) -> Result<(), String>;
}

/// What a tool's rules can read of its calls.
#[derive(Debug)]
pub struct RuleScope<'a> {
    /// The names of the arguments that it declares.
    pub argument_names: Vec<&'a str>,
    /// The JSON Schema of its arguments.
    pub input_schema: &'a Value,
}

/// Decides in code who may call a tool. A tool names one with `authorizationPolicy`.
#[async_trait]
pub trait ToolAuthorizationPolicy: Send + Sync {
    /// Lets the call go on, or gives the reason that the model is told.
    async fn authorize(&self, call: &ToolCall) -> Result<(), String>;
}
