//! All imported servers, as operators and our own MCP server see them. Calls do not come by here.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_control_proto::command::Account;
use cameleer_control_proto::reply::ServerRow;
use cameleer_runtime_agent::{Error, ErrorCode, ImportedServers, Tool};
use futures_util::future::join_all;
use rmcp::ErrorData;
use serde_json::Value;

use super::client::Failure;
use super::forward::without_protocol;
use super::link::{Link, Visitor};
use super::oauth::Logins;
use super::offer::Offer;
use super::resources::{Claims, Resources};
use super::upstream::Upstream;
use super::watch::Watch;
use crate::channel::{Guest, LogLevel};
use crate::{lock, wire};

/// Someone types while they wait for a completion.
const COMPLETES_WITHIN: Duration = Duration::from_secs(10);

pub(crate) struct Servers {
    pub(super) upstreams: Vec<Arc<Upstream>>,
    /// Those that the configuration names and that are not started.
    pub(super) unused: Vec<ServerRow>,
    pub(super) integration: String,
}

/// What each server offers to one caller, where that is known.
#[derive(Default)]
pub(crate) struct View(HashMap<String, Arc<Offer>>);

impl View {
    pub(crate) fn has(&self, entry: &Tool) -> bool {
        let definition = entry.definition();
        let Some(provider) = definition.provider() else { return true };
        let offer = self.0.get(&provider.server);
        offer.is_none_or(|offer| offer.entries.contains_key(&(definition.kind(), provider.name.clone())))
    }
}

impl Servers {
    pub(super) fn is_empty(&self) -> bool {
        self.upstreams.is_empty() && self.unused.is_empty()
    }

    /// Opens the caller's links to the servers that it `may_use`, so that it is offered what they offer to it, and hears them.
    pub(crate) async fn visit(&self, visitor: &Visitor<'_>, may_use: impl Fn(&str) -> bool) -> View {
        let has_own_link = |upstream: &Upstream| {
            upstream.links().iter().any(|link| link.principal.get().is_some_and(|it| it == visitor.principal))
                || upstream.logins.as_ref().is_some_and(|logins| logins.has_own(visitor.principal))
        };
        let offer = async |upstream: &Arc<Upstream>| {
            let link = upstream.link_for(visitor).ok()?;
            link.settled(upstream.server.start_timeout).await;
            Some((upstream.name().to_owned(), link.offer()?))
        };
        let wanted =
            self.upstreams.iter().filter(|upstream| may_use(upstream.name()) || has_own_link(upstream));
        View(join_all(wanted.map(offer)).await.into_iter().flatten().collect())
    }

    /// `readers` are the entries that read the servers' resources.
    pub(crate) async fn resources(
        &self,
        own: Claims,
        readers: &[Arc<Tool>],
        visitor: &Visitor<'_>,
        is_listing: bool,
    ) -> Resources {
        let upstreams = readers.iter().filter_map(|reader| self.behind(reader)).cloned().collect();
        Resources::gather(own, upstreams, visitor, is_listing).await
    }

    pub(crate) async fn watch(
        &self,
        reader: &Tool,
        uri: &str,
        visitor: &Visitor<'_>,
    ) -> Result<Arc<Watch>, ErrorData> {
        let upstream = self.behind(reader).ok_or_else(gone)?;
        let watching = async { Watch::of(upstream, &upstream.connection_for(visitor).await?.0, uri).await };
        watching.await.map_err(|failure| unanswered(upstream, &failure))
    }

    /// Asks the server behind `entry` to complete an argument.
    pub(crate) async fn complete(
        &self,
        entry: &Tool,
        params: Value,
        visitor: &Visitor<'_>,
    ) -> Result<Option<Value>, ErrorData> {
        let upstream = self.behind(entry).ok_or_else(gone)?;
        // Its suggestions would not be redacted.
        if upstream.server.redacts() {
            return Ok(None);
        }
        let asking = async {
            let (_, connection) = upstream.connection_for(visitor).await?;
            connection.client.ask("completion/complete", params).await
        };
        match tokio::time::timeout(COMPLETES_WITHIN, asking).await {
            Ok(Ok(result)) => Ok(Some(without_protocol(result))),
            // We say that we complete, whether or not every server does.
            Ok(Err(Failure::Rpc(error))) if error["code"] == -32601 => Ok(None),
            Ok(Err(failure)) => Err(unanswered(upstream, &failure)),
            Err(_) => Ok(None),
        }
    }

