//! A person's decision. It is one transaction with the check of the switches and the claim, so however many operators
//! approve a handle, one of them gets to run it.

use std::sync::Arc;

use super::{Claim, Ledger, Result};
use crate::call::Arguments;
use crate::lifecycle::{ApprovalRequest, Call, Event, Verdict, Vote};
use crate::policy::Subject;
use crate::store::{RequestRow, StoreError, Switch, Tx};

/// A call that waits, with what would run.
#[derive(Debug, Clone)]
pub(crate) struct WaitingCall {
    pub(crate) call: Call,
    pub(crate) request: ApprovalRequest,
    pub(crate) arguments: Arc<Arguments>,
}

/// Why a handle or its prefix stands for no call that waits.
#[derive(Debug)]
pub(crate) enum NotWaiting {
    Over {
        handle: String,
        tool: String,
        verdict: Box<Verdict>,
    },
    /// Some of the handles that start this way.
    Several(Vec<String>),
    /// There is none. These are the handles that wait.
    Missing(Vec<String>),
}

/// What an approval came to.
#[derive(Debug)]
pub(crate) enum Voted {
    NotWaiting(NotWaiting),
    /// The call stays as it is.
    Off(Switch),
    /// Others must agree too. These have.
    Counted(Vec<Vote>),
    Claimed(Box<Claim>),
}

/// A vote for a call.
pub(crate) struct Ballot {
    pub(crate) waiting: WaitingCall,
    /// Nothing, if the call's tool is not published here.
    pub(crate) tool: Option<Arc<Subject>>,
    pub(crate) vote: Vote,
    /// How many people must agree.
    pub(crate) needed: u32,
}

type Found<T> = Result<std::result::Result<T, NotWaiting>>;

/// The call that waits under a handle that starts with `prefix`.
pub(crate) fn look_up(tx: &Tx<'_>, prefix: &str) -> Found<(Call, ApprovalRequest)> {
    // Decided handles count too: a prefix typed again from the shell's history must not reach a newer call.
    let prefix = prefix.to_ascii_lowercase();
    let mut found = if prefix.is_empty() { Vec::new() } else { tx.requests_starting(&prefix, 5)? };
    let handles = |requests: Vec<RequestRow>| requests.into_iter().map(|it| it.handle).collect();
    if found.len() > 1 {
        return Ok(Err(NotWaiting::Several(handles(found))));
    }
    let Some(RequestRow { handle, call, tool, verdict, .. }) = found.pop() else {
        return Ok(Err(NotWaiting::Missing(handles(tx.waiting_requests(None, 1000)?))));
    };
    if let Some(verdict) = verdict {
        return Ok(Err(NotWaiting::Over { handle, tool, verdict: verdict.into() }));
    }
    let (call, request) = waiting_in(tx, call, &handle)?;
    Ok(match request.expires.filter(|expires| *expires <= tx.now) {
        Some(at) => Err(NotWaiting::Over { handle, tool, verdict: Verdict::Expired { at }.into() }),
        None => Ok((call, request)),
    })
}

/// Like [`look_up`], with the call's arguments.
pub(crate) fn look_up_whole(tx: &Tx<'_>, prefix: &str) -> Found<WaitingCall> {
    Ok(match look_up(tx, prefix)? {
        Ok((call, request)) => {
            Ok(WaitingCall { arguments: serde_json::from_str(&tx.arguments(call.id.row)?)?, call, request })
        }
        Err(other) => Err(other),
    })
}

/// The call in `row`, which an open request with this handle names.
pub(super) fn waiting_in(tx: &Tx<'_>, row: i64, handle: &str) -> Result<(Call, ApprovalRequest)> {
    let waiting = tx.call_in(row)?.and_then(|call| call.request().cloned().map(|request| (call, request)));
    waiting.ok_or_else(|| StoreError::Damaged(format!("the call behind {handle} is missing")))
}

impl Ledger {
    pub(crate) fn approve(&self, tx: &mut Tx<'_>, ballot: &Ballot, token: u64) -> Result<Voted> {
        let handle = &ballot.waiting.request.handle;
        let (call, request) = match look_up(tx, handle)? {
            Ok(waiting) => waiting,
            Err(other) => return Ok(Voted::NotWaiting(other)),
        };
        // Undoing is what one does after switching a tool off, so the switch does not hold undo steps.
        let tool = ballot.tool.as_ref().filter(|_| call.undo.is_none());
        if let Some(switch) =
            tool.and_then(|tool| self.switchboard.holding_in(tx, tool, &call.intent.caller.principal))
        {
            return Ok(Voted::Off(switch));
        }
        let vote = Vote { at: tx.now, ..ballot.vote.clone() };
        let approved = Event::Approved { handle, vote, needed: ballot.needed, token };
        let Some(call) = self.apply(tx, &call, approved)? else { return Ok(Voted::Counted(request.votes)) };
        if let Some(request) = call.request() {
            return Ok(Voted::Counted(request.votes.clone()));
        }
        tx.next_row();
        self.note_begun(tx, &call)?;
        Ok(Voted::Claimed(Claim { call, arguments: Arc::clone(&ballot.waiting.arguments) }.into()))
    }

    /// Rejects a waiting call, or settles an unknown outcome. It returns the call as it waited.
    pub(crate) fn deny(&self, tx: &mut Tx<'_>, prefix: &str, vote: &Vote) -> Found<(Call, ApprovalRequest)> {
        let found = look_up(tx, prefix)?;
        if let Ok((call, request)) = &found {
            let vote = Vote { at: tx.now, ..vote.clone() };
            self.apply(tx, call, Event::Denied { handle: &request.handle, vote })?;
        }
        Ok(found)
    }
}
