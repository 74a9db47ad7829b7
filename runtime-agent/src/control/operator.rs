//! Who gives a command, as the runtime has verified it.

use std::fmt;

use axum::http::{HeaderMap, header};
use cameleer_control_proto::platform;
use sha2::{Digest, Sha256};

use crate::digest;
use crate::fault::Fault;
use crate::options::Setting;

/// A verified operator. The chain records it beside whatever name was given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operator {
    /// A user of this machine, by the socket's peer credentials.
    Unix(String),
    /// The holder of a dev console token.
    Token(String),
    /// The user of an MCP client, deciding a call of their own.
    Mcp(String),
    /// A route that is trusted to decide.
    Route(String),
}

impl Operator {
    /// The user that this process runs as.
    pub fn this_process() -> Self {
        Self::Unix(platform::user_name(platform::own_uid()))
    }

    /// The name without its kind.
    pub fn name(&self) -> &str {
        let (Self::Unix(name) | Self::Token(name) | Self::Mcp(name) | Self::Route(name)) = self;
        name
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Unix(_) => "unix",
            Self::Token(_) => "token",
            Self::Mcp(_) => "mcp",
            Self::Route(_) => "route",
        };
        write!(f, "{kind}:{}", self.name())
    }
}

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
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// The name of whoever holds the token in a request's `Authorization: Bearer`.
    pub fn holder(&self, headers: &HeaderMap) -> Option<&str> {
        let sent = hash(Self::sent(headers)?);
        self.hashes.iter().find(|(_, known)| *known == sent).map(|(name, _)| name.as_str())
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
