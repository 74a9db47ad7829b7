//! The tokens by which operators and callers are known over HTTP.

use std::fmt;

use axum::http::{HeaderMap, header};
use sha2::{Digest, Sha256};

use crate::digest;
use crate::fault::Fault;
use crate::options::Setting;

/// Bearer tokens, each with the name of its holder.
#[derive(Clone)]
pub struct Tokens {
    /// Tokens are compared by their hashes, so the time that takes says nothing about them.
    hashes: Vec<(String, [u8; 32])>,
    generated: Option<String>,
}

impl Tokens {
    /// Reads `NAME=TOKEN,...`.
    pub fn parse(setting: &Setting) -> Result<Self, Fault> {
        let mut hashes = Vec::new();
        for item in setting.items() {
            let pair = item.split_once('=').map(|(name, token)| (name.trim(), token.trim()));
            let (name, token) = pair
                .filter(|(name, token)| !name.is_empty() && !token.trim_matches('=').is_empty())
                .ok_or_else(|| setting.fault("expected NAME=TOKEN, separated by commas"))?;
            if hashes.iter().any(|(_, other)| *other == hash(token)) {
                return Err(setting.fault(format!("`{name}` has the same token as another name")));
            }
            hashes.push((name.to_owned(), hash(token)));
        }
        Ok(Self { hashes, generated: None })
    }

    pub(crate) fn generate() -> Self {
        let token = digest::random_id(32);
        Self { hashes: vec![("console".into(), hash(&token))], generated: Some(token) }
    }

    pub(crate) fn generated(&self) -> Option<&str> {
        self.generated.as_deref()
    }

    /// The token in a request's `Authorization: Bearer`.
    pub fn sent(headers: &HeaderMap) -> Option<&str> {
        let (scheme, token) =
            str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// The name of whoever holds the token in a request's `Authorization: Bearer`.
    pub fn holder(&self, headers: &HeaderMap) -> Option<&str> {
        self.find(Self::sent(headers)?).map(|(name, _)| name)
    }

    /// The name and the hash of `token`.
    pub(super) fn find(&self, token: &str) -> Option<(&str, &[u8])> {
        let sent = hash(token);
        self.all().find(|(_, known)| *known == sent)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.hashes.iter().map(|(name, hash)| (name.as_str(), hash.as_slice()))
    }

    /// Whether any token is in both sets.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.hashes.iter().any(|(_, ours)| other.hashes.iter().any(|(_, theirs)| ours == theirs))
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.hashes.iter().map(|(name, _)| name)).finish()
    }
}

fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
