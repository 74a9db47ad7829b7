//! Checks a chain line by line, in constant memory, and says which range it proved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::record::{Head, Link, Record};
use super::tree::Subtrees;

/// No record comes near this, because every field that a caller fills is limited.
const LONGEST_LINE: u64 = 1 << 20;

/// Verifies a file of audit lines on its own. A tail that was cut off shows only against a [`Head`]:
/// see [`Verifier::expecting`].
pub fn verify_file(path: impl AsRef<Path>) -> io::Result<Verification> {
    Verifier::default().read(File::open(path)?).map(Verification::requiring_records)
}

/// What a verification found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verification {
    /// The first record of the range that is proved, or 0 if none is.
    pub from: u64,
    /// The last record of that range.
    pub head: Head,
    /// The first thing that is wrong.
    pub problem: Option<Problem>,
}

impl Verification {
    /// Makes it a failure if there was nothing to verify, as when an export failed and left an empty file.
    #[must_use]
    pub fn requiring_records(self) -> Self {
        Self { problem: self.problem.or((self.from == 0).then_some(Problem::Empty)), ..self }
    }
}

/// What can be wrong with a chain.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// A line does not match its hash, or the record after it.
    #[error("record {0} was edited")]
    Edited(u64),
    /// Records are missing, from the first number through the second.
    #[error("there is a gap: {}", span(*.0, *.1))]
    Gap(u64, u64),
    /// A record stands in the wrong place, or twice.
    #[error("the records were reordered: record {0} is out of place")]
    Reordered(u64),
    /// The last line stops short, as a crash leaves it.
    #[error("the last line is torn, as a crash while writing leaves it; the records before it are whole")]
    Torn,
    /// The chain ends before a record that it is known to have had.
    #[error("the tail was cut: {}", span(*.0, *.1))]
    Cut(u64, u64),
    /// The chain starts late, and no `pruned` record says so.
    #[error("the chain starts at record {0}, and no `pruned` record accounts for those before it")]
    Headless(u64),
    /// The chain is whole, but it is not the one that the head was taken from.
    #[error("record {0} is not the one that the head names: the chain was rewritten, or is another one")]
    Diverged(u64),
    /// The head names a record from before the chain's start.
    #[error("the head names record {0}, which was pruned: verify the archive with --file")]
    HeadPruned(u64),
    /// The chain is whole, but it is not the one that the checkpoint covers.
    #[error(
        "the records through {0} are not those of the checkpoint: the chain was rewritten, or is another one"
    )]
    Rewritten(u64),
    /// The chain lacks the start of the checkpoint's records, and what stands in for those.
    #[error("the checkpoint covers records through {0}, which were pruned: verify the archive with --file")]
    CheckpointPruned(u64),
    /// A file has no records.
    #[error("the file has no records")]
    Empty,
}

fn span(first: u64, last: u64) -> String {
    if first == last {
        format!("record {first} is missing")
    } else {
        format!("records {first} to {last} are missing")
    }
}

impl Problem {
    /// A word for scripts.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Edited(_) => "edit",
            Self::Gap(..) => "gap",
            Self::Reordered(_) => "reordering",
            Self::Torn => "torn",
            Self::Cut(..) => "cut",
            Self::Headless(_) => "headless",
            Self::Diverged(_) | Self::Rewritten(_) => "diverged",
            Self::HeadPruned(_) | Self::CheckpointPruned(_) => "head-pruned",
            Self::Empty => "empty",
        }
    }
}

/// A verification in progress.
#[derive(Debug, Default)]
pub struct Verifier {
    expected: Vec<Head>,
    /// What the first line says came before it.
    start: Option<Head>,
    start_is_named: bool,
    may_start_late: bool,
    head: Head,
    problem: Option<Problem>,
    checkpoint: Option<Box<Covered>>,
}

/// What the chain has of a checkpoint's records.
#[derive(Debug)]
struct Covered {
    checkpoint: Checkpoint,
    start: u64,
    leaves: Subtrees,
    /// From the `pruned` record that names the chain's start.
    pruned: Option<String>,
}

impl Covered {
    /// For a chain that is whole from the record after `start` through `last`.
    fn problem(self, start: u64, last: u64) -> Option<Problem> {
        let through = self.checkpoint.last_seq();
        if last < through {
            return Some(Problem::Cut(last + 1, through));
        }
        let lacking = start.saturating_sub(self.start);
        let before = Subtrees::parse(lacking, self.pruned.as_deref().unwrap_or_default());
        let Some(mut tree) = before.filter(|_| lacking == 0 || start < through) else {
            return Some(Problem::CheckpointPruned(start.min(through)));
        };
        tree.join(self.leaves);
        (tree.root() != self.checkpoint.root).then_some(Problem::Rewritten(through))
    }
}

