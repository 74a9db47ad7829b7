//! `http:` and `https:` send one request, and say whether it may have had an effect.

mod clients;
mod plain;
mod request;
mod transfer;

use std::ops::RangeInclusive;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::{Fault, Setting, squash};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use url::Url;

pub(crate) use self::clients::HttpClients;
pub(crate) use self::plain::{PlainRequest, tell_caller};
pub(super) use self::request::content_type;
pub(crate) use self::transfer::Answer;
use self::transfer::Transfer;
use super::{Component, Functions};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::component::control_headers;
use crate::language::simple::Template;
use crate::run::Exchange;
use crate::run::exception::Flow;
use crate::run::headers::Source;
use crate::run::pipeline::Built;
use crate::run::pipeline::Processor;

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

const OPTIONS: [&str; 19] = [
    "httpMethod",
    "throwExceptionOnFailure",
    "okStatusCodeRange",
    "refusalStatusCodeRange",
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

struct Http {
    address: Template,
    query: Vec<(String, Template)>,
    method: Option<Method>,
    /// The statuses that are no failure. None, if no status is.
    accepted: Option<Vec<RangeInclusive<u16>>>,
    /// The statuses by which this server says that it did nothing, besides those by which any server does.
    refusals: Vec<RangeInclusive<u16>>,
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
        refusals: options.read("refusalStatusCodeRange", refusals).unwrap_or_default(),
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

fn ranges(setting: &Setting) -> Result<Vec<RangeInclusive<u16>>, Fault> {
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

fn refusals(setting: &Setting) -> Result<Vec<RangeInclusive<u16>>, Fault> {
    let ranges = ranges(setting)?;
    if ranges.iter().any(|range| *range.start() < 300) {
        return Err(setting.expected("statuses from 300, such as 503"));
    }
    Ok(ranges)
}

fn is_in(ranges: &[RangeInclusive<u16>], status: u16) -> bool {
    ranges.iter().any(|range| range.contains(&status))
}

#[async_trait]
impl Processor for Http {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        control_headers::refuse(control_headers::HTTP, exchange)?;
        let request = self.request(exchange)?;
        // Before it is sent, so that a request that fails leaves no key for our own response to carry.
        exchange.headers.mark_sent(self.sends_headers.then(|| request.server()).as_deref());
        let Answer { status, headers, body } = Transfer::run(self, request, exchange).await?;

        if headers.contains_key(CONTENT_TYPE) && exchange.headers.order("Content-Type").is_some() {
            exchange.headers.remove("Content-Type");
        }
        if self.takes_headers {
            exchange.headers.receive_http(&headers, Source::Response);
        }
        exchange.headers.report("CamelHttpResponseCode", status.as_u16());
        exchange.headers.report("CamelHttpResponseText", status.canonical_reason().unwrap_or_default());
        exchange.body = Some(body).filter(|body| !body.is_empty()).into();
        Ok(())
    }
}
