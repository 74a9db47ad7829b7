//! A loop inside a tool pauses that tool's call while one of its own calls waits. When the outer call is made again, the loop
//! goes on where it stood. A change to these types needs a migration.

use std::time::Duration;

use cameleer_runtime_agent::{CallOutcome, Conversation, Effect};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::history::History;
use super::{LONGEST_QUEUE, LoopError, Run, StopReason};

/// An unknown outcome never expires, so neither may the pause that waits for one.
const FOR_GOOD: Duration = Duration::from_hours(100 * 365 * 24);

#[derive(Serialize, Deserialize)]
pub(super) struct Pause {
    /// The outer call may come back in another session or conversation.
    conversation_id: Option<String>,
    ids_count_in: Option<String>,
    /// Empty, if the loop keeps its conversation anyway.
    history: History,
    has_taken_message: bool,
    has_written: bool,
    /// Of the calls that it waits for.
    handles: Vec<String>,
    /// After that, the same outer call is a new one, if nothing has come of this one.
    until: DateTime<Utc>,
}

/// Where a loop's pause is kept.
pub(super) struct Bookmark {
    key: [String; 3],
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
        let mut bookmark = Bookmark { key: ["pause".into(), call, place], turn: None, has_written: false };
        let (turn, pause) = match self.take_bookmark(&bookmark).await? {
            (turn, Some(pause)) if !self.has_come_to_nothing(&pause).await? => (turn, pause),
            (turn, _) => return Ok(turn.forget().await.map(|()| Some(bookmark))?),
        };
        self.conversation_id = pause.conversation_id;
        self.ids_count_in = pause.ids_count_in;
        self.history = pause.history;
        self.has_taken_message = pause.has_taken_message;
        bookmark.has_written = pause.has_written;
        bookmark.turn = Some(turn);
        Ok(Some(bookmark))
    }

    async fn has_come_to_nothing(&self, pause: &Pause) -> Result<bool, LoopError> {
        if pause.has_written || pause.until > Utc::now() {
            return Ok(false);
        }
        for handle in &pause.handles {
            let outcome = self.requester.registry.outcome(handle).await?;
            if matches!(outcome, CallOutcome::Waiting | CallOutcome::Approved { .. }) {
                return Ok(false);
            }
        }
        Ok(true)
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
        let remembered = remembered.unwrap_or_default();
        let handles: Vec<_> = self.finish.waiting.iter().map(|call| call.handle.clone()).collect();
        let mut kept = remembered;
        for handle in &handles {
            if self.requester.registry.waiting_call(handle).await.is_ok_and(|call| call.outcome_unknown) {
                kept = FOR_GOOD;
            }
        }
        let pause = Pause {
            conversation_id: self.conversation_id.clone(),
            ids_count_in: self.ids_count_in.clone(),
            history: if self.memory_id().is_some() {
                History::default()
            } else {
                std::mem::take(&mut self.history)
            },
            has_taken_message: self.has_taken_message,
            has_written,
            handles,
            until: Utc::now() + remembered,
        };
        let turn = match bookmark.turn.take() {
            Some(turn) => turn,
            None => self.take_bookmark(&bookmark).await?.0,
        };
        turn.save_for(&pause, kept).await?;
        turn.release().await;
        Ok(true)
    }

    async fn take_bookmark(&self, bookmark: &Bookmark) -> Result<(Conversation, Option<Pause>), LoopError> {
        let key = bookmark.key.each_ref().map(String::as_str);
        Ok(self.requester.registry.take_conversation(&key, LONGEST_QUEUE).await?)
    }
}
