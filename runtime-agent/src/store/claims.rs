//! Claims: a call stores its intent before it runs, and its ending before anyone hears of it.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry, Outcome};

use super::connection::News;
use super::database::Tx;
use super::model::{Approval, Approved, Claim, Intent, Keys, State, StoredCall, Verdict, Vote};
use super::writer::Need;
use super::{Result, Store, StoreError};
use crate::call::ToolResult;
use crate::limits::JsonSize;
use crate::policy::{Subject, Switch};

/// What to do with a call if it is not a repeat.
#[derive(Debug, Clone)]
pub(crate) enum Wish {
    /// Make it wait for a person, for this reason.
    Park(String),
    /// Run it, on the word of this approver if one is named.
    Run(Option<String>),
}

/// What became of a call that came to the store.
#[derive(Debug)]
pub(crate) enum Admitted {
    Off(Switch),
    Repeat(Earlier),
    Full(Full),
    /// It waits, and that is recorded.
    Parked(Approval),
    Claimed(Claim),
}

/// The call that another one repeats.
#[derive(Debug)]
pub(crate) enum Earlier {
    /// It has the same key, but other arguments.
    Conflict,
    Running,
    /// The stored call with this id may run its next round.
    Paused(i64, Approved),
    Parked(Approval),
    Ended(ToolResult),
    Denied {
        handle: String,
        vote: Vote,
        was_unknown: bool,
    },
}

/// A limit that a call met.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Full {
    pub(crate) limit: u64,
    pub(crate) of: &'static str,
    pub(crate) property: &'static str,
}

/// How an attempt ended.
#[derive(Debug, Clone)]
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    pub(crate) result: ToolResult,
    /// It had an effect, so a repeat must get this result even if that is a refusal.
    pub(crate) had_effect: bool,
    /// It came after its caller was told of a timeout.
    pub(crate) is_late: bool,
    pub(crate) result_digest: Option<String>,
    /// The result before redaction, if that differs and an undo step will need it.
    pub(crate) unredacted: Option<String>,
    pub(crate) duration: Option<Duration>,
    /// For the audit record, so it holds no data.
    pub(crate) note: Option<String>,
    /// For the person who must decide an unknown outcome.
    pub(crate) cause: String,
}

impl Ending {
    pub(crate) fn new(outcome: Outcome, result: ToolResult) -> Self {
        let (result_digest, unredacted, duration, note, cause) = Default::default();
        Self {
            outcome,
            result,
            had_effect: outcome == Outcome::Completed,
            is_late: false,
            result_digest,
            unredacted,
            duration,
            note,
            cause,
        }
    }

    /// An ending after which nobody knows whether the call had its effect, because of `why`.
    pub(crate) fn unknown(tool: &str, why: &str) -> Self {
        let result = ToolResult::error(format!("The outcome of this call of {tool} is unknown: {why}."));
        Self { note: Some(why.into()), cause: why.into(), ..Self::new(Outcome::Unknown, result) }
    }

    /// The record of this ending.
    pub(crate) fn entry(&self, base: Entry) -> Entry {
        Entry {
            // A round that ends with a question is no ending.
            outcome: (!self.result.needs_input).then_some(self.outcome),
            result_digest: self.result_digest.clone(),
            duration_ms: self.duration.map(|duration| duration.as_millis() as u64),
            note: self.note.clone(),
            ..base
        }
    }
}

/// What the store made of an ending.
#[derive(Debug)]
pub(crate) enum Finished {
    Recorded,
    /// The outcome is unknown, and now waits for a person.
    Parked(Box<Approval>),
    /// This process no longer owns the claim.
    Lost,
}

impl Claim {
    pub(crate) fn decision(&self) -> Decision {
        match (self.intent.undoes, &self.approved) {
            (Some(_), _) => Decision::Compensate,
            (None, Some(_)) => Decision::Approved,
            (None, None) => Decision::Allowed,
        }
    }

