//! Stored switches. A claim checks them in its own transaction, so none commits after a switch has.

use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry};
use chrono::SecondsFormat;

use super::database::Tx;
use super::model::Intent;
use super::writer::Need;
use super::{Result, Store};
use crate::lock;
use crate::policy::{Lift, Subject, Switch};

impl Store {
    /// Stores a switch, in place of any for the same tools and principal that would not outlast it.
    pub(crate) async fn disable(&self, switch: Switch) -> Result<()> {
        let disable = move |tx: &mut Tx<'_>| {
            let mut switches = Vec::clone(&tx.switches);
            let outlasts = |other: &Switch| {
                switch.until.is_some_and(|until| other.until.is_none_or(|theirs| theirs > until))
            };
            let replaced = switches.extract_if(.., |other| {
                (&other.tools, &other.principal) == (&switch.tools, &switch.principal) && !outlasts(other)
            });
            let earlier_reason = replaced.filter_map(|other| other.reason).last();
            switches.push(Switch { reason: switch.reason.clone().or(earlier_reason), ..switch.clone() });
            tx.set_switches(switches)?;
            let until =
                switch.until.map(|it| format!("until {}", it.to_rfc3339_opts(SecondsFormat::Secs, true)));
            let note = [
                switch.tools.narrowing(),
                switch.reason.clone(),
                until,
                switch.cancels.then(|| "running calls are cancelled".into()),
            ];
            tx.append(&Entry {
                operator: Some(switch.operator.clone()),
                note: joined(note),
                ..entry(&switch, Decision::ToolDisabled)
            })
        };
        self.writer.run(Need::Sync, disable).await
    }

    /// Lifts the switches that `lift` names, and returns them. Like every operator's action it is recorded, also if none does.
    pub(crate) async fn enable(&self, lift: Lift, operator: String) -> Result<Vec<Switch>> {
        let enable = move |tx: &mut Tx<'_>| {
            let (lifted, left): (Vec<_>, Vec<_>) =
                tx.switches.iter().cloned().partition(|switch| lift.lifts(switch));
            tx.set_switches(left)?;
            let others = lifted.iter().filter(|switch| switch.tools != lift.tools);
            let others = others.map(|switch| Some(format!("lifted `{}`", switch.tools)));
            let nothing = lifted.is_empty().then(|| "no stored switch was lifted".into());
            tx.append(&Entry {
                tool: Some(lift.tools.tool.clone()),
                principal: lift.principal.clone(),
                operator: Some(operator.clone()),
                note: joined([lift.tools.narrowing(), nothing].into_iter().chain(others.take(20))),
                decision: Decision::ToolEnabled,
                ..Entry::default()
            })?;
            Ok(lifted)
        };
        self.writer.run(Need::Sync, enable).await
    }

    /// Makes sure that the switchboard has what other processes have stored up to now.
    pub(crate) async fn refresh(&self) -> Result<()> {
        self.writer.run(Need::Read, |_| Ok(())).await
    }

    /// Whether the switchboard may lack a switch that should bind by now, as after a pause of the process.
    pub(crate) fn is_stale(&self) -> bool {
        lock(&self.shared.read_at).elapsed() > std::time::Duration::from_millis(200)
    }

    /// Keeps what switches need to know of the tools, for an operator who asks while no process publishes them.
    pub(crate) async fn remember_tools(&self, tools: Vec<Arc<Subject>>) -> Result<()> {
        self.writer.run(Need::Commit, move |tx| tx.set_meta("tools", &tools)).await
    }

    pub(crate) async fn remembered_tools(&self) -> Result<Vec<Arc<Subject>>> {
        self.reader().run(Need::Read, |tx| Ok(tx.meta("tools")?.unwrap_or_default())).await
    }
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

impl Tx<'_> {
    /// A switch that holds this call off.
    pub(super) fn holding(&self, tool: &Subject, intent: &Intent) -> Option<Switch> {
        let (unrecorded, principal) = (self.switchboard.unrecorded(), Some(intent.caller.principal.as_str()));
        let mut all = self.switches.iter().chain(&self.switchboard.configured).chain(unrecorded.iter());
        all.find(|switch| switch.holds(tool, principal, self.now)).cloned()
    }

    /// Removes the switches whose time is up, and records that.
    pub(super) fn lift_ended_switches(&mut self) -> Result<()> {
        let (over, left): (Vec<_>, Vec<_>) =
            self.switches.iter().cloned().partition(|it| it.is_over(self.now));
        for switch in &over {
            self.append(&Entry {
                note: joined([switch.tools.narrowing(), Some("its time was up".into())]),
                ..entry(switch, Decision::ToolEnabled)
            })?;
        }
        if over.is_empty() { Ok(()) } else { self.set_switches(left) }
    }
}
