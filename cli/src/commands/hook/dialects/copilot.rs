//! Its events have no names, and are told apart by their fields.

use std::time::Duration;

use cameleer_control_proto::hook::{Event, Kind};
use serde_json::{Value, json};

use super::{Answer, Dialect, Heard, Imported, Read, TIMEOUT, after, before, call, hooks, prompt};

const EVENTS: [&str; 5] =
    ["preToolUse", "postToolUse", "postToolUseFailure", "userPromptSubmitted", "sessionEnd"];
const KINDS: [(Kind, &[&str]); 4] = [
    (Kind::Shell, &["bash"]),
    (Kind::Edit, &["create", "edit", "apply_patch"]),
    (Kind::Read, &["view", "grep", "rg", "glob"]),
    (Kind::Web, &["web_fetch", "web_search"]),
];

pub(super) struct Copilot;

impl Dialect for Copilot {
    fn name(&self) -> &'static str {
        "copilot"
    }

    fn usual_timeout(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn read(&self, said: &Value) -> Read {
        let call = || call(&said["toolName"], &said["toolArgs"], &Value::Null);
        let has = |field: &str| said.get(field).is_some();
        let result = &said["toolResult"];
        let event = if has("prompt") {
            prompt(said)
        } else if has("reason") && !has("toolName") {
            Event::End
        } else if has("toolResult") {
            after(call()?, result["resultType"] != "success", &result["textResultForLlm"])
        } else if has("error") {
            after(call()?, true, &said["error"])
        } else {
            before(call()?, &KINDS, true)
        };
        let imported = said["toolName"].as_str().and_then(|name| Imported::split(name, "-"));
        let project = std::env::var("COPILOT_PROJECT_DIR").ok();
        Ok(Some(Heard { imported, project, ..Heard::new(said, "sessionId", event) }))
    }

    fn answer(&self, answer: &Answer) -> Option<Value> {
        let (decision, reason) = match answer {
            Answer::Noted | Answer::NoObjection => return None,
            Answer::Ask(reason) => ("ask", reason),
            Answer::Deny(reason) => ("deny", reason),
        };
        Some(json!({"permissionDecision": decision, "permissionDecisionReason": reason}))
    }

    fn settings(&self, before: &str, other: &str) -> Value {
        let entry =
            |command: &str, _| json!({"type": "command", "bash": command, "timeoutSec": TIMEOUT.as_secs()});
        json!({"version": 1, "hooks": hooks(&EVENTS, before, other, entry)})
    }
}
