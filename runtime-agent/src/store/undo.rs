//! Undo steps. One is registered with its call's intent, and is claimed like a call, so none runs twice.

use std::sync::Arc;

use cameleer_control_proto::audit::Outcome;

use super::claims::Ending;
use super::database::Tx;
use super::model::{Claim, Intent, Keys, State, UndoStep};
use super::writer::Need;
use super::{Result, Store};
use crate::call::{Caller, ToolResult};

/// What came of trying to claim an undo step.
#[derive(Debug)]
pub(crate) enum UndoClaim {
    Claimed(Claim),
    /// The call, or another attempt to undo it, still runs.
    Running,
    /// The call, or an attempt to undo it, waits for a person under this handle.
    Parked(String),
    /// There is nothing left to undo.
    Gone,
}

impl Store {
    /// The undo steps of a conversation, newest first.
    pub(crate) async fn undo_steps(&self, conversation: String) -> Result<Vec<(i64, Arc<Intent>)>> {
        let mut steps = self.writer.run(Need::Read, move |tx| tx.undo_steps(&conversation)).await?;
        // An approved call keeps the id from when it was parked, so ids do not say which call ran last.
        steps.sort_by_key(|step| std::cmp::Reverse((step.since, step.id)));
        Ok(steps.into_iter().map(|step| (step.id, step.intent)).collect())
    }

    pub(crate) async fn claim_undo(&self, id: i64, operator: String) -> Result<UndoClaim> {
        let claim = move |tx: &mut Tx<'_>| {
            let Some(step) = tx.undo_step(id)? else { return Ok(UndoClaim::Gone) };
            match step.held_by.map(|holder| tx.state(holder)).transpose()?.flatten() {
                Some(State::Running { .. }) => return Ok(UndoClaim::Running),
                Some(State::Parked { handle }) => return Ok(UndoClaim::Parked(handle)),
                _ => {}
            }
            let mut intent = Intent::clone(&step.intent);
            intent.caller = Caller { operator: Some(operator.clone()), ..intent.caller };
            (intent.key, intent.reconnect_key, intent.undoes) =
                (format!("undo-{}-{id}", intent.key), None, Some(id));
            (intent.terms.keys, intent.terms.writes, intent.terms.audit) = (Keys::WhileParked, true, true);
            let call = tx.insert_call(&intent, &tx.running(None))?;
            tx.save_undo_step(&UndoStep { held_by: Some(call), ..step.clone() })?;
            Ok(UndoClaim::Claimed(tx.claim(call, &Arc::new(intent), None, Some(step.body))))
        };
        self.writer.run(Need::Sync, claim).await
    }

    /// Drops the undo steps of a conversation, and says how many there were.
    pub(crate) async fn complete(&self, conversation: String) -> Result<usize> {
        let complete = move |tx: &mut Tx<'_>| {
            let steps = tx.undo_steps(&conversation)?;
            steps.iter().try_for_each(|step| tx.remove_undo_step(step.id)).map(|()| steps.len())
        };
        self.writer.run(Need::Sync, complete).await
    }
}

impl Tx<'_> {
    /// Registers the undo step of the call `id`, which is about to run.
    pub(super) fn register_undo(&mut self, id: i64, intent: &Arc<Intent>) -> Result<()> {
        if intent.terms.compensation.is_none()
            || intent.undoes.is_some()
            || intent.caller.conversation_id().is_none()
        {
            return Ok(());
        }
        let (since, until) = (self.now, self.now + self.limits.undo_window);
        self.save_undo_step(&UndoStep {
            id,
            intent: Arc::clone(intent),
            body: String::new(),
            held_by: Some(id),
            since,
            until,
        })
    }

    /// Follows the ending of a call, or of an attempt to undo one.
    pub(super) fn settle_undo(&mut self, claim: &Claim, ending: &Ending) -> Result<()> {
        let Some(step) = self.step_of(claim.id, &claim.intent)? else { return Ok(()) };
        let ran_before = claim.approved.as_ref().is_some_and(|approved| approved.again);
        match (claim.intent.undoes, ending.outcome) {
            (Some(_), Outcome::Completed) => self.mark_undone(&step),
            (None, Outcome::Completed) => {
                let body = ending.unredacted.as_ref().unwrap_or(&ending.result.text).clone();
                self.save_undo_step(&UndoStep { body, held_by: None, ..step })
            }
            // Reversing a refund that was never paid would be a wrong effect of its own.
            (None, Outcome::Error) if !ending.had_effect && !ran_before => self.remove_undo_step(step.id),
            _ => self.save_undo_step(&UndoStep { held_by: None, ..step }),
        }
    }

    /// Follows the denial or expiry of a parked call. If it had run, it can now be undone; if it was itself
    /// an undo step, that may have run and is never tried again.
    pub(super) fn abandon_undo(&mut self, id: i64, intent: &Intent) -> Result<()> {
        match (self.step_of(id, intent)?, intent.undoes) {
            (Some(step), Some(_)) => self.remove_undo_step(step.id),
            (Some(step), None) => self.save_undo_step(&UndoStep { held_by: None, ..step }),
            (None, _) => Ok(()),
        }
    }

    fn step_of(&self, id: i64, intent: &Intent) -> Result<Option<UndoStep>> {
        if intent.terms.compensation.is_some() {
            self.undo_step(intent.undoes.unwrap_or(id))
        } else {
            Ok(None)
        }
    }

    fn mark_undone(&mut self, step: &UndoStep) -> Result<()> {
        let result = ToolResult::error(format!(
            "This call of {} was made before and has since been undone. It was not run again.",
            step.intent.tool
        ));
        let (once, until) = match self.state(step.id)? {
            Some(State::Ended { once, until, .. }) => (once, until),
            Some(State::Denied { until, .. }) => (false, until),
            _ => return self.remove_undo_step(step.id),
        };
        let ended = State::Ended { result, once, owner: self.owner.to_owned(), at: self.now, until };
        self.set_state(step.id, &step.intent, &ended)?;
        self.remove_undo_step(step.id)
    }
}
