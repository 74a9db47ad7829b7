//! Faults in what a user wrote, each with the place where it stands.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cameleer_control_proto::{Error, ErrorCode, text};

/// Where a piece of configuration came from.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Rust code.
    #[default]
    Code,
    /// A line of a file, from 1. Line 0 is the file as a whole.
    File(Arc<Path>, usize),
    /// A flag or an environment variable.
    Named(Arc<str>),
}

impl Origin {
    /// `path` as its author meant it: beside the file that names it, or else in the working folder.
    pub fn resolve(&self, path: &str) -> PathBuf {
        match self {
            Self::File(file, _) => file.with_file_name("").join(path),
            Self::Code | Self::Named(_) => path.into(),
        }
    }

    /// A fault at this place.
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault { origin: self.clone(), message: message.into(), hint: None }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code => Ok(()),
            Self::File(file, 0) => write!(f, "{}", file.display()),
            Self::File(file, line) => write!(f, "{}:{line}", file.display()),
            Self::Named(name) => f.write_str(name),
        }
    }
}

/// One thing that is wrong.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    /// Where.
    pub origin: Origin,
    /// What.
    pub message: String,
    /// How to mend it.
    pub hint: Option<String>,
}

impl Fault {
    /// Adds how to mend it.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Suggests the one of `words` that `typed` is probably a misspelling of, if there is one.
    #[must_use]
    pub fn suggest<'a>(self, typed: &str, words: impl IntoIterator<Item = &'a str>) -> Self {
        match text::nearest(typed, words) {
            Some(word) => self.hint(format!("did you mean `{word}`?")),
            None => self,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.origin != Origin::Code {
            write!(f, "{}: ", self.origin)?;
        }
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

/// Everything that is wrong, so that one round of editing can mend it all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Faults(Vec<Fault>);

impl Faults {
    /// Adds a fault.
    pub fn push(&mut self, fault: Fault) {
        self.0.push(fault);
    }

    /// The value of `result`, or nothing after taking over its faults.
    pub fn keep<T>(&mut self, result: Result<T, impl Into<Self>>) -> Option<T> {
        result.map_err(|faults| self.0.extend(faults.into().0)).ok()
    }

    /// `value` if nothing is wrong, or else the faults in the order of their places.
    pub fn or<T>(mut self, value: T) -> Result<T, Self> {
        self.0.sort();
        self.0.dedup();
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }

    /// The faults.
    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.0.iter()
    }
}

impl From<Fault> for Faults {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

/// One fault a line.
impl From<Faults> for Error {
    fn from(faults: Faults) -> Self {
        let lines: Vec<_> =
            faults.iter().map(|fault| text::visible(&fault.to_string()).into_owned()).collect();
        Self::new(ErrorCode::InvalidFile, lines.join("\n"))
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Faults {}
