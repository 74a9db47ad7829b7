//! Rate limits, as an exact sliding window that all processes share.

use std::time::Duration;

use super::{Need, Result, Store, Tx};

impl Store {
    /// Counts a call against `key`, or says how long until one is allowed.
    pub(crate) async fn take_rate(
        &self,
        key: String,
        calls: u32,
        period: Duration,
    ) -> Result<Option<Duration>> {
        let take = move |tx: &mut Tx<'_>| match tx.nth_rate_use(&key, calls)? {
            Some(free_at) => Ok(Some((free_at - tx.now).to_std().unwrap_or_default())),
            None => tx.add_rate_use(&key, tx.now + period).map(|()| None),
        };
        self.writer.run(Need::Commit, take).await
    }
}
