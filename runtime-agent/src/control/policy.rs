//! The commands for the policy and for grants, and what each operator may do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::command::{Allow, PolicyFile};
use cameleer_control_proto::reply::{GrantRow, Grants, PolicyReport, StoredPolicy};
use cameleer_control_proto::{Command, Error, ErrorCode, text};

use super::Integration;
use crate::catalog::Tool;
use crate::fault::{Fault, Faults, Origin};
use crate::operator::{Operator, narrowing};
use crate::pattern::matches;
use crate::policy::grant::{self, Offer};
use crate::policy::rulebook::{self, Stored};
use crate::policy::{Condition, Ground, Policy, Right, Then, check_arguments};
use crate::store::Tx;

impl Integration {
    /// What is worth a warning, unless the names in `policy` have faults.
    pub(crate) async fn check_names(&self, policy: &Policy) -> Result<Vec<Fault>, Faults> {
        let tools = self.catalog.tools();
        let is_expected = self.catalog.expected().await;
        policy.check_names(&tools.iter().map(|tool| tool.known()).collect::<Vec<_>>(), &is_expected)
    }

    pub(super) async fn check_policy(&self, file: &PolicyFile) -> Result<(Arc<Policy>, PolicyReport), Error> {
        let policy = Policy::parse(&file.text, &text::cut(&file.name, 256))?;
        let remarks = self.check_names(&policy).await?;
        let report = PolicyReport {
            integration: self.name.clone(),
            hash: policy.hash.clone(),
            rules: policy.rules.len(),
            changed: false,
            warnings: remarks.iter().map(Fault::to_string).collect(),
        };
        Ok((policy.into(), report))
    }

    pub(super) async fn apply_policy(
        &self,
        file: &PolicyFile,
        operator: &Operator,
    ) -> Result<PolicyReport, Error> {
        let (policy, report) = self.check_policy(file).await?;
        policy.check_right(operator, Right::Administer).map_err(|_| {
            let message = format!("under this policy {operator} could not administer, so it was not applied");
            Error::new(ErrorCode::NotAuthorized, message).hint(format!("add {operator} to its `operators`"))
        })?;
        let operator = operator.to_string();
        let changed = self.store.sync(move |tx| rulebook::apply(tx, &policy, &operator)).await?;
        Ok(PolicyReport { changed, ..report })
    }

    /// The one in force, or the one with this hash.
    pub(super) async fn show_policy(&self, hash: Option<String>) -> Result<StoredPolicy, Error> {
        let mut shown = StoredPolicy { integration: self.name.clone(), ..StoredPolicy::default() };
        if let Some(hash) = hash {
            shown.hash = Some(hash.clone());
            let read =
                move |tx: &mut Tx<'_>| tx.has_policy(&hash)?.then(|| tx.policy_text(&hash)).transpose();
            let missing = || {
                Error::new(ErrorCode::BadRequest, format!("`{}` has had no policy with that hash", self.name))
            };
            shown.text = Some(self.store.read(read).await?.ok_or_else(missing)?);
        } else if let Some((choice, text)) = self.store.read(|tx| Stored::read(tx)).await?.policy {
            shown.hash = Some(choice.hash);
            shown.text = Some(text);
            shown.operator = Some(choice.operator);
            shown.applied_at = Some(choice.since);
        }
        Ok(shown)
    }

