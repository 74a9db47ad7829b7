//! The policy and the grants that are in force. They are in the store, under one revision that every transaction reads.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use cameleer_control_proto::audit::{Decision, Entry};
use serde::{Deserialize, Serialize};

use super::Policy;
use super::condition::Condition;
use super::grant::Grant;
use crate::lifecycle::Time;
use crate::store::{Store, StoreError, Tx};

/// Says which policy is in force.
const CHOICE: &str = "policy";
/// The hash of the file that a process was last started with.
const STARTED_WITH: &str = "policy-at-start";

pub(crate) struct Rulebook {
    store: Arc<Store>,
    /// Nothing, until it has been read.
    known: ArcSwapOption<InForce>,
    /// A new file that this process was started with. It binds this process alone, until it has been checked and stored.
    proposed: ArcSwap<Option<Arc<Policy>>>,
    reading: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(crate) struct InForce {
    pub(crate) revision: u64,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) grants: Vec<(Arc<Grant>, Option<Condition>)>,
}

/// How a policy came into force.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub(crate) hash: String,
    pub(crate) file: String,
    pub(crate) operator: String,
    pub(crate) since: Time,
}

/// What is in force, before it is compiled.
pub(crate) struct Stored {
    revision: u64,
    pub(crate) policy: Option<(Choice, String)>,
    grants: Vec<Grant>,
}

impl Rulebook {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            known: ArcSwapOption::empty(),
            proposed: ArcSwap::default(),
            reading: Default::default(),
        }
    }

    /// What is in force as of this process's last transaction, if that has been read.
    fn at_hand(&self) -> Option<Arc<InForce>> {
        self.known.load_full().filter(|known| known.revision == self.store.policy_revision())
    }

    /// What was last read, for what must not wait for the store.
    pub(crate) fn last_known(&self) -> Arc<InForce> {
        self.known.load_full().unwrap_or_default()
    }

    /// The policy in that.
    pub(crate) fn policy(&self) -> Option<Arc<Policy>> {
        self.known.load().as_ref()?.policy.clone()
    }

    pub(crate) async fn in_force(&self) -> Result<Arc<InForce>, StoreError> {
        match self.at_hand() {
            Some(known) => Ok(known),
            // Boxed, because every call would pay for moving it.
            None => Box::pin(self.read_afresh()).await,
        }
    }

    async fn read_afresh(&self) -> Result<Arc<InForce>, StoreError> {
        let _turn = self.reading.lock().await;
        if let Some(known) = self.at_hand() {
            return Ok(known);
        }
        let mut stored = self.store.read(|tx| Stored::read(tx)).await?;
        let proposed = Option::clone(&self.proposed.load());
        stored.policy.take_if(|_| proposed.is_some());
        let mut in_force = stored.compile(self.policy())?;
        in_force.policy = proposed.or(in_force.policy);
        let in_force = Arc::new(in_force);
        self.known.store(Some(Arc::clone(&in_force)));
        Ok(in_force)
    }

    /// Lets the file that this process was started with bind it, unless a process was last started with the same one. So a
    /// restart does not undo an operator's `policy apply`, and a changed file does.
    pub(crate) async fn propose(&self, policy: &Arc<Policy>) -> Result<(), StoreError> {
        let last: Option<String> = self.store.read(|tx| tx.meta(STARTED_WITH)).await?;
        self.set_proposed(Some(Arc::clone(policy)).filter(|policy| last.as_ref() != Some(&policy.hash)))
            .await;
        Ok(())
    }

    /// Puts that file in force for all, on the same terms.
    pub(crate) async fn adopt(&self, policy: Arc<Policy>, operator: String) -> Result<(), StoreError> {
        let adopt = move |tx: &mut Tx<'_>| {
            if tx.meta::<String>(STARTED_WITH)?.as_ref() != Some(&policy.hash) {
                tx.set_meta(STARTED_WITH, &policy.hash)?;
                apply(tx, &policy, &operator)?;
            }
            Ok(())
        };
        self.store.sync(adopt).await?;
        self.set_proposed(None).await;
        Ok(())
    }

    async fn set_proposed(&self, policy: Option<Arc<Policy>>) {
        let _turn = self.reading.lock().await;
        self.proposed.store(policy.into());
        // It keeps its policy, for `last_known`.
        let outdated = InForce { revision: u64::MAX, policy: self.policy(), grants: Vec::new() };
        self.known.store(Some(outdated.into()));
    }
}

impl Stored {
    pub(crate) fn read(tx: &Tx<'_>) -> Result<Self, StoreError> {
        let with_text = |choice: Choice| Ok::<_, StoreError>((choice.clone(), tx.policy_text(&choice.hash)?));
        let policy = tx.meta(CHOICE)?.map(with_text).transpose()?;
        Ok(Self { revision: tx.totals.policy_revision, policy, grants: tx.grants()? })
    }

    /// `before` is used again if it is the same policy.
    pub(crate) fn compile(self, before: Option<Arc<Policy>>) -> Result<InForce, StoreError> {
        let unreadable =
            |what, why: String| StoreError::Damaged(format!("{what} cannot be read here: {why}"));
        let policy =
            self.policy.map(|(choice, text)| match before.filter(|before| before.hash == choice.hash) {
                Some(same) => Ok(same),
                None => Policy::parse(&text, &choice.file)
                    .map(Arc::new)
                    .map_err(|it| unreadable("its policy", it.to_string())),
            });
        // One whose condition cannot be read here covers nothing.
        let grant = |grant: Grant| {
            let when = grant.when.as_deref().map(Condition::compile).transpose().ok()?;
            Some((grant.into(), when))
        };
        let grants = self.grants.into_iter().filter_map(grant).collect();
        Ok(InForce { revision: self.revision, policy: policy.transpose()?, grants })
    }
}

/// Puts `policy` in force and records that, unless it is in force already. It says whether anything has changed.
pub(crate) fn apply(tx: &mut Tx<'_>, policy: &Policy, operator: &str) -> Result<bool, StoreError> {
    let before = tx.meta::<Choice>(CHOICE)?.map(|choice| choice.hash);
    if before.as_ref() == Some(&policy.hash) {
        return Ok(false);
    }
    tx.add_policy(&policy.hash, &policy.text)?;
    let choice = Choice {
        hash: policy.hash.clone(),
        file: policy.file.clone(),
        operator: operator.into(),
        since: tx.now,
    };
    tx.set_meta(CHOICE, &choice)?;
    let replaced = before.map(|hash| format!(", in place of {hash}")).unwrap_or_default();
    tx.append(&Entry {
        decision: Decision::PolicyApplied,
        policy: Some(choice.hash),
        operator: Some(choice.operator),
        note: Some(format!("{} rule(s) from {}{replaced}", policy.rules.len(), choice.file)),
        ..Entry::default()
    });
    Ok(true)
}
