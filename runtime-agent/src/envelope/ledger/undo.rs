//! Undo steps. One is registered as its call begins to run, and is claimed like any call, so none runs twice.

use std::sync::Arc;

use super::{Claim, Ledger, Result, next};
use crate::lifecycle::{ApprovalNeed, Call, CallId, Event, Intent, Repeats, State, Terms, Undo, UndoChange};
use crate::store::Tx;

/// What came of asking for an undo step.
#[derive(Debug)]
pub(crate) enum UndoClaim {
    Claimed(Box<Claim>),
    /// The call, or another attempt to undo it, still runs.
    Running,
    /// The call, or an attempt to undo it, waits for a person under this handle.
    Waiting(String),
    /// There is nothing left to undo.
    Gone,
}

/// The undo steps of a conversation, newest first.
pub(crate) fn undo_steps(tx: &Tx<'_>, conversation: &str) -> Result<Vec<Call>> {
    let mut steps = tx.undo_steps(conversation)?;
    // An approved call keeps the row from when it was made, so rows do not say which call ran last.
    steps.sort_by_key(|step| std::cmp::Reverse(step.undo.as_ref().map(|undo| (undo.since, undo.of))));
    Ok(steps)
}

impl Ledger {
    pub(crate) fn claim_undo(
        &self,
        tx: &mut Tx<'_>,
        id: &CallId,
        operator: &str,
        token: u64,
    ) -> Result<UndoClaim> {
        let Some(step) = tx.call(id)? else { return Ok(UndoClaim::Gone) };
        let mut intent = Intent::clone(&step.intent);
        intent.caller.operator = Some(operator.to_owned());
        intent.citation = None;
        intent.terms = Terms {
            repeats: Repeats::UntilAnswered,
            writes: true,
            audit: true,
            elsewhere: None,
            ..intent.terms
        };
        let made = Event::Made { intent: intent.into(), need: ApprovalNeed::None, token };
        if let Some(call) = self.apply(tx, &step, made)? {
            if let Some(request) = call.request() {
                return Ok(UndoClaim::Waiting(request.handle.clone()));
            }
            let arguments = serde_json::from_str(&tx.arguments(id.row)?)?;
            return Ok(UndoClaim::Claimed(Claim { call, arguments }.into()));
        }
        let in_the_way = match (&step.state, &step.undo) {
            (State::Registered { .. }, Some(undo)) => tx.call_in(undo.of)?,
            _ => Some(step),
        };
        let handle = in_the_way.as_ref().and_then(Call::request).map(|request| request.handle.clone());
        Ok(handle.map_or(UndoClaim::Running, UndoClaim::Waiting))
    }

    /// Drops the undo steps of a conversation, and says how many there were.
    pub(crate) fn complete(&self, tx: &mut Tx<'_>, conversation: &str) -> Result<usize> {
        let mut dropped = 0;
        for step in tx.undo_steps(conversation)? {
            dropped += self.apply(tx, &step, Event::Completed)?.iter().count();
        }
        Ok(dropped)
    }

    pub(super) fn change_undo_step(&self, tx: &mut Tx<'_>, call: &Call, change: UndoChange) -> Result<()> {
        let of = call.id.row;
        let until = tx.now + self.limits.undo_window;
        if let Some(step) = tx.undo_step_of(of)? {
            return self.apply(tx, &step, Event::OriginalChanged { change, until }).map(drop);
        }
        if !matches!(change, UndoChange::Hold) {
            return Ok(());
        }
        let row = tx.next_row();
        let undo = Some(Undo::new(of, String::new(), tx.now, until));
        let step = Call { undo, ..Call::new(tx.call_id(row), Arc::clone(&call.intent)) };
        let registered =
            next(tx, &step, Event::OriginalChanged { change, until }).expect("a new step can be held");
        let arguments = tx.arguments(of)?;
        self.save(tx, &step, registered, Some(&arguments)).map(drop)
    }
}
