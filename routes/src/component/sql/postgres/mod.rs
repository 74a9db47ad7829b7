//! PostgreSQL, over a pool. A connection goes back to the pool only after the server has said that it is reset.

mod execute;
mod values;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::postgres::Server;
use cameleer_runtime_agent::{Fault, Setting};
use deadpool_postgres::{Object, Pool, PoolError, TimeoutType, Timeouts};
use serde_json::Value;
use tokio::time::timeout;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::mask;
use super::session::{Answer, Begin, CONNECTIONS, Database, Failure, FailureKind, LONGEST_WAIT, Session};
use super::statement::Statement;
use super::token::Dialect;
use crate::run::exception::causes;
use crate::run::program::Program;

/// `DISCARD ALL`, but for the driver's own prepared statements. It ends by asking whether there are no others.
const RESET: &str = "SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *;
    DISCARD TEMP; DISCARD SEQUENCES; SELECT pg_catalog.pg_advisory_unlock_all();
    SELECT NOT EXISTS (SELECT FROM pg_catalog.pg_prepared_statements WHERE from_sql)";

/// The server gives a transaction its id at its first write, whichever function, trigger or rule makes it.
const HAS_WRITTEN: &str = "SELECT pg_catalog.txid_current_if_assigned() IS NOT NULL";

/// What has an effect without a write in this database.
const OTHER_EFFECTS: &[&str] = &["notify", "pg_notify", "setval", "dblink_exec"];

/// How long the server has for a rollback, a reset or a stop, before its connection is closed instead.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long to wait before asking again that a statement be stopped.
const RETRY: Duration = Duration::from_millis(250);

pub(super) struct Postgres {
    pool: Pool,
    server: Arc<Server>,
}

struct PostgresSession {
    /// Nothing, once it has been given back or closed.
    client: Option<Object>,
    server: Arc<Server>,
    is_in_transaction: bool,
    /// It has had an effect that the server may not count as a write.
    has_effect: bool,
    is_reusable: bool,
}

impl Postgres {
    pub(super) fn new(url: &Setting, user: Option<String>, password: Option<String>) -> Result<Self, Fault> {
        let mut server = Server::parse(url)?;
        if let Some(user) = user {
            server.config.user(user);
        }
        if let Some(password) = password {
            server.config.password(password);
        }
        Ok(Self { pool: server.clone().pool(CONNECTIONS), server: Arc::new(server) })
    }
}

#[async_trait]
impl Database for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    async fn session(&self) -> Result<Box<dyn Session>, Failure> {
        let timeouts = Timeouts { wait: Some(LONGEST_WAIT), ..self.pool.timeouts() };
        let client = self.pool.timeout_get(&timeouts).await.map_err(|error| match error {
            PoolError::Timeout(TimeoutType::Wait) => Failure::busy(),
            _ => Failure::refused(format!("the database cannot be reached: {}", causes(&error))),
        })?;
        Ok(Box::new(PostgresSession {
            client: Some(client),
            server: Arc::clone(&self.server),
            is_in_transaction: false,
            has_effect: false,
            is_reusable: true,
        }))
    }
}

impl PostgresSession {
    fn client(&self) -> Result<&Client, Failure> {
        let client = self
            .client
            .as_ref()
            .ok_or_else(|| Failure::refused("the connection to the database was lost"))?;
        Ok(client)
    }

    /// Whether the last row that `sql` selects is true.
    async fn ask(&self, sql: &str) -> Result<bool, Failure> {
        let messages = self.client()?.simple_query(sql).await?;
        let last_row = messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        Ok(last_row.is_some_and(|row| row.get(0) == Some("t")))
    }

    /// Stops whatever runs, and closes the connection. A request to stop may arrive late, so it is never used again.
    fn close(&mut self) {
        let Some(client) = self.client.take() else { return };
        let closing = Closing(Some(client));
        let server = Arc::clone(&self.server);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // It keeps its place in the pool until then, so that the server never runs more than the pool allows.
            runtime.spawn(async move {
                if let Some(client) = &closing.0 {
                    stop(client, &server).await;
                }
                drop(closing);
            });
        }
    }
}

/// A connection that leaves the pool when this is dropped, even by a runtime that shuts down.
struct Closing(Option<Object>);

