//! The `mcp.json` of a desktop client or an editor, as the properties that say the same.

use std::path::Path;
use std::sync::LazyLock;

use cameleer_runtime_agent::{Fault, Origin, Setting, parse_json, read_text};
use regex::{Captures, Regex};
use serde_json::Value;

/// Stands where the file names a variable that has no value. It is a fault only if no property overrides it.
const UNSET: char = '\u{e000}';

/// The keys that clients have for each of our options.
const KEYS: [(&str, &[&str]); 8] = [
    ("command", &["command"]),
    ("args", &["args"]),
    ("cwd", &["cwd"]),
    ("env", &["env"]),
    ("url", &["url", "serverUrl", "httpUrl"]),
    ("header", &["headers"]),
    ("include", &["includeTools"]),
    ("exclude", &["excludeTools", "disabledTools"]),
];

pub(super) fn read(path: &Path) -> Result<Vec<(String, Vec<Setting>)>, Fault> {
    let at = |line| Origin::File(path.into(), line);
    let text = std::fs::File::open(path)
        .and_then(read_text)
        .map_err(|error| at(0).fault(format!("cannot read it: {error}")))?;
    let file = parse_json(&text)
        .map_err(|(line, problem)| at(line).fault(format!("this is not JSON: {problem}")))?;
    let servers = [&file["mcpServers"], &file["servers"], &file["mcp"]["servers"]]
        .into_iter()
        .find_map(Value::as_object);
    let servers = servers
        .filter(|servers| !servers.is_empty())
        .ok_or_else(|| at(0).fault("it has no `mcpServers` or `servers`"))?;
    // An editor keeps the file in a folder such as `.vscode`, inside the workspace.
    let folder = path.canonicalize().unwrap_or_default().with_file_name("");
    let is_hidden = folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
    let workspace = folder.parent().filter(|_| is_hidden).unwrap_or(&folder).to_string_lossy();
    let workspace = workspace.trim_end_matches('/');

    let mut all = Vec::new();
    for (name, entry) in servers {
        let origin = at(text
            .lines()
            .position(|line| line.contains(&format!("\"{name}\"")))
            .map_or(0, |index| index + 1));
        let is_off = entry["disabled"] == true
            || entry["enabled"] == false
            || entry["includeTools"] == Value::Array(Vec::new());
        if entry["type"] == "sse" && !is_off {
            tracing::warn!(
                "{origin}: skipping `{name}`: the HTTP+SSE transport is not supported; use the server's Streamable HTTP address"
            );
        }
        let fields = entry.as_object().ok_or_else(|| origin.fault(format!("`{name}` is not an object")))?;
        let setting = |key: &str, value: String| Setting { key: key.into(), value, origin: origin.clone() };
        let text = |value: &Value| {
            expand(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), workspace)
        };
        let mut settings =
            Vec::from_iter(fields.contains_key("command").then(|| setting("cwd", workspace.into())));
        settings.extend((is_off || entry["type"] == "sse").then(|| setting("enabled", "false".into())));
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (KEYS.iter().find(|(_, theirs)| theirs.contains(&key.as_str())), value) {
                (Some((ours, _)), Value::Object(pairs)) => settings.extend(
                    pairs.iter().map(|(name, value)| setting(&format!("{ours}.{name}"), text(value))),
                ),
                (Some(("args", _)), Value::Array(items)) => {
                    settings.push(setting("args", items.iter().map(text).collect::<Value>().to_string()))
                }
                (Some((ours, _)), Value::Array(items)) => {
                    settings.push(setting(ours, items.iter().map(text).collect::<Vec<_>>().join(",")))
                }
                (Some((ours, _)), _) => settings.push(setting(ours, text(value))),
                (None, _)
                    if ["type", "transport", "disabled", "enabled", "description"]
                        .contains(&key.as_str()) => {}
                (None, _) => tracing::warn!(
                    "{origin}: `{key}` of `{name}` is the client's own, and has no effect here"
                ),
            }
        }
        all.push((name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"), settings));
    }
    Ok(all)
}

/// Fills in `${NAME}`, `${NAME:-default}`, `${env:NAME}`, `${workspaceFolder}` and `${userHome}`.
fn expand(text: &str, workspace: &str) -> String {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(?:env:)?([\w:.-]+?)(?::-([^}]*))?\}").expect("it is valid"));
    let value = |found: &Captures<'_>| {
        let known = match &found[1] {
            "workspaceFolder" => Some(workspace.to_owned()),
            "userHome" => std::env::var("HOME").ok(),
            name => std::env::var(name).ok(),
        };
        known
            .or(found.get(2).map(|default| default.as_str().into()))
            .unwrap_or_else(|| format!("{UNSET}{}{UNSET}", &found[0]))
    };
    VARIABLE.replace_all(text, value).into_owned()
}

/// The value of `setting`, unless a variable in it is not set.
pub(super) fn filled(setting: &Setting) -> Result<&str, Fault> {
    match setting.value.split(UNSET).nth(1) {
        Some(variable) => Err(setting
            .fault(format!("{variable} has no value"))
            .hint(format!("set the variable, or camel.ai.mcp.NAME.{}", setting.key))),
        None => Ok(&setting.value),
    }
}
