//! Every reason not to run a call, with what the model is told and what the chain records.

use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::reply::Status;

use super::answer::Answer;
use crate::call::ToolResult;
use crate::limits::{LimitMet, QuotaFull};
use crate::policy::Denial;
use crate::store::{StoreError, Switch};

#[derive(Debug)]
pub(super) enum Refusal {
    UnknownTool,
    Disabled(Box<Switch>),
    Roles,
    /// A policy refused the caller, for this reason.
    Caller(String),
    /// The text for the model.
    Invalid(String),
    /// `authorize` refused the arguments. This is the rule, for the record.
    Rule(String),
    Policy(Box<Denial>),
    KeyReused,
    RateLimited {
        calls: u32,
        period: Duration,
        wait: Duration,
    },
    CircuitOpen {
        fallback: Option<String>,
    },
    Full(LimitMet),
    Stopping,
    Store(StoreError),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Refusal {
    pub(super) fn answer(self, tool: &str) -> Answer {
        let is_unlisted = matches!(self, Self::UnknownTool | Self::Disabled(_) | Self::Roles);
        let (decision, text, note) = match self {
            Self::Roles => (
                Decision::Denied,
                format!("Not authorized to call {tool}: the caller lacks a role that it requires"),
                Some("a role is lacking".into()),
            ),
            Self::UnknownTool => {
                (Decision::Invalid, ToolResult::unknown_tool(tool).text, Some("no such tool".into()))
            }
            Self::Disabled(switch) => (
                Decision::Disabled,
                format!(
                    "Tool {tool} is disabled by an operator, so the call did not run. Do not retry it now."
                ),
                Some(format!("switch `{}`", switch.tools)),
            ),
            Self::Caller(reason) => (
                Decision::Denied,
                format!("Not authorized to call {tool}: {reason}"),
                Some("the caller is not allowed".into()),
            ),
            Self::Invalid(text) => (Decision::Invalid, text, None),
            Self::Rule(rule) => {
                (Decision::Denied, format!("Not authorized to call {tool} with these arguments"), Some(rule))
            }
            Self::Policy(denial) => {
                let Denial { rule, advice, is_undecided, .. } = *denial;
                let text =
                    format!("This call of {tool} was denied by the rule {rule}, and did not run. {advice}");
                (Decision::Denied, text, is_undecided.then(|| "the rule could not be decided".into()))
            }
            Self::KeyReused => (
                Decision::Invalid,
                format!(
                    "This idempotency key or call id was already used for a call of {tool} with other arguments. \
                     Nothing ran. Repeat that call unchanged, or use a new key for a new call."
                ),
                Some("the key was used with other arguments".into()),
            ),
            Self::RateLimited { calls, period, wait } => {
                let period = humantime::format_duration(period);
                let wait = wait.as_secs() + 1;
                let text = format!(
                    "Rate limit of tool {tool} reached: {calls} calls in {period}. Try again in {wait}s."
                );
                (Decision::RateLimited, text, None)
            }
            Self::CircuitOpen { fallback } => {
                let usual =
                    || format!("Tool {tool} is unavailable after repeated failures. Try again later.");
                (Decision::CircuitOpen, fallback.unwrap_or_else(usual), None)
            }
            Self::Full(LimitMet { limit, of, property, why: QuotaFull::ForAll }) => (
                Decision::RateLimited,
                format!(
                    "The limit of {limit} {of} is reached ({property}), so the call did not run. Try again later."
                ),
                Some(property.into()),
            ),
            Self::Full(LimitMet { limit, of, property, why: QuotaFull::ForPrincipal }) => (
                Decision::RateLimited,
                format!(
                    "This caller has its whole share of the {limit} {of} ({property}), so the call did not run. Try again later."
                ),
                Some(property.into()),
            ),
            Self::Stopping => (
                Decision::Disabled,
                "The integration is stopping, so the call did not run. Try again shortly.".into(),
                Some("the process is stopping".into()),
            ),
            Self::Store(error) => {
                let text = format!(
                    "The call of {tool} was refused because the store cannot be written ({error}). Try again later."
                );
                return Answer::already_recorded(ToolResult::error(text));
            }
        };
        let status = if decision == Decision::Denied { Status::Denied } else { Status::Error };
        Answer::new(
            ToolResult { is_unlisted, ..ToolResult::new(status, text) },
            Entry { decision, note, ..Entry::default() },
        )
    }
}
