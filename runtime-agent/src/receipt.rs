//! Whether a caller has its answer. That is never assumed: the door that a call came through says so.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::{digest, lock};

/// Comes with a result. Whoever made the call [`confirming`](crate::ToolCall::confirming) confirms it once the answer has
/// been written to a caller who is still there. Dropping it says that they may not have it.
#[derive(Clone, Default)]
pub struct Receipt(Option<Arc<Mutex<Option<OnConfirm>>>>);

type OnConfirm = Box<dyn FnOnce() + Send>;

/// The receipts of one HTTP response. The listener finds them among its extensions, and confirms each once the next frame
/// of the body has been written. Clones share them.
#[derive(Clone, Default)]
pub struct Receipts(Arc<Mutex<Vec<Receipt>>>);

/// A connection that stands in for a conversation. Clones share it.
///
/// Some clients open one for each call, so one that ends after a single call is no conversation.
#[derive(Clone)]
pub struct Session(Arc<SessionState>);

struct SessionState {
    id: String,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    calls: u64,
    is_over: bool,
    /// Who must hear what becomes of it, while it has made one call.
    watcher: Option<Box<dyn FnOnce(SessionChange) + Send>>,
}

/// What becomes of a session that has made one call.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SessionChange {
    WentOn,
    Ended,
}

impl Receipt {
    pub(crate) fn new(on_confirm: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Arc::new(Mutex::new(Some(Box::new(on_confirm))))))
    }

    /// Says that the caller has the answer.
    pub fn confirm(&self) {
        let on_confirm = self.0.as_ref().and_then(|slot| lock(slot).take());
        on_confirm.into_iter().for_each(|tell| tell());
    }

    /// Whether confirming it would change anything. It would not for a call that only reads, for example.
    pub fn is_needed(&self) -> bool {
        self.0.is_some()
    }
}

impl Receipts {
    /// Adds the receipt of a result that the response holds.
    pub fn add(&self, receipt: Receipt) {
        lock(&self.0).push(receipt);
    }

    pub(crate) fn take(&self) -> Vec<Receipt> {
        std::mem::take(&mut lock(&self.0))
    }
}

/// It is no part of what a result says.
impl PartialEq for Receipt {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Receipt")
    }
}

impl Session {
    /// A session that has made no call.
    pub fn begin() -> Self {
        Self(Arc::new(SessionState { id: digest::random_id(32), progress: Mutex::default() }))
    }

    /// Says that its client has gone.
    pub fn end(&self) {
        let mut progress = lock(&self.0.progress);
        progress.is_over = true;
        progress.watcher.take().into_iter().for_each(|tell| tell(SessionChange::Ended));
    }

    pub(crate) fn id(&self) -> &str {
        &self.0.id
    }

    pub(crate) fn count_call(&self) {
        let mut progress = lock(&self.0.progress);
        progress.calls += 1;
        progress.watcher.take().into_iter().for_each(|tell| tell(SessionChange::WentOn));
    }

    /// Tells `note` whether the session has made just one call. If it has, `watcher` is later told what became of it.
    pub(crate) fn answered(
        &self,
        note: impl FnOnce(bool),
        watcher: impl FnOnce(SessionChange) + Send + 'static,
    ) {
        // Under the lock, so that the two are told in this order.
        let mut progress = lock(&self.0.progress);
        note(progress.calls == 1);
        match (progress.calls, progress.is_over) {
            (1, true) => watcher(SessionChange::Ended),
            (1, false) => progress.watcher = Some(Box::new(watcher)),
            _ => {}
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.0.id).finish()
    }
}