impl Drop for Closing {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

/// Waits until `client` runs nothing. Closing its socket would not do: the server notices that only when it next writes.
async fn stop(client: &Client, server: &Server) {
    // The server ignores a request that overtakes its statement, so it is repeated.
    let insist = async {
        loop {
            let _ = client.cancel_token().cancel_query(server.tls.clone()).await;
            tokio::time::sleep(RETRY).await;
        }
    };
    tokio::select! {
        _ = timeout(PATIENCE, client.check_connection()) => {}
        () = insist => {}
    }
}

#[async_trait]
impl Session for PostgresSession {
    async fn begin(&mut self, begin: Begin<'_>) -> Result<(), Failure> {
        let text = match begin {
            Begin::Route(statement) => statement.text(|_| "?".into()),
            Begin::Queries | Begin::Step => "BEGIN".into(),
        };
        self.client()?.batch_execute(&text).await?;
        if !self.is_in_transaction {
            self.has_effect = false;
        }
        self.is_in_transaction = true;
        Ok(())
    }

    async fn execute(&mut self, statement: &Statement, program: &Arc<Program>) -> Result<Answer, Failure> {
        // These take the driver's own statements away, or add what no reset removes.
        self.is_reusable &= !statement.starts_with(&["deallocate", "discard", "load"]);
        let ran = execute::run(self.client()?, statement, self.is_in_transaction, program).await;
        match ran {
            Ok(answer) => {
                // A foreign table is written without a transaction id here.
                let has_changed_rows = match &answer {
                    Answer::Changed(count) => *count > 0 && statement.changes_rows(),
                    Answer::Rows(rows) => {
                        !rows.is_empty() && statement.changes_rows() && !statement.starts_with(&["with"])
                    }
                };
                self.has_effect |= has_changed_rows || statement.mentions(OTHER_EFFECTS);
                Ok(answer)
            }
            Err(failure) => {
                // Unless it was the server that failed, it is still sending rows or waiting for them.
                if failure.kind == FailureKind::InDoubt {
                    self.close();
                }
                // Outside a transaction, a procedure may have committed a part of its work.
                Err(if self.is_in_transaction { failure } else { failure.in_doubt() })
            }
        }
    }

    async fn has_written(&mut self) -> Result<bool, Failure> {
        Ok(!self.is_in_transaction || self.has_effect || self.ask(HAS_WRITTEN).await?)
    }

    async fn commit(&mut self) -> Result<(), Failure> {
        self.client()?.batch_execute("COMMIT").await?;
        self.is_in_transaction = false;
        Ok(())
    }

    async fn rollback(&mut self) {
        if !matches!(timeout(PATIENCE, self.ask("ROLLBACK")).await, Ok(Ok(_))) {
            self.close();
        }
        self.is_in_transaction = false;
    }

    async fn release(mut self: Box<Self>) {
        let may_reuse = self.is_reusable && !self.is_in_transaction;
        if may_reuse && matches!(timeout(PATIENCE, self.ask(RESET)).await, Ok(Ok(true))) {
            // That gives it back.
            self.client = None;
        }
    }
}

impl Drop for PostgresSession {
    fn drop(&mut self) {
        self.close();
    }
}

/// For an error that came before any value was sent.
impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        failure_with(&[], &error)
    }
}

/// For an error of a statement that ran with `values`.
fn failure_with(values: &[Value], error: &tokio_postgres::Error) -> Failure {
    let Some(error) = error.as_db_error() else { return Failure::refused(causes(error)).in_doubt() };
    let state = error.code();
    let class = state.code().get(..2).unwrap_or_default();
    let is_raised_by_function = error.routine() == Some("exec_stmt_raise");
    let failure = match class {
        // The server's own words for a constraint hold only names. The values are in the detail, which is dropped.
        "23" if !is_raised_by_function => Failure::constraint(error.message().to_owned()),
        "23" => Failure::constraint(mask::values(error.message(), values)),
        // It quotes the data that it cannot take, which may have been bound in an earlier step.
        "22" => Failure::refused(mask::values(&mask::quoted(error.message()), values)),
        _ => Failure::refused(mask::values(error.message(), values)),
    };
    let has_ended_connection = error.parsed_severity() != Some(Severity::Error) || class == "08";
    let kind = match *state {
        _ if has_ended_connection => FailureKind::InDoubt,
        SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN => FailureKind::InDoubt,
        SqlState::ACTIVE_SQL_TRANSACTION | SqlState::INVALID_TRANSACTION_TERMINATION => {
            FailureKind::NeedsNoTransaction
        }
        _ => FailureKind::Refused,
    };
    Failure { exception: failure.exception.with("sqlState", state.code()), kind }
}
