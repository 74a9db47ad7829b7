//! What the envelope needs from a host without knowing how it is done: rules, policies and endpoints.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::call::{Arguments, Caller, ToolCall};
use crate::catalog::{CallContext, Definition, ToolError};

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
    fn check_names(&self, tool: &Definition) -> Result<(), String>;
}

/// Decides in code who may call a tool. A tool names one with `authorizationPolicy`.
#[async_trait]
pub trait ToolAuthorizationPolicy: Send + Sync {
    /// Lets the call go on, or gives the reason that the model is told.
    async fn authorize(&self, call: &ToolCall) -> Result<(), String>;
}

/// Sends to the URIs in `approvalEndpoint` and `compensation`.
#[async_trait]
pub trait Endpoints: Send + Sync {
    /// Sends `delivery` to `uri`, and waits until it has been handled.
    async fn send(&self, uri: &str, delivery: Delivery, context: CallContext) -> Result<(), ToolError>;
}

/// A message about a call: a notice that it waits, or the order to undo it.
#[derive(Debug, Clone)]
pub struct Delivery {
    /// The call's arguments. They stay data, as they do in the tool's own route.
    pub arguments: Arguments,
    /// Headers that the runtime vouches for.
    pub headers: Map<String, Value>,
    /// The body.
    pub body: String,
}
