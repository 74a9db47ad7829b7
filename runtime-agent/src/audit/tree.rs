//! The RFC 6962 tree over the chain's lines. The store keeps the subtrees of 256 leaves and more, and smaller ones are hashed
//! when they are needed. Only synced records go in.

use std::cell::RefCell;

use cameleer_control_proto::audit::{Checkpoint, Subtrees};
use serde::{Deserialize, Serialize};
use tlog_tiles::{Hash, HashReader, node_hash, split_stored_hash_index};

use super::Result;
use super::archive::Archive;
use super::chain::Chain;
use super::index::BETWEEN_PARTS;
use crate::store::{StoreError, Tx};

const KEY: &str = "tree";
/// A tile is the smallest subtree that is stored. This is a part of the stored format.
const TILE_LEVEL: u8 = 8;
const TILE: u64 = 1 << TILE_LEVEL;
const TILES_AT_ONCE: u64 = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Tree {
    origin: String,
    /// The record before the first leaf.
    start: u64,
    /// How many are stored.
    tiles: u64,
    /// As the last `pruned` record has them.
    pruned: String,
}

/// The tree as one transaction sees it.
pub(super) struct Hashes<'a> {
    tx: &'a Tx<'a>,
    archive: &'a Archive,
    tree: Tree,
    /// The library's errors cannot carry it.
    failure: RefCell<Option<StoreError>>,
}

impl Chain {
    /// Stores some more subtrees, and says whether there may be others. A store in memory forgets its records, and has no tree.
    pub(crate) async fn extend_tree(&self) -> Result<bool> {
        let look = |tx: &mut Tx<'_>| Ok((tx.meta::<Tree>(KEY)?, tx.totals.synced));
        let (tree, synced) = match self.store.read_aside(look).await? {
            (Some(tree), synced) => (tree, synced),
            (None, synced) if synced == 0 || self.store.address().is_memory() => return Ok(false),
            (None, _) => return self.plant_tree().await.map(|()| true),
        };
        let full = synced.saturating_sub(tree.start) / TILE;
        let mut roots = Vec::new();
        for tile in tree.tiles..full.min(tree.tiles + TILES_AT_ONCE) {
            let hash = self.read_tree(move |hashes| hashes.of_lines(TILE_LEVEL, tile));
            roots.extend(hash.await?);
            if tile + TILES_AT_ONCE / 8 > full {
                tokio::time::sleep(BETWEEN_PARTS).await;
            }
        }
        let has_more = tree.tiles + TILES_AT_ONCE < full;
        let write = move |tx: &mut Tx<'_>| {
            let Some(mut stored) = tx.meta::<Tree>(KEY)? else { return Ok(()) };
            for root in roots.iter().skip(stored.tiles.saturating_sub(tree.tiles) as usize) {
                add_tile(tx, stored.tiles, *root)?;
                stored.tiles += 1;
            }
            tx.set_meta(KEY, &stored)
        };
        if tree.tiles < full {
            self.store.commit(write).await?;
        }
        Ok(has_more)
    }

    /// Gives the chain a tree, unless it has one.
    pub(super) async fn plant_tree(&self) -> Result<()> {
        if self.store.address().is_memory() {
            return Ok(());
        }
        let name = self.log_name();
        let plant = move |tx: &mut Tx<'_>| {
            if tx.meta::<Tree>(KEY)?.is_some() {
                return Ok(());
            }
            let start = tx.totals.pruned;
            let origin = new_origin(tx, &name, start);
            tx.set_meta(KEY, &Tree { origin, start, tiles: 0, pruned: String::new() })
        };
        self.store.sync(plant).await
    }

    /// Gives the tree a new name. A chain that was set back goes on differently, and one log must not be signed in two ways.
    pub(crate) async fn begin_new_log(&self) -> Result<()> {
        let name = self.log_name();
        let rename = move |tx: &mut Tx<'_>| match tx.meta::<Tree>(KEY)? {
            Some(tree) => tx.set_meta(KEY, &Tree { origin: new_origin(tx, &name, tree.start), ..tree }),
            None => Ok(()),
        };
        self.store.sync(rename).await
    }

    /// The integration that the tree is named after, if that is not this one.
    pub(crate) async fn other_name(&self) -> Result<Option<String>> {
        let tree = self.store.read(|tx| tx.meta::<Tree>(KEY)).await?;
        let name = tree.as_ref().and_then(|tree| tree.origin.split('/').nth(1));
        Ok(name.filter(|name| *name != self.log_name()).map(String::from))
    }

    fn log_name(&self) -> String {
        self.name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-")
    }

    /// Nothing, if there is no tree.
    pub(super) async fn read_tree<T: Send + 'static>(
        &self,
        read: impl Fn(&Hashes<'_>) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let archive = self.archive.clone();
        self.store.read_aside(move |tx| Hashes::of(tx, &archive)?.as_ref().map(&read).transpose()).await
    }
}

