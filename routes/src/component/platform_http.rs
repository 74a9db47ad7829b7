//! `platform-http:/PATH` starts a route for each request to the integration's listener.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header, request};
use axum::response::{IntoResponse, Response};
use cameleer_control_proto::text::visible;
use cameleer_runtime_agent::Operator;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Component;
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::component::control_headers;
use crate::run::consumer::Page;
use crate::run::exchange::Door;
use crate::run::headers::Source;
use crate::run::pipeline::Route;
use crate::run::program::Program;
use crate::run::{Exception, Exchange, value};

pub(super) const COMPONENT: Component = Component {
    schemes: &["platform-http"],
    path_options: &["path"],
    consumer: Some(consumer),
    ..Component::NONE
};

/// What a reload replaces. An exchange keeps the one that it entered with.
#[derive(Default)]
pub(crate) struct Live {
    pub(crate) program: Arc<Program>,
    pub(crate) pages: Vec<Page>,
}

fn segments(path: &str) -> Vec<String> {
    path.split('/')
        .filter(|it| !it.is_empty())
        .map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned())
        .collect()
}

fn consumer(address: &mut Address, route: Arc<Route>, compiler: &mut Compiler) {
    let options = &mut address.options;
    options.take("consumes");
    let page = Page {
        segments: segments(&address.path),
        methods: options.list("httpMethodRestrict").iter().map(|method| method.to_uppercase()).collect(),
        takes_longer_paths: options.flag("matchOnUriPrefix").unwrap_or(false),
        produces: options.text("produces"),
        route,
    };
    let shares_method = |other: &Page| {
        other.methods.is_empty()
            || page.methods.is_empty()
            || other.methods.iter().any(|it| page.methods.contains(it))
    };
    if page.segments.first().is_some_and(|first| first == "q") || page.segments == ["mcp"] {
        compiler.fault(address.fault("cannot serve `/mcp` or a path under `/q/`"));
    } else if compiler.pages.iter().any(|other| other.segments == page.segments && shares_method(other)) {
        compiler.fault(address.origin.fault(format!("two routes consume `platform-http:{}`", address.path)));
    }
    compiler.pages.push(page);
}

fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

impl Page {
    fn is_at(&self, path: &[String]) -> bool {
        (path.len() == self.segments.len() || (self.takes_longer_paths && path.len() > self.segments.len()))
            && self.segments.iter().zip(path).all(|(own, asked)| own == asked || placeholder(own).is_some())
    }

    /// Of several that match, the longest and the most literal is meant.
    fn precision(&self) -> (usize, usize) {
        (self.segments.len(), self.segments.iter().filter(|it| placeholder(it).is_none()).count())
    }
}

/// Serves whichever routes are live when a request comes.
pub(crate) fn pages(live: Arc<ArcSwap<Live>>) -> Router {
    // On its own task, so that a client that hangs up does not cut a route off inside a step.
    let detached = async |State(live): State<Arc<ArcSwap<Live>>>, request| {
        tokio::spawn(serve(live.load_full(), request)).await.unwrap_or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    };
    Router::new().fallback(detached).with_state(live)
}

fn find<'a>(pages: &'a [Page], path: &[String], method: &str) -> Result<&'a Page, StatusCode> {
    let mut here = pages.iter().filter(|page| page.is_at(path)).peekable();
    here.peek().ok_or(StatusCode::NOT_FOUND)?;
    let allowed = here.filter(|page| page.methods.is_empty() || page.methods.iter().any(|it| it == method));
    allowed.max_by_key(|page| page.precision()).ok_or(StatusCode::METHOD_NOT_ALLOWED)
}

