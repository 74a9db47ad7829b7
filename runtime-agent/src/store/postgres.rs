//! The store on PostgreSQL, in a schema for each integration.
//!
//! Round trips are what a write costs, so writes are not waited for: they go out in order, and their answers are collected
//! at the next read.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use chrono::DateTime;
use futures_util::future::{MaybeDone, maybe_done};
use futures_util::{FutureExt, StreamExt};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{IsNull, ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage, Statement};
use tokio_util::bytes::BytesMut;

use super::connection::{Begun, Connection, News, Param, Row};
use super::error::StoreError;
use super::writer::Need;
use super::{Result, connection, schema};
use crate::postgres::Server;

const NOW: &str = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

const LOST_RACES: [SqlState; 3] =
    [SqlState::T_R_SERIALIZATION_FAILURE, SqlState::T_R_DEADLOCK_DETECTED, SqlState::UNIQUE_VIOLATION];

/// One integration's part of a database.
#[derive(Clone)]
pub(crate) struct Schema {
    pub(super) server: Server,
    /// It is the channel of notifications too, and needs no quoting.
    pub(super) name: String,
    lease: Duration,
}

impl Schema {
    pub(crate) fn new(mut server: Server, integration: &str, lease: Duration) -> Self {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let name = if integration.len() <= 37 && integration.chars().all(is_plain) {
            format!("cameleer_{integration}")
        } else {
            let readable = integration.to_ascii_lowercase().replace(|c| !is_plain(c), "_");
            format!("cameleer_{readable:.37}_{}", const_hex::encode(&Sha256::digest(integration)[..8]))
        };
        server.config.application_name(&name);
        Self { server, name, lease }
    }

    /// That of the store in it, or else 0. It blocks.
    pub(super) fn version(&self) -> Result<u32> {
        Session::connect(self)?.version(&self.name)
    }

    /// Passes on what the replicas commit, until it is dropped. It has missed something after each reconnect.
    pub(super) async fn listen(self, hear: impl Fn(News)) {
        loop {
            if let Ok((client, mut connection)) = self.server.config.connect(self.server.tls.clone()).await {
                let subscribe = async {
                    client
                        .batch_execute(&format!("LISTEN {}", self.name))
                        .await
                        .inspect(|()| hear(News::Switches))
                };
                let receive = async {
                    let mut messages =
                        futures_util::stream::poll_fn(|context| connection.poll_message(context));
                    while let Some(Ok(message)) = messages.next().await {
                        if let AsyncMessage::Notification(news) = message {
                            hear(if news.payload() == "Calls" { News::Calls } else { News::Switches });
                        }
                    }
                };
                tokio::select! {
                    Err(_) = subscribe => {}
                    () = receive => {}
                }
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

pub(super) struct Postgres {
    schema: Schema,
    /// Nothing, once it has broken.
    session: RefCell<Option<Session>>,
    /// Of this transaction.
    writes: Cell<usize>,
}

type Answer<T> = std::result::Result<T, tokio_postgres::Error>;
type Sent<T> = Pin<Box<MaybeDone<Pin<Box<dyn Future<Output = Answer<T>> + Send>>>>>;

struct Session {
    writes: Vec<Sent<u64>>,
    statements: HashMap<&'static str, Statement>,
    client: Arc<Client>,
    /// It runs only while this thread waits, and closes the socket when it is dropped.
    runtime: Runtime,
    patience: Duration,
}

/// A request goes out when its future is first polled.
fn send<T: Send>(request: impl Future<Output = Answer<T>> + Send + 'static) -> Sent<T> {
    let mut sent = Box::pin(maybe_done(request.boxed()));
    sent.as_mut().now_or_never();
    sent
}

async fn answer<T>(mut sent: Sent<T>) -> Answer<T> {
    sent.as_mut().await;
    sent.as_mut().take_output().expect("it has just completed")
}

impl Session {
    fn connect(schema: &Schema) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let Server { config, tls, .. } = &schema.server;
        let (client, connection) = wait(&runtime, schema.lease, config.connect(tls.clone()))?;
        runtime.spawn(connection);
        let mut session = Self {
            writes: Vec::new(),
            statements: HashMap::new(),
            client: client.into(),
            runtime,
            patience: schema.lease,
        };
        // A replica that freezes with locks is thrown out well before the others' leases end. A plan that was
        // made while a table was empty must still use its index later.
        session.script(format!(
            "SET search_path = {}; SET idle_in_transaction_session_timeout = {}; SET statement_timeout = {};
             SET enable_seqscan = off; SET jit = off;
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            schema.name,
            (schema.lease / 4).as_millis(),
            (schema.lease * 3 / 4).as_millis(),
        ))?;
        Ok(session)
    }

    /// Sends `request`, and waits for it and for the writes before it.
    fn ask<T: Send, F: Future<Output = Answer<T>> + Send + 'static>(
        &mut self,
        request: impl FnOnce(Arc<Client>) -> F,
    ) -> Result<T> {
        let sent = send(request(Arc::clone(&self.client)));
        let writes = std::mem::take(&mut self.writes);
        wait(&self.runtime, self.patience, async {
            for write in writes {
                answer(write).await?;
            }
            answer(sent).await
        })
    }

    /// Runs several statements in one round trip, and returns the last number that they select.
    fn script(&mut self, sql: String) -> Result<Option<i64>> {
        let messages = self.ask(async move |client| client.simple_query(&sql).await)?;
        let number = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        };
        Ok(messages.iter().rev().find_map(number))
    }

    fn prepare(&mut self, sql: &'static str) -> Result<Statement> {
        if let Some(known) = self.statements.get(sql) {
            return Ok(known.clone());
        }
        let spelt = sql.replace('?', "$").replace("instr(", "strpos(");
        let statement = self.ask(async move |client| client.prepare(&spelt).await)?;
        Ok(self.statements.entry(sql).or_insert(statement).clone())
    }

    fn version(&mut self, name: &str) -> Result<u32> {
        let exists = format!(
            "SELECT count(*) FROM pg_tables WHERE schemaname = '{name}' AND tablename = 'schema_version'"
        );
        if self.script(exists)? == Some(0) {
            return Ok(0);
        }
        let version = self.script(format!("SELECT coalesce(max(version), 0) FROM {name}.schema_version"))?;
        Ok(version.unwrap_or_default() as u32)
    }
}

fn wait<T>(runtime: &Runtime, patience: Duration, work: impl Future<Output = Answer<T>>) -> Result<T> {
    match runtime.block_on(async { tokio::time::timeout(patience, work).await }) {
        Ok(answer) => Ok(answer?),
        Err(_) => {
            Err(StoreError::Unreachable(format!("no answer within {}", humantime::format_duration(patience))))
        }
    }
}

impl Postgres {
    /// Only a replica that serves may create the schema.
    pub(super) fn open(schema: Schema, may_create: bool) -> Result<Self> {
        let mut session = Session::connect(&schema)?;
        let version = session.version(&schema.name)?;
        if version == 0 && !may_create {
            return Err(StoreError::Missing);
        }
        let postgres = Self { schema, session: Some(session).into(), writes: Cell::new(0) };
        if version != schema::VERSION {
            postgres.upgrade()?;
        }
        Ok(postgres)
    }

