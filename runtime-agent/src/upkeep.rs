//! The chores of a running process: what dead processes left, what has expired, and the audit file.

use std::time::Duration;

use crate::{AiRegistry, StoreError, audit_file};

const PERIOD: Duration = Duration::from_millis(250);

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

pub(crate) async fn round(registry: &AiRegistry) -> Result<(), StoreError> {
    let (store, config) = (&registry.0.store, &registry.0.config);
    audit_file::catch_up(registry).await;
    registry.record_switches().await?;
    registry.follow_pins().await?;
    recover(registry).await?;
    store.sweep().await?;
    if config.in_memory {
        let mirrored =
            if config.audit.file.is_some() { registry.0.mirror.lock().await.seq } else { u64::MAX };
        store.trim(config.audit.max_records, mirrored).await?;
    }
    Ok(())
}

pub(crate) async fn recover(registry: &AiRegistry) -> Result<(), StoreError> {
    let interrupted = registry.0.store.recover().await?;
    if interrupted > 0 {
        tracing::warn!("a process died with {interrupted} call(s) running: their outcome is unknown");
    }
    Ok(())
}
