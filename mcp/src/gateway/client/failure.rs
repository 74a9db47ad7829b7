//! Why a request has no result, and what that says about its effect.

use std::fmt;

use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::Evidence;
use serde_json::Value;

/// The codes of MCP's own with which a server turns a request down: no such resource, a capability that the client
/// lacks, and a page that the user must visit first.
pub(super) const REFUSALS: [i64; 3] = [-32002, -32021, -32042];

#[derive(Debug, Clone)]
pub(in crate::gateway) enum Failure {
    /// It has certainly not arrived.
    NotSent(String),
    /// We have no room for another session.
    Full(String),
    /// The server no longer knows the session, as after a restart.
    SessionLost,
    /// The server takes no credential that we have.
    Unauthorized(String),
    /// An HTTP server has answered with this status, and these words.
    Status(u16, String),
    /// The server has answered with this JSON-RPC error.
    Rpc(Value),
    /// The server has answered, with something past a limit.
    Withheld(String),
    /// It may have arrived, and no answer has.
    Lost(String),
}

impl Failure {
    pub(in crate::gateway) fn evidence(&self) -> Evidence {
        match self {
            Self::NotSent(_) | Self::Full(_) => Evidence::NotSent,
            Self::SessionLost | Self::Unauthorized(_) => Evidence::NamedRefusal,
            Self::Status(status, _) => Evidence::HttpStatus(*status),
            Self::Rpc(error) if is_about_the_result(error) => Evidence::ToolError,
            Self::Rpc(error) => match error["code"].as_i64() {
                Some(code) if REFUSALS.contains(&code) => Evidence::NamedRefusal,
                code => Evidence::RpcError(code.and_then(|code| code.try_into().ok()).unwrap_or_default()),
            },
            Self::Withheld(_) => Evidence::Done,
            Self::Lost(_) => Evidence::NoAnswer,
        }
    }

    /// Whether a new connection may get an answer, and nothing would be done twice by that.
    pub(in crate::gateway) fn needs_new_connection(&self) -> bool {
        matches!(self, Self::NotSent(_) | Self::SessionLost | Self::Unauthorized(_))
    }
}

/// The TypeScript SDK says "invalid parameters" also of a tool that has run, and whose result fails its schema.
fn is_about_the_result(error: &Value) -> bool {
    let message = error["message"].as_str().unwrap_or_default().to_ascii_lowercase();
    ["output validation", "structured content", "invalid tools/call result"]
        .iter()
        .any(|words| message.contains(words))
}

/// It leaves out the address, which may hold a secret.
impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let is_unsent = error.is_connect() || error.is_builder();
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let root = causes.last().unwrap_or(&error).to_string();
        if is_unsent { Self::NotSent(root) } else { Self::Lost(root) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSent(why)
            | Self::Full(why)
            | Self::Unauthorized(why)
            | Self::Withheld(why)
            | Self::Lost(why) => f.write_str(&cut(why, 600)),
            Self::SessionLost => f.write_str("it no longer knows our session"),
            Self::Status(status, words) if words.is_empty() => write!(f, "it answered with HTTP {status}"),
            Self::Status(status, words) => write!(f, "it answered with HTTP {status}: {}", cut(words, 300)),
            Self::Rpc(error) => {
                write!(
                    f,
                    "it answered with an error: {}",
                    cut(error["message"].as_str().unwrap_or_default(), 300)
                )
            }
        }
    }
}
