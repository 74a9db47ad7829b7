//! A login on the disk. Only its user can read it, and the processes of an integration take turns at refreshing it.

use std::io::{self, Write};
use std::path::PathBuf;

use async_trait::async_trait;
use cameleer_control_proto::platform;
use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub(super) struct LoginFile {
    path: PathBuf,
    /// What the issuer gave the client that was registered for this login.
    pub(super) client_secret: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Login {
    pub(super) credentials: StoredCredentials,
    pub(super) client_secret: Option<String>,
}

impl LoginFile {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, client_secret: None }
    }

    pub(super) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(super) fn read(&self) -> Result<Option<Login>, AuthError> {
        match std::fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed(&error)),
            // The parser's words could quote a token.
            Ok(json) => {
                serde_json::from_slice(&json).map_err(|_| self.failed(&io::Error::other("it is damaged")))
            }
        }
    }

    pub(super) fn remove(&self) -> io::Result<bool> {
        match std::fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    fn write(&self, login: &Login) -> io::Result<()> {
        self.path.parent().into_iter().try_for_each(platform::create_private_dir)?;
        let draft = self.path.with_extension(uuid::Uuid::new_v4().to_string());
        let mut file = platform::private_file().write(true).create_new(true).open(&draft)?;
        file.write_all(&serde_json::to_vec(login)?)?;
        file.sync_data()?;
        std::fs::rename(draft, &self.path)
    }

    fn failed(&self, error: &io::Error) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {error}", self.path.display()))
    }

    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let file = self.clone();
        let done = tokio::task::spawn_blocking(move || work(file)).await;
        done.map_err(io::Error::from).flatten().map_err(|error| self.failed(&error))
    }
}

#[async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read()?.map(|login| login.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.aside(|file| file.write(&Login { credentials, client_secret: file.client_secret.clone() })).await
    }

    /// rmcp asks for this when it finds another issuer, as it also does while the real one is down. It then uses no token.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let take_turn = |file: Self| {
            let turn =
                platform::private_file().append(true).create(true).open(file.path.with_extension("lock"))?;
            turn.lock().map(|()| Some(CredentialRefreshGuard::new(turn)))
        };
        self.aside(take_turn).await
    }
}
