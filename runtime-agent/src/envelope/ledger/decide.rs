//! A person's decision. It is one transaction with the check of the switches and the claim, so however many operators
//! approve a handle, one of them gets to run it.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::{Error, ErrorCode};

use super::{Claim, Ledger, Result, take_spends};
use crate::call::Arguments;
use crate::lifecycle::{ApprovalRequest, Call, Cause, Citation, Event, Intent, Quorum, Verdict, Vote};
use crate::policy::grant::{self, Offer};
use crate::policy::{Assessment, Course, Denial, Grant, Ground, Objection, Ruling, Subject};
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
    /// The policy or the grants have changed since it was assessed.
    Outdated,
    /// The policy in force denies it. In this and the next two cases, it stays as it is.
    Denied(Box<Denial>, Option<Box<Citation>>),
    /// The operator is not among those who must agree, for this reason.
    DoesNotCount(String),
    /// The grant that was to go with it cannot be given.
    NoGrant(Error),
    /// It waits again, under another handle.
    Reopened(Box<Call>),
    /// Others must agree too.
    Counted {
        votes: Vec<Vote>,
        lacking: Quorum,
    },
    /// Without a claim, it is left to its caller to run.
    Approved(Option<Box<Claim>>, Option<Box<Grant>>),
}

/// A vote for a call.
pub(crate) struct Ballot {
    pub(crate) waiting: WaitingCall,
    /// Nothing, if the call's tool is not published here.
    pub(crate) tool: Option<Arc<Subject>>,
    pub(crate) assessment: Assessment,
    pub(crate) vote: Vote,
    /// How many verified operators the tool's own options want.
    pub(crate) approvers: Option<u32>,
    /// Why this voter would not be one.
    pub(crate) unverified: Option<&'static str>,
    /// For how long such calls are to run unasked.
    pub(crate) grant_for: Option<Duration>,
}

impl Ballot {
    fn why_it_does_not_count(&self, quorum: &Quorum) -> Option<String> {
        match self.unverified.filter(|_| !quorum.is_empty()) {
            Some(why) => Some(why.into()),
            None if quorum.admits(&self.vote) => None,
            None => Some(format!("is not in the group {}", quorum.groups().collect::<Vec<_>>().join(" or "))),
        }
    }

    /// The grant that goes with it: for this tool and this caller, against what its approver was shown. That is never a
    /// budget, which only an administrator may lift.
    fn offer(
        &self,
        tx: &Tx<'_>,
        request: &ApprovalRequest,
        objection: Option<&Objection>,
    ) -> Result<std::result::Result<Option<Offer>, Error>> {
        let Some(lasts) = self.grant_for else { return Ok(Ok(None)) };
        let is_guards = matches!(request.cause, Cause::Guard(_)) && self.approvers.is_none();
        let intent = &self.waiting.call.intent;
        let was_shown = |ground: &Ground| match ground {
            Ground::Rule { name, .. } => intent.citation.iter().any(|it| it.asking_rules.contains(name)),
            Ground::Hint | Ground::ToolRule(_) => true,
        };
        let grounds = objection.and_then(|it| it.grounds.clone()).filter(|_| is_guards);
        let against: Vec<_> = grounds.into_iter().flatten().filter(was_shown).collect();
        if against.is_empty() {
            let message = format!(
                "no grant can waive why this call waits, so nothing was approved: {}",
                request.reason()
            );
            return Ok(Err(Error::new(ErrorCode::BadRequest, message).hint("approve it without --for")));
        }
        let offer = Offer {
            tool: intent.tool.clone(),
            principal: Some(intent.caller.principal.clone()),
            when: None,
            max: None,
            against,
            operator: self.vote.operator.clone().unwrap_or_default(),
            lasts,
        };
        Ok(grant::check_room(tx)?.map(|()| Some(offer)))
    }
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
        if ballot.assessment.is_outdated(tx)? {
            return Ok(Voted::Outdated);
        }

        let Ruling { course, citation, spends } = ballot.assessment.ruling_without_grants(tx)?;
        let objection = match course {
            Course::Deny(denial) => return Ok(Voted::Denied(denial, citation)),
            Course::Ask(objection) => Some(objection),
            Course::Run => None,
        };
        let quorum = objection.as_ref().map(|it| it.quorum.clone()).unwrap_or_default().and(ballot.approvers);
        if let Some(why) = ballot.why_it_does_not_count(&quorum) {
            return Ok(Voted::DoesNotCount(why));
        }
        let offer = match ballot.offer(tx, &request, objection.as_deref())? {
            Ok(offer) => offer,
            Err(error) => return Ok(Voted::NoGrant(error)),
        };

        let vote = Vote { at: tx.now, ..ballot.vote.clone() };
        let intent = Intent::citing(&call.intent, citation);
        if let Some(objection) = objection.filter(|_| intent.passes_more_budgets_than(&call.intent)) {
            let (cause, detail) = match request.cause {
                Cause::Guard(_) => (Cause::Guard(objection.reason), objection.detail),
                other => (other, Some(objection.in_addition())),
            };
            let reopened = self.apply(tx, &call, Event::Reopened { handle, vote, intent, cause, detail })?;
            return Ok(Voted::Reopened(reopened.expect("a call that waits can be reopened").into()));
        }
        let approved = Event::Approved { handle, vote, intent, quorum: &quorum, token };
        let call = self.apply(tx, &call, approved)?.unwrap_or(call);
        if let Some(request) = call.request() {
            return Ok(Voted::Counted {
                lacking: quorum.lacking(&request.votes),
                votes: request.votes.clone(),
            });
        }
        let grant = offer.map(|offer| grant::give(tx, offer)).transpose()?.map(Box::new);
        if !call.is_open() {
            return Ok(Voted::Approved(None, grant));
        }
        tx.next_row();
        self.note_begun(tx, &call);
        take_spends(tx, &call, &spends)?;
        let claim = Claim { call, arguments: Arc::clone(&ballot.waiting.arguments) };
        Ok(Voted::Approved(Some(claim.into()), grant))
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

    /// Like [`deny`](Self::deny). A call whose outcome is not unknown stays as it is.
    pub(crate) fn settle(
        &self,
        tx: &mut Tx<'_>,
        prefix: &str,
        vote: &Vote,
        is_done: bool,
    ) -> Found<(Call, ApprovalRequest)> {
        let found = look_up(tx, prefix)?;
        if let Ok((call, request)) = &found {
            let vote = Vote { at: tx.now, ..vote.clone() };
            self.apply(tx, call, Event::Settled { handle: &request.handle, vote, is_done })?;
        }
        Ok(found)
    }
}
