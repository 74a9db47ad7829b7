//! What may hold a call back or change its result: switches, the policy and grants, a tool's own rules, breakers, rate limits
//! and redaction.
//!
//! For the policy, read `document`, then `assess` and `ruling`.

mod assess;
mod breaker;
mod condition;
mod document;
pub(crate) mod grant;
mod history;
mod names;
pub(crate) mod rate_limit;
mod read;
mod redact;
mod rights;
mod rule;
pub(crate) mod rulebook;
mod ruling;
pub(crate) mod switch;
pub(crate) mod switchboard;

pub(crate) use self::assess::{Assessment, Case, Finding, OwnGuards};
pub(crate) use self::breaker::{Breaker, BreakerTerms, Pass};
pub(crate) use self::condition::{Condition, Scope};
pub use self::document::Policy;
pub(crate) use self::document::{Coverage, PolicyRule, Then};
pub(crate) use self::grant::{Grant, Ground};
pub(crate) use self::history::{Foreword, History, Note, Rehearsal, Remembered};
pub(crate) use self::names::{Known, check_arguments};
pub(crate) use self::rate_limit::Rate;
pub(crate) use self::redact::Redaction;
pub(crate) use self::rights::Right;
pub use self::rule::{Rule, RuleCompiler, RuleScope, ToolAuthorizationPolicy};
pub(crate) use self::rulebook::{InForce, Rulebook};
pub(crate) use self::ruling::{Course, Denial, Objection, Ruling, Spend, in_words};
pub(crate) use self::switch::{Lift, Subject};
pub(crate) use self::switchboard::Switchboard;
