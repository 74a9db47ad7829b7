//! Switches as they are stored. What they mean is in `policy`.

use std::sync::Arc;

use arc_swap::ArcSwap;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// One rule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Switch {
    pub(crate) tools: Selector,
    pub(crate) principal: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) operator: String,
    pub(crate) since: DateTime<Utc>,
    pub(crate) until: Option<DateTime<Utc>>,
    /// Whether each process stops the running calls that it holds.
    pub(crate) cancels: bool,
}

/// Which tools a switch is for. It also picks those that are published later.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selector {
    /// A name or a pattern.
    pub(crate) tool: String,
    pub(crate) tag: Option<String>,
    /// Only those that are not read-only.
    pub(crate) writes: bool,
}

/// The store's switches as of this process's last transaction, readable without a lock.
#[derive(Default)]
pub(crate) struct StoredSwitches {
    all: ArcSwap<Vec<Switch>>,
    /// Told whenever they change.
    pub(crate) changed: watch::Sender<()>,
}

impl StoredSwitches {
    pub(crate) fn load(&self) -> arc_swap::Guard<Arc<Vec<Switch>>> {
        self.all.load()
    }

    pub(super) fn set(&self, switches: Arc<Vec<Switch>>) {
        self.all.store(switches);
        self.changed.send_replace(());
    }
}
