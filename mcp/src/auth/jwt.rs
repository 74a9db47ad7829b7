//! OAuth access tokens that are JWTs, for this server as their audience.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use cameleer_runtime_agent::{Fault, Options, Origin, ServerConfig, Setting};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Identity, refuse};

/// How long published keys are trusted before they are fetched again, so that a withdrawn one stops working.
const FRESH: Duration = Duration::from_mins(5);
/// The least time between two fetches, so that made-up key ids cannot be turned on the issuer.
const PAUSE: Duration = Duration::from_secs(1);
/// How long keys are still used while their server is down.
const STALE: Duration = Duration::from_hours(1);

pub(crate) struct Jwt {
    keys: Keys,
    issuer: Option<String>,
    /// As it was spelt, which is how tokens name it.
    audience: String,
    resource: Url,
    scopes: Vec<String>,
}

enum Keys {
    Secret(Arc<DecodingKey>),
    Published(Url, Mutex<Fetched>),
}

#[derive(Default)]
struct Fetched {
    keys: Vec<(Option<String>, Arc<DecodingKey>)>,
    at: Option<Instant>,
    tried: Option<Instant>,
}

fn url(setting: &Setting) -> Result<Url, Fault> {
    Url::parse(setting.value.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| setting.expected("an http or https address"))
}

impl Jwt {
    pub(super) fn read(
        is_chosen: bool,
        is_any_chosen: bool,
        server: &ServerConfig,
        path: &str,
        options: &mut Options,
    ) -> Option<Self> {
        let (jwks, secret) =
            (options.filled("camel.server.mcp-jwt-jwks-url"), options.filled("camel.server.mcp-jwt-secret"));
        let (issuer, resource) =
            (options.text("camel.server.mcp-jwt-issuer"), options.filled("camel.server.mcp-resource-uri"));
        let scopes = options.filled("camel.server.mcp-required-scopes");
        let faults = options.faults();
        if !is_chosen {
            let idle = jwks.iter().chain(&secret).chain(&scopes).filter(|_| !is_any_chosen);
            idle.for_each(|setting| {
                faults.push(setting.fault("it has no effect without camel.server.mcp-auth=jwt"))
            });
            return None;
        }
        let needs = |what: &str| Origin::Code.fault(format!("camel.server.mcp-auth=jwt needs {what}"));
        let keys = match (jwks, secret) {
            (Some(_), None) if issuer.is_none() => Err(needs("camel.server.mcp-jwt-issuer")),
            (Some(jwks), None) => url(&jwks).and_then(|url| {
                let is_safe = url.scheme() == "https"
                    || matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
                is_safe
                    .then(|| Keys::Published(url, Mutex::default()))
                    .ok_or_else(|| jwks.fault("keys from another machine must come over https"))
            }),
            (None, Some(secret)) => DecodingKey::from_secret(secret.value.as_bytes())
                .map(|key| Keys::Secret(key.into()))
                .map_err(|error| secret.fault(error)),
            _ => Err(needs("one of camel.server.mcp-jwt-jwks-url and camel.server.mcp-jwt-secret")),
        };
        let public = server.public_url.as_ref().map(|url| {
            Setting::new("camel.server.public-url", format!("{}{path}", url.as_str().trim_end_matches('/')))
        });
        let resource = faults.keep(
            resource
                .or(public)
                .ok_or_else(|| needs("camel.server.mcp-resource-uri, the audience of its tokens")),
        );
        let scopes = scopes
            .iter()
            .flat_map(|it| it.value.split([',', ' ']))
            .filter(|scope| !scope.is_empty())
            .map(String::from)
            .collect();
        let (keys, resource) = (faults.keep(keys)?, resource?);
        Some(Self {
            keys,
            issuer,
            audience: resource.value.trim().to_owned(),
            resource: faults.keep(url(&resource))?,
            scopes,
        })
    }

    /// The protected resource metadata of RFC 9728.
    pub(crate) fn metadata(&self) -> Value {
        json!({
            "resource": self.audience,
            "authorization_servers": self.issuer.as_slice(),
            "scopes_supported": self.scopes,
            "bearer_methods_supported": ["header"],
        })
    }

