//! What the agent loop keeps between messages, and what it must know of a call that it left waiting.

use std::time::Duration;

use cameleer_control_proto::{Error, ErrorCode};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::approval;
use super::idempotency::Patience;
use crate::call::ToolResult;
use crate::digest;
use crate::host::AiRegistry;
use crate::store::{Lookup, StoreError, Taken, Verdict};

/// The turn to work on a conversation. One task of one process has it at a time, until it is dropped or that process dies.
pub struct Conversation {
    registry: AiRegistry,
    key: String,
    turn: String,
}

/// What has become of a call that was parked.
#[derive(Debug)]
pub enum Fate {
    /// It still waits.
    Waiting,
    /// It was approved.
    Approved {
        /// Its tool.
        tool: String,
        /// When.
        at: DateTime<Utc>,
    },
    /// It was denied, and this is its answer.
    Denied(ToolResult),
    /// Nobody decided in time.
    Expired,
    /// It is too long ago to say.
    Forgotten,
}

impl AiRegistry {
    /// Waits for the turn at the conversation that `key` names, and returns what was saved in it.
    pub async fn take_conversation<T: DeserializeOwned + Default>(
        &self,
        key: &[&str],
        patience: Duration,
    ) -> Result<(Conversation, T), Error> {
        // It exists before the store is asked, so that the turn is given back even if this future is dropped.
        let conversation = Conversation {
            registry: self.clone(),
            key: self.0.store.digests().key(key),
            turn: digest::random_id(12),
        };
        let mut patience = Patience::new(Some(patience));
        loop {
            match self.0.store.take_conversation(conversation.key.clone(), conversation.turn.clone()).await? {
                Taken::Now(None) => return Ok((conversation, T::default())),
                Taken::Now(Some(saved)) => {
                    return Ok((conversation, serde_json::from_str(&saved).map_err(StoreError::from)?));
                }
                Taken::Busy if patience.pause(self).await => {}
                Taken::Busy => {
                    return Err(Error::new(
                        ErrorCode::Busy,
                        "the conversation is still busy with an earlier message",
                    ));
                }
                Taken::Full(limit) => {
                    return Err(Error::new(
                        ErrorCode::Busy,
                        format!("the limit of {limit} conversations is reached (camel.ai.max-conversations)"),
                    ));
                }
            }
        }
    }

    /// What has become of the call with this handle.
    pub async fn fate(&self, handle: &str) -> Result<Fate, Error> {
        Ok(match self.0.store.look_up(handle).await? {
            Lookup::Waiting(_) => Fate::Waiting,
            Lookup::Over(approval) => match (&approval.verdict, approval.votes.last()) {
                (Some(Verdict::Approved { .. }), Some(vote)) => {
                    Fate::Approved { tool: approval.tool.clone(), at: vote.at }
                }
                (Some(Verdict::Denied), Some(vote)) => {
                    Fate::Denied(approval::denied(&approval.tool, vote, approval.outcome_unknown))
                }
                _ => Fate::Expired,
            },
            Lookup::Several(_) | Lookup::Missing(_) => Fate::Forgotten,
        })
    }
}

impl Conversation {
    /// Replaces what is saved, and syncs that.
    pub async fn save(&self, state: &impl Serialize) -> Result<(), Error> {
        let state = serde_json::to_string(state).map_err(StoreError::from)?;
        let is_ours =
            self.registry.0.store.save_conversation(self.key.clone(), self.turn.clone(), state).await?;
        is_ours
            .then_some(())
            .ok_or_else(|| Error::new(ErrorCode::Busy, "this process has lost its turn at the conversation"))
    }

    /// Gives the turn back, and waits until the next message can have it.
    pub async fn release(self) {
        let _ = self.registry.0.store.release_conversation(self.key.clone(), self.turn.clone()).await;
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        drop(self.registry.0.store.release_conversation(self.key.clone(), self.turn.clone()));
    }
}