    /// A record about this run. An approved run's carries the decision.
    pub(crate) fn entry(&self) -> Entry {
        let entry = self.intent.entry(self.decision());
        match &self.approved {
            Some(Approved { handle, vote, .. }) => Entry { handle: handle.clone(), ..vote.sign(entry) },
            None => entry,
        }
    }

    /// Whether the run's result goes to its caller, and not to an operator who approved it.
    pub(crate) fn caller_is_there(&self) -> bool {
        self.approved.as_ref().is_none_or(|approved| approved.by_caller)
    }

    /// Whether the run is recorded: it always is if a person had a part in it.
    pub(crate) fn is_audited(&self) -> bool {
        self.intent.terms.audit || self.approved.is_some()
    }
}

impl Store {
    /// The call that `intent` repeats, if there is one.
    pub(crate) async fn find(&self, intent: Arc<Intent>) -> Result<Option<Earlier>> {
        self.writer.run(Need::Commit, move |tx| earlier(tx, &intent)).await
    }

    /// Parks or claims a call, unless its tool is off or it is a repeat. A claim is where a call starts.
    pub(crate) async fn admit(
        &self,
        tool: Arc<Subject>,
        intent: Arc<Intent>,
        wish: Wish,
    ) -> Result<Admitted> {
        let bytes = JsonSize::of_arguments(&intent.arguments).bytes;
        self.writer.run_large(Need::Sync, bytes, move |tx| admit(tx, &tool, &intent, &wish)).await
    }

    /// Ends a claim, if this process still owns it.
    pub(crate) async fn finish(&self, claim: Claim, ending: Arc<Ending>) -> Result<Finished> {
        let bytes = ending.result.text.len();
        let finish = move |tx: &mut Tx<'_>| match tx.state(claim.id)? {
            Some(State::Running { owner, approved, .. })
                if owner == tx.owner && handle_of(&approved) == handle_of(&claim.approved) =>
            {
                end(tx, &claim, &ending)
            }
            _ => Ok(Finished::Lost),
        };
        self.writer.run_large(Need::Sync, bytes, finish).await
    }

    /// Lets repeats find a running call whose caller has stopped waiting, and so cannot know its outcome.
    pub(crate) async fn outlast(&self, claim: &Claim) -> Result<()> {
        let (id, intent) = (claim.id, Arc::clone(&claim.intent));
        self.writer
            .run(Need::Commit, move |tx| {
                [&intent.key].into_iter().chain(&intent.reconnect_key).try_for_each(|key| tx.add_key(key, id))
            })
            .await
    }

    /// Notes that the caller has its answer, so that the same call from another session is a new one.
    pub(crate) fn collected(&self, claim: &Claim) {
        let intent = &claim.intent;
        if let (Some(key), Some(_), id) = (intent.reconnect_key.clone(), &intent.caller.session, claim.id) {
            // If this is lost, one more caller is given the recorded result.
            drop(self.writer.run(Need::Commit, move |tx| tx.remove_key(&key, id)));
        }
    }
}

/// Tells one attempt at a call from the next, since each needs an approval of its own.
fn handle_of(approved: &Option<Approved>) -> Option<&str> {
    approved.as_ref()?.handle.as_deref()
}

