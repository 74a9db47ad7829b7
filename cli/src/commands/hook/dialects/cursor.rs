//! It does not enforce `ask`, and with `failClosed` it takes silence for a failure.

use std::time::Duration;

use cameleer_control_proto::hook::{Event, Kind};
use serde_json::{Value, json};

use super::{
    Answer, Dialect, Heard, Imported, Read, TIMEOUT, after, before, call, event_name, hooks, prompt, text,
};

const EVENTS: [&str; 5] =
    ["preToolUse", "postToolUse", "postToolUseFailure", "beforeSubmitPrompt", "sessionEnd"];
const KINDS: [(Kind, &[&str]); 4] = [
    (Kind::Shell, &["Shell"]),
    (Kind::Edit, &["Write", "Edit", "Delete"]),
    (Kind::Read, &["Read", "Grep", "Glob"]),
    (Kind::Web, &["WebFetch", "WebSearch"]),
];

pub(super) struct Cursor;

impl Dialect for Cursor {
    fn name(&self) -> &'static str {
        "cursor"
    }

    /// It states none, so this is the shortest of the others.
    fn usual_timeout(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn read(&self, said: &Value) -> Read {
        let call = || call(&said["tool_name"], &said["tool_input"], &said["tool_use_id"]);
        let event = match event_name(said)? {
            "preToolUse" => before(call()?, &KINDS, false),
            "postToolUse" => after(call()?, false, &said["tool_output"]),
            "postToolUseFailure" => after(call()?, true, &said["error_message"]),
            "beforeSubmitPrompt" => prompt(said),
            "sessionEnd" => Event::End,
            _ => return Ok(None),
        };
        let name = said["tool_name"].as_str().and_then(|name| name.strip_prefix("MCP:"));
        let imported = name.map(|name| Imported { server: None, name: name.into() });
        let project = text(&said["workspace_roots"][0]);
        let folder = text(&said["cwd"]).or(project.clone());
        let heard = Heard { imported, project, folder, ..Heard::new(said, "conversation_id", event) };
        Ok(Some(heard.moved_to(text(&said["tool_input"]["working_directory"]))))
    }

    fn answer(&self, answer: &Answer) -> Option<Value> {
        Some(match answer {
            Answer::Noted => json!({"continue": true}),
            Answer::NoObjection => json!({}),
            Answer::Ask(reason) | Answer::Deny(reason) => {
                json!({"permission": "deny", "user_message": reason, "agent_message": reason})
            }
        })
    }

    fn settings(&self, before: &str, other: &str) -> Value {
        let entry = |command: &str, is_before: bool| json!({"command": command, "timeout": TIMEOUT.as_secs(), "failClosed": is_before});
        json!({"version": 1, "hooks": hooks(&EVENTS, before, other, entry)})
    }
}
