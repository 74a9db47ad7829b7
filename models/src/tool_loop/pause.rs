//! A loop inside a tool pauses that tool's call while one of its own calls waits. When the outer call is made again, the loop
//! goes on where it stood. A change to these types needs a migration.

use cameleer_runtime_agent::{Conversation, Effect};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::history::History;
use super::{LONGEST_QUEUE, LoopError, Run, StopReason};

#[derive(Serialize, Deserialize)]
pub(super) struct Pause {
    /// The outer call may come back in another session.
    conversation_id: Option<String>,
    /// Empty, if the loop keeps its conversation anyway.
    history: History,
    has_taken_message: bool,
    has_written: bool,
    /// By then no call that it waits for is remembered, and the same outer call is a new one.
    until: DateTime<Utc>,
}

/// Where a loop's pause is kept.
pub(super) struct Bookmark {
    key: [String; 4],
    /// Held while a loop goes on from it.
    turn: Option<Conversation>,
    has_written: bool,
}

impl Run<'_> {
    /// Goes back to where the loop paused, if it has. Nothing, if it cannot pause.
    pub(super) async fn open_bookmark(&mut self) -> Result<Option<Bookmark>, LoopError> {
        let requester = self.requester;
        let may_wait = self.terms.runs_tools && !self.terms.tags.is_empty();
        let Some((outer, place)) = requester.outer.zip(requester.place.clone()).filter(|_| may_wait) else {
            return Ok(None);
        };
        let Some(call) = outer.resume_key() else { return Ok(None) };
        let conversation = requester.caller.conversation.clone().unwrap_or_default();
        let mut bookmark =
            Bookmark { key: ["pause".into(), call, conversation, place], turn: None, has_written: false };
        let (turn, pause) = self.take_bookmark(&bookmark).await?;
        let Some(pause) = pause.filter(|pause| pause.until > Utc::now()) else {
            return Ok(turn.forget().await.map(|()| Some(bookmark))?);
        };
        self.conversation_id = pause.conversation_id;
        self.history = pause.history;
        self.has_taken_message = pause.has_taken_message;
        bookmark.has_written = pause.has_written;
        bookmark.turn = Some(turn);
        Ok(Some(bookmark))
    }

    /// Saves where the loop stands if it has stopped for a person, and says whether it has.
    pub(super) async fn close_bookmark(
        &mut self,
        mut bookmark: Bookmark,
        reason: Option<StopReason>,
    ) -> Result<bool, LoopError> {
        let outer = self.requester.outer.expect("only a loop inside a tool has a bookmark");
        let has_made_calls = self.finish.tool_calls > 0 || bookmark.turn.is_some();
        let has_written = bookmark.has_written || (has_made_calls && outer.effect() != Effect::None);
        if !matches!(reason, Some(StopReason::ApprovalRequired | StopReason::ApprovalPending)) {
            // If the outer call started over now, the model would make its calls again under new ids.
            if has_written {
                outer.wrote();
            }
            if let Some(turn) = bookmark.turn.filter(|_| reason.is_some()) {
                turn.forget().await?;
            }
            return Ok(false);
        }

        let tools = self.finish.waiting.iter().filter_map(|call| self.requester.registry.tool(&call.tool));
        let remembered = tools.map(|tool| tool.approval_timeout() + tool.idempotency_window()).max();
        let pause = Pause {
            conversation_id: self.conversation_id.clone(),
            history: if self.memory_id().is_some() {
                History::default()
            } else {
                std::mem::take(&mut self.history)
            },
            has_taken_message: self.has_taken_message,
            has_written,
            until: Utc::now() + remembered.unwrap_or_default(),
        };
        let turn = match bookmark.turn.take() {
            Some(turn) => turn,
            None => self.take_bookmark(&bookmark).await?.0,
        };
        turn.save(&pause).await?;
        turn.release().await;
        Ok(true)
    }

    async fn take_bookmark(&self, bookmark: &Bookmark) -> Result<(Conversation, Option<Pause>), LoopError> {
        let key = bookmark.key.each_ref().map(String::as_str);
        Ok(self.requester.registry.take_conversation(&key, LONGEST_QUEUE).await?)
    }
}
