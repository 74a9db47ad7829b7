//! The switches that bind a process, and the changes to those that are stored.

use std::sync::Arc;

use arc_swap::ArcSwap;
use cameleer_control_proto::audit::{Decision, Entry};
use chrono::{DateTime, SecondsFormat, Utc};
use tokio::sync::Mutex;

use super::switch::{Lift, Subject};
use crate::store::{Selector, Store, StoreError, StoredSwitches, Switch, Tx};

/// Every switch that binds this process, readable without a lock.
pub(crate) struct Switchboard {
    /// From `camel.ai.disabled-tools`. Only a change of configuration lifts them.
    pub(crate) configured: Vec<Switch>,
    stored: Arc<StoredSwitches>,
    /// Set by an operator and not yet in the store, so that `disable` binds even when nothing can be written.
    unrecorded: ArcSwap<Vec<Switch>>,
    /// Held while those are moved into the store, so that each is recorded once.
    recording: Mutex<()>,
}

impl Switchboard {
    pub(crate) fn new(configured: Vec<Switch>, stored: Arc<StoredSwitches>) -> Self {
        Self { configured, stored, unrecorded: ArcSwap::default(), recording: Mutex::new(()) }
    }

    /// The switches that `wanted` picks.
    pub(crate) fn find(&self, wanted: impl Fn(&Switch) -> bool) -> Vec<Switch> {
        // A switch is stored before it leaves `unrecorded`, so in this order it cannot slip between the two.
        let unrecorded = self.unrecorded.load();
        let stored = self.stored.load();
        let all = self.configured.iter().chain(unrecorded.iter()).chain(stored.iter());
        all.filter(|switch| wanted(switch)).cloned().collect()
    }

    /// A switch that stops `principal` from calling `tool`.
    pub(crate) fn holding(
        &self,
        tool: &Subject,
        principal: Option<&str>,
        now: DateTime<Utc>,
    ) -> Option<Switch> {
        self.find(|switch| switch.holds(tool, principal, now)).into_iter().next()
    }

    /// Like [`holding`](Self::holding), with the stored switches as `tx` has them.
    pub(crate) fn holding_in(&self, tx: &Tx<'_>, tool: &Subject, principal: &str) -> Option<Switch> {
        let unrecorded = self.unrecorded.load();
        let mut all = tx.switches.iter().chain(&self.configured).chain(unrecorded.iter());
        all.find(|switch| switch.holds(tool, Some(principal), tx.now)).cloned()
    }

    /// Lets `switch` bind this process, whether or not the store can be written.
    pub(crate) fn set(&self, switch: &Switch) {
        self.edit_unrecorded(|all| all.push(switch.clone()));
    }

    /// Moves the switches that only this process knows into the store, in the order in which they were set.
    pub(crate) async fn record(&self, store: &Store) -> Result<(), StoreError> {
        let _turn = self.recording.lock().await;
        for switch in self.unrecorded.load_full().iter() {
            let stored = switch.clone();
            store.sync(move |tx| disable(tx, &stored)).await?;
            self.edit_unrecorded(|all| all.retain(|other| other != switch));
        }
        Ok(())
    }

    fn edit_unrecorded(&self, edit: impl Fn(&mut Vec<Switch>)) {
        self.unrecorded.rcu(|before| {
            let mut after = Vec::clone(before);
            edit(&mut after);
            after
        });
        self.stored.changed.send_replace(());
    }
}

