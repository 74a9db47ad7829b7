//! What `disable` and `enable` share: how tools are chosen, and how each target is told and reported.

use cameleer_control_proto::command::Switch;
use cameleer_control_proto::reply::{SwitchResult, SwitchResults, SwitchRow};
use cameleer_control_proto::{Command, Error, ErrorCode, text};
use futures_util::future::join_all;
use serde::Serialize;

use crate::client::Integration;
use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::target::Target;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("which").args(["tool", "tag", "writes", "principal"]).required(true).multiple(true))]
pub(super) struct Selection {
    /// The tool's name, or a pattern such as 'delete_*'. With --tag or --writes, a single word is the TARGET
    #[arg(add = crate::complete::tools())]
    tool: Option<String>,
    #[command(flatten)]
    target: Target,
    /// The tools with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Every tool that is not read-only
    #[arg(long)]
    writes: bool,
    /// Only for this caller
    #[arg(long)]
    principal: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    results: &'a [SwitchResult],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    lifted: &'a [SwitchRow],
    /// Where the whole command failed, the document is an error too.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
}

impl Selection {
    pub(super) async fn send(self, command: impl FnOnce(Switch) -> Command, output: Output) -> Result {
        let Self { mut tool, mut target, tag, writes, principal } = self;
        if (tag.is_some() || writes) && target.target.is_none() {
            target.target = tool.take();
        }
        let command = command(Switch { tag, writes, principal, ..Switch::tool(tool.unwrap_or("*".into())) });
        let integrations = target.chosen_or_stopped().await?;
        let answers = join_all(integrations.iter().map(|it| tell(it, &command))).await;
        let mut all = SwitchResults::default();
        for (integration, answer) in integrations.iter().zip(answers) {
            match answer {
                Ok(more) => {
                    all.results.extend(more.results);
                    all.lifted.extend(more.lifted);
                }
                Err(error) => {
                    all.results.push(SwitchResult::Failed { integration: integration.name().into(), error })
                }
            }
        }
        report(&all, integrations.len() > 1, output)
    }
}

/// A switch can be set twice, so it goes to the store even if the process may have heard it.
async fn tell(integration: &Integration, command: &Command) -> Result<SwitchResults> {
    let silence = match integration.send(command).await {
        Err(error)
            if matches!(error.code, ErrorCode::NoAnswer | ErrorCode::OutcomeUnknown)
                && integration.home().is_some() =>
        {
            error
        }
        answer => return answer,
    };
    match async { integration.store().await?.send(command).await }.await {
        Ok(results) => {
            output::warn(&format!(
                "{silence}; the switch was written to its store, and binds it when it wakes or restarts"
            ));
            Ok(results)
        }
        Err(error) if error.code == ErrorCode::UnknownTool => Err(error),
        Err(error) => Err(Error::new(silence.code, format!("THE SWITCH IS NOT SET: {silence}, and {error}"))
            .hint(format!(
                "end it with `cameleer stop --force {}`, and give this command again with that name",
                integration.name()
            ))),
    }
}

fn report(SwitchResults { results, lifted }: &SwitchResults, is_several: bool, output: Output) -> Result {
    let errors: Vec<_> = results
        .iter()
        .filter_map(|it| if let SwitchResult::Failed { error, .. } = it { Some(error) } else { None })
        .collect();
    let mut lines = Vec::new();
    let mut warnings = Vec::new();
    lines.extend(
        lifted.iter().map(|switch| format!("lifted the switch {}", text::visible(&switch.to_string()))),
    );
    for result in results {
        let SwitchResult::Done { integration, tool, status, running, cancelled, warning } = result else {
            continue;
        };
        let place = if is_several { format!(" in {integration}") } else { String::new() };
        lines.push(text::visible(&format!("tool {tool} {status}{place}")).into_owned());
        let remarks = [
            warning.as_ref().map(|warning| if is_several { format!("{integration}: {warning}") } else { warning.clone() }),
            (*running > 0).then(|| format!("{running} call(s) of {tool}{place} started before, and are still running: see `cameleer tool calls`, and --cancel")),
            (*cancelled > 0).then(|| format!("{cancelled} running call(s) of {tool}{place} were stopped; any that may have had an effect now waits in `cameleer tool approvals`")),
        ];
        warnings
            .extend(remarks.into_iter().flatten().filter(|it| !warnings.contains(it)).collect::<Vec<_>>());
    }
    output.report(
        &Report { results, lifted, error: errors.first().copied().filter(|_| results.len() == 1) },
        |_| lines.join("\n"),
    )?;
    warnings.iter().for_each(|warning| output::warn(warning));
    errors.iter().filter(|_| !output.json).for_each(|error| output::complain(error));
    Ok(errors.into_iter().map(Exit::from).max().unwrap_or(Exit::Done))
}
