//! Whether a call runs, waits or is denied: `deny` beats `ask`, which beats `allow`.

use std::convert::Infallible;
use std::time::Duration;

use bigdecimal::{BigDecimal, One};

use super::assess::{Assessment, Finding};
use super::document::Then;
use super::grant::{Grant, Ground};
use crate::lifecycle::{ApprovalNeed, Cause, Citation, Quorum, Time};
use crate::store::{StoreError, Tx};

#[derive(Debug)]
pub(crate) struct Ruling {
    pub(crate) course: Course,
    pub(crate) citation: Option<Box<Citation>>,
    /// What the call takes as it begins to run.
    pub(crate) spends: Vec<Spend>,
}

#[derive(Debug)]
pub(crate) enum Course {
    Run,
    Ask(Box<Objection>),
    Deny(Box<Denial>),
}

/// Why a call must wait.
#[derive(Debug)]
pub(crate) struct Objection {
    /// It goes into the chain, so it holds none of the call's data.
    pub(crate) reason: String,
    pub(crate) detail: Option<String>,
    /// Those whom the policy wants to agree.
    pub(crate) quorum: Quorum,
    /// Nothing, if no grant can waive all of it.
    pub(crate) grounds: Option<Vec<Ground>>,
}

#[derive(Debug)]
pub(crate) struct Denial {
    pub(crate) rule: String,
    pub(crate) is_undecided: bool,
    /// What its caller can change, if anything.
    pub(crate) advice: String,
    /// For operators. It may say what others have spent, and where a value was seen.
    pub(crate) detail: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Spend {
    pub(crate) key: String,
    pub(crate) amount: BigDecimal,
    pub(crate) until: Time,
    /// The rule, unless it is a use of a grant.
    pub(crate) budget: Option<String>,
}

impl Assessment {
    /// Whether it takes a transaction to rule, even if the call need not wait.
    pub(crate) fn has_budgets(&self) -> bool {
        self.findings.iter().any(|finding| finding.charge.is_some())
    }

    /// Whether a rule denies the call, whatever has been spent.
    pub(crate) fn denies(&self) -> bool {
        matches!(self.first_ruling().course, Course::Deny(_))
    }

    /// As if every budget had room, and there were no grants.
    pub(crate) fn first_ruling(&self) -> Ruling {
        self.rule(self.findings.iter().filter(|finding| finding.charge.is_none()), Vec::new())
    }

    /// For a call that is made.
    pub(crate) fn ruling(&self, tx: &mut Tx<'_>) -> Result<Ruling, StoreError> {
        let mut ruling = self.ruling_without_grants(tx)?;
        let Course::Ask(objection) = &ruling.course else { return Ok(ruling) };
        let Some(grants) =
            objection.grounds.as_ref().map(|it| self.grants_against(it, tx)).transpose()?.flatten()
        else {
            return Ok(ruling);
        };
        ruling.course = Course::Run;
        ruling.spends.extend(grants.iter().map(|it| Spend {
            key: it.key(),
            amount: BigDecimal::one(),
            until: it.until,
            budget: None,
        }));
        let citation = ruling.citation.get_or_insert_default();
        citation.rule = grants.first().map(|grant| grant.key());
        citation.message = None;
        Ok(ruling)
    }

    /// For a call that a person approves.
    pub(crate) fn ruling_without_grants(&self, tx: &mut Tx<'_>) -> Result<Ruling, StoreError> {
        let (applying, spends) = self.applying(tx)?;
        Ok(self.rule(applying.iter(), spends))
    }

    /// The findings without the budgets that have room, and what the call would take from all of them.
    pub(crate) fn applying(&self, tx: &mut Tx<'_>) -> Result<(Vec<Finding>, Vec<Spend>), StoreError> {
        self.applying_at(tx.now, |key| tx.spent(key))
    }

    /// For a call that was made at `now`, when `spent` had been taken from each budget. Grants play no part.
    pub(crate) fn ruling_at(&self, now: Time, spent: impl Fn(&str) -> BigDecimal) -> Ruling {
        let Ok((applying, spends)) = self.applying_at::<Infallible>(now, |key| Ok(spent(key)));
        self.rule(applying.iter(), spends)
    }

