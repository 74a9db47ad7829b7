//! Notes in a caller's history what it is about to be told, as far as the policy asks about that.

use std::sync::Arc;

use super::Envelope;
use crate::call::{Arguments, Caller, ToolResult};
use crate::catalog::{CallContext, Tool};
use crate::policy::{Coverage, Foreword, Note};
use crate::store::StoreError;

/// A larger result is taken apart on a thread of its own.
const SMALL: usize = 16 << 10;

/// A call whose result will be noted.
pub(super) struct Noting {
    coverage: Arc<Coverage>,
    tool: String,
    foreword: Foreword,
}

impl Noting {
    /// For a call that is about to run.
    pub(super) fn before(envelope: &Envelope, tool: &Tool, arguments: &Arguments) -> Option<Box<Self>> {
        let mut noting = Self::of(envelope, tool)?;
        noting.foreword = envelope.history.foreword(&noting.coverage, tool.name(), arguments);
        Some(noting)
    }

    /// For a result that is given again.
    pub(super) fn of(envelope: &Envelope, tool: &Tool) -> Option<Box<Self>> {
        let coverage = envelope.coverage(tool, &envelope.rulebook.policy()?);
        coverage
            .is_noted()
            .then(|| Self { coverage, tool: tool.name().into(), foreword: Foreword::default() }.into())
    }

    /// A tool that has called others may pass on what they have read, so it vouches for nothing.
    pub(super) fn after(mut self: Box<Self>, context: &CallContext) -> Box<Self> {
        if context.has_called_inside() {
            self.foreword = self.foreword.distrusted();
        }
        self
    }

    /// For a result that its caller has kept to itself.
    pub(super) fn unread(mut self: Box<Self>) -> Box<Self> {
        self.foreword = self.foreword.distrusted();
        self.foreword.is_unread = true;
        self
    }

    pub(super) async fn notes(self: Box<Self>, envelope: &Envelope, result: &Arc<ToolResult>) -> Vec<Note> {
        let is_small = result.bytes() <= SMALL;
        let history = Arc::clone(&envelope.history);
        let result = Arc::clone(result);
        let take_apart = move || history.notes(&self.coverage, &self.tool, self.foreword, &result);
        if is_small {
            take_apart()
        } else {
            tokio::task::spawn_blocking(take_apart).await.expect("it does not panic")
        }
    }

    pub(super) async fn keep(
        self: Box<Self>,
        envelope: &Envelope,
        principal: &str,
        result: &Arc<ToolResult>,
    ) -> Result<(), StoreError> {
        envelope.history.keep(principal, self.notes(envelope, result).await).await
    }
}

impl Envelope {
    /// Notes that the user of `caller` has written `prompt`, so that what it names has not come from elsewhere.
    pub(crate) async fn trust_prompt(&self, caller: &Caller, prompt: &str) -> Result<(), StoreError> {
        let in_force = self.rulebook.in_force().await?;
        let Some(policy) = in_force.policy.as_ref().filter(|it| !it.needs.came_from.is_empty()) else {
            return Ok(());
        };
        let note =
            self.history.note_of_prompt(prompt, caller.conversation_id().unwrap_or_default(), policy.history);
        self.history.keep(&caller.history_owner(), vec![note]).await
    }
}
