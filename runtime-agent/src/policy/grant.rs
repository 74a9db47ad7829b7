//! Grants: approvals that stand for a while.

use std::time::Duration;

use bigdecimal::ToPrimitive;
use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::reply::GrantRow;
use cameleer_control_proto::{Error, ErrorCode};
use serde::{Deserialize, Serialize};

use crate::lifecycle::Time;
use crate::pattern::matches;
use crate::store::{StoreError, Tx};

/// A longer one belongs in the policy.
const LONGEST: Duration = Duration::from_hours(31 * 24);
/// Each call that would wait is compared with all of them.
const MOST: usize = 1000;
const ID_LENGTH: usize = 8;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) id: String,
    /// A name or a pattern.
    pub(crate) tool: String,
    pub(crate) principal: Option<String>,
    pub(crate) when: Option<String>,
    pub(crate) max: Option<u32>,
    pub(crate) against: Vec<Ground>,
    pub(crate) operator: String,
    pub(crate) since: Time,
    pub(crate) until: Time,
}

/// A reason to ask that a grant can waive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ground {
    /// The default that a hint sets.
    Hint,
    /// The tool's own `approval`, which has this text.
    ToolRule(String),
    /// A rule of the policy, for as long as it is written as it was.
    Rule { name: String, hash: String },
}

/// A grant that has yet to be given.
#[derive(Debug, Clone)]
pub(crate) struct Offer {
    pub(crate) tool: String,
    pub(crate) principal: Option<String>,
    pub(crate) when: Option<String>,
    pub(crate) max: Option<u32>,
    pub(crate) against: Vec<Ground>,
    pub(crate) operator: String,
    pub(crate) lasts: Duration,
}

impl Grant {
    pub(crate) fn is_for(&self, tool: &str, principal: &str) -> bool {
        matches(&self.tool, tool) && self.principal.as_deref().is_none_or(|own| own == principal)
    }

    /// What its uses are counted under, and what records call it.
    pub(crate) fn key(&self) -> String {
        format!("grant:{}", self.id)
    }

    pub(crate) fn uses(&self, tx: &mut Tx<'_>) -> Result<u32, StoreError> {
        Ok(tx.spent(&self.key())?.to_u32().unwrap_or(u32::MAX))
    }

    pub(crate) fn row(&self, used: u32) -> GrantRow {
        let ground = |ground: &Ground| match ground {
            Ground::Hint => "the destructive hint".into(),
            Ground::ToolRule(source) => format!("the tool's rule {source}"),
            Ground::Rule { name, .. } => format!("the rule {name}"),
        };
        let Self { id, tool, principal, when, max, operator, since, until, .. } = self.clone();
        let waives = self.against.iter().map(ground).collect();
        GrantRow {
            integration: String::new(),
            id,
            tool,
            principal,
            when,
            max,
            used,
            waives,
            operator,
            since,
            until,
        }
    }

    fn entry(&self, decision: Decision, operator: &str) -> Entry {
        Entry {
            tool: Some(self.tool.clone()),
            principal: self.principal.clone(),
            decision,
            rule: Some(self.key()),
            operator: Some(operator.into()),
            note: Some(self.row(0).to_string()),
            ..Entry::default()
        }
    }
}

pub(crate) fn check_duration(lasts: Duration) -> Result<(), Error> {
    if lasts.is_zero() || lasts > LONGEST {
        let error =
            Error::new(ErrorCode::BadRequest, "a grant must last for more than no time, and at most 31 days");
        return Err(error.hint("for longer, add an `allow` rule to the policy"));
    }
    Ok(())
}

/// Says why, if there is no room for another grant.
pub(crate) fn check_room(tx: &Tx<'_>) -> Result<Result<(), Error>, StoreError> {
    let full = Error::new(ErrorCode::Busy, format!("there are {MOST} grants, which is the limit"))
        .hint("revoke some");
    Ok(if tx.grants::<Grant>()?.len() < MOST { Ok(()) } else { Err(full) })
}

pub(crate) fn give(tx: &mut Tx<'_>, offer: Offer) -> Result<Grant, StoreError> {
    let Offer { tool, principal, when, max, against, operator, lasts } = offer;
    let id = tx.random_id(ID_LENGTH);
    let grant =
        Grant { id, tool, principal, when, max, against, operator, since: tx.now, until: tx.now + lasts };
    tx.add_grant(&grant.id, grant.until, &grant)?;
    tx.append(&grant.entry(Decision::Granted, &grant.operator));
    Ok(grant)
}

/// The grants in force, oldest first.
pub(crate) fn rows(tx: &mut Tx<'_>) -> Result<Vec<GrantRow>, StoreError> {
    let mut grants: Vec<Grant> = tx.grants()?;
    grants.sort_by_key(|grant| grant.since);
    grants.iter().map(|grant| Ok(grant.row(grant.uses(tx)?))).collect()
}

/// Ends the grants whose id is `typed`, or matches it, and returns them.
pub(crate) fn revoke(tx: &mut Tx<'_>, typed: &str, operator: &str) -> Result<Vec<GrantRow>, StoreError> {
    let typed = typed.strip_prefix("grant:").unwrap_or(typed).to_ascii_lowercase();
    // One that has only seemed to end would come back if the clock were set right.
    tx.remove_expired_grants()?;
    let mut revoked = Vec::new();
    for grant in tx.grants::<Grant>()?.iter().filter(|grant| matches(&typed, &grant.id)) {
        revoked.push(grant.row(grant.uses(tx)?));
        tx.remove_grant(&grant.id)?;
        tx.append(&grant.entry(Decision::Revoked, operator));
    }
    Ok(revoked)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Store, StoreAddress};

    #[tokio::test]
    async fn revoking_all_also_ends_one_that_a_wrong_clock_has_hidden() {
        const HOUR: Duration = Duration::from_hours(1);
        let revoke_too_late = |tx: &mut Tx<'_>| {
            let offer = Offer {
                tool: "*".into(),
                principal: None,
                when: None,
                max: None,
                against: vec![Ground::Hint],
                operator: "unix:ann".into(),
                lasts: HOUR,
            };
            give(tx, offer)?;
            tx.now += 2 * HOUR;
            revoke(tx, "*", "unix:ann")?;
            tx.now -= 2 * HOUR;
            rows(tx)
        };
        let store = Store::for_test(StoreAddress::Memory).await;
        assert!(store.commit(revoke_too_late).await.unwrap().is_empty());
    }
}