/// Stores a switch, in place of any for the same tools and principal that would not outlast it.
pub(crate) fn disable(tx: &mut Tx<'_>, switch: &Switch) -> Result<(), StoreError> {
    let mut switches = Vec::clone(&tx.switches);
    let outlasts =
        |other: &Switch| switch.until.is_some_and(|until| other.until.is_none_or(|theirs| theirs > until));
    let replaced = switches.extract_if(.., |other| {
        (&other.tools, &other.principal) == (&switch.tools, &switch.principal) && !outlasts(other)
    });
    let earlier_reason = replaced.filter_map(|other| other.reason).last();
    switches.push(Switch { reason: switch.reason.clone().or(earlier_reason), ..switch.clone() });
    tx.set_switches(switches)?;
    let until = switch.until.map(|it| format!("until {}", it.to_rfc3339_opts(SecondsFormat::Secs, true)));
    let note = [
        switch.tools.narrowing(),
        switch.reason.clone(),
        until,
        switch.cancels.then(|| "running calls are cancelled".into()),
    ];
    tx.append(&Entry {
        operator: Some(switch.operator.clone()),
        note: joined(note),
        ..entry(switch, Decision::ToolDisabled)
    });
    Ok(())
}

/// Switches all writes off, and describes the operators' own switches that would be lifted together with that one.
pub(crate) fn stop_writes_after_restore(tx: &mut Tx<'_>, operator: &str) -> Result<Vec<String>, StoreError> {
    const RESTORED: &str = "the store was restored from a backup";

    let tools = Selector { tool: "*".into(), tag: None, writes: true };
    let lift = Lift { tools: tools.clone(), principal: None, since: None };
    let is_operators = |switch: &Switch| switch.reason.as_deref() != Some(RESTORED);
    let earlier: Vec<_> =
        tx.switches.iter().filter(|it| lift.lifts(it) && !it.is_over(tx.now) && is_operators(it)).collect();
    let described = earlier.iter().map(|it| it.describe()).collect();
    let reason = match earlier.into_iter().find(|it| it.tools == tools) {
        Some(Switch { reason: Some(reason), .. }) if reason.starts_with(RESTORED) => reason.clone(),
        Some(replaced) => format!("{RESTORED}, which had {}", replaced.describe()),
        None => RESTORED.into(),
    };
    let switch = Switch {
        tools,
        principal: None,
        reason: Some(reason),
        operator: operator.into(),
        since: tx.now,
        until: None,
        cancels: false,
    };
    disable(tx, &switch)?;
    Ok(described)
}

/// Lifts the switches that `lift` names, and returns them. Like every operator's action it is recorded, also if none does.
pub(crate) fn enable(tx: &mut Tx<'_>, lift: &Lift, operator: &str) -> Result<Vec<Switch>, StoreError> {
    let (lifted, left): (Vec<_>, Vec<_>) = tx.switches.iter().cloned().partition(|switch| lift.lifts(switch));
    tx.set_switches(left)?;
    let others = lifted.iter().filter(|switch| switch.tools != lift.tools);
    let others = others.map(|switch| Some(format!("lifted `{}`", switch.tools)));
    let nothing = lifted.is_empty().then(|| "no stored switch was lifted".into());
    tx.append(&Entry {
        tool: Some(lift.tools.tool.clone()),
        principal: lift.principal.clone(),
        operator: Some(operator.into()),
        note: joined([lift.tools.narrowing(), nothing].into_iter().chain(others.take(20))),
        decision: Decision::ToolEnabled,
        ..Entry::default()
    });
    Ok(lifted)
}

/// Removes the switches whose time is up, and records that.
pub(crate) fn lift_ended(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    let (over, left): (Vec<_>, Vec<_>) = tx.switches.iter().cloned().partition(|it| it.is_over(tx.now));
    for switch in &over {
        tx.append(&Entry {
            note: joined([switch.tools.narrowing(), Some("its time was up".into())]),
            ..entry(switch, Decision::ToolEnabled)
        });
    }
    if over.is_empty() { Ok(()) } else { tx.set_switches(left) }
}

fn joined(notes: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    notes.into_iter().flatten().reduce(|a, b| format!("{a}; {b}"))
}

fn entry(switch: &Switch, decision: Decision) -> Entry {
    Entry {
        tool: Some(switch.tools.tool.clone()),
        principal: switch.principal.clone(),
        decision,
        ..Entry::default()
    }
}
