//! The decisions that run nothing: to deny a call, and to say whether an unknown outcome had its effect.

use std::sync::Arc;

use cameleer_control_proto::audit::Decision;
use cameleer_control_proto::command::{Decide, DecideAll};
use cameleer_control_proto::reply::{ApprovalRow, Denials, Settled};
use cameleer_control_proto::{Error, ErrorCode, text};

use super::{Envelope, approval};
use crate::call::ToolResult;
use crate::lifecycle::Ending;
use crate::operator::{Operator, narrowing};
use crate::pattern;

impl Envelope {
    pub(crate) async fn deny(&self, decide: Decide, operator: &Operator) -> Result<ToolResult, Error> {
        let vote = self.vote(&decide, operator).await?;
        let ledger = Arc::clone(&self.ledger);
        let prefix = decide.handle.clone();
        let cast = vote.clone();
        let denied = self.store.sync(move |tx| ledger.deny(tx, &prefix, &cast)).await?;
        let (call, request) = denied.map_err(|other| self.not_waiting(&decide.handle, other))?;
        let tool = &call.intent.tool;
        self.stats.count(tool, &call.entry(Decision::Rejected));
        tracing::info!(tool, handle = request.handle, "denied by {}", text::visible(&vote.approver));
        Ok(approval::denied(tool, &vote, request.is_unknown_outcome()))
    }

    /// It returns what the call's caller will be told.
    pub(crate) async fn settle(
        &self,
        decide: Decide,
        is_done: bool,
        operator: &Operator,
    ) -> Result<ToolResult, Error> {
        let vote = self.vote(&decide, operator).await?;
        let ledger = Arc::clone(&self.ledger);
        let prefix = decide.handle.clone();
        let cast = vote.clone();
        let settled = self.store.sync(move |tx| ledger.settle(tx, &prefix, &cast, is_done)).await?;
        let (call, request) = settled.map_err(|other| self.not_waiting(&decide.handle, other))?;
        let tool = &call.intent.tool;
        if !request.is_unknown_outcome() {
            let message =
                format!("call {} of `{tool}` waits to run, so it has no outcome to settle", request.handle);
            return Err(Error::new(ErrorCode::BadRequest, message).hint("approve it, or deny it"));
        }
        tracing::info!(
            tool,
            handle = request.handle,
            is_done,
            "settled by {}",
            text::visible(&vote.approver)
        );
        Ok(Arc::unwrap_or_clone(Ending::settled(tool, &vote, is_done).result))
    }

    /// Denies the waiting calls that match. One whose outcome is unknown needs a look of its own, and is left.
    pub(crate) async fn deny_all(&self, asked: DecideAll, operator: &Operator) -> Result<Denials, Error> {
        let (outcome_unknown, calls) =
            self.matching(&asked).await?.into_iter().partition(|it| it.outcome_unknown);
        let denied = decide_each(calls, &asked, |decide| self.deny(decide, operator)).await?;
        Ok(Denials { denied, outcome_unknown })
    }

    pub(crate) async fn settle_all(
        &self,
        asked: DecideAll,
        is_done: bool,
        operator: &Operator,
    ) -> Result<Settled, Error> {
        let mut calls = self.matching(&asked).await?;
        calls.retain(|call| call.outcome_unknown);
        let settled = decide_each(calls, &asked, |decide| self.settle(decide, is_done, operator)).await?;
        Ok(Settled { settled })
    }

    async fn matching(&self, asked: &DecideAll) -> Result<Vec<ApprovalRow>, Error> {
        let tool = narrowing("tool", asked.tool.as_deref())?;
        let principal = narrowing("principal", asked.principal.as_deref())?;
        let mut calls = self.waiting_calls().await?;
        calls.retain(|call| {
            tool.iter().all(|tool| pattern::matches(tool, &call.tool))
                && principal.iter().all(|it| *it == call.principal)
        });
        if calls.is_empty() {
            tool.iter().try_for_each(|tool| self.catalog.check_pattern(tool))?;
        }
        Ok(calls)
    }
}

/// It returns the calls that nobody else has decided first.
async fn decide_each<F: Future<Output = Result<ToolResult, Error>>>(
    calls: Vec<ApprovalRow>,
    asked: &DecideAll,
    decide: impl Fn(Decide) -> F,
) -> Result<Vec<ApprovalRow>, Error> {
    let mut answers = Vec::new();
    // A transaction that removes many large arguments takes too long, so those go alone.
    for some in calls.chunks(256).flat_map(|some| some.split_inclusive(|call| call.arguments_cut)) {
        let decisions = some.iter().map(|call| Decide {
            handle: call.handle.clone(),
            by: asked.by.clone(),
            reason: asked.reason.clone(),
        });
        let begun: Vec<_> = decisions.map(&decide).collect();
        answers.extend(futures_util::future::join_all(begun).await);
    }
    let mut decided = Vec::new();
    for (call, answer) in calls.into_iter().zip(answers) {
        match answer {
            Ok(_) => decided.push(call),
            Err(error) if matches!(error.code, ErrorCode::AlreadyDecided | ErrorCode::Expired) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(decided)
}
