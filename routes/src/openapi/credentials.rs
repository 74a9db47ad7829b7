//! What an API is sent from its configuration. None of it is an argument, and none reaches a caller.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cameleer_runtime_agent::{Fault, ToolError};
use regex::Regex;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::config::ApiConfig;
use super::description::Description;
use super::operation::{Operation, Place};
use crate::component::PlainRequest;
use crate::language::simple::encode;
use crate::run::Exchange;
use crate::run::program::Program;

/// A shorter text may stand in an answer by chance.
const SHORTEST_SECRET: usize = 6;
const HIDDEN: &str = "[REDACTED:secret]";

/// Where an API key goes, and under which name.
pub(super) type KeyPlace = (Place, String);

pub(super) struct Credentials {
    /// They go with every request.
    headers: Vec<(String, String)>,
    authorization: Option<String>,
    api_key: Option<String>,
    /// Every place where the description takes a key, by the name of its scheme.
    key_places: Vec<(String, KeyPlace)>,
    client: Option<Client>,
    secrets: Vec<String>,
}

/// OAuth's client credentials.
struct Client {
    request: PlainRequest,
    /// With when to get another.
    token: Mutex<Option<(String, Instant)>>,
}

impl Credentials {
    pub(super) fn of(config: &ApiConfig, description: &Description) -> Result<Self, Fault> {
        let schemes = description.0["components"]["securitySchemes"].as_object().into_iter().flatten();
        let schemes: Vec<_> =
            schemes.filter_map(|(name, scheme)| Some((name, description.resolve(scheme).ok()?))).collect();
        let keys = schemes.iter().filter(|(_, scheme)| scheme["type"] == "apiKey");
        let place = |it: &Value| Some((Place::named(&it["in"])?, it["name"].as_str()?.to_owned()));
        let key_places: Vec<_> = keys.filter_map(|(name, it)| Some(((*name).clone(), place(it)?))).collect();
        let api_key = config.api_key.as_ref().map(|key| match key_places.first() {
            Some(_) => Ok(key.value.trim().to_owned()),
            None => Err(key
                .fault("the description does not say where a key goes")
                .hint("set `header.NAME` instead")),
        });

        let described =
            schemes.iter().find_map(|(_, it)| it["flows"]["clientCredentials"]["tokenUrl"].as_str());
        let described = described
            .and_then(|address| Url::options().base_url(config.base_url.as_ref()).parse(address).ok());
        let no_address = || {
            let fault = config.origin().fault("it names no address for client credentials");
            fault.hint(format!("set camel.ai.openapi.{}.tokenUrl", config.name))
        };
        let client = config.client.as_ref().map(|(id, secret)| {
            let url = config.token_url.clone().or(described).ok_or_else(no_address)?;
            Ok::<_, Fault>(Client::new(url, id, secret, &config.scopes))
        });

        let bearer = config.bearer_token.as_ref().map(|token| format!("Bearer {token}"));
        let authorization = bearer.or(config.basic.as_ref().map(|(user, password)| basic(user, password)));
        let secrets = [
            config.api_key.as_ref().map(|key| key.value.trim()),
            authorization.as_ref().and_then(|value| value.split(' ').next_back()),
            config.basic.as_ref().map(|(_, password)| password.as_str()),
        ];
        let in_headers = config.headers.iter().filter(|(name, _)| crate::run::headers::is_secret_name(name));
        let secrets = secrets
            .into_iter()
            .flatten()
            .chain(in_headers.filter_map(|(_, value)| value.split(' ').next_back()));
        Ok(Self {
            secrets: secrets.filter(|secret| secret.len() >= SHORTEST_SECRET).map(String::from).collect(),
            headers: config.headers.clone(),
            authorization,
            api_key: api_key.transpose()?,
            key_places,
            client: client.transpose()?,
        })
    }

    /// Whether nothing is configured that could be one.
    pub(super) fn are_missing(&self) -> bool {
        self.headers.is_empty()
            && self.authorization.is_none()
            && self.api_key.is_none()
            && self.client.is_none()
    }

    /// Whether this parameter is for the configuration to give.
    pub(super) fn fills(&self, place: Place, name: &str) -> bool {
        let headers = self.headers.iter().map(|(name, _)| (Place::Header, name));
        let mut all = headers.chain(self.key_places.iter().map(|(_, (place, name))| (*place, name)));
        all.any(|(own_place, own)| own_place == place && own.eq_ignore_ascii_case(name))
    }

