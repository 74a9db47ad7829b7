//! Wakes whoever waits for a request to change, in whichever process it does.
//!
//! One task asks the store for all of them, and only while someone waits. So 10,000 held calls cost what one does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use super::Envelope;
use crate::lock;

/// A held call must be answered within 100 ms of its decision and its run.
const POLL: Duration = Duration::from_millis(20);
const CHANGES_AT_ONCE: u64 = 1000;

#[derive(Default)]
pub(super) struct Watch(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the row of their call, and then by a number of their own.
    watchers: HashMap<i64, HashMap<u64, Watcher>>,
    last_number: u64,
    /// The changes after this row have yet to be looked at.
    cursor: Option<i64>,
    is_polling: bool,
}

struct Watcher {
    /// The last row that had been given out when it looked.
    seen: i64,
    wake: oneshot::Sender<Woken>,
}

pub(super) struct Woken {
    /// Whether others of this process wait for the same call.
    pub(super) has_company: bool,
}

/// Takes a watcher off the list that has stopped waiting.
struct Listed<'a> {
    watch: &'a Watch,
    call: i64,
    number: u64,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let watchers = &mut lock(&self.watch.0).watchers;
        if let Some(of_call) = watchers.get_mut(&self.call) {
            of_call.remove(&self.number);
            if of_call.is_empty() {
                watchers.remove(&self.call);
            }
        }
    }
}

impl Envelope {
    /// Waits until a request of the call in the row `call` changes, if none has since the row `seen` was given out. A stop of
    /// the process ends that too.
    pub(super) async fn request_changes(self: &Arc<Self>, call: i64, seen: i64) -> Woken {
        let (wake, woken) = oneshot::channel();
        let number = {
            let mut state = lock(&self.watch.0);
            state.last_number += 1;
            let number = state.last_number;
            state.watchers.entry(call).or_default().insert(number, Watcher { seen, wake });
            state.rewind_to(seen);
            if !std::mem::replace(&mut state.is_polling, true) {
                tokio::spawn(Arc::clone(self).poll_requests());
            }
            number
        };
        let _listed = Listed { watch: &self.watch, call, number };
        woken.await.unwrap_or(Woken { has_company: false })
    }

    async fn poll_requests(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POLL).await;
            let after = {
                let mut state = lock(&self.watch.0);
                if self.tasks.is_closed() {
                    state.watchers.clear();
                }
                if state.watchers.is_empty() {
                    *state = State { last_number: state.last_number, ..State::default() };
                    return;
                }
                state.cursor.take().unwrap_or_default()
            };
            let changed = self.store.read(move |tx| tx.changed_requests(after, CHANGES_AT_ONCE)).await;
            // A store that fails is asked again.
            let changed = changed.unwrap_or_default();
            let mut state = lock(&self.watch.0);
            state.rewind_to(changed.last().map_or(after, |last| last.changed));
            for request in changed {
                let Some(watchers) = state.watchers.get_mut(&request.call) else { continue };
                let has_company = watchers.len() > 1;
                for (_, watcher) in watchers.extract_if(|_, watcher| watcher.seen < request.changed) {
                    let _ = watcher.wake.send(Woken { has_company });
                }
            }
        }
    }
}

impl State {
    fn rewind_to(&mut self, row: i64) {
        self.cursor = Some(self.cursor.map_or(row, |cursor| cursor.min(row)));
    }
}
