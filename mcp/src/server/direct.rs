//! The short way for a stateless `tools/call`. rmcp would start a service loop for it, which costs more than the call.
//!
//! It refuses nothing. It takes a request only if that is beyond doubt well formed and wants no stream, and leaves every
//! other to rmcp, so there is one set of protocol checks. From [`Server::call`] on, the two ways are the same.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ErrorCode, Implementation, JsonObject, RequestId,
    RequestMetaObject, ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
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
    #[serde(default)]
    arguments: JsonObject,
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
    _client: Implementation,
    #[serde(
        default,
        rename = "progressToken",
        alias = "io.modelcontextprotocol/logLevel",
        deserialize_with = "wants_a_stream"
    )]
    _stream: (),
    #[serde(rename = "io.cameleer/toolCallId")]
    call_id: Option<Value>,
    #[serde(rename = "io.cameleer/conversationId")]
    conversation_id: Option<Value>,
}

fn wants_a_stream<'de, D: serde::Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(serde::de::Error::custom("rmcp serves this"))
}

/// The tool that a POST's headers name, if they are exactly those of a plain call.
pub(super) fn named_tool(headers: &HeaderMap) -> Option<&HeaderValue> {
    let (mut tool, mut seen) = (None, 0);
    for (name, value) in headers {
        let accepts =
            |kind: &[u8]| value.as_bytes().split(|byte| *byte == b',').any(|it| it.trim_ascii() == kind);
        let (bit, is_plain) = match name.as_str() {
            "accept" => (1, accepts(b"application/json") && accepts(b"text/event-stream")),
            "content-type" => (2, value == "application/json"),
            "mcp-protocol-version" => (4, value == REVISION),
            "mcp-method" => (8, value == "tools/call"),
            "mcp-name" => (16, tool.replace(value).is_none()),
            other => (0, !other.starts_with("mcp-") && other != "last-event-id"),
        };
        if !is_plain || seen & bit != 0 {
            return None;
        }
        seen |= bit;
    }
    tool.filter(|_| seen == 31)
}

/// Whether the schema wants an argument repeated in a header, which rmcp then compares.
fn mirrors_arguments(schema: &Value) -> bool {
    schema.as_object().is_some_and(|keywords| {
        keywords.contains_key("x-mcp-header") || keywords.values().any(mirrors_arguments)
    })
}

impl Server {
    pub(super) fn read_plain<'a>(&self, tool: &HeaderValue, body: &'a [u8]) -> Option<PlainCall<'a>> {
        let call: PlainCall<'_> = serde_json::from_str(str::from_utf8(body).ok()?).ok()?;
        let Params { name, meta, .. } = &call.params;
        let is_plain = (call.jsonrpc, call.method, meta.revision) == ("2.0", "tools/call", REVISION)
            && tool == name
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
        request.arguments = Some(arguments);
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
        (status, [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
    }
}
