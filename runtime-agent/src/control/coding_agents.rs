//! A coding agent has a shell under its user's account, and could give the commands that let its own calls through.
//!
//! So those commands are refused to every process that descends from an agent which has connected. That stops an eager
//! agent. A determined one can leave its parent, and only another account stops that.

use cameleer_control_proto::platform::ProcessId;
use cameleer_control_proto::{Command, Error, ErrorCode};
use serde::{Deserialize, Serialize};

use crate::store::{Store, Tx};

/// How the names start that such clients give in MCP, in lower case and with `-` for a space.
const NAMES: [&str; 16] = [
    "claude-code",
    "codex",
    "gemini-cli",
    "qwen-code",
    "copilot",
    "github-copilot",
    "visual-studio-code",
    "cursor",
    "windsurf",
    "zed",
    "cline",
    "roo-code",
    "kilo",
    "opencode",
    "goose",
    "amp-",
];

/// They are stored, because every process of the integration must know them.
const KEY: &str = "coding-agents";
/// Those on other machines are not known to have ended, so the oldest go.
const MOST: usize = 256;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct CodingAgent {
    name: String,
    process: ProcessId,
}

/// Notes the client on this process's standard input, if `name` is that of a coding agent.
pub(crate) async fn note_stdio_client(store: &Store, name: &str) -> Result<(), Error> {
    let plain = name.to_lowercase().replace([' ', '_'], "-");
    let known = NAMES.iter().find(|known| plain.starts_with(*known));
    let Some((name, process)) = known.zip(ProcessId::behind_stdin()) else { return Ok(()) };
    note(store, name.trim_end_matches('-'), process).await
}

/// Notes that `process` is the coding agent `name`.
pub(super) async fn note(store: &Store, name: &str, process: ProcessId) -> Result<(), Error> {
    let agent = CodingAgent { name: name.into(), process };
    let known: Option<Vec<CodingAgent>> = store.read(|tx| tx.meta(KEY)).await?;
    if known.is_some_and(|known| known.contains(&agent)) {
        return Ok(());
    }
    let add = move |tx: &mut Tx<'_>| {
        let mut agents: Vec<CodingAgent> = tx.meta(KEY)?.unwrap_or_default();
        agents.retain(|other| *other != agent && !other.process.has_ended());
        agents.insert(0, agent.clone());
        agents.truncate(MOST);
        tx.set_meta(KEY, &agents)
    };
    Ok(store.commit(add).await?)
}

/// Refuses a command that would let calls through, if the process `pid` descends from a coding agent.
pub(super) async fn check(store: &Store, command: &Command, pid: u32) -> Result<(), Error> {
    let action = match command {
        Command::Approve(_) | Command::ApproveFor { .. } => "approve a call",
        Command::Settle { .. } | Command::SettleAll { .. } => "settle an unknown outcome",
        Command::Allow(_) => "give a grant",
        Command::ApplyPolicy(_) => "change the policy",
        Command::Enable(_) => "lift a switch",
        Command::Accept(_) => "accept a tool",
        Command::AuditErase(_) | Command::AuditPrune(_) => "remove what is on record",
        Command::AuditKeys(Some(_)) => "change the keys",
        Command::Console => "read the console's token",
        _ => return Ok(()),
    };
    let agents: Vec<CodingAgent> = store.read(|tx| tx.meta(KEY)).await?.unwrap_or_default();
    let agent_of = |ancestor| agents.iter().find(|agent| agent.process == ancestor);
    let Some(agent) = ProcessId::lineage(pid).find_map(agent_of) else { return Ok(()) };
    let name = &agent.name;
    tracing::warn!("a command that {name} started tried to {action}, and was refused");
    let message = format!("this command was started by the coding agent {name}, which may not {action}");
    Err(Error::new(ErrorCode::NotAuthorized, message)
        .hint("that is for a person to do, from a terminal of their own"))
}
