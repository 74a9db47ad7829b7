//! `/q/calls`, for callers that run their tools themselves. It is not MCP, but it has MCP's callers and their credentials.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cameleer_control_proto::hook::Reported;
use cameleer_control_proto::reply::{CallReply, Reply};
use cameleer_control_proto::{Error, ErrorCode, text};
use cameleer_runtime_agent::{
    Agent, Begin, Lapse, Mount, OverLimit, Receipts, Report, ToolCall, ToolResult, TraceContext, Visit,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{McpServer, Server};
use crate::auth::Identity;

const PATH: &str = "/q/calls";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Asked {
    tool: String,
    #[serde(default)]
    arguments: Value,
    call_id: Option<String>,
    conversation_id: Option<String>,
    definition: Option<Value>,
    wait_ms: Option<u64>,
    #[serde(default)]
    only_ask: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Told {
    outcome: Reported,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<Value>,
}

/// A status, and what was wrong.
type Refusal = (StatusCode, String);

impl McpServer {
    /// Serves `/q/calls` on `agent`'s listener.
    pub fn mount_calls_on(&self, agent: &mut Agent) {
        for path in [PATH.to_owned(), format!("{PATH}/*")] {
            let server = Arc::clone(&self.0);
            agent.mount(Mount::at(&path, move |request, visit| serve(Arc::clone(&server), request, visit)));
        }
    }
}

async fn serve(server: Arc<Server>, request: Request, visit: Visit) -> Response {
    let (head, body) = request.into_parts();
    let identity = match visit.idle_during(server.config.auth.verify(&head.headers)).await {
        Ok(identity) => identity,
        Err(refusal) => return *refusal,
    };
    if head.method != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
    }
    let read = async {
        let body = visit.read_body(body, &identity.principal).await?;
        let most = server.registry.config().max_json_values();
        if body.size.values > most {
            return Err(OverLimit::JsonValues(most));
        }
        Ok((body, visit.seat(&identity.principal).await?))
    };
    let (body, _seat) = match read.await {
        Ok(read) => read,
        Err(limit) => return limit.into_response(),
    };

    let answered = match head.uri.path()[PATH.len()..].split('/').collect::<Vec<_>>()[..] {
        [""] => server.begin(&head.headers, &body.bytes, &identity).await,
        ["", lease, "renew"] => server.renew(lease, &identity).await,
        ["", lease, "finish"] => server.finish(lease, &body.bytes, &identity).await,
        _ => Err((
            StatusCode::NOT_FOUND,
            format!("there are {PATH}, {PATH}/LEASE/renew and {PATH}/LEASE/finish"),
        )),
    };
    answered.unwrap_or_else(|(status, why)| {
        let code = match status {
            StatusCode::GONE => ErrorCode::Expired,
            StatusCode::SERVICE_UNAVAILABLE => ErrorCode::StoreUnavailable,
            _ => ErrorCode::BadRequest,
        };
        (status, Json(Reply::<()>::Error(Error::new(code, why)))).into_response()
    })
}

impl Server {
    async fn begin(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        identity: &Identity,
    ) -> Result<Response, Refusal> {
        let asked: Asked = parse(body)?;
        let mut call = ToolCall::new(asked.tool, asked.arguments).confirming();
        identity.vouch_for(&mut call.caller);
        call.caller.call_id = asked.call_id;
        call.caller.conversation = asked.conversation_id;
        call.caller.trace = TraceContext::read(|name| headers.get(name)?.to_str().ok()).map(Box::new);
        let mut begin = Begin::new(asked.definition);
        begin.patience = Duration::from_millis(asked.wait_ms.unwrap_or(0));
        begin.places = Some(self.streams.clone());
        begin.only_asks = asked.only_ask;

        let mut result = self.registry.begin(call, begin).await;
        let Some(leased) = result.leased.take() else { return Ok(reply(result)) };
        let admitted = json!({
            "status": "admitted",
            "lease": leased.lease,
            "leaseMs": leased.lasts.as_millis() as u64,
            "arguments": leased.arguments,
        });
        Ok(Json(admitted).into_response())
    }

    async fn renew(&self, lease: &str, identity: &Identity) -> Result<Response, Refusal> {
        let cancel = self.registry.renew(lease, &identity.principal).await.map_err(refusal)?;
        Ok(Json(json!({"cancel": cancel})).into_response())
    }

    async fn finish(&self, lease: &str, body: &[u8], identity: &Identity) -> Result<Response, Refusal> {
        let Told { outcome, result } = parse(body)?;
        let (registry, lease, principal) =
            (self.registry.clone(), lease.to_owned(), identity.principal.clone());
        // A task of its own, so that a caller who dies now has still reported.
        let finishing =
            tokio::spawn(
                async move { registry.finish(&lease, &principal, Report { outcome, result }).await },
            );
        let finished =
            finishing.await.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "it was cut short".into()))?;
        finished.map(reply).map_err(refusal)
    }
}

/// As `tool call --json` prints it, and with what an SDK must know besides.
fn reply(mut result: ToolResult) -> Response {
    let receipts = Receipts::default();
    receipts.add(std::mem::take(&mut result.receipt));
    let flags = [("running", result.is_running), ("resultLost", result.is_lost)];
    let mut body = json!(CallReply::from(result));
    flags.into_iter().filter(|(_, is_set)| *is_set).for_each(|(name, _)| body[name] = true.into());
    let mut response = Json(body).into_response();
    response.extensions_mut().insert(receipts);
    response
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(|error| {
        (
            StatusCode::BAD_REQUEST,
            format!("the request's body is wrong: {}", text::cut(&error.to_string(), 300)),
        )
    })
}

fn refusal(lapse: Lapse) -> Refusal {
    let status = match lapse {
        Lapse::NoSuchLease => StatusCode::NOT_FOUND,
        Lapse::Ended => StatusCode::GONE,
        Lapse::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, lapse.to_string())
}

fn even_if_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}
