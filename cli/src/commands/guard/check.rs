//! What `cameleer doctor` says about each client.

use std::path::Path;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform;
use cameleer_mcp::{ClientFile, wrapped};

use super::change::{Action, Change};
use super::clients::{self, Place};
use super::installation::Installation;
use super::{Guard, hooks};
use crate::commands::doctor::Check;
use crate::exit::Result;

/// The setting with which a client runs no hook at all, and the value that does it.
const OFF_SWITCHES: [(&str, &str, bool); 3] = [
    ("claude-code", "/disableAllHooks", true),
    ("codex", "/features/hooks", false),
    ("gemini", "/hooksConfig/enabled", false),
];
/// Claude Code also reads these in a project. They hold no servers.
const MORE_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

pub(in crate::commands) fn check_clients(home: &Home) -> Result<Vec<Check>> {
    let installation = Installation::find(home, true)?;
    let mut checks = Vec::new();
    for place in Guard::default().places(home)? {
        match Change::guarding(&place, home, &installation) {
            Ok(change) => {
                checks.extend(check_servers(&change));
                checks.extend(change.hooks.map(|_| check_hooks(&place, home, &installation)));
            }
            Err(fault) => {
                let mend = format!("correct that file, then run `cameleer guard {}`", place.client);
                checks.push(Check::problem(&place.client, fault.to_string(), mend));
            }
        }
    }
    if checks.is_empty() {
        let finding = "no MCP server and no coding agent was found, for this user and this folder";
        checks.push(Check::note("clients", finding, "cameleer guard FILE, if your client's is elsewhere"));
    }
    Ok(checks)
}

fn check_servers(change: &Change) -> Vec<Check> {
    let Change { client, file, .. } = change;
    let Ok((now, _)) = ClientFile::open(file) else { return Vec::new() };
    let mut checks = Vec::new();
    for (server, entry) in change.servers.iter().zip(now.servers()) {
        let what = format!("the server {} is", server.name);
        let lack = lack_of(wrapped::program(entry.fields).as_deref());
        checks.push(match (&server.reason, lack) {
            (_, None) => Check::ok(client, format!("{what} guarded ({})", file.display())),
            (Some(why), _) => {
                Check::note(client, format!("{what} NOT guarded: {why}"), format!("edit {}", file.display()))
            }
            (None, Some(lack)) => to_guard(client, &format!("{what} {lack}"), file),
        });
    }
    checks
}

fn check_hooks(place: &Place, home: &Home, installation: &Installation) -> Check {
    let Place { client, path, .. } = place;
    let program =
        ClientFile::open(path).ok().and_then(|(file, _)| hooks::our_program(&file.value()["hooks"]));
    if let Some(lack) = lack_of(program.as_deref()) {
        return to_guard(client, &format!("its own tools are {lack}"), path);
    }
    // The Cameleer that the client starts need not be this one.
    let again = Change::guarding(place, home, &installation.of_program(program.unwrap_or_default()));
    if !again.is_ok_and(|change| change.hooks == Some(Action::Keep)) {
        return to_guard(client, "its hooks are not as `guard` writes them, so some tools may pass", path);
    }
    if let Some(mend) = switched_off(client) {
        return Check::problem(
            client,
            "its own tools are NOT guarded, since its hooks are switched off",
            mend,
        );
    }
    if client == "codex" {
        return Check::note(
            client,
            "its own tools are guarded only if you have trusted the hooks",
            "type /hooks in Codex",
        );
    }
    Check::ok(client, "its own tools are guarded")
}

/// How to switch that client's hooks on again, if they are off.
fn switched_off(client: &str) -> Option<String> {
    let (_, setting, off) = OFF_SWITCHES.into_iter().find(|(name, ..)| *name == client)?;
    let own = clients::usual().into_iter().filter(|place| place.client == client).map(|place| place.path);
    let is_off = |path: &Path| {
        ClientFile::open(path)
            .is_ok_and(|(file, _)| file.value().pointer(setting).is_some_and(|it| *it == off))
    };
    let file = own.chain(MORE_SETTINGS.map(Into::into)).find(|path| is_off(path))?;
    Some(format!("remove `{}` from {}", setting[1..].replace('/', "."), file.display()))
}

/// What is wrong, if a client starts this Cameleer or none. A bare name is looked up in the client's own `PATH`, which cannot
/// be seen from here.
fn lack_of(program: Option<&str>) -> Option<String> {
    let Some(program) = program else { return Some("NOT guarded".into()) };
    let can_run = !program.contains('/') || platform::is_executable(program.as_ref());
    (!can_run).then(|| format!("cut off, since {program} cannot be run"))
}

fn to_guard(client: &str, finding: &str, file: &Path) -> Check {
    Check::problem(client, format!("{finding} ({})", file.display()), format!("cameleer guard {client}"))
}
