//! What each principal has read and run, as far as the policy asks about it.
//!
//! A result is noted before its caller has it, so a call that was made of it finds it, on any replica. The store has one
//! row of keyed digests for each result. A process keeps those of recent principals in memory, and reads what has been added
//! before each look. A call that is about to be claimed may look first, and have its claim check that nothing was.

mod memory;
mod notes;
mod pieces;
mod recollection;
mod rehearsal;

use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use serde_json::Value;

use self::memory::Memory;
pub(crate) use self::notes::{Foreword, Note};
use self::pieces::{Digester, Piece};
pub(crate) use self::recollection::Recollection;
pub(crate) use self::rehearsal::Rehearsal;
use crate::call::Caller;
use crate::lock;
use crate::store::{Store, StoreError, Tx};

pub(crate) struct History {
    store: Arc<Store>,
    digester: Digester,
    /// For one principal.
    most_pieces: u64,
    /// It may evict anything: a miss only costs a longer read.
    recent: Mutex<Cache<String, (Remembered, usize), ByBytes>>,
}

/// One principal's history, up to when it was read.
#[derive(Clone, Default)]
pub(crate) struct Remembered(Arc<RwLock<Memory>>);

/// That a principal's history has nothing after what this process remembers.
pub(crate) struct Presumption {
    subject: String,
    last_row: i64,
}

/// How a piece has reached a caller, or a fact by itself.
enum Mark<'a> {
    Labelled(&'a str),
    Trusted,
    /// In this conversation.
    Prompt(&'a str),
    Seen(&'a str),
    Overflowed(&'a str),
    RunsOverflowed,
}

struct ByBytes;

impl Weighter<String, (Remembered, usize)> for ByBytes {
    fn weight(&self, _: &String, (_, bytes): &(Remembered, usize)) -> u64 {
        *bytes as u64
    }
}

impl History {
    pub(crate) fn new(store: Arc<Store>, most_pieces: u64) -> Self {
        // There must be room for one principal's whole history.
        let recent = Cache::with_weighter((96 << 20).max(96 * most_pieces), ByBytes);
        Self { digester: Digester::new(store.digests()), store, most_pieces, recent: recent.into() }
    }

    /// All that has been noted for `principal` by now.
    pub(crate) async fn recall(&self, principal: &str) -> Result<Remembered, StoreError> {
        let subject = self.subject(principal);
        let known = self.known(principal).filter(|known| !known.read().is_worn(self.store.now()));
        let remembered = known.unwrap_or_default();
        let after = remembered.read().last_row;
        let added = self.store.read(move |tx| tx.sightings(&subject, after)).await?;
        if after == 0 || !added.is_empty() || remembered.read().is_behind {
            let mut memory = remembered.write();
            memory.is_behind = false;
            added.into_iter().for_each(|(row, sighting)| memory.add(row, sighting));
            lock(&self.recent).insert(principal.into(), (remembered.clone(), memory.bytes()));
        }
        Ok(remembered)
    }

    /// What is remembered of `principal`, if that is likely to be all.
    pub(crate) fn presume(&self, principal: &str) -> Option<(Remembered, Presumption)> {
        let remembered = self.known(principal)?;
        let memory = remembered.read();
        if memory.is_behind || memory.is_worn(self.store.now()) {
            return None;
        }
        let presumption = Presumption { subject: self.subject(principal), last_row: memory.last_row };
        Some((remembered.clone(), presumption))
    }

    pub(crate) fn look<'a>(&'a self, remembered: &'a Remembered, caller: &'a Caller) -> Recollection<'a> {
        Recollection { history: self, memory: remembered.read(), caller, now: self.store.now() }
    }

    /// `notes`, without what is remembered anyway. If the store cannot be read, that is all of them.
    pub(crate) async fn keep_new(&self, principal: &str, mut notes: Vec<Note>) -> Vec<Note> {
        let sift = |notes: &mut Vec<Note>, remembered: Option<Remembered>| {
            if let Some(remembered) = remembered {
                notes.iter_mut().for_each(|note| note.keep_new(&remembered.read(), self.store.now()));
            }
            notes.retain(|note| !note.is_empty());
        };
        sift(&mut notes, self.known(principal));
        if !notes.is_empty() {
            sift(&mut notes, self.recall(principal).await.ok());
        }
        if !notes.is_empty()
            && let Some(remembered) = self.known(principal)
        {
            remembered.write().is_behind = true;
        }
        notes
    }

    /// Stores what is new in `notes`.
    pub(crate) async fn keep(self: &Arc<Self>, principal: &str, notes: Vec<Note>) -> Result<(), StoreError> {
        let notes = self.keep_new(principal, notes).await;
        let must_last = notes.iter().any(Note::must_last);
        if notes.is_empty() {
            return Ok(());
        }
        let history = Arc::clone(self);
        let principal = principal.to_owned();
        let write = move |tx: &mut Tx<'_>| history.write(tx, &principal, &notes);
        let scope = self.store.scope(Default::default);
        if must_last {
            self.store.sync_in(scope, 0, write).await
        } else {
            self.store.commit_in(scope, write).await
        }
    }

    fn known(&self, principal: &str) -> Option<Remembered> {
        lock(&self.recent).get(principal).map(|(remembered, _)| remembered.clone())
    }

    fn subject(&self, principal: &str) -> String {
        self.store.digests().key(&["history", principal])
    }

    fn mark(&self, mark: Mark<'_>) -> Piece {
        let (kind, of) = match mark {
            Mark::Labelled(label) => ("labelled", label),
            Mark::Trusted => ("trusted", ""),
            Mark::Prompt(conversation) => ("prompt", conversation),
            Mark::Seen(label) => ("seen", label),
            Mark::Overflowed(label) => ("overflowed", label),
            Mark::RunsOverflowed => ("runs overflowed", ""),
        };
        self.digester.of(&["mark", kind, of])
    }

    fn run(&self, tool: &str, arguments: &Value) -> Piece {
        self.digester.of(&["run", tool, &self.store.digests().value(arguments)])
    }
}

impl Remembered {
    fn read(&self) -> RwLockReadGuard<'_, Memory> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Memory> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Presumption {
    pub(crate) fn is_mistaken(&self, tx: &Tx<'_>) -> Result<bool, StoreError> {
        tx.has_sightings(&self.subject, self.last_row)
    }
}

/// Visits the texts, numbers and keys in `value`, and says which are keys. Images and other bytes are left out.
fn each_text(value: &Value, visit: &mut dyn FnMut(&str, bool)) {
    match value {
        Value::String(text) => visit(text, false),
        Value::Number(number) => visit(number.as_str(), false),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(fields) => {
            let is_base64 = |text: &str| text.len() > 1024 && !text.contains([' ', '.', '@', '%', '\n']);
            for (key, field) in fields {
                visit(key, true);
                if !(["data", "blob"].contains(&key.as_str()) && field.as_str().is_some_and(is_base64)) {
                    each_text(field, visit);
                }
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}
