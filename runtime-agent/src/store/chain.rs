//! The audit chain. The store gives each record its time, its `seq` and its `prev`.

use cameleer_control_proto::audit::{Entry, Head, Record};
use cameleer_control_proto::reply::AuditPage;
use futures_util::future::Either;

use super::database::Tx;
use super::writer::Need;
use super::{Result, Store};

/// Lines in one read, so that calls are not held up by an export.
const PAGE: u64 = 2000;

impl Store {
    /// Commits a record that goes with no change of state. It is synced within a second.
    pub(crate) fn append(&self, entry: Box<Entry>) -> impl Future<Output = Result<()>> {
        let is_an_operators = entry.approver.is_some();
        let append = move |tx: &mut Tx<'_>| tx.append(&entry);
        // What an operator did is synced before the operator hears of it.
        if is_an_operators {
            Either::Left(self.writer.run(Need::Sync, append))
        } else {
            Either::Right(self.writer.run_with_others(append))
        }
    }

    /// Commits and syncs a record, whether or not anyone waits for that.
    pub(crate) fn record(&self, entry: Entry) -> impl Future<Output = Result<()>> + use<> {
        self.writer.run(Need::Sync, move |tx| tx.append(&entry))
    }

    /// Syncs the chain, and names its last record.
    pub(crate) async fn head(&self) -> Result<Head> {
        let read = |tx: &mut Tx<'_>| Ok((tx.summary.synced, tx.summary.head.clone()));
        match self.writer.run(Need::Read, read).await? {
            // A read can share a transaction with writes, but then `synced` is from before them.
            (synced, head) if synced >= head.seq => Ok(head),
            _ => Ok(self.writer.run(Need::Sync, read).await?.1),
        }
    }

    /// The `seq` of the last record.
    pub(crate) async fn last_seq(&self) -> Result<u64> {
        self.writer.run(Need::Read, |tx| Ok(tx.summary.head.seq)).await
    }

    /// The `seq` of the last record that is on the disk.
    pub(crate) async fn synced(&self) -> Result<u64> {
        self.writer.run(Need::Read, |tx| Ok(tx.summary.synced)).await
    }

    pub(crate) async fn audit_page(&self, after: u64, through: u64) -> Result<AuditPage> {
        let rows = self.reader().run(Need::Read, move |tx| tx.audit_lines(after, through, PAGE)).await?;
        let next = rows.last().map_or(after, |(seq, _)| *seq);
        Ok(AuditPage { lines: rows.into_iter().map(|(_, line)| line).collect(), next })
    }

    /// Lets a chain without records carry on from `head`. A chain that has some is left alone.
    pub(crate) async fn continue_from(&self, head: Head) -> Result<()> {
        let carry_on = move |tx: &mut Tx<'_>| {
            if tx.summary.head.seq > 0 || head.seq == 0 {
                return Ok(());
            }
            tx.summary.head = head.clone();
            tx.prune(&head, None)
        };
        self.writer.run(Need::Sync, carry_on).await
    }

    /// Drops all but the last `keep` records once there are twice as many, but none after `at_most`.
    pub(crate) async fn trim(&self, keep: u64, at_most: u64) -> Result<()> {
        let trim = move |tx: &mut Tx<'_>| {
            let through = tx.summary.head.seq.saturating_sub(keep).min(at_most);
            // Each trim adds a record, so it must remove several.
            if tx.audit_lines(0, through.saturating_sub(keep.max(10)), 1)?.is_empty() {
                return Ok(());
            }
            let Some((_, line)) = tx.audit_lines(through - 1, through, 1)?.pop() else { return Ok(()) };
            let Record { seq, hash, .. } = serde_json::from_str(&line)?;
            tx.prune(&Head { seq, hash }, None)
        };
        self.writer.run(Need::Commit, trim).await
    }

    /// Drops the records through `last`, and says whether that is one of them.
    pub(crate) async fn prune(&self, last: Head, operator: String) -> Result<bool> {
        let prune =
            move |tx: &mut Tx<'_>| match tx.audit_lines(last.seq.saturating_sub(1), last.seq, 1)?.pop() {
                Some((_, line)) if serde_json::from_str::<Record>(&line)?.hash == last.hash => {
                    tx.prune(&last, Some(operator.clone())).map(|()| true)
                }
                _ => Ok(false),
            };
        self.writer.run(Need::Sync, prune).await
    }
}

impl Tx<'_> {
    /// From here on nobody is shown those records. Removing them takes long, and is left to the sweep.
    fn prune(&mut self, last: &Head, operator: Option<String>) -> Result<()> {
        self.summary.pruned = last.seq;
        self.summary.indexed_blocks = self.summary.indexed_blocks.max(last.seq / super::lookup::BLOCK);
        self.append(&Entry { operator, ..Entry::pruned(last) })
    }
}
