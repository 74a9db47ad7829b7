//! `paths`: the files that a call names, whichever client's tool it is.

use std::path::Path;

use serde_json::Value;

use super::path::without_dots;

/// Like any path that starts with `$`, `inside` cannot decide it.
pub(super) const UNKNOWN_FOLDER: &str = "$PWD";

const ARGUMENTS: [&str; 11] = [
    "path",
    "paths",
    "file_path",
    "filePath",
    "notebook_path",
    "dir_path",
    "target_file",
    "include",
    "glob",
    "source",
    "destination",
];
/// Codex and Copilot edit by patches, with lines that start like these.
const IN_A_PATCH: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

pub(super) fn named_in(arguments: &Value, folder: &str) -> Vec<String> {
    let given = ARGUMENTS.iter().flat_map(|name| match &arguments[name] {
        Value::Array(several) => several.as_slice(),
        one => std::slice::from_ref(one),
    });
    let patches = ["command", "input", "patch"].into_iter().filter_map(|name| arguments[name].as_str());
    let lines = patches.flat_map(str::lines).map(str::trim);
    let patched = lines.filter_map(|line| IN_A_PATCH.iter().find_map(|start| line.strip_prefix(start)));
    let named = given.filter_map(Value::as_str).chain(patched.map(str::trim));
    named.map(|path| absolute(&with_home(path), folder)).collect()
}

pub(super) fn home() -> String {
    std::env::home_dir().map_or_else(|| "$HOME".into(), |home| home.to_string_lossy().into())
}

pub(super) fn with_home(path: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => home() + rest,
        _ => path.into(),
    }
}

/// A path whose start is not known stays as it is, behind a `$`.
pub(super) fn absolute(path: &str, folder: &str) -> String {
    if path.starts_with('$') {
        path.into()
    } else if path.starts_with(['~', '{', '`']) {
        format!("${path}")
    } else if folder.starts_with('/') || path.starts_with('/') {
        without_dots(&Path::new(folder).join(path)).to_string_lossy().into()
    } else {
        format!("{folder}/{path}")
    }
}