async fn serve(live: Arc<Live>, request: Request) -> Result<Response, StatusCode> {
    let (parts, body) = request.into_parts();
    let program = &live.program;
    let path = segments(parts.uri.path());
    let page = find(&live.pages, &path, parts.method.as_str())?;
    let registry = program.registry().map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let server = &registry.config().server;
    let body =
        axum::body::to_bytes(body, server.max_body_size).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;

    let operator = server.tokens.holder(&parts.headers).map(|name| Operator::Token(name.to_owned()));
    let Ok(body) = str::from_utf8(&body) else {
        return Ok((StatusCode::UNSUPPORTED_MEDIA_TYPE, "The body must be text in UTF-8.").into_response());
    };
    let mut exchange = exchange(page, &path, &parts, body);
    if operator.is_some() {
        exchange.headers.remove("Authorization");
    }
    exchange.door = Door::Http(operator);
    let ran = super::enter(program, &*page.route, &mut exchange).await.map_err(Exception::from);
    let exception = match ran.and_then(|()| respond(page, &exchange)) {
        Ok(response) => return Ok(response),
        Err(exception) => exception,
    };
    if exception.distance_to("CamelAuthorizationException").is_some() {
        return Ok((
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
            exception.message().to_owned(),
        )
            .into_response());
    }
    let id = &uuid::Uuid::new_v4().to_string()[..8];
    tracing::warn!(
        error_id = id,
        "the route `{}` failed: {}",
        page.route.id,
        visible(&exception.to_string())
    );
    Ok((
        StatusCode::INTERNAL_SERVER_ERROR,
        format!("The route failed. Its operators find the cause under the error id {id}."),
    )
        .into_response())
}

/// Of two parts of a request with one name, the path counts first, then the query, a form, and the headers.
fn exchange(page: &Page, path: &[String], request: &request::Parts, body: &str) -> Exchange {
    let mut exchange = Exchange::new(Some(body).filter(|body| !body.is_empty()));
    let headers = &mut exchange.headers;
    let in_path = page.segments.iter().zip(path).filter_map(|(own, asked)| Some((placeholder(own)?, asked)));
    let in_path = in_path.map(|(name, value)| (name.into(), value.into()));
    let is_form = request
        .headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/x-www-form-urlencoded"));
    let encoded = request.uri.query().into_iter().chain(is_form.then_some(body));
    let pairs = in_path.chain(encoded.flat_map(|pairs| url::form_urlencoded::parse(pairs.as_bytes())));
    headers.receive(pairs.map(|(name, value)| (name.into(), value.into())), Source::Data);
    headers.receive_http(&request.headers, Source::Data);
    headers.report("CamelHttpMethod", request.method.as_str());
    headers.report("CamelHttpPath", request.uri.path());
    headers.report("CamelHttpQuery", request.uri.query());
    headers.report("CamelHttpUri", request.uri.to_string());
    exchange
}

fn respond(page: &Page, exchange: &Exchange) -> Result<Response, Exception> {
    control_headers::refuse(control_headers::PLATFORM_HTTP, exchange)?;
    let code = exchange.headers.get("CamelHttpResponseCode").filter(|code| !code.is_null());
    let ordered = code.map(|code| value::text(code).trim().parse()).transpose();
    let ordered = ordered.map_err(|_| Exception::illegal("`CamelHttpResponseCode` is no HTTP status"))?;
    let usual = if exchange.body == Value::Null { StatusCode::NO_CONTENT } else { StatusCode::OK };
    let mut response = (ordered.unwrap_or(usual), value::text(&exchange.body).into_owned()).into_response();
    let kind = match &page.produces {
        Some(kind) if exchange.headers.order("Content-Type").is_none() => kind.clone(),
        _ => super::http::content_type(exchange)?,
    };
    let set = exchange.headers.outgoing(&[Source::Step]).map(|(name, value)| (name, value::text(value)));
    for (name, value) in
        set.chain([("content-type", kind.into()), ("x-content-type-options", "nosniff".into())])
    {
        // Routes keep all sorts of values in headers, and one that HTTP cannot carry was not meant for it.
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::from_str(&value)) {
            response.headers_mut().insert(name, value);
        }
    }
    Ok(response)
}
