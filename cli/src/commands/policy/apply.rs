use std::path::PathBuf;

use cameleer_control_proto::reply::PolicyReport;
use cameleer_control_proto::{Command, Error, ErrorCode};
use cameleer_runtime_agent::is_pattern;
use serde::{Deserialize, Serialize};

use crate::client::Integration;
use crate::commands::gathered::Gathered;
use crate::commands::run::CODING_AGENTS;
use crate::exit::Result;
use crate::output::{self, Output};
use crate::target::{Target, ask_all};

/// Put a policy in force, in place of the old one
///
/// When this returns, no write starts under the old one, on any replica. If the file has a fault, for any integration
/// that TARGET names, the old policy stays. It lasts across restarts, until a process is started with a changed --policy.
/// The integration `coding-agents` is changed only if TARGET is its name or pid.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer policy apply policy.yaml\n  cameleer policy apply policy.yaml 'cursor-*'"
)]
pub(crate) struct Apply {
    /// The policy
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

#[derive(Default, Serialize, Deserialize)]
struct Applied {
    results: Vec<PolicyReport>,
}

impl Apply {
    pub(super) async fn run(self, output: Output) -> Result {
        let (_, file) = super::read(&self.file)?;
        let integrations = self.integrations().await?;
        if integrations.len() > 1 {
            let checked = ask_all::<PolicyReport>(&integrations, &Command::CheckPolicy(file.clone())).await;
            for (integration, answer) in integrations.iter().zip(checked) {
                answer.map_err(|error| {
                    error.hint(format!("that is for {}; nothing was changed", integration.name()))
                })?;
            }
        }
        let answers = ask_all::<PolicyReport>(&integrations, &Command::ApplyPolicy(file)).await;
        let answers = answers.into_iter().map(|answer| Ok(Applied { results: vec![answer?] })).collect();
        let applied = Gathered::merged(&integrations, answers, |all: &mut Applied, more| {
            all.results.extend(more.results)
        })?;
        applied.report(output, |Applied { results }| {
            super::warn(results);
            let line = |PolicyReport { integration, hash, rules, changed, .. }: &PolicyReport| {
                let verb = if *changed { "is now" } else { "was already" };
                format!("policy {hash} {verb} in force in {integration}, with {rules} rule(s)")
            };
            results.iter().map(line).collect::<Vec<_>>().join("\n")
        })
    }

    /// A policy for servers would take the place of the rules for the coding agents' shell, so those must be named.
    async fn integrations(&self) -> Result<Vec<Integration>> {
        let mut integrations = self.target.chosen().await?;
        let is_named =
            self.target.url.is_some() || self.target.target.as_deref().is_some_and(|it| !is_pattern(it));
        if is_named || integrations.iter().all(|it| it.name() != CODING_AGENTS) {
            return Ok(integrations);
        }
        integrations.retain(|it| it.name() != CODING_AGENTS);
        let message = format!("`{CODING_AGENTS}` keeps its policy unless it is named");
        if integrations.is_empty() {
            return Err(Error::new(
                ErrorCode::NoIntegration,
                format!("{message}, and no other integration matches"),
            ));
        }
        output::note(&message);
        Ok(integrations)
    }
}
