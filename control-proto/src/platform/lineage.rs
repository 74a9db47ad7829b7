//! Which process started which.

#[cfg(any(test, not(target_os = "linux")))]
mod portable;
#[cfg(target_os = "linux")]
mod procfs;

use serde::{Deserialize, Serialize};

#[cfg(not(target_os = "linux"))]
use self::portable as system;
#[cfg(target_os = "linux")]
use self::procfs as system;

/// One run of one process. A pid alone is given out again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    /// The place and time within which `pid` and `started` name one process.
    boot: String,
    pid: u32,
    started: u64,
}

impl ProcessId {
    /// The process `pid`, its parent, and so on up to but without the first process.
    pub fn lineage(pid: u32) -> impl Iterator<Item = Self> {
        std::iter::successors(Self::with_parent(pid), |(_, parent)| Self::with_parent(*parent))
            .map(|(process, _)| process)
            .take_while(|process| process.pid > 1)
    }

    /// The process that talks to this one over its standard input, past any shell or `npx` in between.
    pub fn behind_stdin() -> Option<Self> {
        Self::lineage(super::parent_pid()).find(|process| !system::only_hands_on_input(process.pid))
    }

    /// Its command line.
    pub fn arguments(&self) -> Vec<String> {
        system::arguments(self.pid)
    }

    /// Whether it is known to have ended. One on another machine is not.
    pub fn has_ended(&self) -> bool {
        system::boot().is_some_and(|boot| boot == self.boot)
            && Self::lineage(self.pid).next().as_ref() != Some(self)
    }

    fn with_parent(pid: u32) -> Option<(Self, u32)> {
        let (started, parent) = system::start_and_parent(pid)?;
        Some((Self { boot: system::boot()?, pid, started }, parent))
    }
}
