//! A limit that principals share, and that none of them can use up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::lock;

/// A principal may hold this many times what is still free. One alone gets three quarters, and a second three quarters of
/// the rest.
const TIMES_THE_FREE: u64 = 3;

/// So much of something, such as seats, sessions or bytes. Clones share it.
#[derive(Debug, Clone)]
pub struct Quota(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: u64,
    held: Mutex<Held>,
}

#[derive(Debug, Default)]
struct Held {
    total: u64,
    by_principal: HashMap<Arc<str>, u64>,
}

/// A part of a quota. Dropping it gives it back.
#[derive(Debug)]
pub struct Share {
    quota: Quota,
    principal: Arc<str>,
    amount: u64,
}

/// Why a principal gets no more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuotaFull {
    /// There is not enough left for anyone.
    ForAll,
    /// What is left is kept for other principals.
    ForPrincipal,
}

impl Quota {
    /// A quota of `limit` in all.
    pub fn new(limit: u64) -> Self {
        Self(Arc::new(Pool { limit, held: Mutex::default() }))
    }

    /// How much there is in all.
    pub fn limit(&self) -> u64 {
        self.0.limit
    }

    /// Whether a principal that holds `own` of a `limit`, of which `total` is held, may take `amount` more.
    pub fn check(limit: u64, total: u64, own: u64, amount: u64) -> Result<(), QuotaFull> {
        let free = limit.saturating_sub(total);
        if amount > free {
            return Err(QuotaFull::ForAll);
        }
        if own + amount > free.saturating_mul(TIMES_THE_FREE) {
            return Err(QuotaFull::ForPrincipal);
        }
        Ok(())
    }

    /// Takes `amount` for `principal`.
    pub fn take(&self, principal: &str, amount: u64) -> Result<Share, QuotaFull> {
        let mut held = lock(&self.0.held);
        let (principal, own) = match held.by_principal.get_key_value(principal) {
            Some((known, own)) => (Arc::clone(known), *own),
            None => (principal.into(), 0),
        };
        Self::check(self.0.limit, held.total, own, amount)?;
        held.total += amount;
        held.by_principal.insert(Arc::clone(&principal), own + amount);
        Ok(Share { quota: self.clone(), principal, amount })
    }
}

impl Share {
    /// Takes `amount` more for the same principal.
    pub fn grow(&mut self, amount: u64) -> Result<(), QuotaFull> {
        let mut more = self.quota.take(&self.principal, amount)?;
        self.amount += std::mem::take(&mut more.amount);
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut held = lock(&self.quota.0.held);
        held.total -= self.amount;
        if let Some(own) = held.by_principal.get_mut(&self.principal) {
            *own -= self.amount;
            if *own == 0 {
                held.by_principal.remove(&self.principal);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(quota: &Quota, principal: &str) -> Vec<Share> {
        std::iter::from_fn(|| quota.take(principal, 1).ok()).collect()
    }

    #[test]
    fn greedy_principals_leave_room_for_the_next() {
        let quota = Quota::new(1024);
        let first = take_all(&quota, "a");
        let second = take_all(&quota, "b");
        assert_eq!((first.len(), second.len()), (768, 192));
        assert_eq!(quota.take("a", 1).unwrap_err(), QuotaFull::ForPrincipal);
        assert_eq!(quota.take("c", 65).unwrap_err(), QuotaFull::ForAll);
        assert!(quota.take("c", 64).is_ok());
    }

    #[test]
    fn what_is_given_back_leaves_no_trace() {
        let quota = Quota::new(10);
        let mut share = quota.take("a", 0).unwrap();
        share.grow(4).unwrap();
        assert_eq!(share.grow(7), Err(QuotaFull::ForAll));
        drop(share);
        let held = lock(&quota.0.held);
        assert_eq!((held.total, held.by_principal.len()), (0, 0));
    }
}
