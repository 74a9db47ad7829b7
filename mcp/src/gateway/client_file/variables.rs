//! Fills in the variables of a client's file, as that client would.

use std::path::PathBuf;
use std::sync::LazyLock;

use cameleer_runtime_agent::{Fault, Setting};
use regex::{Captures, Regex};

/// Stands around a variable that has no value. It is a fault only if no property overrides it.
const UNSET: char = '\u{e000}';

pub(super) struct Variables {
    pub(super) workspace: Option<PathBuf>,
    syntax: Syntax,
}

#[derive(PartialEq)]
enum Syntax {
    /// Text is taken as it stands.
    None,
    /// `${NAME}` anywhere, and `$NAME` in a variable or a header if it has a value.
    Braces,
    /// Gemini CLI's: `$NAME` anywhere too.
    Bare,
}

impl Variables {
    /// For an entry that its client has filled in.
    pub(super) const NONE: Self = Self { workspace: None, syntax: Syntax::None };

    pub(super) fn new(workspace: PathBuf, is_geminis: bool, is_codexs: bool) -> Self {
        let syntax = match (is_geminis, is_codexs) {
            (_, true) => Syntax::None,
            (true, _) => Syntax::Bare,
            _ => Syntax::Braces,
        };
        Self { workspace: Some(workspace), syntax }
    }

    /// `is_named_value` for that of a variable or a header. In an argument, `$NAME` may be meant for a shell.
    pub(super) fn expand(&self, text: &str, is_named_value: bool) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\{(?:env:)?([\w:./-]+?)(?::-([^}]*))?\}|\$([A-Za-z_]\w*)").expect("it is valid")
        });
        let is_bare = self.syntax == Syntax::Bare;
        let value = |found: &Captures<'_>| match found.get(3).map(|name| std::env::var(name.as_str())) {
            None => self
                .value(&found[1])
                .or(found.get(2).map(|it| it.as_str().into()))
                .unwrap_or_else(|| unset(&found[0])),
            Some(Ok(value)) if is_bare || is_named_value => value,
            Some(_) if is_bare && is_named_value => unset(&found[0]),
            Some(_) => found[0].to_owned(),
        };
        if self.syntax == Syntax::None { text.into() } else { VARIABLE.replace_all(text, value).into_owned() }
    }

    fn value(&self, name: &str) -> Option<String> {
        let workspace = self.workspace.as_deref()?;
        match name {
            "workspaceFolder" | "workspaceRoot" => Some(workspace.to_string_lossy().into()),
            "workspaceFolderBasename" => Some(workspace.file_name()?.to_string_lossy().into()),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.into()),
            "userHome" => std::env::var("HOME").ok(),
            name => std::env::var(name).ok(),
        }
    }
}

/// The value of the variable `name`, for a file that names it without any syntax.
pub(super) fn named(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| unset(name))
}

fn unset(what: &str) -> String {
    format!("{UNSET}{what}{UNSET}")
}

/// The value of `setting`, unless a variable in it is not set.
pub(in crate::gateway) fn filled(setting: &Setting) -> Result<&str, Fault> {
    let Some(variable) = setting.value.split(UNSET).nth(1) else { return Ok(&setting.value) };
    let how = if variable.starts_with("${input:") {
        "only its client can ask for that: use `cameleer guard`"
    } else {
        "set the variable"
    };
    Err(setting
        .fault(format!("{variable} has no value"))
        .hint(format!("{how}, or set this server's property `{}`", setting.key)))
}
