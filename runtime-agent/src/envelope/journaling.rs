//! What the journal is given of a call: its arguments and the start of a write's result, without secrets, and within bounds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cameleer_control_proto::audit::JournalEntry;
use serde_json::Value;
use serde_json::value::to_raw_value;
use tokio::time::Instant;

use super::Envelope;
use crate::call::{Arguments, Caller};
use crate::catalog::Tool;
use crate::lifecycle::{Ending, Intent};
use crate::limits::{JsonSize, Quota};
use crate::lock;

/// In bytes. An entry of this size is always kept, as its record is.
const SMALL: usize = 1 << 10;
const LONGEST_ARGUMENTS: usize = 64 << 10;
const LONGEST_RESULT: usize = 4 << 10;
const MOST_ARGUMENTS: usize = 64;
/// A text is redacted with this much more than is kept, since half of a secret would not be found.
const MARGIN: usize = 1 << 10;
/// The journal's size is shared out afresh so many times in its window.
const PERIODS: u32 = 100;

/// What each principal has had of this period's room for large entries.
#[derive(Default)]
pub(super) struct JournalRoom(Mutex<Option<Period>>);

struct Period {
    until: Instant,
    total: u64,
    by_principal: HashMap<String, u64>,
}

impl Envelope {
    pub(super) fn keeps_journal(&self, tool: &Tool) -> bool {
        tool.guards.journal && !self.settings.limits.journal_window.is_zero()
    }

    pub(super) fn journal_entry(
        &self,
        tool: &Tool,
        caller: &Caller,
        arguments: &Arguments,
    ) -> Option<Arc<JournalEntry>> {
        if !self.keeps_journal(tool) {
            return None;
        }
        let guards = &tool.guards;
        let size = JsonSize::of_arguments(arguments);
        let bytes = size.bytes + 4 * size.values;
        let room = self.room_in_journal(&caller.principal, bytes.min(LONGEST_ARGUMENTS));
        let whole =
            (bytes <= room && guards.journal_omit.is_empty()).then(|| to_raw_value(arguments).ok()).flatten();
        let mut entry = JournalEntry {
            arguments: whole.filter(|whole| !guards.redaction.may_find_in(whole.get())),
            roles: caller.roles.clone(),
            workplace: caller.workplace.as_deref().cloned(),
            ..JournalEntry::default()
        };
        if entry.arguments.is_none() {
            let is_kept =
                |name: &str| !guards.journal_omit.iter().any(|omitted| omitted.eq_ignore_ascii_case(name));
            let kept = arguments.iter().filter(|(name, _)| is_kept(name));
            let mut kept = Value::Object(shortened(kept, room, MARGIN));
            guards.redaction.with_secrets(&mut kept, self.settings.limits.json);
            let kept = shortened(kept.as_object()?, room, 0);
            entry.partial = kept != *arguments;
            entry.arguments = to_raw_value(&kept).ok();
        }
        Some(entry.into())
    }

    /// Lets the journal have the start of a write's result. That may repeat an argument which it must leave out or redact.
    pub(super) fn journal_result(&self, tool: Option<&Tool>, intent: &Intent, ending: &mut Ending) {
        let has_no_secret =
            |entry: &Arc<JournalEntry>| entry.arguments.iter().all(|it| !it.get().contains("[REDACTED:"));
        let is_kept = intent.journal.as_ref().is_some_and(has_no_secret)
            && intent.terms.writes
            && !ending.result.needs_input;
        let Some(guards) = tool.map(|tool| &tool.guards).filter(|it| is_kept && it.journal_omit.is_empty())
        else {
            return;
        };
        let text = &ending.result.text;
        let room = self.room_in_journal(&intent.caller.principal, text.len().min(LONGEST_RESULT));
        let mut start = Value::from(cut(text, room + MARGIN));
        if start.as_str().is_some_and(|start| guards.redaction.may_find_in(start)) {
            guards.redaction.with_secrets(&mut start, self.settings.limits.json);
        }
        ending.journaled = start.as_str().map(|start| cut(start, room));
    }

    /// How many bytes may be kept, of `wanted`. A principal that floods the journal then loses only its own details.
    fn room_in_journal(&self, principal: &str, wanted: usize) -> usize {
        if wanted <= SMALL {
            return SMALL;
        }
        let limits = &self.settings.limits;
        let mut period = lock(&self.journal_room.0);
        period.take_if(|period| period.until <= Instant::now());
        let until = Instant::now() + limits.journal_window / PERIODS;
        let period = period.get_or_insert_with(|| Period { until, total: 0, by_principal: HashMap::new() });
        let own = period.by_principal.get(principal).copied().unwrap_or(0);
        if Quota::check(limits.journal_size / u64::from(PERIODS), period.total, own, wanted as u64).is_err() {
            return SMALL;
        }
        period.total += wanted as u64;
        period.by_principal.insert(principal.into(), own + wanted as u64);
        wanted
    }
}

/// `arguments` in about `room` bytes, and `margin` more for each that is cut. The longest are cut, so none hides an amount.
fn shortened<'a>(
    arguments: impl IntoIterator<Item = (&'a String, &'a Value)>,
    mut room: usize,
    margin: usize,
) -> Arguments {
    let sized = |(place, (name, value)): (usize, (&'a String, &'a Value))| {
        let size = JsonSize::of_value(value);
        (size.bytes + 2 * size.values, place, name, value)
    };
    let mut all: Vec<_> = arguments.into_iter().enumerate().map(sized).collect();
    all.sort_by_key(|(size, ..)| *size);
    all.truncate(MOST_ARGUMENTS);
    let mut kept = Vec::new();
    for (done, (size, place, name, value)) in all.iter().enumerate() {
        let share = room / (all.len() - done);
        room -= share.min(*size);
        let value = match value {
            whole if *size <= share + margin => Value::clone(whole),
            Value::String(text) => cut(text, share + margin).into(),
            tree => cut(&tree.to_string(), share + margin).into(),
        };
        kept.push((place, cut(name, 200), value));
    }
    kept.sort_by_key(|(place, ..)| **place);
    kept.into_iter().map(|(_, name, value)| (name, value)).collect()
}

fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}
