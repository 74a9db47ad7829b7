//! A budget and grants, and the promise that nothing runs past them without a person.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rand::RngExt;

use super::callers::{TOOLS, subject};
use super::world::World;
use crate::call::{Arguments, Caller};
use crate::lifecycle::{Call, Time};
use crate::policy::grant::{self, Offer};
use crate::policy::rulebook::{self, Stored};
use crate::policy::{Assessment, Case, Ground, OwnGuards, Policy, Scope};
use crate::store::Need;

const WINDOW: Duration = Duration::from_hours(1);
/// What each of the policies lets all callers together spend in a window.
const MAXIMA: [u32; 2] = [12, 30];

static POLICIES: LazyLock<[Arc<Policy>; 2]> = LazyLock::new(|| {
    MAXIMA.map(|max| {
        let budget = format!("{{sum: args.amount, max: {max}, window: 1h, per: '0'}}");
        let text = format!("rules: [{{name: hourly, budget: {budget}, then: ask}}]");
        Policy::parse(&text, "simulated").unwrap().into()
    })
});

#[derive(Default)]
pub(super) struct Spending {
    /// That of the policy whose `apply` has committed.
    max: Option<u32>,
    /// The attempts that have begun, until they plainly have had no effect.
    attempts: BTreeMap<(String, u32), Attempt>,
    /// How often each grant may be used. It is 0 once it has been revoked.
    grants: BTreeMap<String, u32>,
}

struct Attempt {
    amount: u32,
    /// Nothing, once the clock has been past its window.
    counts_until: Option<Time>,
    grant: Option<String>,
}

fn amount_of(arguments: &str) -> u32 {
    arguments.len() as u32
}

impl Spending {
    pub(super) fn time_is(&mut self, now: Time) {
        self.attempts
            .values_mut()
            .for_each(|attempt| _ = attempt.counts_until.take_if(|until| *until <= now));
    }

    pub(super) fn had_no_effect(&mut self, call: &Call) {
        self.attempts.remove(&(call.id.to_string(), call.attempt));
    }
}

impl World {
    /// By what `replica` last read of the policy and the grants, which may be out of date.
    pub(super) fn assess(&self, replica: usize, tool: &str, caller: &Caller, arguments: &str) -> Assessment {
        let in_force = &self.replicas[replica].in_force;
        let tool_subject = subject(tool);
        let is_destructive = TOOLS.iter().position(|it| *it == tool).is_some_and(|at| at % 2 == 1);
        let arguments = Arguments::from_iter([("amount".into(), amount_of(arguments).into())]);
        let now = self.disk.get().now;
        let scope =
            Scope { tool: &tool_subject, is_destructive, caller, arguments: &arguments, now, history: None };
        let coverage = in_force.policy.as_ref().map(|policy| policy.coverage(&tool_subject, &[]));
        let own = OwnGuards {
            asks: is_destructive.then(|| ("a hint".into(), Some(Ground::Hint))),
            ..OwnGuards::default()
        };
        in_force
            .assess(coverage.as_ref(), &Case { scope, with_defaults: None, digests: &self.digests }, own)
            .unwrap()
    }

    pub(super) fn read_policy(&mut self, replica: usize) {
        self.count("outdated assessments");
        let stored = self.inspect(|tx| Stored::read(tx));
        let hash = stored.policy.as_ref().map(|(choice, _)| &choice.hash);
        let compiled = POLICIES.iter().find(|policy| Some(&policy.hash) == hash).cloned();
        self.replicas[replica].in_force = stored.compile(compiled).unwrap();
    }

    pub(super) fn change_policy(&mut self, replica: usize) {
        let which = self.random.random_range(0..MAXIMA.len());
        let applied =
            self.transact(replica, Need::Sync, |_, tx| rulebook::apply(tx, &POLICIES[which], "unix:ann"));
        if applied.real().is_some() {
            self.truth.spending.max = Some(MAXIMA[which]);
        }
    }

    pub(super) fn change_grants(&mut self, replica: usize) {
        if self.random.random_bool(0.2) {
            if self.transact(replica, Need::Sync, |_, tx| grant::revoke(tx, "*", "unix:ann")).real().is_some()
            {
                self.truth.spending.grants.values_mut().for_each(|uses| *uses = 0);
            }
            return;
        }
        let max = self.random.random_range(1..4);
        let offer = Offer {
            tool: "*".into(),
            principal: None,
            when: None,
            max: Some(max),
            against: vec![Ground::Hint],
            operator: "unix:ann".into(),
            lasts: 3 * WINDOW,
        };
        if let Some(grant) = self.transact(replica, Need::Sync, |_, tx| grant::give(tx, offer)).real() {
            self.truth.spending.grants.insert(grant.key(), max);
        }
    }

    /// No budget is exceeded but by a person who was told so, and no grant is used more often than it allows. The attempts
    /// that nobody runs are left out, since they will be withdrawn.
    pub(super) fn check_spending(&mut self, call: &Call) {
        let citation = call.intent.citation.clone().unwrap_or_default();
        let grant = citation.rule.filter(|rule| rule.starts_with("grant:"));
        let now = self.disk.get().now;
        let Spending { max, attempts, grants } = &mut self.truth.spending;
        let amount =
            max.filter(|_| call.undo.is_none()).map_or(0, |_| amount_of(&call.intent.arguments_digest));
        let attempt = Attempt { amount, counts_until: Some(now + WINDOW), grant: grant.clone() };
        attempts.insert((call.id.to_string(), call.attempt), attempt);

        let spent: u32 = attempts.values().filter(|it| it.counts_until.is_some()).map(|it| it.amount).sum();
        let was_told = call.consent().is_some() && self.truth.told_of_budget.contains(&call.id.to_string());
        let is_past = amount > 0 && Some(spent) > *max;
        assert!(!is_past || was_told, "past a budget: {} brings it to {spent} of {max:?}", call.id);
        if let Some(grant) = &grant {
            let uses = attempts.values().filter(|it| it.grant.as_ref() == Some(grant)).count() as u32;
            assert!(uses <= grants[grant], "past a grant: {} is use {uses} of {grant}", call.id);
            self.count("calls under a grant");
        }
        if is_past {
            self.count("budgets passed by a person");
        }
    }
}
