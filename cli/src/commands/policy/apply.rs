use std::path::PathBuf;

use cameleer_control_proto::Command;
use cameleer_control_proto::reply::PolicyReport;
use serde::{Deserialize, Serialize};

use crate::commands::gathered::Gathered;
use crate::exit::Result;
use crate::output::Output;
use crate::target::{Target, ask_all};

/// Put a policy in force
///
/// When this returns, no write starts under the old one, on any replica. If the file has a fault, for any integration
/// that TARGET names, the old policy stays. It lasts across restarts, until a process is started with a changed --policy.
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
        let integrations = self.target.chosen().await?;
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
}
