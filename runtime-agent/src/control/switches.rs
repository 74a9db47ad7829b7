//! `disable` and `enable`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::reply::{RunningRow, SwitchResult, SwitchResults, ToolStatus};
use cameleer_control_proto::{Error, ErrorCode, command, text};

use super::Integration;
use crate::audit::Wanted;
use crate::envelope::Backoff;
use crate::operator::{Operator, narrowing, words};
use crate::policy::{Lift, Subject, switchboard};
use crate::store::{RecordRow, Role, Selector, Switch};

/// How long `--cancel` waits for the calls to end. Other processes act within a quarter of it.
const CANCEL_WAIT: Duration = Duration::from_secs(2);

impl Integration {
    pub(crate) async fn disable(
        &self,
        asked: command::Switch,
        operator: &Operator,
    ) -> Result<SwitchResults, Error> {
        let (tools, principal) = check(&asked)?;
        let now = self.store.now();
        let names = match self.chosen(&tools).await {
            Err(_) if self.catalog.expected().await(&tools.tool) => vec![tools.to_string()],
            chosen => chosen?.iter().map(|tool| tool.name.clone()).collect(),
        };
        let until = asked.for_ms.map(|millis| {
            let until = chrono::TimeDelta::from_std(Duration::from_millis(millis))
                .ok()
                .and_then(|it| now.checked_add_signed(it));
            until
                .filter(|_| millis > 0)
                .ok_or_else(|| Error::new(ErrorCode::BadRequest, "a switch cannot last that time"))
        });
        let switch = Switch {
            tools,
            principal,
            reason: self.envelope.reason(asked.reason.as_deref()).await?,
            operator: operator.to_string(),
            since: now,
            until: until.transpose()?,
            cancels: asked.cancel,
        };

        // It binds this process first, so that it does whether or not the store can be written.
        self.switchboard.set(&switch);
        tracing::info!("disabled by {}", text::visible(&switch.describe()));
        let is_held = |call: &RunningRow| {
            // Another process may run a tool that this one does not have, as in a rolling deploy.
            let foreign = Subject { name: call.tool.clone(), tags: Vec::new(), writes: !call.read_only };
            (names.contains(&call.tool)
                || (self.catalog.tool(&call.tool).is_none() && switch.tools.picks(&foreign)))
                && switch.principal.iter().all(|held| *held == call.principal)
        };
        let held = async || {
            let mut calls =
                self.envelope.running_calls().await.unwrap_or_else(|_| self.envelope.running_here(|_| true));
            calls.retain(is_held);
            calls
        };
        let before = if switch.cancels { held().await } else { Vec::new() };
        self.envelope.cancel_held_calls();
        let unrecorded = match self.switchboard.record(&self.store).await {
            Err(error) if self.store.role == Role::Guest => return Err(error.into()),
            // This replica refuses every call anyway, and the others go on.
            Err(error) if self.store.address().is_server() => {
                let message = format!(
                    "THE SWITCH IS NOT SET on the other replicas, until this one can record it: {error}"
                );
                return Err(Error::new(ErrorCode::StoreUnavailable, message)
                    .hint("give the command to another replica"));
            }
            Err(error) => Some(format!(
                "the switch was not recorded ({error}): it binds only this process, and is lost if that stops before the store can be written again"
            )),
            Ok(()) if self.store.role == Role::Guest => {
                self.envelope.recover().await.map(|_| None).unwrap_or_default()
            }
            Ok(()) => None,
        };
        let mut running = held().await;
        let mut backoff = Backoff::new(Some(CANCEL_WAIT));
        while switch.cancels && !running.is_empty() && backoff.pause(&self.store).await {
            running = held().await;
        }

        let warning = match &switch.principal {
            Some(principal)
                if unrecorded.is_none()
                    && running.is_empty()
                    && before.is_empty()
                    && !self.has_seen(principal).await =>
            {
                Some(format!(
                    "no call by the principal `{principal}` is on record: check its spelling with `cameleer audit log`"
                ))
            }
            _ => unrecorded,
        };
        let result = |tool: &String| {
            let [before, running] = [&before, &running]
                .map(|calls| calls.iter().filter(|call| call.tool == *tool).count() as u64);
            let integration = self.name.clone();
            let cancelled = before.saturating_sub(running);
            SwitchResult::Done {
                integration,
                tool: tool.clone(),
                status: ToolStatus::Disabled,
                running,
                cancelled,
                warning: warning.clone(),
            }
        };
        let tools: BTreeSet<_> =
            names.iter().chain(before.iter().chain(&running).map(|call| &call.tool)).collect();
        Ok(SwitchResults { results: tools.into_iter().map(result).collect(), lifted: Vec::new() })
    }

