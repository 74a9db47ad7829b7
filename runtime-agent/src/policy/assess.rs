//! What the conditions say of a call. That is worked out before its transaction, since it may be slow, and cannot change
//! in a way that the caller could have foreseen. What is spent can, so that is left to the [ruling](super::ruling).

use std::sync::Arc;

use bigdecimal::{BigDecimal, One, Signed};

use super::condition::{Answered, Condition, Scope, Undecided};
use super::document::{Budget, Coverage, Policy, PolicyRule, Then};
use super::grant::{Grant, Ground};
use super::history::Presumption;
use super::rulebook::InForce;
use crate::call::Arguments;
use crate::digest::Digests;
use crate::store::{StoreError, Tx};

pub(crate) struct Assessment {
    /// That of the policy and the grants that it rests on.
    pub(crate) revision: u64,
    /// Set if it rests on a history that has not been read afresh.
    pub(crate) presumption: Option<Presumption>,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) own: OwnGuards,
    /// The rules whose condition holds, or cannot be decided.
    pub(crate) findings: Vec<Finding>,
    /// The grants whose terms the call meets.
    pub(crate) grants: Vec<Arc<Grant>>,
}

/// What the tool's own options say of a call.
#[derive(Debug, Clone, Default)]
pub(crate) struct OwnGuards {
    /// Why it must wait, and as what that can be waived, if it can.
    pub(crate) asks: Option<(String, Option<Ground>)>,
    pub(crate) approvers: Option<u32>,
    /// The approver for whom a host vouches.
    pub(crate) vouched_by: Option<String>,
    /// The user whom the caller may ask in place of an operator.
    pub(crate) callers_user: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Finding {
    pub(crate) rule: Arc<PolicyRule>,
    /// Why it could not be decided. A rule that is in doubt applies, unless it would allow.
    pub(crate) doubt: Option<String>,
    /// What a person should know. It may quote the call's data.
    pub(crate) clues: Vec<String>,
    /// What the call would take from the rule's budget, under which key.
    pub(crate) charge: Option<(String, BigDecimal)>,
}

/// A call that is to be assessed.
pub(crate) struct Case<'a> {
    pub(crate) scope: Scope<'a>,
    /// The arguments with the schema's defaults, if those add anything. A condition must say the same of both.
    pub(crate) with_defaults: Option<&'a Arguments>,
    pub(crate) digests: &'a Digests,
}

/// The call must be assessed again, with its caller's history.
#[derive(Debug)]
pub(crate) struct WithoutHistory;

impl Assessment {
    /// For a call that neither a policy nor a grant concerns.
    pub(crate) fn of_own(revision: u64, own: OwnGuards) -> Self {
        Self { revision, presumption: None, policy: None, own, findings: Vec::new(), grants: Vec::new() }
    }

    /// Whether something that it rests on has changed, so that the call must be assessed again.
    pub(crate) fn is_outdated(&self, tx: &Tx<'_>) -> Result<bool, StoreError> {
        if self.revision != tx.totals.policy_revision {
            return Ok(true);
        }
        self.presumption.as_ref().map_or(Ok(false), |presumption| presumption.is_mistaken(tx))
    }
}

impl InForce {
    /// `coverage` is that of the call's tool, under this policy.
    pub(crate) fn assess(
        &self,
        coverage: Option<&Coverage>,
        case: &Case<'_>,
        own: OwnGuards,
    ) -> Result<Assessment, WithoutHistory> {
        let Scope { tool, caller, .. } = case.scope;
        let mut findings = Vec::new();
        for rule in coverage.iter().flat_map(|it| &it.rules).filter(|rule| rule.is_for(&caller.principal)) {
            findings.extend(case.finding(rule)?);
        }
        let may_ask = own.asks.is_some() || findings.iter().any(|finding| finding.rule.then == Then::Ask);
        let is_met = |(grant, when): &&(Arc<Grant>, Option<Condition>)| {
            let holds = |when| case.test(when).is_ok_and(|answered| answered.holds);
            grant.is_for(&tool.name, &caller.principal) && when.as_ref().is_none_or(holds)
        };
        let grants =
            self.grants.iter().take_while(|_| may_ask).filter(is_met).map(|(grant, _)| Arc::clone(grant));
        Ok(Assessment {
            revision: self.revision,
            presumption: None,
            policy: self.policy.clone(),
            own,
            findings,
            grants: grants.collect(),
        })
    }
}

impl Case<'_> {
    fn finding(&self, rule: &Arc<PolicyRule>) -> Result<Option<Finding>, WithoutHistory> {
        let mut finding = Finding { rule: Arc::clone(rule), doubt: None, clues: Vec::new(), charge: None };
        match rule.when.as_ref().map(|when| self.test(&when.it)) {
            Some(Ok(Answered { holds: false, .. })) => return Ok(None),
            Some(Ok(Answered { clues, .. })) => finding.clues = clues,
            Some(Err(undecided)) => finding.doubt = Some(reason(undecided)?),
            None => {}
        }
        if let Some(budget) = &rule.budget {
            // A call that may be meant is counted. Only a doubt about its amount makes the rule apply by itself.
            finding.doubt = match self.charge(&rule.name, budget) {
                Ok(charge) => {
                    finding.charge = Some(charge);
                    None
                }
                Err(undecided) => Some(reason(undecided)?),
            };
        }
        Ok(Some(finding))
    }

    fn test(&self, condition: &Condition) -> Result<Answered, Undecided> {
        self.either_way(|scope| condition.test(scope), |a, b| a.holds == b.holds)
    }

    fn charge(&self, rule: &str, budget: &Budget) -> Result<(String, BigDecimal), Undecided> {
        let amount = match &budget.sum {
            Some(sum) => self.either_way(|scope| sum.it.number(scope), PartialEq::eq)?,
            None => BigDecimal::one(),
        };
        if amount.is_negative() {
            return Err(Undecided::Because("the amount is negative".into()));
        }
        let key = match &budget.per {
            Some(per) => {
                let value = self.either_way(|scope| per.it.value(scope), PartialEq::eq)?;
                self.digests.key(&["budget per", rule, &self.digests.value(&value)])
            }
            None => self.digests.key(&["budget", rule, &self.scope.caller.principal]),
        };
        Ok((key, amount))
    }

    fn either_way<T>(
        &self,
        evaluate: impl Fn(Scope<'_>) -> Result<T, Undecided>,
        agree: impl Fn(&T, &T) -> bool,
    ) -> Result<T, Undecided> {
        let as_sent = evaluate(self.scope)?;
        match self.with_defaults {
            Some(arguments) if !agree(&as_sent, &evaluate(Scope { arguments, ..self.scope })?) => {
                Err(Undecided::Because("it depends on the default of an argument that was left out".into()))
            }
            _ => Ok(as_sent),
        }
    }
}

fn reason(undecided: Undecided) -> Result<String, WithoutHistory> {
    match undecided {
        Undecided::Because(why) => Ok(why),
        Undecided::WithoutHistory => Err(WithoutHistory),
    }
}
