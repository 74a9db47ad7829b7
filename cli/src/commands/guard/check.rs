//! What `cameleer doctor` says about each client: whatever guarding would still change is not guarded.

use std::path::Path;

use cameleer_control_proto::home::Home;
use cameleer_mcp::{ClientFile, wrapped};

use super::change::{Action, Change};
use super::installation::Installation;
use super::{Guard, hooks};
use crate::commands::doctor::Check;
use crate::exit::Result;

pub(in crate::commands) fn check_clients(home: &Home) -> Result<Vec<Check>> {
    let installation = Installation::find(home, true)?;
    let mut checks = Vec::new();
    for place in Guard::default().places(home)? {
        match Change::guarding(&place, home, &installation) {
            Ok(change) => checks.extend(check_file(&change)),
            Err(fault) => {
                let mend = format!("correct that file, then run `cameleer guard {}`", place.client);
                checks.push(Check::problem(&place.client, fault.to_string(), mend));
            }
        }
    }
    if checks.is_empty() {
        let finding = "no MCP server and no coding agent was found";
        checks.push(Check::note("clients", finding, "cameleer guard FILE, if your client's is elsewhere"));
    }
    Ok(checks)
}

fn check_file(change: &Change) -> Vec<Check> {
    let client = &change.client;
    let Change { file, .. } = change;
    let now = ClientFile::open(file).ok().map(|(file, _)| file);
    let entries = now.as_ref().map(ClientFile::servers).unwrap_or_default();
    // `program` is the Cameleer that the client starts now. It need not be this one.
    let judge = |what: &str, program: Option<String>| {
        let finding = match program {
            Some(program) if is_there(&program) => return Check::ok(client, format!("{what} guarded")),
            Some(program) => format!("{what} cut off, since {program} is gone"),
            None => format!("{what} NOT guarded"),
        };
        Check::problem(client, format!("{finding} ({})", file.display()), format!("cameleer guard {client}"))
    };

    let mut checks = Vec::new();
    for (server, entry) in change.servers.iter().zip(&entries) {
        let what = format!("the server {} is", server.name);
        checks.push(match (server.action, &server.reason) {
            (Action::Skip, Some(why)) => {
                Check::note(client, format!("{what} NOT guarded: {why}"), format!("edit {}", file.display()))
            }
            _ => judge(&what, wrapped::program(entry.fields)),
        });
    }
    if change.hooks.is_some() {
        let program = now.as_ref().and_then(|file| hooks::our_program(&file.value()["hooks"]));
        let is_untrusted_maybe = client == "codex" && program.is_some();
        checks.push(judge("its own tools are", program));
        if is_untrusted_maybe {
            checks.push(Check::note(
                client,
                "it skips hooks that you have not trusted",
                "type /hooks in Codex",
            ));
        }
    }
    checks
}

/// A bare name is looked up in the client's own `PATH`, which cannot be seen from here.
fn is_there(program: &str) -> bool {
    !program.contains('/') || Path::new(program).is_file()
}
