//! `http:` and `https:` send one request, and say whether it may have had an effect.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::{Evidence, Setting, squash};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use url::Url;

use super::{Component, Functions};
use crate::address::Address;
use crate::compiler::Compiler;
use crate::exception::{Flow, causes};
use crate::headers::Source;
use crate::pipeline::{Processor, checkpoint};
use crate::simple::{Template, encode};
use crate::step::Built;
use crate::{Exception, Exchange, value};

pub(super) const COMPONENT: Component = Component {
    schemes: &["http", "https"],
    path_options: &["httpUri"],
    functions: |option| {
        if OPTIONS.iter().any(|own| squash(own) == squash(option)) {
            Functions::Never
        } else {
            Functions::InToD
        }
    },
    producer: Some(producer),
    ..Component::NONE
};

const OPTIONS: [&str; 18] = [
    "httpMethod",
    "throwExceptionOnFailure",
    "okStatusCodeRange",
    "bridgeEndpoint",
    "followRedirects",
    "getWithBody",
    "deleteWithBody",
    "skipRequestHeaders",
    "skipResponseHeaders",
    "connectTimeout",
    "responseTimeout",
    "soTimeout",
    "authUsername",
    "authPassword",
    "authBearerToken",
    "authMethod",
    "authenticationPreemptive",
    "automaticRetriesDisabled",
];
/// How Camel's other options start. Taken for query parameters, they would send their secrets to the server.
const UNSUPPORTED: &str = "proxyauth proxyhost proxyport nonproxyhosts oauth2 sslcontext x509 hostnameverif httpclient httpcontext \
    httpbinding httpconfiguration httpactivity httpproxy cookiehandler cookiestore clearexpiredcookies headerfilterstrategy copyheaders \
    preservehostheader ignoreresponsebody authhost authdomain authmethodpriority clientbuilder clientconnectionmanager \
    customhostheader contenttypecharset transferexception multipartupload usesystemproperties redirecthandlingdisabled";
/// Options that tune only Camel's own client.
const TUNING: [&str; 9] = [
    "maxTotalConnections",
    "connectionsPerRoute",
    "connectionTimeToLive",
    "connectionRequestTimeout",
    "connectionClose",
    "disableStreamCache",
    "logHttpActivity",
    "lazyStartProducer",
    "skipControlHeaders",
];
/// The longest `Retry-After` of a 429 that is waited for.
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// The pools of connections, one for each way to connect.
#[derive(Default)]
pub(crate) struct HttpClients(Mutex<HashMap<(Duration, bool), Client>>);

impl HttpClients {
    fn get(&self, connect_timeout: Duration, follows_redirects: bool) -> reqwest::Result<Client> {
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&(connect_timeout, follows_redirects)) {
            return Ok(client.clone());
        }
        let client = Client::builder()
            .connect_timeout(connect_timeout)
            .redirect(if follows_redirects { redirect::Policy::default() } else { redirect::Policy::none() })
            .retry(reqwest::retry::never())
            // Servers close idle connections after as little as five seconds, and a request that meets that has an unknown outcome.
            .pool_idle_timeout(Duration::from_secs(4))
            .user_agent(concat!("cameleer/", env!("CARGO_PKG_VERSION")))
            .build()?;
        clients.insert((connect_timeout, follows_redirects), client.clone());
        Ok(client)
    }
}

