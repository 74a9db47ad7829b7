//! What `seen`, `cameFrom` and `ran` say of a caller.

use std::sync::RwLockReadGuard;

use cameleer_control_proto::text;
use serde_json::Value;

use super::memory::{Memory, Source};
use super::pieces::{Piece, Sought};
use super::{History, Mark, each_text};
use crate::call::Caller;
use crate::lifecycle::Time;

/// A caller's history, at one moment.
pub(crate) struct Recollection<'a> {
    pub(super) history: &'a History,
    pub(super) memory: RwLockReadGuard<'a, Memory>,
    pub(super) caller: &'a Caller,
    pub(super) now: Time,
}

impl Recollection<'_> {
    /// In words, if the caller has had a result of a tool with `label`.
    pub(crate) fn seen(&self, label: &str) -> Option<String> {
        let source = self.source_of(self.history.mark(Mark::Seen(label)))?;
        Some(format!("the caller read {} ({label}) {}", source.tool, self.age(source)))
    }

    /// In words, if something in `value` has reached the caller through a tool with `label`, and through nothing trusted.
    pub(crate) fn came_from(&self, value: &Value, label: &str) -> Option<String> {
        if self.memory.is_empty() {
            return None;
        }
        let labelled = self.history.mark(Mark::Labelled(label));
        let mut clue = None;
        each_text(value, &mut |text, is_key| {
            if clue.is_none() {
                // A single plain word is in every text, unless the condition is about this very value.
                let fewest_words = if value.is_object() { 2 } else { 0 };
                let all = self.history.digester.sought_in(text, (!is_key).then_some(fewest_words));
                clue = all.iter().find_map(|sought| self.clue(sought, labelled, label));
            }
        });
        clue.or_else(|| {
            let source = self.source_of(self.history.mark(Mark::Overflowed(label)))?;
            let limit =
                "more than is remembered (camel.ai.max-history), so every value counts as coming from there";
            Some(format!("{} ({label}) gave the caller {limit}", source.tool))
        })
    }

    /// Whether a call of `tool` with at least these arguments has completed.
    pub(crate) fn has_run(&self, tool: &str, arguments: &Value) -> Result<bool, &'static str> {
        match self.source_of(self.history.run(tool, arguments)) {
            None if self.source_of(self.history.mark(Mark::RunsOverflowed)).is_some() => {
                Err("the caller has made more calls than are remembered (camel.ai.max-history)")
            }
            source => Ok(source.is_some()),
        }
    }

    fn clue(&self, sought: &Sought, labelled: Piece, label: &str) -> Option<String> {
        let sources: Option<Vec<_>> =
            sought.pieces.iter().map(|piece| self.source_of(piece ^ labelled)).collect();
        let source = sources?.into_iter().max_by_key(|source| source.since)?;
        let prompt = Mark::Prompt(self.caller.conversation_id().unwrap_or_default());
        let trusted = [Mark::Trusted, prompt].map(|mark| self.history.mark(mark));
        let is_trusted = |piece: &Piece| trusted.iter().any(|mark| self.source_of(piece ^ mark).is_some());
        if sought.pieces.iter().all(is_trusted) || sought.whole.iter().any(is_trusted) {
            return None;
        }
        let Sought { kind, text, .. } = sought;
        let text = text::cut(text, 100);
        Some(format!(
            "the {kind} \"{text}\" first appeared in a result of {} ({label}), {}",
            source.tool,
            self.age(source)
        ))
    }

    fn source_of(&self, piece: Piece) -> Option<&Source> {
        self.memory.source_of(piece, self.now)
    }

    fn age(&self, source: &Source) -> String {
        let age = self.now - source.since;
        let (count, unit) = match (age.num_hours(), age.num_minutes()) {
            (hours @ 2.., _) => (hours, "hours"),
            (_, minutes @ 2..) => (minutes, "minutes"),
            _ if age.num_seconds() >= 2 => (age.num_seconds(), "seconds"),
            _ => return "just before this call".into(),
        };
        format!("{count} {unit} before this call")
    }
}