    fn applying_at<E>(
        &self,
        now: Time,
        mut spent: impl FnMut(&str) -> Result<BigDecimal, E>,
    ) -> Result<(Vec<Finding>, Vec<Spend>), E> {
        let mut applying = Vec::new();
        let mut spends = Vec::new();
        for finding in &self.findings {
            let Some(((key, amount), budget)) = finding.charge.as_ref().zip(finding.rule.budget.as_ref())
            else {
                applying.push(finding.clone());
                continue;
            };
            let spent = spent(key)?;
            if &spent + amount > budget.max {
                let [spent, max, amount] =
                    [&spent, &budget.max, amount].map(|it| it.normalized().to_plain_string());
                let window = in_words(budget.window);
                let mut passed = finding.clone();
                passed.clues.push(match budget.sum {
                    Some(_) => {
                        format!("{spent} of {max} are spent in {window}, and this call takes {amount}")
                    }
                    None => format!("{spent} of {max} calls are made in {window}"),
                });
                applying.push(passed);
            }
            spends.push(Spend {
                key: key.clone(),
                amount: amount.clone(),
                until: now + budget.window,
                budget: Some(finding.rule.name.clone()),
            });
        }
        Ok((applying, spends))
    }

    /// Grants with a use left that together waive all `grounds`, if there are such.
    fn grants_against(&self, grounds: &[Ground], tx: &mut Tx<'_>) -> Result<Option<Vec<&Grant>>, StoreError> {
        let mut open: Vec<_> = grounds.iter().collect();
        let mut used = Vec::new();
        for grant in &self.grants {
            let helps = grant.until > tx.now && open.iter().any(|ground| grant.against.contains(ground));
            if helps && grant.uses(tx)? < grant.max.unwrap_or(u32::MAX) {
                open.retain(|ground| !grant.against.contains(ground));
                used.push(&**grant);
            }
        }
        Ok(open.is_empty().then_some(used))
    }

    fn rule<'a>(&self, applying: impl Iterator<Item = &'a Finding> + Clone, spends: Vec<Spend>) -> Ruling {
        let applying = applying.filter(|finding| finding.doubt.is_none() || finding.rule.then != Then::Allow);
        let enforced = |then| applying.clone().filter(move |it| !it.rule.is_watched && it.rule.then == then);
        let has_hint = matches!(self.own.asks, Some((_, Some(Ground::Hint))));
        let allowing = enforced(Then::Allow).next().filter(|_| has_hint);
        let own = self.own.asks.as_ref().filter(|_| allowing.is_none());
        let asking: Vec<_> = enforced(Then::Ask).collect();

        let (course, deciding) = match enforced(Then::Deny).min_by_key(|it| it.doubt.is_some()) {
            Some(denying) => (Course::Deny(denying.denial().into()), Some(denying)),
            None if own.is_none() && asking.is_empty() => (Course::Run, allowing),
            None => (Course::Ask(objection(own, &asking).into()), asking.first().copied()),
        };
        let would_matter = |it: &&Finding| it.rule.is_watched && (has_hint || it.rule.then != Then::Allow);
        let mut watched: Vec<_> =
            applying.clone().filter(would_matter).map(|finding| &finding.rule).collect();
        watched.sort_by_key(|rule| std::cmp::Reverse(rule.then));
        let citation = self.policy.as_ref().map(|policy| Citation {
            policy: Some(policy.hash.clone()),
            rule: deciding.map(|it| &it.rule).or(watched.first().copied()).map(|rule| rule.name.clone()),
            watched: joined(
                watched.iter().take(5).map(|it| format!("{} would {}", it.name, it.then.word())),
                ", ",
            ),
            message: joined(asking.iter().filter_map(|it| it.rule.message.clone()), " "),
            approvers: asking.iter().filter_map(|it| Some(it.rule.approvers.as_ref()?.count)).max(),
            asking_rules: asking
                .iter()
                .filter(|it| it.rule.budget.is_none())
                .map(|it| it.rule.name.clone())
                .collect(),
            passed_budgets: asking
                .iter()
                .filter(|it| it.rule.budget.is_some())
                .map(|it| it.rule.name.clone())
                .collect(),
        });
        Ruling { course, citation: citation.map(Box::new), spends }
    }

