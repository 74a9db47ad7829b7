//! A record with what the journal has of it, for scripts and for people.

use cameleer_control_proto::audit::Record;
use cameleer_control_proto::reply::{AuditRow, JournalState};
use cameleer_control_proto::text;
use serde_json::Value;

use crate::exit::{self, Result};
use crate::table;

/// In characters. `audit show` has all of it.
const LONGEST: usize = 300;

pub(super) fn record(row: &AuditRow) -> Result<Record> {
    serde_json::from_str(&row.line).map_err(|error| exit::failed("a record cannot be read", error))
}

pub(super) fn json(row: &AuditRow) -> Result<Value> {
    let mut fields: serde_json::Map<_, _> =
        serde_json::from_str(&row.line).map_err(|error| exit::failed("a record cannot be read", error))?;
    let more = [
        ("arguments", row.arguments.clone()),
        ("result", row.result.clone().map(Value::from)),
        ("folder", row.folder.clone().map(Value::from)),
        ("journal", row.journal.map(|state| state.to_string().into())),
    ];
    fields.extend(more.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    Ok(fields.into())
}

/// What a reader must know of its entry.
pub(super) fn caution(row: &AuditRow) -> Option<&'static str> {
    match row.journal? {
        JournalState::Altered => Some("ALTERED: this is not what the journal was given"),
        JournalState::Erased => Some("its entry in the journal is erased"),
        JournalState::Whole | JournalState::Partial => None,
    }
}

/// Records come as a stream, so the columns have widths of their own, and the rest goes below.
pub(super) fn lines(row: &AuditRow) -> Result<String> {
    let Record { seq, time, entry, .. } = record(row)?;
    let [tool, principal] =
        [&entry.tool, &entry.principal].map(|cell| text::visible(cell.as_deref().unwrap_or("-")));
    let below = [
        row.arguments.as_ref().map(|arguments| text::cut(&arguments.to_string(), LONGEST).into()),
        row.result.as_ref().map(|result| format!("=> {}", text::cut(result, LONGEST))),
        caution(row).map(String::from),
        Some(entry.remarks()).filter(|remarks| !remarks.is_empty()),
    ];
    let below: String =
        below.iter().flatten().map(|line| format!("\n{:22}{}", "", text::visible(line))).collect();
    Ok(format!("{}  {:20} {tool:16} {principal}  #{seq}{below}", table::time(time), entry.verdict()))
}