impl Verifier {
    /// Also requires the chain to start with the records that `checkpoint` covers.
    #[must_use]
    pub fn covered_by(self, checkpoint: Checkpoint) -> Self {
        let covered =
            Covered { start: checkpoint.start(), checkpoint, leaves: Subtrees::default(), pruned: None };
        Self { checkpoint: Some(covered.into()), ..self }
    }

    /// Takes the lines for a part of a chain, as an archive is.
    #[must_use]
    pub fn starting_anywhere(self) -> Self {
        Self { may_start_late: true, ..self }
    }

    /// Also requires the chain to hold the record that `head` names.
    #[must_use]
    pub fn expecting(mut self, head: Head) -> Self {
        self.expected.push(head);
        self
    }

    /// Verifies every line of `source`.
    pub fn read(mut self, source: impl Read) -> io::Result<Verification> {
        let mut source = BufReader::with_capacity(1 << 18, source);
        let mut line = Vec::new();
        while source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            // Editors and shells add a byte order mark, and blank lines.
            if line.starts_with("\u{feff}".as_bytes()) {
                line.drain(..3);
            }
            match line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) {
                _ if line.trim_ascii().is_empty() => {}
                Some(whole) => self.push(whole),
                None if is_torn(&line) && source.fill_buf()?.is_empty() => {
                    self.problem.get_or_insert(Problem::Torn);
                }
                None => self.push(&line),
            }
            line.clear();
        }
        Ok(self.finish())
    }

    /// Takes the next line, without its ending.
    pub fn push(&mut self, line: &[u8]) {
        let problem = match (&self.problem, Link::of(line)) {
            (None, None) => Some(Problem::Edited(self.head.seq + 1)),
            (None, Some(link)) => self.follow(&link, line),
            // What looked like a gap is a reordering if a missing record turns up later.
            (Some(Problem::Gap(first, last)), Some(link)) if (*first..=*last).contains(&link.seq) => {
                Some(Problem::Reordered(*first))
            }
            (Some(_), _) => return,
        };
        self.problem = problem;
    }

    fn follow(&mut self, link: &Link<'_>, line: &[u8]) -> Option<Problem> {
        if self.start.is_none() {
            if link.seq > 1 {
                self.head = Head { seq: link.seq - 1, hash: link.prev.to_owned() };
            }
            self.start = Some(self.head.clone());
            self.start_is_named = link.seq == 1;
        }
        if link.seq <= self.head.seq {
            return Some(Problem::Reordered(link.seq));
        }
        if link.seq - 1 > self.head.seq {
            return Some(Problem::Gap(self.head.seq + 1, link.seq - 1));
        }
        if link.prev != self.head.hash {
            // The record before was changed and given a fresh hash.
            return Some(Problem::Edited(self.head.seq.max(1)));
        }
        if self.expected.iter().any(|head| head.seq == link.seq && head.hash != link.hash) {
            return Some(Problem::Diverged(link.seq));
        }
        if !self.start_is_named
            && let Ok(Record { entry, .. }) = serde_json::from_slice(line)
            && entry.pruned_through() == self.start
        {
            self.start_is_named = true;
            self.checkpoint.iter_mut().for_each(|covered| covered.pruned.clone_from(&entry.subtrees));
        }
        if let Some(covered) = &mut self.checkpoint
            && let Some(index) =
                link.seq.checked_sub(covered.start + 1).filter(|it| *it < covered.checkpoint.size)
        {
            covered.leaves.push_line(index, line);
        }
        self.head.seq = link.seq;
        link.hash.clone_into(&mut self.head.hash);
        None
    }

    /// Ends the verification.
    pub fn finish(self) -> Verification {
        let headless = self.start.is_some() && !self.start_is_named && !self.may_start_late;
        let start = self.start.unwrap_or_default();
        let unmet = self.expected.iter().find_map(|head| match head.seq {
            seq if seq > self.head.seq => Some(Problem::Cut(self.head.seq + 1, seq)),
            seq if seq == start.seq && *head != start => Some(Problem::Diverged(seq)),
            seq if seq > 0 && seq < start.seq => Some(Problem::HeadPruned(seq)),
            _ => None,
        });
        let unmet = unmet.or_else(|| self.checkpoint?.problem(start.seq, self.head.seq));
        let problem = match self.problem {
            // A torn line must not excuse anything worse.
            None | Some(Problem::Torn) => {
                headless.then_some(Problem::Headless(start.seq + 1)).or(unmet).or(self.problem)
            }
            broken => broken,
        };
        let from = if self.head.seq > start.seq { start.seq + 1 } else { 0 };
        Verification { from, head: self.head, problem }
    }
}

