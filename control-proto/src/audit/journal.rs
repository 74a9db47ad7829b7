//! What the journal keeps beside a record. It is no part of the chain, so it can be erased.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::hook::Workplace;

/// A call's arguments, and the start of a write's result. This is a stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JournalEntry {
    /// An object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Box<RawValue>>,
    /// Whether something in them is redacted, left out or cut.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// With its secrets redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The caller's, which a policy may ask about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// Where a coding agent made the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workplace: Option<Workplace>,
    /// It keeps the entry from being guessed from its [digest](Self::digest) once it has been erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub salt: Option<String>,
}

impl JournalEntry {
    /// Whether a record's `argumentsDigest` vouches for all of it. Any other entry needs a `journalDigest`.
    pub fn is_only_arguments(&self) -> bool {
        let Self { arguments, partial, result, roles, workplace, salt: _ } = self;
        arguments.is_some() && !partial && result.is_none() && roles.is_empty() && workplace.is_none()
    }

    /// The `journalDigest` of an entry as it is stored.
    pub fn digest(stored: &str) -> String {
        const_hex::encode(Sha256::digest(stored))
    }
}
