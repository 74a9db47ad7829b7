//! What a browser must be told before a page from another origin may send a request, or read its answer.
//!
//! Cookies are never allowed: a caller's credential is in a header that the page sets itself.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// The answer to `request`, if it is a preflight.
pub(super) fn preflight<B>(request: &Request<B>) -> Option<Response> {
    let asked = request.headers();
    if request.method() != Method::OPTIONS || !asked.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD) {
        return None;
    }
    let allowed = [
        ("access-control-allow-methods", "GET, POST, DELETE"),
        ("access-control-allow-private-network", "true"),
        ("access-control-max-age", "600"),
    ];
    // They are repeated because `*` would not cover `Authorization`, and a tool's schema can name more.
    let names = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let names = names.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
    Some((StatusCode::NO_CONTENT, allowed, names, ()).into_response())
}

/// Lets pages from `origin` read the answer that has these headers.
pub(super) fn allow(origin: HeaderValue, headers: &mut HeaderMap) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}
