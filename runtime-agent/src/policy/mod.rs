//! What may hold a call back or change its result: switches, rules, breakers, rate limits and redaction.

mod breaker;
pub(crate) mod rate_limit;
mod redact;
mod rule;
pub(crate) mod switch;
pub(crate) mod switchboard;

pub(crate) use self::breaker::{Breaker, BreakerTerms, Pass};
pub(crate) use self::rate_limit::Rate;
pub(crate) use self::redact::Redaction;
pub use self::rule::{Rule, RuleCompiler, RuleScope, ToolAuthorizationPolicy};
pub(crate) use self::switch::{Lift, Subject};
pub(crate) use self::switchboard::Switchboard;
