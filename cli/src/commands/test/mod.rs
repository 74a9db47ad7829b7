mod expect;
mod file;
mod play;

use std::path::PathBuf;

use cameleer_control_proto::{Error, ErrorCode, text};
use cameleer_runtime_agent::Faults;
use serde::Serialize;
use serde_json::json;

use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};

/// Run route tests, each on a fresh store in memory
///
/// A test sends messages, calls tools, approves and denies, and says what it expects. With `replay`, an agent's route
/// is tested without a model.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer test support.test.yaml\n  cameleer test examples/agents")]
pub(crate) struct Test {
    /// Test files, or folders of files that end in .test.yaml
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    file: String,
    ok: bool,
    /// What went wrong, one thing a line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<String>,
}

impl Test {
    pub(crate) async fn run(self, output: Output) -> Result {
        super::run::log_warnings();
        let mut faults = Faults::default();
        let mut tests = Vec::new();
        for path in self.test_files() {
            tests.extend(
                faults.keep(file::read(&path)).into_iter().flatten().map(|test| (path.clone(), test)),
            );
        }
        if faults.or(()).map_err(exit::invalid).map(|()| tests.is_empty())? {
            return Err(Error::new(ErrorCode::Failed, "no test was found")
                .hint("a test file ends in .test.yaml, and is a list of `- test:`"));
        }
        let mut rows = Vec::new();
        for (path, test) in tests {
            let problems = Box::pin(play::play(&path, &test)).await.err().unwrap_or_default();
            if !output.json {
                let verdict = format!(
                    "{} {}",
                    if problems.is_empty() { "ok  " } else { "FAIL" },
                    text::visible(&test.name)
                );
                output::print(
                    problems
                        .iter()
                        .fold(verdict, |lines, problem| format!("{lines}\n     {}", text::visible(problem))),
                )?;
            }
            rows.push(Row {
                name: test.name,
                file: path.display().to_string(),
                ok: problems.is_empty(),
                problems,
            });
        }
        let failed = rows.iter().filter(|row| !row.ok).count();
        let passed = rows.len() - failed;
        output.report(&json!({"passed": passed, "failed": failed, "tests": rows}), |_| {
            format!("{passed} passed, {failed} failed")
        })?;
        Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
    }

    fn test_files(&self) -> Vec<PathBuf> {
        let is_test = |path: &PathBuf| {
            [".test.yaml", ".test.yml"].iter().any(|ending| path.to_string_lossy().ends_with(ending))
        };
        // `cameleer test *.yaml` names the route files too.
        let is_route_file = |path: &&PathBuf| path.to_string_lossy().ends_with(".camel.yaml");
        let inside = |path: &PathBuf| match path.read_dir() {
            Ok(entries) => entries
                .flatten()
                .map(|entry| entry.path())
                .filter(is_test)
                .collect::<std::collections::BTreeSet<_>>(),
            Err(_) => [path.clone()].into(),
        };
        self.files.iter().filter(|path| !is_route_file(path)).flat_map(inside).collect()
    }
}
