//! How a replica runs what has queued up. An operation that meets another replica's lock steps aside, and holds up no other.

use std::time::{Duration, Instant};

use super::{Job, Need, Worker};
use crate::store::scope::{Scope, Wants};
use crate::store::{Result, StoreError};

/// How long an operation rests before it tries again, unless there is other work.
pub(super) const REST: Duration = Duration::from_millis(2);
/// For a process without a lease.
const PATIENCE: Duration = Duration::from_secs(10);

type Jobs = Vec<Box<dyn Job>>;

impl Worker {
    /// Each kind has a transaction of its own. Calls then never hold the lock of the whole store, and reads see one moment.
    pub(super) fn run_on_server(&mut self, new: Jobs) {
        let jobs = std::mem::take(&mut self.contended).into_iter().chain(new);
        let (mut reads, writes): (Jobs, Jobs) = jobs.partition(|job| job.need() == Need::Read);
        let (calls, others): (Jobs, Jobs) =
            writes.into_iter().partition(|job| matches!(job.scope(), Scope::Calls(_)));
        let is_idle = calls.is_empty() && others.is_empty() && !self.must_sync();

        let mut reached = Ok(());
        if !calls.is_empty() || self.must_sync() {
            let mut all = Wants::default();
            for job in &calls {
                if let Scope::Calls(wants) = job.scope() {
                    all.add(wants);
                }
            }
            reached = self.write(reached, &Scope::Calls(all.into()), calls);
        }
        if !others.is_empty() {
            reached = self.write(reached, &Scope::Store, others);
        }
        if !reads.is_empty() || is_idle {
            let read = reached.and_then(|()| self.commit(Need::Read, &Scope::Store, false, &mut reads));
            self.answer(reads, &read);
        }
    }

    /// It fails if the server is not `reached`, so that the next kind need not find that out again.
    fn write(&mut self, reached: Result<()>, scope: &Scope, mut jobs: Jobs) -> Result<()> {
        let committed = reached.and_then(|()| {
            loop {
                let least = if self.must_sync() { Need::Sync } else { Need::Commit };
                let need = jobs.iter().map(|job| job.need()).fold(least, Need::max);
                let committed = self.commit(need, scope, self.must_probe(), &mut jobs);
                let contended: Jobs = jobs.extract_if(.., |job| job.take_contention()).collect();
                // One that had begun to write has taken the others with it.
                let has_spoilt = !contended.is_empty() && matches!(committed, Err(StoreError::Contended));
                contended.into_iter().for_each(|job| self.set_aside(job));
                if !has_spoilt || jobs.is_empty() {
                    break committed;
                }
            }
        });
        self.answer(jobs, &committed);
        match committed {
            Err(StoreError::Unreachable(why) | StoreError::InDoubt(why)) => Err(StoreError::Unreachable(why)),
            _ => Ok(()),
        }
    }

    /// The server throws out a replica that stalls with a lock, well within a lease.
    pub(super) fn set_aside(&mut self, mut job: Box<dyn Job>) {
        let since = *job.contended_since().get_or_insert_with(Instant::now);
        if since.elapsed() > self.database.shared.lease_time.unwrap_or(PATIENCE) {
            job.answer(Err(StoreError::Contended));
        } else {
            self.contended.push(job);
        }
    }
}
