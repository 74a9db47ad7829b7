//! The commands that search and prune the chain.

use cameleer_control_proto::audit::Head;
use cameleer_control_proto::command::AuditSearch;
use cameleer_control_proto::reply::AuditPage;
use cameleer_control_proto::{Error, ErrorCode};

use super::operator::Operator;
use crate::audit::mirror;
use crate::host::AiRegistry;
use crate::store::Wanted;

pub(super) async fn search(registry: &AiRegistry, asked: AuditSearch) -> Result<AuditPage, Error> {
    let (store, AuditSearch { mut after, last, tool, principal, decision, arguments }) =
        (&registry.0.store, asked);
    let digest = arguments.map(|given| {
        // A record's digest is of the arguments as they ran, where the tool is known that reads them.
        let accepted = tool.as_deref().and_then(|name| {
            registry.tool(name)?.definition.accept(given.clone(), registry.0.config.limits.json).ok()
        });
        store.digests().value(&accepted.map_or(given, |prepared| prepared.arguments.into()))
    });
    let (decision, through) = (decision.map(|it| it.to_string()), store.last_seq().await?);
    let wanted =
        || Wanted::new(tool.as_deref(), principal.as_deref(), digest.as_deref(), decision.as_deref());
    if let Some(most) = last {
        after = store
            .last_records(wanted(), after, through, most)
            .await?
            .last()
            .map_or(through, |(seq, _)| seq - 1);
    }
    Ok(store.find_records(wanted(), after, through).await?)
}

pub(super) async fn prune(registry: &AiRegistry, last: Head, operator: &Operator) -> Result<(), Error> {
    let (store, failed) = (&registry.0.store, |why: String| {
        Error::new(ErrorCode::Failed, format!("nothing was pruned: {why}"))
    });
    mirror::catch_up(registry).await;
    if let Some(file) = &registry.0.config.audit.file
        && registry.0.mirror.lock().await.seq < last.seq
    {
        return Err(failed(format!("the audit file {} does not have those records yet", file.display())));
    }
    let seq = last.seq;
    if !store.prune(last, operator.to_string()).await? {
        return Err(failed(format!("the store's record {seq} is not the one that was archived")));
    }
    while !store.sweep().await? {}
    mirror::catch_up(registry).await;
    Ok(())
}
