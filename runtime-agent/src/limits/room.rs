//! Bounds the memory that results take while they are read, parsed and answered.
//!
//! A result's size is not known until it has come, and by then its call may have had its effect. So a call that needs more
//! is not refused, but waits for a place of the next size. It waits only for larger places than it has, and so for calls
//! that never wait for it.

use std::fmt;
use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

/// The weight above which a result needs a place of each size, and how many such places a process has.
const SIZES: [(u64, usize); 3] = [(128 << 10, 128), (1 << 20, 8), (8 << 20, 2)];

static PLACES: [Semaphore; 3] =
    [Semaphore::const_new(SIZES[0].1), Semaphore::const_new(SIZES[1].1), Semaphore::const_new(SIZES[2].1)];

/// The place of one call and the calls inside it. It is free again once the last clone is dropped.
#[derive(Clone, Default)]
pub struct Room(Option<Arc<tokio::sync::Mutex<Option<Place>>>>);

struct Place {
    size: usize,
    _permit: SemaphorePermit<'static>,
}

impl Room {
    /// One that can grow. The default is for a result that needs none.
    pub(crate) fn new() -> Self {
        Self(Some(Arc::default()))
    }

    pub(crate) fn is_needed_for(weight: u64) -> bool {
        weight > SIZES[0].0
    }

    /// Waits until there is room for a result of this [weight](super::JsonSize::weight).
    pub(crate) async fn grow_to(&self, weight: u64) {
        let needed = SIZES.iter().rposition(|(above, _)| weight > *above);
        let Some((size, place)) = needed.zip(self.0.as_ref()) else { return };
        let mut place = place.lock().await;
        if place.as_ref().is_none_or(|held| held.size < size) {
            let permit = PLACES[size].acquire().await.expect("it is never closed");
            *place = Some(Place { size, _permit: permit });
        }
    }
}

/// It is no part of what a result says.
impl PartialEq for Room {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Room")
    }
}
