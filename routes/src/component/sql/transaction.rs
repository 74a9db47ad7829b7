//! An exchange's dealings with one database: when a transaction begins and ends, and what that says about its effect.
//!
//! Statements run inside a transaction, the route's or else one for the step. So only a commit can have an effect, and
//! the database is asked before it whether there is one. The exception is a statement that can run in none.

use std::sync::Arc;

use cameleer_runtime_agent::Evidence;

use super::session::{Answer, Begin, Database, Failure, FailureKind, Session};
use super::statement::{Role, Statement};
use crate::run::{Exception, Exchange};

pub(super) struct Link {
    database: Arc<dyn Database>,
    session: Option<Box<dyn Session>>,
    transaction: Transaction,
    /// The item of a split that began the route's transaction, if one did.
    begun_by: String,
    /// A statement has set something on the connection, which is therefore kept for the later steps.
    has_state: bool,
    /// What has been sent takes effect by itself, and its answer has not come.
    is_in_doubt: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Transaction {
    None,
    /// It ends with the step that is running.
    OfStep,
    /// The route has begun it, and is to end it.
    OfRoute,
    /// The route's, after a statement failed in it. It can only be rolled back.
    Failed,
}

/// One step's work.
pub(super) struct Step<'a> {
    pub(super) statements: &'a [Statement],
    pub(super) allows_one_row_only: bool,
    pub(super) exchange: &'a Exchange,
}

impl Step<'_> {
    pub(super) fn has(&self, role: Role) -> bool {
        self.statements.iter().any(|statement| statement.role() == role)
    }

    /// Whether it is written to end the last transaction that it begins.
    fn ends_its_transaction(&self) -> bool {
        let mut roles = self.statements.iter().map(Statement::role);
        roles.rfind(|role| [Role::Begin, Role::Commit, Role::Rollback].contains(role)) != Some(Role::Begin)
    }
}

impl Link {
    pub(super) fn new(database: Arc<dyn Database>) -> Self {
        Self {
            database,
            session: None,
            transaction: Transaction::None,
            begun_by: String::new(),
            has_state: false,
            is_in_doubt: false,
        }
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.transaction != Transaction::None
    }

    pub(super) fn has_connection(&self) -> bool {
        self.session.is_some()
    }

    /// Whether a step would behave differently on another connection.
    pub(super) fn is_binding(&self) -> bool {
        self.is_in_transaction() || self.has_state
    }

    /// Runs a step. The answer is that of its last statement that selects or changes rows.
    pub(super) async fn run(&mut self, step: &Step<'_>) -> Result<Option<Answer>, Exception> {
        if self.is_in_transaction() && !step.exchange.split_path.starts_with(&self.begun_by) {
            return Err(Failure::refused("another item of the split has a transaction open").exception);
        }
        let was_in_transaction = self.is_in_transaction();
        let ran = self.run_statements(step).await;
        if ran.is_err() {
            match self.transaction {
                Transaction::None | Transaction::Failed => {}
                // The later steps must not go on as if they were in no transaction, each with a commit of its own.
                Transaction::OfRoute if was_in_transaction || !step.ends_its_transaction() => {
                    self.transaction = Transaction::Failed;
                }
                Transaction::OfRoute | Transaction::OfStep => self.rollback(step.exchange).await,
            }
        }
        if !self.is_binding() && !self.session.as_ref().is_some_and(|session| session.is_worth_keeping()) {
            self.release().await;
        }
        ran.map_err(|failure| failure.exception)
    }

    async fn run_statements(&mut self, step: &Step<'_>) -> Result<Option<Answer>, Failure> {
        let mut answer = None;
        for statement in step.statements {
            match (statement.role(), self.transaction) {
                (Role::Rollback, _) => self.rollback(step.exchange).await,
                (Role::RollbackToSavepoint, Transaction::Failed) => {
                    self.execute(statement, step).await?;
                    self.transaction = Transaction::OfRoute;
                }
                (Role::Commit, Transaction::Failed) => {
                    self.rollback(step.exchange).await;
                    return Err(Failure::refused(
                        "a statement in the transaction had failed, so it was rolled back",
                    ));
                }
                (_, Transaction::Failed) => {
                    return Err(Failure::refused(
                        "a statement in the transaction has failed; roll it back first",
                    ));
                }

                (Role::Begin, Transaction::OfRoute) => {
                    return Err(Failure::refused("a transaction is open already"));
                }
                (Role::Begin, _) => {
                    self.session().await?.begin(Begin::Route(statement)).await?;
                    self.transaction = Transaction::OfRoute;
                    self.begun_by.clone_from(&step.exchange.split_path);
                }
                (Role::Commit, Transaction::None) => {
                    return Err(Failure::refused("no transaction is open to commit"));
                }
                (Role::Commit, _) => self.commit(step.exchange).await?,
                // SQLite would take it for the start of a transaction, which here would end with the step.
                (Role::Savepoint, Transaction::None | Transaction::OfStep) if !step.has(Role::Release) => {
                    return Err(Failure::refused("a savepoint needs a transaction; send `begin` first"));
                }

                (role, _) => {
                    let own = self.work(statement, step).await?;
                    let counts = statement.changes_rows() || matches!(own, Answer::Rows(_));
                    if counts || (role == Role::Work && answer.is_none()) {
                        answer = Some(own);
                    }
                }
            }
        }
        // Before the commit, so that a step that fails has changed nothing.
        if let Some(Answer::Rows(rows)) = &answer
            && step.allows_one_row_only
            && rows.len() > 1
        {
            return Err(Failure::refused(format!("`SelectOne` found {} rows", rows.len())));
        }
        if self.transaction == Transaction::OfStep {
            self.commit(step.exchange).await?;
        }
        Ok(answer)
    }

