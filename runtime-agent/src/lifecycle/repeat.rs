//! Whether a call that comes is one that is stored.

use serde::{Deserialize, Serialize};

use super::keys::Audience;
use super::state::{Call, Ended, HeardBy, Kept, Recorded, State};
use crate::call::Caller;

/// The writes of a tool that a principal has begun, in one conversation or outside any. It keeps the last one, and the last
/// with other arguments than that, so it knows the last that differs from any call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Series(Vec<Write>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Write {
    /// A row that was given out as it began to run.
    pub(crate) ran: i64,
    pub(crate) arguments_digest: String,
    /// Its call's row, if a person approved it.
    pub(crate) approved_as: Option<i64>,
}

impl Series {
    /// The one that has had all the writes of `parts`.
    pub(crate) fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut writes: Vec<_> = parts.into_iter().flat_map(|part| part.0.into_iter().rev()).collect();
        writes.sort_by_key(|write| write.ran);
        let mut all = Self::default();
        writes.into_iter().for_each(|write| all.add(write));
        all
    }

    pub(crate) fn add(&mut self, write: Write) {
        self.0.retain(|earlier| earlier.arguments_digest != write.arguments_digest);
        self.0.insert(0, write);
        self.0.truncate(2);
    }
}

/// Whether `asker` repeats `call`, which has the same tool, principal and arguments.
///
/// `is_shown` says that it was found by a key of its caller's, or by one that [shows it](FollowUp::ShowTo) to them.
pub(crate) fn is_repeat(call: &Call, asker: &Caller, is_shown: bool) -> bool {
    // The same command in another folder is another call, and one that seems to run may have been declined.
    let is_in_doubt = call.intent.terms.may_go_unreported() && matches!(call.state, State::Running { .. });
    if is_in_doubt || asker.workplace != call.intent.caller.workplace {
        return false;
    }
    let State::Ended(ended) = &call.state else { return true };
    let is_maker = || Audience::of(asker) == Audience::of(&call.intent.caller);
    match (ended.heard_by, &ended.kept) {
        (HeardBy::Nobody | HeardBy::Approver, _) => true,
        (_, Kept::ForWindow) => is_shown || is_maker(),
        (HeardBy::Another, _) => is_maker(),
        (HeardBy::Maker, _) => false,
    }
}

/// Whether `asker` must first deal with `call`, which runs elsewhere and differs from its own only in its call id. An agent
/// that is started again has its model make the call again, and that gives it a new id.
pub(crate) fn is_twin(call: &Call, asker: &Caller) -> bool {
    match &call.state {
        State::Running { .. } => call.intent.terms.parks_unknown(),
        State::Ended(Ended { heard_by: HeardBy::Nobody | HeardBy::Approver, .. }) => true,
        State::Ended(Ended { recorded, .. }) => {
            matches!(recorded, Recorded::Denial { .. })
                && asker.conversation == call.intent.caller.conversation
        }
        _ => true,
    }
}

/// The ending of `call`, if a repeat may be meant because that may no longer hold: on, off, on.
pub(crate) fn stale_ending<'a>(call: &'a Call, series: &Series) -> Option<&'a Ended> {
    let State::Ended(ended) = &call.state else { return None };
    let other = series.0.iter().find(|write| write.arguments_digest != call.intent.arguments_digest)?;
    let horizon = ended.horizon?;
    let is_stale = match (ended.heard_by, &ended.kept) {
        (HeardBy::Another | HeardBy::Maker, _) => other.ran > horizon,
        // Such a tool is meant to run again. If a person approves one call after another, its caller may never have asked
        // how the first ended.
        (HeardBy::Approver, Kept::UntilAnswered) => other.approved_as > Some(horizon),
        // Its caller is still asking after it, whatever else they have done.
        (HeardBy::Nobody | HeardBy::Approver, _) => false,
    };
    is_stale.then_some(ended)
}