    /// Where an operation with these `security` requirements takes the key, if there is one. Many descriptions name none.
    pub(super) fn key_place(&self, security: &Value) -> Option<KeyPlace> {
        let is_asked_for = |scheme: &str| {
            security
                .as_array()
                .is_none_or(|choices| choices.iter().any(|choice| choice.get(scheme).is_some()))
        };
        let (_, place) = self.key_places.iter().find(|(scheme, _)| is_asked_for(scheme))?;
        self.api_key.is_some().then(|| place.clone())
    }

    /// Where the client's secret goes.
    pub(super) fn token_url(&self) -> Option<&str> {
        self.client.as_ref().map(|client| client.request.url.as_str())
    }

    /// Adds them to `request`. It returns the token that it has fetched for that, if any.
    pub(super) async fn add_to(
        &self,
        request: &mut PlainRequest,
        operation: &Operation,
        program: &Arc<Program>,
    ) -> Result<Option<String>, ToolError> {
        request.headers.extend(self.headers.iter().cloned());
        if !operation.is_secured {
            return Ok(None);
        }
        match operation.key_place.as_ref().zip(self.api_key.as_ref()) {
            Some(((Place::Query, name), key)) => drop(request.url.query_pairs_mut().append_pair(name, key)),
            Some(((Place::Cookie, name), key)) => {
                let others = request
                    .headers
                    .iter()
                    .filter(|(name, _)| name == "Cookie")
                    .map(|(_, value)| format!("; {value}"));
                let cookies = format!("{name}={key}{}", String::from_iter(others));
                request.headers.push(("Cookie".into(), cookies));
            }
            Some(((_, name), key)) => request.headers.push((name.clone(), key.clone())),
            None => {}
        }
        let token = match &self.client {
            Some(client) => Some(client.token(program).await?),
            None => None,
        };
        let authorization =
            token.as_ref().map(|token| format!("Bearer {token}")).or(self.authorization.clone());
        request.headers.extend(authorization.map(|value| ("Authorization".into(), value)));
        Ok(token)
    }

    /// For a token that the API has refused.
    pub(super) async fn forget(&self, refused: &str) {
        if let Some(client) = &self.client {
            client.token.lock().await.take_if(|(token, _)| token == refused);
        }
    }

    /// An answer, without the credentials that it repeats.
    pub(super) fn hide_in(&self, answer: String, token: Option<&String>) -> String {
        self.secrets.iter().chain(token.filter(|token| token.len() >= SHORTEST_SECRET)).fold(answer, hide)
    }
}

/// An answer may spell a secret's punctuation as an address, JSON or HTML does.
fn hide(answer: String, secret: &String) -> String {
    if !secret.split(|c: char| !c.is_ascii_alphanumeric()).all(|plain| answer.contains(plain)) {
        return answer;
    }
    let spellings = secret.chars().map(|c| {
        if c.is_ascii_alphanumeric() {
            return c.to_string();
        }
        let escaped: String = c.to_string().bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
        let code = u32::from(c);
        format!(r"(?i:\\*\x{{{code:x}}}|{escaped}|\\+u{code:04x}|&#{code};|&#x{code:x};)")
    });
    match Regex::new(&String::from_iter(spellings)) {
        Ok(pattern) => pattern.replace_all(&answer, HIDDEN).into(),
        Err(_) => answer.replace(secret, HIDDEN),
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl Client {
    fn new(url: Url, id: &str, secret: &str, scopes: &[String]) -> Self {
        let scope =
            if scopes.is_empty() { String::new() } else { format!("&scope={}", encode(&scopes.join(" "))) };
        let form = format!("grant_type=client_credentials{scope}");
        let request = PlainRequest {
            method: Method::POST,
            url,
            headers: vec![(
                "Authorization".into(),
                basic(&encode(id).to_string(), &encode(secret).to_string()),
            )],
            body: Some(("application/x-www-form-urlencoded".into(), form.into())),
        };
        Self { request, token: Mutex::default() }
    }

    /// Getting one is no part of any call, so its failure is no unknown outcome.
    async fn token(&self, program: &Arc<Program>) -> Result<String, ToolError> {
        let mut held = self.token.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, until)| *until > Instant::now()) {
            return Ok(token.clone());
        }
        let exchange = Exchange { program: Some(Arc::clone(program)), ..Exchange::default() };
        let answer = self.request.clone().send(exchange).await?;
        let granted: Value = serde_json::from_str(&answer.body).unwrap_or_default();
        let refused = || {
            ToolError::Failed(format!(
                "the token endpoint answered {}, with the error {}",
                answer.status, granted["error"]
            ))
        };
        let token = granted["access_token"].as_str().ok_or_else(refused)?;
        let lasts = Duration::from_secs(granted["expires_in"].as_u64().unwrap_or(300).min(86_400));
        Ok(held.insert((token.into(), Instant::now() + lasts * 9 / 10)).0.clone())
    }
}
