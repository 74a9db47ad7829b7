//! Which process started which, as `/proc` tells it.

use std::fs;

use serde::{Deserialize, Serialize};

/// One run of one process. A pid alone is given out again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    /// The machine's id for this boot.
    boot: String,
    pid: u32,
    /// In clock ticks since the boot.
    started: u64,
}

impl ProcessId {
    /// The process `pid`, its parent, and so on up to but without the first process.
    pub fn lineage(pid: u32) -> impl Iterator<Item = Self> {
        std::iter::successors(Self::with_parent(pid), |(_, parent)| Self::with_parent(*parent))
            .map(|(process, _)| process)
            .take_while(|process| process.pid > 1)
    }

    /// The process that talks to this one over its standard input. Those in between, such as a shell or `npx`, have the
    /// same input as this one.
    pub fn behind_stdin() -> Option<Self> {
        let input = |pid: u32| fs::read_link(format!("/proc/{pid}/fd/0")).ok();
        let own = input(std::process::id());
        Self::lineage(super::parent_pid()).find(|process| input(process.pid) != own)
    }

    /// Its command line.
    pub fn arguments(&self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
    }

    /// Whether it is known to have ended. One on another machine is not.
    pub fn has_ended(&self) -> bool {
        boot().is_some_and(|boot| boot == self.boot) && Self::lineage(self.pid).next().as_ref() != Some(self)
    }

    fn with_parent(pid: u32) -> Option<(Self, u32)> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name stands in brackets before these, and may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let process = Self { boot: boot()?, pid, started: fields.get(19)?.parse().ok()? };
        Some((process, fields.get(1)?.parse().ok()?))
    }
}

fn boot() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}
