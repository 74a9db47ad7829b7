//! The audit chain. The store gives each record its time, its `seq` and its `prev`.

use std::path::PathBuf;
use std::sync::Arc;

use cameleer_control_proto::audit::{Entry, Head, Problem, Record, Verifier};
use cameleer_control_proto::reply::AuditPage;
use futures_util::future::Either;

use super::archive::Archive;
use super::{Result, tree};
use crate::store::{BLOCK, Store, Tx};

/// Lines in one read, so that calls are not held up by an export.
const PAGE: u64 = 2000;

/// The chain in a store.
#[derive(Clone)]
pub(crate) struct Chain {
    pub(super) store: Arc<Store>,
    pub(super) archive: Archive,
    /// The integration's.
    pub(super) name: Arc<str>,
}

impl Chain {
    /// `archive` is the folder that old records move to.
    pub(crate) fn new(store: Arc<Store>, name: &str, archive: Option<PathBuf>) -> Self {
        Self { store, name: name.into(), archive: Archive::at(archive) }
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
    pub(crate) fn append(&self, entry: &Entry) -> impl Future<Output = Result<()>> + use<> {
        // What an operator did is synced before the operator hears of it.
        if entry.approver.is_some() {
            Either::Left(self.record(entry.clone()))
        } else {
            Either::Right(self.store.commit_record(entry))
        }
    }

    /// Commits and syncs a record, whether or not anyone waits for that.
    pub(crate) fn record(&self, entry: Entry) -> impl Future<Output = Result<()>> + use<> {
        self.store.sync_record(entry)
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

    /// The next lines, from the archives or the store.
    pub(crate) async fn audit_page(&self, after: u64, through: u64) -> Result<AuditPage> {
        let archive = self.archive.clone();
        let read = move |tx: &mut Tx<'_>| {
            let mut page = AuditPage { next: after, ..AuditPage::default() };
            let mut after = after.max(tx.totals.pruned);
            while after < through.min(tx.totals.archived) && !archive.has(after / BLOCK) {
                page.missing += BLOCK - after % BLOCK;
                after += BLOCK - after % BLOCK;
            }
            for (seq, line) in archive.lines(tx, after, through, PAGE)? {
                page.next = seq;
                page.lines.push(line);
            }
            Ok(page)
        };
        self.store.read_aside(read).await
    }

    /// Reads all of it, and says what is first wrong with it.
    pub(crate) async fn problem(&self) -> Result<Option<Problem>> {
        let mut verifier = Verifier::default().expecting(self.head().await?);
        let mut page = self.audit_page(0, u64::MAX).await?;
        while !page.lines.is_empty() {
            page.lines.iter().for_each(|line| verifier.push(line.as_bytes()));
            page = self.audit_page(page.next, u64::MAX).await?;
        }
        Ok(verifier.finish().problem)
    }

    /// Lets a chain without records carry on from `head`. A chain that has some is left alone.
    pub(crate) async fn continue_from(&self, head: Head) -> Result<()> {
        let carry_on = move |tx: &mut Tx<'_>| {
            if tx.totals.head.seq > 0 || head.seq == 0 {
                return Ok(());
            }
            tx.totals.head = head.clone();
            tree::forget(tx)?;
            prune_through(tx, &head, Entry::default());
            Ok(())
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
            prune_through(tx, &Head { seq, hash }, Entry::default());
            Ok(())
        };
        self.store.commit(trim).await
    }

    /// Drops the records through `last`, with their archives, and says whether that is one of them.
    pub(crate) async fn prune(&self, last: Head, operator: String) -> Result<bool> {
        while self.extend_tree().await? {}
        let archive = self.archive.clone();
        let prune = move |tx: &mut Tx<'_>| {
            // The record after it names it too, and is there even if its own archive has gone.
            let is_ours = match archive.lines(tx, last.seq, last.seq + 1, 1)?.pop() {
                Some((_, next)) => serde_json::from_str::<Record>(&next)?.prev == last.hash,
                None => tx.totals.head == last,
            };
            if !is_ours || last.seq <= tx.totals.pruned {
                return Ok(None);
            }
            let blocks = tx.totals.pruned / BLOCK..last.seq.min(tx.totals.archived) / BLOCK;
            let subtrees = tree::note_pruned(tx, &archive, last.seq)?;
            prune_through(
                tx,
                &last,
                Entry { operator: Some(operator.clone()), subtrees, ..Entry::default() },
            );
            Ok(Some(blocks))
        };
        let Some(blocks) = self.store.sync(prune).await? else { return Ok(false) };
        let archive = self.archive.clone();
        super::blocking(move || archive.remove(blocks)).await?;
        Ok(true)
    }
}

/// From here on nobody is shown those records. Removing them takes long, and is left to the sweep.
fn prune_through(tx: &mut Tx<'_>, last: &Head, Entry { operator, subtrees, .. }: Entry) {
    tx.totals.pruned = last.seq;
    tx.totals.indexed_blocks = tx.totals.indexed_blocks.max(last.seq / BLOCK);
    tx.append(&Entry { operator, subtrees, ..Entry::pruned(last) });
}