    pub(super) async fn allow(&self, asked: Allow, operator: &Operator) -> Result<GrantRow, Error> {
        let lasts = Duration::from_millis(asked.for_ms);
        grant::check_duration(lasts)?;
        self.catalog.check_pattern(&asked.tool)?;
        let mut tools = self.catalog.tools();
        tools.retain(|tool| matches(&asked.tool, tool.name()));
        asked.when.iter().try_for_each(|when| check_condition(when, &tools))?;
        let offer = Offer {
            against: self.grounds(&asked, &tools).await?,
            principal: narrowing("principal", asked.principal.as_deref())?,
            tool: asked.tool,
            when: asked.when,
            max: asked.max.map(std::num::NonZeroU32::get),
            operator: operator.to_string(),
            lasts,
        };
        let give = move |tx: &mut Tx<'_>| match grant::check_room(tx)? {
            Ok(()) => grant::give(tx, offer.clone()).map(Ok),
            Err(full) => Ok(Err(full)),
        };
        let given = self.store.sync(give).await??;
        Ok(GrantRow { integration: self.name.clone(), ..given.row(0) })
    }

    /// What a grant for `tools` is to waive. One that would waive nothing is refused, since its giver expects something else.
    async fn grounds(&self, asked: &Allow, tools: &[Arc<Tool>]) -> Result<Vec<Ground>, Error> {
        let in_force = self.envelope.rulebook.in_force().await?;
        let rules = in_force.policy.iter().flat_map(|policy| &policy.rules);
        let asking = rules
            .filter(|rule| rule.then == Then::Ask && tools.iter().any(|tool| rule.covers(&tool.subject)));
        let waivable: BTreeMap<_, _> =
            asking.filter_map(|rule| Some((rule.name.as_str(), rule.ground()?))).collect();
        let refuse = |message: String| {
            let hint = match &Vec::from_iter(waivable.keys().copied())[..] {
                [] => "a grant cannot lift `approval: always`, `approvers` or a denial".into(),
                names => format!("--rule takes {}", names.join(", ")),
            };
            Err(Error::new(ErrorCode::BadRequest, message).hint(hint))
        };

        let mut grounds =
            Vec::from_iter(tools.iter().any(|tool| tool.asks_by_hint()).then_some(Ground::Hint));
        for name in &asked.rules {
            let Some(ground) = waivable.get(name.as_str()) else {
                return refuse(format!(
                    "`{}` is no rule that a grant for `{}` can waive",
                    text::cut(name, 64),
                    asked.tool
                ));
            };
            grounds.push(ground.clone());
        }
        if grounds.is_empty() {
            return refuse(format!(
                "`{}` does not ask because of a hint, so this grant would change nothing",
                asked.tool
            ));
        }
        Ok(grounds)
    }

    pub(super) async fn grants(&self) -> Result<Grants, Error> {
        Ok(self.own_grants(self.store.read(grant::rows).await?))
    }

    pub(super) async fn revoke(&self, id: String, operator: &Operator) -> Result<Grants, Error> {
        let message = format!("no grant has the id `{}` in `{}`", text::cut(&id, 64), self.name);
        let operator = operator.to_string();
        let revoked = self.store.sync(move |tx| grant::revoke(tx, &id, &operator)).await?;
        if revoked.is_empty() {
            return Err(Error::new(ErrorCode::UnknownGrant, message)
                .hint("`cameleer tool grants` lists those in force"));
        }
        Ok(self.own_grants(revoked))
    }

    fn own_grants(&self, rows: Vec<GrantRow>) -> Grants {
        Grants {
            grants: rows.into_iter().map(|row| GrantRow { integration: self.name.clone(), ..row }).collect(),
        }
    }
}

/// What `command` takes.
pub(super) fn right_for(command: &Command) -> Right {
    match command {
        Command::Console => Right::Administer,
        command if command.only_reads() => Right::View,
        Command::Approve(_)
        | Command::ApproveFor { .. }
        | Command::Deny(_)
        | Command::DenyAll(_)
        | Command::Settle { .. }
        | Command::SettleAll { .. }
        | Command::Disable(_)
        | Command::Revoke(_) => Right::Decide,
        _ => Right::Administer,
    }
}

fn check_condition(source: &str, tools: &[Arc<Tool>]) -> Result<(), Error> {
    let refuse = |problem: String| Error::new(ErrorCode::BadRequest, format!("--when: {problem}"));
    let needs = Condition::compile(source).map_err(refuse)?.needs;
    if needs.reads_history() {
        return Err(refuse("only the policy's rules can use `seen`, `cameFrom` and `ran`".into()));
    }
    let known: Vec<_> = tools.iter().map(|tool| tool.known()).collect();
    let checked = check_arguments(&needs.arguments, &Vec::from_iter(&known), &Origin::Code);
    checked.map_err(|faults| refuse(faults.to_string()))
}
