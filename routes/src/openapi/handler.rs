//! Calls an operation, and words its answer for a model.

use std::sync::Arc;

use async_trait::async_trait;
use cameleer_control_proto::text;
use cameleer_runtime_agent::{Arguments, CallContext, ToolError, ToolHandler, ToolOutput};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, LOCATION};

use super::credentials::Credentials;
use super::operation::Operation;
use crate::component::{Answer, tell_caller};
use crate::run::Exchange;
use crate::run::exchange::Door;
use crate::run::program::Program;

/// What the operations of one API share.
pub(super) struct Service {
    pub(super) credentials: Credentials,
    pub(super) program: Arc<Program>,
}

pub(super) struct OperationTool {
    pub(super) operation: Operation,
    pub(super) service: Arc<Service>,
}

#[async_trait]
impl ToolHandler for OperationTool {
    fn never_blocks(&self) -> bool {
        true
    }

    async fn call(&self, arguments: Arguments, call: CallContext) -> Result<ToolOutput, ToolError> {
        let Service { credentials, program } = &*self.service;
        let invalid =
            |problem| ToolError::Refused(format!("Invalid arguments for tool {}: {problem}.", call.tool()));
        let bare = self.operation.request(&arguments, call.idempotency_key()).map_err(invalid)?;
        let mut may_retry = true;
        loop {
            let mut request = bare.clone();
            let token = credentials.add_to(&mut request, &self.operation, program).await?;
            let exchange = Exchange {
                program: Some(Arc::clone(program)),
                door: Door::Tool(call.clone()),
                ..Exchange::default()
            };
            let answer = request.send(exchange).await?;
            match token {
                // A token can be revoked before its end.
                Some(token)
                    if answer.status == StatusCode::UNAUTHORIZED && std::mem::take(&mut may_retry) =>
                {
                    credentials.forget(&token).await;
                }
                token => {
                    return result(Answer {
                        body: credentials.hide_in(answer.body, token.as_ref()),
                        ..answer
                    });
                }
            }
        }
    }
}

fn result(Answer { status, headers, body }: Answer) -> Result<ToolOutput, ToolError> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match status.as_u16() {
        200..=299 if body.is_empty() => Ok(status.to_string().into()),
        200..=299 if body.contains('\0') => Ok(format!(
            "{status}, with a body of the type {} that is no text",
            header(CONTENT_TYPE).unwrap_or("?")
        )
        .into()),
        200..=299 => Ok(body.into()),
        // It is not followed, since the credentials would go along.
        300..=399 => {
            let place = header(LOCATION)
                .map(|it| format!(": see {}", text::cut(it.split('?').next().unwrap_or(it), 300)));
            let words = format!("The service answered {status}{}", place.unwrap_or_default());
            if status == StatusCode::SEE_OTHER { Ok(words.into()) } else { Err(ToolError::Refused(words)) }
        }
        code => Err(tell_caller(code, &body)
            .unwrap_or_else(|| ToolError::Failed(format!("the service answered {status}")))),
    }
}
