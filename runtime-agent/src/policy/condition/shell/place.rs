//! The folder that a script stands in. A `cd` may fail or be passed over, so after it there may be several.

use super::super::files;

/// With more than these, the folder counts as unknown.
const MOST_FOLDERS: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Place {
    /// Where it stands if every `cd` has worked.
    pub(super) folder: String,
    /// Those that it has left. They do not count while the commands are joined by `&&`.
    left: Vec<String>,
    /// Those where it may still stand.
    possible: Vec<String>,
    before: Option<String>,
    pushed: Vec<String>,
}

impl Place {
    pub(super) fn at(folder: &str) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }

    /// Each absolute path that `path` may mean.
    pub(super) fn resolve(&self, path: &str) -> Vec<String> {
        let mut all: Vec<_> =
            [&self.folder].into_iter().chain(&self.possible).map(|it| files::absolute(path, it)).collect();
        all.dedup();
        all
    }

    /// Follows the command, if it changes the folder.
    pub(super) fn follow(&mut self, program: &str, args: &[String], operand: Option<&String>) {
        let next = match (program, operand) {
            ("cd" | "pushd", Some(folder)) => Some(files::absolute(folder, &self.folder)),
            ("cd", None) if args.is_empty() => Some(files::home()),
            ("cd", None) if args == ["-"] => self.before.clone(),
            ("popd", None) if args.is_empty() => self.pushed.pop(),
            ("cd" | "pushd" | "popd", _) => None,
            _ => return,
        };
        if let Some(folder) = operand {
            self.possible.iter_mut().for_each(|possible| *possible = files::absolute(folder, possible));
        }
        let left = std::mem::replace(&mut self.folder, next.unwrap_or(files::UNKNOWN_FOLDER.into()));
        self.pushed.extend((program == "pushd").then(|| left.clone()));
        self.before = Some(left.clone());
        self.left.push(left);
    }

    /// What follows runs whether or not the commands before it have.
    pub(super) fn go_on_regardless(&mut self) {
        self.possible.append(&mut self.left);
        self.possible.sort_unstable();
        self.possible.dedup();
        if self.possible.len() > MOST_FOLDERS {
            self.possible = vec![files::UNKNOWN_FOLDER.into()];
        }
    }
}
