//! Asks after a call that was made before, without ever starting it.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::answer::Responder;
use super::refusal::Refusal;
use super::{authorize, idempotency};
use crate::call::{ToolCall, ToolResult};
use crate::host::AiRegistry;
use crate::store::Earlier;

/// What is known of an earlier call.
#[derive(Debug)]
pub enum Recalled {
    /// What a repeat of it is answered.
    Result(Box<ToolResult>),
    /// It has paused, and goes on when it is made again.
    GoesOn,
    /// It was never stored, is forgotten, or may not be read.
    Nothing,
}

impl AiRegistry {
    /// Looks for the call that `call` would repeat, and waits while that runs. A switch does not hide what has happened.
    pub async fn recall(&self, call: ToolCall) -> Recalled {
        self.try_recall(call).await.unwrap_or(Recalled::Nothing)
    }

    async fn try_recall(&self, call: ToolCall) -> Result<Recalled, Refusal> {
        let (reply, result) = oneshot::channel();
        let (mut responder, tool) =
            (Responder::new(self, &call, reply), self.tool(&call.tool).ok_or(Refusal::UnknownTool)?);
        authorize::check_caller(self, &tool, &call).await?;
        let arguments = tool
            .definition
            .accept(call.arguments, self.0.config.limits.json)
            .map_err(Refusal::Invalid)?
            .arguments;
        let intent = Arc::new(idempotency::intent(self, &tool, call.caller, arguments, call.depth, None));
        responder.identify(&intent);
        authorize::check_rule(&tool, &intent)?;

        let earlier = match idempotency::find_earlier(self, &intent).await? {
            None => return Ok(Recalled::Nothing),
            Some(Earlier::Paused(..)) => return Ok(Recalled::GoesOn),
            Some(earlier) => earlier,
        };
        responder.answer(idempotency::repeat(self, &intent, earlier)?).await;
        Ok(result.await.map_or(Recalled::Nothing, |result| Recalled::Result(result.into())))
    }
}
