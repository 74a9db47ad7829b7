//! The commands that search and prune the chain.

use cameleer_control_proto::audit::Head;
use cameleer_control_proto::command::AuditSearch;
use cameleer_control_proto::reply::AuditPage;
use cameleer_control_proto::{Error, ErrorCode};

use super::Integration;
use crate::audit::Wanted;
use crate::limits::JsonLimits;
use crate::operator::Operator;

pub(super) async fn search(
    integration: &Integration,
    asked: AuditSearch,
    limits: JsonLimits,
) -> Result<AuditPage, Error> {
    let AuditSearch { mut after, last, tool, principal, decision, arguments } = asked;
    let chain = &integration.chain;
    let digest = arguments.map(|given| {
        // A record's digest is of the arguments as they ran, where the tool is known that reads them.
        let accepted = tool
            .as_deref()
            .and_then(|name| integration.catalog.tool(name)?.definition.accept(given.clone(), limits).ok());
        integration.store.digests().value(&accepted.map_or(given, |prepared| prepared.arguments.into()))
    });
    let decision = decision.map(|it| it.to_string());
    let through = chain.last_seq().await?;
    let wanted =
        || Wanted::new(tool.as_deref(), principal.as_deref(), digest.as_deref(), decision.as_deref());
    if let Some(most) = last {
        after = chain
            .last_records(wanted(), after, through, most)
            .await?
            .last()
            .map_or(through, |(seq, _)| seq - 1);
    }
    Ok(chain.find_records(wanted(), after, through).await?)
}

pub(super) async fn prune(integration: &Integration, last: Head, operator: &Operator) -> Result<(), Error> {
    let failed = |why: String| Error::new(ErrorCode::Failed, format!("nothing was pruned: {why}"));
    integration.mirror.catch_up().await;
    if let Some(file) = integration.mirror.path()
        && integration.mirror.has_through().await < last.seq
    {
        return Err(failed(format!("the audit file {} does not have those records yet", file.display())));
    }
    let seq = last.seq;
    if !integration.chain.prune(last, operator.to_string()).await? {
        return Err(failed(format!("the store's record {seq} is not the one that was archived")));
    }
    while !integration.envelope.sweep().await? {}
    integration.mirror.catch_up().await;
    Ok(())
}
