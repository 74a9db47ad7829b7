//! What a call is, apart from where it stands.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::JournalEntry;
use serde::{Deserialize, Serialize};

use super::keys::CallKey;
use crate::call::Caller;

/// A call that has passed its checks. With its arguments, that is all that any process needs to run it at any later time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) tool: String,
    /// The definition that its arguments were checked against.
    pub(crate) definition: String,
    pub(crate) caller: Caller,
    pub(crate) arguments_digest: String,
    /// In bytes.
    pub(crate) arguments_size: usize,
    /// Its `idempotency_key` or call id, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<CallKey>,
    /// Set if 0.1.0 stored it. The services behind it have been told this key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_of_0_1_0: Option<CallKey>,
    /// How many calls it is inside.
    pub(crate) depth: usize,
    pub(crate) terms: Terms,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) citation: Option<Box<Citation>>,
    /// What the journal keeps with each of its records. It is stored with its arguments, and for as long.
    #[serde(skip)]
    pub(crate) journal: Option<Arc<JournalEntry>>,
}

/// What the policy and the grants said of a call, when it was last made or approved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Citation {
    /// These three are as in its records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) watched: Option<String>,
    /// What the rules that ask tell the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
    /// How many verified operators they want at least.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approvers: Option<u32>,
    /// Their names: of those without a budget, and of those with one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) asking_rules: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) passed_budgets: Vec<String>,
}

/// The tool's options at the time of the call, as far as its life depends on them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) repeats: Repeats,
    pub(crate) writes: bool,
    pub(crate) audit: bool,
    pub(crate) window: Duration,
    pub(crate) approval_timeout: Duration,
    /// How many verified operators must agree, if anyone's word is not enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approvers: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval_endpoint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) compensation: Option<String>,
    /// Set if its caller runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) elsewhere: Option<Elsewhere>,
}

/// The terms on which a caller runs a tool itself.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Elsewhere {
    /// How long it may be silent.
    pub(crate) lease: Duration,
    /// A coding agent says nothing of a tool that its user has declined or interrupted.
    pub(crate) may_go_unreported: bool,
}

/// When the same call made again is a repeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Repeats {
    /// From the call's start to the end of its window.
    Remembered,
    /// From its start until its caller has its answer.
    UntilAnswered,
    /// Only if it has waited for a person: the tool says that running twice does no harm.
    Allowed,
}

impl Intent {
    pub(crate) fn citing(intent: &Arc<Self>, citation: Option<Box<Citation>>) -> Arc<Self> {
        if intent.citation == citation {
            Arc::clone(intent)
        } else {
            Self { citation, ..Self::clone(intent) }.into()
        }
    }

    /// Whether it would pass a budget of which nobody was told when it was `earlier`.
    pub(crate) fn passes_more_budgets_than(&self, earlier: &Self) -> bool {
        let [now, then] =
            [self, earlier].map(|it| it.citation.as_ref().map_or(&[][..], |it| &it.passed_budgets));
        now.iter().any(|budget| !then.contains(budget))
    }

    /// How many verified operators must agree, by its tool's options and by the policy.
    pub(crate) fn approvers(&self) -> Option<u32> {
        self.terms.approvers.max(self.citation.as_ref().and_then(|citation| citation.approvers))
    }
}

impl Terms {
    pub(crate) fn may_go_unreported(&self) -> bool {
        self.elsewhere.is_some_and(|elsewhere| elsewhere.may_go_unreported)
    }

    /// Whether an attempt with an unknown outcome must not be repeated without a person.
    pub(crate) fn parks_unknown(&self) -> bool {
        self.writes && self.repeats != Repeats::Allowed
    }
}
