//! A request that no route has spelt, such as that of an OpenAPI operation. It goes the same way as any.

use std::time::Duration;

use cameleer_runtime_agent::ToolError;
use reqwest::{Method, StatusCode};
use url::Url;

use super::Http;
use super::request::{Access, Request};
use super::transfer::{Answer, Transfer};
use crate::language::simple::Template;
use crate::run::Exchange;
use crate::run::exception::Interrupt;

/// In characters.
const LONGEST_COMPLAINT: usize = 2000;

#[derive(Clone)]
pub(crate) struct PlainRequest {
    pub(crate) method: Method,
    pub(crate) url: Url,
    /// Of two with one name, the later counts.
    pub(crate) headers: Vec<(String, String)>,
    /// Its type and its bytes.
    pub(crate) body: Option<(String, Vec<u8>)>,
}

impl PlainRequest {
    /// Any status is an answer.
    pub(crate) async fn send(self, mut exchange: Exchange) -> Result<Answer, Interrupt> {
        let Self { method, url, headers, body } = self;
        let endpoint = Http {
            address: Template::default(),
            query: Vec::new(),
            method: None,
            accepted: None,
            refusals: Vec::new(),
            is_bridge: false,
            follows_redirects: false,
            retries: true,
            bodiless: Vec::new(),
            sends_headers: true,
            takes_headers: false,
            connect_timeout: Duration::from_secs(10),
            timeout: Duration::from_mins(1),
            basic: None,
            bearer: None,
        };
        headers.into_iter().for_each(|(name, value)| exchange.headers.set(&name, value));
        let access = if method.is_safe() { Access::Reads } else { Access::Writes };
        Transfer::run(&endpoint, Request { method, url, access, body, has_left: false }, &exchange).await
    }
}

/// The words for a status that says what is wrong with the request, so that a model can mend that.
pub(crate) fn tell_caller(status: u16, body: &str) -> Option<ToolError> {
    let status = StatusCode::from_u16(status).ok().filter(StatusCode::is_client_error)?;
    let advice = match status.as_u16() {
        // The server may have acted.
        408 => return None,
        // Such a body may quote the credential.
        401 | 407 => "It does not accept this tool's credentials, which only an operator can change.".into(),
        _ => cameleer_control_proto::text::cut(body.trim(), LONGEST_COMPLAINT),
    };
    Some(ToolError::Refused(format!("The service answered {status}. {advice}").trim_end().into()))
}
