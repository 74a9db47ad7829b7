//! What the store needs of a database. The statements are the same for each, in SQLite's spelling.

use std::fs::File;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::Result;
use super::writer::Need;

pub(crate) trait Connection: Send {
    /// Starts a transaction. One that writes has a file to itself, and shares a server. Unless it `is_patient`, one on a file fails rather than
    /// wait for its turn, and leaves slow chores to a later one.
    fn begin(&mut self, need: Need, is_patient: bool) -> Result<Begun>;

    /// A failure may show only at a later statement, or at the commit.
    fn execute(&self, sql: &'static str, params: &[Param<'_>]) -> Result<()>;

    fn query(
        &self,
        sql: &'static str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()>;

    /// On a server: how many statements that write this transaction has sent.
    fn writes(&self) -> usize {
        0
    }

    /// Runs statements that change the schema.
    fn script(&self, sql: &str) -> Result<()>;

    /// Makes a view called `name`, which fails whoever reads it with `message`.
    fn refuse_reads(&self, name: &str, message: &str) -> Result<()>;

    /// After an error, the transaction may have committed all the same.
    fn commit(&mut self, news: News) -> Result<()>;

    fn roll_back(&mut self);

    /// Looks for damage that would otherwise show only when it is met.
    fn check_integrity(&self) -> Result<()> {
        Ok(())
    }

    /// Does what is due between two transactions.
    fn tidy(&mut self) {}

    /// Makes emptying its log due.
    fn empty_log_soon(&self) {}

    fn is_log_to_be_emptied(&self) -> bool {
        false
    }

    /// The file that commits are written to, if they can wait there unsynced.
    fn log(&self) -> Option<&Arc<File>> {
        None
    }
}

/// What is known once a transaction has begun.
#[derive(Default)]
pub(crate) struct Begun {
    pub(crate) server_time: Option<DateTime<Utc>>,
    /// The server may be another one, which lacks some of what the last one had.
    pub(crate) has_reconnected: bool,
    /// Whether other processes write at the same time.
    pub(crate) is_shared: bool,
}

/// What a transaction did that other processes want to hear of at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum News {
    None,
    /// A call was decided, or has ended.
    Calls,
    Switches,
}

pub(crate) trait Row {
    /// Null is 0.
    fn int(&self, index: usize) -> Result<i64>;

    /// Null is empty.
    fn text(&self, index: usize) -> Result<&str>;

    fn cells(&self) -> Result<Vec<Cell>>;
}

/// What a row has in one column.
#[derive(serde::Serialize)]
pub(crate) enum Cell {
    Null,
    Int(i64),
    Text(String),
}

impl<'a> From<&'a Cell> for Param<'a> {
    fn from(cell: &'a Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Int(number) => Self::Int(*number),
            Cell::Text(text) => Self::Text(text),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Param<'a> {
    Null,
    Int(i64),
    Text(&'a str),
}

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<u64> for Param<'_> {
    fn from(number: u64) -> Self {
        Self::Int(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<DateTime<Utc>> for Param<'_> {
    fn from(time: DateTime<Utc>) -> Self {
        Self::Int(time.timestamp_millis())
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Param<'a> {
    fn from(text: &'a T) -> Self {
        Self::Text(text.as_ref())
    }
}

impl<T: Into<Self>> From<Option<T>> for Param<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
