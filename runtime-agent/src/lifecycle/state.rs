//! Where a call stands.
//!
//! ```text
//!        ┌──────── outcome unknown ────────┐
//!        ▼                                 │
//! New ─► Waiting ─── approve ─────────► Running ─► Ended ─► Forgotten
//!  │        └─────── deny ──────────────▲─│─▲───────┘
//!  └──────────────── no approval ───────┘ ▼ │
//!                                        Paused
//! ```
//!
//! An approved call that runs elsewhere is `Paused` until its caller comes for it.
//!
//! An undo step is a call too. It starts as `Registered`, and goes from there to `Running`.

use std::fmt;
use std::sync::Arc;

use chrono::serde::ts_milliseconds;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::intent::Intent;
use crate::call::ToolResult;
use crate::effect::Effect;

pub(crate) type Time = DateTime<Utc>;

/// The [holder](Call::holder) of every call that its caller runs.
pub(crate) const CALLER: &str = "caller";

/// A call that is stored, or is about to be.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) id: CallId,
    /// How often it has begun to run.
    pub(crate) attempt: u32,
    pub(crate) state: State,
    pub(crate) intent: Arc<Intent>,
    /// Set if it is the undo step of another call.
    pub(crate) undo: Option<Undo>,
    /// Whether a task waits for its outcome. Its caller will then not make it again by itself.
    pub(crate) has_tasks: bool,
}

/// A call's public id. The random part keeps it unique when a store is restored, and a row is given out again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallId {
    pub(crate) random: String,
    /// Rows are numbered in the order in which calls began.
    pub(crate) row: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum State {
    New,
    Waiting(Box<ApprovalRequest>),
    Running {
        lease: Lease,
        consent: Option<Consent>,
    },
    /// It has stopped without an effect, and goes on when it is made again. It keeps its id, so the calls inside it and the
    /// services behind it know the retry for what it is.
    Paused {
        /// An approval that the next attempt may use.
        consent: Option<Consent>,
        /// A call inside it that has yet to end.
        inner: Option<CallId>,
        #[serde(with = "ts_milliseconds")]
        until: Time,
    },
    Ended(Ended),
    /// An undo step that nobody has asked for. It `is_held` until the call that it undoes is over.
    Registered {
        is_held: bool,
    },
    Forgotten,
}

/// The right to run one attempt. It lasts while its holder lives, unless that has lent it to the caller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub(crate) holder: Arc<str>,
    /// The holder's own number for it, by which it finds a lease whose commit seemed to fail.
    pub(crate) token: u64,
    #[serde(with = "ts_milliseconds")]
    pub(crate) since: Time,
    /// When it lapses, unless the caller renews it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lent_until: Option<Time>,
}

/// A request to a person. Each has a handle of its own, so that a late approval of one can never decide the next.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ApprovalRequest {
    pub(crate) handle: String,
    pub(crate) cause: Cause,
    /// What else the person should know. It may quote the call's data, so it stays out of the chain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) detail: Option<String>,
    /// The process that asked.
    pub(crate) replica: String,
    pub(crate) since: Time,
    /// Nothing, if it waits for as long as it takes.
    pub(crate) expires: Option<Time>,
    pub(crate) votes: Vec<Vote>,
}

/// Why a call waits for a person.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cause {
    /// A guard says so, for this reason.
    Guard(String),
    /// It has run, and nobody knows whether it had its effect. The text may quote a reply.
    UnknownOutcome(String),
    /// The same call has ended like this before, and other calls may have changed things since.
    StaleRecord(Ended),
}

/// One person's word on a call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Vote {
    pub(crate) approver: String,
    pub(crate) operator: Option<String>,
    /// The operator's name among accounts and tokens, if it is not the one in `operator`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) known_as: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) at: Time,
}

