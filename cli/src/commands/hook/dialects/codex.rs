//! It takes `allow` for an error, and runs the tool after an `ask`. So it is only ever denied.

use std::time::Duration;

use cameleer_control_proto::hook::Kind;
use serde_json::Value;

use super::claude_code::{self, ClaudeCode};
use super::{Answer, Dialect, Read, TIMEOUT};

const EVENTS: [&str; 4] = ["PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop"];
const KINDS: [(Kind, &[&str]); 3] =
    [(Kind::Shell, &["Bash"]), (Kind::Edit, &["apply_patch"]), (Kind::Read, &["view_image"])];

pub(super) struct Codex;

impl Dialect for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn usual_timeout(&self) -> Duration {
        Duration::from_mins(10)
    }

    fn read(&self, said: &Value) -> Read {
        claude_code::read(said, &KINDS, false)
    }

    fn answer(&self, answer: &Answer) -> Option<Value> {
        match answer {
            Answer::Noted | Answer::NoObjection => None,
            Answer::Ask(reason) | Answer::Deny(reason) => ClaudeCode.answer(&Answer::Deny(reason.clone())),
        }
    }

    fn settings(&self, before: &str, other: &str) -> Value {
        claude_code::settings(&EVENTS, before, other, TIMEOUT.as_secs())
    }
}