fn admit(tx: &mut Tx<'_>, tool: &Subject, intent: &Arc<Intent>, wish: &Wish) -> Result<Admitted> {
    if let Some(switch) = tx.holding(tool, intent) {
        return Ok(Admitted::Off(switch));
    }
    match earlier(tx, intent)? {
        Some(Earlier::Paused(id, approved)) => {
            tx.set_state(id, intent, &tx.running(Some(approved.clone())))?;
            tx.register_undo(id, intent)?;
            return Ok(Admitted::Claimed(tx.claim(id, intent, Some(approved), None)));
        }
        Some(earlier) => return Ok(Admitted::Repeat(earlier)),
        None => {}
    }
    if let Some(full) = limit_met(tx, intent, wish)? {
        return Ok(Admitted::Full(full));
    }
    let approver = match wish {
        Wish::Run(approver) => approver.clone(),
        Wish::Park(reason) => {
            let id = tx.insert_call(intent, &State::Parked { handle: String::new() })?;
            return Ok(Admitted::Parked(tx.park(id, intent, reason.clone(), false)?));
        }
    };
    if intent.terms.writes {
        // The caller has moved on: if it makes one of those calls again, it means it.
        for id in tx.uncollected_calls(&intent.collector())? {
            tx.remove_call(id)?;
        }
    }
    let approved = approver.map(|approver| {
        let vote = Vote { approver, operator: intent.caller.operator.clone(), reason: None, at: tx.now };
        Approved { handle: None, vote, again: false, by_caller: true }
    });
    let id = tx.insert_call(intent, &tx.running(approved.clone()))?;
    if intent.terms.keys == Keys::Always {
        tx.add_first_key(&intent.key, id)?;
        if let (Some(key), Some(_)) = (&intent.reconnect_key, &intent.caller.session) {
            tx.add_first_key(key, id)?;
        }
    }
    tx.register_undo(id, intent)?;
    Ok(Admitted::Claimed(tx.claim(id, intent, approved, None)))
}

fn limit_met(tx: &Tx<'_>, intent: &Intent, wish: &Wish) -> Result<Option<Full>> {
    let (limits, summary) = (tx.limits, &tx.summary);
    let met = |count, limit, of, property| (count >= limit).then_some(Full { limit, of, property });
    let stored = met(
        summary.calls + summary.undo_steps,
        limits.stored_calls,
        "stored calls",
        "camel.ai.max-stored-calls",
    );
    let Wish::Park(_) = wish else { return Ok(stored) };
    let own = tx.count_waiting_for(&intent.caller.principal)?;
    Ok(stored
        .or(met(
            own,
            limits.waiting_per_principal,
            "waiting calls for one principal",
            "camel.ai.max-waiting-calls",
        ))
        .or(met(summary.waiting, limits.waiting, "waiting calls", "camel.ai.max-waiting-calls-total")))
}

fn earlier(tx: &mut Tx<'_>, intent: &Intent) -> Result<Option<Earlier>> {
    let mut found = current(tx, &intent.key)?;
    if let (None, Some(key)) = (&found, &intent.reconnect_key) {
        found = current(tx, key)?;
        if let Some(call) = &found {
            tx.add_key(&intent.key, call.id)?;
        }
    }
    for key in intent.former.iter().flat_map(|former| [&former.key].into_iter().chain(&former.reconnect_key))
    {
        if found.is_none() {
            found = current(tx, key)?.filter(|call| !call.intent.is_exact);
        }
    }
    let Some(StoredCall { id, intent: first, state }) = found else { return Ok(None) };
    let former = intent.former.as_ref().filter(|_| !first.is_exact);
    if first.arguments_digest != *former.map_or(&intent.arguments_digest, |it| &it.arguments_digest) {
        return Ok(Some(Earlier::Conflict));
    }
    Ok(Some(match state {
        State::Running { .. } => Earlier::Running,
        State::Paused { .. } if first.definition != intent.definition => {
            tx.remove_call(id)?;
            // Its other key may find another.
            return earlier(tx, intent);
        }
        State::Paused { approved, .. } => Earlier::Paused(id, approved),
        State::Parked { handle } => Earlier::Parked(tx.known_approval(&handle)?),
        State::Denied { handle, vote, was_unknown, .. } => Earlier::Denied { handle, vote, was_unknown },
        State::Ended { result, once, .. } => {
            if once {
                tx.remove_call(id)?;
            } else if let Some(key) = &intent.reconnect_key {
                tx.remove_key(key, id)?;
            }
            Earlier::Ended(result)
        }
    }))
}