/// The approval that an attempt runs under.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Consent {
    /// Nothing if a host vouched for it, and the call never waited.
    pub(crate) handle: Option<String>,
    pub(crate) vote: Vote,
    /// What the attempts before this one did.
    pub(crate) earlier_effect: Effect,
    /// Set if it has yet to be given: the caller asks its user this, and runs the call only if they agree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) question: Option<String>,
    /// Set by a restore: the call may have run under it since the backup.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_be_used_up: bool,
}

/// What a repeat of a call that is over is told, and for how long.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub(crate) recorded: Recorded,
    pub(crate) kept: Kept,
    pub(crate) heard_by: HeardBy,
    /// The last row when it had its effect. A call that begins later may have changed what it did.
    pub(crate) horizon: Option<i64>,
    /// The process whose session has its answer, for as long as that session has made no other call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lone_session: Option<Arc<str>>,
    #[serde(with = "ts_milliseconds")]
    pub(crate) until: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Recorded {
    Result(Arc<ToolResult>),
    Denial { handle: String, vote: Box<Vote>, was_unknown: bool },
}

/// For how long an ending answers repeats.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kept {
    ForWindow,
    /// Until its caller has it. After that, the same call is a new one.
    UntilAnswered,
    /// A failure that only its approver saw. Once its caller has it, the call is paused.
    AsFailure {
        inner: Option<CallId>,
    },
}

/// Who is known to have an ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HeardBy {
    Nobody,
    /// The person who approved the call.
    Approver,
    /// A conversation that repeated it.
    Another,
    /// The conversation that made it.
    Maker,
}

/// What an undo step knows of the call that it undoes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Undo {
    /// That call's row.
    pub(crate) of: i64,
    /// Its result, if it has one.
    pub(crate) body: String,
    /// When it began to run.
    pub(crate) since: Time,
    pub(crate) until: Time,
    /// Set by a restore, until a person is asked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_have_run: bool,
}

impl Undo {
    pub(crate) fn new(of: i64, body: String, since: Time, until: Time) -> Self {
        Self { of, body, since, until, may_have_run: false }
    }
}

/// How a request ended. It is kept a while, without the call's arguments, to say who decided it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Verdict {
    /// `then` says how the run ended, once it has.
    Approved {
        vote: Vote,
        then: Option<String>,
    },
    Denied {
        vote: Vote,
        was_unknown: bool,
    },
    /// Its outcome was unknown, and someone has found it out.
    Settled {
        vote: Vote,
        is_done: bool,
    },
    /// Its caller has cancelled it.
    Withdrawn {
        at: Time,
    },
    Expired {
        at: Time,
    },
    /// It is from a backup. Its call waits under another handle, with an unknown outcome.
    Restored {
        at: Time,
    },
}

/// How a task has ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TaskOutcome {
    Recorded(Recorded),
    Cancelled,
    Expired,
    /// It paused, and has not gone on.
    Abandoned,
}

impl Call {
    pub(crate) fn new(id: CallId, intent: Arc<Intent>) -> Self {
        Self { id, attempt: 0, state: State::New, intent, undo: None, has_tasks: false }
    }

    /// When time alone next changes it.
    pub(crate) fn due(&self) -> Option<Time> {
        match &self.state {
            State::Waiting(request) => request.expires,
            State::Paused { until, .. } | State::Ended(Ended { until, .. }) => Some(*until),
            State::Registered { is_held: false } => self.undo.as_ref().map(|undo| undo.until),
            State::Running { lease, .. } => lease.lent_until,
            State::New | State::Registered { .. } | State::Forgotten => None,
        }
    }

    /// The process whose death changes it.
    pub(crate) fn holder(&self) -> Option<&str> {
        match &self.state {
            State::Running { lease: Lease { lent_until: Some(_), .. }, .. } => Some(CALLER),
            State::Running { lease, .. } => Some(&lease.holder),
            State::Ended(ended) => ended.lone_session.as_deref(),
            _ => None,
        }
    }

