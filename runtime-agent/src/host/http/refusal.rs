//! Why the listener does not take a request. Nothing has run then, so it may be sent again.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use cameleer_control_proto::reply::Reply;
use cameleer_control_proto::{Error, ErrorCode};

/// A limit that a request has met.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OverLimit {
    /// Its body has too many bytes.
    #[error("the request is larger than {0} bytes (camel.server.max-body-size)")]
    BodySize(usize),
    /// Its body has too many values to be parsed.
    #[error("the request has more than {0} JSON values (camel.ai.max-json-values)")]
    JsonValues(usize),
    /// Other large bodies hold the memory.
    #[error("this caller's share of the {0} bytes for requests is in use (camel.server.max-body-memory)")]
    BodyMemory(u64),
    /// Other requests hold the connections.
    #[error("this caller's share of the {0} connections is in use (camel.server.max-connections)")]
    Connections(usize),
    /// Its body ended before it was whole.
    #[error("the request's body is incomplete")]
    BrokenOff,
}

impl OverLimit {
    /// The refusal, with `body` to say why.
    pub fn respond_with(self, body: impl IntoResponse) -> Response {
        let status = match self {
            Self::BodySize(_) | Self::JsonValues(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BodyMemory(_) | Self::Connections(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::BrokenOff => StatusCode::BAD_REQUEST,
        };
        (status, self.passes().then_some([(header::RETRY_AFTER, "5")]), body).into_response()
    }

    /// Whether the same request may get in later.
    pub fn passes(self) -> bool {
        matches!(self, Self::BodyMemory(_) | Self::Connections(_))
    }
}

impl IntoResponse for OverLimit {
    fn into_response(self) -> Response {
        let code = if self.passes() { ErrorCode::Busy } else { ErrorCode::BadRequest };
        self.respond_with(axum::Json(Reply::<()>::Error(Error::new(code, self.to_string()))))
    }
}
