//! The one judgement of whether a write had its effect.
//!
//! Once a write may have reached the other side, only a definite refusal lets a retry run. A component says what it saw,
//! as [`Evidence`], and does not judge that itself.

use serde::{Deserialize, Serialize};

/// What a step saw after it tried to write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// Nothing left this process: there was no connection, or the program did not start.
    NotSent,
    /// It was sent, or may have been, and no whole answer came back.
    NoAnswer,
    /// The other side says that it is done.
    Done,
    /// An HTTP server answered with this status.
    HttpStatus(u16),
    /// The other side answered in a way that is agreed to be a refusal, such as a status that the endpoint names.
    NamedRefusal,
    /// An MCP server answered with this JSON-RPC error code.
    RpcError(i32),
    /// An imported tool ran, and answered with `isError`.
    ToolError,
    /// A program ran to its end, whatever its exit status.
    ProgramEnded,
    /// The database says that the transaction was rolled back, or that it wrote nothing.
    NothingCommitted,
}

/// What a write did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// Plainly nothing, so a retry may run.
    #[default]
    None,
    /// The other side acted, and said how that went.
    Happened,
    /// Nobody can tell.
    Unknown,
}

impl Evidence {
    /// What it proves.
    pub fn effect(self) -> Effect {
        match self {
            Self::NotSent | Self::NamedRefusal | Self::NothingCommitted => Effect::None,
            Self::Done | Self::ToolError | Self::ProgramEnded => Effect::Happened,
            Self::NoAnswer => Effect::Unknown,

            Self::HttpStatus(200..=299 | 303) => Effect::Happened,
            // Proxies answer 408, and any 5xx, after the server behind them has acted.
            Self::HttpStatus(408) => Effect::Unknown,
            Self::HttpStatus(400..=499) => Effect::None,
            Self::HttpStatus(_) => Effect::Unknown,

            // The request could not be parsed, was no request, or had a wrong method or wrong parameters.
            Self::RpcError(-32700 | -32602..=-32600) => Effect::None,
            Self::RpcError(_) => Effect::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_definite_refusal_lets_a_retry_run() {
        for status in [400, 401, 403, 404, 409, 422, 429] {
            assert_eq!(Evidence::HttpStatus(status).effect(), Effect::None, "{status}");
        }
        for status in [301, 302, 307, 408, 500, 502, 503, 504, 520, 524] {
            assert_eq!(Evidence::HttpStatus(status).effect(), Effect::Unknown, "{status}");
        }
        assert_eq!(Evidence::RpcError(-32602).effect(), Effect::None);
        assert_eq!(Evidence::RpcError(-32603).effect(), Effect::Unknown);
        assert_eq!(Evidence::RpcError(-32000).effect(), Effect::Unknown);
    }
}
