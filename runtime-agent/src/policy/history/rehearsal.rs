//! A history that is only in memory, and is made from past calls.

use std::collections::HashMap;
use std::sync::PoisonError;

use super::{History, Note, Recollection, Remembered};
use crate::call::Caller;
use crate::lifecycle::Time;

#[derive(Default)]
pub(crate) struct Rehearsal {
    by_owner: HashMap<String, Remembered>,
    nothing: Remembered,
}

impl Rehearsal {
    pub(crate) fn note(&mut self, caller: &Caller, notes: Vec<Note>, now: Time) {
        let remembered = self.by_owner.entry(caller.history_owner().into()).or_default();
        let mut memory = remembered.0.write().unwrap_or_else(PoisonError::into_inner);
        for mut note in notes {
            note.keep_new(&memory, now);
            if !note.is_empty() {
                let row = memory.last_row + 1;
                memory.add(row, note.sighting(now, true));
            }
        }
    }

    pub(crate) fn look<'a>(
        &'a self,
        history: &'a History,
        caller: &'a Caller,
        now: Time,
    ) -> Recollection<'a> {
        let remembered = self.by_owner.get(&*caller.history_owner()).unwrap_or(&self.nothing);
        Recollection { history, memory: remembered.read(), caller, now }
    }
}
