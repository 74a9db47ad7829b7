//! One principal's sightings, as this process has read them from the store. A look costs the same however many there are.

use std::collections::HashMap;

use super::pieces::Piece;
use crate::lifecycle::Time;
use crate::store::Sighting;

#[derive(Default)]
pub(super) struct Memory {
    /// It has every sighting through this row.
    pub(super) last_row: i64,
    /// This process has since noted more.
    pub(super) is_behind: bool,
    sources: Vec<Source>,
    /// For each piece, the source that had it first, and the one that keeps it longest.
    pieces: HashMap<Piece, [u32; 2]>,
}

pub(super) struct Source {
    pub(super) tool: String,
    pub(super) since: Time,
    until: Time,
}

impl Memory {
    pub(super) fn add(&mut self, row: i64, Sighting { tool, since, until, pieces }: Sighting) {
        if row <= self.last_row {
            return;
        }
        self.last_row = row;
        let source = self.sources.len() as u32;
        for piece in pieces {
            let [_, longest] = self.pieces.entry(piece).or_insert([source; 2]);
            if self.sources.get(*longest as usize).is_some_and(|known| known.until < until) {
                *longest = source;
            }
        }
        self.sources.push(Source { tool, since, until });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The earliest known source of `piece` that still counts at `time`.
    pub(super) fn source_of(&self, piece: Piece, time: Time) -> Option<&Source> {
        let sources = self.pieces.get(&piece)?.iter().map(|source| &self.sources[*source as usize]);
        sources.into_iter().find(|source| source.until > time)
    }

    /// Whether so much has expired that it is worth reading afresh.
    pub(super) fn is_worn(&self, now: Time) -> bool {
        self.sources.get(self.sources.len() / 2).is_some_and(|middle| middle.until <= now)
    }

    pub(super) fn bytes(&self) -> usize {
        256 + self.pieces.capacity() * 20 + self.sources.capacity() * 96
    }
}
