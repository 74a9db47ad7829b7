use cameleer_control_proto::audit::Record;
use cameleer_control_proto::reply::{AuditRow, AuditRows, JournalState};
use cameleer_control_proto::{Command, text};

use super::row;
use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::target::Target;
use crate::{progress, table};

/// Print one call whole: its arguments, its result, who decided it by which rule, and each of its records
///
/// It exits with 1 if an entry in the journal has been altered.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer audit show 1204\n  cameleer audit show k3f9 orders")]
pub(crate) struct Show {
    /// A record's number, or a handle that the call has waited under
    #[arg(value_name = "SEQ|HANDLE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    #[command(flatten)]
    target: Target,
}

impl Show {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.one_or_store().await?;
        let command = Command::AuditShow(self.name.trim_start_matches('#').into());
        let AuditRows { rows, through, .. } =
            progress::while_doing("searching", integration.send(&command)).await?;
        let main =
            rows.iter().find(|row| row.seq == through).expect("the reply has the record that it names");

        let mut document = row::json(main)?;
        document["records"] = rows.iter().map(row::json).collect::<Result<_>>()?;
        let words = render(main, &rows)?;
        output.report(&document, |_| words)?;
        let is_altered = rows.iter().any(|row| row.journal == Some(JournalState::Altered));
        Ok(if is_altered { Exit::Failed } else { Exit::Done })
    }
}

fn render(main: &AuditRow, all: &[AuditRow]) -> Result<String> {
    let Record { seq, time, entry, .. } = row::record(main)?;
    let is_partial = main.journal == Some(JournalState::Partial);
    let journal =
        row::caution(main).or(is_partial.then_some("a part of the arguments is redacted, left out or cut"));
    let facts = [
        ("record", Some(seq.to_string())),
        ("time", Some(table::time(time))),
        ("decision", Some(entry.verdict())),
        ("tool", entry.tool),
        ("principal", entry.principal),
        ("conversation", entry.conversation_id),
        ("folder", main.folder.clone()),
        ("handle", entry.handle),
        ("rule", entry.rule),
        ("policy", entry.policy),
        ("watched", entry.watched),
        ("approver", entry.approver),
        ("operator", entry.operator),
        ("took", entry.duration_ms.map(|millis| format!("{millis} ms"))),
        ("note", entry.note),
        ("trace", entry.trace_id),
        ("journal", journal.map(String::from)),
    ];
    let mut parts = vec![table::facts(facts.map(|(name, value)| (name, value.unwrap_or_default())))];
    let indented = |text: String| text.replace('\n', "\n  ");
    parts
        .extend(main.arguments.as_ref().map(|it| indented(format!("arguments:\n{}", text::pretty_json(it)))));
    parts.extend(main.result.as_ref().map(|it| indented(format!("result:\n{}", text::visible_lines(it)))));
    if all.len() > 1 {
        let brief = |row: &AuditRow| row::lines(&AuditRow { arguments: None, result: None, ..row.clone() });
        parts.push(format!("\n{}", all.iter().map(brief).collect::<Result<Vec<_>>>()?.join("\n")));
    }
    Ok(parts.join("\n"))
}
