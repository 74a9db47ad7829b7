//! What is worth remembering of a call or a prompt, and how that is stored within its bounds.

use std::collections::HashSet;
use std::time::Duration;

use bigdecimal::BigDecimal;
use serde_json::Value;

use super::memory::Memory;
use super::pieces::Piece;
use super::{History, Mark, each_text};
use crate::call::{Arguments, ToolResult};
use crate::lifecycle::Time;
use crate::policy::Coverage;
use crate::store::{Sighting, StoreError, Tx};

/// A longer text is not taken apart: it would fill the history by itself.
const LONGEST_LABELLED: usize = 4 << 20;
/// Leaving out what is trusted only makes for more questions, and reads must stay quick.
const LONGEST_TRUSTED: usize = 64 << 10;
/// What a row costs by itself.
const PIECES_FOR_A_ROW: u64 = 16;
/// All principals together may have so many times what one may.
const FULL_HISTORIES: u64 = 100;

/// Pieces that are to be remembered for one principal.
#[derive(Debug, Clone)]
pub(crate) struct Note {
    pool: Pool,
    tool: String,
    window: Duration,
    /// These few are stored even past the bound.
    markers: Vec<Piece>,
    pieces: Vec<Piece>,
    /// What is stored in place of `pieces`, past the bound.
    overflow: Vec<Piece>,
}

/// Each has a bound of its own, so that none crowds out another.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Pool {
    Labelled,
    Trusted,
    Prompts,
    Runs,
}

/// What must be known of a call's arguments once it has ended, since they are gone by then.
#[derive(Default)]
pub(crate) struct Foreword {
    runs: Vec<Piece>,
    /// Set if its result is trusted: the pieces that this would only be repeating.
    echoes: Option<HashSet<Piece>>,
    /// Its caller has a result that we have not seen.
    pub(crate) is_unread: bool,
}

impl History {
    pub(crate) fn foreword(&self, coverage: &Coverage, tool: &str, arguments: &Arguments) -> Foreword {
        let run = |names: &Vec<String>| {
            let given = names.iter().map(|name| Some((name.as_str(), arguments.get(name)?.clone())));
            Some(self.run(tool, &given.collect::<Option<Value>>()?))
        };
        let echoes = coverage.is_trusted.then(|| self.pieces_of(arguments.values(), "", LONGEST_TRUSTED));
        Foreword {
            runs: coverage.runs.iter().filter_map(run).collect(),
            echoes: echoes.flatten().map(HashSet::from_iter),
            is_unread: false,
        }
    }

    /// What a caller has from `result` of `tool`.
    pub(crate) fn notes(
        &self,
        coverage: &Coverage,
        tool: &str,
        foreword: Foreword,
        result: &ToolResult,
    ) -> Vec<Note> {
        let note = |pool| Note::new(pool, tool, coverage.policy.history);
        let needs = &coverage.policy.needs;
        let mut notes = Vec::new();

        let seen = coverage.labels.iter().filter(|label| needs.seen.contains(*label));
        let mut labelled =
            Note { markers: seen.map(|it| self.mark(Mark::Seen(it))).collect(), ..note(Pool::Labelled) };
        let traced: Vec<_> =
            coverage.labels.iter().filter(|label| needs.came_from.contains(*label)).collect();
        if !traced.is_empty() {
            labelled.overflow = traced.iter().map(|label| self.mark(Mark::Overflowed(label))).collect();
            match self.pieces_of_result(result, LONGEST_LABELLED).filter(|_| !foreword.is_unread) {
                Some(pieces) => {
                    traced.iter().for_each(|it| labelled.add(&pieces, self.mark(Mark::Labelled(it))))
                }
                None => labelled.markers.append(&mut labelled.overflow),
            }
        }
        notes.push(labelled);
        if result.is_error() {
            return notes;
        }

        if let Some(echoes) = foreword.echoes {
            let mut pieces = self.pieces_of_result(result, LONGEST_TRUSTED).unwrap_or_default();
            pieces.retain(|piece| !echoes.contains(piece));
            let mut trusted = note(Pool::Trusted);
            trusted.add(&pieces, self.mark(Mark::Trusted));
            notes.push(trusted);
        }
        notes.push(Note {
            pieces: foreword.runs,
            overflow: vec![self.mark(Mark::RunsOverflowed)],
            ..note(Pool::Runs)
        });
        notes
    }