struct Http {
    address: Template,
    query: Vec<(String, Template)>,
    method: Option<Method>,
    /// The statuses that are no failure. None, if no status is.
    accepted: Option<Vec<RangeInclusive<u16>>>,
    is_bridge: bool,
    follows_redirects: bool,
    retries: bool,
    bodiless: Vec<Method>,
    sends_headers: bool,
    takes_headers: bool,
    connect_timeout: Duration,
    timeout: Duration,
    basic: Option<(String, Option<String>)>,
    bearer: Option<String>,
}

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    let url = if address.path.contains("://") && address.path.starts_with("http") {
        address.path.clone()
    } else {
        format!("{}://{}", address.scheme, address.path)
    };
    let template = Template::parse(&url).and_then(Template::in_url).and_then(|template| {
        match Url::parse(&template.sample()) {
            Ok(_) => Ok(template),
            Err(error) => Err(format!("this is not an address: {error}")),
        }
    });
    let defaults = compiler.component_defaults(&address.scheme);
    let options = &mut address.options;
    let accepted = options.read("okStatusCodeRange", ranges).unwrap_or(vec![200..=299]);
    let bodiless = [("getWithBody", Method::GET), ("deleteWithBody", Method::DELETE)]
        .into_iter()
        .filter(|(name, _)| options.flag(name) != Some(true));
    let bodiless = bodiless.map(|(_, method)| method).chain([Method::HEAD]).collect();
    options.choice("authMethod", &[("Basic", ()), ("Bearer", ())]);
    options.flag("authenticationPreemptive");
    let _ = TUNING.map(|name| options.take(name));
    let http = Http {
        method: options
            .read("httpMethod", |it| method(&it.value).ok_or_else(|| it.expected("an HTTP method"))),
        accepted: options.flag("throwExceptionOnFailure").unwrap_or(true).then_some(accepted),
        is_bridge: options.flag("bridgeEndpoint").unwrap_or(false),
        follows_redirects: options.flag("followRedirects").unwrap_or(false),
        retries: options.flag("automaticRetriesDisabled") != Some(true),
        sends_headers: options.flag("skipRequestHeaders") != Some(true),
        takes_headers: options.flag("skipResponseHeaders") != Some(true),
        connect_timeout: options.period("connectTimeout").unwrap_or(Duration::from_secs(10)),
        timeout: options
            .period("responseTimeout")
            .or(options.period("soTimeout"))
            .unwrap_or(Duration::from_mins(1)),
        basic: options.text("authUsername").zip(Some(options.text("authPassword"))),
        bearer: options.text("authBearerToken"),
        query: options
            .take_rest()
            .into_iter()
            .filter_map(|setting| parameter(setting, &defaults, compiler))
            .collect(),
        address: compiler.check(template, &address.origin)?,
        bodiless,
    };
    Some(Box::new(http))
}

/// An option that is none of ours is a query parameter.
fn parameter(setting: Setting, defaults: &[Setting], compiler: &mut Compiler) -> Option<(String, Template)> {
    let name = squash(&setting.key);
    let misspelt = OPTIONS
        .into_iter()
        .find(|own| own.len() > 9 && strsim::damerau_levenshtein(&squash(own), &name) <= 2);
    if misspelt.is_some()
        || defaults.contains(&setting)
        || setting.key == "userAgent"
        || UNSUPPORTED.split_whitespace().any(|start| name.starts_with(start))
    {
        let fault = setting.origin.fault(format!("the `http:` option `{}` is not supported", setting.key));
        compiler.fault(
            fault
                .hint("`CamelHttpQuery` can send a query parameter of that name")
                .suggest(&setting.key, misspelt),
        );
    }
    let value = if compiler.literals.contains(&setting.value) {
        Ok(Template::literal(&setting.value))
    } else {
        Template::parse(&setting.value)
    };
    Some((setting.key, compiler.check(value, &setting.origin)?))
}

fn method(name: &str) -> Option<Method> {
    let name = name.trim().to_uppercase();
    ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]
        .contains(&name.as_str())
        .then(|| name.parse().ok())
        .flatten()
}

fn ranges(setting: &Setting) -> Result<Vec<RangeInclusive<u16>>, cameleer_runtime_agent::Fault> {
    let range = |item: &String| {
        let (from, to) = item.split_once('-').unwrap_or((item, item));
        Some(from.trim().parse().ok()?..=to.trim().parse().ok()?)
    };
    setting
        .items()
        .iter()
        .map(range)
        .collect::<Option<_>>()
        .ok_or_else(|| setting.expected("ranges such as 200-299,404"))
}

#[async_trait]
impl Processor for Http {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let url = self.url(exchange)?;
        // The path and the query may hold secrets, so errors name only this.
        let server = url.origin().ascii_serialization();
        let ordered = exchange.headers.order("CamelHttpMethod").map(|name| {
            method(&name).ok_or_else(|| Exception::illegal("`CamelHttpMethod` is no HTTP method"))
        });
        let chosen = self.method.clone().or(ordered.transpose()?);
        // An address with a query becomes a GET by default, even where it refunds an order.
        let writes = chosen
            .as_ref()
            .map_or(url.query().is_some() || !exchange.body.is_null(), |method| !method.is_safe());
        let method = chosen.unwrap_or(if url.query().is_some() || exchange.body.is_null() {
            Method::GET
        } else {
            Method::POST
        });

        let send = async |exchange: &Exchange| {
            self.request(method.clone(), url.clone(), exchange)?
                .send()
                .await
                .map_err(|error| failure(error, &server, exchange))
        };
        let mut response = send(exchange).await?;
        if let Some(wait) = retry_after(&response).filter(|_| self.retries) {
            tokio::time::sleep(wait).await;
            checkpoint(exchange).await?;
            response = send(exchange).await?;
        }
        let status = response.status();
        if matches!(status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT) {
            exchange.saw(Evidence::NoAnswer);
        } else if writes && (status.is_success() || status.is_redirection()) {
            exchange.saw(Evidence::Done);
        }
        exchange.headers.mark_sent();
        let headers = response.headers().clone();
        let body = read(response, &server, exchange).await?;

