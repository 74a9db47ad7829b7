//! OAuth access tokens that are JWTs, for this server as their audience.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cameleer_runtime_agent::{Fault, Options, Origin, ServerConfig, Setting, Tokens};
use jsonwebtoken::DecodingKey;
use reqwest::Url;
use serde_json::{Value, json};

use super::keys::PublishedKeys;
use super::{Identity, Proof, refuse};

/// How many seconds the issuer's clock may differ from ours.
const LEEWAY: f64 = 5.0;

pub(crate) struct Jwt {
    keys: Keys,
    issuer: Option<String>,
    /// As it was spelt, which is how tokens name it.
    audience: String,
    /// The endpoint's address for its clients, if that is configured. They compare it with the one that they use.
    resource: Option<String>,
    path: String,
    scopes: Vec<String>,
}

enum Keys {
    Secret(Arc<DecodingKey>),
    Published(Arc<PublishedKeys>),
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
        let jwks = options.filled("camel.server.mcp-jwt-jwks-url");
        let secret = options.filled("camel.server.mcp-jwt-secret");
        let issuer = options.text("camel.server.mcp-jwt-issuer");
        let audience = options.filled("camel.server.mcp-jwt-audience");
        let resource = options.filled("camel.server.mcp-resource-uri");
        let scopes = options.filled("camel.server.mcp-required-scopes");
        let faults = options.faults();
        if !is_chosen {
            let idle = jwks.iter().chain(&secret).chain(&audience).chain(&scopes).filter(|_| !is_any_chosen);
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
                    .then(|| Keys::Published(PublishedKeys::new(url)))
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
        let text = |setting: &Setting| setting.value.trim().to_owned();
        let audience = audience.iter().chain(&resource).chain(&public).map(text).next();
        let audience = faults
            .keep(audience.ok_or_else(|| needs("camel.server.mcp-jwt-audience, the `aud` of its tokens")));
        // One that is no address, such as a GUID, is only an audience.
        let resource = resource.iter().chain(&public).find(|it| url(it).is_ok()).map(text);
        let scopes = scopes
            .iter()
            .flat_map(|it| it.value.split([',', ' ']))
            .filter(|scope| !scope.is_empty())
            .map(String::from)
            .collect();
        Some(Self {
            keys: faults.keep(keys)?,
            issuer,
            audience: audience?,
            resource,
            path: path.into(),
            scopes,
        })
    }

    /// The protected resource metadata of RFC 9728, which wants empty lists left out.
    pub(crate) fn metadata(&self, headers: &HeaderMap) -> Value {
        let mut metadata =
            json!({"resource": self.resource(headers), "bearer_methods_supported": ["header"]});
        if let Some(issuer) = &self.issuer {
            metadata["authorization_servers"] = json!([issuer]);
        }
        if !self.scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.scopes);
        }
        metadata
    }

    pub(super) async fn verify(&self, headers: &HeaderMap) -> Result<Identity, Box<Response>> {
        let refuse = |error, why: &str| refuse(error, why, &self.challenge(headers));
        let invalid = |why: &str| refuse(Some("invalid_token"), &format!("the token is not valid: {why}"));
        let token = Tokens::sent(headers).ok_or_else(|| refuse(None, "this needs an access token"))?;
        let header = jsonwebtoken::decode_header(token).map_err(|_| invalid("it is no JWT"))?;
        if header.crit.is_some() {
            return Err(invalid("it needs an extension that is not supported"));
        }
        let keys = match &self.keys {
            Keys::Secret(key) => vec![Arc::clone(key)],
            Keys::Published(keys) => keys.find(header.kid.as_deref()).await.ok_or_else(|| {
                (StatusCode::SERVICE_UNAVAILABLE, "the issuer's keys cannot be fetched").into_response()
            })?,
        };
        let (signed, signature) = token.rsplit_once('.').unwrap_or_default();
        // The key decides the kind of algorithm. The token's own word for it is only checked.
        let has_signed = |key: &Arc<DecodingKey>| {
            key.family() == header.alg.family()
                && jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, header.alg)
                    .unwrap_or(false)
        };
        if !keys.iter().any(has_signed) {
            return Err(invalid("no key of the issuer has signed it"));
        }
        let claims =
            jsonwebtoken::dangerous::insecure_decode(token).map_err(|_| invalid("it is no JWT"))?.claims;
        self.check(&claims).map_err(invalid)?;
        let identity = identity(&claims);
        match self.scopes.iter().find(|scope| !identity.scopes.contains(scope)) {
            Some(missing) => {
                Err(refuse(Some("insufficient_scope"), &format!("the token lacks the scope {missing}")))
            }
            None => Ok(identity),
        }
    }

    /// jsonwebtoken has these checks, but cannot read a time with a fraction while serde_json keeps every digit.
    fn check(&self, claims: &Value) -> Result<(), &'static str> {
        let now = jsonwebtoken::get_current_timestamp() as f64;
        let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start <= now + LEEWAY);
        let checks = [
            (claims["exp"].as_f64().is_some_and(|end| end >= now - LEEWAY), "`exp` is missing or past"),
            (claims.get("nbf").is_none_or(has_begun), "`nbf` is yet to come"),
            (audiences.iter().any(|it| *it == self.audience), "`aud` does not name this server"),
            (self.issuer.as_ref().is_none_or(|issuer| claims["iss"] == *issuer), "`iss` is not our issuer"),
            (claims["sub"].as_str().is_some_and(|name| !name.is_empty()), "it has no `sub`"),
        ];
        checks.into_iter().try_for_each(|(holds, otherwise)| if holds { Ok(()) } else { Err(otherwise) })
    }

    /// Where nothing is configured, a client reaches the listener directly, by a `Host` that the listener has checked.
    fn resource(&self, headers: &HeaderMap) -> String {
        self.resource.clone().unwrap_or_else(|| {
            let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
            format!("http://{}{}", host.unwrap_or("localhost"), self.path)
        })
    }

    /// The parameters that tell a refused client how to get a token.
    fn challenge(&self, headers: &HeaderMap) -> String {
        let mut parameters = String::new();
        if let Ok(resource) = Url::parse(&self.resource(headers)) {
            let origin = resource.origin().ascii_serialization();
            let path = resource.path().trim_end_matches('/');
            parameters +=
                &format!(", resource_metadata=\"{origin}/.well-known/oauth-protected-resource{path}\"");
        }
        if !self.scopes.is_empty() {
            parameters += &format!(", scope=\"{}\"", self.scopes.join(" "));
        }
        parameters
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
        proof: Proof::Credential("jwt"),
    }
}
