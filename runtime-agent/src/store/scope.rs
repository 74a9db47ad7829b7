//! What an operation shares with others, which decides whom it meets on a server.

use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::lifecycle::Intent;

/// Something that only one transaction may work on at a time. Nobody waits for one: whoever is refused it tries again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Lock(pub(super) i64);

#[derive(Debug, Clone, Default)]
pub(crate) enum Scope {
    /// It may change anything, so it takes turns with the others of its kind.
    #[default]
    Store,
    /// It changes calls and what they spend, and adds records. It meets only those that take the same [`Lock`]s.
    Calls(Box<Wants>),
}

/// What an operation will ask for. That is only a hint: with it, a whole batch gets those things in one round trip.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Wants {
    pub(crate) locks: Vec<Lock>,
    pub(crate) keys: Vec<String>,
    /// The rows of calls.
    #[serde(skip)]
    pub(crate) rows: Vec<i64>,
}

impl Lock {
    /// Every replica must arrive at the same number, also one of another release.
    pub(crate) fn named(parts: &[&str]) -> Self {
        let mut hasher = SipHasher13::new();
        for part in parts {
            hasher.write(part.as_bytes());
            hasher.write(&[0xff]);
        }
        Self(hasher.finish().cast_signed())
    }

    /// For a call, the calls that may be its repeats, their keys and their undo steps.
    pub(crate) fn of_call(intent: &Intent) -> Self {
        Self::named(&["call", &intent.tool, &intent.caller.principal, &intent.arguments_digest])
    }

    /// A process has it in each of its transactions, so nobody buries one whose commit may be on its way.
    pub(crate) fn of_process(holder: &str) -> Self {
        Self::named(&["process", holder.split('.').next().unwrap_or_default()])
    }

    /// For every operation in [`Scope::Store`].
    pub(super) fn of_store() -> Self {
        Self::named(&["store"])
    }
}

impl Wants {
    pub(super) fn add(&mut self, other: &Self) {
        self.locks.extend(&other.locks);
        self.keys.extend(other.keys.iter().cloned());
        self.rows.extend(&other.rows);
    }
}
