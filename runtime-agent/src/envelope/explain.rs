//! What would become of a call, without making it.

use std::sync::Arc;

use cameleer_control_proto::reply::{Asks, Explanation, RuleRow, Would};
use cameleer_control_proto::{Error, ErrorCode};

use super::assess::Recall;
use super::{Envelope, assess, authorize};
use crate::call::ToolCall;
use crate::catalog::Tool;
use crate::pattern::matches;
use crate::policy::{Assessment, Course, Finding, Ground, InForce, PolicyRule, Then};
use crate::store::{StoreError, Tx};

impl Envelope {
    /// It does not look for an earlier call that this one would repeat, nor at rate limits and breakers.
    pub(crate) async fn explain(&self, call: ToolCall) -> Result<Explanation, Error> {
        let tool = self.catalog.tool(&call.tool).ok_or_else(|| self.catalog.no_such_tool(&call.tool))?;
        let prepared = tool.definition.accept(call.arguments.clone(), self.settings.limits.json);
        let arguments = prepared.map_err(|problem| Error::new(ErrorCode::BadRequest, problem))?.arguments;
        let caller = &call.caller;
        self.store.refresh().await?;

        let own = assess::own_guards(&tool, caller, &arguments, None);
        let assessment = self.assess(&tool, caller, &arguments, own, Recall::Afresh).await?;
        let coverage = assessment.policy.as_ref().map(|policy| self.coverage(&tool, policy));
        let rules = coverage.iter().flat_map(|coverage| &coverage.rules).map(|rule| RuleRow {
            name: rule.name.clone(),
            then: rule.then.word().into(),
            watched: rule.is_watched,
            ..RuleRow::default()
        });
        let rules: Vec<_> = rules.collect();
        let mut explanation = self.store.read(move |tx| explain(tx, &assessment, rules.clone())).await?;

        let switch = self.switchboard.holding(&tool.subject, Some(&caller.principal), self.store.now());
        let is_allowed = authorize::check_caller(&self.catalog, &tool, &call).await.is_ok()
            && authorize::check_rule(&tool, caller, &arguments).is_ok();
        let before_the_policy = match switch {
            Some(switch) => Some(format!("it is disabled by {}", switch.describe())),
            None => (!is_allowed).then(|| "the tool's own roles or `authorize` do not allow it".into()),
        };
        if before_the_policy.is_some() {
            explanation =
                Explanation { decision: Would::Deny, rule: None, reason: before_the_policy, ..explanation };
        }
        Ok(explanation)
    }

    /// Which calls of `tool` wait for a person, with the policy and the grants.
    pub(crate) fn asks(&self, tool: &Tool, in_force: &InForce) -> Asks {
        let coverage = in_force.policy.as_ref().map(|policy| self.coverage(tool, policy));
        let rules = |then| {
            coverage.iter().flat_map(|it| &it.rules).filter(move |it| !it.is_watched && it.then == then)
        };
        let is_granted = |ground: &Ground| {
            let live =
                in_force.grants.iter().map(|(grant, _)| grant).filter(|it| it.until > self.store.now());
            live.filter(|it| matches(&it.tool, tool.name())).any(|it| it.against.contains(ground))
        };
        let own = match tool.asks() {
            asks if !tool.asks_by_hint() => asks,
            _ if rules(Then::Allow).any(|rule| rule.is_unconditional()) => Asks::Never,
            _ if rules(Then::Allow).next().is_some() || is_granted(&Ground::Hint) => Asks::Sometimes,
            asks => asks,
        };
        let by_rule = |rule: &Arc<PolicyRule>| {
            let is_waived = rule.ground().is_some_and(|ground| is_granted(&ground));
            if rule.is_unconditional() && !is_waived { Asks::Always } else { Asks::Sometimes }
        };
        rules(Then::Ask).map(by_rule).fold(own, Asks::max)
    }

    /// Whether a rule of the policy may hold back a call of `tool`.
    pub(crate) fn is_under_policy(&self, tool: &Tool) -> bool {
        let coverage = self.rulebook.policy().map(|policy| self.coverage(tool, &policy));
        coverage.iter().flat_map(|it| &it.rules).any(|rule| !rule.is_watched && rule.then != Then::Allow)
    }
}

/// `rules` are those that cover the tool.
fn explain(
    tx: &mut Tx<'_>,
    assessment: &Assessment,
    mut rules: Vec<RuleRow>,
) -> Result<Explanation, StoreError> {
    let (applying, _) = assessment.applying(tx)?;
    for row in &mut rules {
        let is_it = |finding: &&Finding| finding.rule.name == row.name;
        let has_room = assessment.findings.iter().find(is_it).and_then(|finding| finding.charge.as_ref());
        match (applying.iter().find(is_it), has_room) {
            (Some(finding), _) => {
                row.applies = finding.doubt.is_none() || finding.rule.then != Then::Allow;
                let doubt = finding.doubt.as_ref().map(|doubt| format!("it could not be decided: {doubt}"));
                row.detail = doubt.or_else(|| finding.detail());
            }
            (None, Some((key, _))) => {
                row.detail = Some(format!("{} spent so far", tx.spent(key)?.normalized().to_plain_string()))
            }
            (None, None) => {}
        }
    }
    let ruling = assessment.ruling(tx)?;
    let (decision, reason) = match ruling.course {
        Course::Run => (Would::Allow, None),
        Course::Ask(it) => (Would::Ask, Some(it.explanation())),
        Course::Deny(denial) => (Would::Deny, Some(denial.advice)),
    };
    let citation = ruling.citation.unwrap_or_default();
    let rule = citation.rule.filter(|name| !rules.iter().any(|row| row.watched && row.name == *name));
    Ok(Explanation { decision, rule, reason, policy: citation.policy, rules })
}
