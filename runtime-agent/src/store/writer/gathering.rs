//! Records that need no sync are committed in groups, since a commit costs as much as a dozen of them.
//!
//! A group grows while its runtime has calls to serve. A full one goes to the store's thread, and the runtime goes on with
//! the next. If the runtime runs out of work first, it commits the group itself: under load, getting that thread a core and
//! the answer back takes longer than the commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cameleer_control_proto::audit::Entry;
use tokio::sync::SetOnce;

use super::{Job, Message, Need, SOON, Worker, WriteQueue, Writer};
use crate::lock;
use crate::store::database::Process;
use crate::store::scope::{Scope, Wants};
use crate::store::unsealed::Unsealed;
use crate::store::{Result, StoreError, Tx};

/// So many records at once are a sign of load.
const MANY: usize = 4;
/// So many records do not wait for more.
const FULL: usize = 40;

/// How the commit of a group has ended, once it has.
type Committed = Arc<SetOnce<Result<()>>>;

pub(super) struct Group {
    records: Unsealed,
    committed: Committed,
    opened: Instant,
    scope: Scope,
    contended_since: Option<Instant>,
}

/// The first caller in a group, who sees to it that the group does not stay open.
struct Leader {
    writer: Writer,
    committed: Committed,
}

impl Writer {
    /// Commits `entry` with others. That takes effect even if the future is dropped.
    pub(in crate::store) fn gather(
        &self,
        entry: &Entry,
        process: &Process,
    ) -> impl Future<Output = Result<()>> + use<> {
        let mut open = lock(&self.queue.group);
        let is_first = open.is_none();
        let group = open.get_or_insert_with(|| Group::open(self.queue.is_on_server));
        group.records.add(entry, process);
        let committed = Arc::clone(&group.committed);
        let full = open.take_if(|group| group.records.count() >= FULL);
        drop(open);

        if let Some(full) = full {
            self.hand_over(full);
        }
        let leader = is_first.then(|| Leader { writer: self.clone(), committed: Arc::clone(&committed) });
        async move {
            if let Some(leader) = leader {
                leader.lead().await;
            }
            committed.wait().await.clone()
        }
    }

    fn hand_over(&self, group: Group) {
        let bytes = group.records.bytes();
        // If the thread is gone the group is dropped, and says so.
        let _ = self.inbox.send(Message::Job(Box::new(group), bytes));
    }

    /// Commits `group` on this thread, under load and if the store is free, and says whether it has.
    ///
    /// That writes to the system's cache. It waits for the disk only to sync the header of a log that starts afresh.
    fn commit_here(&self, group: &mut Group) -> bool {
        if self.queue.is_on_server {
            return false;
        }
        let Ok(mut worker) = self.queue.worker.try_lock() else { return false };
        let is_under_load =
            |worker: &Worker| group.records.count() >= MANY || worker.last_commit.elapsed() < SOON;
        let Some(worker) = worker.as_mut().filter(|worker| is_under_load(worker) && !worker.must_sync())
        else {
            return false;
        };
        let committed = worker.database.transact(Need::Commit, &Scope::Store, false, |tx| group.apply(tx));
        committed.map(|totals| worker.note(&totals, Need::Commit)).is_ok()
    }
}

impl WriteQueue {
    /// The open group, if it has reached this `age`.
    pub(super) fn take_group(&self, age: Duration) -> Option<Box<dyn Job>> {
        let group = lock(&self.group).take_if(|group| group.opened.elapsed() >= age)?;
        Some(Box::new(group))
    }
}

impl Leader {
    async fn lead(self) {
        self.let_others_join().await;
        let Some(mut group) = self.close_group() else { return };
        if self.writer.commit_here(&mut group) {
            group.tell(Ok(()));
        } else {
            self.writer.hand_over(group);
        }
    }

    /// Yields for as long as that brings more records. A task that yields may be the first to run after the runtime has
    /// looked for events, so it takes two turns to tell that there were none.
    async fn let_others_join(&self) {
        let mut count = 1;
        let mut quiet_turns = 0;
        while quiet_turns < 2 {
            tokio::task::yield_now().await;
            let open = lock(&self.writer.queue.group);
            let Some(group) = open.as_ref().filter(|group| self.leads(group)) else { return };
            quiet_turns = if group.records.count() > count { 0 } else { quiet_turns + 1 };
            count = group.records.count();
        }
    }

    fn leads(&self, group: &Group) -> bool {
        Arc::ptr_eq(&group.committed, &self.committed)
    }

    /// Nothing, if it is closed already.
    fn close_group(&self) -> Option<Group> {
        lock(&self.writer.queue.group).take_if(|group| self.leads(group))
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        if let Some(group) = self.close_group() {
            self.writer.hand_over(group);
        }
    }
}

impl Group {
    fn open(is_on_server: bool) -> Self {
        Self {
            records: Unsealed::with_room_for(FULL),
            committed: Arc::default(),
            opened: Instant::now(),
            scope: if is_on_server { Scope::Calls(Wants::default().into()) } else { Scope::Store },
            contended_since: None,
        }
    }

    /// Wakes its callers. Only the first time counts.
    fn tell(&self, committed: Result<()>) {
        let _ = self.committed.set(committed);
    }
}

impl Job for Group {
    fn need(&self) -> Need {
        Need::Commit
    }

    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        tx.append_all(&self.records);
        Ok(())
    }

    /// It takes no lock.
    fn take_contention(&mut self) -> bool {
        false
    }

    fn contended_since(&mut self) -> &mut Option<Instant> {
        &mut self.contended_since
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        self.tell(committed);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.tell(Err(StoreError::Closed));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::try_join_all;

    use super::*;
    use crate::store::{Store, StoreAddress};

    #[tokio::test]
    async fn every_record_is_committed_in_its_order_whatever_becomes_of_a_leader() {
        for is_dropped in [true, false] {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::for_test(StoreAddress::for_test(folder.path())).await;
            let count = 2 * FULL + 3;
            let commit = |number: usize| {
                store.commit_record(&Entry { note: Some(format!("note {number}.")), ..Entry::default() })
            };
            let mut waiting: Vec<_> = (0..count).map(commit).collect();
            // That of the group which is not full. If it is kept, it is never polled.
            let _leader = Some(waiting.remove(2 * FULL)).filter(|_| !is_dropped);
            tokio::time::timeout(Duration::from_secs(20), try_join_all(waiting)).await.unwrap().unwrap();

            let lines = store.read(|tx| tx.audit_lines(0, u64::MAX, 1000)).await.unwrap();
            assert_eq!(lines.len(), count);
            for (number, (_, line)) in lines.iter().enumerate() {
                assert!(line.contains(&format!("note {number}.")), "{line}");
            }

            let just_in_time = commit(count);
            store.close().await;
            just_in_time.await.unwrap();
            assert!(matches!(commit(count).await, Err(StoreError::Closed)));
        }
    }
}
