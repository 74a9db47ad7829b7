//! How the page stays signed in without keeping the token.
//!
//! A session has two halves. Scripts cannot read its cookie, but every port of the host is sent that. Only the page's own
//! origin has its proof, which also keeps other sites from using the cookie. Both are digests, so every replica accepts them,
//! and they end with the token.

use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cameleer_control_proto::{Error, ErrorCode};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Control;
use super::console::{Failure, Sent, document};

const LASTS: Duration = Duration::from_hours(12);
const PROOF: &str = "x-cameleer-proof";

#[derive(Default, Deserialize)]
pub(super) struct SignIn {
    token: String,
}

pub(super) async fn sign_in(
    State(control): State<Control>,
    headers: HeaderMap,
    Sent(SignIn { token }): Sent<SignIn>,
) -> Result<Response, Failure> {
    let refused = || Error::new(ErrorCode::NoPermission, "that token is not accepted");
    let (_, token_hash) = control.settings.tokens.find(token.trim()).ok_or_else(refused)?;
    let until = (control.integration.store.now() + LASTS).timestamp();
    let [secret, proof] = halves(&control, token_hash, until);
    let cookie = set_cookie(&control, &headers, &secret, LASTS);
    Ok((cookie, document(StatusCode::OK, &json!({"proof": format!("{until}.{proof}")}))).into_response())
}

pub(super) async fn sign_out(State(control): State<Control>, headers: HeaderMap) -> Response {
    (set_cookie(&control, &headers, "", Duration::ZERO), document(StatusCode::OK, &json!({}))).into_response()
}

/// The name of the token that the request's session was begun with.
pub(super) fn holder<'a>(control: &'a Control, headers: &HeaderMap) -> Option<&'a str> {
    let (until, proof) = headers.get(PROOF)?.to_str().ok()?.split_once('.')?;
    let until = until.parse().ok().filter(|until| *until > control.integration.store.now().timestamp())?;
    let opening = format!("{}=", cookie_name(control));
    let lines =
        headers.get_all(header::COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let secret =
        lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(&opening))?;
    // Hashes are compared, so the time that takes says nothing.
    let sent = Sha256::digest([secret, proof].join("."));
    let mut tokens = control.settings.tokens.all();
    tokens
        .find(|(_, hash)| Sha256::digest(halves(control, hash, until).join(".")) == sent)
        .map(|(name, _)| name)
}

fn halves(control: &Control, token_hash: &[u8], until: i64) -> [String; 2] {
    let token = const_hex::encode(token_hash);
    ["cookie", "proof"]
        .map(|half| control.integration.store.digests().key(&["session", half, &token, &until.to_string()]))
}

/// Integrations on other ports share the browser's cookies.
fn cookie_name(control: &Control) -> String {
    format!("cameleer-{}", &control.integration.store.digests().key(&["cookie name"])[..8])
}

/// Without a `Path` it holds for the folder of this request, under whatever prefix a proxy has put that.
fn set_cookie(
    control: &Control,
    request: &HeaderMap,
    value: &str,
    lasts: Duration,
) -> [(header::HeaderName, String); 1] {
    let is_https = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_https { "; Secure" } else { "" };
    let name = cookie_name(control);
    [(
        header::SET_COOKIE,
        format!("{name}={value}; Max-Age={}; HttpOnly; SameSite=Strict{secure}", lasts.as_secs()),
    )]
}
