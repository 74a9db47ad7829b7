//! Puts a call before its tool's own `approval`, the policy and the grants.

use std::sync::Arc;

use cameleer_control_proto::text;

use super::{Envelope, authorize};
use crate::call::{Arguments, Caller};
use crate::catalog::{ApprovalRule, Tool};
use crate::policy::{Assessment, Case, Coverage, Ground, OwnGuards, Policy, Remembered, Scope};
use crate::store::StoreError;

/// How the conditions come by a caller's history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Recall {
    Afresh,
    /// That saves a trip to the store. Only a transaction that asks whether the assessment is outdated may act on it.
    FromMemory,
}

impl Envelope {
    pub(super) async fn assess(
        &self,
        tool: &Tool,
        caller: &Caller,
        arguments: &Arguments,
        own: OwnGuards,
        recall: Recall,
    ) -> Result<Assessment, StoreError> {
        let in_force = self.rulebook.in_force().await?;
        if in_force.policy.is_none() && in_force.grants.is_empty() {
            return Ok(Assessment::of_own(in_force.revision, own));
        }
        let coverage = in_force.policy.as_ref().map(|policy| self.coverage(tool, policy));
        let reads_arguments =
            coverage.as_ref().is_some_and(|it| it.reads_arguments) || !in_force.grants.is_empty();
        let filled = reads_arguments.then(|| tool.definition.with_defaults(arguments)).flatten();

        let assess_with = |remembered: Option<&Remembered>| {
            let history = remembered.map(|remembered| self.history.look(remembered, caller));
            let scope = Scope {
                tool: &tool.subject,
                is_destructive: tool.definition.hints.destructive == Some(true),
                caller,
                arguments,
                now: self.store.now(),
                history: history.as_ref(),
            };
            let case = Case { scope, with_defaults: filled.as_ref(), digests: self.store.digests() };
            in_force.assess(coverage.as_deref(), &case, own.clone())
        };
        if let Ok(assessment) = assess_with(None) {
            return Ok(assessment);
        }

        let owner = caller.history_owner();
        // A denial reaches no transaction that would check the presumption.
        if recall == Recall::FromMemory
            && let Some((remembered, presumption)) = self.history.presume(&owner)
            && let Ok(assessment) = assess_with(Some(&remembered))
            && !assessment.denies()
        {
            return Ok(Assessment { presumption: Some(presumption), ..assessment });
        }
        let remembered = Box::pin(self.history.recall(&owner)).await?;
        Ok(assess_with(Some(&remembered)).expect("it has been given a history"))
    }

    /// What of `policy` concerns `tool`.
    pub(crate) fn coverage(&self, tool: &Tool, policy: &Arc<Policy>) -> Arc<Coverage> {
        let known = tool.coverage.load_full().filter(|known| Arc::ptr_eq(&known.policy, policy));
        known.unwrap_or_else(|| {
            let coverage = Arc::new(policy.coverage(&tool.subject, &self.catalog.subjects()));
            tool.coverage.store(Some(Arc::clone(&coverage)));
            coverage
        })
    }
}

pub(super) fn own_guards(
    tool: &Tool,
    caller: &Caller,
    arguments: &Arguments,
    vouched_by: Option<String>,
) -> OwnGuards {
    let approvers = tool.guards.approvers;
    let asks = match &tool.guards.approval {
        _ if !tool.is_accepted() => Some(("the tool is new, and nobody has accepted it".into(), None)),
        ApprovalRule::Never => None,
        ApprovalRule::ByHint => Some(("the tool is destructive".into(), Some(Ground::Hint))),
        ApprovalRule::Always => Some(("the tool always needs approval".into(), None)),
        ApprovalRule::When(rule) => {
            let reason = match authorize::evaluate(rule, tool, caller, arguments) {
                Ok(matches) => matches.then(|| format!("it matches the rule {}", rule.source)),
                // The reason goes into the chain, so it leaves out the value that stood in the way.
                Err(problem) => {
                    let problem = text::visible(&problem);
                    tracing::info!(tool = tool.name(), "the approval rule could not be decided: {problem}");
                    Some(format!("the rule {} could not be decided", rule.source))
                }
            };
            reason.map(|reason| (reason, Some(Ground::ToolRule(rule.source.clone()))))
        }
    };
    let asks = asks.map(|(reason, ground)| (reason, ground.filter(|_| approvers.is_none())));
    OwnGuards { asks, approvers, vouched_by, callers_user: None }
}