/// Whether `line` is the start of a record that never got its end.
fn is_torn(line: &[u8]) -> bool {
    let opening = br#"{"seq":"#;
    (line.starts_with(opening) || opening.starts_with(line))
        && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err_and(|error| error.is_eof())
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::audit::Entry;

    fn seal(entry: &Entry, head: &mut Head) -> String {
        entry.seal(head, DateTime::UNIX_EPOCH, "test") + "\n"
    }

    fn chain(length: usize) -> (Vec<String>, Vec<Head>) {
        let mut head = Head::default();
        let entry = Entry { tool: Some("réfund".into()), ..Entry::default() };
        (0..length).map(|_| (seal(&entry, &mut head), head.clone())).unzip()
    }

    fn verify(lines: &[String]) -> Verification {
        Verifier::default().read(lines.concat().as_bytes()).unwrap()
    }

    #[test]
    fn a_whole_chain_proves_its_range() {
        let (lines, heads) = chain(3);
        assert_eq!(verify(&lines), Verification { from: 1, head: heads[2].clone(), problem: None });
        assert_eq!(verify(&[]), Verification { from: 0, head: Head::default(), problem: None });
    }

    #[test]
    fn blank_lines_are_no_damage_and_no_records() {
        let (lines, _) = chain(2);
        let saved = ["\u{feff}", &lines[0], "\r\n", &lines[1], "\n "].map(String::from);
        assert_eq!(verify(&saved), verify(&lines));
        assert_eq!(verify(&["\n".into()]).requiring_records().problem, Some(Problem::Empty));
    }

    #[test]
    fn each_kind_of_damage_has_its_own_name() {
        let damaged = |damage: fn(&mut Vec<String>)| {
            let mut lines = chain(5).0;
            damage(&mut lines);
            verify(&lines).problem
        };
        assert_eq!(damaged(|it| it[2] = it[2].replace("allowed", "denied")), Some(Problem::Edited(3)));
        assert_eq!(damaged(|it| drop(it.drain(1..3))), Some(Problem::Gap(2, 3)));
        assert_eq!(damaged(|it| it.swap(1, 3)), Some(Problem::Reordered(2)));
        assert_eq!(damaged(|it| it.swap(0, 1)), Some(Problem::Reordered(1)));
        assert_eq!(damaged(|it| it.push(it[4].clone())), Some(Problem::Reordered(5)));
        assert_eq!(damaged(|it| it[4].truncate(40)), Some(Problem::Torn));
        assert_eq!(damaged(|it| it[3].truncate(40)), Some(Problem::Edited(4)));
        assert_eq!(damaged(|it| drop(it.remove(0))), Some(Problem::Headless(2)));
    }

    #[test]
    fn an_edit_with_a_fresh_hash_breaks_the_next_link() {
        let (mut lines, heads) = chain(3);
        lines[1] = seal(&Entry::default(), &mut heads[0].clone());
        assert_eq!(verify(&lines).problem, Some(Problem::Edited(2)));
    }

    #[test]
    fn a_head_finds_a_cut_tail_and_a_rewritten_chain() {
        let (lines, heads) = chain(4);
        let against = |text: String, head: &Head| {
            Verifier::default().expecting(head.clone()).read(text.as_bytes()).unwrap().problem
        };
        assert_eq!(against(lines.concat(), &heads[1]), None);
        assert_eq!(against(lines[..2].concat(), &heads[3]), Some(Problem::Cut(3, 4)));
        assert_eq!(against(lines[..2].concat() + "{\"se", &heads[3]), Some(Problem::Cut(3, 4)));
        assert_eq!(
            against(seal(&Entry::default(), &mut Head::default()), &heads[0]),
            Some(Problem::Diverged(1))
        );
    }

    #[test]
    fn a_late_start_needs_the_pruned_record_that_names_it() {
        let (mut lines, heads) = chain(4);
        lines.push(seal(&Entry::pruned(&heads[1]), &mut heads[3].clone()));
        assert_eq!((verify(&lines[2..]).from, verify(&lines[2..]).problem), (3, None));
        assert_eq!(verify(&lines[3..]).problem, Some(Problem::Headless(4)));
        assert_eq!(verify(&lines).problem, None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4096, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_changed_byte_is_found(place: prop::sample::Index, flip in 1..=255u8) {
            let mut bytes = chain(3).0.concat().into_bytes();
            *place.get_mut(&mut bytes) ^= flip;
            let problem = Verifier::default().read(&bytes[..]).unwrap().problem;
            prop_assert!(problem.is_some_and(|problem| problem != Problem::Torn));
        }
    }
}
