//! `cameleer guard` rewrites the entries in clients' files, so that each client starts `cameleer wrap` in a server's place, and
//! `cameleer hook` around its own tools.

mod change;
mod check;
mod clients;
mod file;
mod hooks;
mod installation;
mod json;
mod toml;

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::path::Path;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode, text};
use cameleer_mcp::{ClientFile, wrapped};
use serde_json::{Map, Value, json};

use self::change::{Action, Change};
pub(super) use self::check::check_clients;
use self::clients::Place;
use self::file::Backup;
use self::installation::Installation;
use super::hook::dialects::Dialect;
use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};

/// Route your clients' MCP servers, and coding agents' own tools, through Cameleer
///
/// It finds the files of Claude Code, Claude Desktop, Cursor, VS Code, Gemini CLI, Codex, Copilot, Windsurf and Zed, for this
/// user and this folder. It shows the change, and asks. Each client then starts Cameleer itself, and sees the same tools
/// under the same names. Run it again after you have added a server. Claude Code, Codex, Gemini CLI, Copilot CLI and
/// Cursor also get hooks, which guard their shell and their editor.
#[derive(clap::Args, Default)]
#[command(after_long_help = "\
Examples:
  cameleer guard
  cameleer guard cursor codex --dry-run
  cameleer guard ~/shop/.mcp.json --yes
  cameleer guard --undo")]
