//! The calls that wait, as operators see them.

use std::sync::Arc;

use cameleer_control_proto::reply::{ApprovalRow, Approvals};
use cameleer_control_proto::{Error, ErrorCode, text};
use chrono::{DateTime, SecondsFormat, Utc};

use super::ledger::{
    NotWaiting, WaitingBrief, WaitingCall, look_up, look_up_whole, waiting_in_brief, waiting_page,
};
use super::{Envelope, approval};
use crate::call::ToolResult;
use crate::lifecycle::{Cause, Time, Verdict};
use crate::store::StoreError;

/// When an unknown outcome expires: the last second of the year 9999.
const NEVER: Time = DateTime::from_timestamp(253_402_300_799, 0).expect("it is a time");

/// What has become of a call that was parked.
#[derive(Debug)]
pub enum CallOutcome {
    /// It still waits.
    Waiting,
    /// It was approved, or its unknown outcome was found out. A repeat is told how it ended.
    Approved {
        /// Its tool.
        tool: String,
        /// When.
        at: DateTime<Utc>,
    },
    /// It was denied, and this is its answer.
    Denied(Box<ToolResult>),
    /// Nobody decided in time, or its caller withdrew it.
    Expired,
    /// It is too long ago to say, or was before a restore.
    Forgotten,
}

impl Envelope {
    /// The page after the cursor `after`, oldest first, with long arguments cut.
    pub(crate) async fn approvals(&self, after: Option<&str>) -> Result<Approvals, Error> {
        let read_cursor = |text: &str| {
            let cursor =
                text.split_once('-').and_then(|(since, call)| since.parse().ok().zip(call.parse().ok()));
            cursor.ok_or_else(|| Error::new(ErrorCode::BadRequest, "`after` is not the `next` of a page"))
        };
        let after = after.map(read_cursor).transpose()?;
        let page = self.store.read_aside(move |tx| waiting_page(tx, after)).await?;
        let row = |(waiting, arguments_cut)| ApprovalRow { arguments_cut, ..self.approval_row(waiting) };
        Ok(Approvals {
            approvals: page.calls.into_iter().map(row).collect(),
            next: page.next.map(|(since, call)| format!("{since}-{call}")),
        })
    }

    /// Every page.
    pub(crate) async fn waiting_calls(&self) -> Result<Vec<ApprovalRow>, Error> {
        let mut all = self.approvals(None).await?;
        while let Some(after) = all.next {
            let page = self.approvals(Some(&after)).await?;
            all.approvals.extend(page.approvals);
            all.next = page.next;
        }
        Ok(all.approvals)
    }

    pub(crate) async fn waiting_in_brief(&self) -> Result<Vec<WaitingBrief>, StoreError> {
        self.store.read_aside(|tx| waiting_in_brief(tx)).await
    }

    /// The call that waits under exactly this handle.
    pub(crate) async fn waiting_call(&self, handle: &str) -> Result<ApprovalRow, Error> {
        match self.look_up(handle).await? {
            Ok(waiting) if waiting.request.handle == handle => Ok(self.approval_row(waiting)),
            Err(NotWaiting::Over { handle: own, tool, verdict }) if own == handle => {
                Err(over(handle, &tool, &verdict))
            }
            // Whoever asks may be a stranger, who must learn nothing of other handles.
            _ => Err(self.not_waiting(handle, NotWaiting::Missing(Vec::new()))),
        }
    }

    pub(crate) async fn outcome(&self, handle: &str) -> Result<CallOutcome, Error> {
        let handle = handle.to_owned();
        Ok(match self.store.read(move |tx| look_up(tx, &handle)).await? {
            Ok(_) => CallOutcome::Waiting,
            Err(NotWaiting::Over { tool, verdict, .. }) => match *verdict {
                Verdict::Approved { vote, .. } | Verdict::Settled { vote, .. } => {
                    CallOutcome::Approved { tool, at: vote.at }
                }
                Verdict::Denied { vote, was_unknown } => {
                    CallOutcome::Denied(approval::denied(&tool, &vote, was_unknown).into())
                }
                Verdict::Expired { .. } | Verdict::Withdrawn { .. } => CallOutcome::Expired,
                Verdict::Restored { .. } => CallOutcome::Forgotten,
            },
            Err(NotWaiting::Several(_) | NotWaiting::Missing(_)) => CallOutcome::Forgotten,
        })
    }

