//! So many uses in any stretch of a period, as an exact sliding window that all processes share.

use std::time::Duration;

use crate::limits::{LimitMet, QuotaFull};
use crate::store::{StoreError, Tx};

pub(crate) enum Rate {
    Taken,
    /// One more is allowed after this long.
    Wait(Duration),
    Full(LimitMet),
}

/// Counts a use of `key`, unless there have been `uses` in the last `period`, or `most` are being counted in all.
pub(crate) fn take(
    tx: &mut Tx<'_>,
    key: &str,
    uses: u32,
    period: Duration,
    most: u64,
) -> Result<Rate, StoreError> {
    let until = tx.now + period;
    if let Some(free_at) = tx.nth_rate_use(key, uses)? {
        if free_at > until {
            // The clock has been set back.
            tx.cut_rate_uses(key, until)?;
        }
        return Ok(Rate::Wait((free_at.min(until) - tx.now).to_std().unwrap_or_default()));
    }
    limit_met(tx, most)
        .map_or_else(|| tx.add_rate_use(key, until).map(|()| Rate::Taken), |full| Ok(Rate::Full(full)))
}

/// If `most` uses and amounts are being counted already.
pub(crate) fn limit_met(tx: &Tx<'_>, most: u64) -> Option<LimitMet> {
    let full = LimitMet {
        limit: most,
        of: "counted calls",
        property: "camel.ai.max-stored-calls",
        why: QuotaFull::ForAll,
    };
    (tx.totals.rate_uses >= most).then_some(full)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Store, StoreAddress};

    #[tokio::test]
    async fn a_clock_that_is_set_back_makes_nobody_wait_longer_than_the_period() {
        const PERIOD: Duration = Duration::from_secs(2);
        let set_back = |tx: &mut Tx<'_>| {
            assert!(matches!(take(tx, "key", 1, PERIOD, 9)?, Rate::Taken));
            tx.now -= Duration::from_hours(2);
            assert!(matches!(take(tx, "key", 1, PERIOD, 9)?, Rate::Wait(PERIOD)));
            tx.now += PERIOD;
            take(tx, "key", 1, PERIOD, 9)
        };
        let store = Store::for_test(StoreAddress::Memory).await;
        assert!(matches!(store.commit(set_back).await, Ok(Rate::Taken)));
    }
}