pub(crate) struct Guard {
    /// Only these: claude-code, claude-desktop, cursor, vscode, gemini, codex, copilot, windsurf, zed, or a file
    #[arg(value_name = "CLIENT|FILE")]
    chosen: Vec<String>,
    /// Show the change, and do not make it
    #[arg(long)]
    dry_run: bool,
    /// Take Cameleer out again, and keep whatever else has been changed since
    #[arg(long)]
    undo: bool,
    /// Guard only MCP servers, and install no hooks
    #[arg(long, conflicts_with = "undo")]
    no_hooks: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Guard {
    pub(crate) fn run(self, output: Output) -> Result {
        let home = crate::target::home()?;
        let installation = Installation::find(&home, !self.no_hooks)?;
        let mut changes = Vec::new();
        // A file that cannot be read or written keeps no other from being changed.
        let mut errors = Vec::new();
        for place in self.places(&home)? {
            let change = if self.undo {
                Change::undoing(&place, &home)
            } else {
                Change::guarding(&place, &home, &installation)
            };
            changes.extend(change.map_err(|fault| errors.push(exit::invalid(fault))).ok());
        }
        changes.retain(|change| {
            if self.undo { change.is_needed() } else { !change.servers.is_empty() || change.hooks.is_some() }
        });
        if !output.json {
            changes.iter().try_for_each(|change| output::print(show(change)).map(drop))?;
        }

        let needed: Vec<_> = changes.iter().filter(|change| change.is_needed()).collect();
        let mut written = Vec::new();
        if !self.dry_run && (needed.is_empty() || self.yes || confirm(needed.len())?) {
            if !self.undo && !changes.is_empty() {
                installation
                    .secure(&home)
                    .map_err(|error| exit::failed("cannot copy this program", error))?;
            }
            for change in &needed {
                match change.make(&home) {
                    Ok(()) => written.push(*change),
                    Err(error) => {
                        errors.push(exit::failed(format!("cannot change {}", change.file.display()), error))
                    }
                }
            }
        }
        let files: Vec<_> = written.iter().map(|change| &change.file).collect();
        let document = json!({"files": changes, "changed": files, "errors": errors});
        let has_only_errors = changes.is_empty() && !errors.is_empty();
        let conclusion = self.conclusion(&changes, needed.len(), &written);
        output.report(
            &document,
            |_| if has_only_errors { "Nothing was changed.".into() } else { conclusion },
        )?;
        errors.iter().filter(|_| !output.json).for_each(output::complain);
        Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
    }

    /// The files to look at, each once.
    fn places(&self, home: &Home) -> Result<Vec<Place>> {
        let mut known = clients::usual();
        if self.undo {
            known.extend(Backup::all(home).into_iter().map(|backup| clients::at(backup.path)));
        }
        known.retain(|place| {
            let is_named = self.chosen.contains(&place.client);
            let gets_hooks = place.hooks_if.as_ref().is_some_and(|folder| is_named || folder.is_dir());
            (place.path.is_file() || gets_hooks) && (self.chosen.is_empty() || is_named)
        });
        for word in self.chosen.iter().filter(|word| !clients::names().any(|name| name == *word)) {
            let path = std::path::absolute(word).ok().filter(|path| path.is_file()).ok_or_else(|| {
                let error = Error::new(ErrorCode::Usage, format!("`{word}` is neither a client nor a file"));
                error
                    .hint(format!("the clients are {}", clients::names().collect::<Vec<_>>().join(", ")))
                    .suggest(word, clients::names())
            })?;
            known.push(clients::at(path));
        }
        let mut seen = HashSet::new();
        known.retain(|place| seen.insert(place.path.canonicalize().unwrap_or_else(|_| place.path.clone())));
        Ok(known)
    }

    fn conclusion(&self, changes: &[Change], needed: usize, written: &[&Change]) -> String {
        match (written.len(), needed) {
            (0, 0) if self.undo => "Nothing is guarded, so there is nothing to undo.".into(),
            (0, 0) if changes.is_empty() => {
                "No MCP server and no coding agent was found. Name the file, if your client keeps them elsewhere.".into()
            }
            (0, 0) => "There is nothing to change.".into(),
            (0, _) => "Nothing was changed.".into(),
            (count, _) if self.undo => format!("Restored {count} file(s). Restart their clients."),
            (count, _) => {
                let remote =
                    written.iter().flat_map(|change| &change.servers).filter(|server| server.may_need_login);
                let logins = remote.map(|server| wrapped::server_name(&server.name));
                let logins = logins.map(|name| {
                    format!("\nIf {name} needs a login, run `cameleer login {name}` while its client runs.")
                });
                let needs_trust = written.iter().any(|it| it.client == "codex" && it.hooks == Some(Action::Guard));
                let trust = "\nCodex runs no new hook until you trust it: type /hooks in Codex. Until then it is NOT guarded.";
                format!(
                    "Changed {count} file(s). Restart their clients; `cameleer tool list` then shows their tools.{}{}",
                    logins.collect::<String>(),
                    if needs_trust { trust } else { "" },
                )
            }
        }
    }
}

/// Whether that client's settings have our hook.
pub(super) fn has_hook(dialect: &dyn Dialect) -> bool {
    let mut files = files_of(dialect.name(), Path::new("/")).filter(|(place, _)| place.hooks_if.is_some());
    files.any(|(_, file)| file.value().as_object().is_some_and(|it| hooks::without_ours(it) != *it))
}

/// The name and the entry of each server that `client` may start in `project`.
pub(super) fn servers_of(client: &str, project: &Path) -> Vec<(String, Map<String, Value>)> {
    let mut all = Vec::new();
    for (_, file) in files_of(client, project) {
        let here =
            file.servers().into_iter().filter(|it| it.project.is_none_or(|own| project.starts_with(own)));
        all.extend(here.map(|server| (server.name.to_owned(), server.fields.clone())));
    }
    all
}

fn files_of(client: &str, project: &Path) -> impl Iterator<Item = (Place, ClientFile)> {
    let own = clients::for_project(project).into_iter().filter(move |place| place.client == client);
    own.filter_map(|place| ClientFile::open(&place.path).ok().map(|(file, _)| (place, file)))
}

fn show(change: &Change) -> String {
    let mut lines = vec![format!("{} ({})", change.file.display(), change.client)];
    for server in &change.servers {
        let name = &server.name;
        match server.action {
            Action::Guard | Action::Restore => {
                lines.extend([
                    format!("  {name}"),
                    format!("  - {}", server.before),
                    format!("  + {}", server.after),
                ]);
            }
            Action::Keep => lines.push(format!("  {name} stays as it is")),
            Action::Skip => lines
                .push(format!("  {name} is NOT guarded: {}", server.reason.as_deref().unwrap_or_default())),
        }
    }
    lines.extend(change.hooks.map(|action| match action {
        Action::Guard => {
            format!("  + hooks that put each of its own tools before `cameleer hook {}`", change.client)
        }
        Action::Restore => "  - Cameleer's hooks".into(),
        Action::Keep | Action::Skip => "  its hooks stay as they are".into(),
    }));
    lines.iter().map(|line| format!("{}\n", text::visible(line))).collect()
}

fn confirm(files: usize) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err(Error::new(ErrorCode::Usage, "nothing was changed, since there is nobody to ask")
            .hint("add --yes"));
    }
    let mut answer = String::new();
    let asked = write!(std::io::stderr(), "Change {files} file(s)? [y/N] ")
        .and_then(|()| std::io::stdin().read_line(&mut answer));
    asked.map_err(|error| exit::failed("cannot ask", error))?;
    Ok(["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()))
}