        let reason = status.canonical_reason().unwrap_or_default();
        if self
            .accepted
            .as_ref()
            .is_some_and(|ranges| !ranges.iter().any(|range| range.contains(&status.as_u16())))
        {
            let message =
                format!("HTTP operation failed invoking {server} with statusCode: {}", status.as_u16());
            let exception =
                Exception::new("org.apache.camel.http.base.HttpOperationFailedException", message);
            return Err(exception
                .with("statusCode", status.as_u16())
                .with("statusText", reason)
                .with("responseBody", body)
                .into());
        }
        if headers.contains_key(CONTENT_TYPE) && exchange.headers.order("Content-Type").is_some() {
            exchange.headers.remove("Content-Type");
        }
        if self.takes_headers {
            exchange.headers.receive_http(&headers, Source::Response);
        }
        exchange.headers.report("CamelHttpResponseCode", status.as_u16());
        exchange.headers.report("CamelHttpResponseText", reason);
        exchange.body = Some(body).filter(|body| !body.is_empty()).into();
        Ok(())
    }
}

impl Http {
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
        if let Some(query) = exchange.headers.order("CamelHttpQuery") {
            url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        } else if !self.query.is_empty() && url.query().is_none() {
            let pair = |(name, value): &(String, Template)| {
                Ok(format!("{}={}", encode(name), encode(&value.render(exchange)?)))
            };
            url.set_query(Some(
                &self.query.iter().map(pair).collect::<Result<Vec<_>, Exception>>()?.join("&"),
            ));
        }
        Ok(url)
    }

    fn request(&self, method: Method, url: Url, exchange: &Exchange) -> Result<RequestBuilder, Exception> {
        let client = exchange.program().http.get(self.connect_timeout, self.follows_redirects);
        let client = client.map_err(|error| Exception::new("java.io.IOException", causes(&error)))?;
        let has_body = !exchange.body.is_null() && !self.bodiless.contains(&method);
        let mut request = client.request(method, url).timeout(self.timeout);
        for (name, value) in
            exchange.headers.outgoing(&[Source::Step, Source::Sent]).filter(|_| self.sends_headers)
        {
            request = request.header(name, value::text(value).as_bytes());
        }
        if let Some((user, password)) = &self.basic {
            request = request.basic_auth(user, password.as_ref());
        }
        if let Some(token) = &self.bearer {
            request = request.bearer_auth(token);
        }
        if has_body {
            let kind = content_type(exchange);
            let body = match exchange
                .body
                .as_object()
                .filter(|_| kind.starts_with("application/x-www-form-urlencoded"))
            {
                Some(fields) => fields
                    .iter()
                    .map(|(name, field)| format!("{}={}", encode(name), encode(&value::text(field))))
                    .collect::<Vec<_>>()
                    .join("&"),
                None => value::text(&exchange.body).into_owned(),
            };
            request = request.header(CONTENT_TYPE, kind).body(body);
        }
        Ok(request)
    }
}

/// What a step says the body is, or else what it looks like.
pub(super) fn content_type(exchange: &Exchange) -> String {
    let found = || {
        if value::tree(&exchange.body).is_some() { "application/json" } else { "text/plain; charset=utf-8" }
            .into()
    };
    exchange.headers.order("Content-Type").unwrap_or_else(found).into_owned()
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Some(Duration::from_secs(seconds))
        .filter(|wait| response.status() == StatusCode::TOO_MANY_REQUESTS && *wait <= LONGEST_RETRY)
}

async fn read(mut response: Response, server: &str, exchange: &Exchange) -> Result<String, Exception> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| failure(error, server, exchange))? {
        exchange.program().check_size("the response", bytes.len() + chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    let mut whole = axum::http::Response::new(bytes);
    *whole.headers_mut() = std::mem::take(response.headers_mut());
    Response::from(whole).text().await.map_err(|error| failure(error, server, exchange))
}

fn failure(error: reqwest::Error, server: &str, exchange: &Exchange) -> Exception {
    // After a redirect, the first request has been answered and may have had its effect.
    let is_first = error.url().is_none_or(|url| url.origin().ascii_serialization() == server);
    let (class, what) = match &error {
        error if error.is_builder() => ("java.lang.IllegalArgumentException", "cannot be sent this request"),
        error if error.is_connect() && is_first => ("java.net.ConnectException", "cannot be reached"),
        error => {
            exchange.saw(Evidence::NoAnswer);
            (
                if error.is_timeout() {
                    "java.net.SocketTimeoutException"
                } else {
                    "java.net.SocketException"
                },
                "gave no answer",
            )
        }
    };
    Exception::new(class, format!("{server} {what}: {}", causes(&error.without_url())))
}
