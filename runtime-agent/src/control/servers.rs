//! The commands about imported servers: `servers`, `login` and `logout`. The gateway carries them out, and they are
//! recorded here.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::command::Account;
use cameleer_control_proto::reply::{ServerRow, Servers};
use cameleer_control_proto::{Error, ErrorCode};

use super::Integration;
use crate::operator::Operator;

/// The servers that an integration imports from.
#[async_trait]
pub trait ImportedServers: Any + Send + Sync {
    /// How each is doing.
    fn describe(&self) -> Vec<ServerRow>;

    /// The address at which a person allows the login. Their browser is then sent to `redirect_uri`.
    async fn begin_login(&self, account: &Account, redirect_uri: &str) -> Result<String, Error>;

    /// Takes the address that the browser was sent to, and keeps the tokens.
    async fn finish_login(&self, account: &Account, callback: &str) -> Result<(), Error>;

    /// Forgets the tokens, and says whether there were any.
    async fn log_out(&self, account: &Account) -> Result<bool, Error>;
}

impl Integration {
    pub(crate) fn servers(&self) -> Option<Arc<dyn ImportedServers>> {
        self.servers.load().as_deref().cloned()
    }

    pub(super) fn describe_servers(&self) -> Servers {
        Servers { servers: self.servers().map(|servers| servers.describe()).unwrap_or_default() }
    }

    pub(super) async fn begin_login(&self, account: &Account, redirect_uri: &str) -> Result<String, Error> {
        self.some_servers()?.begin_login(account, redirect_uri).await
    }

    pub(super) async fn finish_login(
        &self,
        account: &Account,
        callback: &str,
        operator: &Operator,
    ) -> Result<(), Error> {
        self.some_servers()?.finish_login(account, callback).await?;
        self.record_login(Decision::LoggedIn, account, operator).await
    }

    pub(super) async fn log_out(&self, account: &Account, operator: &Operator) -> Result<bool, Error> {
        let was_logged_in = self.some_servers()?.log_out(account).await?;
        if was_logged_in {
            self.record_login(Decision::LoggedOut, account, operator).await?;
        }
        Ok(was_logged_in)
    }

    fn some_servers(&self) -> Result<Arc<dyn ImportedServers>, Error> {
        let none = || Error::new(ErrorCode::Unsupported, format!("`{}` imports no MCP server", self.name));
        self.servers().ok_or_else(none)
    }

    async fn record_login(
        &self,
        decision: Decision,
        account: &Account,
        operator: &Operator,
    ) -> Result<(), Error> {
        let entry = Entry {
            decision,
            principal: account.principal.clone(),
            operator: Some(operator.to_string()),
            note: Some(format!("the MCP server {}", account.server)),
            ..Entry::default()
        };
        Ok(self.chain.record(entry).await?)
    }
}
