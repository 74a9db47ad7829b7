//! A call's life: its states, the events that happen to it, and [`step`], the one function that relates them.
//!
//! Nothing here reads a clock, draws a random number or does I/O. Time, handles and leases come in as arguments, so a
//! seed can replay any history. The types that can be serialised are the stored format, and a change to one needs a
//! migration.

mod event;
mod intent;
mod keys;
mod quorum;
mod record;
pub(crate) mod repeat;
mod state;
mod step;
#[cfg(test)]
mod tests;

pub(crate) use self::event::{
    ApprovalNeed, Ending, EndingKind, Event, FollowUp, Moment, Transition, UndoChange,
};
pub(crate) use self::intent::{Citation, Elsewhere, Intent, Repeats, Terms};
pub(crate) use self::keys::{Audience, CallKey, Keyring};
pub(crate) use self::quorum::{Quorum, Seats};
pub(crate) use self::repeat::{Series, Write};
pub(crate) use self::state::{
    ApprovalRequest, CALLER, Call, CallId, Cause, Consent, Ended, HeardBy, Kept, Lease, Recorded, State,
    TaskOutcome, Time, Undo, Verdict, Vote,
};
pub(crate) use self::step::step;