    pub(crate) async fn set_log_level(&self, guest: &Arc<Guest>, level: LogLevel) {
        let connections: Vec<_> = self.links_of(guest).filter_map(|link| link.current()).collect();
        join_all(connections.iter().map(|connection| connection.set_log_level(level))).await;
    }

    pub(crate) fn announce_roots(&self, guest: &Arc<Guest>) {
        self.links_of(guest).for_each(|link| link.announce_roots());
    }

    /// What the server calls itself, if we stand in for just one, under its own names. Null, if it has never answered.
    pub(crate) fn only_identity(&self) -> Option<Value> {
        let [only] = &self.upstreams[..] else { return None };
        only.server.prefix.is_empty().then(|| lock(&only.summary).identity.clone())
    }

    /// Those that are its principal's own.
    fn links_of(&self, guest: &Arc<Guest>) -> impl Iterator<Item = Arc<Link>> {
        let links = self.upstreams.iter().flat_map(|upstream| upstream.links());
        links.filter(|link| {
            link.principal.get().is_some() && link.guests().iter().any(|other| Arc::ptr_eq(other, guest))
        })
    }

    fn behind(&self, entry: &Tool) -> Option<&Arc<Upstream>> {
        let provider = entry.definition().provider()?;
        self.upstreams.iter().find(|upstream| upstream.name() == provider.server)
    }

    fn logins(&self, account: &Account) -> Result<(&Arc<Upstream>, &Logins), Error> {
        let name = &account.server;
        let upstream = self.upstreams.iter().find(|upstream| upstream.name() == name).ok_or_else(|| {
            let message = format!("`{}` runs no MCP server named `{name}`", self.integration);
            let error =
                Error::new(ErrorCode::UnknownServer, message).hint("`cameleer tool servers` names them");
            error.suggest(name, self.upstreams.iter().map(|upstream| upstream.name()))
        })?;
        let logins = upstream.logins.as_ref().ok_or_else(|| {
            let message =
                format!("`{name}` takes no login: it is a program, or has a credential in its configuration");
            Error::new(ErrorCode::Unsupported, message)
        })?;
        Ok((upstream, logins))
    }
}

#[async_trait]
impl ImportedServers for Servers {
    fn describe(&self) -> Vec<ServerRow> {
        let unused =
            self.unused.iter().map(|row| ServerRow { integration: self.integration.clone(), ..row.clone() });
        let mut rows: Vec<_> =
            self.upstreams.iter().map(|upstream| upstream.describe()).chain(unused).collect();
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        rows
    }

    async fn begin_login(&self, account: &Account, redirect_uri: &str) -> Result<String, Error> {
        let (_, logins) = self.logins(account)?;
        logins
            .begin(account.principal.as_deref(), redirect_uri)
            .await
            .map_err(|why| login_failed(account, &why))
    }

    async fn finish_login(&self, account: &Account, callback: &str) -> Result<(), Error> {
        let (upstream, logins) = self.logins(account)?;
        let principal = account.principal.as_deref();
        logins.finish(principal, callback).await.map_err(|why| login_failed(account, &why))?;
        upstream.reconnect(principal);

        // So that its tools are there when the command returns.
        if let Some(principal) = principal {
            let _ = upstream.link_for(&Visitor { principal, profile: None, guest: None, session: None });
        }
        let links = upstream.links();
        let renewed = links.iter().filter(|link| link.login() == principal);
        join_all(renewed.map(|link| link.connected(upstream.server.start_timeout))).await;
        Ok(())
    }

    async fn log_out(&self, account: &Account) -> Result<bool, Error> {
        let (upstream, logins) = self.logins(account)?;
        let principal = account.principal.as_deref();
        let was_logged_in =
            logins.log_out(principal).map_err(|error| login_failed(account, &error.to_string()))?;
        if was_logged_in {
            upstream.reconnect(principal);
        }
        Ok(was_logged_in)
    }
}

fn login_failed(account: &Account, why: &str) -> Error {
    Error::new(ErrorCode::Failed, format!("the login at `{}` failed: {why}", account.server))
}

fn gone() -> ErrorData {
    ErrorData::internal_error("Its server is no longer imported.", None)
}

/// The server's own error passes. Any other cause is for operators.
fn unanswered(upstream: &Upstream, failure: &Failure) -> ErrorData {
    match failure {
        Failure::Rpc(error) if !upstream.server.redacts() => wire::error(error),
        _ => ErrorData::internal_error(format!("The MCP server `{}` did not answer.", upstream.name()), None),
    }
}
