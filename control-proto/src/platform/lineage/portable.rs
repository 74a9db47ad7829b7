//! What a system without `/proc`, such as macOS, says about a process.

use std::path::Path;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Programs that start another in their place. `disclaimer` is Claude Desktop's.
const LAUNCHERS: [&str; 11] =
    ["sh", "bash", "dash", "zsh", "env", "npm", "npx", "uv", "uvx", "disclaimer", "cameleer"];

/// A start is a time of day here, so it tells one boot from the next by itself.
pub(super) fn boot() -> Option<String> {
    Some(crate::platform::host_name())
}

pub(super) fn start_and_parent(pid: u32) -> Option<(u64, u32)> {
    look_at(pid, |process| (process.start_time(), process.parent().map_or(0, Pid::as_u32)))
}

pub(super) fn arguments(pid: u32) -> Vec<String> {
    let words = |process: &Process| process.cmd().iter().map(|it| it.to_string_lossy().into()).collect();
    look_at(pid, words).unwrap_or_default()
}

/// Another process's input cannot be seen, so this goes by its name. npm writes its words into one.
pub(super) fn only_hands_on_input(pid: u32) -> bool {
    let arguments = arguments(pid);
    let mut names = arguments.iter().filter_map(|it| Path::new(it.split(" exec ").next()?).file_stem());
    names.find(|name| *name != "node").is_some_and(|name| LAUNCHERS.iter().any(|it| name == *it))
}

fn look_at<T>(pid: u32, read: impl FnOnce(&Process) -> T) -> Option<T> {
    let pid = Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(read)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_known_by_its_parent_and_its_words_until_it_has_ended() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "echo; read line"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

        assert_eq!(start_and_parent(child.id()).unwrap().1, std::process::id());
        assert_eq!(arguments(child.id()), ["sh", "-c", "echo; read line"]);
        assert!(only_hands_on_input(child.id()) && !only_hands_on_input(std::process::id()));
        assert!(boot().is_some());
        child.wait().unwrap();
        assert_eq!(start_and_parent(child.id()), None);
    }
}