    pub(super) async fn verify(&self, token: Option<&str>) -> Result<Identity, Box<Response>> {
        let refuse = |error, why: &str| {
            let (origin, path) =
                (self.resource.origin().ascii_serialization(), self.resource.path().trim_end_matches('/'));
            let scope = if self.scopes.is_empty() {
                String::new()
            } else {
                format!(", scope=\"{}\"", self.scopes.join(" "))
            };
            refuse(
                error,
                why,
                &format!(
                    ", resource_metadata=\"{origin}/.well-known/oauth-protected-resource{path}\"{scope}"
                ),
            )
        };
        let invalid = |why: &str| refuse(Some("invalid_token"), &format!("the token is not valid: {why}"));
        let token = token.ok_or_else(|| refuse(None, "this needs an access token"))?;
        let key_id = jsonwebtoken::decode_header(token).map_err(|_| invalid("it is no JWT"))?.kid;
        let keys = self.keys.find(key_id.as_deref()).await;
        let keys = keys.ok_or_else(|| {
            Box::new((StatusCode::SERVICE_UNAVAILABLE, "the issuer's keys cannot be fetched").into_response())
        })?;

        let mut claims = Err("its key is not known".to_owned());
        for key in keys {
            // The key decides the algorithm. The token's own word for it is only checked.
            let mut validation = Validation::new_for_family(key.family());
            validation.set_audience(&[&self.audience]);
            validation.set_required_spec_claims(&["exp", "aud", "sub"]);
            (validation.validate_nbf, validation.leeway) = (true, 5);
            if let Some(issuer) = &self.issuer {
                validation.set_issuer(&[issuer]);
                validation.required_spec_claims.insert("iss".into());
            }
            claims = claims.or_else(|_| {
                jsonwebtoken::decode::<Value>(token, &key, &validation)
                    .map(|it| it.claims)
                    .map_err(|error| error.to_string())
            });
        }
        let identity = identity(&claims.map_err(|why| invalid(&why))?);
        match self.scopes.iter().find(|scope| !identity.scopes.contains(scope)) {
            Some(missing) => {
                Err(refuse(Some("insufficient_scope"), &format!("the token lacks the scope {missing}")))
            }
            None => Ok(identity),
        }
    }
}

fn identity(claims: &Value) -> Identity {
    let words = |claim: &Value| -> Vec<String> {
        let listed = claim.as_array().into_iter().flatten().filter_map(Value::as_str);
        listed.chain(claim.as_str().unwrap_or_default().split_whitespace()).map(String::from).collect()
    };
    let scopes = [words(&claims["scope"]), words(&claims["scp"])].concat();
    let roles = [scopes.clone(), words(&claims["roles"]), words(&claims["realm_access"]["roles"])].concat();
    Identity {
        principal: claims["sub"].as_str().unwrap_or_default().to_owned(),
        roles,
        scopes,
        method: Some("jwt"),
    }
}

impl Keys {
    /// The keys that a token with this key id may be signed with, unless that cannot be known now.
    async fn find(&self, id: Option<&str>) -> Option<Vec<Arc<DecodingKey>>> {
        let (url, mut fetched) = match self {
            Self::Secret(key) => return Some(vec![Arc::clone(key)]),
            Self::Published(url, fetched) => (url, fetched.lock().await),
        };
        let is_within = |at: Option<Instant>, time| at.is_some_and(|at| at.elapsed() < time);
        let fits = |(own, _): &&(Option<String>, _)| id.is_none() || own.as_deref() == id;
        if !(is_within(fetched.tried, PAUSE)
            || (is_within(fetched.at, FRESH) && fetched.keys.iter().any(|key| fits(&key))))
        {
            match fetch(url).await {
                Ok(keys) => (fetched.keys, fetched.at) = (keys, Some(Instant::now())),
                Err(error) => {
                    tracing::warn!("cannot fetch camel.server.mcp-jwt-jwks-url: {}", error.without_url())
                }
            }
            fetched.tried = Some(Instant::now());
        }
        is_within(fetched.at, STALE)
            .then(|| fetched.keys.iter().filter(fits).map(|(_, key)| Arc::clone(key)).collect())
    }
}

async fn fetch(url: &Url) -> reqwest::Result<Vec<(Option<String>, Arc<DecodingKey>)>> {
    let client = reqwest::Client::builder()
        .timeout(Duration::from_secs(5))
        .https_only(url.scheme() == "https")
        .build()?;
    let set: Value = client.get(url.clone()).send().await?.error_for_status()?.json().await?;
    let usable = |key: &Value| {
        let jwk: Jwk = serde_json::from_value(key.clone()).ok().filter(|_| key["use"] != "enc")?;
        // A secret that is published is none.
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        Some((jwk.common.key_id, Arc::new(key)))
    };
    Ok(set["keys"].as_array().into_iter().flatten().filter_map(usable).collect())
}
