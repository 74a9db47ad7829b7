//! What each operator may do, where the policy says so.

use cameleer_control_proto::{Error, ErrorCode};

use super::{InForce, Policy, Rulebook};
use crate::operator::Operator;
use crate::pattern::matches;

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Right {
    View,
    /// To approve and deny calls, and whatever only holds calls back.
    Decide,
    Administer,
}

/// Operators, or patterns of them, each with a right.
pub(crate) type Rights = Vec<(String, Right)>;

impl Right {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Decide => "decide",
            Self::Administer => "administer",
        }
    }
}

impl Policy {
    pub(crate) fn check_right(&self, operator: &Operator, right: Right) -> Result<(), Error> {
        let has_it = |(who, own): &(String, Right)| *own >= right && matches(who, &operator.to_string());
        if self.rights.as_ref().is_none_or(|rights| rights.iter().any(has_it)) {
            return Ok(());
        }
        let message = format!("the policy does not let {operator} {}", right.word());
        Err(Error::new(ErrorCode::NotAuthorized, message).hint("its `operators` say who may"))
    }
}

impl InForce {
    pub(crate) fn check_right(&self, operator: &Operator, right: Right) -> Result<(), Error> {
        self.policy.iter().try_for_each(|policy| policy.check_right(operator, right))
    }
}

impl Rulebook {
    /// A store that cannot be read must not keep a tool from being switched off, so the last known policy then counts.
    pub(crate) async fn check_right(&self, operator: &Operator, right: Right) -> Result<(), Error> {
        self.in_force().await.unwrap_or_else(|_| self.last_known()).check_right(operator, right)
    }
}
