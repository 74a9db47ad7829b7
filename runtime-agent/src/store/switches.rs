//! Stored switches. A claim checks them in its own transaction, so none commits after a switch has.

use cameleer_control_proto::audit::{Decision, Entry};
use chrono::SecondsFormat;

use super::{Intent, Need, Result, Store, Tx};
use crate::switch::Switch;

impl Store {
    /// Stores a switch, in place of any for the same tools and principal that would not outlast it.
    pub(crate) async fn disable(&self, switch: Switch) -> Result<()> {
        let disable = move |tx: &mut Tx<'_>| {
            let mut switches = Vec::clone(&tx.switches);
            let outlasts = |other: &Switch| {
                switch.until.is_some_and(|until| other.until.is_none_or(|theirs| theirs > until))
            };
            let replaced = switches.extract_if(.., |other| {
                (&other.tool, &other.principal) == (&switch.tool, &switch.principal) && !outlasts(other)
            });
            let earlier_reason = replaced.filter_map(|other| other.reason).last();
            switches.push(Switch { reason: switch.reason.clone().or(earlier_reason), ..switch.clone() });
            tx.set_switches(switches)?;
            let until =
                switch.until.map(|it| format!("until {}", it.to_rfc3339_opts(SecondsFormat::Secs, true)));
            let note =
                [switch.reason.clone(), until].into_iter().flatten().reduce(|a, b| format!("{a}; {b}"));
            tx.append(&Entry {
                operator: Some(switch.operator.clone()),
                note,
                ..entry(&switch, Decision::ToolDisabled)
            })
        };
        self.writer.run(Need::Sync, disable).await
    }

    /// Lifts the switches that these words name. Like every operator's action it is recorded, also if none does.
    pub(crate) async fn enable(
        &self,
        tool: String,
        principal: Option<String>,
        operator: String,
    ) -> Result<()> {
        let enable = move |tx: &mut Tx<'_>| {
            let mut switches = Vec::clone(&tx.switches);
            switches.retain(|switch| !switch.is_lifted_by(&tool, principal.as_deref()));
            let note =
                (switches.len() == tx.switches.len()).then(|| "no stored switch was lifted".to_owned());
            tx.set_switches(switches)?;
            let (tool, principal, operator) = (Some(tool.clone()), principal.clone(), Some(operator.clone()));
            tx.append(&Entry {
                tool,
                principal,
                operator,
                note,
                decision: Decision::ToolEnabled,
                ..Entry::default()
            })
        };
        self.writer.run(Need::Sync, enable).await
    }

    /// Makes sure that the switchboard has what other processes have stored up to now.
    pub(crate) async fn refresh(&self) -> Result<()> {
        self.writer.run(Need::Read, |_| Ok(())).await
    }
}

fn entry(switch: &Switch, decision: Decision) -> Entry {
    Entry {
        tool: Some(switch.tool.clone()),
        principal: switch.principal.clone(),
        decision,
        ..Entry::default()
    }
}

impl Tx<'_> {
    /// A switch that holds this call off.
    pub(super) fn holding(&self, intent: &Intent) -> Option<Switch> {
        let (unrecorded, principal) = (self.switchboard.unrecorded(), Some(intent.caller.principal.as_str()));
        let mut all = self.switches.iter().chain(&self.switchboard.configured).chain(unrecorded.iter());
        all.find(|switch| switch.holds(&intent.tool, principal, self.now)).cloned()
    }

    /// Removes the switches whose time is up, and records that.
    pub(super) fn lift_ended_switches(&mut self) -> Result<()> {
        let (over, left): (Vec<_>, Vec<_>) =
            self.switches.iter().cloned().partition(|it| it.is_over(self.now));
        for switch in &over {
            self.append(&Entry {
                note: Some("its time was up".into()),
                ..entry(switch, Decision::ToolEnabled)
            })?;
        }
        if over.is_empty() { Ok(()) } else { self.set_switches(left) }
    }
}
