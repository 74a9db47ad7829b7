//! The short way for a stateless `tools/call`. rmcp would start a service loop for it, which costs more than the call.
//!
//! It refuses nothing. It takes a request only if that is beyond doubt well formed and wants no stream, and leaves every
//! other to rmcp, so there is one set of protocol checks. From [`Server::call`] on, the two ways are the same.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::Response;
use cameleer_runtime_agent::{EntryKind, Receipts, Status, ToolResult};
use rmcp::ErrorData;
use rmcp::model::{
    ClientCapabilities, ErrorCode, Implementation, JsonObject, RequestId, ServerJsonRpcMessage, ServerResult,
};
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::call::{Answer, Asked, CALL_ID, CONVERSATION_ID, PROMPT};
use super::hold::WAIT;
use super::{Server, exact};
use crate::auth::Identity;
use crate::channel::{Abilities, Profile};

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

#[derive(Default)]
struct Meta<'a> {
    revision: &'a str,
    profile: Option<Profile>,
    has_tasks: bool,
    names_its_client: bool,
    call_id: Option<Box<Value>>,
    conversation_id: Option<Box<Value>>,
    /// What is for the server behind us.
    others: Option<Box<JsonObject>>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Meta<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Meta::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Meta<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        let for_rmcp = || A::Error::custom("rmcp serves this");
        while let Some(key) = fields.next_key::<&str>()? {
            match key {
                "io.modelcontextprotocol/protocolVersion" => self.revision = fields.next_value()?,
                "io.modelcontextprotocol/clientInfo" => {
                    self.names_its_client = fields.next_value::<Implementation>().map(|_| true)?
                }
                Profile::META_KEY => {
                    let (profile, has_tasks) = declared(fields.next_value()?).ok_or_else(for_rmcp)?;
                    (self.profile, self.has_tasks) = (Some(profile), has_tasks);
                }
                "progressToken" | "io.modelcontextprotocol/logLevel" | PROMPT | WAIT => {
                    return Err(for_rmcp());
                }
                CALL_ID => self.call_id = fields.next_value()?,
                CONVERSATION_ID => self.conversation_id = fields.next_value()?,
                key if Abilities::passes_on(key) => {
                    drop(self.others.get_or_insert_default().insert(key.into(), fields.next_value()?))
                }
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

/// With whether the client can follow tasks.
fn declared(capabilities: &RawValue) -> Option<(Profile, bool)> {
    if capabilities.get() == "{}" {
        return Some((Profile::of(JsonObject::new(), true), false));
    }
    let capabilities: ClientCapabilities = serde_json::from_str(capabilities.get()).ok()?;
    Some((Profile::declared(&capabilities, true), capabilities.supports_tasks()))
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
            && meta.names_its_client
            && tool == name
            && self.exposed(EntryKind::Tool, name).map_or(
                self.config.has_discovery && cameleer_runtime_agent::discovery::is_own(name),
                // rmcp compares such a header with its argument.
                |tool| !tool.definition().mirrors_arguments,
            );
        let ids = [meta.call_id.as_deref(), meta.conversation_id.as_deref()];
        let abilities = Abilities {
            profile: meta.profile?,
            patience: self.patience(None, None).ok()?,
            has_tasks: meta.has_tasks,
            meta: meta.others,
            ..Abilities::default()
        };
        is_plain.then(|| (id, Asked::new(name, arguments, ids, identity, abilities)))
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
            answer => match answer.and_then(|answer| self.tool_response(answer, true)) {
                Ok(response) => {
                    let mut result = ServerResult::from(response);
                    exact::restore(&mut result);
                    serde_json::to_writer(&mut body, &ServerJsonRpcMessage::response(result, id))
                }
                Err(error) => {
                    if error.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY {
                        status = StatusCode::BAD_REQUEST;
                    }
                    serde_json::to_writer(&mut body, &ServerJsonRpcMessage::error(error, Some(id)))
                }
            },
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
        ToolResult { status: Status::Completed, structured: None, relayed: None, duplicate: false, repeated_inside: None, handle: None, guarded_text: None, content, dropped_arguments, .. }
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