    /// What the lifecycle needs to know of a call that is not denied.
    pub(crate) fn need(&self, course: &Course) -> ApprovalNeed {
        let objection = if let Course::Ask(objection) = course { Some(objection) } else { None };
        // A name that a host vouches for is no verified operator.
        let wants_operators =
            self.own.approvers.is_some() || objection.is_some_and(|it| !it.quorum.is_empty());
        match (objection, self.own.vouched_by.as_ref().filter(|_| !wants_operators)) {
            (_, Some(approver)) => ApprovalNeed::Vouched(approver.clone()),
            (Some(it), None) => match self.own.callers_user.clone().filter(|_| !wants_operators) {
                Some(user) => ApprovalNeed::AskedByCaller { user, question: it.explanation() },
                None => ApprovalNeed::Ask(Cause::Guard(it.reason.clone()), it.detail.clone()),
            },
            (None, None) => ApprovalNeed::None,
        }
    }
}

impl Objection {
    pub(crate) fn explanation(&self) -> String {
        self.detail
            .as_ref()
            .map_or_else(|| self.reason.clone(), |detail| format!("{}: {detail}", self.reason))
    }

    /// For a call that waits for another cause too.
    pub(crate) fn in_addition(&self) -> String {
        format!("also, {}", self.explanation())
    }
}

fn objection(own: Option<&(String, Option<Ground>)>, asking: &[&Finding]) -> Objection {
    let reasons =
        own.map(|(reason, _)| reason.clone()).into_iter().chain(asking.iter().map(|it| it.reason()));
    let seats = asking.iter().filter_map(|it| it.rule.approvers.clone());
    Objection {
        reason: joined(reasons, "; ").unwrap_or_default(),
        detail: joined(asking.iter().filter_map(|finding| finding.detail()), "; "),
        quorum: seats.collect(),
        grounds: own
            .map(|(_, ground)| ground.clone())
            .into_iter()
            .chain(asking.iter().map(|it| it.rule.ground()))
            .collect(),
    }
}

impl Finding {
    fn reason(&self) -> String {
        let name = &self.rule.name;
        let why = match (&self.doubt, &self.rule.budget) {
            (Some(doubt), _) => format!("the rule {name} could not be decided ({doubt})"),
            (None, Some(_)) => format!("it would pass the budget {name}"),
            (None, None) => format!("it matches the rule {name}"),
        };
        match self.rule.approvers.as_ref().and_then(|approvers| approvers.group.as_ref()) {
            Some((group, _)) => format!("{why}, which {group} must approve"),
            None => why,
        }
    }

    pub(crate) fn detail(&self) -> Option<String> {
        joined(self.clues.iter().cloned(), "; ")
    }

    fn denial(&self) -> Denial {
        let doubt = self.doubt.as_ref().map(|doubt| format!("The rule could not be decided: {doubt}."));
        let balance = self.charge.as_ref().and(self.clues.last()).map(|balance| format!("{balance}."));
        let usual = "Do not try to reach the same end another way. Tell the user.";
        let advice =
            doubt.into_iter().chain(balance).chain([self.rule.message.as_deref().unwrap_or(usual).into()]);
        Denial {
            rule: self.rule.name.clone(),
            is_undecided: self.doubt.is_some(),
            advice: joined(advice, " ").unwrap_or_default(),
            detail: self.doubt.clone().or_else(|| self.detail()),
        }
    }
}

fn joined(parts: impl Iterator<Item = String>, between: &str) -> Option<String> {
    parts.reduce(|all, next| format!("{all}{between}{next}"))
}

/// A day is written as people write it in a policy.
pub(crate) fn in_words(window: Duration) -> String {
    if window == Duration::from_hours(24) {
        "24h".into()
    } else {
        humantime::format_duration(window).to_string()
    }
}
