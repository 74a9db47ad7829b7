//! What may hold a call back or change its result: switches, rules, breakers, rate limits and redaction.

mod breaker;
mod redact;
pub(crate) mod switch;

pub(crate) use self::breaker::{Breaker, BreakerTerms, Pass};
pub(crate) use self::redact::Redaction;
pub use self::switch::may_start_with;
pub(crate) use self::switch::{Lift, Selector, Subject, Switch, Switchboard};
