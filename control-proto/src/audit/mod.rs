//! The audit chain: what a record holds, how a line is sealed and signed, and what a verification proves.

mod checkpoint;
mod journal;
mod keys;
mod record;
mod tree;
mod verify;

pub use checkpoint::{Checkpoint, ProofError, RecordReceipt};
pub use journal::JournalEntry;
pub use keys::{PublicKey, SigningKey, WitnessKey};
pub use record::{Decision, Entry, Head, Outcome, Record, Sealer};
pub use tree::Subtrees;
pub use verify::{Problem, Verification, Verifier, verify_file};
