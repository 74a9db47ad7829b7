//! The open connections: how many there may be, and which are closed.
//!
//! A connection is closed only while it waits for its client, to send or to read. Time is counted in ticks. So a request
//! needs no timer and no clock, and a pause of our own is not held against a client whose bytes lie unread.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::{AbortHandle, Id, JoinSet};

use super::config::ServerConfig;
use super::visit::{Shared, Visit};

pub(super) const TICK: Duration = Duration::from_millis(250);

/// How many ticks a client gets to send or read before its connection may be closed for another's sake.
const GRACE: u64 = 5;

/// After this many ticks without progress, a whole one has passed in which a client has read nothing.
const STALLED: u64 = 2;

pub(super) struct Pool {
    tasks: JoinSet<()>,
    open: HashMap<Id, Open>,
    shared: Arc<Shared>,
    capacity: usize,
    idle_ticks: u64,
    queue_ticks: u64,
    max_unsent: usize,
    crowding: Option<Crowding>,
}

struct Open {
    visit: Visit,
    task: AbortHandle,
}

/// The first and the latest tick of a spell in which newcomers find no room.
#[derive(Clone, Copy)]
struct Crowding {
    first: u64,
    latest: u64,
}

fn ticks(time: Duration) -> u64 {
    time.div_duration_f64(TICK).ceil() as u64
}

impl Pool {
    pub(super) fn new(config: &ServerConfig, max_json_values: usize) -> Self {
        Self {
            tasks: JoinSet::new(),
            open: HashMap::new(),
            shared: Arc::new(Shared::new(config, max_json_values)),
            // One descriptor is the newcomer's.
            capacity: config.max_connections() - 1,
            idle_ticks: ticks(config.idle_timeout),
            queue_ticks: ticks(config.queue_timeout),
            max_unsent: config.max_body_memory,
            crowding: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.open.len() < self.capacity
    }

    pub(super) fn add<F>(&mut self, converse: impl FnOnce(Visit) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let needs_seat = self.shared.seats.are_needed_beside(self.open.len());
        let visit = Visit::new(Arc::clone(&self.shared), needs_seat);
        let task = self.tasks.spawn(converse(visit.clone()));
        self.open.insert(task.id(), Open { visit, task });
    }

    /// Completes when a connection has ended, or with nothing if none is open.
    pub(super) async fn one_ended(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        Some(())
    }

    /// Closes the connection that has waited longest for its client. If all are at work, the listener is crowded.
    pub(super) fn make_room(&mut self) {
        match self.waiting_for(GRACE).min_by_key(|open| open.visit.waiting_since()) {
            Some(longest) => longest.task.abort(),
            None => {
                let now = self.shared.now.load(Relaxed);
                self.crowding.get_or_insert(Crowding { first: now, latest: now }).latest = now;
                self.shared.is_crowded.store(true, Relaxed);
            }
        }
    }

    pub(super) fn tick(&mut self) {
        let now = self.shared.now.fetch_add(1, Relaxed) + 1;
        self.waiting_for(self.idle_ticks.saturating_add(1)).for_each(|open| open.task.abort());
        self.drop_unread_answers();

        self.crowding.take_if(|spell| now - spell.latest > 1);
        self.shared.is_crowded.store(self.crowding.is_some(), Relaxed);
        self.shared.seats.turn_away(self.crowding.is_some_and(|spell| now - spell.first > self.queue_ticks));
    }

    /// An answer cannot be refused once it exists, so clients that do not read theirs are closed when too much has piled up.
    fn drop_unread_answers(&self) {
        let mut unsent: usize = self.open.values().map(|open| open.visit.unsent()).sum();
        if unsent <= self.max_unsent {
            return;
        }
        let mut stalled: Vec<_> = self.waiting_for(STALLED).filter(|open| open.visit.unsent() > 0).collect();
        stalled.sort_by_cached_key(|open| open.visit.waiting_since());
        for longest in stalled {
            unsent = unsent.saturating_sub(longest.visit.unsent());
            longest.task.abort();
            if unsent <= self.max_unsent {
                break;
            }
        }
    }

    /// The connections that have waited at least `ticks` for their client.
    fn waiting_for(&self, ticks: u64) -> impl Iterator<Item = &Open> {
        let now = self.shared.now.load(Relaxed);
        self.open
            .values()
            .filter(move |open| open.visit.waiting_since().is_some_and(|since| now - since >= ticks))
    }
}
