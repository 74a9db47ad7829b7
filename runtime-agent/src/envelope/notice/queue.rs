//! One channel's notices in the store.

use std::sync::Arc;
use std::time::Duration;

use crate::lifecycle::Time;
use crate::store::{NoticeRow, Store, StoreError, Tx};

/// How long one notice may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
/// How long a process has for the notices that it takes, before another may try.
const LEASE: Duration = Duration::from_mins(1);
/// How often to look for retries, and for what other processes have done.
pub(super) const LOOK: Duration = Duration::from_millis(500);
const CHANGES_AT_ONCE: u64 = 1000;

#[derive(Clone)]
pub(super) struct Queue {
    pub(super) store: Arc<Store>,
    pub(super) channel: &'static str,
}

impl Queue {
    /// Adds a notice for each request that has been opened, and makes that of each changed one due. It says whether there
    /// were any.
    pub(super) async fn follow_requests(&self) -> Result<bool, StoreError> {
        let channel = self.channel;
        let cursor = move || format!("notices:{channel}");
        let changes = move |tx: &Tx<'_>, most| tx.changed_requests(tx.meta(&cursor())?.unwrap_or(0), most);
        // Looking first keeps an idle process from taking the write lock.
        if self.store.read(move |tx| changes(tx, 1)).await?.is_empty() {
            return Ok(false);
        }
        let follow = move |tx: &mut Tx<'_>| {
            let changed = changes(tx, CHANGES_AT_ONCE)?;
            for request in &changed {
                tx.wake_notice(channel, &request.handle)?;
                if request.verdict.is_none() {
                    tx.add_notice(channel, &request.handle)?;
                }
            }
            changed.last().map_or(Ok(()), |last| tx.set_meta(&cursor(), &last.changed))
        };
        self.store.commit(follow).await.map(|()| true)
    }

    /// No other process is given them for a while.
    pub(super) async fn take_due(&self, most: u64) -> Result<Vec<NoticeRow>, StoreError> {
        let channel = self.channel;
        if self.store.read(move |tx| tx.notices_due(channel, 1)).await?.is_empty() {
            return Ok(Vec::new());
        }
        let take = move |tx: &mut Tx<'_>| {
            let due = tx.notices_due(channel, most)?;
            due.iter().try_for_each(|notice| tx.take_notice(channel, &notice.handle, tx.now + LEASE))?;
            Ok(due)
        };
        self.store.commit(take).await
    }

    // These three are not waited for. A notice that one of them fails on is due again when its lease ends.

    /// Without `due`, it rests until its request changes.
    pub(super) fn put_back(&self, notice: NoticeRow, due: Option<Time>) {
        let channel = self.channel;
        drop(self.store.commit(move |tx| tx.return_notice(channel, &notice, due)));
    }

    /// It is due again after 1 s, and then after twice as long each time, up to about 4 min.
    pub(super) fn retry(&self, notice: NoticeRow) {
        let due = self.store.now() + Duration::from_secs(1 << notice.failures.min(8));
        self.put_back(NoticeRow { failures: notice.failures + 1, ..notice }, Some(due));
    }

    pub(super) fn remove(&self, notice: NoticeRow) {
        let channel = self.channel;
        drop(self.store.commit(move |tx| tx.remove_notice(channel, &notice.handle)));
    }
}
