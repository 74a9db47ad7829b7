//! What follows a claim: its ending, and the news that a caller has that.

use super::{Ledger, Result};
use crate::lifecycle::{Audience, CALLER, Call, CallId, Ending, Event, State};
use crate::receipt::SessionChange;
use crate::store::Tx;

impl Ledger {
    /// Ends the attempt that `running` is at, and returns what has become of the call. Nothing, if that attempt is over.
    pub(crate) fn finish(&self, tx: &mut Tx<'_>, running: &Call, ending: &Ending) -> Result<Option<Call>> {
        self.apply_at(tx, running, Event::Ended { attempt: running.attempt, ending })
    }

    /// Like [`finish`](Self::finish), for an ending that comes from the caller, who therefore has it. If that is late, others
    /// may have been told to ask again for the outcome, and it is kept for them.
    pub(crate) fn report(&self, tx: &mut Tx<'_>, running: &Call, ending: &Ending) -> Result<Option<Call>> {
        let Some(call) = tx.call_at(&running.id, running.attempt, &running.intent)? else { return Ok(None) };
        let is_late = !matches!(call.state, State::Running { .. });
        let ended = self.apply(tx, &call, Event::Ended { attempt: call.attempt, ending })?;
        if let Some(call @ Call { state: State::Ended(_), .. }) = ended.as_ref().filter(|_| !is_late) {
            let to = Audience::of(&call.intent.caller);
            self.apply(tx, call, Event::Answered { attempt: call.attempt, to, is_lone_session: false })?;
        }
        Ok(ended)
    }

    /// Extends the lease of a caller. Nothing, if that has lapsed.
    pub(crate) fn renew(&self, tx: &mut Tx<'_>, id: &CallId, attempt: u32) -> Result<Option<Call>> {
        match tx.call(id)?.map(|call| self.bring_up_to_date(tx, call)).transpose()?.flatten() {
            Some(call) => self.apply(tx, &call, Event::Renewed { attempt }),
            None => Ok(None),
        }
    }

    /// Ends the attempt under the lease `token`, if the commit that seemed to fail has begun one after all.
    pub(crate) fn withdraw(&self, tx: &mut Tx<'_>, token: u64) -> Result<()> {
        let has_token = |call: &Call| matches!(&call.state, State::Running { lease, .. } if lease.token == token && lease.holder == tx.holder);
        let mut running = tx.calls_held_by(&tx.holder)?.into_iter().chain(tx.calls_held_by(CALLER)?);
        match running.find(has_token) {
            Some(call) => self.apply(tx, &call, Event::Withdrawn { attempt: call.attempt }).map(drop),
            None => Ok(()),
        }
    }

    /// Notes that what `ended` has recorded has reached `to`.
    pub(crate) fn answered(
        &self,
        tx: &mut Tx<'_>,
        ended: &Call,
        to: Audience,
        is_lone_session: bool,
    ) -> Result<()> {
        self.apply_at(tx, ended, Event::Answered { attempt: ended.attempt, to, is_lone_session }).map(drop)
    }

    /// Notes what has become of a session whose one call was `ended`.
    pub(crate) fn session_changed(&self, tx: &mut Tx<'_>, ended: &Call, change: SessionChange) -> Result<()> {
        let event = match change {
            SessionChange::WentOn => Event::SessionWentOn,
            SessionChange::Ended => Event::SessionEnded,
        };
        self.apply_at(tx, ended, event).map(drop)
    }

    /// Lets `event` happen to the call that was `seen`, as it stands now.
    pub(super) fn apply_at(&self, tx: &mut Tx<'_>, seen: &Call, event: Event<'_>) -> Result<Option<Call>> {
        match tx.call_at(&seen.id, seen.attempt, &seen.intent)? {
            Some(call) => self.apply(tx, &call, event),
            None => Ok(None),
        }
    }
}
