//! The short way for a stateless `tools/call`. rmcp would start a service loop for it, which costs more than the call.
//!
//! It refuses nothing. It takes a request only if that is beyond doubt well formed and wants no stream, and leaves every
//! other to rmcp, so there is one set of protocol checks. From [`Server::call`] on, the two ways are the same.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::Response;
use cameleer_runtime_agent::{Receipts, Status, ToolResult};
use rmcp::ErrorData;
use rmcp::model::{
    ClientCapabilities, ErrorCode, Implementation, JsonObject, RequestId, ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
use serde_json::Value;

use super::call::{Answer, Asked};
use super::channel::Abilities;
use super::{Server, question};
use crate::auth::Identity;

const REVISION: &str = "2026-07-28";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainCall<'a> {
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
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities", deserialize_with = "abilities")]
    abilities: Abilities,
    #[serde(rename = "io.modelcontextprotocol/clientInfo", deserialize_with = "is_a_client")]
    _client: (),
    #[serde(
        default,
        rename = "progressToken",
        alias = "io.modelcontextprotocol/logLevel",
        deserialize_with = "wants_a_stream"
    )]
    _stream: (),
    #[serde(rename = "io.cameleer/toolCallId")]
    call_id: Option<Box<Value>>,
    #[serde(rename = "io.cameleer/conversationId")]
    conversation_id: Option<Box<Value>>,
}

fn abilities<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Abilities, D::Error> {
    ClientCapabilities::deserialize(from).map(|declared| Abilities::of(&declared, true))
}

fn is_a_client<'de, D: serde::Deserializer<'de>>(from: D) -> Result<(), D::Error> {
    Implementation::deserialize(from).map(drop)
}

fn wants_a_stream<'de, D: serde::Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(serde::de::Error::custom("rmcp serves this"))
}

/// The tool that a POST's headers name, if they are exactly those of a plain call.
pub(super) fn named_tool(headers: &HeaderMap) -> Option<&HeaderValue> {
    let mut tool = None;
    let mut seen = 0;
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
    pub(super) fn read_plain(
        &self,
        tool: &HeaderValue,
        body: &[u8],
        identity: &Identity,
    ) -> Option<(RequestId, Asked)> {
        let PlainCall { jsonrpc, id, method, params: Params { name, arguments, meta } } =
            serde_json::from_str(str::from_utf8(body).ok()?).ok()?;
        let is_plain = (jsonrpc, method, meta.revision) == ("2.0", "tools/call", REVISION)
            && tool == name
            && self.exposed(name).map_or(
                self.config.has_discovery && cameleer_runtime_agent::discovery::is_own(name),
                |tool| !mirrors_arguments(tool.definition().input_schema()),
            );
        let ids = [meta.call_id.as_deref(), meta.conversation_id.as_deref()];
        is_plain.then(|| (id, Asked::new(name, arguments, ids, identity, meta.abilities)))
    }

    /// `headers` is an empty map with room in it, which hyper then uses for the next request.
    pub(super) fn respond(
        &self,
        id: RequestId,
        answer: Result<Answer, ErrorData>,
        mut headers: HeaderMap,
    ) -> Response {
        let receipt = answer.as_ref().ok().and_then(Answer::receipt);
        let mut body = Vec::with_capacity(256);
        let mut status = StatusCode::OK;
        let written = match answer {
            Ok(Answer::Result(result)) if is_only_text(&result) => write_text(&id, &result.text, &mut body),
            Ok(answer) => {
                let mut result = ServerResult::from(self.to_wire(answer));
                question::restore(&mut result);
                serde_json::to_writer(&mut body, &ServerJsonRpcMessage::response(result, id))
            }
            Err(error) => {
                if error.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY {
                    status = StatusCode::BAD_REQUEST;
                }
                serde_json::to_writer(&mut body, &ServerJsonRpcMessage::error(error, Some(id)))
            }
        };
        written.expect("a message has string keys");
        headers.insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        let mut response = Response::new(body.into());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        if let Some(receipt) = receipt {
            response.extensions_mut().get_or_insert_default::<Receipts>().add(receipt);
        }
        response
    }
}

fn is_only_text(result: &ToolResult) -> bool {
    matches!(
        result,
        ToolResult { status: Status::Completed, structured: None, duplicate: false, repeated_inside: None, handle: None, guarded_text: None, content, dropped_arguments, .. }
            if content.is_empty() && dropped_arguments.is_empty()
    )
}

/// The bytes that rmcp's types would give.
fn write_text(id: &RequestId, text: &str, to: &mut Vec<u8>) -> serde_json::Result<()> {
    to.extend(br#"{"jsonrpc":"2.0","id":"#);
    serde_json::to_writer(&mut *to, id)?;
    to.extend(br#","result":{"resultType":"complete","content":[{"type":"text","text":"#);
    serde_json::to_writer(&mut *to, text)?;
    to.extend(br#"}],"isError":false,"_meta":{"io.cameleer/status":"completed"}}}"#);
    Ok(())
}