    /// Runs a statement in the open transaction, or else in one for the step.
    async fn work(&mut self, statement: &Statement, step: &Step<'_>) -> Result<Answer, Failure> {
        if self.is_in_transaction() {
            return self.execute(statement, step).await;
        }
        if self.database.needs_no_transaction(statement) {
            return self.execute_alone(statement, step).await;
        }
        let begin =
            if step.statements.iter().all(Statement::is_query) { Begin::Queries } else { Begin::Step };
        self.session().await?.begin(begin).await?;
        self.transaction = Transaction::OfStep;
        match self.execute(statement, step).await {
            Err(failure) if failure.kind == FailureKind::NeedsNoTransaction => {
                self.rollback(step.exchange).await;
                self.execute_alone(statement, step).await
            }
            ran => ran,
        }
    }

    async fn execute(&mut self, statement: &Statement, step: &Step<'_>) -> Result<Answer, Failure> {
        let answer = self.session().await?.execute(statement, step.exchange.program()).await?;
        self.has_state |= statement.leaves_state();
        Ok(answer)
    }

    async fn execute_alone(&mut self, statement: &Statement, step: &Step<'_>) -> Result<Answer, Failure> {
        self.session().await?;
        self.is_in_doubt = true;
        let ran = self.execute(statement, step).await;
        let has_written = self.session().await?.has_written().await.unwrap_or(true);
        self.is_in_doubt = false;
        step.exchange.saw(evidence(has_written, &ran));
        ran
    }

    async fn commit(&mut self, exchange: &Exchange) -> Result<(), Failure> {
        let committed = self.try_commit(exchange).await;
        match committed {
            Ok(()) => self.transaction = Transaction::None,
            Err(_) => self.rollback(exchange).await,
        }
        committed
    }

    async fn try_commit(&mut self, exchange: &Exchange) -> Result<(), Failure> {
        let has_written = self.session().await?.has_written().await?;
        self.is_in_doubt = has_written;
        let committed = self.session().await?.commit().await;
        self.is_in_doubt = false;
        exchange.saw(evidence(has_written, &committed));
        committed
    }

    async fn rollback(&mut self, exchange: &Exchange) {
        let was_in_transaction = self.is_in_transaction();
        if let Some(session) = self.session.as_mut().filter(|_| was_in_transaction) {
            session.rollback().await;
            exchange.saw(Evidence::NothingCommitted);
        }
        self.transaction = Transaction::None;
    }

    async fn session(&mut self) -> Result<&mut Box<dyn Session>, Failure> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.database.session().await?,
        };
        Ok(self.session.insert(session))
    }

    /// Gives the connection up, and rolls back whatever is open on it.
    pub(super) async fn release(&mut self) {
        if let Some(mut session) = self.session.take() {
            if self.is_in_transaction() {
                session.rollback().await;
            }
            session.release().await;
        }
        self.transaction = Transaction::None;
        self.has_state = false;
    }

    /// Stops the statement of a step that was given up halfway.
    pub(super) fn interrupt(&mut self, exchange: &Exchange) {
        exchange.saw(if self.is_in_doubt { Evidence::NoAnswer } else { Evidence::NothingCommitted });
        self.session = None;
        if self.is_in_transaction() {
            self.transaction = Transaction::Failed;
        }
    }
}

fn evidence<T>(has_written: bool, ending: &Result<T, Failure>) -> Evidence {
    match ending {
        Ok(_) if has_written => Evidence::Done,
        Err(failure) if has_written && failure.kind == FailureKind::InDoubt => Evidence::NoAnswer,
        _ => Evidence::NothingCommitted,
    }
}
