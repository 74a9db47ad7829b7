//! The page at `/q/dev`: its files, and the documents that it reads. Whatever it changes, it sends as a command.

mod calls;
mod fields;
mod overview;
mod timeline;

use std::collections::HashMap;
use std::convert::Infallible;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};

use super::{Control, session};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! modules {
    ($($name:literal),*) => { [$((concat!("/q/dev/page/", $name, ".js"), include_str!(concat!("web/", $name, ".js")))),*] };
}

pub(super) fn routes() -> Router<Control> {
    let modules = modules!(
        "api", "ask", "card", "dom", "fields", "limits", "main", "switches", "timeline", "tools", "waiting"
    );
    let scripts = modules.into_iter().fold(Router::new(), |routes, (path, source)| {
        routes.route(path, file("text/javascript; charset=utf-8", source))
    });
    scripts
        .route("/q/dev", file("text/html; charset=utf-8", include_str!("web/page.html")))
        .route("/q/dev/", get(async || Redirect::to("../dev")))
        .route("/q/dev/page/page.css", file("text/css; charset=utf-8", include_str!("web/page.css")))
        .route("/q/dev/session", post(session::sign_in).delete(session::sign_out))
        .route("/q/dev/page/overview", get(overview::overview))
        .route("/q/dev/page/tools", get(overview::tools))
        .route("/q/dev/page/limits", get(overview::limits))
        .route("/q/dev/page/waiting", get(calls::waiting))
        .route("/q/dev/page/calls/{handle}", get(calls::call))
        .route("/q/dev/page/timeline", get(timeline::timeline))
}

fn file(kind: &'static str, body: &'static str) -> MethodRouter<Control> {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get(move || std::future::ready((headers.clone(), body)))
}

/// The parameters of a request that are not empty.
struct Query(HashMap<String, String>);

impl FromRequestParts<Control> for Query {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &Control) -> Result<Self, Infallible> {
        let pairs =
            url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned();
        Ok(Self(pairs.filter(|(_, value)| !value.is_empty()).collect()))
    }
}