    /// Replicas that start together take turns, and all but the first find nothing to do.
    fn upgrade(&self) -> Result<()> {
        let name = &self.schema.name;
        let run = |sql: String| self.with(|session| session.script(sql));
        run(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('{name}'))"
        ))?;
        let version = self.with(|session| session.version(name))?;
        if version == 0 {
            // `IF NOT EXISTS` would need the right to create schemas even where an administrator has made this one.
            if run(format!("SELECT count(*) FROM pg_namespace WHERE nspname = '{name}'"))? == Some(0) {
                run(format!("CREATE SCHEMA {name}"))?;
            }
            run("CREATE TABLE schema_version (version BIGINT PRIMARY KEY)".into())?;
        }
        schema::upgrade(self, version)?;
        if version < schema::VERSION {
            self.script(schema::FLEET)?;
        }
        run(format!("INSERT INTO schema_version VALUES ({}) ON CONFLICT DO NOTHING; COMMIT", schema::VERSION))
            .map(drop)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut session = self.session.borrow_mut();
        let done = work(session.as_mut().ok_or_else(|| StoreError::Unreachable("connection closed".into()))?);
        // A session stays read-only after its server no longer is, and the address may lead to a new primary by then.
        session.take_if(|_| match &done {
            Err(StoreError::Unreachable(_)) => true,
            Err(StoreError::Unavailable(cause)) => cause.is::<ReadOnly>(),
            _ => false,
        });
        done
    }
}

impl Connection for Postgres {
    fn begin(&mut self, need: Need, _: bool) -> Result<Begun> {
        self.writes.set(0);
        let start = |session: &mut Session| {
            session.script(match need {
                Need::Read => format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {NOW}"),
                _ => format!("BEGIN ISOLATION LEVEL READ COMMITTED; {NOW}"),
            })
        };
        let (now, has_reconnected) = match self.with(start) {
            Err(StoreError::Unreachable(_)) => {
                self.session.replace(Some(Session::connect(&self.schema)?));
                (self.with(start), true)
            }
            begun => (begun, false),
        };
        Ok(Begun {
            server_time: now?.and_then(DateTime::from_timestamp_millis),
            has_reconnected,
            is_shared: need != Need::Read,
        })
    }

