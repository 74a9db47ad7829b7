//! The chores of a running process: what dead processes left, what has expired, and the audit file.

use std::sync::Arc;
use std::time::Duration;

use super::registry::AiRegistry;
use crate::control::Integration;
use crate::envelope::Envelope;
use crate::policy::Subject;
use crate::store::StoreError;

const PERIOD: Duration = Duration::from_millis(250);
/// Several times what the busiest store appends in a period.
const BLOCKS_IN_A_ROUND: usize = 64;

/// Does the chores until it is dropped.
pub(crate) async fn run(registry: AiRegistry) {
    let mut complaint = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        // Every chore is still due at the next round, and a store that cannot be written has said so itself.
        let damage = round(&registry).await.err().filter(|error| matches!(error, StoreError::Damaged(_)));
        let damage = damage.map(|error| error.to_string());
        if let Some(damage) = damage.as_ref().filter(|_| damage != complaint) {
            tracing::error!("{damage}");
        }
        complaint = damage;
    }
}

/// Keeps what other processes and operators know of this one up to date, and obeys their `--cancel`. No chore holds it up.
pub(crate) async fn keep_in_touch(registry: AiRegistry, mut remembered: Vec<Arc<Subject>>) {
    let Integration { catalog, envelope, .. } = &**registry.parts();
    let mut changes = registry.changes();
    let mut told = Vec::new();
    let mut has_changed = true;
    loop {
        envelope.cancel_held_calls();
        // What the store does not take now is tried again.
        let _ = envelope.tell_reading(&mut told).await;
        if let Some(tools) =
            std::mem::take(&mut has_changed).then(|| catalog.subjects()).filter(|tools| *tools != remembered)
        {
            match catalog.remember(tools.clone()).await {
                Ok(()) => remembered = tools,
                Err(_) => has_changed = true,
            }
        }
        has_changed |= tokio::time::timeout(PERIOD, changes.changed()).await.is_ok();
    }
}

pub(crate) async fn round(registry: &AiRegistry) -> Result<(), StoreError> {
    let Integration { store, chain, mirror, catalog, switchboard, envelope, .. } = &**registry.parts();
    mirror.catch_up().await;
    switchboard.record(store).await?;
    catalog.follow_pins().await?;
    recover(envelope).await?;
    envelope.sweep().await?;
    for _ in 0..BLOCKS_IN_A_ROUND {
        if !chain.index_block().await? {
            break;
        }
    }
    if store.address().is_memory() {
        chain.trim(registry.config().audit.max_records, mirror.has_through().await).await?;
    }
    envelope.rulebook.in_force().await.map(drop)
}

pub(crate) async fn recover(envelope: &Envelope) -> Result<(), StoreError> {
    let interrupted = envelope.recover().await?;
    if interrupted > 0 {
        tracing::warn!("a process was lost with {interrupted} call(s) running: their outcome is unknown");
    }
    Ok(())
}
