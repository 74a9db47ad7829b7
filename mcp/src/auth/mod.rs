//! Who calls. A credential ends here: nothing past this module sees a token.

mod jwt;
mod keys;

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cameleer_runtime_agent::{Caller, Options, Origin, ServerConfig, Tokens};
use serde_json::json;

use self::jwt::Jwt;
pub(crate) use crate::channel::{Guest, Profile};
use crate::gateway::Visitor;

#[derive(Clone)]
pub(crate) enum Auth {
    None,
    ApiKey(Tokens),
    Jwt(Arc<Jwt>),
}

/// A caller whom the transport has verified.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub(crate) principal: String,
    pub(crate) roles: Vec<String>,
    scopes: Vec<String>,
    proof: Proof,
}

/// How a caller is known.
#[derive(Debug, Clone, Copy)]
enum Proof {
    /// It started this process.
    Stdio,
    /// It has reached the listener, which asks for nothing.
    None,
    /// The same, and a proxy says that it has passed the request on.
    Forwarded,
    /// It sent a credential of this kind.
    Credential(&'static str),
}

impl Identity {
    pub(crate) fn stdio(principal: &str) -> Self {
        Self::new(principal, Proof::Stdio)
    }

    /// This caller, to the servers that it uses.
    pub(crate) fn visitor<'a>(&'a self, profile: Profile, guest: Option<&'a Arc<Guest>>) -> Visitor<'a> {
        Visitor { principal: &self.principal, profile: Some(profile), guest, session: None }
    }

    fn new(principal: &str, proof: Proof) -> Self {
        Self { principal: principal.into(), roles: Vec::new(), scopes: Vec::new(), proof }
    }

    /// Whether it is on this machine, and was asked for no credential.
    pub(crate) fn is_local(&self, listener: &ServerConfig) -> bool {
        match self.proof {
            Proof::Stdio => true,
            Proof::None => listener.is_local(),
            Proof::Forwarded | Proof::Credential(_) => false,
        }
    }

    pub(crate) fn vouch_for(&self, caller: &mut Caller) {
        caller.principal.clone_from(&self.principal);
        caller.roles.clone_from(&self.roles);
        if let Proof::Credential(method) = self.proof {
            let facts = [
                ("Principal", json!(self.principal)),
                ("PrincipalName", json!(self.principal)),
                ("PrincipalRoles", json!(self.roles)),
                ("PrincipalScopes", json!(self.scopes.join(" "))),
                ("Method", json!(method)),
            ];
            caller.headers.extend(facts.map(|(name, fact)| (format!("CamelMcpSecurity{name}"), fact)));
        }
    }
}

impl Auth {
    /// Nothing, if `camel.server.mcp-auth` is not set.
    pub(crate) fn read(server: &ServerConfig, path: &str, options: &mut Options) -> Option<Self> {
        let kinds = ["none", "api-key", "jwt"].map(|kind| (kind, kind));
        let kind = options.choice("camel.server.mcp-auth", &kinds);
        let keys = options.filled("camel.server.mcp-api-keys");
        let jwt = Jwt::read(kind == Some("jwt"), kind.is_some(), server, path, options);
        match (kind, keys) {
            (Some("api-key"), Some(keys)) => {
                let tokens = options.faults().keep(Tokens::parse(&keys))?;
                if tokens.overlaps(&server.tokens) {
                    options.faults().push(
                        keys.fault(
                            "a key is also an operator's token, so a model could approve its own calls",
                        ),
                    );
                }
                return Some(Self::ApiKey(tokens));
            }
            (Some("api-key"), None) => options
                .faults()
                .push(Origin::Code.fault("`api-key` needs camel.server.mcp-api-keys=NAME=KEY,...")),
            // Whoever sets keys believes that they are asked for.
            (None, Some(keys)) => {
                options.faults().push(keys.fault("it has no effect without camel.server.mcp-auth=api-key"))
            }
            _ => {}
        }
        kind.map(|_| jwt.map_or(Self::None, |jwt| Self::Jwt(Arc::new(jwt))))
    }

    pub(crate) async fn verify(&self, headers: &HeaderMap) -> Result<Identity, Box<Response>> {
        match self {
            Self::None if is_forwarded(headers) => Ok(Identity::new("anonymous", Proof::Forwarded)),
            Self::None => Ok(Identity::new("anonymous", Proof::None)),
            Self::Jwt(jwt) => Box::pin(jwt.verify(headers)).await,
            Self::ApiKey(keys) => match (keys.holder(headers), Tokens::sent(headers)) {
                (Some(name), _) => Ok(Identity::new(name, Proof::Credential("api-key"))),
                (None, sent) => Err(refuse(
                    sent.map(|_| "invalid_token"),
                    "this needs a valid API key, as `Authorization: Bearer KEY`",
                    "",
                )),
            },
        }
    }
}

/// A proxy or a tunnel makes a client on another machine look local, unless `camel.server.public-url` names it.
fn is_forwarded(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| matches!(name.as_str(), "forwarded" | "x-forwarded-for" | "x-real-ip"))
}

/// A refusal as RFC 6750 has it. `more` are further parameters of the challenge.
fn refuse(error: Option<&str>, why: &str, more: &str) -> Box<Response> {
    let status =
        if error == Some("insufficient_scope") { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
    let challenge = format!(
        "Bearer realm=\"mcp\"{}{more}",
        error.map(|error| format!(", error=\"{error}\"")).unwrap_or_default()
    );
    let body = json!({"error": error.unwrap_or("unauthorized"), "error_description": why});
    Box::new((status, [(header::WWW_AUTHENTICATE, challenge)], axum::Json(body)).into_response())
}
