//! The agent loop's conversations. The store keeps their text without reading it, and says whose turn it is.

use std::sync::Arc;

use super::database::Tx;
use super::writer::Need;
use super::{Result, Store};
use crate::lock;

pub(crate) enum Taken {
    /// With what was saved.
    Now(Option<String>),
    Busy,
    Full(u64),
}

/// A stored conversation. A field is empty if nobody works on it, or if nothing was saved.
pub(super) struct Kept {
    pub(super) owner: String,
    pub(super) turn: String,
    pub(super) saved: String,
}

impl Store {
    pub(crate) async fn take_conversation(&self, key: String, turn: String) -> Result<Taken> {
        let turns = Arc::clone(&self.turns);
        lock(&turns).insert(turn.clone());
        let take = move |tx: &mut Tx<'_>| {
            let saved = match tx.conversation(&key)? {
                // A turn of ours that could not be given back, as when the disk was full, is over all the same.
                Some(kept)
                    if tx.owners()?.iter().any(|owner| owner.id == kept.owner)
                        && (kept.owner != tx.owner || lock(&turns).contains(&kept.turn)) =>
                {
                    return Ok(Taken::Busy);
                }
                Some(kept) => kept.saved,
                None if tx.summary.conversations >= tx.limits.conversations => {
                    return Ok(Taken::Full(tx.limits.conversations));
                }
                None => {
                    tx.summary.conversations += 1;
                    String::new()
                }
            };
            tx.set_conversation(&key, &turn, &saved)?;
            Ok(Taken::Now(Some(saved).filter(|it| !it.is_empty())))
        };
        self.writer.run(Need::Commit, take).await
    }

    /// Whether the turn was still ours.
    pub(crate) async fn save_conversation(&self, key: String, turn: String, state: String) -> Result<bool> {
        let save = move |tx: &mut Tx<'_>| match tx.conversation(&key)? {
            Some(kept) if kept.turn == turn => tx.set_conversation(&key, &turn, &state).map(|()| true),
            _ => Ok(false),
        };
        self.writer.run(Need::Sync, save).await
    }

    pub(crate) fn release_conversation(
        &self,
        key: String,
        turn: String,
    ) -> impl Future<Output = Result<()>> + use<> {
        lock(&self.turns).remove(&turn);
        self.writer.run(Need::Commit, move |tx| tx.release_conversation(&key, &turn))
    }
}
