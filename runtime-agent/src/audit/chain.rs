//! The audit chain. The store gives each record its time, its `seq` and its `prev`.

use std::sync::Arc;

use cameleer_control_proto::audit::{Entry, Head, Record};
use cameleer_control_proto::reply::AuditPage;
use futures_util::future::Either;

use crate::store::{BLOCK, Store, StoreError, Tx};

/// Lines in one read, so that calls are not held up by an export.
const PAGE: u64 = 2000;

type Result<T> = std::result::Result<T, StoreError>;

/// The chain in a store.
#[derive(Clone)]
pub(crate) struct Chain {
    pub(super) store: Arc<Store>,
}

impl Chain {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store }
    }

    /// The last `most` records, oldest first.
    pub(crate) async fn last(&self, most: u64) -> Result<Vec<Record>> {
        let last = self.head().await?.seq;
        let mut records = Vec::new();
        let mut after = last.saturating_sub(most);
        loop {
            let page = self.audit_page(after, last).await?;
            if page.lines.is_empty() {
                return Ok(records);
            }
            for line in &page.lines {
                records.push(serde_json::from_str(line)?);
            }
            after = page.next;
        }
    }

    /// Commits a record that goes with no change of state. It is synced within a second.
    pub(crate) fn append(&self, entry: Box<Entry>) -> impl Future<Output = Result<()>> {
        let is_an_operators = entry.approver.is_some();
        let append = move |tx: &mut Tx<'_>| tx.append(&entry);
        // What an operator did is synced before the operator hears of it.
        if is_an_operators {
            Either::Left(self.store.sync(append))
        } else {
            Either::Right(self.store.commit_with_others(append))
        }
    }

    /// Commits and syncs a record, whether or not anyone waits for that.
    pub(crate) fn record(&self, entry: Entry) -> impl Future<Output = Result<()>> + use<> {
        self.store.sync(move |tx| tx.append(&entry))
    }

    /// Syncs the chain, and names its last record.
    pub(crate) async fn head(&self) -> Result<Head> {
        let read = |tx: &mut Tx<'_>| Ok((tx.totals.synced, tx.totals.head.clone()));
        match self.store.read(read).await? {
            // A read can share a transaction with writes, but then `synced` is from before them.
            (synced, head) if synced >= head.seq => Ok(head),
            _ => Ok(self.store.sync(read).await?.1),
        }
    }

    /// The `seq` of the last record.
    pub(crate) async fn last_seq(&self) -> Result<u64> {
        self.store.read(|tx| Ok(tx.totals.head.seq)).await
    }

    /// The `seq` of the last record that is on the disk.
    pub(crate) async fn synced(&self) -> Result<u64> {
        self.store.read(|tx| Ok(tx.totals.synced)).await
    }

    pub(crate) async fn audit_page(&self, after: u64, through: u64) -> Result<AuditPage> {
        let rows = self.store.read_aside(move |tx| tx.audit_lines(after, through, PAGE)).await?;
        let next = rows.last().map_or(after, |(seq, _)| *seq);
        Ok(AuditPage { lines: rows.into_iter().map(|(_, line)| line).collect(), next })
    }

    /// Lets a chain without records carry on from `head`. A chain that has some is left alone.
    pub(crate) async fn continue_from(&self, head: Head) -> Result<()> {
        let carry_on = move |tx: &mut Tx<'_>| {
            if tx.totals.head.seq > 0 || head.seq == 0 {
                return Ok(());
            }
            tx.totals.head = head.clone();
            prune_through(tx, &head, None)
        };
        self.store.sync(carry_on).await
    }

    /// Drops all but the last `keep` records once there are twice as many, but none after `at_most`.
    pub(crate) async fn trim(&self, keep: u64, at_most: u64) -> Result<()> {
        let trim = move |tx: &mut Tx<'_>| {
            let through = tx.totals.head.seq.saturating_sub(keep).min(at_most);
            // Each trim adds a record, so it must remove several.
            if tx.audit_lines(0, through.saturating_sub(keep.max(10)), 1)?.is_empty() {
                return Ok(());
            }
            let Some((_, line)) = tx.audit_lines(through - 1, through, 1)?.pop() else { return Ok(()) };
            let Record { seq, hash, .. } = serde_json::from_str(&line)?;
            prune_through(tx, &Head { seq, hash }, None)
        };
        self.store.commit(trim).await
    }

    /// Drops the records through `last`, and says whether that is one of them.
    pub(crate) async fn prune(&self, last: Head, operator: String) -> Result<bool> {
        let prune =
            move |tx: &mut Tx<'_>| match tx.audit_lines(last.seq.saturating_sub(1), last.seq, 1)?.pop() {
                Some((_, line)) if serde_json::from_str::<Record>(&line)?.hash == last.hash => {
                    prune_through(tx, &last, Some(operator.clone())).map(|()| true)
                }
                _ => Ok(false),
            };
        self.store.sync(prune).await
    }
}

/// From here on nobody is shown those records. Removing them takes long, and is left to the sweep.
fn prune_through(tx: &mut Tx<'_>, last: &Head, operator: Option<String>) -> Result<()> {
    tx.totals.pruned = last.seq;
    tx.totals.indexed_blocks = tx.totals.indexed_blocks.max(last.seq / BLOCK);
    tx.append(&Entry { operator, ..Entry::pruned(last) })
}
