//! Rate limits, as an exact sliding window that all processes share.

use std::time::Duration;

use super::claims::Full;
use super::database::Tx;
use super::writer::Need;
use super::{Result, Store};

pub(crate) enum Rate {
    Taken,
    /// One more is allowed after this long.
    Wait(Duration),
    Full(Full),
}

impl Store {
    /// Counts a call against `key`, unless there have been `calls` in the last `period`.
    pub(crate) async fn take_rate(&self, key: String, calls: u32, period: Duration) -> Result<Rate> {
        let take = move |tx: &mut Tx<'_>| match tx.nth_rate_use(&key, calls)? {
            Some(free_at) => Ok(Rate::Wait((free_at - tx.now).to_std().unwrap_or_default())),
            None if tx.summary.rate_uses >= tx.limits.stored_calls => Ok(Rate::Full(Full {
                limit: tx.limits.stored_calls,
                of: "counted calls",
                property: "camel.ai.max-stored-calls",
            })),
            None => tx.add_rate_use(&key, tx.now + period).map(|()| Rate::Taken),
        };
        self.writer.run(Need::Commit, take).await
    }
}
