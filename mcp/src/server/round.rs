//! `requestState`: what one round of a call hands to the next, through the client.
//!
//! It is signed and not encrypted, so it holds only what the client has said or been told.

use cameleer_runtime_agent::ToolCall;
use rmcp::ErrorData;
use rmcp::model::{InputRequiredResult, InputResponses, JsonObject, SealOptions};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Server, approval, exact};
use crate::channel::{Memory, OpenQuestion, PATIENCE};

#[derive(Serialize, Deserialize)]
struct State {
    nonce: String,
    answers: InputResponses,
    kept: Option<Box<JsonObject>>,
    /// The call that the approval form was shown for.
    handle: Option<String>,
    held: Option<String>,
}

#[derive(Default)]
pub(super) struct Round {
    pub(super) memory: Memory,
    /// A handle, and what the user said to its form.
    pub(super) approval: Option<Box<(String, Value)>>,
    /// The id of the call, if it has run on since the round before.
    pub(super) held: Option<String>,
}

impl Server {
    pub(super) fn suspend(
        &self,
        call: &ToolCall,
        questions: Vec<OpenQuestion>,
        Memory { answers, kept }: Memory,
        held: Option<String>,
    ) -> Result<InputRequiredResult, ErrorData> {
        let handle = questions.iter().find_map(|question| question.decides.clone());
        let state = State { nonce: uuid::Uuid::new_v4().to_string(), answers, kept, handle, held };
        let binding = self.registry.fingerprint(call);
        let sealed = self
            .seals
            .seal_json_with(&state, &SealOptions::new().associated_data(binding.as_bytes()).ttl(PATIENCE));
        let sealed = sealed.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;

        let requests: Value =
            questions.into_iter().map(|question| (question.key, question.request.0)).collect();
        let mut round = InputRequiredResult::new(None, Some(sealed));
        round.meta = exact::carrying(JsonObject::from_iter([("inputRequests".into(), requests)]));
        Ok(round)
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
        Ok(Round { memory: Memory { answers, kept: state.kept }, approval, held: state.held })
    }
}
