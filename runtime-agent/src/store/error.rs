//! What can go wrong with the store.

use std::path::PathBuf;
use std::sync::Arc;

use cameleer_control_proto::{Error, ErrorCode};

/// Why the store could not do something. Nothing of the operation took effect, unless it is in doubt.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// The database or its folder refused.
    #[error("{0}")]
    Unavailable(Arc<dyn std::error::Error + Send + Sync>),
    /// The database's server does not answer.
    #[error("the database is not reached: {0}")]
    Unreachable(String),
    /// The connection broke during the commit.
    #[error("the database was lost during a commit, which may or may not have taken effect: {0}")]
    InDoubt(String),
    /// Another replica has kept something to itself that the operation needs.
    #[error("another replica has not let go of what this needs")]
    Contended,
    /// What is stored makes no sense.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The database's file is gone or corrupt. Nothing is written to it any more.
    #[error("{0}; restore it from a backup")]
    Lost(String),
    /// There is no store where there has been one.
    #[error("it is missing or empty")]
    Missing,
    /// It lacks commits that a process had synced. This is that process's lock.
    #[error(
        "it lacks what a process had committed before it died, so calls that have run could run again. Its log was lost, \
         or it was restored from a backup: to go on with it as it is, remove {}",
        .0.display()
    )]
    Behind(PathBuf),
    /// `cameleer store move` has closed it.
    #[error("{0}")]
    Moved(String),
    /// A later release has changed the schema.
    #[error("its schema has version {0}, from a newer release of Cameleer")]
    TooNew(u32),
    /// It cannot be copied from its server without being upgraded.
    #[error(
        "its schema has version {0}, from an earlier release of Cameleer: copy it with pg_dump, or upgrade it first"
    )]
    TooOld(u32),
    /// A later release has changed the schema since this process opened it.
    #[error("a newer release of Cameleer has upgraded this store, so stop this process")]
    Upgraded,
    /// The store has been closed.
    #[error("the store is closed")]
    Closed,
}

impl StoreError {
    /// Whether this process will never write to the store again, though it has not closed it.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Upgraded)
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(Arc::new(error))
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::InDoubt(_) => Self::new(ErrorCode::OutcomeUnknown, error.to_string()),
            _ => Self::new(ErrorCode::StoreUnavailable, format!("the store cannot be used: {error}")),
        }
    }
}
