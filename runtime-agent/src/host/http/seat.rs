//! Shares the connections out among principals. A request holds a seat for as long as it keeps its connection at work.
//!
//! One that finds none queues, so a burst from one principal is served. But it queues on a connection, so it is turned away
//! once newcomers have waited `camel.server.queue-timeout` for one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::Notify;

use super::config::ServerConfig;
use super::refusal::OverLimit;
use super::visit::Visit;
use crate::limits::{Quota, Share};

/// A request's right to keep its connection at work. Dropping it gives it back.
pub struct Seat(Option<(Share, Arc<Notify>)>);

pub(super) struct Seats {
    connections: usize,
    quota: Quota,
    /// Wakes the queue.
    changed: Arc<Notify>,
    turns_away: AtomicBool,
    longest_wait: Duration,
}

impl Seats {
    pub(super) fn new(config: &ServerConfig) -> Self {
        let connections = config.max_connections();
        Self {
            connections,
            // An eighth of the connections need no seat, and an eighth is left for operators and health checks.
            quota: Quota::new(connections as u64 * 3 / 4),
            changed: Arc::default(),
            turns_away: AtomicBool::new(false),
            longest_wait: config.idle_timeout,
        }
    }

    /// Whether requests need a seat on a connection that is opened beside `open` others. The first few are spared the cost.
    pub(super) fn are_needed_beside(&self, open: usize) -> bool {
        open >= self.connections / 8
    }

    pub(super) fn turn_away(&self, turns_away: bool) {
        self.turns_away.store(turns_away, SeqCst);
        if turns_away {
            self.changed.notify_waiters();
        }
    }

    fn take(&self, principal: &str) -> Option<Seat> {
        let share = self.quota.take(principal, 1).ok()?;
        Some(Seat(Some((share, Arc::clone(&self.changed)))))
    }

    async fn queue(&self, principal: &str) -> Option<Seat> {
        loop {
            let changed = self.changed.notified();
            let seat = self.take(principal);
            if seat.is_some() || self.turns_away.load(SeqCst) {
                return seat;
            }
            changed.await;
        }
    }
}

impl Visit {
    /// Waits until `principal` may keep one more connection at work.
    pub async fn seat(&self, principal: &str) -> Result<Seat, OverLimit> {
        if !self.needs_seat() {
            return Ok(Seat(None));
        }
        let seats = &self.shared().seats;
        if let Some(seat) = seats.take(principal) {
            return Ok(seat);
        }
        let queued = Box::pin(tokio::time::timeout(seats.longest_wait, seats.queue(principal))).await;
        queued.ok().flatten().ok_or(OverLimit::Connections(seats.connections))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some((share, changed)) = self.0.take() {
            drop(share);
            changed.notify_waiters();
        }
    }
}
