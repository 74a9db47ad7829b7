//! Runs `cameleer hook` as a coding agent would, in a home and a project of its own.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Ran, World};

impl World {
    /// Its user's home is `user`, and its project is `project`.
    pub(crate) fn of_a_developer() -> Self {
        let mut world = Self::on_sqlite();
        world.variables.push(("HOME".into(), world.path("user").to_str().unwrap().into()));
        world.write("project/README", "");
        world
    }

    /// `words` are the client and any flags.
    pub(crate) fn hook(&self, words: &str, event: &Value) -> Ran {
        feed(&mut self.command(&format!("hook {words}")), event)
    }

    /// An event of Claude Code or Codex.
    pub(crate) fn event(&self, name: &str, tool: &str, input: Value) -> Value {
        let folder = self.path("project");
        json!({"hook_event_name": name, "session_id": "s", "cwd": folder, "tool_name": tool, "tool_input": input, "tool_use_id": "1"})
    }

    pub(crate) fn before_bash(&self, command: &str) -> Value {
        self.event("PreToolUse", "Bash", json!({"command": command}))
    }

    /// What Claude Code is told: `ask`, `deny` or nothing.
    #[track_caller]
    pub(crate) fn verdict(&self, event: &Value) -> String {
        let ran = self.hook("claude-code --wait 0s", event);
        assert_eq!((ran.code, ran.err.as_str()), (0, ""));
        if ran.out.is_empty() {
            return String::new();
        }
        ran.json()["hookSpecificOutput"]["permissionDecision"].as_str().unwrap().into()
    }
}

pub(crate) fn feed(command: &mut Command, event: &Value) -> Ran {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A hook that fails early reads nothing.
    let _ = child.stdin.take().unwrap().write_all(event.to_string().as_bytes());
    child.wait_with_output().unwrap().into()
}