/// The call that `key` finds, unless its time is up and the sweep has yet to come by.
fn current(tx: &mut Tx<'_>, key: &str) -> Result<Option<StoredCall>> {
    let Some(call) = tx.holder(key)?.map(|id| tx.call(id)).transpose()?.flatten() else { return Ok(None) };
    match &call.state {
        State::Ended { until, .. } | State::Denied { until, .. } | State::Paused { until, .. }
            if *until <= tx.now =>
        {
            tx.remove_call(call.id)?
        }
        State::Parked { handle } => match tx.known_approval(handle)? {
            approval if approval.expires_at <= tx.now => tx.expire(approval)?,
            _ => return Ok(Some(call)),
        },
        _ => return Ok(Some(call)),
    }
    Ok(None)
}

/// The one way out of `Running`.
pub(super) fn end(tx: &mut Tx<'_>, claim: &Claim, ending: &Ending) -> Result<Finished> {
    let (id, intent) = (claim.id, &claim.intent);
    let is_unknown = ending.outcome == Outcome::Unknown;
    tx.news = tx.news.max(News::Calls);
    if claim.is_audited() || is_unknown {
        tx.append(&ending.entry(claim.entry()))?;
    }
    let waited_as = handle_of(&claim.approved);
    let (finished, then) = if is_unknown && intent.terms.parks_unknown() {
        let what = if intent.undoes.is_some() { "undo step's " } else { "" };
        let approval =
            tx.park(id, intent, format!("its {what}outcome is unknown: {}", ending.cause), true)?;
        let then = format!("its outcome is unknown, and it waits again as {}", approval.handle);
        (Finished::Parked(Box::new(approval)), then)
    } else if let Some(approved) = claim
        .approved
        .clone()
        .filter(|_| (ending.result.needs_input || ending.result.handle.is_some()) && waited_as.is_some())
    {
        tx.set_state(id, intent, &State::Paused { approved, until: tx.now + intent.terms.approval_timeout })?;
        tx.settle_undo(claim, ending)?;
        (Finished::Recorded, "it waits for an answer, and goes on when its caller repeats it".into())
    } else {
        // If a second attempt fails, the first may still have had its effect.
        let ran_before =
            claim.approved.as_ref().is_some_and(|approved| approved.again) && intent.undoes.is_none();
        let is_kept = (ending.had_effect || ran_before) && intent.terms.keys == Keys::Always;
        // Whoever asked for an approved call was not there when it ran, and must still learn how it ended.
        let is_unheard =
            !claim.caller_is_there() || (ending.is_late && ending.had_effect && intent.terms.parks_unknown());
        if is_kept || (is_unheard && intent.undoes.is_none()) {
            let (result, owner) = (ending.result.clone(), tx.owner.to_owned());
            let until = tx.now + intent.terms.window;
            tx.set_state(id, intent, &State::Ended { result, once: !is_kept, owner, at: tx.now, until })?;
        } else {
            tx.remove_call(id)?;
        }
        tx.settle_undo(claim, ending)?;
        (
            Finished::Recorded,
            if ending.outcome == Outcome::Completed { "it completed" } else { "it failed" }.into(),
        )
    };
    if let Some(approval) = waited_as.map(|handle| tx.approval(handle)).transpose()?.flatten() {
        tx.save_approval(&Approval { verdict: Some(Verdict::Approved { then: Some(then) }), ..approval })?;
    }
    Ok(finished)
}

impl Tx<'_> {
    pub(super) fn running(&self, approved: Option<Approved>) -> State {
        State::Running { owner: self.owner.to_owned(), since: self.now, approved }
    }

    /// The right to run the call `id`, which this transaction has set running.
    pub(super) fn claim(
        &mut self,
        id: i64,
        intent: &Arc<Intent>,
        approved: Option<Approved>,
        undo_body: Option<String>,
    ) -> Claim {
        self.claimed.push(id);
        Claim { id, intent: Arc::clone(intent), since: self.now, approved, undo_body }
    }

    fn known_approval(&self, handle: &str) -> Result<Approval> {
        self.approval(handle)?.ok_or_else(|| StoreError::Damaged(format!("the approval {handle} is missing")))
    }
}
