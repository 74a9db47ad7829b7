//! What Linux says about a process, in `/proc`.

use std::fs;

pub(super) fn boot() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

/// The start is in clock ticks since the boot.
pub(super) fn start_and_parent(pid: u32) -> Option<(u64, u32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name stands in brackets before these, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    Some((fields.get(19)?.parse().ok()?, fields.get(1)?.parse().ok()?))
}

pub(super) fn arguments(pid: u32) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
}

/// Whether it has the same input as this process.
pub(super) fn only_hands_on_input(pid: u32) -> bool {
    let input = |pid: u32| fs::read_link(format!("/proc/{pid}/fd/0")).ok();
    input(pid) == input(std::process::id())
}
