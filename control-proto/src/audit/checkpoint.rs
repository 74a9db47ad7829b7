//! Signed checkpoints and receipts, as C2SP's `tlog-checkpoint` and `tlog-proof` have them.
//!
//! The leaves of the tree are the chain's lines. If a chain had been pruned before it had a tree, its origin ends in
//! `/after-SEQ`, and the first leaf is the record after that.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use signed_note::{Note, VerifierList};
use tlog_tiles::{Hash, check_record, record_hash};

use super::keys::{PublicKey, SigningKey, WitnessKey};

const AFTER: &str = "/after-";
const RECEIPT: &str = "c2sp.org/tlog-proof@v1";
/// No chain comes near this, and the tree's arithmetic holds below it.
const MOST_RECORDS: u64 = 1 << 56;

/// What a log says of its first `size` leaves.
#[derive(Debug, Clone, PartialEq)]
pub struct Checkpoint {
    /// The log's name.
    pub origin: String,
    /// How many leaves it covers.
    pub size: u64,
    /// The root of their tree.
    pub root: Hash,
}

/// The proof that one record is in a signed checkpoint.
#[derive(Debug, Clone)]
pub struct RecordReceipt {
    /// The record.
    pub line: String,
    /// Its place among the leaves, from 0.
    pub index: u64,
    /// The hashes on its way to the root.
    pub path: Vec<Hash>,
    /// The checkpoint, with its signatures.
    pub note: String,
}

/// Why a checkpoint or a receipt proves nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    /// It cannot be read.
    #[error("it is not a {0}")]
    Malformed(&'static str),
    /// It was changed, or another key has signed it.
    #[error("the checkpoint has no valid signature by that key")]
    Unsigned,
    /// This witness has not signed it.
    #[error("the checkpoint has no valid cosignature by {0}")]
    NotWitnessed(String),
    /// The receipt was changed.
    #[error("the receipt's record is not in its checkpoint")]
    NotIncluded,
}

impl Checkpoint {
    /// The origin of a tree whose first leaf is the record after `start`.
    pub fn origin(name: &str, start: u64) -> String {
        if start == 0 { name.into() } else { format!("{name}{AFTER}{start}") }
    }

    /// Reads a signed note, and believes it.
    pub fn read(note: &str) -> Result<Self, ProofError> {
        let read = || {
            let text =
                tlog_tiles::Checkpoint::from_bytes(Note::from_bytes(note.as_bytes()).ok()?.text()).ok()?;
            let checkpoint = Self { origin: text.origin().into(), size: text.size(), root: *text.hash() };
            (checkpoint.size.max(checkpoint.start()) < MOST_RECORDS).then_some(checkpoint)
        };
        read().ok_or(ProofError::Malformed("signed checkpoint"))
    }

    /// Reads a note that one of `keys` has signed, and each of `witnesses`.
    pub fn verify(note: &str, keys: &[PublicKey], witnesses: &[WitnessKey]) -> Result<Self, ProofError> {
        let checkpoint = Self::read(note)?;
        let mut keys = keys.to_vec();
        keys.sort_by_key(PublicKey::to_string);
        keys.dedup();
        let keys = VerifierList::new(keys.iter().map(PublicKey::verifier).collect());
        Note::from_bytes(note.as_bytes())
            .and_then(|it| it.verify(&keys))
            .map_err(|_| ProofError::Unsigned)?;
        match witnesses.iter().find(|witness| witness.cosignature(note).is_none()) {
            Some(witness) => Err(ProofError::NotWitnessed(witness.name().into())),
            None => Ok(checkpoint),
        }
    }

    /// The note, with a signature by each of `keys`.
    pub fn sign(&self, keys: &[SigningKey]) -> String {
        let text = format!("{}\n{}\n{}\n", self.origin, self.size, self.root);
        let mut note = Note::new(text.as_bytes(), &[]).expect("an origin is one plain line");
        keys.iter().for_each(|key| key.sign(&mut note));
        String::from_utf8(note.to_bytes()).expect("a note is text")
    }

    /// The `seq` of the record before its first leaf.
    pub fn start(&self) -> u64 {
        self.origin.rsplit_once(AFTER).and_then(|(_, seq)| seq.parse().ok()).unwrap_or(0)
    }

    /// The `seq` of its last leaf.
    pub fn last_seq(&self) -> u64 {
        self.start() + self.size
    }
}

impl RecordReceipt {
    /// Reads one as it is displayed.
    pub fn read(text: &str) -> Result<Self, ProofError> {
        let read = || {
            let (proof, note) = text.split_once("\n\n")?;
            let mut lines = proof.lines();
            lines.next().filter(|line| *line == RECEIPT)?;
            let line = BASE64_STANDARD.decode(lines.next()?.strip_prefix("extra ")?).ok()?;
            Some(Self {
                line: String::from_utf8(line).ok()?,
                index: lines.next()?.strip_prefix("index ")?.parse().ok()?,
                path: lines.map(|hash| Hash::parse_hash(hash).ok()).collect::<Option<_>>()?,
                note: note.into(),
            })
        };
        read().ok_or(ProofError::Malformed("receipt"))
    }

    /// The checkpoint that has its record, on the terms of [`Checkpoint::verify`].
    pub fn verify(&self, keys: &[PublicKey], witnesses: &[WitnessKey]) -> Result<Checkpoint, ProofError> {
        let checkpoint = Checkpoint::verify(&self.note, keys, witnesses)?;
        let leaf = record_hash(self.line.as_bytes());
        let included = check_record(&self.path, checkpoint.size, checkpoint.root, self.index, leaf);
        included.map(|()| checkpoint).map_err(|_| ProofError::NotIncluded)
    }
}

impl fmt::Display for RecordReceipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{RECEIPT}\nextra {}\nindex {}", BASE64_STANDARD.encode(&self.line), self.index)?;
        self.path.iter().try_for_each(|hash| writeln!(f, "{hash}"))?;
        write!(f, "\n{}", self.note)
    }
}
