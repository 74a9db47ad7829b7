//! The `camel.ai.audit.*` properties, and the chores that they set: the journal's window, archives and checkpoints.

use std::path::PathBuf;
use std::time::Duration;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::registry::AiRegistry;
use crate::control::Integration;
use crate::options::Options;
use crate::store::StoreError;

const PERIOD: Duration = Duration::from_millis(250);
/// After a failure, which would most likely only be met again.
const REST: Duration = Duration::from_secs(10);
/// How long a round may archive, so that the other chores get their turn.
const STINT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub(crate) struct AuditConfig {
    pub(crate) enabled: bool,
    pub(crate) max_records: u64,
    pub(crate) files: AuditFiles,
    archive_after: Duration,
    most_stored: u64,
    checkpoint_interval: Duration,
}

/// Those that are configured. A command on a stopped integration needs them too.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AuditFiles {
    pub(crate) audit_file: Option<PathBuf>,
    pub(super) archive_dir: Option<PathBuf>,
    key_file: Option<PathBuf>,
    checkpoint_file: Option<PathBuf>,
}

impl AuditConfig {
    pub(super) fn read(options: &mut Options) -> Self {
        let mut path = |name| options.path(name).map(|path| std::path::absolute(&path).unwrap_or(path));
        let files = AuditFiles {
            audit_file: path("camel.ai.audit.file"),
            archive_dir: path("camel.ai.audit.archive-dir"),
            key_file: path("camel.ai.audit.key-file"),
            checkpoint_file: path("camel.ai.audit.checkpoint-file"),
        };
        Self {
            enabled: options.flag("camel.ai.audit.enabled").unwrap_or(true),
            max_records: options.number::<u32>("camel.ai.audit.max-records").unwrap_or(1000).into(),
            files,
            archive_after: options
                .period("camel.ai.audit.archive-after")
                .unwrap_or(Duration::from_hours(30 * 24)),
            most_stored: options.number("camel.ai.audit.max-stored-records").unwrap_or(10_000_000),
            checkpoint_interval: options
                .period("camel.ai.audit.checkpoint-interval")
                .unwrap_or(Duration::from_mins(1)),
        }
    }
}

impl AuditFiles {
    /// A replica's own disk may go with its container, so replicas archive only where they are told to.
    pub(super) fn archive_dir(&self, home: &Home, name: &str, is_beside_store: bool) -> Option<PathBuf> {
        self.archive_dir.clone().or(is_beside_store.then(|| home.state_dir(name).join("archive")))
    }

    pub(super) fn key_file(&self, home: &Home, name: &str) -> PathBuf {
        self.key_file.clone().unwrap_or_else(|| home.keys_dir().join(format!("{name}.key")))
    }

    pub(super) fn checkpoint_file(&self, home: &Home, name: &str) -> PathBuf {
        self.checkpoint_file.clone().unwrap_or_else(|| home.keys_dir().join(format!("{name}.checkpoint")))
    }
}

/// Does the chores until it is dropped.
pub(super) async fn keep(registry: AiRegistry) {
    let interval = registry.config().audit.checkpoint_interval;
    let mut signed = (Instant::now(), 0);
    let mut complaint = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        let mut problem = match round(&registry).await {
            // A store that cannot be written has said so itself.
            Err(error @ (StoreError::Damaged(_) | StoreError::Unavailable(_)))
                if registry.parts().store.failure().is_none() =>
            {
                Some(format!("old records or journal entries stay in the store: {error}"))
            }
            _ => None,
        };
        if signed.0.elapsed() >= interval {
            signed.0 = Instant::now();
            match sign_if_new(registry.parts(), signed.1).await {
                Ok(seq) => signed.1 = seq,
                Err(error) => problem = Some(in_words(&error)),
            }
        }
        if let Some(problem) = problem {
            if complaint.as_ref() != Some(&problem) {
                tracing::error!("{problem}");
            }
            complaint = Some(problem);
            tokio::time::sleep(REST.min(interval)).await;
        }
    }
}

/// Signs a checkpoint at a stop, since the last records would otherwise be under none.
pub(super) async fn sign_off(integration: &Integration) {
    if let Err(error) = sign_if_new(integration, 0).await {
        tracing::error!("{}", in_words(&error));
    }
}

async fn round(registry: &AiRegistry) -> Result<(), StoreError> {
    let Integration { store, chain, mirror, .. } = &**registry.parts();
    let config = registry.config();
    let window = config.limits.journal_window;
    chain.apply_journal_window(window).await?;
    while chain.extend_tree().await? {}
    let before = store.now() - config.audit.archive_after.max(window);
    let started = Instant::now();
    while started.elapsed() < STINT
        && chain.archive_block(before, config.audit.most_stored, mirror.has_through().await).await?
    {}
    Ok(())
}

/// Signs if there are records after `signed`, and returns the last of them.
async fn sign_if_new(integration: &Integration, signed: u64) -> Result<u64, Error> {
    let last = integration.chain.last_seq().await?;
    if last == signed {
        return Ok(last);
    }
    match integration.notary.checkpoint().await {
        Err(error) if error.code != ErrorCode::Unsupported => Err(error),
        _ => Ok(last),
    }
}

fn in_words(error: &Error) -> String {
    error.hint.as_ref().map_or_else(|| error.to_string(), |hint| format!("{error}; {hint}"))
}
