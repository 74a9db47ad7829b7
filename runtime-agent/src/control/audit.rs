//! The commands that search, erase and prune what is on record.

use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry, Head, Record};
use cameleer_control_proto::command::{AuditSearch, Erase};
use cameleer_control_proto::reply::{AuditRows, Erased};
use cameleer_control_proto::{Error, ErrorCode, text};
use tokio::time::Instant;

use super::Integration;
use crate::audit::{Search, Wanted};
use crate::limits::JsonLimits;
use crate::operator::{Operator, narrowing};
use crate::store::{RecordRow, StoreError};

/// A search answers after this long with what it has, so that its reader can show progress.
const STINT: Duration = Duration::from_millis(300);
const MOST_ROWS: usize = 2000;
const MOST_BYTES: usize = 4 << 20;
/// Of one call. Its repeats have a record each.
const MOST_RECORDS_SHOWN: usize = 200;
const HANDLE_LENGTH: usize = 16;

pub(super) async fn search(
    integration: &Integration,
    asked: AuditSearch,
    limits: JsonLimits,
) -> Result<AuditRows, Error> {
    let AuditSearch { after, through, backwards, most, grep, tool, principal, decision, arguments } = asked;
    let chain = &integration.chain;
    let digest = arguments.map(|given| {
        // A record's digest is of the arguments as they ran, where the tool is known that reads them.
        let accepted = tool
            .as_deref()
            .and_then(|name| integration.catalog.tool(name)?.definition.accept(given.clone(), limits).ok());
        integration.store.digests().value(&accepted.map_or(given, |prepared| prepared.arguments.into()))
    });
    let decision = decision.map(|it| it.to_string());
    let wanted = Wanted::new(tool.as_deref(), principal.as_deref(), digest.as_deref(), decision.as_deref())
        .with_text(narrowing("text", grep.as_deref())?.as_deref());
    let through = through.unwrap_or(u64::MAX).min(chain.last_seq().await?);
    let mut search = Search::new(wanted, after, through, backwards);

    let most = most.unwrap_or(MOST_ROWS).min(MOST_ROWS);
    let started = Instant::now();
    let mut rows = Vec::new();
    let mut bytes = 0;
    while rows.len() < most && bytes < MOST_BYTES && started.elapsed() < STINT {
        let Some(found) = search.next(chain, most - rows.len()).await? else { break };
        bytes += found.iter().map(|row| row.journal.len()).sum::<usize>();
        rows.extend(found.into_iter().map(|row| chain.with_journal(row)));
    }
    Ok(AuditRows { rows, after: search.after, through: search.through, missing: search.missing })
}

/// The records of the call that `name` means, oldest first. `through` is the one that says most.
pub(super) async fn show(integration: &Integration, name: &str) -> Result<AuditRows, Error> {
    let chain = &integration.chain;
    let last = chain.last_seq().await?;
    let seq = name.parse::<u64>().ok();
    let named = match seq {
        Some(seq) => {
            Search::new(Wanted::default(), seq.saturating_sub(1), seq, false).take(chain, 1).await?.pop()
        }
        None => parked_as(integration, name).await?,
    };
    let named = named.ok_or_else(|| {
        let what = if seq.is_some() { "record" } else { "call with the handle" };
        let message = format!("the chain of `{}` has no {what} `{}`", integration.name, text::cut(name, 64));
        Error::new(ErrorCode::UnknownRecord, message).hint("`cameleer audit log` lists the records")
    })?;

    let Entry { tool, principal, arguments_digest, call, handle, .. } = entry_of(&named)?;
    let wanted = Wanted::new(tool.as_deref(), principal.as_deref(), arguments_digest.as_deref(), None);
    // 0.1.0 gave a call no id.
    let wanted = match (call, handle) {
        (Some(call), _) => Some(wanted.with_field("call", &call)),
        (None, handle) => handle.map(|handle| wanted.with_field("handle", &handle)),
    };
    let mut rows = Vec::new();
    if let Some(wanted) = wanted {
        rows = Search::new(wanted, 0, last, false).take(chain, MOST_RECORDS_SHOWN).await?;
    }
    if rows.iter().all(|row| row.seq != named.seq) {
        rows.push(named);
    }
    let newest = rows.iter().rfind(|row| entry_of(row).is_ok_and(|entry| !entry.duplicate));
    let through = seq.or(newest.map(|row| row.seq)).unwrap_or(rows[0].seq);
    let rows = rows.into_iter().map(|row| chain.with_journal(row)).collect();
    Ok(AuditRows { rows, through, ..AuditRows::default() })
}

/// A record of the call that has waited under the handle that starts with `prefix`.
async fn parked_as(integration: &Integration, prefix: &str) -> Result<Option<RecordRow>, Error> {
    let decision = Decision::ApprovalRequired.to_string();
    let wanted =
        Wanted::new(None, None, None, Some(&decision)).with_field("handle", &prefix.to_ascii_lowercase());
    let most = if prefix.len() >= HANDLE_LENGTH { 1 } else { MOST_RECORDS_SHOWN };
    let mut found = integration.chain.last_records(wanted, most).await?;
    found.dedup_by_key(|row| entry_of(row).ok().and_then(|entry| entry.handle));
    if found.len() > 1 {
        let message = format!("several handles start with `{}`", text::cut(prefix, 64));
        return Err(Error::new(ErrorCode::AmbiguousHandle, message).hint("type more of it"));
    }
    Ok(found.pop())
}

fn entry_of(row: &RecordRow) -> Result<Entry, StoreError> {
    Ok(serde_json::from_str::<Record>(&row.line)?.entry)
}

pub(super) async fn erase(
    integration: &Integration,
    asked: Erase,
    operator: &Operator,
) -> Result<Erased, Error> {
    let principal = narrowing("principal", asked.principal.as_deref())?;
    let grep = narrowing("text", asked.grep.as_deref())?;
    let wanted = Wanted::new(None, principal.as_deref(), None, None).with_text(grep.as_deref());
    // The text is what must go, so the chain does not get it.
    let note = Some(if grep.is_some() { "the entries that hold a given text" } else { "all entries" }.into());
    let record = Entry { principal, operator: Some(operator.to_string()), note, ..Entry::default() };
    Ok(integration.chain.erase(wanted, record).await?)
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
