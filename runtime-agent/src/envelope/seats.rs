//! How many calls a process serves at once, and how much memory their arguments take. No principal gets all of either.

use super::refusal::Refusal;
use crate::call::ToolCall;
use crate::limits::{JsonSize, LimitMet, Limits, Quota, QuotaFull, Share};

/// The bytes of arguments that come with a seat, and are not counted.
const INCLUDED: u64 = 16 << 10;

pub(crate) struct Seats {
    calls: Quota,
    bytes: Quota,
}

/// A call's place. Dropping it frees that.
pub(super) struct Seat {
    _call: Share,
    bytes: Option<Share>,
}

impl Seats {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            calls: Quota::new(limits.calls_in_flight as u64),
            bytes: Quota::new(limits.bytes_in_flight as u64),
        }
    }

    pub(super) fn take(&self, call: &ToolCall) -> Result<Seat, Refusal> {
        let principal = &call.caller.principal;
        let taken = self.calls.take(principal, 1);
        let share =
            taken.map_err(|why| full(&self.calls, why, "calls in flight", "camel.ai.max-calls-in-flight"))?;
        let mut seat = Seat { _call: share, bytes: None };
        self.weigh(&mut seat, principal, JsonSize::of_value(&call.arguments))?;
        Ok(seat)
    }

    /// Counts arguments of this size in place of what was counted before. Text that spells JSON grows when it is parsed.
    pub(super) fn weigh(&self, seat: &mut Seat, principal: &str, size: JsonSize) -> Result<(), Refusal> {
        seat.bytes = None;
        if size.weight() > INCLUDED {
            let taken = self.bytes.take(principal, size.weight());
            let refusal = |why| full(&self.bytes, why, "bytes in flight", "camel.ai.max-bytes-in-flight");
            seat.bytes = Some(taken.map_err(refusal)?);
        }
        Ok(())
    }
}

fn full(quota: &Quota, why: QuotaFull, of: &'static str, property: &'static str) -> Refusal {
    Refusal::Full(LimitMet { limit: quota.limit(), of, property, why })
}
