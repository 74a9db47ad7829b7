//! What can happen to a call, and what comes of that.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::{Entry, Outcome};
use cameleer_control_proto::reply::Status;

use super::intent::Intent;
use super::keys::Audience;
use super::quorum::Quorum;
use super::state::{Call, CallId, Cause, TaskOutcome, Time, Verdict, Vote};
use crate::call::ToolResult;

#[derive(Debug)]
pub(crate) enum Event<'a> {
    /// Its caller makes it, or makes it again after a pause. An operator who asks for an undo step makes that.
    Made {
        intent: Arc<Intent>,
        need: ApprovalNeed,
        token: u64,
    },
    /// It runs once `quorum` has said so. `intent` cites the policy that is in force now.
    Approved {
        handle: &'a str,
        vote: Vote,
        intent: Arc<Intent>,
        quorum: &'a Quorum,
        token: u64,
    },
    /// It is approved, but would now pass a budget of which the approver was not told. So it is asked for again.
    Reopened {
        handle: &'a str,
        vote: Vote,
        intent: Arc<Intent>,
        cause: Cause,
        detail: Option<String>,
    },
    Denied {
        handle: &'a str,
        vote: Vote,
    },
    /// Someone has found out whether an attempt with an unknown outcome had its effect.
    Settled {
        handle: &'a str,
        vote: Vote,
        is_done: bool,
    },
    /// An attempt is over, or its lease is.
    Ended {
        attempt: u32,
        ending: &'a Ending,
    },
    /// The caller that runs an attempt is still at it.
    Renewed {
        attempt: u32,
    },
    /// The commit that began an attempt seemed to fail, so nobody has run it.
    Withdrawn {
        attempt: u32,
    },
    /// Its caller has cancelled its task. A write that has begun goes on, and so does one with an unknown outcome.
    Cancelled,
    /// The store is from a backup, and has forgotten whatever has become of the call since.
    Restored,
    /// It paused after that attempt, and could not be made again for its tasks.
    NotResumed {
        attempt: u32,
        outcome: TaskOutcome,
    },
    /// What it recorded after that attempt has reached a caller.
    Answered {
        attempt: u32,
        to: Audience,
        is_lone_session: bool,
    },
    /// The session that has its answer has made a second call.
    SessionWentOn,
    /// That session has ended without one.
    SessionEnded,
    /// It is [due](Call::due).
    TimePassed {
        has_inner_call: bool,
    },
    /// Its undo step has completed.
    Undone,
    /// For an undo step: the call that it undoes has changed.
    OriginalChanged {
        change: UndoChange,
        until: Time,
    },
    /// For an undo step: its conversation has ended well.
    Completed,
}

/// Whether a call needs a person before it runs.
#[derive(Debug, Clone)]
pub(crate) enum ApprovalNeed {
    None,
    /// A host vouches that this approver has agreed.
    Vouched(String),
    /// The caller puts this question to its user, who is known by this name.
    AskedByCaller {
        user: String,
        question: String,
    },
    /// With a [detail](super::ApprovalRequest::detail).
    Ask(Cause, Option<String>),
}

/// When and where an event happens.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub(crate) time: Time,
    /// The last row that has been given out.
    pub(crate) last_row: i64,
    /// This process, as leases name it.
    pub(crate) holder: &'a Arc<str>,
    /// And as people know it.
    pub(crate) replica: &'a str,
    /// An unused handle, in case a person must be asked.
    pub(crate) handle: &'a str,
}

