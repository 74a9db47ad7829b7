//! The one clock that calls are timed by.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use chrono::{DateTime, Utc};

/// The time, to the millisecond. It follows the database's server, if there is one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Clock(Arc<Offsets>);

/// In milliseconds.
#[derive(Debug, Default)]
struct Offsets {
    server: AtomicI64,
    test: AtomicI64,
}

impl Clock {
    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.shifted(Utc::now().timestamp_millis() + self.0.server.load(Ordering::Relaxed))
    }

    /// Takes the server's time as it has just been read.
    pub(super) fn follow(&self, server: DateTime<Utc>) -> DateTime<Utc> {
        self.0.server.store((server - Utc::now()).num_milliseconds(), Ordering::Relaxed);
        self.shifted(server.timestamp_millis())
    }

    fn shifted(&self, millis: i64) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(millis + self.0.test.load(Ordering::Relaxed)).unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn advance(&self, by: std::time::Duration) {
        self.0.test.fetch_add(by.as_millis() as i64, Ordering::Relaxed);
    }
}
