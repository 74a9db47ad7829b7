//! Carries the rows of version 1 over. The types here are that version's, as far as they are read.

use std::sync::Arc;

use chrono::serde::ts_milliseconds;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::call::{Caller, ToolResult};
use crate::digest;
use crate::digest::Digests;
use crate::effect::Effect;
use crate::lifecycle::{
    ApprovalRequest, Audience, Call, CallKey, Cause, Consent, Ended, HeardBy, Intent, Kept, Keyring, Lease,
    Recorded, Repeats, State, Time, Undo, Verdict, Vote, Write,
};
use crate::store::connection::Row;
use crate::store::error::StoreError;
use crate::store::rows::Tx;
use crate::store::{ENDPOINT, Result};

/// Rows in one read. Each may hold megabytes of arguments.
const CHUNK: i64 = 64;

#[derive(Deserialize)]
struct OldIntent {
    tool: String,
    definition: String,
    caller: Caller,
    arguments: Box<RawValue>,
    arguments_digest: String,
    key: CallKey,
    reconnect_key: Option<CallKey>,
    depth: usize,
    terms: Map<String, Value>,
    undoes: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum OldState {
    Parked {
        handle: String,
    },
    Running {
        owner: String,
        #[serde(with = "ts_milliseconds")]
        since: Time,
        approved: Option<OldConsent>,
    },
    Paused {
        approved: OldConsent,
        #[serde(with = "ts_milliseconds")]
        until: Time,
    },
    Ended {
        result: Arc<ToolResult>,
        once: bool,
        #[serde(with = "ts_milliseconds")]
        until: Time,
    },
    Denied {
        handle: String,
        vote: Box<Vote>,
        was_unknown: bool,
        #[serde(with = "ts_milliseconds")]
        until: Time,
    },
}

#[derive(Deserialize)]
struct OldConsent {
    handle: Option<String>,
    vote: Vote,
    again: bool,
}

#[derive(Deserialize)]
struct OldApproval {
    handle: String,
    call: i64,
    tool: String,
    reason: String,
    outcome_unknown: bool,
    replica: String,
    requested_at: Time,
    expires_at: Time,
    notice_due: Option<Time>,
    votes: Vec<Vote>,
    verdict: Option<OldVerdict>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum OldVerdict {
    Approved { then: Option<String> },
    Denied,
    Expired { at: Time },
}

#[derive(Deserialize)]
struct OldUndoStep {
    id: i64,
    intent: OldIntent,
    body: String,
    held_by: Option<i64>,
    since: Time,
    until: Time,
}

pub(super) fn carry_over(tx: &mut Tx<'_>) -> Result<()> {
    // Without a key, it has never been used.
    let Some(key) = tx.meta::<String>("digest-key")? else { return Ok(()) };
    let digests = Digests::new(key.as_bytes());
    (tx.totals.calls, tx.totals.waiting) = (0, 0);
    (tx.totals.keys_indexed, tx.totals.indexing) = (i64::MAX, None);

    let calls =
        "SELECT id, '[' || state || ',' || data || ']' FROM calls_1 WHERE id > ?1 ORDER BY id LIMIT ?2";
    each_row(tx, calls, |tx, row, (state, intent)| call(tx, &digests, row, state, intent))?;
    let steps = "SELECT id, data FROM undo_steps WHERE id > ?1 ORDER BY id LIMIT ?2";
    each_row(tx, steps, |tx, _, step| undo_step(tx, &digests, step))?;
    decided_requests(tx)?;
    pins(tx)?;

    tx.totals.keys_indexed = tx.totals.last_id;
    Ok(())
}

fn each_row<T: DeserializeOwned>(
    tx: &mut Tx<'_>,
    query: &'static str,
    mut carry: impl FnMut(&mut Tx<'_>, i64, T) -> Result<()>,
) -> Result<()> {
    let mut after = 0;
    loop {
        let read = |row: &dyn Row| Ok((row.int(0)?, serde_json::from_str(row.text(1)?)?));
        let rows: Vec<(i64, T)> = tx.rows(query, &[after.into(), CHUNK.into()], read)?;
        if rows.is_empty() {
            return Ok(());
        }
        for (row, old) in rows {
            carry(tx, row, old)?;
            after = row;
        }
    }
}

fn call(tx: &mut Tx<'_>, digests: &Digests, row: i64, state: OldState, old: OldIntent) -> Result<()> {
    let intent = Arc::new(intent(digests, &old)?);
    let is_keyed = intent.key.is_some();
    // 0.1.0 took this key away once the caller had its answer.
    let can_reconnect = match &old.reconnect_key {
        Some(key) => {
            tx.count("SELECT 1 FROM call_keys_1 WHERE call = ?1 AND key = ?2", &[row.into(), key.into()])? > 0
        }
        None => false,
    };
    let mut is_for_any_session = can_reconnect;
    let mut notice_due = None;
    let ended = |recorded, kept, heard_by, until| {
        State::Ended(Ended { recorded, kept, heard_by, horizon: None, lone_session: None, until })
    };
    let mut state = match state {
        OldState::Parked { handle } => {
            let approval = tx.documents::<OldApproval>(
                "SELECT data FROM approvals WHERE handle = ?1",
                &[(&handle).into()],
            )?;
            let missing = || StoreError::Damaged(format!("the approval {handle} is missing"));
            let approval = approval.into_iter().next().ok_or_else(missing)?;
            notice_due = approval.notice_due;
            State::Waiting(request(approval).into())
        }
        OldState::Running { owner, since, approved } => State::Running {
            lease: Lease { holder: owner.into(), token: 0, since, lent_until: None },
            consent: approved.map(consent),
        },
        OldState::Paused { approved, until } => {
            State::Paused { consent: Some(consent(approved)), inner: None, until }
        }
        OldState::Ended { result, once: true, until, .. } => {
            ended(Recorded::Result(result), Kept::UntilAnswered, HeardBy::Approver, until)
        }
        OldState::Ended { result, until, .. } => {
            // Nobody knows whether its answer arrived, or whether its session made other calls.
            is_for_any_session |= intent.caller.session.is_some();
            let heard_by = if can_reconnect { HeardBy::Nobody } else { HeardBy::Maker };
            ended(Recorded::Result(result), Kept::ForWindow, heard_by, until)
        }
        OldState::Denied { handle, vote, was_unknown, until } => {
            ended(Recorded::Denial { handle, vote, was_unknown }, Kept::ForWindow, HeardBy::Maker, until)
        }
    };
    if let State::Ended(Ended { recorded: Recorded::Result(_), horizon, .. }) = &mut state {
        *horizon = (!is_keyed).then_some(row);
    }

    let has_not_run = matches!(&state, State::Waiting(request) if !request.is_unknown_outcome())
        || matches!(
            &state,
            State::Ended(Ended { recorded: Recorded::Denial { was_unknown: false, .. }, .. })
        );
    let undo = old.undoes.map(|of| undo_of(tx, of)).transpose()?;
    let call =
        Call { id: tx.call_id(row), attempt: u32::from(!has_not_run), state, intent, undo, has_tasks: false };
    if call.undo.is_some() && !call.needs_arguments() {
        // An attempt to undo that was denied: its step is gone, and nothing could find it.
        return Ok(());
    }
    tx.insert_call(&call, old.arguments.get())?;
    if let Some(request) = call.request() {
        tx.open_request(&call, request)?;
        if notice_due.is_none() {
            tx.remove_notice(ENDPOINT, &request.handle)?;
        }
    }
    if call.intent.terms.writes && call.undo.is_none() && call.attempt > 0 {
        let key = Keyring::of(digests, &call.intent).series(call.intent.caller.conversation.as_deref());
        let write = Write { ran: row, arguments_digest: old.arguments_digest.clone(), approved_as: None };
        tx.add_write(&key, write, tx.now + call.intent.terms.window);
    }
    keys(tx, digests, &call, &old, is_for_any_session)
}

fn keys(
    tx: &mut Tx<'_>,
    digests: &Digests,
    call: &Call,
    old: &OldIntent,
    is_for_any_session: bool,
) -> Result<()> {
    let has_waited = call.consent().is_some_and(|consent| consent.handle.is_some());
    let is_unknown_to_repeats = call.intent.terms.repeats == Repeats::Allowed
        && matches!(call.state, State::Running { .. })
        && !has_waited;
    if call.undo.is_some() || is_unknown_to_repeats {
        return Ok(());
    }
    let row = call.id.row;
    if call.intent.key.is_some() {
        return [&old.key]
            .into_iter()
            .chain(&old.reconnect_key)
            .try_for_each(|key| tx.take_key(key.as_ref(), row));
    }
    let mut audiences = vec![Audience::of(&call.intent.caller)];
    if !matches!(&call.state, State::Ended(ended) if ended.heard_by == HeardBy::Maker) {
        audiences.push(Audience::Everyone);
    }
    if is_for_any_session && call.intent.caller.conversation.is_none() {
        audiences.push(Audience::AnySession);
    }
    let keyring = Keyring::of(digests, &call.intent);
    let key = |audience| keyring.arguments(&old.arguments_digest, audience);
    audiences.iter().try_for_each(|audience| tx.take_key(key(audience).as_ref(), row))
}

fn intent(digests: &Digests, old: &OldIntent) -> Result<Intent> {
    let keyring = Keyring { digests, tool: &old.tool, principal: &old.caller.principal };
    let by_arguments = |audience| Some(keyring.arguments(&old.arguments_digest, &audience));
    let is_keyed = old.reconnect_key != by_arguments(Audience::Everyone)
        && Some(&old.key) != by_arguments(Audience::of(&old.caller)).as_ref();
    let mut terms = old.terms.clone();
    let repeats = match terms.remove("keys").as_ref().and_then(Value::as_str) {
        Some("always") => Repeats::Remembered,
        Some("while-parked") => Repeats::UntilAnswered,
        _ => Repeats::Allowed,
    };
    terms.insert("repeats".into(), serde_json::to_value(repeats)?);
    // An attempt to undo had the key `undo-KEY-ROW`, which is now made from the key of its call.
    let key = old.key.as_ref().split('-').nth(1).filter(|_| old.undoes.is_some()).unwrap_or(old.key.as_ref());
    Ok(Intent {
        journal: None,
        tool: old.tool.clone(),
        definition: old.definition.clone(),
        caller: old.caller.clone(),
        arguments_digest: old.arguments_digest.clone(),
        arguments_size: old.arguments.get().len(),
        key: is_keyed.then(|| old.key.clone()),
        key_of_0_1_0: Some(serde_json::from_value(key.into())?),
        depth: old.depth,
        citation: None,
        terms: serde_json::from_value(terms.into())?,
    })
}

fn request(approval: OldApproval) -> ApprovalRequest {
    let OldApproval { handle, reason, outcome_unknown, replica, requested_at, expires_at, votes, .. } =
        approval;
    ApprovalRequest {
        handle,
        cause: if outcome_unknown { Cause::UnknownOutcome(reason) } else { Cause::Guard(reason) },
        detail: None,
        replica,
        since: requested_at,
        expires: (!outcome_unknown).then_some(expires_at),
        votes,
    }
}

fn consent(OldConsent { handle, vote, again }: OldConsent) -> Consent {
    let earlier_effect = if again { Effect::Unknown } else { Effect::None };
    Consent { earlier_effect, ..Consent::new(handle, vote) }
}

/// For an attempt to undo the call in the row `of`. Its step may have been dropped meanwhile.
fn undo_of(tx: &Tx<'_>, of: i64) -> Result<Undo> {
    let step = tx.documents::<OldUndoStep>("SELECT data FROM undo_steps WHERE id = ?1", &[of.into()])?.pop();
    Ok(match step {
        Some(OldUndoStep { body, since, until, .. }) => Undo::new(of, body, since, until),
        None => Undo::new(of, String::new(), tx.now, tx.now),
    })
}

fn undo_step(tx: &mut Tx<'_>, digests: &Digests, step: OldUndoStep) -> Result<()> {
    // An attempt at it is the step itself now.
    if tx.undo_step_of(step.id)?.is_some() {
        return Ok(());
    }
    let row = tx.next_row();
    let call = Call {
        id: tx.call_id(row),
        attempt: 0,
        state: State::Registered { is_held: step.held_by == Some(step.id) },
        intent: intent(digests, &step.intent)?.into(),
        undo: Some(Undo::new(step.id, step.body, step.since, step.until)),
        has_tasks: false,
    };
    tx.insert_call(&call, step.intent.arguments.get())
}

fn decided_requests(tx: &Tx<'_>) -> Result<()> {
    let mut after = String::new();
    loop {
        let query = "SELECT data FROM approvals WHERE handle > ?1 ORDER BY handle LIMIT ?2";
        let approvals: Vec<OldApproval> = tx.documents(query, &[(&after).into(), CHUNK.into()])?;
        let Some(last) = approvals.last() else { return Ok(()) };
        after.clone_from(&last.handle);
        for mut approval in approvals {
            let verdict = match (approval.verdict, approval.votes.pop()) {
                (Some(OldVerdict::Approved { then }), Some(vote)) => Verdict::Approved { vote, then },
                (Some(OldVerdict::Denied), Some(vote)) => {
                    Verdict::Denied { vote, was_unknown: approval.outcome_unknown }
                }
                (Some(OldVerdict::Expired { at }), _) => Verdict::Expired { at },
                _ => continue,
            };
            let verdict = serde_json::to_string(&verdict)?;
            let handle = &approval.handle;
            let tool = &approval.tool;
            tx.sql.execute(
                "INSERT INTO requests VALUES (?1, ?2, ?3, NULL, NULL, 0, ?4, ?5, 0)",
                &[
                    handle.into(),
                    approval.call.into(),
                    tool.into(),
                    approval.expires_at.into(),
                    (&verdict).into(),
                ],
            )?;
        }
    }
}

fn pins(tx: &Tx<'_>) -> Result<()> {
    let query = "SELECT name, data FROM meta WHERE name >= 'pin:' AND name < 'pin;'";
    let pins: Vec<(String, Value)> = tx.rows(query, &[], |row| {
        Ok((row.text(0)?.replacen("pin:", "", 1), serde_json::from_str(row.text(1)?)?))
    })?;
    for (tool, definition) in pins {
        tx.set_pin(&tool, "", &digest::hash(&definition), &definition)?;
    }
    tx.sql.execute("DELETE FROM meta WHERE name >= 'pin:' AND name < 'pin;'", &[])
}
