//! `requestState`: what one round of a call hands to the next, through the client.
//!
//! It is signed and not encrypted, so it holds only what the client has said or been told.

use std::time::Duration;

use cameleer_runtime_agent::ToolCall;
use rmcp::ErrorData;
use rmcp::model::{InputRequiredResult, InputResponses, SealOptions};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::channel::OpenQuestion;
use super::{Server, approval};

/// How long a person has to answer.
pub(super) const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Serialize, Deserialize)]
struct State {
    nonce: String,
    answers: InputResponses,
    /// The call that the approval form was shown for.
    handle: Option<String>,
}

pub(super) struct Round {
    pub(super) answers: InputResponses,
    /// A handle, and what the user said to its form.
    pub(super) approval: Option<Box<(String, Value)>>,
}

impl Server {
    pub(super) fn suspend(
        &self,
        call: &ToolCall,
        open: OpenQuestion,
        answers: InputResponses,
    ) -> Result<InputRequiredResult, ErrorData> {
        let state = State { nonce: uuid::Uuid::new_v4().to_string(), answers, handle: open.decides };
        let binding = self.registry.fingerprint(call);
        let sealed = self
            .seals
            .seal_json_with(&state, &SealOptions::new().associated_data(binding.as_bytes()).ttl(PATIENCE));
        let sealed = sealed.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(open.question.into_round(open.key, sealed))
    }

    pub(super) async fn resume(
        &self,
        call: &ToolCall,
        sealed: &str,
        mut answers: InputResponses,
    ) -> Result<Round, ErrorData> {
        let refuse = |why: &str| {
            ErrorData::invalid_params(
                format!("the requestState {why}, so nothing ran; make the call again without it"),
                None,
            )
        };
        let state: State = self
            .seals
            .open_json_with(sealed, self.registry.fingerprint(call).as_bytes())
            .map_err(|_| refuse("has expired, or is not that of this call"))?;
        match self.registry.use_once(&state.nonce, PATIENCE).await {
            Ok(true) => {}
            Ok(false) => return Err(refuse("has been used")),
            Err(error) => return Err(ErrorData::internal_error(error.message, None)),
        }
        let approval = state.handle.and_then(|handle| Some((handle, answers.remove(approval::KEY)?).into()));
        // An earlier answer has been acted on, and cannot be changed.
        answers.extend(state.answers);
        Ok(Round { answers, approval })
    }
}
