//! The log goes to stderr, and to the file that `cameleer log` reads.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cameleer_control_proto::platform::{self, FileState};
use cameleer_control_proto::{Error, text};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::exit::{self, Result};

/// At this size the file becomes NAME.log.1, in place of the one before.
const LARGEST: u64 = 16 << 20;

#[derive(Clone, Default)]
pub(super) struct Log(Arc<Mutex<Sinks>>);

#[derive(Default)]
struct Sinks {
    file: Option<(PathBuf, File)>,
    /// What has been logged before there was a file.
    early_lines: String,
    skips_stderr: bool,
}

/// Logs at the level in `CAMELEER_LOG`, to stderr at once, and to the file when that is opened.
pub(super) fn start() -> Log {
    let log = Log::default();
    let level = std::env::var("CAMELEER_LOG").ok().and_then(|level| level.parse().ok());
    let writer = log.clone();
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(move || writer.clone());
    // Libraries log addresses and messages whole, secrets included.
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("cameleer", level.unwrap_or(LevelFilter::INFO)))
        .init();
    log
}

/// For commands that only want to hear what may be wrong.
pub(crate) fn log_warnings() {
    let lines = tracing_subscriber::fmt::layer().with_target(false).without_time().with_writer(Log::default);
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("cameleer", LevelFilter::WARN))
        .init();
}

impl Log {
    pub(super) fn open(&self, path: PathBuf) -> Result<PathBuf> {
        let file =
            append(&path).map_err(|error| exit::failed(format!("cannot write {}", path.display()), error))?;
        let mut sinks = self.sinks();
        sinks.file = Some((path.clone(), file));
        let early_lines = std::mem::take(&mut sinks.early_lines);
        // As for any line, a full disk stops nothing.
        let _ = sinks.write_file(&early_lines);
        Ok(path)
    }

    /// Logs why the process ends, to the file at `path` alone: stderr is told anyway.
    pub(super) fn note_failure(&self, path: PathBuf, error: &Error) {
        if self.open(path).is_ok() {
            self.sinks().skips_stderr = true;
            tracing::error!("{}", error.message);
        }
    }

    /// Sends whatever this process still prints, such as a panic, to the file.
    pub(super) fn take_over_output(&self) -> io::Result<()> {
        let mut sinks = self.sinks();
        sinks.skips_stderr = true;
        sinks.file.iter().try_for_each(|(_, file)| platform::redirect_output(file))
    }

    fn sinks(&self) -> MutexGuard<'_, Sinks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn append(path: &Path) -> io::Result<File> {
    platform::create_private_dir(&path.with_file_name(""))?;
    platform::private_file().append(true).create(true).open(path)
}

impl Sinks {
    fn write_file(&mut self, line: &str) -> io::Result<()> {
        let Some((path, file)) = &mut self.file else {
            self.early_lines.push_str(line);
            return Ok(());
        };
        let held = FileState::from(file.metadata()?);
        // Another process of the integration may have moved the file on.
        let is_current = FileState::of(path).is_ok_and(|named| named.is_same_file(&held));
        if is_current && held.size >= LARGEST {
            fs::rename(&*path, path.with_added_extension("1"))?;
        }
        if !is_current || held.size >= LARGEST {
            *file = append(path)?;
        }
        file.write_all(line.as_bytes())
    }
}

/// Takes one event at a time, and makes it one visible line.
impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", text::visible(String::from_utf8_lossy(event).trim_end()));
        let mut sinks = self.sinks();
        // A full disk or a closed terminal must not stop the integration.
        let _ = sinks.write_file(&line);
        if !sinks.skips_stderr {
            let _ = io::stderr().write_all(line.as_bytes());
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
