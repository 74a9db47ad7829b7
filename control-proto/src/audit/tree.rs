//! The root of an RFC 6962 tree, from its leaves in order and in little memory.

use tlog_tiles::{EMPTY_HASH, Hash, node_hash, record_hash, split_stored_hash_index, sub_tree_index};

/// The largest whole subtrees that cover a run of leaves, from the left.
#[derive(Debug, Clone, Default)]
pub struct Subtrees(Vec<Subtree>);

/// It covers the leaves from `place << level` on.
#[derive(Debug, Clone, Copy)]
struct Subtree {
    level: u8,
    place: u64,
    hash: Hash,
}

impl Subtrees {
    /// The level and the place of each of those that cover the first `count` leaves.
    pub fn places(count: u64) -> impl Iterator<Item = (u8, u64)> {
        sub_tree_index(0, count, Vec::new()).into_iter().map(split_stored_hash_index)
    }

    /// Those of the first `count` leaves, from their hashes as a `pruned` record has them.
    pub fn parse(count: u64, hashes: &str) -> Option<Self> {
        let mut hashes = hashes.split_whitespace().map(Hash::parse_hash);
        let subtree = |(level, place)| Some(Subtree { level, place, hash: hashes.next()?.ok()? });
        Self::places(count).map(subtree).collect::<Option<_>>().map(Self)
    }

    /// The hash of one of them.
    pub fn get(&self, level: u8, place: u64) -> Option<Hash> {
        self.0.iter().find(|it| (it.level, it.place) == (level, place)).map(|it| it.hash)
    }

    /// Adds the next leaf, which is the one at `index`.
    pub fn push_line(&mut self, index: u64, line: &[u8]) {
        self.push(Subtree { level: 0, place: index, hash: record_hash(line) });
    }

    /// Adds the run that follows this one.
    pub fn join(&mut self, next: Self) {
        next.0.into_iter().for_each(|subtree| self.push(subtree));
    }

    /// The root, if the run starts at the first leaf or is one subtree.
    pub fn root(&self) -> Hash {
        self.0
            .iter()
            .rev()
            .map(|it| it.hash)
            .reduce(|right, left| node_hash(left, right))
            .unwrap_or(EMPTY_HASH)
    }

    fn push(&mut self, mut next: Subtree) {
        while let Some(left) = self.0.pop_if(|left| left.level == next.level && next.place % 2 == 1) {
            next = Subtree {
                level: next.level + 1,
                place: next.place / 2,
                hash: node_hash(left.hash, next.hash),
            };
        }
        self.0.push(next);
    }
}
