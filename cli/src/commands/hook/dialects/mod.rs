//! How each client words its events, wants its answers, and is told of a hook.

mod claude_code;
mod codex;
mod copilot;
mod cursor;
mod gemini;

use std::path::Path;
use std::time::Duration;

use cameleer_control_proto::hook::{Call, Event, Kind, Reported};
use serde_json::{Value, json};

pub(crate) const ALL: [&dyn Dialect; 5] =
    [&claude_code::ClaudeCode, &codex::Codex, &copilot::Copilot, &cursor::Cursor, &gemini::Gemini];

/// The timeout that an installed hook is given.
pub(crate) const TIMEOUT: Duration = Duration::from_mins(10);

pub(crate) trait Dialect: Sync {
    fn name(&self) -> &'static str;

    /// After how long the client gives up on a hook that names no timeout.
    fn usual_timeout(&self) -> Duration;

    /// Nothing, for an event that is of no concern.
    fn read(&self, event: &Value) -> Read;

    /// Nothing, for silence.
    fn answer(&self, answer: &Answer) -> Option<Value>;

    /// Whether somebody is at the prompt of a client with this command line.
    fn is_attended(&self, arguments: &[String]) -> bool {
        !arguments
            .iter()
            .any(|it| ["-p", "--print", "--prompt"].contains(&it.split('=').next().unwrap_or_default()))
    }

    /// What its settings must say, with `before` as the command before a tool and `other` for the other events.
    fn settings(&self, before: &str, other: &str) -> Value;
}

pub(crate) type Read = Result<Option<Heard>, String>;

/// An event, in our words.
pub(crate) struct Heard {
    pub(super) conversation: Option<String>,
    pub(super) folder: Option<String>,
    pub(super) project: Option<String>,
    pub(super) event: Event,
    /// Set if its tool is an MCP server's.
    pub(super) imported: Option<Imported>,
}

pub(crate) struct Imported {
    /// Nothing, if the client does not say.
    pub(super) server: Option<String>,
    pub(super) name: String,
}

pub(crate) enum Answer {
    /// For any event but the one before a tool.
    Noted,
    /// This must not grant anything.
    NoObjection,
    Ask(String),
    Deny(String),
}

pub(crate) fn named(client: &str) -> Option<&'static dyn Dialect> {
    ALL.into_iter().find(|dialect| dialect.name() == client)
}

impl Heard {
    /// `conversation` is the field with its id.
    fn new(said: &Value, conversation: &str, event: Event) -> Self {
        Self {
            conversation: text(&said[conversation]),
            folder: text(&said["cwd"]),
            project: None,
            event,
            imported: None,
        }
    }

    /// For a command that has `chosen` a folder of its own.
    fn moved_to(self, chosen: Option<String>) -> Self {
        let Some(chosen) = chosen else { return self };
        let folder = Path::new(self.folder.as_deref().unwrap_or_default()).join(chosen);
        Self { folder: Some(folder.to_string_lossy().into()), project: self.project.or(self.folder), ..self }
    }
}

impl Imported {
    fn split(qualified: &str, separator: &str) -> Option<Self> {
        let (server, name) = qualified.split_once(separator)?;
        Some(Self { server: Some(server.into()), name: name.into() })
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}

/// Some clients send the arguments as JSON in a string, and a patch as it is.
fn call(tool: &Value, arguments: &Value, id: &Value) -> Result<Call, String> {
    let spelt = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
    let arguments = match spelt.filter(Value::is_object).unwrap_or_else(|| arguments.clone()) {
        Value::Null => json!({}),
        object @ Value::Object(_) => object,
        other => json!({"input": other}),
    };
    Ok(Call { tool: text(tool).ok_or("the client's event names no tool")?, arguments, id: text(id) })
}

/// `kinds` has the names of the client's tools of each kind.
fn before(call: Call, kinds: &[(Kind, &[&str])], can_ask: bool) -> Event {
    let known = kinds.iter().find(|(_, tools)| tools.contains(&call.tool.as_str()));
    // Clients keep adding tools that run a command, such as Claude Code's `Monitor`.
    let is_imported =
        ["mcp_", "MCP:"].iter().any(|start| call.tool.starts_with(start)) || call.tool.contains('-');
    let usual = if call.arguments["command"].is_string() && !is_imported { Kind::Shell } else { Kind::Other };
    Event::Before { kind: known.map_or(usual, |(kind, _)| *kind), call, can_ask }
}

fn after(call: Call, has_failed: bool, result: &Value) -> Event {
    let outcome = if has_failed { Reported::Error } else { Reported::Completed };
    Event::After { call, outcome, result: Some(result.clone()) }
}

fn prompt(said: &Value) -> Event {
    Event::Prompt(text(&said["prompt"]).unwrap_or_default())
}

fn event_name(said: &Value) -> Result<&str, String> {
    said["hook_event_name"].as_str().ok_or_else(|| "the client's event has no name".into())
}

/// `entry` makes a hook of a command. The first of `events` is the one before a tool.
fn hooks(events: &[&str], before: &str, other: &str, entry: impl Fn(&str, bool) -> Value) -> Value {
    let for_event = |(index, event): (usize, &&str)| {
        (event.to_string(), json!([if index == 0 { entry(before, true) } else { entry(other, false) }]))
    };
    events.iter().enumerate().map(for_event).collect()
}
