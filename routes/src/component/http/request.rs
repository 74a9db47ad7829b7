//! The request that an exchange asks for, and the one that a redirect leads to.

use reqwest::header::{CONTENT_TYPE, HOST};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use url::Url;

use super::{Http, method};
use crate::language::simple::encode;
use crate::run::headers::{Source, is_secret_name};
use crate::run::{Exception, Exchange, value};

pub(super) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) access: Access,
    /// Its type and its bytes.
    pub(super) body: Option<(String, Vec<u8>)>,
    /// Whether a redirect has led it away from the server that the route's secrets are for.
    pub(super) has_left: bool,
}

/// What a request does at the server.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// Its author chose a method that changes nothing.
    Reads,
    /// It is a GET for lack of a query and a body.
    ProbablyReads,
    Writes,
}

impl Http {
    pub(super) fn request(&self, exchange: &Exchange) -> Result<Request, Exception> {
        let url = self.url(exchange)?;
        let ordered = exchange.headers.order("CamelHttpMethod").map(|name| {
            method(&name).ok_or_else(|| Exception::illegal("`CamelHttpMethod` is no HTTP method"))
        });
        let (method, access) = match self.method.clone().or(ordered.transpose()?) {
            Some(method) if method.is_safe() => (method, Access::Reads),
            Some(method) => (method, Access::Writes),
            // An address with a query becomes a GET by default, even where it refunds an order.
            None if url.query().is_some() => (Method::GET, Access::Writes),
            None if exchange.body.is_null() => (Method::GET, Access::ProbablyReads),
            None => (Method::POST, Access::Writes),
        };
        let has_body = !exchange.body.is_null() && !self.bodiless.contains(&method);
        let body = has_body.then(|| body(exchange)).transpose()?;
        Ok(Request { method, url, access, body, has_left: false })
    }

    fn url(&self, exchange: &Exchange) -> Result<Url, Exception> {
        let address = match exchange.headers.order("CamelHttpUri").filter(|_| !self.is_bridge) {
            Some(address) => address.into_owned(),
            None => self.address.render(exchange)?,
        };
        let url = Url::parse(&address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or_else(|| Exception::illegal("`CamelHttpUri` is no http or https address"))?;
        if let Some(more) = exchange.headers.order("CamelHttpPath").filter(|more| !more.is_empty()) {
            if more
                .split(['/', '\\'])
                .any(|segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy() == "..")
            {
                return Err(Exception::illegal("`CamelHttpPath` has a segment `..`"));
            }
            url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), more.trim_start_matches('/')));
        }
        let ordered_query =
            exchange.headers.order("CamelHttpRawQuery").or(exchange.headers.order("CamelHttpQuery"));
        if let Some(query) = ordered_query {
            url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        } else if !self.query.is_empty() && url.query().is_none() {
            let mut pairs = Vec::new();
            for (name, template) in &self.query {
                // An argument that was left out is not an empty one.
                if !(template.is_lone() && template.evaluate(exchange)?.is_null()) {
                    pairs.push(format!("{}={}", encode(name), encode(&template.render(exchange)?)));
                }
            }
            url.set_query(Some(pairs.join("&")).filter(|query| !query.is_empty()).as_deref());
        }
        Ok(url)
    }
}

impl Request {
    /// The path and the query may hold secrets, so errors name only this.
    pub(super) fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) fn prepare(&self, client: &Client, endpoint: &Http, exchange: &Exchange) -> RequestBuilder {
        let server = self.server();
        let mut request = client.request(self.method.clone(), self.url.clone());
        let is_withheld = |name: &str| {
            let is_for_first_server = is_secret_name(name) || HOST == name;
            !endpoint.sends_headers
                || exchange.headers.is_secret_from(name, &server)
                || (self.has_left && is_for_first_server)
        };
        for (name, value) in exchange.headers.outgoing(&[Source::Step, Source::Sent]) {
            if !is_withheld(name) {
                request = request.header(name, value::text(value).as_bytes());
            }
        }
        if let Some((user, password)) = endpoint.basic.as_ref().filter(|_| !self.has_left) {
            request = request.basic_auth(user, password.as_ref());
        }
        if let Some(token) = endpoint.bearer.as_ref().filter(|_| !self.has_left) {
            request = request.bearer_auth(token);
        }
        if let Some((kind, bytes)) = &self.body {
            request = request.header(CONTENT_TYPE, kind).body(bytes.clone());
        }
        request
    }

    /// The request that follows a redirect to `location`, if one may.
    pub(super) fn redirected(&self, status: StatusCode, location: &str) -> Option<Self> {
        let mut url = self.url.join(location).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
        url.set_fragment(None);
        let has_left = self.has_left || url.origin() != self.url.origin();
        let (method, access, body) = match status.as_u16() {
            // These two ask for the same request at another place.
            307 | 308 => (self.method.clone(), self.access, self.body.clone()),
            301..=303 if self.method.is_safe() => (self.method.clone(), Access::Reads, None),
            303 => (Method::GET, Access::Reads, None),
            // Many servers say 302 where they mean 303.
            302 if self.method == Method::POST => (Method::GET, Access::Reads, None),
            // To send the write again might repeat it, and to get the page instead would pass for its success.
            _ => return None,
        };
        Some(Self { method, url, access, body, has_left })
    }
}

fn body(exchange: &Exchange) -> Result<(String, Vec<u8>), Exception> {
    let kind = content_type(exchange)?;
    let text = match exchange.body.as_object() {
        Some(fields) if kind.starts_with("application/x-www-form-urlencoded") => {
            let pairs = fields
                .iter()
                .map(|(name, field)| format!("{}={}", encode(name), encode(&value::text(field))));
            pairs.collect::<Vec<_>>().join("&")
        }
        _ => value::text(&exchange.body).into_owned(),
    };
    Ok((kind, text.into()))
}

/// What a step says the body is, or else what it looks like.
pub(in crate::component) fn content_type(exchange: &Exchange) -> Result<String, Exception> {
    let Some(kind) = exchange.headers.order("Content-Type") else {
        let is_json = value::is_tree(&exchange.body);
        return Ok(if is_json { "application/json" } else { "text/plain; charset=utf-8" }.into());
    };
    let lower = kind.to_lowercase();
    let charset = lower.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let is_other = charset.is_some_and(|name| !["utf-8", "utf8"].contains(&name.trim_matches('"')));
    if is_other && !value::text(&exchange.body).is_ascii() {
        return Err(Exception::illegal(
            "`Content-Type` names another charset than UTF-8, in which bodies are sent",
        ));
    }
    Ok(kind.into_owned())
}
