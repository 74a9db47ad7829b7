//! What guarding one file, or undoing that, would make of it.

use std::path::{Path, PathBuf};

use cameleer_control_proto::home::Home;
use cameleer_mcp::wrapped::{self, Wrapper};
use cameleer_mcp::{ClientFile, ServerEntry};
use cameleer_runtime_agent::{Fault, Origin};
use serde::Serialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::clients::Place;
use super::file::{self, Backup};
use super::installation::Installation;
use super::{hooks, json, toml};
use crate::commands::hook::dialects;

type Fields = Map<String, Value>;

/// Editors on Windows put it before the text, and it stays there.
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Serialize)]
pub(super) struct Change {
    pub(super) client: String,
    /// With links followed, so that the file is replaced and not the link.
    pub(super) file: PathBuf,
    pub(super) servers: Vec<ServerChange>,
    /// What becomes of the hooks for the client's own tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hooks: Option<Action>,
    /// A file that is not there is empty.
    #[serde(skip)]
    before: String,
    #[serde(skip)]
    after: String,
    /// What undoing gives. Nothing, if this is that.
    #[serde(skip)]
    original: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ServerChange {
    pub(super) name: String,
    pub(super) action: Action,
    /// What the client started or reached, without what may be a secret.
    pub(super) before: String,
    pub(super) after: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) may_need_login: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Action {
    Guard,
    Restore,
    /// It is as it should be.
    Keep,
    /// It cannot be guarded.
    Skip,
}

impl Change {
    pub(super) fn guarding(place: &Place, home: &Home, installation: &Installation) -> Result<Self, Fault> {
        let undone = Self::undoing(place, home)?;
        let wrap = |server: &ServerEntry<'_>| {
            let integration = integration_name(place, server);
            let Installation { program, home, .. } = installation;
            Wrapper { program, server: server.name, integration: &integration, home: home.as_deref() }
                .wrap(server.fields)
        };
        let (after, servers) = rewrite(&undone.file, &undone.before, Action::Guard, wrap)?;
        let dialect =
            dialects::named(&place.client).filter(|_| place.hooks_if.is_some() && installation.has_hooks);
        let (after, hooks) = match dialect {
            Some(dialect) => {
                let hooked =
                    rewrite_hooks(&undone.file, &after, |it| hooks::with_ours(it, dialect, installation))?;
                let action = if hooked == after { Action::Keep } else { Action::Guard };
                (hooked, Some(action))
            }
            None => (after, None),
        };
        Ok(Self { servers, hooks, after, original: Some(undone.after), ..undone })
    }

    pub(super) fn undoing(place: &Place, home: &Home) -> Result<Self, Fault> {
        let unreadable =
            |error| Origin::File(place.path.as_path().into(), 0).fault(format!("cannot read it: {error}"));
        let (file, before) = file::read(&place.path).map_err(unreadable)?;
        let unwrap = |server: &ServerEntry<'_>| {
            Ok(wrapped::unwrap(server.fields).unwrap_or_else(|| server.fields.clone()))
        };
        let (unwrapped, servers) = rewrite(&file, &before, Action::Restore, unwrap)?;
        let backup = Backup::of(home, &file).filter(|backup| backup.guarded == before);
        let unhooked = rewrite_hooks(&file, &unwrapped, |settings| Ok(hooks::without_ours(settings)))?;
        let hooks = (unhooked != unwrapped).then_some(Action::Restore);
        let after = backup.map_or(unhooked, |backup| backup.original);
        Ok(Self { client: place.client.clone(), file, servers, hooks, before, after, original: None })
    }

    pub(super) fn is_needed(&self) -> bool {
        self.before != self.after
    }

    pub(super) fn make(&self, home: &Home) -> std::io::Result<()> {
        if let Some(original) = &self.original {
            Backup { path: self.file.clone(), original: original.clone(), guarded: self.after.clone() }
                .save(home)?;
        }
        file::replace(&self.file, &self.before, &self.after)?;
        if self.original.is_none() {
            Backup::discard(home, &self.file);
        }
        Ok(())
    }
}