    pub(crate) async fn look_up(&self, prefix: &str) -> Result<Result<WaitingCall, NotWaiting>, StoreError> {
        let prefix = prefix.to_owned();
        self.store.read(move |tx| look_up_whole(tx, &prefix)).await
    }

    pub(crate) fn approval_row(&self, WaitingCall { call, request, arguments }: WaitingCall) -> ApprovalRow {
        let caller = &call.intent.caller;
        ApprovalRow {
            integration: self.settings.name.clone(),
            id: call.id.to_string(),
            attempt: call.attempt,
            tool: call.intent.tool.clone(),
            principal: caller.principal.clone(),
            arguments: Arc::unwrap_or_clone(arguments),
            arguments_cut: false,
            reason: request.explanation(),
            requested_at: request.since,
            expires_at: request.expires.unwrap_or(NEVER),
            call_id: caller.call_id.clone(),
            conversation_id: caller.conversation_id().map(str::to_owned),
            outcome_unknown: request.is_unknown_outcome(),
            is_repeat: matches!(request.cause, Cause::StaleRecord(_)),
            approvers: self.approvers(&call.intent).max(call.intent.approvers()).unwrap_or(1),
            approved_by: request.votes.into_iter().filter_map(|vote| vote.operator).collect(),
            handle: request.handle,
            replica: request.replica,
        }
    }

    pub(crate) fn not_waiting(&self, typed: &str, lookup: NotWaiting) -> Error {
        let typed = text::cut(typed, 64);
        let name = &self.settings.name;
        match lookup {
            NotWaiting::Over { handle, tool, verdict } => over(&handle, &tool, &verdict),
            NotWaiting::Several(handles) => {
                Error::new(ErrorCode::AmbiguousHandle, format!("several handles start with `{typed}`"))
                    .hint(format!("type more of it: {}", handles.join(", ")))
            }
            NotWaiting::Missing(handles) => {
                let error = Error::new(
                    ErrorCode::UnknownHandle,
                    format!("no call has the handle `{typed}` in `{name}`"),
                );
                // What was typed may be a prefix, so it is compared with as much of each handle.
                let start = |handle: &'_ String| handle.chars().take(typed.len().max(4)).collect::<String>();
                let starts: Vec<_> = handles.iter().map(start).collect();
                let near = text::nearest(&typed, starts.iter().map(String::as_str));
                match near.and_then(|near| handles.iter().find(|handle| handle.starts_with(near))) {
                    Some(handle) => error.hint(format!("did you mean `{handle}`?")),
                    None => error.hint("`cameleer tool approvals` lists the calls that wait"),
                }
            }
        }
    }
}

fn over(handle: &str, tool: &str, verdict: &Verdict) -> Error {
    let (code, was) = match verdict {
        Verdict::Expired { .. } => (ErrorCode::Expired, ""),
        _ => (ErrorCode::AlreadyDecided, "was already "),
    };
    Error::new(code, format!("call {handle} of `{tool}` {was}{}", describe(verdict)))
}

/// Says how a request was ended, by whom and when.
pub(super) fn describe(verdict: &Verdict) -> String {
    let time = |at: &Time| at.to_rfc3339_opts(SecondsFormat::Secs, true);
    let (vote, detail) = match verdict {
        Verdict::Expired { at } => return format!("expired at {}, undecided", time(at)),
        Verdict::Withdrawn { at } => return format!("withdrawn by its caller at {}", time(at)),
        Verdict::Restored { at } => {
            return format!("withdrawn by a restore at {}, and waits again under a new handle", time(at));
        }
        Verdict::Approved { vote, then } => (vote, Some(then.as_deref().unwrap_or("it is running"))),
        Verdict::Denied { vote, .. } => (vote, vote.reason.as_deref()),
        Verdict::Settled { vote, is_done } => {
            (vote, Some(if *is_done { "it was done" } else { "it was not done" }))
        }
    };
    let by = format!("{} ({}) at {}", vote.approver, vote.operator.as_deref().unwrap_or("?"), time(&vote.at));
    let detail = detail.map(|it| format!(": {it}")).unwrap_or_default();
    format!("{} by {by}{detail}", verdict.word())
}
