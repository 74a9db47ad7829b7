//! `disable` and `enable`.

use std::time::Duration;

use cameleer_control_proto::command;
use cameleer_control_proto::reply::{SwitchResult, SwitchResults, ToolStatus};

use super::{show, words};
use crate::switch::Switch;
use crate::{AiRegistry, Error, ErrorCode, Operator, StoreError};

impl AiRegistry {
    /// Switches off the tools that `tool` names or matches. When this returns, none of their calls starts.
    pub async fn disable(&self, tool: &str) -> Result<SwitchResults, Error> {
        self.disable_as(command::Switch::tool(tool), &Operator::this_process()).await
    }

    /// Lifts the switch on `tool`. A result says so if another one still holds it off.
    pub async fn enable(&self, tool: &str) -> Result<SwitchResults, Error> {
        self.enable_as(command::Switch::tool(tool), &Operator::this_process()).await
    }

    pub(super) async fn disable_as(
        &self,
        asked: command::Switch,
        operator: &Operator,
    ) -> Result<SwitchResults, Error> {
        let principal = check(&asked)?;
        let tools = match self.matching(&asked.tool) {
            Err(_) if self.may_come(&asked.tool).await => Vec::new(),
            tools => tools?,
        };
        let now = self.0.config.clock.now();
        let until = asked.for_ms.map(|millis| {
            let until = chrono::TimeDelta::from_std(Duration::from_millis(millis))
                .ok()
                .and_then(|it| now.checked_add_signed(it));
            until
                .filter(|_| millis > 0)
                .ok_or_else(|| Error::new(ErrorCode::BadRequest, "a switch cannot last that time"))
        });
        let switch = Switch {
            tool: asked.tool,
            principal,
            reason: words("a reason", asked.reason.as_deref(), 2000)?,
            operator: operator.to_string(),
            since: now,
            until: until.transpose()?,
        };
        // It binds this process first, so that it does whether or not the store can be written.
        self.0.switchboard.edit_unrecorded(|all| all.push(switch.clone()));
        tracing::info!("disabled by {}", cameleer_control_proto::text::visible(&switch.describe()));
        let warning = self.record_switches().await.err().map(|error| {
            format!(
                "the switch was not recorded ({error}): it binds only this process, and is lost if that stops \
                 before the store can be written again"
            )
        });
        let claimed = self.0.store.running().await.unwrap_or_default();
        let held = || {
            claimed
                .iter()
                .map(|it| &**it)
                .filter(|it| switch.principal.iter().all(|held| *held == it.caller.principal))
        };
        let to_come = tools.is_empty().then_some((switch.tool.as_str(), 0));
        let results = tools.iter().map(|tool| (tool.name(), show::running(tool, held()))).chain(to_come).map(
            |(tool, running)| SwitchResult::Done {
                integration: self.name().to_owned(),
                tool: tool.to_owned(),
                status: ToolStatus::Disabled,
                running,
                warning: warning.clone(),
            },
        );
        Ok(SwitchResults { results: results.collect() })
    }

    pub(super) async fn enable_as(
        &self,
        asked: command::Switch,
        operator: &Operator,
    ) -> Result<SwitchResults, Error> {
        let (principal, board) = (check(&asked)?, &self.0.switchboard);
        self.record_switches().await?;
        self.0.store.refresh().await?;
        let names: Vec<_> = match self.matching(&asked.tool) {
            Ok(tools) => tools.iter().map(|tool| tool.name().to_owned()).collect(),
            // A switch can outlast its tool, and must still be liftable.
            Err(_) if !board.find(|switch| switch.tool == asked.tool).is_empty() => vec![asked.tool.clone()],
            Err(error) => return Err(error),
        };
        self.0.store.enable(asked.tool.clone(), principal.clone(), operator.to_string()).await?;
        tracing::info!(
            tool = asked.tool,
            "enabled by {}",
            cameleer_control_proto::text::visible(&operator.to_string())
        );

        let (integration, now) = (|| self.name().to_owned(), self.0.config.clock.now());
        let results = names.into_iter().map(|tool| match board.holding(&tool, principal.as_deref(), now) {
            Some(other) => {
                let hint = if board.configured.contains(&other) {
                    "take it out of that property, and restart".to_owned()
                } else {
                    let only = if other.principal.is_some() { ", and its --principal" } else { "" };
                    format!("lift that one with `cameleer tool enable '{}'`{only}", other.tool)
                };
                let message = format!("tool `{tool}` is still disabled by {}", other.describe());
                SwitchResult::Failed {
                    integration: integration(),
                    error: Error::new(ErrorCode::ToolDisabled, message).hint(hint),
                }
            }
            None => {
                let others = board.find(|switch| principal.is_none() && switch.covers(&tool, now));
                let warning = others
                    .first()
                    .map(|other| format!("one caller is still held off by {}", other.describe()));
                SwitchResult::Done {
                    integration: integration(),
                    tool,
                    status: ToolStatus::Enabled,
                    running: 0,
                    warning,
                }
            }
        });
        Ok(SwitchResults { results: results.collect() })
    }

    /// Moves the switches that only this process knows into the store, in the order in which they were set.
    pub(crate) async fn record_switches(&self) -> Result<(), StoreError> {
        let board = &self.0.switchboard;
        let _turn = board.recording.lock().await;
        for switch in board.unrecorded().iter() {
            self.0.store.disable(switch.clone()).await?;
            board.edit_unrecorded(|all| all.retain(|other| other != switch));
        }
        Ok(())
    }
}

/// Checks the words of a switch, and returns its principal.
fn check(asked: &command::Switch) -> Result<Option<String>, Error> {
    words("a tool's name", Some(&asked.tool), 256)?;
    match (&asked.principal, words("a principal", asked.principal.as_deref(), 256)?) {
        // An empty variable in a script must not widen the switch to everyone.
        (Some(_), None) => Err(Error::new(ErrorCode::BadRequest, "the principal is empty")),
        (principal, _) => Ok(principal.clone()),
    }
}
