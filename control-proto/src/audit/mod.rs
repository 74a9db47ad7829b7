//! The audit chain: what a record holds, how a line is sealed, and what a verification proves.

mod record;
mod verify;

pub use record::{Decision, Entry, Head, Outcome, Record};
pub use verify::{Problem, Verification, Verifier, verify_file};
