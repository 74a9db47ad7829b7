//! The chores of a running process: what dead processes left, what has expired, and the audit file.

use std::sync::Arc;
use std::time::Duration;

use super::registry::AiRegistry;
use crate::audit::mirror;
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
    let (mut changes, mut told, mut has_changed) = (registry.changes(), Vec::new(), true);
    loop {
        registry.cancel_held_calls();
        // What the store does not take now is tried again.
        let _ = registry.tell_reading(&mut told).await;
        if let Some(tools) =
            std::mem::take(&mut has_changed).then(|| registry.subjects()).filter(|tools| *tools != remembered)
        {
            match registry.0.store.remember_tools(tools.clone()).await {
                Ok(()) => remembered = tools,
                Err(_) => has_changed = true,
            }
        }
        has_changed |= tokio::time::timeout(PERIOD, changes.changed()).await.is_ok();
    }
}

pub(crate) async fn round(registry: &AiRegistry) -> Result<(), StoreError> {
    let (store, config) = (&registry.0.store, &registry.0.config);
    mirror::catch_up(registry).await;
    registry.record_switches().await?;
    registry.follow_pins().await?;
    recover(registry).await?;
    store.sweep().await?;
    for _ in 0..BLOCKS_IN_A_ROUND {
        if !store.index_block().await? {
            break;
        }
    }
    if config.store.is_memory() {
        let mirrored =
            if config.audit.file.is_some() { registry.0.mirror.lock().await.seq } else { u64::MAX };
        store.trim(config.audit.max_records, mirrored).await?;
    }
    Ok(())
}

pub(crate) async fn recover(registry: &AiRegistry) -> Result<(), StoreError> {
    let interrupted = registry.0.store.recover().await?;
    if interrupted > 0 {
        tracing::warn!("a process was lost with {interrupted} call(s) running: their outcome is unknown");
    }
    Ok(())
}
