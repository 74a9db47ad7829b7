//! Redacts text that is not JSON.

use std::ops::Range;

use super::decode::Decoded;
use super::{Kind, Search, matches};

/// Replaces what `kinds` find in `text`, and says how many values that was.
pub(super) fn redact(kinds: &[Kind], text: &mut String) -> usize {
    let mut decoded = Decoded::of(text);
    let mut count = 0;
    for kind in kinds {
        let mut found = kind.find(text);
        if let Some(decoded) = &decoded {
            found.iter_mut().for_each(|range| *range = decoded.whole_characters(range.clone()));
            found.extend(kind.find(&decoded.text).into_iter().map(|range| decoded.in_source(range)));
        }
        let found = joined(found);
        if !found.is_empty() {
            *text = replaced(text, &found, &kind.mark());
            decoded = Decoded::of(text);
            count += found.len();
        }
    }
    count
}

impl Kind {
    pub(super) fn mark(&self) -> String {
        format!("[REDACTED:{}]", self.name)
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        match &self.search {
            Search::BuiltIn(find) => find(text),
            Search::Pattern(pattern) => matches(pattern, text).collect(),
        }
    }
}

/// In order, and with those that overlap made one.
fn joined(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, before| {
        let overlaps = next.start < before.end;
        if overlaps {
            before.end = before.end.max(next.end);
        }
        overlaps
    });
    ranges
}

fn replaced(text: &str, ranges: &[Range<usize>], mark: &str) -> String {
    let mut redacted = String::with_capacity(text.len());
    let mut done = 0;
    for range in ranges {
        redacted.extend([&text[done..range.start], mark]);
        done = range.end;
    }
    redacted + &text[done..]
}
