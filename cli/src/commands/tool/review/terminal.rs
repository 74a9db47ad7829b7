//! The terminal, for as long as the review has it.

use std::io::{self, IsTerminal, Write};

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{execute, queue};

/// Dropping it puts the terminal back as it was.
pub(super) struct Terminal {
    shown: Vec<String>,
}

impl Terminal {
    pub(super) fn is_there() -> bool {
        io::stdin().is_terminal() && io::stdout().is_terminal()
    }

    pub(super) fn take() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let taken = Self { shown: Vec::new() };
        execute!(io::stdout(), EnterAlternateScreen, Hide, EnableBracketedPaste).map(|()| taken)
    }

    /// Its columns and rows.
    pub(super) fn size(&self) -> io::Result<(usize, usize)> {
        terminal::size().map(|(columns, rows)| (columns.into(), rows.into()))
    }

    pub(super) fn show(&mut self, lines: Vec<String>) -> io::Result<()> {
        if lines == self.shown {
            return Ok(());
        }
        let mut drawing = Vec::new();
        for (row, line) in (0..).zip(&lines) {
            queue!(drawing, MoveTo(0, row), Clear(ClearType::FromCursorDown), Print(line))?;
        }
        self.shown = lines;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&drawing).and_then(|()| stdout.flush())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // A terminal that has gone needs none of this.
        let _ = execute!(io::stdout(), DisableBracketedPaste, Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
