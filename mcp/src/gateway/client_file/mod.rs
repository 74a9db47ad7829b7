//! The file in which a desktop client, an editor or a coding agent keeps its MCP servers.
//!
//! A setting that narrows what a server may do is obeyed, or that server is not started.

mod entry;
mod variables;

use std::path::{Path, PathBuf};

use cameleer_runtime_agent::{Fault, Origin, parse_json, read_text};
use serde_json::{Map, Value};

pub(super) use self::entry::Described;
use self::variables::Variables;
pub(super) use self::variables::filled;
use super::wrapped;

/// Where clients keep their servers. Claude Code also has them under each project.
const SECTIONS: [&[&str]; 5] =
    [&["mcpServers"], &["servers"], &["mcp", "servers"], &["context_servers"], &["mcp_servers"]];

/// A client's file, parsed.
pub struct ClientFile {
    path: PathBuf,
    root: Value,
}

/// One server in a client's file.
pub struct ServerEntry<'a> {
    /// What the client calls it.
    pub name: &'a str,
    /// The keys that lead to it, its name last.
    pub place: Vec<&'a str>,
    /// What the file says of it.
    pub fields: &'a Map<String, Value>,
    /// The folder of the project that it is only for.
    pub project: Option<&'a str>,
}

impl ClientFile {
    /// Parses the `text` of the file at `path`: TOML if that is its ending, and otherwise JSON with comments.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Fault> {
        let at = |line| Origin::File(path.into(), line);
        let root = if Self::is_toml(path) {
            toml_edit::de::from_str(text).map_err(|error| {
                let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
                at(before.matches('\n').count() + 1).fault(format!("this is not TOML: {}", error.message()))
            })?
        } else {
            parse_json(text)
                .map_err(|(line, problem)| at(line).fault(format!("this is not JSON: {problem}")))?
        };
        Ok(Self { path: path.into(), root })
    }

    /// Whether the file at `path` is read as TOML.
    pub fn is_toml(path: &Path) -> bool {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
    }

    /// All that it says.
    pub fn value(&self) -> &Value {
        &self.root
    }

    /// Its servers, in the order in which they are written.
    pub fn servers(&self) -> Vec<ServerEntry<'_>> {
        let projects = self.root["projects"].as_object().into_iter().flatten();
        let of_projects =
            projects.map(|(folder, _)| (vec!["projects", folder, "mcpServers"], Some(folder.as_str())));
        let mut all = Vec::new();
        for (section, project) in
            SECTIONS.into_iter().map(|section| (section.to_vec(), None)).chain(of_projects)
        {
            let servers = section.iter().fold(&self.root, |value, key| &value[key]);
            for (name, fields) in servers.as_object().into_iter().flatten() {
                let place = [&section[..], &[name]].concat();
                all.extend(fields.as_object().map(|fields| ServerEntry { name, place, fields, project }));
            }
        }
        all
    }

    /// Reads and parses the file at `path`, and returns its text too.
    pub fn open(path: &Path) -> Result<(Self, String), Fault> {
        let text = std::fs::File::open(path).and_then(read_text);
        let text =
            text.map_err(|error| Origin::File(path.into(), 0).fault(format!("cannot read it: {error}")))?;
        Ok((Self::parse(path, &text)?, text))
    }

    /// Its servers, as the properties that say the same. `text` is what it was parsed from.
    pub(super) fn describe(&self, text: &str) -> Result<Vec<Described>, Fault> {
        let mut servers = self.servers();
        if servers.is_empty() {
            let fault = Origin::File(self.path.as_path().into(), 0).fault("it names no MCP server");
            return Err(
                fault.hint("they go under `mcpServers`, `servers`, `context_servers` or `mcp_servers`")
            );
        }
        let own_project = self.own_project();
        // Of two with one name, the project's counts.
        servers.sort_by_key(|server| server.project.is_none() || server.project != own_project);

        let describe = |server: &ServerEntry<'_>| {
            let spellings = [format!("\"{}\"", server.name), format!("mcp_servers.{}", server.name)];
            let line = text.lines().position(|line| spellings.iter().any(|name| line.contains(name)));
            let origin = Origin::File(self.path.as_path().into(), line.map_or(0, |index| index + 1));
            let workspace = server.project.map_or_else(|| self.workspace(), PathBuf::from);
            let variables = Variables::new(workspace, self.is_geminis(), Self::is_toml(&self.path));
            // What `cameleer guard` has wrapped would otherwise ask twice.
            let unwrapped = wrapped::unwrap(server.fields);
            let mut described =
                Described::of(server.name, unwrapped.as_ref().unwrap_or(server.fields), origin, &variables);
            described.why_off = described.why_off.or_else(|| self.why_off(server, own_project));
            described
        };
        Ok(servers.iter().map(describe).collect())
    }

    /// What the rest of the file says against starting `server`.
    fn why_off(&self, server: &ServerEntry<'_>, own_project: Option<&str>) -> Option<String> {
        let root = &self.root;
        let names_it = |list: &Value| {
            list.as_array().map(|names| {
                names.iter().filter_map(Value::as_str).any(|name| name.eq_ignore_ascii_case(server.name))
            })
        };
        let project = &root["projects"][server.project.or(own_project).unwrap_or_default()];
        let denials = [
            ("mcp.excluded", &root["mcp"]["excluded"]),
            ("excludeMCPServers", &root["excludeMCPServers"]),
            ("disabledMcpServers", &project["disabledMcpServers"]),
        ];
        let permissions =
            [("mcp.allowed", &root["mcp"]["allowed"]), ("allowMCPServers", &root["allowMCPServers"])];
        if let Some((list, _)) = denials.into_iter().find(|(_, list)| names_it(list) == Some(true)) {
            return Some(format!("it is in `{list}`"));
        }
        if let Some((list, _)) = permissions.into_iter().find(|(_, list)| names_it(list) == Some(false)) {
            return Some(format!("it is not in `{list}`"));
        }
        let other = server.project.filter(|project| own_project.is_some_and(|own| own != *project));
        other.map(|project| format!("it is for the project {project}"))
    }

    /// The one of the file's projects that we are started in.
    fn own_project(&self) -> Option<&str> {
        let here = std::env::current_dir().ok()?;
        let projects = self.root["projects"].as_object()?.keys();
        projects
            .filter(|folder| here.starts_with(folder))
            .max_by_key(|folder| folder.len())
            .map(String::as_str)
    }

    /// An editor keeps the file in a folder such as `.vscode`, inside the workspace.
    fn workspace(&self) -> PathBuf {
        let file = self.path.canonicalize().unwrap_or_default();
        let folder = file.parent().unwrap_or(&file);
        let is_hidden = folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
        folder.parent().filter(|_| is_hidden).unwrap_or(folder).into()
    }

    /// Other clients that have `mcpServers` give their file another name.
    fn is_geminis(&self) -> bool {
        self.root["mcpServers"].is_object()
            && (self.path.ends_with("settings.json") || self.root["mcp"].is_object())
    }
}
