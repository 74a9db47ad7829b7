//! The dev console's JSON endpoints, under `/q/dev`.

use std::convert::Infallible;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, RawQuery, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use cameleer_control_proto::command::{Decide, Switch};
use cameleer_control_proto::frame::HEARTBEAT;
use cameleer_control_proto::reply::{Reply, SwitchResult, SwitchResults};
use cameleer_control_proto::{Command, Error, ErrorCode, text};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Control;
use super::tokens::Tokens;
use crate::operator::Operator;
use crate::policy::Right;
use crate::receipt::Receipts;

pub(crate) fn routes(control: Control) -> Router {
    super::page::routes()
        .route("/q/dev/tools", get(tools))
        .route("/q/dev/tools/{name}/disable", post(disable))
        .route("/q/dev/tools/{name}/enable", post(enable))
        .route("/q/dev/approvals", get(approvals))
        .route("/q/dev/approvals/{handle}/approve", post(approve))
        .route("/q/dev/approvals/{handle}/deny", post(deny))
        // The command line's own two: the socket's handshake and request, over HTTP.
        .route("/q/dev/hello", get(hello))
        .route("/q/dev/command", post(command))
        .with_state(control)
}

async fn tools(State(control): State<Control>, headers: HeaderMap) -> Result<Response, Failure> {
    let is_open = control.settings.is_local && !headers.contains_key(header::AUTHORIZATION);
    if !is_open {
        viewer(&control, &headers).await?;
    }
    let mut list = super::show::list(&control.integration).await?;
    if is_open {
        // Who switched a tool off, why and for whom is for operators.
        list.tools.iter_mut().for_each(|tool| tool.switches.clear());
    }
    Ok(document(StatusCode::OK, &list))
}

async fn disable(
    door: Door,
    Path(tool): Path<String>,
    Sent(switch): Sent<Switch>,
) -> Result<Response, Failure> {
    door.execute(Command::Disable(Switch { tool, ..switch })).await
}

async fn enable(
    door: Door,
    Path(tool): Path<String>,
    Sent(switch): Sent<Switch>,
) -> Result<Response, Failure> {
    let reply = door.control.execute(Command::Enable(Switch { tool, ..switch }), &door.operator).await?;
    let is_held =
        |it: SwitchResults| it.results.iter().any(|result| matches!(result, SwitchResult::Failed { .. }));
    let status = if serde_json::from_value(reply.clone()).is_ok_and(is_held) {
        StatusCode::CONFLICT
    } else {
        StatusCode::OK
    };
    Ok(document(status, &reply))
}

async fn approvals(door: Door, RawQuery(query): RawQuery) -> Result<Response, Failure> {
    let query = query.unwrap_or_default();
    let after = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "after");
    door.execute(Command::Approvals { after: after.map(|(_, after)| after.into()) }).await
}

async fn approve(
    door: Door,
    Path(handle): Path<String>,
    Sent(decide): Sent<Decide>,
) -> Result<Response, Failure> {
    door.execute(Command::Approve(Decide { handle, ..decide })).await
}

async fn deny(
    door: Door,
    Path(handle): Path<String>,
    Sent(decide): Sent<Decide>,
) -> Result<Response, Failure> {
    door.execute(Command::Deny(Decide { handle, ..decide })).await
}

async fn hello(door: Door) -> Response {
    document(StatusCode::OK, &Reply::Ok(&door.control.hello))
}

/// Answers as the socket does: empty lines while it works, and then the reply.
async fn command(door: Door, request: Request) -> Result<Response, Failure> {
    let request = body(request, &door.control).await?;
    let work = tokio::spawn(async move { door.control.handle(&request, &door.operator, None).await });
    let receipts = Receipts::default();
    let lines = futures_util::stream::unfold(Some((work, receipts.clone())), async |state| {
        let (mut work, receipts) = state?;
        Some(match tokio::time::timeout(HEARTBEAT, &mut work).await {
            Ok(done) => {
                let (reply, receipt) = super::split_reply(done.ok()?);
                receipts.add(receipt);
                (Ok::<_, Infallible>(text::json(&reply) + "\n"), None)
            }
            Err(_) => (Ok("\n".to_owned()), Some((work, receipts))),
        })
    });
    // The last header keeps a proxy from holding the heartbeats back.
    let headers =
        [("content-type", "application/json"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    Ok((headers, axum::Extension(receipts), Body::from_stream(lines)).into_response())
}

/// The operator behind a request, who may at least look.
pub(super) async fn viewer(control: &Control, headers: &HeaderMap) -> Result<Operator, Failure> {
    let operator = verify(control, headers)?;
    control.integration.envelope.rulebook.check_right(&operator, Right::View).await?;
    Ok(operator)
}

/// A request from a verified operator.
pub(super) struct Door {
    pub(super) control: Control,
    pub(super) operator: Operator,
}

impl Door {
    async fn execute(self, command: Command) -> Result<Response, Failure> {
        Ok(document(StatusCode::OK, &self.control.execute(command, &self.operator).await?))
    }
}

impl FromRequestParts<Control> for Door {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, control: &Control) -> Result<Self, Failure> {
        Ok(Self { control: control.clone(), operator: viewer(control, &parts.headers).await? })
    }
}

pub(super) fn verify(control: &Control, headers: &HeaderMap) -> Result<Operator, Error> {
    let holder = control.settings.tokens.holder(headers).or_else(|| super::session::holder(control, headers));
    holder.map(|name| Operator::Token(name.to_owned())).ok_or_else(|| {
        let message = match Tokens::sent(headers) {
            Some(_) => "the dev console does not accept that token; a generated one changes at each start",
            None => "the dev console needs an operator's token",
        };
        let hint = "`cameleer console` prints it; send it as `Authorization: Bearer TOKEN`, or put it in CAMELEER_TOKEN";
        Error::new(ErrorCode::NoPermission, message).hint(hint)
    })
}

/// An optional JSON body, whatever its `Content-Type` says: `curl -d` names another.
pub(super) struct Sent<T>(pub(super) T);

impl<T: DeserializeOwned + Default> FromRequest<Control> for Sent<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, control: &Control) -> Result<Self, Failure> {
        let body = body(request, control).await?;
        let parsed =
            if body.trim_ascii().is_empty() { Ok(T::default()) } else { serde_json::from_slice(&body) };
        let unreadable = |error: serde_json::Error| {
            Error::new(
                ErrorCode::BadRequest,
                format!("the body cannot be read: {}", text::cut(&error.to_string(), 200)),
            )
        };
        Ok(Self(parsed.map_err(unreadable)?))
    }
}

async fn body(request: Request, control: &Control) -> Result<Bytes, Error> {
    let limit = control.settings.max_body_size;
    axum::body::to_bytes(request.into_body(), limit).await.map_err(|_| super::too_large(limit as u64))
}

pub(super) struct Failure(Error);

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use ErrorCode as Code;
        let status = match self.0.code {
            Code::NoPermission => StatusCode::UNAUTHORIZED,
            Code::UnknownTool | Code::UnknownHandle | Code::UnknownRecord => StatusCode::NOT_FOUND,
            Code::BadRequest | Code::AmbiguousHandle => StatusCode::BAD_REQUEST,
            Code::StoreUnavailable | Code::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Code::OutcomeUnknown | Code::Failed => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::CONFLICT,
        };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (challenge, document(status, &Reply::<()>::Error(self.0))).into_response()
    }
}

pub(super) fn document(status: StatusCode, body: &impl Serialize) -> Response {
    let headers = [
        ("content-type", "application/json"),
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
    ];
    (status, headers, text::json(body) + "\n").into_response()
}
