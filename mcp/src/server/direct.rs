//! The short way for a stateless `tools/call`. rmcp would start a service loop for it, which costs more than the call.
//!
//! It refuses nothing. It takes a request only if that is beyond doubt well formed and wants no stream, and leaves every
//! other to rmcp, so there is one set of protocol checks. From [`Server::call`] on, the two ways are the same.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ErrorCode, Implementation, JsonObject, RequestId,
    RequestMetaObject, ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Server;
use super::call::{Asker, CALL_ID, CONVERSATION_ID};
use crate::auth::Identity;

const REVISION: &str = "2026-07-28";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PlainCall<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: &'a str,
    arguments: Option<JsonObject>,
    #[serde(borrow, rename = "_meta")]
    meta: Meta<'a>,
}

#[derive(Deserialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    revision: &'a str,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: ClientCapabilities,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    _client: Option<Implementation>,
    #[serde(rename = "progressToken")]
    progress_token: Option<IgnoredAny>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    log_level: Option<IgnoredAny>,
    #[serde(rename = "io.cameleer/toolCallId")]
    call_id: Option<Value>,
    #[serde(rename = "io.cameleer/conversationId")]
    conversation_id: Option<Value>,
}

fn only<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

/// Whether a POST with these headers is worth reading.
pub(super) fn has_plain_headers(headers: &HeaderMap) -> bool {
    let accepts =
        |kind| only(headers, "accept").is_some_and(|kinds| kinds.split(',').any(|it| it.trim() == kind));
    [("mcp-protocol-version", REVISION), ("mcp-method", "tools/call"), ("content-type", "application/json")]
        .iter()
        .all(|(name, value)| only(headers, name) == Some(value))
        && accepts("application/json")
        && accepts("text/event-stream")
        && !headers.keys().any(|name| {
            matches!(name.as_str(), "mcp-session-id" | "last-event-id")
                || name.as_str().starts_with("mcp-param-")
        })
}

/// Whether the schema wants an argument repeated in a header, which rmcp then compares.
fn mirrors_arguments(schema: &Value) -> bool {
    schema.as_object().is_some_and(|keywords| {
        keywords.contains_key("x-mcp-header") || keywords.values().any(mirrors_arguments)
    })
}

impl Server {
    pub(super) fn read_plain<'a>(&self, headers: &HeaderMap, body: &'a [u8]) -> Option<PlainCall<'a>> {
        let call: PlainCall<'_> = serde_json::from_str(str::from_utf8(body).ok()?).ok()?;
        let Params { name, meta, .. } = &call.params;
        let is_plain = (call.jsonrpc, call.method, meta.revision, only(headers, "mcp-name"))
            == ("2.0", "tools/call", REVISION, Some(name))
            && meta.progress_token.is_none()
            && meta.log_level.is_none()
            && self.exposed(name).map_or(
                self.config.has_discovery && cameleer_runtime_agent::discovery::is_own(name),
                |tool| !mirrors_arguments(tool.definition().input_schema()),
            );
        is_plain.then_some(call)
    }

    pub(super) async fn answer_plain(&self, call: PlainCall<'_>, identity: &Identity) -> Response {
        let Params { name, arguments, meta: Meta { capabilities, call_id, conversation_id, .. } } =
            call.params;
        let (mut request, mut meta) =
            (CallToolRequestParams::new(name.to_owned()), RequestMetaObject::default());
        request.arguments = arguments;
        for (key, id) in [(CALL_ID, call_id), (CONVERSATION_ID, conversation_id)] {
            id.and_then(|id| meta.insert(key.into(), id));
        }
        let asker = Asker {
            identity,
            session: None,
            capabilities,
            session_log_level: None,
            has_rounds: true,
            meta: &meta,
        };
        let (status, message) = match self.call(request, asker, None).await {
            Ok(answer) => {
                (StatusCode::OK, ServerJsonRpcMessage::response(ServerResult::from(answer), call.id))
            }
            Err(error) => {
                let is_the_requests_fault = error.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY;
                (
                    if is_the_requests_fault { StatusCode::BAD_REQUEST } else { StatusCode::OK },
                    ServerJsonRpcMessage::error(error, Some(call.id)),
                )
            }
        };
        let mut body = Vec::with_capacity(512);
        serde_json::to_writer(&mut body, &message).expect("a message has string keys");
        (status, [(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], body)
            .into_response()
    }
}