    /// Whether it waits or runs.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, State::Waiting(_) | State::Running { .. })
    }

    /// Whether its caller's report on its attempt may still count.
    pub(crate) fn takes_report(&self) -> bool {
        self.is_open() || self.awaits_second_attempt()
    }

    pub(crate) fn request(&self) -> Option<&ApprovalRequest> {
        if let State::Waiting(request) = &self.state { Some(request) } else { None }
    }

    /// Whether a person has approved running it again, although it may have had its effect, and that is left to its caller.
    pub(super) fn awaits_second_attempt(&self) -> bool {
        matches!(&self.state, State::Paused { consent: Some(consent), .. } if consent.earlier_effect != Effect::None)
    }

    /// Whether it may yet run from its stored arguments. Otherwise they leave the store.
    pub(crate) fn needs_arguments(&self) -> bool {
        self.has_tasks
            || self.awaits_second_attempt()
            || matches!(self.state, State::Waiting(_) | State::Running { .. } | State::Registered { .. })
    }

    /// The bytes that its caller has made the store hold for it.
    pub(crate) fn bytes(&self) -> u64 {
        let ended = match (&self.state, self.request().map(|request| &request.cause)) {
            (State::Ended(ended), _) | (_, Some(Cause::StaleRecord(ended))) => Some(ended),
            _ => None,
        };
        let result = match ended.map(|ended| &ended.recorded) {
            Some(Recorded::Result(result)) => result.bytes(),
            _ => 0,
        };
        let arguments = if self.needs_arguments() { self.intent.arguments_size } else { 0 };
        (arguments + result + self.undo.as_ref().map_or(0, |undo| undo.body.len())) as u64
    }

    /// What the services behind it know it by. It is the same for every attempt.
    pub(crate) fn effect_key(&self) -> String {
        let given = self.intent.key_of_0_1_0.as_ref().or(self.intent.key.as_ref());
        match (given, &self.undo) {
            (Some(key), Some(undo)) => format!("undo-{key}-{}", undo.of),
            (Some(key), None) => key.to_string(),
            (None, _) => self.id.to_string(),
        }
    }
}

impl ApprovalRequest {
    pub(crate) fn is_unknown_outcome(&self) -> bool {
        matches!(self.cause, Cause::UnknownOutcome(_))
    }

    /// Why it waits, for the person who decides.
    pub(crate) fn explanation(&self) -> String {
        self.detail
            .as_ref()
            .map_or_else(|| self.reason().into(), |detail| format!("{}: {detail}", self.reason()))
    }

    /// That, without its detail.
    pub(crate) fn reason(&self) -> &str {
        match &self.cause {
            Cause::Guard(reason) | Cause::UnknownOutcome(reason) => reason,
            Cause::StaleRecord(Ended { heard_by: HeardBy::Approver, .. }) => {
                "the same call was approved and has run, and its caller may only be asking how that ended; approving runs it again, and denying gives it that result"
            }
            Cause::StaleRecord(_) => {
                "the same call has run, and the tool has since been called with other arguments; approving runs it again, and denying gives its caller the earlier result"
            }
        }
    }
}

impl Consent {
    /// For a first attempt.
    pub(crate) fn new(handle: Option<String>, vote: Vote) -> Self {
        Self { handle, vote, earlier_effect: Effect::None, question: None, may_be_used_up: false }
    }
}

impl Vote {
    /// The operator's name without its kind: a token and an account of one name are one person's.
    pub(super) fn person(&self) -> Option<&str> {
        self.known_as.as_deref().or_else(|| Some(self.operator.as_deref()?.split_once(':')?.1))
    }
}

impl Verdict {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Approved { .. } => "approved",
            Self::Denied { .. } => "denied",
            Self::Settled { .. } => "settled",
            Self::Withdrawn { .. } | Self::Restored { .. } => "withdrawn",
            Self::Expired { .. } => "expired",
        }
    }
}

impl CallId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (random, row) = text.split_once('-')?;
        Some(Self { random: random.into(), row: row.parse().ok()? })
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.random, self.row)
    }
}
