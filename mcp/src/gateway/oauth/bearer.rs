//! The token that a connection sends, renewed before it expires and when the server rejects it.

use rmcp::transport::auth::{AuthError, AuthorizationManager, ClientCredentialsConfig, OAuthClientConfig};
use tokio::sync::Mutex;

use super::{Logins, OAuthClient};
use crate::gateway::client::Failure;

pub(in crate::gateway) struct Bearer {
    /// Requests take turns, so that only one of them renews.
    manager: Mutex<AuthorizationManager>,
    /// Nothing, if the token is a person's.
    own_credentials: Option<ClientCredentialsConfig>,
}

impl Logins {
    /// Nothing, if there is no login and no secret.
    pub(in crate::gateway) async fn bearer(
        &self,
        principal: Option<&str>,
    ) -> Result<Option<Bearer>, Failure> {
        self.find_bearer(principal).await.map_err(|error| match error {
            AuthError::AuthorizationRequired => failure(&error),
            error => {
                Failure::Unauthorized(format!("we cannot get a token for it: {}", self.describe(&error)))
            }
        })
    }

    async fn find_bearer(&self, principal: Option<&str>) -> Result<Option<Bearer>, AuthError> {
        let mut file = self.file(principal);
        if let Some(login) = file.read()? {
            file.client_secret.clone_from(&login.client_secret);
            let mut manager = self.manager().await?;
            manager.set_credential_store(file);
            if !manager.initialize_from_store().await? {
                return Err(AuthError::AuthorizationRequired);
            }
            if let Some(secret) = login.client_secret.or(self.client.secret.clone()) {
                let client = OAuthClientConfig::new(login.credentials.client_id, self.url.as_str());
                manager.configure_client(client.with_client_secret(secret))?;
            }
            return Ok(Some(Bearer { manager: manager.into(), own_credentials: None }));
        }
        // A principal whose login has ended does not go on under another's.
        if principal.is_some() {
            return Err(AuthError::AuthorizationRequired);
        }
        let OAuthClient { id: Some(client_id), secret: Some(client_secret), scopes } = self.client.clone()
        else {
            return Ok(None);
        };
        let resource = Some(self.url.to_string());
        let credentials =
            ClientCredentialsConfig::ClientSecret { client_id, client_secret, scopes, resource };
        let mut manager = self.manager().await?;
        manager.validate_client_credentials_metadata(&credentials)?;
        manager.configure_client_credentials(&credentials)?;
        manager.exchange_client_credentials(&credentials).await?;
        Ok(Some(Bearer { manager: manager.into(), own_credentials: Some(credentials) }))
    }
}

impl Bearer {
    pub(in crate::gateway) const NEEDS_LOGIN: &str =
        "it needs a login: run `cameleer login SERVER INTEGRATION`";

    /// A token other than `rejected`, if one can be had.
    pub(in crate::gateway) async fn token(&self, rejected: Option<&str>) -> Result<String, Failure> {
        let manager = self.manager.lock().await;
        let renewed = match (manager.get_access_token().await, &self.own_credentials) {
            (Ok(token), _) if Some(token.as_str()) != rejected => return Ok(token),
            (_, Some(credentials)) => manager.exchange_client_credentials(credentials).await,
            (Ok(_), None) => manager.refresh_token().await,
            (Err(error), None) => Err(error),
        };
        renewed.map_err(|error| failure(&error))?;
        manager.get_access_token().await.map_err(|error| failure(&error))
    }
}

fn failure(error: &AuthError) -> Failure {
    Failure::Unauthorized(match error {
        AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => Bearer::NEEDS_LOGIN.into(),
        other => format!("its token cannot be renewed: {other}"),
    })
}