/// Keeps what proofs need of the records through `last`, which are about to go, and returns that.
pub(super) fn note_pruned(tx: &Tx<'_>, archive: &Archive, last: u64) -> Result<Option<String>> {
    let Some(hashes) = Hashes::of(tx, archive)? else { return Ok(None) };
    let mut pruned = Vec::new();
    for (level, place) in Subtrees::places(last - hashes.tree.start) {
        pruned.push(hashes.subtree(level, place)?.to_string());
    }
    tx.set_meta(KEY, &Tree { pruned: pruned.join(" "), ..hashes.tree })?;
    Ok(Some(pruned.join(" ")))
}

fn new_origin(tx: &Tx<'_>, name: &str, start: u64) -> String {
    Checkpoint::origin(&format!("cameleer/{name}/{}", tx.random_id(12)), start)
}

/// For a chain without records, which may have been given a tree for its key's sake.
pub(super) fn forget(tx: &Tx<'_>) -> Result<()> {
    tx.remove_meta(KEY)
}

fn add_tile(tx: &Tx<'_>, mut place: u64, mut hash: Hash) -> Result<()> {
    for level in TILE_LEVEL.. {
        tx.add_subtree(level, place, hash)?;
        if place.is_multiple_of(2) {
            break;
        }
        hash = node_hash(tx.subtree(level, place - 1)?, hash);
        place /= 2;
    }
    Ok(())
}

impl<'a> Hashes<'a> {
    fn of(tx: &'a Tx<'a>, archive: &'a Archive) -> Result<Option<Self>> {
        Ok(tx.meta(KEY)?.map(|tree| Self { tx, archive, tree, failure: RefCell::new(None) }))
    }

    pub(super) fn origin(&self) -> &str {
        &self.tree.origin
    }

    /// Of every record that is synced.
    pub(super) fn checkpoint(&self) -> Result<Checkpoint> {
        let size = self.tx.totals.synced.saturating_sub(self.tree.start);
        Ok(Checkpoint { origin: self.tree.origin.clone(), size, root: self.root(size)? })
    }

    pub(super) fn root(&self, size: u64) -> Result<Hash> {
        self.work_out(tlog_tiles::tree_hash(size, self))
    }

    /// How many of the first leaves are pruned.
    pub(super) fn pruned(&self) -> u64 {
        self.tx.totals.pruned.saturating_sub(self.tree.start)
    }

    /// That the leaf `index` is among the first `size`.
    pub(super) fn inclusion(&self, index: u64, size: u64) -> Result<Vec<Hash>> {
        self.work_out(tlog_tiles::prove_record(size, index, self))
    }

    /// That the first `size` leaves start with the first `old`.
    pub(super) fn consistency(&self, old: u64, size: u64) -> Result<Vec<Hash>> {
        if old == 0 { Ok(Vec::new()) } else { self.work_out(tlog_tiles::prove_tree(size, old, self)) }
    }

    fn work_out<T>(&self, done: std::result::Result<T, tlog_tiles::Error>) -> Result<T> {
        done.map_err(|error| self.failure.take().unwrap_or_else(|| StoreError::Damaged(error.to_string())))
    }

    fn subtree(&self, level: u8, place: u64) -> Result<Hash> {
        let (first, end) = (place << level, (place + 1) << level);
        if level >= TILE_LEVEL && end <= self.tree.tiles * TILE {
            self.tx.subtree(level, place)
        } else if end <= self.pruned() {
            let kept = Subtrees::parse(self.pruned(), &self.tree.pruned).and_then(|it| it.get(level, place));
            kept.ok_or_else(|| lacks(self.tree.start + first))
        } else if level <= TILE_LEVEL && first >= self.pruned() {
            self.of_lines(level, place)
        } else {
            Ok(node_hash(self.subtree(level - 1, 2 * place)?, self.subtree(level - 1, 2 * place + 1)?))
        }
    }

    fn of_lines(&self, level: u8, place: u64) -> Result<Hash> {
        let start = self.tree.start;
        let (mut index, end) = (place << level, (place + 1) << level);
        if index < self.pruned() {
            return self.subtree(level, place);
        }
        let mut leaves = Subtrees::default();
        while index < end {
            let lines = self.archive.lines(self.tx, start + index, start + end, TILE)?;
            if lines.last().is_none_or(|(seq, _)| *seq != start + index + lines.len() as u64) {
                return Err(lacks(start + index));
            }
            for (_, line) in lines {
                leaves.push_line(index, line.as_bytes());
                index += 1;
            }
        }
        Ok(leaves.root())
    }
}

fn lacks(after: u64) -> StoreError {
    StoreError::Damaged(format!("the chain's tree needs records after {after}, which are pruned or missing"))
}

impl HashReader for Hashes<'_> {
    fn read_hashes(&self, indexes: &[u64]) -> std::result::Result<Vec<Hash>, tlog_tiles::Error> {
        let places = indexes.iter().map(|index| split_stored_hash_index(*index));
        places.map(|(level, place)| self.subtree(level, place)).collect::<Result<_>>().map_err(|error| {
            self.failure.replace(Some(error));
            tlog_tiles::Error::IndexesNotInTree
        })
    }
}
