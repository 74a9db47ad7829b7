//! Everything that is printed. Results go to stdout and remarks to stderr, and a closed pipe ends output quietly.

use std::fmt::Display;
use std::io::{self, Write};

use cameleer_control_proto::reply::Reply;
use cameleer_control_proto::{Error, ErrorCode, text};
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::exit::{self, Exit, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints `document` as JSON, or else what `for_people` makes of it.
    pub(crate) fn report<T: Serialize>(
        self,
        document: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        let shown = if self.json { text::json(document) } else { for_people(document) };
        if shown.is_empty() { Ok(()) } else { print(shown).map(drop) }
    }

    /// Reports a command that could not be carried out.
    pub(crate) fn fail(self, error: &Error) -> Exit {
        if self.json {
            let _ = print(text::json(&Reply::<()>::Error(error.clone())));
        } else {
            complain(error);
        }
        error.into()
    }
}

/// Prints a line on stdout, and says whether anyone still reads.
pub(crate) fn print(line: impl Display) -> Result<bool> {
    match io::stdout().lock().write_all(format!("{line}\n").as_bytes()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(exit::failed("cannot write the output", error)),
    }
}

pub(crate) fn complain(error: &Error) {
    let style = AnsiColor::Red.on_default().bold();
    match error.code {
        ErrorCode::InvalidFile => error.message.lines().for_each(|line| remark("error", style, line)),
        _ => remark("error", style, &error.message),
    }
    error.hint.iter().for_each(|hint| remark("hint", AnsiColor::Cyan.on_default().bold(), hint));
}

/// The text of a call that failed, whose later lines are indented so that none can pose as ours.
pub(crate) fn failure(text: &str) {
    let mut lines = text.lines();
    labelled("error", AnsiColor::Red.on_default().bold(), &text::readable(lines.next().unwrap_or_default()));
    lines.for_each(|line| _ = writeln!(io::stderr(), "  {}", text::readable(line)));
}

pub(crate) fn warn(message: &str) {
    remark("warning", AnsiColor::Yellow.on_default().bold(), message);
}

pub(crate) fn note(message: &str) {
    remark("note", Style::new().bold(), message);
}

fn remark(label: &str, style: Style, message: &str) {
    labelled(label, style, &text::visible(message));
}

fn labelled(label: &str, style: Style, escaped: &str) {
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {escaped}");
}
