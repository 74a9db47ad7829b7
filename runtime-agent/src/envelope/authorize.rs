//! Who may call, and with what. Whatever cannot be decided is refused.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::refusal::Refusal;
use crate::call::{Arguments, Caller, ToolCall};
use crate::catalog::{Catalog, NamedRule, Tool};

/// `allowedRoles`, then `authorizationPolicy`.
pub(super) async fn check_caller(catalog: &Catalog, tool: &Tool, call: &ToolCall) -> Result<(), Refusal> {
    if !tool.admits_roles(&call.caller.roles) {
        return Err(Refusal::Roles);
    }
    let Some(setting) = &tool.guards.policy else { return Ok(()) };
    let undecided = || Refusal::Caller("its authorization policy gave no answer".into());
    let policy = catalog.policy(&setting.value).ok_or_else(undecided)?;
    let verdict = AssertUnwindSafe(policy.authorize(call)).catch_unwind();
    match Box::pin(super::work::within(tool.guards.timeout, verdict)).await {
        Some(Ok(verdict)) => verdict.map_err(Refusal::Caller),
        Some(Err(_)) | None => Err(undecided()),
    }
}

/// `authorize`.
pub(super) fn check_rule(tool: &Tool, caller: &Caller, arguments: &Arguments) -> Result<(), Refusal> {
    let Some(rule) = &tool.guards.authorize else { return Ok(()) };
    match evaluate(rule, tool, caller, arguments) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Refusal::Rule(format!("rule: {}", rule.source))),
        Err(_) => Err(Refusal::Rule(format!("rule could not be decided: {}", rule.source))),
    }
}

pub(super) fn evaluate(
    rule: &NamedRule,
    tool: &Tool,
    caller: &Caller,
    arguments: &Arguments,
) -> Result<bool, String> {
    let matches = |arguments| {
        let matches = AssertUnwindSafe(|| rule.rule.matches(tool.name(), arguments, caller));
        std::panic::catch_unwind(matches).unwrap_or_else(|_| Err("the rule panicked".into()))
    };
    let as_sent = matches(arguments)?;
    match &tool.definition.with_defaults(arguments) {
        Some(filled) if matches(filled)? != as_sent => {
            Err("it depends on the default of an argument that was left out".into())
        }
        _ => Ok(as_sent),
    }
}