    /// Whether the chain has a call of `principal`. In doubt it has.
    async fn has_seen(&self, principal: &str) -> bool {
        let most = 100;
        let last = self.chain.last_records(Wanted::new(None, Some(principal), None, None), most);
        let is_switch = |row: &RecordRow| row.line.contains(r#","decision":"tool-"#);
        !last.await.is_ok_and(|last| last.len() < most && last.iter().all(is_switch))
    }

    pub(crate) async fn enable(
        &self,
        asked: command::Switch,
        operator: &Operator,
    ) -> Result<SwitchResults, Error> {
        let (tools, principal) = check(&asked)?;
        let board = &self.switchboard;
        self.switchboard.record(&self.store).await?;
        self.store.refresh().await?;
        let chosen = match self.chosen(&tools).await {
            // A switch can outlast its tool, and must still be liftable.
            Err(_) if !board.find(|switch| switch.tools == tools).is_empty() => {
                vec![Subject { name: tools.tool.clone(), tags: Vec::new(), writes: false }.into()]
            }
            chosen => chosen?,
        };
        let lift = Lift { tools: tools.clone(), principal: principal.clone(), since: asked.since };
        let lifter = operator.to_string();
        let mut lifted = self.store.sync(move |tx| switchboard::enable(tx, &lift, &lifter)).await?;
        let unheld = principal.as_ref().filter(|_| lifted.is_empty());
        if matches!(&lifted[..], [only] if only.tools == tools) {
            lifted.clear();
        }
        let unheld = unheld.map(|principal| format!("no such switch was set for `{principal}`, so nothing changed: `cameleer tool list` shows them"));
        tracing::info!(tool = tools.to_string(), "enabled by {}", text::visible(&operator.to_string()));

        let integration = || self.name.clone();
        let now = self.store.now();
        let results = chosen.iter().map(|tool| match board.holding(tool, principal.as_deref(), now) {
            Some(other) => {
                let hint = if board.configured.contains(&other) {
                    "take it out of that property, and restart".to_owned()
                } else {
                    let only = if other.principal.is_some() { ", and its --principal" } else { "" };
                    format!("lift that one with `cameleer tool enable {}`{only}", other.tools.as_arguments())
                };
                let message = format!("tool `{}` is still disabled by {}", tool.name, other.describe());
                SwitchResult::Failed {
                    integration: integration(),
                    error: Error::new(ErrorCode::ToolDisabled, message).hint(hint),
                }
            }
            None => {
                let others = board.find(|switch| principal.is_none() && switch.covers(tool, now));
                let warning = others
                    .first()
                    .map(|other| format!("one caller is still held off by {}", other.describe()))
                    .or(unheld.clone());
                SwitchResult::Done {
                    integration: integration(),
                    tool: tool.name.clone(),
                    status: ToolStatus::Enabled,
                    running: 0,
                    cancelled: 0,
                    warning,
                }
            }
        });
        Ok(SwitchResults { results: results.collect(), lifted: lifted.iter().map(Switch::row).collect() })
    }

    /// The tools that `selector` picks here, or else among those that the integration last published anywhere.
    async fn chosen(&self, selector: &Selector) -> Result<Vec<Arc<Subject>>, Error> {
        let mut known: Vec<_> = match self.catalog.tool(&selector.tool) {
            Some(named) => vec![Arc::clone(&named.subject)],
            None => self.catalog.subjects(),
        };
        if !known.iter().any(|tool| selector.picks(tool)) {
            known = [self.catalog.subjects(), self.catalog.remembered().await.unwrap_or_default()].concat();
        }
        let chosen: Vec<_> = known.iter().filter(|tool| selector.picks(tool)).cloned().collect();
        if !chosen.is_empty() {
            return Ok(chosen);
        }
        let unknown =
            Error::new(ErrorCode::UnknownTool, format!("no tool matches `{selector}` in `{}`", self.name));
        Err(match &selector.tag {
            Some(tag) => unknown.suggest(
                tag,
                known.iter().flat_map(|tool| &tool.tags).map(String::as_str).filter(|other| other != tag),
            ),
            None if selector.writes => unknown,
            None if selector.tool == self.name => {
                unknown.hint(format!("for every tool of that integration, write '*' {}", self.name))
            }
            None => self
                .catalog
                .no_such_tool(&selector.tool)
                .suggest(&selector.tool, known.iter().map(|tool| tool.name.as_str())),
        })
    }
}

/// Checks the words of a switch, and returns its tools and its principal.
fn check(asked: &command::Switch) -> Result<(Selector, Option<String>), Error> {
    words("a tool's name", Some(&asked.tool), 256)?;
    let tools = Selector {
        tool: asked.tool.clone(),
        tag: narrowing("tag", asked.tag.as_deref())?,
        writes: asked.writes,
    };
    Ok((tools, narrowing("principal", asked.principal.as_deref())?))
}
