//! What the agent loop keeps between messages, and whose turn it is.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::{Error, ErrorCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Envelope;
use super::backoff::Backoff;
use crate::store::{StoreError, Tx};
use crate::{digest, lock};

/// The turn to work on a conversation. One task of one process has it at a time, until it is dropped or that process dies.
pub struct Conversation {
    envelope: Arc<Envelope>,
    key: String,
    turn: String,
}

enum Taken {
    /// With what was saved, which may be nothing.
    Now(String),
    Busy,
    Full,
}

impl Conversation {
    /// Waits for the turn at the conversation that `key` names, and returns what was saved in it.
    pub(crate) async fn take<T: DeserializeOwned + Default>(
        envelope: &Arc<Envelope>,
        key: &[&str],
        patience: Duration,
    ) -> Result<(Self, T), Error> {
        // It exists before the store is asked, so that the turn is given back even if this future is dropped.
        let conversation = Self {
            envelope: Arc::clone(envelope),
            key: envelope.store.digests().key(key),
            turn: digest::random_id(12),
        };
        lock(&envelope.turns).insert(conversation.turn.clone());
        let mut backoff = Backoff::new(Some(patience));
        let busy = loop {
            match conversation.try_turn().await? {
                Taken::Now(saved) if saved.is_empty() => return Ok((conversation, T::default())),
                Taken::Now(saved) => {
                    return Ok((conversation, serde_json::from_str(&saved).map_err(StoreError::from)?));
                }
                Taken::Busy if backoff.pause(&envelope.store).await => {}
                Taken::Busy => break "the conversation is still busy with an earlier message".into(),
                Taken::Full => {
                    let limit = envelope.settings.limits.conversations;
                    break format!(
                        "the limit of {limit} conversations is reached (camel.ai.max-conversations)"
                    );
                }
            }
        };
        Err(Error::new(ErrorCode::Busy, busy))
    }

    async fn try_turn(&self) -> Result<Taken, StoreError> {
        let (key, turn) = (self.key.clone(), self.turn.clone());
        let turns = Arc::clone(&self.envelope.turns);
        let limits = self.envelope.settings.limits;
        let take = move |tx: &mut Tx<'_>| {
            let saved = match tx.conversation(&key)? {
                Some(stored) => {
                    // A turn of ours that could not be given back, as when the disk was full, is over all the same.
                    let is_over = *stored.holder == *tx.holder && !lock(&turns).contains(&stored.turn);
                    if !is_over && tx.owners()?.iter().any(|owner| owner.id == stored.holder) {
                        return Ok(Taken::Busy);
                    }
                    stored.saved
                }
                None if tx.totals.conversations >= limits.conversations => return Ok(Taken::Full),
                None => {
                    tx.add_to(crate::store::Count::Conversations, 1);
                    String::new()
                }
            };
            tx.set_conversation(&key, &turn, &saved, tx.now + limits.conversation_window)?;
            Ok(Taken::Now(saved))
        };
        self.envelope.store.commit(take).await
    }

    /// Replaces what is saved, and syncs that.
    pub async fn save(&self, state: &impl Serialize) -> Result<(), Error> {
        self.save_for(state, Duration::ZERO).await
    }

    /// Like [`save`](Self::save), and keeps it for `time` if that is longer than conversations are kept.
    pub async fn save_for(&self, state: &impl Serialize, time: Duration) -> Result<(), Error> {
        let state = serde_json::to_string(state).map_err(StoreError::from)?;
        let (key, turn) = (self.key.clone(), self.turn.clone());
        let window = self.envelope.settings.limits.conversation_window.max(time);
        let save = move |tx: &mut Tx<'_>| match tx.conversation(&key)? {
            Some(stored) if stored.turn == turn => {
                tx.set_conversation(&key, &turn, &state, tx.now + window).map(|()| true)
            }
            _ => Ok(false),
        };
        let is_ours = self.envelope.store.sync(save).await?;
        is_ours
            .then_some(())
            .ok_or_else(|| Error::new(ErrorCode::Busy, "this process has lost its turn at the conversation"))
    }

    /// Gives the turn back, and waits until the next message can have it.
    pub async fn release(self) {
        let _ = self.give_back().await;
    }

    /// Removes what is saved, and gives the turn back.
    pub async fn forget(self) -> Result<(), Error> {
        let (key, turn) = (self.key.clone(), self.turn.clone());
        Ok(self.envelope.store.commit(move |tx| tx.remove_conversation(&key, &turn)).await?)
    }

    fn give_back(&self) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let (key, turn) = (self.key.clone(), self.turn.clone());
        lock(&self.envelope.turns).remove(&turn);
        self.envelope.store.commit(move |tx| tx.release_conversation(&key, &turn))
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        drop(self.give_back());
    }
}