/// How an attempt ended.
#[derive(Debug, Clone)]
pub(crate) struct Ending {
    pub(crate) kind: EndingKind,
    pub(crate) outcome: Outcome,
    pub(crate) result: Arc<ToolResult>,
    pub(crate) result_digest: Option<String>,
    /// The result before redaction, if that differs and an undo step will need it.
    pub(crate) unredacted: Option<String>,
    /// What the journal keeps of the result.
    pub(crate) journaled: Option<String>,
    pub(crate) duration: Option<Duration>,
    /// For the audit record, so it holds no data.
    pub(crate) note: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum EndingKind {
    /// It acted, and says how that went. That may be a refusal.
    Done,
    /// It plainly had no effect of its own. `inner` is a call inside it that has yet to end.
    Failed { inner: Option<CallId> },
    /// It needs its client's answer, or the decision on `inner`, and is then made again.
    Suspended { inner: Option<CallId> },
    /// Nobody knows whether it had its effect. `cause` is for the person who must find out.
    Unknown { cause: String },
    /// Its caller [need not say](super::intent::Elsewhere::may_go_unreported) how it ended, and has not.
    Unreported,
}

/// What an event comes to. All of it commits together.
#[derive(Debug)]
pub(crate) struct Transition {
    pub(crate) call: Call,
    pub(crate) records: Vec<Entry>,
    pub(crate) follow_ups: Vec<FollowUp>,
}

/// A change to something other than the call itself.
#[derive(Debug)]
pub(crate) enum FollowUp {
    /// The request under this handle waits no longer.
    CloseRequest {
        handle: String,
        verdict: Verdict,
    },
    /// The run that was approved under this handle has ended, in these words.
    ReportRun {
        handle: String,
        then: String,
    },
    /// They find the call from now on, even when there is a newer one with its arguments.
    ShowTo(Audience),
    /// It is found when it is made again for its tasks, even if its tool looks for no repeats.
    StayInSight,
    EndTasks(TaskOutcome),
    ChangeUndoStep(UndoChange),
    /// The attempt plainly had no effect, so it returns what it took from budgets and grants.
    GiveBack,
    /// The call in this row has been undone.
    MarkUndone(i64),
}

/// What a call's life means for its undo step.
#[derive(Debug)]
pub(crate) enum UndoChange {
    /// The call runs, so the step must exist, and wait for it.
    Hold,
    /// The call may have had its effect, and this is its result if it has one.
    Release(Option<String>),
    /// Reversing a refund that was never paid would be a wrong effect of its own.
    Drop,
}

impl Ending {
    pub(crate) fn new(kind: EndingKind, outcome: Outcome, result: ToolResult) -> Self {
        Self {
            kind,
            outcome,
            result: result.into(),
            result_digest: None,
            unredacted: None,
            journaled: None,
            duration: None,
            note: None,
        }
    }

    /// An ending after which nobody knows whether the call had its effect, because of `why`.
    pub(crate) fn unknown(tool: &str, why: &str) -> Self {
        let result = ToolResult::unknown(format!("The outcome of this call of {tool} is unknown: {why}."));
        Self::new(EndingKind::Unknown { cause: why.into() }, Outcome::Unknown, result).noting(why)
    }

    pub(crate) fn unreported() -> Self {
        let why = "its client reported no ending, so it was declined or interrupted";
        Self::new(EndingKind::Unreported, Outcome::Error, ToolResult::error(why)).noting(why)
    }

    /// What a person has found an unknown outcome to be.
    pub(crate) fn settled(tool: &str, vote: &Vote, is_done: bool) -> Self {
        let checked =
            format!("The outcome of this call of {tool} was unknown, and {} has checked", vote.approver);
        let reason = vote.reason.as_ref().map(|reason| format!(" Reason: {reason}")).unwrap_or_default();
        if is_done {
            let text = format!("{checked}: it was done. Its result is lost. Do not make it again.{reason}");
            let result = ToolResult { is_lost: true, ..ToolResult::new(Status::Completed, text) };
            Self::new(EndingKind::Done, Outcome::Completed, result)
        } else {
            let text = format!("{checked}: it was not done. Make it again if it is still wanted.{reason}");
            Self::new(EndingKind::Failed { inner: None }, Outcome::Error, ToolResult::error(text))
        }
    }

    pub(crate) fn has_no_effect(&self) -> bool {
        matches!(self.kind, EndingKind::Failed { .. } | EndingKind::Suspended { .. })
    }

    pub(crate) fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}
