//! Shares out the process's file descriptors, so that the control socket and the store always find one.
//!
//! A reserve is kept back. Half of the rest is for the listener's connections, and half for what running calls open.

use std::sync::LazyLock;

use cameleer_control_proto::platform;
use tokio::sync::{Semaphore, SemaphorePermit};

/// For the control socket's connections, the store, the log, database pools and imported servers.
const RESERVE: usize = 192;

/// With fewer than this, one call could not run one program.
const LEAST: usize = 8;

/// How many connections the listener may hold, and how many descriptors running calls may.
pub fn half() -> usize {
    static HALF: LazyLock<usize> = LazyLock::new(|| {
        let spare = platform::raise_descriptor_limit().saturating_sub(RESERVE);
        (spare / 2).clamp(LEAST, Semaphore::MAX_PERMITS)
    });
    *HALF
}

/// Waits until a call may open `count` more descriptors. It keeps the permit for as long as they are open.
pub async fn for_call(count: u8) -> SemaphorePermit<'static> {
    static FREE: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(half()));
    FREE.acquire_many(count.into()).await.expect("it is never closed")
}