    fn execute(&self, sql: &'static str, params: &[Param<'_>]) -> Result<()> {
        self.writes.update(|writes| writes + 1);
        self.with(|session| {
            let statement = session.prepare(sql)?;
            let client = Arc::clone(&session.client);
            let params = owned(params);
            session.writes.push(send(async move { client.execute_raw(&statement, params).await }));
            Ok(())
        })
    }

    fn query(
        &self,
        sql: &'static str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        use futures_util::TryStreamExt;
        self.writes.update(|writes| writes + usize::from(!sql.starts_with("SELECT")));
        let rows: Vec<_> = self.with(|session| {
            let statement = session.prepare(sql)?;
            let params = owned(params);
            session.ask(async move |client| client.query_raw(&statement, params).await?.try_collect().await)
        })?;
        rows.iter().try_for_each(|row| each(row))
    }

    fn writes(&self) -> usize {
        self.writes.get()
    }

    fn script(&self, sql: &str) -> Result<()> {
        let spellings =
            [("INTEGER", "BIGINT"), ("TEXT", "TEXT COLLATE \"C\""), (" STRICT", ""), (", WITHOUT ROWID", "")];
        let sql = spellings.iter().fold(sql.to_owned(), |sql, (theirs, ours)| sql.replace(theirs, ours));
        self.with(|session| session.script(sql)).map(drop)
    }

    /// Its column is as the table's was, or a statement that is prepared would fail in other words.
    fn refuse_reads(&self, name: &str, message: &str) -> Result<()> {
        self.script(&format!(
            "CREATE OR REPLACE FUNCTION refuse_{name}() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RAISE '{message}'; END $$;
             CREATE VIEW {name} AS SELECT data::TEXT AS data FROM refuse_{name}() AS data"
        ))
    }

    fn commit(&mut self, news: News) -> Result<()> {
        let close = if self.writes.get() > 0 { "SELECT close_batch();" } else { "" };
        let tell = if news == News::None {
            String::new()
        } else {
            format!("NOTIFY {}, '{news:?}';", self.schema.name)
        };
        let sql = format!("{close} {tell} COMMIT");
        self.with(|session| session.script(sql)).map(drop)
    }

    fn roll_back(&mut self) {
        let undone = self.with(|session| {
            session.writes.clear();
            session.script("ROLLBACK".into())
        });
        self.session.get_mut().take_if(|_| undone.is_err());
    }
}

fn owned(params: &[Param<'_>]) -> Vec<Box<dyn ToSql + Send + Sync>> {
    let own = |param: &Param<'_>| -> Box<dyn ToSql + Send + Sync> {
        match *param {
            Param::Null => Box::new(Null),
            Param::Int(number) => Box::new(number),
            // PostgreSQL refuses a NUL. What is stored is JSON or our own, so only a look-up can hold one.
            Param::Text(text) => Box::new(text.replace('\0', "\u{fffd}")),
        }
    };
    params.iter().map(own).collect()
}

/// The null of every type.
#[derive(Debug)]
struct Null;

impl ToSql for Null {
    fn to_sql(
        &self,
        _: &Type,
        _: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        Ok(IsNull::Yes)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    tokio_postgres::types::to_sql_checked!();
}

impl Row for tokio_postgres::Row {
    fn int(&self, index: usize) -> Result<i64> {
        Ok(self.try_get::<_, Option<i64>>(index)?.unwrap_or_default())
    }

    fn text(&self, index: usize) -> Result<&str> {
        Ok(self.try_get::<_, Option<&str>>(index)?.unwrap_or_default())
    }

    fn cells(&self) -> Result<Vec<connection::Cell>> {
        let cell = |(index, column): (usize, &tokio_postgres::Column)| {
            let value = match *column.type_() {
                Type::INT8 => self.try_get::<_, Option<_>>(index)?.map(connection::Cell::Int),
                _ => self.try_get::<_, Option<_>>(index)?.map(connection::Cell::Text),
            };
            Ok(value.unwrap_or(connection::Cell::Null))
        };
        self.columns().iter().enumerate().map(cell).collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the database is read-only")]
struct ReadOnly;

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(refusal), _) if *refusal.code() == SqlState::READ_ONLY_SQL_TRANSACTION => {
                Self::Unavailable(Arc::new(ReadOnly))
            }
            (Some(refusal), _) if LOST_RACES.contains(refusal.code()) => Self::Contended,
            (Some(refusal), _) if refusal.parsed_severity() == Some(Severity::Error) => {
                Self::Unavailable(Arc::new(std::io::Error::other(refusal.message())))
            }
            (Some(fatal), _) => Self::Unreachable(fatal.message().into()),
            (None, Some(cause)) => Self::Unreachable(format!("{error}: {cause}")),
            (None, None) => Self::Unreachable(error.to_string()),
        }
    }
}