    /// What a user has said in `conversation`.
    pub(crate) fn note_of_prompt(&self, prompt: &str, conversation: &str, window: Duration) -> Note {
        let start = &prompt[..prompt.floor_char_boundary(LONGEST_TRUSTED)];
        let mut note = Note::new(Pool::Prompts, "the prompt", window);
        note.add(
            &self.pieces_of([], start, usize::MAX).unwrap_or_default(),
            self.mark(Mark::Prompt(conversation)),
        );
        note
    }

    fn pieces_of_result(&self, result: &ToolResult, longest: usize) -> Option<Vec<Piece>> {
        let relayed = result.relayed.iter().flat_map(|fields| fields.values());
        // Otherwise the text only spells what the others hold.
        let has_own_text = result.structured.is_none() && result.relayed.is_none();
        let text = if has_own_text { &result.text } else { "" };
        self.pieces_of(result.structured.iter().chain(&result.content).chain(relayed), text, longest)
    }

    /// Each once. Nothing, if that is more than `longest` bytes of text.
    fn pieces_of<'a>(
        &self,
        trees: impl IntoIterator<Item = &'a Value>,
        text: &str,
        longest: usize,
    ) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut bytes = 0;
        let mut take = |text: &str| {
            bytes += text.len();
            if bytes <= longest {
                self.digester.collect(text, &mut pieces);
            }
        };
        take(text);
        trees.into_iter().for_each(|tree| each_text(tree, &mut |text, _| take(text)));
        // In this order they say nothing of the text's.
        pieces.sort_unstable();
        pieces.dedup();
        (bytes <= longest).then_some(pieces)
    }

    /// Stores `notes` for `principal`.
    pub(crate) fn write(&self, tx: &mut Tx<'_>, principal: &str, notes: &[Note]) -> Result<(), StoreError> {
        for note in notes {
            let subject = self.subject(principal);
            let most = if note.pool == Pool::Labelled { self.most_pieces } else { self.most_pieces / 4 };
            let bounds = [
                (format!("{subject} {:?}", note.pool), most),
                (format!("{:?}", note.pool), most * FULL_HISTORIES),
            ];
            let count = BigDecimal::from(note.pieces.len() as u64 + PIECES_FOR_A_ROW);
            let mut has_room = !note.pieces.is_empty();
            for (key, most) in &bounds {
                has_room &= tx.spent(key)? + &count <= *most;
            }
            let sighting = note.sighting(tx.now, has_room);
            if has_room {
                bounds.iter().try_for_each(|(key, _)| tx.spend(key, &count, sighting.until, None))?;
            }
            if !sighting.pieces.is_empty() {
                tx.add_sighting(&subject, &sighting)?;
            }
        }
        Ok(())
    }
}

impl Foreword {
    /// For a call whose result may be another tool's.
    pub(crate) fn distrusted(self) -> Self {
        Self { echoes: None, ..self }
    }
}

impl Note {
    fn new(pool: Pool, tool: &str, window: Duration) -> Self {
        Self {
            pool,
            tool: tool.into(),
            window,
            markers: Vec::new(),
            pieces: Vec::new(),
            overflow: Vec::new(),
        }
    }

    /// As it is remembered from `now` on, within its bound or past it.
    pub(super) fn sighting(&self, now: Time, has_room: bool) -> Sighting {
        // It lasts a little longer than it must, so that a piece that is seen often is stored seldom.
        let until = now + self.window + self.window / 10;
        let kept = if has_room || self.pieces.is_empty() { &self.pieces } else { &self.overflow };
        Sighting { tool: self.tool.clone(), since: now, until, pieces: [&self.markers[..], kept].concat() }
    }

    fn add(&mut self, pieces: &[Piece], mark: Piece) {
        self.pieces.extend(pieces.iter().map(|piece| piece ^ mark));
    }

    /// Leaves out what `memory` will have for a whole window.
    pub(super) fn keep_new(&mut self, memory: &Memory, now: Time) {
        let is_new = |piece: &Piece| memory.source_of(*piece, now + self.window).is_none();
        if !self.overflow.is_empty() && !self.overflow.iter().any(is_new) {
            self.pieces.clear();
        }
        self.markers.retain(is_new);
        self.pieces.retain(is_new);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.markers.is_empty() && self.pieces.is_empty()
    }

    /// Whether losing it could let a call through.
    pub(crate) fn must_last(&self) -> bool {
        matches!(self.pool, Pool::Labelled | Pool::Runs)
    }
}
