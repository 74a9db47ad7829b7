//! What a host implements to reach people: a chat, a webhook, a desktop.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_control_proto::reply::ApprovalRow;
use serde_json::Value;

/// Tells people of the calls that wait. See [`Serving::tell`](crate::Serving::tell).
#[async_trait]
pub trait Messenger: Send + Sync {
    /// One word, by which the processes of an integration share its work. A caller is told it, as where people are asked.
    fn name(&self) -> &'static str;

    /// Whether people read each message, so that a flood of requests must be gathered into one.
    fn gathers_floods(&self) -> bool;

    /// Delivers `bulletin`. What it returns is given back as `earlier` with the next bulletin on the same request or flood,
    /// also after a restart. For the first, that is null.
    async fn deliver(&self, bulletin: Bulletin<'_>, earlier: &Value) -> Result<Value, Undelivered>;
}

/// What people are told.
#[derive(Debug, Clone, Copy)]
pub enum Bulletin<'a> {
    /// A call has begun to wait.
    Requested(&'a PendingCall),
    /// Someone has approved it, and others must too.
    Counted(&'a PendingCall),
    /// It will soon expire.
    Reminder(&'a PendingCall),
    /// It waits no longer.
    Decided {
        /// What it waited under.
        handle: &'a str,
        /// Its tool.
        tool: &'a str,
        /// `approved`, `denied`, `settled`, `withdrawn` or `expired`.
        verdict: &'a str,
        /// By whom, when, and what came of it.
        outcome: &'a str,
        /// Whether it still runs, so that one more bulletin follows.
        is_running: bool,
    },
    /// More calls have begun to wait than get a message each.
    Flood(&'a Flood),
}

/// A call that waits.
#[derive(Debug)]
pub struct PendingCall {
    /// Its arguments are whole, with secrets redacted.
    pub call: ApprovalRow,
    /// Its place on the dev console's page, if that is served. The address holds no token.
    pub url: Option<String>,
    /// The command that prints it.
    pub command: String,
}

/// Requests that share one message.
#[derive(Debug)]
pub struct Flood {
    /// How many there have been.
    pub calls: u64,
    /// Whether they have been told of before, and will soon expire.
    pub is_reminder: bool,
    /// How many each tool and principal has made, for the first few of those.
    pub by_tool_and_principal: BTreeMap<(String, String), u64>,
    /// The dev console's page, if that is served.
    pub url: Option<String>,
    /// The command that goes through them.
    pub command: String,
}

/// Why a bulletin must be tried again.
#[derive(Debug)]
pub struct Undelivered {
    /// For the log.
    pub why: String,
    /// How long the other side wants to be left alone.
    pub retry_after: Option<Duration>,
    /// Whether it objects to this bulletin only, so that others are worth sending.
    pub is_about_bulletin: bool,
}

impl From<String> for Undelivered {
    fn from(why: String) -> Self {
        Self { why, retry_after: None, is_about_bulletin: false }
    }
}
