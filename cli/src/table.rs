//! Tables and lists of facts. Whatever goes into a cell is made visible first.

use std::time::Duration;

use cameleer_control_proto::text;
use chrono::{DateTime, SecondsFormat, Utc};
use comfy_table::{ColumnConstraint, ContentArrangement, presets};

/// On a terminal, these columns wrap. The others stay whole, so that they can be copied.
const PROSE: [&str; 8] =
    ["PRINCIPAL", "CONVERSATION", "REASON", "ARGUMENTS", "TAGS", "DESCRIPTION", "NOTE", "RESULT"];

pub(crate) struct Table {
    header: Vec<&'static str>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(header: &[&'static str]) -> Self {
        Self { header: header.to_vec(), rows: Vec::new() }
    }

    pub(crate) fn row(&mut self, cells: &[&str]) {
        self.rows.push(cells.iter().map(|cell| text::visible(cell).into_owned()).collect());
    }

    /// Drops the column `name` unless it `is_needed`.
    pub(crate) fn column_if(mut self, name: &str, is_needed: bool) -> Self {
        if let Some(index) = self.header.iter().position(|it| *it == name).filter(|_| !is_needed) {
            self.header.remove(index);
            self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
        }
        self
    }

    pub(crate) fn render(self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(&self.header).add_rows(self.rows);
        if table.is_tty() {
            table.set_content_arrangement(ContentArrangement::Dynamic);
        }
        for (column, name) in table.column_iter_mut().zip(self.header) {
            column.set_padding((0, 2));
            column.set_constraint(if PROSE.contains(&name) {
                ColumnConstraint::LowerBoundary(comfy_table::Width::Fixed(name.len() as u16 + 2))
            } else {
                ColumnConstraint::ContentWidth
            });
        }
        table.trim_fmt()
    }
}

/// Names and values, one pair a line. Nothing is cut, and pairs without a value are left out.
pub(crate) fn facts<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let pairs: Vec<_> = pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let width = pairs.iter().map(|(name, _)| name.len() + 1).max().unwrap_or(0);
    pairs
        .iter()
        .map(|(name, value)| format!("{:width$} {}", format!("{name}:"), text::visible(value)))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The columns and lines of the terminal that takes the output, if one does.
pub(crate) fn screen() -> Option<(usize, usize)> {
    terminal_size::terminal_size_of(std::io::stdout())
        .map(|(width, height)| (width.0.into(), height.0.into()))
}

pub(crate) fn yes(holds: bool) -> &'static str {
    if holds { "yes" } else { "" }
}

pub(crate) fn time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The time between two moments, in its two largest units.
pub(crate) fn span(from: DateTime<Utc>, to: DateTime<Utc>) -> String {
    let whole =
        humantime::format_duration(Duration::from_secs((to - from).num_seconds().max(0).unsigned_abs()))
            .to_string();
    whole.split(' ').take(2).collect::<String>().replace("days", "d").replace("day", "d")
}