/// `text`, with each server's entry as `change` wants it. It is read again, and must then say exactly that.
fn rewrite(
    path: &Path,
    text: &str,
    action: Action,
    change: impl Fn(&ServerEntry<'_>) -> Result<Fields, String>,
) -> Result<(String, Vec<ServerChange>), Fault> {
    let (mark, text) = split_mark(text);
    let file = ClientFile::parse(path, text)?;
    let unsafe_to_write = || {
        Origin::File(path.into(), 0).fault("it cannot be rewritten without changing more than its servers")
    };

    let mut rewritten = text.to_owned();
    let mut expected = file.value().clone();
    let mut servers = Vec::new();
    for server in file.servers() {
        let wanted = change(&server);
        servers.push(ServerChange::of(&server, &wanted, action));
        let Some(wanted) = wanted.ok().filter(|wanted| wanted != server.fields) else { continue };
        rewritten = if ClientFile::is_toml(path) {
            toml::rewrite(&rewritten, &server.place, server.fields, &wanted)
        } else {
            json::rewrite(&rewritten, &server.place, &wanted)
        }
        .ok_or_else(unsafe_to_write)?;
        *server.place.iter().fold(&mut expected, |value, key| &mut value[key]) = wanted.into();
    }
    if !ClientFile::parse(path, &rewritten).is_ok_and(|read| *read.value() == expected) {
        return Err(unsafe_to_write());
    }
    Ok((format!("{mark}{rewritten}"), servers))
}

/// Like [`rewrite`], for the settings as a whole.
fn rewrite_hooks(
    path: &Path,
    text: &str,
    change: impl Fn(&Fields) -> Result<Fields, String>,
) -> Result<String, Fault> {
    let fault = |problem: &str| Origin::File(path.into(), 0).fault(problem);
    let (mark, settings) = split_mark(text);
    let file = ClientFile::parse(path, settings)?;
    let now = file.value().as_object().cloned().unwrap_or_default();
    let wanted = change(&now).map_err(|problem| fault(&problem))?;
    if wanted == now || ClientFile::is_toml(path) {
        return Ok(text.into());
    }
    let rewritten = match settings.trim() {
        "" | "{}" => Some(format!("{:#}\n", Value::from(wanted.clone()))),
        _ => json::rewrite(settings, &[], &wanted),
    };
    let says_it = |text: &String| {
        ClientFile::parse(path, text).is_ok_and(|read| read.value().as_object() == Some(&wanted))
    };
    let rewritten = rewritten
        .filter(says_it)
        .ok_or_else(|| fault("it cannot be rewritten without changing more than its hooks"))?;
    Ok(format!("{mark}{rewritten}"))
}

fn split_mark(text: &str) -> (&str, &str) {
    text.split_at(if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 })
}

impl ServerChange {
    fn of(server: &ServerEntry<'_>, wanted: &Result<Fields, String>, action: Action) -> Self {
        let action = match wanted {
            Ok(wanted) if wanted == server.fields => Action::Keep,
            Ok(_) => action,
            Err(_) => Action::Skip,
        };
        Self {
            name: server.name.into(),
            action,
            before: summary(server.fields),
            after: summary(wanted.as_ref().unwrap_or(server.fields)),
            reason: wanted.as_ref().err().cloned(),
            may_need_login: action == Action::Guard && wrapped::may_need_login(server.fields),
        }
    }
}

/// An entry's command line, or its host. Variables, headers and the rest of an address are where secrets are.
fn summary(fields: &Fields) -> String {
    let launch = fields.get("command").and_then(Value::as_object).unwrap_or(fields);
    let Some(program) = launch.get("command").or(launch.get("path")) else {
        let address = ["url", "httpUrl", "serverUrl"].into_iter().find_map(|key| fields.get(key)?.as_str());
        let host = address
            .and_then(|address| reqwest::Url::parse(address).ok())
            .map(|url| url.origin().ascii_serialization());
        return host.unwrap_or_else(|| "a remote server".into());
    };
    let words =
        [program].into_iter().chain(launch.get("args").and_then(Value::as_array).into_iter().flatten());
    let word = |word: &Value| {
        word.as_str().filter(|word| !word.contains(' ')).map_or_else(|| word.to_string(), String::from)
    };
    words.map(word).collect::<Vec<_>>().join(" ")
}

/// Such as `cursor-files`, or `cursor-shop-files-3f2a` for a server of the project `shop`.
fn integration_name(place: &Place, server: &ServerEntry<'_>) -> String {
    let project = server.project.map(Path::new).or(place.project.as_deref()).and_then(Path::file_name);
    let project = project.map(|folder| folder.to_string_lossy());
    let parts = [Some(place.client.as_str()), project.as_deref(), Some(server.name)];
    let short = |part: &str| format!("{:.20}", wrapped::server_name(part).trim_matches(['_', '-']));
    let mut parts: Vec<_> = parts.into_iter().flatten().map(short).collect();
    // Two servers must not share a store, and folders and shortened names can be alike.
    if !place.is_users || project.is_some() || short(server.name) != server.name {
        let whole = serde_json::json!([place.path.to_string_lossy(), server.place]);
        parts.push(const_hex::encode(&Sha256::digest(whole.to_string())[..2]));
    }
    parts.join("-")
}
