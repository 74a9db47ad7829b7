//! Programs that failed without `exitValues`. As in Camel the route goes on, so that it can read the exit value and
//! cope. If it never does, its caller is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) const EXIT_VALUE: &str = "CamelExecExitValue";

/// Copies of an exchange share what has been noticed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Exits {
    /// The failure that the header tells of now.
    latest: Option<Arc<Failure>>,
    /// The first one that can no longer be noticed.
    missed: Option<Arc<Failure>>,
}

#[derive(Debug)]
struct Failure {
    text: String,
    is_noticed: AtomicBool,
}

impl Exits {
    /// Notes that a program has ended, and how it failed if it did.
    pub(crate) fn record(&mut self, failure: Option<String>) {
        self.missed = self.first_overlooked().cloned();
        self.latest = failure.map(|text| Arc::new(Failure { text, is_noticed: AtomicBool::new(false) }));
    }

    /// Notes that a step has read the exit value.
    pub(crate) fn notice(&self) {
        self.latest.iter().for_each(|failure| failure.is_noticed.store(true, Ordering::Relaxed));
    }

    /// Runs `read`, whose reading of the exit value does not count: to log a failure is not to cope with it.
    pub(crate) fn unnoticed<T>(&self, read: impl FnOnce() -> T) -> T {
        let overlooked = self.latest.as_ref().filter(|failure| failure.is_overlooked());
        let value = read();
        overlooked.iter().for_each(|failure| failure.is_noticed.store(false, Ordering::Relaxed));
        value
    }

    /// Takes over what an item of a split has overlooked.
    pub(crate) fn join(&mut self, item: &Self) {
        if self.first_overlooked().is_none() {
            self.missed = item.first_overlooked().cloned();
        }
    }

    /// The first failure that no step has looked at.
    pub(crate) fn overlooked(&self) -> Option<&str> {
        self.first_overlooked().map(|failure| failure.text.as_str())
    }

    fn first_overlooked(&self) -> Option<&Arc<Failure>> {
        self.missed.iter().chain(&self.latest).find(|failure| failure.is_overlooked())
    }
}

impl Failure {
    fn is_overlooked(&self) -> bool {
        !self.is_noticed.load(Ordering::Relaxed)
    }
}
