//! What each database provides. When a transaction begins and ends is decided for both, in `transaction.rs`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::Evidence;
use serde_json::{Map, Value};

use super::statement::Statement;
use super::token::Dialect;
use crate::run::Exception;
use crate::run::program::Program;

/// How many statements one database runs at once.
pub(super) const CONNECTIONS: usize = 10;

/// How long a step waits for a connection, or for SQLite's lock. A route without a timeout must not wait for itself forever.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[async_trait]
pub(super) trait Database: Send + Sync {
    fn dialect(&self) -> Dialect;

    /// A connection on which nobody has left anything.
    async fn session(&self) -> Result<Box<dyn Session>, Failure>;

    /// Whether `statement` is known to fail or to do nothing inside a transaction.
    fn needs_no_transaction(&self, _statement: &Statement) -> bool {
        false
    }
}

/// One connection. Dropping it stops its statement and rolls its transaction back, and nobody gets it again.
#[async_trait]
pub(super) trait Session: Send {
    async fn begin(&mut self, begin: Begin<'_>) -> Result<(), Failure>;

    async fn execute(&mut self, statement: &Statement, program: &Arc<Program>) -> Result<Answer, Failure>;

    /// Whether the transaction has written, or else the statement that has just run outside one.
    async fn has_written(&mut self) -> Result<bool, Failure>;

    async fn commit(&mut self) -> Result<(), Failure>;

    /// It cannot fail: a connection that does not answer is closed, and that rolls back too.
    async fn rollback(&mut self);

    /// Whether later steps need this connection even though no statement has set anything on it.
    fn is_worth_keeping(&self) -> bool {
        false
    }

    /// Cleans the connection for its next user, or closes it.
    async fn release(self: Box<Self>);
}

/// Why a transaction begins.
#[derive(Clone, Copy)]
pub(super) enum Begin<'a> {
    /// For one step, all of whose statements are queries.
    Queries,
    /// For one step.
    Step,
    /// The route says so. The step's own transaction may be open, and then becomes the route's.
    Route(&'a Statement),
}

pub(super) enum Answer {
    Rows(Vec<Map<String, Value>>),
    Changed(u64),
}

pub(super) struct Failure {
    pub(super) exception: Exception,
    pub(super) kind: FailureKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FailureKind {
    /// What was asked for did not happen.
    Refused,
    /// It was refused because it ran in a transaction.
    NeedsNoTransaction,
    /// It may have happened, or a part of it.
    InDoubt,
}

impl Failure {
    pub(super) fn refused(message: impl Into<String>) -> Self {
        Exception::new("java.sql.SQLException", message).into()
    }

    pub(super) fn constraint(message: String) -> Self {
        Exception::new("java.sql.SQLIntegrityConstraintViolationException", message).into()
    }

    /// A number would lose digits. The message is our own, so the caller may read it.
    pub(super) fn rounding(message: impl Into<String>) -> Self {
        Exception::new("java.sql.DataTruncation", message).into()
    }

    pub(super) fn in_doubt(self) -> Self {
        Self { kind: FailureKind::InDoubt, exception: self.exception.after(Evidence::NoAnswer) }
    }

    pub(super) fn busy() -> Self {
        Self::refused(format!(
            "the database has been busy with other routes for {} s",
            LONGEST_WAIT.as_secs()
        ))
    }
}

impl From<Exception> for Failure {
    fn from(exception: Exception) -> Self {
        Self { exception, kind: FailureKind::Refused }
    }
}

/// The keys of a row. A second column `id` becomes `id_2`, so that neither is lost.
pub(super) fn column_keys(names: &[&str]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().map(|name| (*name).to_owned()).collect();
    let mut seen = HashSet::new();
    let key = |name: &&str| {
        if seen.insert((*name).to_owned()) {
            return (*name).to_owned();
        }
        (2..)
            .map(|number| format!("{name}_{number}"))
            .find(|key| taken.insert(key.clone()))
            .unwrap_or_default()
    };
    names.iter().map(key).collect()
}
