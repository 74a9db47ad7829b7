//! The keys by which a repeat finds its call. Each is a keyed digest, and belongs to one tool and one principal.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::intent::Intent;
use crate::call::Caller;
use crate::digest::Digests;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct CallKey(String);

/// Who finds a call that has no key of its caller's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Audience {
    /// Everyone. This finds only the newest call with those arguments.
    Everyone,
    /// Every caller that names no conversation.
    AnySession,
    Conversation(String),
    Session(String),
    /// The callers that have neither.
    Stateless,
}

/// Makes the keys of one tool and principal.
#[derive(Clone, Copy)]
pub(crate) struct Keyring<'a> {
    pub(crate) digests: &'a Digests,
    pub(crate) tool: &'a str,
    pub(crate) principal: &'a str,
}

impl Audience {
    /// The conversation of `caller`, or what stands in for it.
    pub(crate) fn of(caller: &Caller) -> Self {
        match (&caller.conversation, &caller.session) {
            (Some(named), _) => Self::Conversation(named.clone()),
            (None, Some(session)) => Self::Session(session.clone()),
            (None, None) => Self::Stateless,
        }
    }
}

impl<'a> Keyring<'a> {
    pub(crate) fn of(digests: &'a Digests, intent: &'a Intent) -> Self {
        Self { digests, tool: &intent.tool, principal: &intent.caller.principal }
    }

    /// For the digest of an `idempotency_key`.
    pub(crate) fn argument(self, digest: &str) -> CallKey {
        self.key("argument", digest, "")
    }

    pub(crate) fn call_id(self, id: &str, conversation: Option<&str>) -> CallKey {
        self.key("call-id", id, conversation.unwrap_or_default())
    }

    pub(crate) fn arguments(self, digest: &str, audience: &Audience) -> CallKey {
        match audience {
            Audience::Everyone => self.key("any-session", "", digest),
            Audience::AnySession => self.key("no-conversation", "", digest),
            Audience::Conversation(id) => self.key("conversation", id, digest),
            Audience::Session(id) => self.key("session", id, digest),
            Audience::Stateless => self.key("stateless", "", digest),
        }
    }

    /// For the calls that run elsewhere with these arguments, under whatever call id.
    pub(crate) fn twin(self, digest: &str) -> CallKey {
        self.key("twin", "", digest)
    }

    /// For all the calls that could change what one of them did.
    pub(crate) fn series(self, conversation: Option<&str>) -> CallKey {
        self.key("series", conversation.unwrap_or_default(), "")
    }

    fn key(self, kind: &str, first: &str, second: &str) -> CallKey {
        CallKey(self.digests.key(&[self.tool, self.principal, kind, first, second]))
    }
}

impl AsRef<str> for CallKey {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<CallKey> for String {
    fn from(key: CallKey) -> Self {
        key.0
    }
}
