//! Tasks. One is opened on a call that waits or runs, and the transition that ends that call gives it its outcome.

use std::sync::Arc;

use super::{Ledger, Result, next};
use crate::call::Arguments;
use crate::lifecycle::{
    ApprovalNeed, ApprovalRequest, Call, CallId, Ended, Event, Intent, Recorded, State, TaskOutcome,
};
use crate::store::{StoreError, TaskRow, Tx};

/// 130 bits. Where callers share a principal, the id alone keeps a task from the others.
const ID_LENGTH: usize = 26;

/// Where a task stands.
pub(crate) enum Standing {
    /// Its call, or the one inside it that it has paused for.
    Waiting(Call, Box<ApprovalRequest>),
    Running(CallId),
    /// It goes on when it is made again.
    Paused(Call, Arguments),
    /// It has paused for a call inside it that is gone.
    Stranded(Call),
    /// With its call, if that has this outcome too.
    Over(TaskOutcome, Option<Call>),
}

/// The task `id`, if it is `principal`'s.
pub(crate) fn standing(tx: &Tx<'_>, id: &str, principal: &str) -> Result<Option<(TaskRow, Standing)>> {
    let Some((task, outcome)) = tx.task(id)?.filter(|(task, _)| task.principal == principal) else {
        return Ok(None);
    };
    let call = tx.call_in(task.call)?;
    if let Some((outcome, end)) = outcome.zip(task.end) {
        let call =
            call.filter(|call| call.attempt == end.attempt && matches!(outcome, TaskOutcome::Recorded(_)));
        return Ok(Some((task, Standing::Over(outcome, call))));
    }
    let call =
        call.ok_or_else(|| StoreError::Damaged(format!("the call behind the task {id} is missing")))?;
    let standing = match innermost(tx, &call)? {
        None => Standing::Stranded(call),
        Some(inner) => match &inner.state {
            State::Waiting(request) => Standing::Waiting(inner.clone(), request.clone()),
            State::Running { .. } => Standing::Running(inner.id),
            _ => Standing::Paused(call, serde_json::from_str(&tx.arguments(task.call)?)?),
        },
    };
    Ok(Some((task, standing)))
}

/// `call`, or the call inside it that it has paused for. Nothing, if that is gone.
fn innermost(tx: &Tx<'_>, call: &Call) -> Result<Option<Call>> {
    let mut call = call.clone();
    while let State::Paused { inner: Some(inner), .. } = &call.state {
        match tx.call(inner)? {
            // It is the repeat of a call further out, and may lead back here.
            Some(inner) if inner.intent.depth <= call.intent.depth => return Ok(Some(inner)),
            Some(inner) => call = inner,
            None => return Ok(None),
        }
    }
    Ok(Some(call))
}

impl Ledger {
    /// The id of that conversation's task on `call`. Nothing, if that neither waits nor runs, or the store is at its limit.
    pub(crate) fn open_task(
        &self,
        tx: &mut Tx<'_>,
        call: &CallId,
        conversation: Option<&str>,
    ) -> Result<Option<String>> {
        let Some(call) = tx.call(call)?.filter(Call::is_open) else { return Ok(None) };
        let mut open = tx.open_tasks_of(call.id.row)?.into_iter();
        if let Some(own) = open.find(|task| task.conversation.as_deref() == conversation) {
            return Ok(Some(own.id));
        }
        // It takes the room of one more call.
        let another = Call::new(call.id.clone(), Arc::clone(&call.intent));
        if self.limit_met(tx, &another, &another)?.is_some() {
            return Ok(None);
        }
        let task = TaskRow {
            id: tx.random_id(ID_LENGTH),
            call: call.id.row,
            tool: call.intent.tool.clone(),
            principal: call.intent.caller.principal.clone(),
            conversation: conversation.map(String::from),
            since: tx.now,
            end: None,
        };
        tx.insert_task(&task).map(|()| Some(task.id))
    }

    /// Stores a read that runs without a claim, so that it can have a task. Nothing, if the store is at its limit.
    pub(crate) fn store_read(
        &self,
        tx: &mut Tx<'_>,
        intent: &Arc<Intent>,
        arguments: &str,
        token: u64,
    ) -> Result<Option<Call>> {
        let row = tx.next_row();
        let before = Call::new(tx.call_id(row), Arc::clone(intent));
        let made = Event::Made { intent: Arc::clone(intent), need: ApprovalNeed::None, token };
        let transition = next(tx, &before, made).expect("a new call can be made");
        if self.limit_met(tx, &before, &transition.call)?.is_some() {
            return Ok(None);
        }
        self.save(tx, &before, transition, Some(arguments)).map(Some)
    }

    /// Cancels `principal`'s task `id`, and withdraws the request that it waits for. It returns the call as it was, if the task
    /// had no outcome.
    pub(crate) fn cancel_task(&self, tx: &mut Tx<'_>, id: &str, principal: &str) -> Result<Option<Call>> {
        let task = tx.task(id)?.filter(|(task, outcome)| task.principal == principal && outcome.is_none());
        let Some(call) = task.map(|(task, _)| tx.call_in(task.call)).transpose()?.flatten() else {
            return Ok(None);
        };
        if let Some(inner) = innermost(tx, &call)?.filter(|inner| inner.id != call.id) {
            // Whatever has had its effect, or may have, keeps the task going.
            let keeps_going = match &inner.state {
                State::Ended(Ended { recorded: Recorded::Result(_), .. }) => inner.intent.terms.writes,
                _ => inner.is_open() && self.apply(tx, &inner, Event::Cancelled)?.is_none(),
            };
            if keeps_going {
                return Ok(Some(call));
            }
        }
        self.apply(tx, &call, Event::Cancelled).map(|_| Some(call))
    }

    /// Ends the tasks of a call that is still paused as it was `seen`.
    pub(crate) fn give_up_tasks(&self, tx: &mut Tx<'_>, seen: &Call, outcome: TaskOutcome) -> Result<()> {
        self.apply_at(tx, seen, Event::NotResumed { attempt: seen.attempt, outcome }).map(drop)
    }
}
