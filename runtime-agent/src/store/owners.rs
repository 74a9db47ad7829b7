//! The processes that share a store, and what is done for one that has died.
//!
//! On one machine a process lives while it holds a lock, which dies with it. On a server it lives while it renews its
//! lease, by the server's clock.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use cameleer_control_proto::audit::Outcome;
use cameleer_control_proto::reply::RunningRow;
use cameleer_control_proto::{home, platform};
use chrono::{DateTime, Utc};

use super::claims::Ending;
use super::database::{Lease, Tx};
use super::model::{Claim, State, StoredCall};
use super::writer::Need;
use super::{Result, Store, claims};
use crate::call::ToolResult;

/// How long before its last answer a dead process may have had others still on their way out.
const IN_TRANSIT: Duration = Duration::from_secs(5);
const DIED: &str = "its process died while it ran";
pub(crate) const LOST_LEASE: &str = "its replica lost its lease while it ran; if that was only paused, a step that it had begun may still take effect";

/// One row of the owners.
pub(super) struct Owner {
    pub(super) id: String,
    pub(super) replica: String,
    pub(super) lease_expires: Option<DateTime<Utc>>,
    /// The calls without a claim that it has been running for a while.
    pub(super) reading: Vec<RunningRow>,
}

/// The folder of locks beside a store's file, and this process's own.
pub(super) struct Locks {
    folder: PathBuf,
    own: Option<(PathBuf, File)>,
}

impl Locks {
    pub(super) fn new(folder: PathBuf, own: Option<&str>) -> io::Result<Self> {
        let take = |id: &str| {
            platform::create_private_dir(&folder)?;
            let file = platform::private_file().write(true).create_new(true).open(folder.join(id))?;
            file.lock().map(|()| (folder.join(id), file))
        };
        Ok(Self { own: own.map(take).transpose()?, folder })
    }

    /// An empty file that stays behind does no harm.
    pub(super) fn release(&self) {
        self.own.iter().for_each(|(path, _)| drop(fs::remove_file(path)));
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        self.release();
    }
}

impl Store {
    /// Ends the claims of dead processes as unknown outcomes, and says how many there were.
    pub(crate) async fn recover(&self) -> Result<usize> {
        let (mut interrupted, (owners, now)) =
            (0, self.writer.run(Need::Read, |tx| Ok((tx.owners()?, tx.now))).await?);
        for Owner { id, lease_expires, .. } in owners.into_iter().filter(|other| other.id != self.instance())
        {
            let lock = self.locks.as_ref().map(|locks| locks.folder.join(&id));
            // In doubt it lives, since its calls may still be running.
            if lease_expires.is_some_and(|end| end <= now)
                || lock.as_ref().is_some_and(|it| matches!(home::is_held(it), Ok(false)))
            {
                let recover = move |tx: &mut Tx<'_>| match tx.owners()?.iter().find(|owner| owner.id == id) {
                    Some(Owner { lease_expires: None, .. }) => tx.bury(&id, DIED),
                    Some(Owner { lease_expires: Some(end), .. }) if *end <= tx.now => {
                        tx.bury(&id, LOST_LEASE)
                    }
                    _ => Ok(0),
                };
                interrupted += self.writer.run(Need::Sync, recover).await?;
                let _ = lock.map(fs::remove_file);
            }
        }
        Ok(interrupted)
    }

    /// Whether a claim that was made at `since` is still this process's, as far as its own clock can tell.
    pub(crate) fn lease_covers(&self, since: DateTime<Utc>) -> bool {
        self.shared
            .lease
            .load()
            .as_ref()
            .is_none_or(|lease| lease.since <= since && Instant::now() < lease.good_until)
    }

    /// Tells the other processes what this one runs without a claim.
    pub(crate) async fn tell_reading(&self, calls: Vec<RunningRow>) -> Result<()> {
        self.writer.run(Need::Commit, move |tx| tx.set_reading(&calls)).await
    }

    /// The claimed calls that run in any process, and those without a claim that other processes have told of.
    pub(crate) async fn running(&self, integration: &str) -> Result<Vec<RunningRow>> {
        let integration = integration.to_owned();
        let read = move |tx: &mut Tx<'_>| {
            let mut rows = Vec::new();
            for owner in tx.owners()? {
                for StoredCall { intent, state, .. } in tx.running_calls(&owner.id)? {
                    let State::Running { since, .. } = state else { continue };
                    rows.push(intent.running_row(&integration, &owner.replica, since));
                }
                rows.extend(owner.reading.into_iter().filter(|_| owner.id != tx.owner));
            }
            Ok(rows)
        };
        self.reader().run(Need::Read, read).await
    }
}

impl Tx<'_> {
    /// Extends the lease that is `held`. Without one, what was claimed under an earlier lease is no longer ours.
    pub(super) fn renew(&mut self, held: Option<&Lease>, time: Duration, started: Instant) -> Result<Lease> {
        if held.is_none() {
            self.bury(self.owner, LOST_LEASE)?;
        }
        let expires = self.now + time;
        self.save_owner(Some(expires))?;
        Ok(Lease { since: held.map_or(self.now, |held| held.since), expires, good_until: started + time })
    }

    fn bury(&mut self, dead: &str, why: &str) -> Result<usize> {
        // Its sessions died with it, and nobody knows which of its last answers arrived. A caller that
        // reconnects and asks again must find them.
        let answered = self.last_session_calls(dead, self.limits.calls_in_flight as u64)?;
        let ended_at =
            |call: &StoredCall| if let State::Ended { at, .. } = call.state { Some(at) } else { None };
        let cutoff = answered.iter().filter_map(ended_at).max().map(|last| last - IN_TRANSIT);
        for call in answered.iter().filter(|call| ended_at(call) >= cutoff) {
            call.intent.reconnect_key.iter().try_for_each(|key| self.add_key(key, call.id))?;
        }
        let running: Vec<_> = self.running_calls(dead)?.into_iter().filter_map(claim_of).collect();
        for claim in &running {
            claims::end(self, claim, &Ending::unknown(&claim.intent.tool, why))?;
        }
        if dead != self.owner {
            self.release_notices()?;
        }
        self.remove_owner(dead)?;
        Ok(running.len())
    }

    /// Ends a claim whose commit seemed to fail, if it is there after all.
    pub(super) fn end_unstarted(&mut self, id: i64) -> Result<()> {
        let is_ours =
            |call: &StoredCall| matches!(&call.state, State::Running { owner, .. } if owner == self.owner);
        let Some(claim) = self.call(id)?.filter(is_ours).and_then(claim_of) else { return Ok(()) };
        let (tool, why) = (&claim.intent.tool, "the store was lost as it was about to start");
        let ending = if claim.approved.as_ref().is_some_and(|approved| approved.again) {
            Ending::unknown(tool, "it was not run again, because the store was lost at that moment")
        } else {
            let result = ToolResult::error(format!("This call of {tool} did not run: {why}. Make it again."));
            Ending { note: Some(why.into()), ..Ending::new(Outcome::Error, result) }
        };
        claims::end(self, &claim, &ending).map(drop)
    }
}

fn claim_of(StoredCall { id, intent, state }: StoredCall) -> Option<Claim> {
    let State::Running { since, approved, .. } = state else { return None };
    Some(Claim { id, intent, since, approved, undo_body: None })
}
