//! Where each client keeps its MCP servers.

use std::path::{Path, PathBuf};

/// The folder that a path below starts from.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Home,
    InHome(&'static str),
    /// The system's: `~/.config`, or `~/Library/Application Support`.
    Settings,
    /// `~/.config`, on a Mac too.
    DotConfig,
    /// The one in this variable, or else this one in the home.
    Chosen(&'static str, &'static str),
    /// The working folder.
    Project,
}

const PLACES: [(&str, Base, &str); 17] = [
    ("claude-code", Base::Chosen("CLAUDE_CONFIG_DIR", ""), ".claude.json"),
    ("claude-code", Base::Project, ".mcp.json"),
    ("claude-desktop", Base::Settings, "Claude/claude_desktop_config.json"),
    ("cursor", Base::Home, ".cursor/mcp.json"),
    ("cursor", Base::Project, ".cursor/mcp.json"),
    ("vscode", Base::Settings, "Code/User/mcp.json"),
    ("vscode", Base::Settings, "Code/User/settings.json"),
    ("vscode", Base::Settings, "Code - Insiders/User/mcp.json"),
    ("vscode", Base::Project, ".vscode/mcp.json"),
    ("gemini", Base::Home, ".gemini/settings.json"),
    ("gemini", Base::Project, ".gemini/settings.json"),
    ("codex", Base::Chosen("CODEX_HOME", ".codex"), "config.toml"),
    ("codex", Base::Project, ".codex/config.toml"),
    ("copilot", Base::Chosen("COPILOT_HOME", ".copilot"), "mcp-config.json"),
    ("windsurf", Base::Home, ".codeium/windsurf/mcp_config.json"),
    ("zed", Base::DotConfig, "zed/settings.json"),
    ("zed", Base::Project, ".zed/settings.json"),
];

/// Where each keeps the hooks for all of this user's projects. The client is taken to be installed if the folder exists.
const HOOKS: [(&str, Base, &str); 5] = [
    ("claude-code", Base::Chosen("CLAUDE_CONFIG_DIR", ".claude"), "settings.json"),
    ("codex", Base::Chosen("CODEX_HOME", ".codex"), "hooks.json"),
    ("copilot", Base::Chosen("COPILOT_HOME", ".copilot"), "hooks/cameleer.json"),
    ("cursor", Base::InHome(".cursor"), "hooks.json"),
    ("gemini", Base::InHome(".gemini"), "settings.json"),
];

/// A file in which a client may keep servers or hooks.
pub(super) struct Place {
    pub(super) client: String,
    pub(super) path: PathBuf,
    /// The project's folder, if the file is only for that.
    pub(super) project: Option<PathBuf>,
    /// Whether it is its client's file for all of this user's projects.
    pub(super) is_users: bool,
    /// Set if the client's hooks go there: to the folder that shows that it is installed.
    pub(super) hooks_if: Option<PathBuf>,
}

pub(super) fn names() -> impl Iterator<Item = &'static str> + Clone {
    PLACES.chunk_by(|a, b| a.0 == b.0).map(|places| places[0].0)
}

/// Those of this user and of the working folder, whether or not they exist.
pub(super) fn usual() -> Vec<Place> {
    for_project(&std::env::current_dir().unwrap_or_default())
}

pub(super) fn for_project(project: &Path) -> Vec<Place> {
    let place = |(client, base, path): (&str, Base, &str), has_hooks: bool| {
        let folder = base.folder(project)?;
        Some(Place {
            client: client.into(),
            path: folder.join(path),
            hooks_if: has_hooks.then(|| folder.clone()),
            project: (base == Base::Project).then_some(folder),
            is_users: base != Base::Project,
        })
    };
    // Of two with one path, the first counts.
    let for_hooks = HOOKS.into_iter().filter_map(|it| place(it, true));
    for_hooks.chain(PLACES.into_iter().filter_map(|it| place(it, false))).collect()
}

/// The file at `path`, which is absolute. If it is no client's, it is named after itself.
pub(super) fn at(path: PathBuf) -> Place {
    if let Some(place) = usual().into_iter().find(|place| place.path == path) {
        return place;
    }
    match PLACES.into_iter().find(|(_, base, end)| *base == Base::Project && path.ends_with(end)) {
        Some((client, _, end)) => {
            let project = path.ancestors().nth(Path::new(end).iter().count()).map(PathBuf::from);
            Place { client: client.into(), project, path, is_users: false, hooks_if: None }
        }
        None => Place {
            client: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            project: None,
            is_users: false,
            hooks_if: None,
            path,
        },
    }
}

impl Base {
    fn folder(self, project: &Path) -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        match self {
            Self::Home => dirs::home_dir(),
            Self::InHome(folder) => Some(dirs::home_dir()?.join(folder)),
            Self::Settings => dirs::config_dir(),
            Self::DotConfig => {
                variable("XDG_CONFIG_HOME").or_else(|| Some(dirs::home_dir()?.join(".config")))
            }
            Self::Chosen(name, usual) => variable(name).or_else(|| Some(dirs::home_dir()?.join(usual))),
            Self::Project => Some(project.into()),
        }
    }
}
