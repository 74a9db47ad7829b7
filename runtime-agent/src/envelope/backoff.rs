//! Paces the looks at something that another process may be doing.

use std::time::Duration;

use tokio::time::Instant;

use crate::store::Store;

const LEAST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Backoff {
    deadline: Option<Instant>,
    step: Duration,
}

impl Backoff {
    pub(crate) fn new(limit: Option<Duration>) -> Self {
        Self { deadline: limit.map(|limit| Instant::now() + limit), step: LEAST_PAUSE }
    }

    /// Waits a little longer than the last time or until there is news, or says that time is up.
    pub(crate) async fn pause(&mut self, store: &Store) -> bool {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return false;
        }
        // News comes with every commit of a busy store, so some time passes in any case.
        tokio::time::sleep(LEAST_PAUSE).await;
        let _ = tokio::time::timeout(self.step - LEAST_PAUSE, store.news()).await;
        self.step = (self.step * 2).min(LONGEST_PAUSE);
        true
    }
}
