//! A call of an MCP tool may be on its way to Cameleer anyway. It is then left to that, so that it is one call and asks once.

use std::path::Path;

use cameleer_control_proto::Command;
use cameleer_control_proto::home::Home;
use cameleer_control_proto::reply::{Hello, Shown};
use cameleer_mcp::wrapped;
use serde_json::{Map, Value};

use super::dialects::Imported;
use crate::client::Integration;
use crate::commands::guard;

/// In doubt it will not, and the hook guards the call too. `own` is the hook's integration.
pub(super) async fn will_see(
    tool: &Imported,
    client: &str,
    project: &Path,
    home: &Home,
    own: &Integration,
) -> bool {
    let running = home.instances().unwrap_or_default();
    let mut entries = guard::servers_of(client, project);
    entries.retain(|(name, _)| tool.server.as_deref().is_some_and(|server| plain(server) == plain(name)));
    if !entries.iter().all(|(_, fields)| leads_to_cameleer(fields, &running)) {
        return false;
    }
    // A server that none of the client's files names could be any, so fewer integrations are believed.
    let may_be_it = |process: &Hello| {
        let is_wrapper = tool.server.is_none() && process.name.starts_with(&format!("{client}-"));
        !entries.is_empty() || process.name == own.name() || is_wrapper
    };
    let show = Command::Show(tool.name.clone());
    for process in running.iter().filter(|process| may_be_it(process)) {
        if let Ok(Shown::Tool(_)) = Integration::local(home, vec![process.clone()]).send(&show).await {
            return true;
        }
    }
    false
}

/// Clients replace what a model's API does not take in a name.
fn plain(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

fn leads_to_cameleer(fields: &Map<String, Value>, running: &[Hello]) -> bool {
    let text = |key: &str| fields.get(key).and_then(Value::as_str);
    let address = text("url").or(text("httpUrl")).map(|url| url.replacen("localhost", "127.0.0.1", 1));
    let serves_it = |process: &Hello| {
        address
            .as_ref()
            .zip(process.url.as_ref())
            .is_some_and(|(address, url)| address.starts_with(&format!("{url}/")))
    };
    wrapped::unwrap(fields).is_some()
        || text("command").is_some_and(|program| Path::new(program).ends_with("cameleer"))
        || running.iter().any(serves_it)
}
