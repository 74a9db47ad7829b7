//! What `ARCHITECTURE.md` says of the source: imports run one way, and a tool runs in one place.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::harness::repository;

/// Each file's path inside `folder`, and its code without comments and without its inline tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), PathBuf::from(entry.file_name()));
        if path.is_dir() {
            found.extend(sources(&path).into_iter().map(|(inner, code)| (name.join(inner), code)));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = std::fs::read_to_string(path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            found.push((
                name,
                code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
            ));
        }
    }
    found
}

/// A part may name itself, the parts after it, and `leaves`. A leaf may name only leaves.
fn check_imports(source: &str, parts: &[&str], leaves: &[&str]) {
    let rank = |name: &str| {
        parts.iter().position(|part| *part == name).or(leaves.contains(&name).then_some(parts.len()))
    };
    let import = Regex::new(r"\bcrate::(\w+|\{[^}]*\})|((?:super::)+)").unwrap();
    let mut checked = 0;
    for (path, code) in sources(&repository().join(source)).iter().filter(|(path, _)| path != "lib.rs") {
        let part = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let own = rank(part).unwrap_or_else(|| panic!("`{part}` has no place in the order of {source}"));
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        for found in import.captures_iter(code) {
            let runs_one_way = match found.get(1) {
                Some(names) => names
                    .as_str()
                    .split(['{', ',', '}'])
                    .map(str::trim)
                    .all(|name| name.is_empty() || rank(name) >= Some(own)),
                None => found[2].matches("super").count() < depth,
            };
            assert!(runs_one_way, "{source}/{} must not name `{}`", path.display(), &found[0]);
            checked += 1;
        }
    }
    assert!(checked > 100);
}

#[test]
fn the_agents_imports_run_one_way() {
    let parts = ["host", "control", "envelope", "catalog", "policy", "audit", "store", "lifecycle"];
    let leaves = [
        "call", "client", "digest", "effect", "fault", "limits", "lock", "number", "operator", "options",
        "pattern", "postgres", "receipt", "trace", "yaml",
    ];
    check_imports("runtime-agent/src", &parts, &leaves);
}

#[test]
fn the_routes_imports_run_one_way() {
    let parts = [
        "openapi",
        "context",
        "routes",
        "endpoints",
        "step",
        "component",
        "language",
        "compile",
        "run",
        "parse",
    ];
    check_imports("routes/src", &parts, &[]);
}

#[test]
fn only_an_admission_runs_a_tool_and_only_the_store_knows_sql() {
    let sources = sources(&repository().join("runtime-agent/src"));
    let files_with = |pattern: &str| {
        let pattern = Regex::new(pattern).unwrap();
        let files =
            sources.iter().filter(|(_, code)| pattern.is_match(code)).map(|(path, _)| path.to_str().unwrap());
        files.filter(|path| !path.contains("simulation")).collect::<Vec<_>>()
    };
    assert_eq!(files_with(r"\.handler\b[^(]"), ["envelope/run.rs"]);
    assert_eq!(files_with(r"Admission\("), ["envelope/admit.rs"]);
    assert_eq!(files_with(r"impl AiRegistry"), ["host/registry.rs"]);
    assert!(files_with(r"SELECT |INSERT |UPDATE ").iter().all(|path| path.starts_with("store/")));
    assert!(!files_with(r"::now\(|rand::|tokio|random_id").iter().any(|path| path.starts_with("lifecycle/")));
}
