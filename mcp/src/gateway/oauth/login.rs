//! A person's login, in two steps with their browser in between. The code's verifier and the tokens never leave this process.

use rmcp::transport::auth::{AuthError, AuthorizationRequest, AuthorizationSession};

use super::Logins;
use crate::lock;

/// How many logins may wait for a browser at once.
const MOST_BEGUN: usize = 64;

impl Logins {
    /// The address at which the person allows it.
    pub(in crate::gateway) async fn begin(
        &self,
        principal: Option<&str>,
        redirect_uri: &str,
    ) -> Result<String, String> {
        let session = self.prepare(principal, redirect_uri).await.map_err(|error| self.describe(&error))?;
        let address = session.get_authorization_url().to_owned();
        let mut begun = lock(&self.begun);
        if begun.len() >= MOST_BEGUN {
            begun.clear();
        }
        begun.insert(principal.map(str::to_owned), session);
        Ok(address)
    }

    /// `callback` is the address that the browser was sent back to.
    pub(in crate::gateway) async fn finish(
        &self,
        principal: Option<&str>,
        callback: &str,
    ) -> Result<(), String> {
        let session = lock(&self.begun).remove(&principal.map(str::to_owned));
        let session = session.ok_or("this process has begun no such login")?;
        session.handle_callback_url(callback).await.map(drop).map_err(|error| self.describe(&error))
    }

    async fn prepare(
        &self,
        principal: Option<&str>,
        redirect_uri: &str,
    ) -> Result<AuthorizationSession, AuthError> {
        let mut manager = self.manager().await?;
        let mut file = self.file(principal);
        let scopes = match &self.client.scopes[..] {
            [] => manager.select_scopes(None, &[]),
            chosen => chosen.to_vec(),
        };
        let (id, secret) = match &self.client.id {
            Some(id) => (id.clone(), self.client.secret.clone()),
            // rmcp would register too, but not keep the secret that a refresh needs.
            None => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                let registered = manager.register_client("Cameleer", redirect_uri, &scopes).await?;
                file.client_secret.clone_from(&registered.client_secret);
                (registered.client_id, registered.client_secret)
            }
        };
        manager.set_credential_store(file);
        let request =
            AuthorizationRequest::new(redirect_uri).with_scopes(scopes).with_preregistered_client(id);
        let request = secret.into_iter().fold(request, AuthorizationRequest::with_client_secret);
        AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)
    }
}
