//! The routes that a request or the time sets off.

use std::sync::Arc;
use std::time::Duration;

use super::pipeline::Route;

/// A route, and the requests that it is for.
pub(crate) struct Page {
    pub(crate) segments: Vec<String>,
    /// None for all.
    pub(crate) methods: Vec<String>,
    pub(crate) takes_longer_paths: bool,
    pub(crate) produces: Option<String>,
    pub(crate) route: Arc<Route>,
}

/// A route, and when it runs.
pub(crate) struct Timer {
    pub(crate) startup_order: i64,
    pub(crate) name: String,
    pub(crate) route: Arc<Route>,
    pub(crate) delay: Duration,
    pub(crate) period: Duration,
    /// Zero for no end.
    pub(crate) repeats: u64,
    pub(crate) is_fixed_rate: bool,
}
