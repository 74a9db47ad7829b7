//! The exit statuses that scripts rely on.

use std::fmt::Display;
use std::process::ExitCode;

use cameleer_control_proto::reply::Status;
use cameleer_control_proto::{Error, ErrorCode};
use cameleer_runtime_agent::Faults;

/// Of several, the greatest is the command's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Unreached = 3,
    Waiting = 4,
}

pub(crate) type Result<T = Exit> = std::result::Result<T, Error>;

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        use ErrorCode as Code;
        match error.code {
            Code::Usage => Self::Usage,
            Code::NoIntegration
            | Code::SeveralIntegrations
            | Code::NoPermission
            | Code::NoAnswer
            | Code::VersionMismatch
            | Code::OutcomeUnknown => Self::Unreached,
            _ => Self::Failed,
        }
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Done,
            Status::ApprovalRequired => Self::Waiting,
            Status::Error | Status::Denied => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// `what` could not be done, because of `cause` and its causes.
pub(crate) fn failed(what: impl Display, cause: impl Into<anyhow::Error>) -> Error {
    Error::new(ErrorCode::Failed, format!("{what}: {:#}", cause.into()))
}

/// Faults in what the user wrote, one a line.
pub(crate) fn invalid(faults: impl Into<Faults>) -> Error {
    Error::from(faults.into())
}
