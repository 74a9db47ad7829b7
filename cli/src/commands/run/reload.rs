//! `--dev`: reloads the routes when a file that they come from changes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cameleer_routes::Routes;
use cameleer_runtime_agent::AiRegistry;

use super::plan::ReadOnce;
use super::{Run, Sources};
use crate::exit::{self, Result};

const POLL: Duration = Duration::from_millis(200);

/// The contents of the route, property, policy and imported files, and of the files that those name.
#[derive(PartialEq)]
pub(super) struct Seen(Vec<Option<Vec<u8>>>);

impl Seen {
    pub(super) fn now(sources: &Sources) -> Self {
        let own: Vec<_> =
            sources.route_files().into_iter().map(PathBuf::from).chain(sources.property_files()).collect();
        Self(
            own.iter()
                .cloned()
                .chain(own.iter().flat_map(|file| named_in(file)))
                .chain(sources.import.clone())
                .chain(sources.policy.clone())
                .map(|file| std::fs::read(file).ok())
                .collect(),
        )
    }
}

/// The schemas, statements and texts that `file` reads at start.
fn named_in(file: &Path) -> Vec<PathBuf> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let words = text
        .split(|c: char| c.is_whitespace() || "\"'?&,}".contains(c))
        .filter(|word| !word.contains("sqlite:"));
    let names = words.filter_map(|word| word.split_once("file:").or(word.split_once("classpath:")));
    names.map(|(_, name)| file.with_file_name("").join(name)).filter(|named| named.is_file()).collect()
}

/// Never returns.
pub(super) async fn watch(
    run: &Run,
    mut loaded: Seen,
    at_start: &ReadOnce,
    routes: &mut Routes,
    registry: &AiRegistry,
) {
    let mut before = None;
    loop {
        tokio::time::sleep(POLL).await;
        let now = Seen::now(&run.sources);
        // A file that is being saved is read only once it has stopped changing.
        if now == loaded || before.as_ref() != Some(&now) {
            before = Some(now);
            continue;
        }
        loaded = now;
        if let Err(error) = reload(run, at_start, routes, registry).await {
            error.message.lines().for_each(|fault| tracing::error!("{fault}"));
            tracing::warn!("the old routes keep running");
        }
    }
}

async fn reload(run: &Run, at_start: &ReadOnce, routes: &mut Routes, registry: &AiRegistry) -> Result<()> {
    let plan = run.plan()?;
    routes.reload(plan.routes).await.map_err(exit::invalid)?;
    if let Some(policy) = &plan.config.policy {
        registry.start_with_policy(policy).await.map_err(exit::invalid)?;
    }
    for name in at_start.changed_in(&plan.read_once) {
        tracing::warn!("the change of `{name}` is not applied: it needs a restart");
    }
    tracing::info!("reloaded the routes");
    Ok(())
}
