//! Its `allow` would skip the user's own prompt, so no objection is silence.

use std::time::Duration;

use cameleer_control_proto::hook::{Event, Kind};
use serde_json::{Value, json};

use super::{
    Answer, Dialect, Heard, Imported, Read, TIMEOUT, after, before, call, event_name, hooks, prompt,
};

const EVENTS: [&str; 5] =
    ["PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "SessionEnd"];
const KINDS: [(Kind, &[&str]); 4] = [
    (Kind::Shell, &["Bash"]),
    (Kind::Edit, &["Edit", "MultiEdit", "Write", "NotebookEdit"]),
    (Kind::Read, &["Read", "Grep", "Glob", "ToolSearch"]),
    (Kind::Web, &["WebFetch", "WebSearch"]),
];

pub(super) struct ClaudeCode;

impl Dialect for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn usual_timeout(&self) -> Duration {
        Duration::from_mins(10)
    }

    fn read(&self, said: &Value) -> Read {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let is_unattended = variable("CLAUDE_CODE_SESSION_ATTENDED") == "0"
            || variable("CLAUDE_CODE_ENTRYPOINT").starts_with("sdk")
            || matches!(said["permission_mode"].as_str(), Some("dontAsk" | "bypassPermissions"));
        let project = std::env::var("CLAUDE_PROJECT_DIR").ok();
        Ok(read(said, &KINDS, !is_unattended)?.map(|heard| Heard { project, ..heard }))
    }

    fn answer(&self, answer: &Answer) -> Option<Value> {
        let (decision, reason) = match answer {
            Answer::Noted | Answer::NoObjection => return None,
            Answer::Ask(reason) => ("ask", reason),
            Answer::Deny(reason) => ("deny", reason),
        };
        Some(json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        }}))
    }

    fn settings(&self, before: &str, other: &str) -> Value {
        settings(&EVENTS, before, other, TIMEOUT.as_secs())
    }
}

/// Codex has taken this format over.
pub(super) fn read(said: &Value, kinds: &[(Kind, &[&str])], can_ask: bool) -> Read {
    let call = || call(&said["tool_name"], &said["tool_input"], &said["tool_use_id"]);
    let event = match event_name(said)? {
        "PreToolUse" => before(call()?, kinds, can_ask),
        "PostToolUse" => after(call()?, false, &said["tool_response"]),
        "PostToolUseFailure" => after(call()?, true, &said["error"]),
        "UserPromptSubmit" => prompt(said),
        "SessionEnd" | "Stop" => Event::End,
        _ => return Ok(None),
    };
    let imported =
        said["tool_name"].as_str().and_then(|name| Imported::split(name.strip_prefix("mcp__")?, "__"));
    Ok(Some(Heard { imported, ..Heard::new(said, "session_id", event) }))
}

/// Codex and Gemini CLI have taken this one over.
pub(super) fn settings(events: &[&str], before: &str, other: &str, timeout: u64) -> Value {
    let entry = |command: &str, is_before: bool| {
        let mut hook = json!({"type": "command", "command": command});
        if is_before {
            hook["timeout"] = timeout.into();
        }
        json!({"hooks": [hook]})
    };
    json!({"hooks": hooks(events, before, other, entry)})
}
