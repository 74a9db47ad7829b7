//! OAuth towards a remote server. rmcp speaks the protocol; this keeps the tokens, and says whose are used.
//!
//! A principal's own login goes first, then the integration's, and then the client's own credentials, if it has a secret.

mod bearer;
mod file;
mod login;

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Mutex;

use reqwest::Url;
use rmcp::transport::auth::{AuthError, AuthorizationManager, AuthorizationSession};
use sha2::{Digest, Sha256};

pub(super) use self::bearer::Bearer;
use self::file::LoginFile;

/// What the configuration says about the OAuth client. Without an id, one is registered at each login.
#[derive(Clone, Default)]
pub(super) struct OAuthClient {
    pub(super) id: Option<String>,
    pub(super) secret: Option<String>,
    pub(super) scopes: Vec<String>,
}

/// The logins at one server.
pub(super) struct Logins {
    folder: PathBuf,
    url: Url,
    client: OAuthClient,
    /// Those that wait for a person's browser, by principal.
    begun: Mutex<HashMap<Option<String>, AuthorizationSession>>,
}

impl Logins {
    pub(super) fn new(folder: PathBuf, url: Url, client: OAuthClient) -> Self {
        Self { folder, url, client, begun: Mutex::default() }
    }

    pub(super) fn has_own(&self, principal: &str) -> bool {
        self.folder.exists() && self.file(Some(principal)).exists()
    }

    /// Says whether there was a login.
    pub(super) fn log_out(&self, principal: Option<&str>) -> std::io::Result<bool> {
        self.file(principal).remove()
    }

    /// It is named after the address, so that a token never goes to another one.
    fn file(&self, principal: Option<&str>) -> LoginFile {
        let digest = Sha256::digest(serde_json::json!([self.url.as_str(), principal]).to_string());
        LoginFile::at(self.folder.join(format!("{}.json", const_hex::encode(&digest[..16]))))
    }

    /// A company's own server has its issuer at a private address.
    async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        let mut manager = AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let found = manager.resolve_metadata().await?;
        manager.set_metadata(found.metadata);
        Ok(manager)
    }

    /// An error in words, without the parts of our address that may be secrets.
    fn describe(&self, error: &AuthError) -> String {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let words = match causes.last() {
            Some(root) => format!("{error}: {root}"),
            None => error.to_string(),
        };
        words.replace(self.url.as_str(), &self.url.origin().ascii_serialization())
    }
}
