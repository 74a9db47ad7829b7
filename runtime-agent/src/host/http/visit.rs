//! One connection, as its requests and the pool both see it. They meet in atomics, so a request takes no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use arc_swap::ArcSwapOption;

use super::body::BodyLimits;
use super::config::ServerConfig;
use super::seat::Seats;
use crate::receipt::Receipt;

/// In place of a tick, while the next move is ours.
const AT_WORK: u64 = u64::MAX;

/// The connection that a request came on. Through it, a handler keeps the request within the listener's limits.
#[derive(Clone)]
pub struct Visit(Arc<State>);

struct State {
    shared: Arc<Shared>,
    needs_seat: bool,
    /// The tick since which it has waited for its client.
    waiting_since: AtomicU64,
    /// The bytes of an answer that its client has yet to take.
    unsent: AtomicUsize,
    /// Those of an answer that has yet to be written.
    receipts: ArcSwapOption<Vec<Receipt>>,
}

/// What all connections share.
pub(super) struct Shared {
    /// The pool's tick.
    pub(super) now: AtomicU64,
    /// Whether newcomers are waiting for room.
    pub(super) is_crowded: AtomicBool,
    pub(super) seats: Seats,
    pub(super) bodies: BodyLimits,
}

impl Shared {
    pub(super) fn new(config: &ServerConfig, max_json_values: usize) -> Self {
        Self {
            now: AtomicU64::new(0),
            is_crowded: AtomicBool::new(false),
            seats: Seats::new(config),
            bodies: BodyLimits::new(config, max_json_values),
        }
    }
}

impl Visit {
    pub(super) fn new(shared: Arc<Shared>, needs_seat: bool) -> Self {
        let waiting_since = AtomicU64::new(shared.now.load(Relaxed));
        Self(Arc::new(State {
            shared,
            needs_seat,
            waiting_since,
            unsent: AtomicUsize::new(0),
            receipts: ArcSwapOption::empty(),
        }))
    }

    /// Awaits something that a client can make slow, and that has no effect. Meanwhile the connection counts as idle, so it
    /// may be closed.
    pub async fn idle_during<T>(&self, wait: impl Future<Output = T>) -> T {
        self.wait_for_client();
        let done = wait.await;
        self.work();
        done
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    pub(super) fn needs_seat(&self) -> bool {
        self.0.needs_seat
    }

    pub(super) fn work(&self) {
        self.0.waiting_since.store(AT_WORK, Relaxed);
    }

    pub(super) fn wait_for_client(&self) {
        self.0.waiting_since.store(self.0.shared.now.load(Relaxed), Relaxed);
    }

    pub(super) fn waiting_since(&self) -> Option<u64> {
        Some(self.0.waiting_since.load(Relaxed)).filter(|since| *since != AT_WORK)
    }

    pub(super) fn confirm_when_written(&self, receipts: Vec<Receipt>) {
        self.0.receipts.store(Some(receipts.into()));
    }

    /// Says that everything that was handed over has been written.
    pub(super) fn flushed(&self) {
        if self.0.receipts.load().is_some() {
            self.0.receipts.swap(None).iter().flat_map(|receipts| receipts.iter()).for_each(Receipt::confirm);
        }
    }

    pub(super) fn set_unsent(&self, bytes: usize) {
        self.0.unsent.store(bytes, Relaxed);
    }

    pub(super) fn unsent(&self) -> usize {
        self.0.unsent.load(Relaxed)
    }
}
