//! Whether a call that comes is one that is stored.

use serde::{Deserialize, Serialize};

use super::keys::Audience;
use super::state::{Call, Ended, HeardBy, Kept, State};
use crate::call::Caller;

/// The last write of a tool that a principal began, in one conversation or outside any.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LatestCall {
    pub(crate) row: i64,
    pub(crate) arguments_digest: String,
    pub(crate) was_approved: bool,
}

/// Whether `asker` repeats `call`, which has the same tool, principal and arguments.
///
/// `is_shown` says that it was found by a key of its caller's, or by one that [shows it](FollowUp::ShowTo) to them.
pub(crate) fn is_repeat(call: &Call, asker: &Caller, is_shown: bool) -> bool {
    let State::Ended(ended) = &call.state else { return true };
    let is_maker = || Audience::of(asker) == Audience::of(&call.intent.caller);
    match (ended.heard_by, &ended.kept) {
        (HeardBy::Nobody | HeardBy::Approver, _) => true,
        (_, Kept::ForWindow) => is_shown || is_maker(),
        (HeardBy::Another, _) => is_maker(),
        (HeardBy::Maker, _) => false,
    }
}

/// The ending of `call`, if a repeat may be meant because that may no longer hold: on, off, on.
pub(crate) fn stale_ending<'a>(call: &'a Call, latest: &LatestCall) -> Option<&'a Ended> {
    let State::Ended(ended) = &call.state else { return None };
    let is_overtaken = latest.row > ended.horizon? && latest.arguments_digest != call.intent.arguments_digest;
    let is_known = match ended.heard_by {
        // Its caller is still asking after it, whatever else they have done.
        HeardBy::Nobody => false,
        // A person who approves one call after another sees each result, and the caller may never ask for them.
        HeardBy::Approver => latest.was_approved,
        HeardBy::Another | HeardBy::Maker => true,
    };
    (is_overtaken && is_known).then_some(ended)
}
