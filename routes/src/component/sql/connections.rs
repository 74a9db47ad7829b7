//! The connections that an exchange holds between its steps.
//!
//! The items of a split share what the route held before it. What an item begins is its own, and ends with it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OwnedMutexGuard;

use super::session::{Database, Failure};
use super::transaction::Link;
use crate::run::{Exception, Exchange};

type SharedLink = Arc<tokio::sync::Mutex<Link>>;

/// Dropping it stops every statement and rolls every transaction back, so a call may be cut off anywhere.
#[derive(Default)]
pub(crate) struct Connections {
    /// The item of a split that they belong to.
    split_path: String,
    /// Those of the exchange that was split.
    outer: Option<Arc<Connections>>,
    links: Mutex<Vec<(Arc<dyn Database>, SharedLink)>>,
    /// An item has ended with its transaction open.
    has_lost_transaction: AtomicBool,
}

impl Connections {
    /// Those of `exchange`, if it came in by a door. An item of a split gets its own at its first statement.
    pub(super) fn of(exchange: &mut Exchange) -> Option<Arc<Self>> {
        let mut held: Arc<Self> = exchange.connections.clone()?.downcast().ok()?;
        if held.split_path != exchange.split_path {
            let mut own = Self::default();
            own.split_path.clone_from(&exchange.split_path);
            own.outer = Some(held);
            held = Arc::new(own);
            exchange.connections = Some(held.clone());
        }
        Some(held)
    }

    /// The link that a step is to use, which no other step uses meanwhile.
    pub(super) async fn link(
        &self,
        database: &Arc<dyn Database>,
        step_begins: bool,
    ) -> OwnedMutexGuard<Link> {
        for shared in self.and_outer().filter_map(|held| held.find(database)).collect::<Vec<_>>() {
            let link = shared.lock_owned().await;
            // Items that run in parallel can each have a transaction only on connections of their own.
            if link.is_binding() || (link.has_connection() && !step_begins) {
                return link;
            }
        }
        let own = self.find(database).unwrap_or_else(|| {
            let link = Arc::new(tokio::sync::Mutex::new(Link::new(Arc::clone(database))));
            self.links().push((Arc::clone(database), Arc::clone(&link)));
            link
        });
        own.lock_owned().await
    }

    /// Gives every connection up. It fails if that rolled a transaction back, for then the route's writes are not saved.
    pub(crate) async fn close(&self) -> Result<(), Exception> {
        let links = std::mem::take(&mut *self.links());
        let mut has_lost_transaction = self.has_lost_transaction.load(Ordering::Relaxed);
        for (_, link) in links {
            let mut link = link.lock().await;
            has_lost_transaction |= link.is_in_transaction();
            link.release().await;
        }
        if has_lost_transaction {
            let problem = "the route began a transaction and ended without `commit`, so it was rolled back";
            return Err(Failure::refused(problem).exception);
        }
        Ok(())
    }

    fn and_outer(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |held| held.outer.as_deref())
    }

    fn find(&self, wanted: &Arc<dyn Database>) -> Option<SharedLink> {
        let links = self.links();
        links.iter().find(|(database, _)| Arc::ptr_eq(database, wanted)).map(|(_, link)| Arc::clone(link))
    }

    fn links(&self) -> std::sync::MutexGuard<'_, Vec<(Arc<dyn Database>, SharedLink)>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        let is_open = |link: &SharedLink| link.try_lock().is_ok_and(|link| link.is_in_transaction());
        if self.links().iter().any(|(_, link)| is_open(link)) {
            self.and_outer().for_each(|held| held.has_lost_transaction.store(true, Ordering::Relaxed));
        }
    }
}
