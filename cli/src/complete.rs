//! What a shell offers at Tab: the names, tools and handles of the integrations that run now.

use std::time::Duration;

use cameleer_control_proto::Command;
use cameleer_control_proto::reply::{Approvals, ToolList};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use serde::de::DeserializeOwned;

use crate::target::{self, Target};

/// The variable by which a shell's script asks.
pub(crate) const VARIABLE: &str = "CAMELEER_COMPLETE";
/// A frozen integration must not freeze the shell.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) fn integrations() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let (stopped, running) =
            target::instances().map(|(home, running)| (home.known_names(), running)).unwrap_or_default();
        candidates(running.into_iter().map(|it| it.name).chain(stopped))
    })
}

pub(crate) fn tools() -> ArgValueCandidates {
    ArgValueCandidates::new(|| candidates(tool_names()))
}

pub(crate) fn handles() -> ArgValueCandidates {
    ArgValueCandidates::new(waiting)
}

pub(crate) fn tools_and_handles() -> ArgValueCandidates {
    ArgValueCandidates::new(|| candidates(tool_names()).into_iter().chain(waiting()).collect())
}

fn tool_names() -> impl Iterator<Item = String> {
    ask::<ToolList>(&Command::List).into_iter().flat_map(|list| list.tools).map(|tool| tool.name)
}

fn waiting() -> Vec<CompletionCandidate> {
    let calls =
        ask::<Approvals>(&Command::Approvals { after: None }).into_iter().flat_map(|all| all.approvals);
    calls.map(|call| CompletionCandidate::new(call.handle).help(Some(call.tool.into()))).collect()
}

fn candidates(words: impl Iterator<Item = String>) -> Vec<CompletionCandidate> {
    words.collect::<std::collections::BTreeSet<_>>().into_iter().map(CompletionCandidate::new).collect()
}

fn ask<T: DeserializeOwned>(command: &Command) -> Vec<T> {
    let answers = async {
        let all = Target::default().all().await.unwrap_or_default();
        let answers = futures_util::future::join_all(
            all.iter().map(|it| tokio::time::timeout(PATIENCE, it.send(command))),
        );
        answers.await.into_iter().flatten().flatten().collect()
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map(|runtime| runtime.block_on(answers))
        .unwrap_or_default()
}
