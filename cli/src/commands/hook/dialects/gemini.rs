//! Its calls have no ids, and its timeouts are in milliseconds.

use std::time::Duration;

use cameleer_control_proto::hook::{Event, Kind};
use serde_json::{Value, json};

use super::{
    Answer, Dialect, Heard, Imported, Read, TIMEOUT, after, before, call, claude_code, event_name, prompt,
    text,
};

const EVENTS: [&str; 4] = ["BeforeTool", "AfterTool", "BeforeAgent", "SessionEnd"];
const KINDS: [(Kind, &[&str]); 4] = [
    (Kind::Shell, &["run_shell_command"]),
    (Kind::Edit, &["replace", "write_file"]),
    (Kind::Read, &["read_file", "read_many_files", "list_directory", "glob", "grep_search"]),
    (Kind::Web, &["web_fetch", "google_web_search"]),
];

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn usual_timeout(&self) -> Duration {
        Duration::from_mins(1)
    }

    fn read(&self, said: &Value) -> Read {
        let call = || call(&said["tool_name"], &said["tool_input"], &Value::Null);
        let response = &said["tool_response"];
        let event = match event_name(said)? {
            "BeforeTool" => before(call()?, &KINDS, false),
            "AfterTool" => after(call()?, !response["error"].is_null(), &response["llmContent"]),
            "BeforeAgent" => prompt(said),
            "SessionEnd" => Event::End,
            _ => return Ok(None),
        };
        let server = &said["mcp_context"];
        let imported =
            text(&server["tool_name"]).map(|name| Imported { server: text(&server["server_name"]), name });
        let heard = Heard { imported, ..Heard::new(said, "session_id", event) };
        let chosen =
            text(&said["tool_input"]["dir_path"]).filter(|_| said["tool_name"] == "run_shell_command");
        Ok(Some(heard.moved_to(chosen)))
    }

    fn answer(&self, answer: &Answer) -> Option<Value> {
        match answer {
            Answer::Noted | Answer::NoObjection => None,
            Answer::Ask(reason) | Answer::Deny(reason) => Some(json!({"decision": "deny", "reason": reason})),
        }
    }

    fn settings(&self, before: &str, other: &str) -> Value {
        claude_code::settings(&EVENTS, before, other, TIMEOUT.as_millis() as u64)
    }
}
