//! Opens a connection to a server, in the era that its client would have used.
//!
//! `initialize` always comes first, because old servers break at a method that they do not know. The stateless era is tried
//! only on a server that has refused that, or has agreed to the revision just before it.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::client::{
    Aside, Client, Failure, Http, Inbox, LAST_WITH_SESSIONS, OldSse, Process, Transport, http_pool,
};
use super::config::{Address, Remote};
use super::link::Link;
use super::upstream::Upstream;
use crate::lock;

/// What is known of the eras that a server speaks.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Eras {
    #[default]
    Unknown,
    OnlySessions,
    /// It has sessions, and is new enough to be asked about the other era.
    MaybeBoth,
    OnlyStateless,
}

/// One attempt to connect.
struct Opening<'a> {
    upstream: &'a Upstream,
    link: &'a Link,
    /// For whatever the server sends outside a call.
    unasked: &'a mpsc::Sender<Aside>,
}

impl Upstream {
    pub(super) async fn connect(
        &self,
        link: &Link,
        unasked: &mpsc::Sender<Aside>,
    ) -> Result<Client, Failure> {
        let opening = Opening { upstream: self, link, unasked };
        let known = *lock(&self.eras);
        let opened = match (&self.server.address, known) {
            (Address::Http(remote), _) if remote.is_old_sse => opening.old_sse(remote).await,
            (_, Eras::OnlyStateless) => opening.stateless().await,
            (_, Eras::MaybeBoth) if link.profile.has_rounds => opening.stateless_if_possible().await,
            _ => opening.beginning_with_a_session().await,
        };
        // What comes back may be another version of the server.
        opened.inspect_err(|_| opening.learn(Eras::Unknown))
    }
}

impl Opening<'_> {
    async fn beginning_with_a_session(&self) -> Result<Client, Failure> {
        let mut client = self.client().await?;
        match client.initialize(&self.link.profile).await {
            Ok(()) => {}
            Err(refusal @ (Failure::Rpc(_) | Failure::Status(400..=499, _))) => {
                return self.after_refusal(client).await.ok_or(refusal);
            }
            Err(failure) => return Err(failure),
        }
        let is_new_enough = *client.revision == *LAST_WITH_SESSIONS;
        if !is_new_enough || *lock(&self.upstream.eras) == Eras::OnlySessions {
            return Ok(client);
        }
        self.learn(Eras::MaybeBoth);
        if !self.link.profile.has_rounds {
            return Ok(client);
        }
        // A process keeps the era of its first message, and two of them may be in each other's way.
        if matches!(self.upstream.server.address, Address::Command(_)) {
            client.close().await;
            return self.stateless_if_possible().await;
        }
        match self.stateless().await {
            Ok(stateless) => {
                client.close().await;
                Ok(stateless)
            }
            Err(_) => Ok(client),
        }
    }

    async fn after_refusal(&self, mut client: Client) -> Option<Client> {
        if client.discover(&self.link.profile).await.is_ok() {
            self.learn(Eras::OnlyStateless);
            return Some(client);
        }
        let Address::Http(remote) = &self.upstream.server.address else { return None };
        self.old_sse(remote).await.ok()
    }

    async fn stateless_if_possible(&self) -> Result<Client, Failure> {
        let mut client = self.client().await?;
        // The Python SDK answers a method that it does not know with pages of log.
        client.mute(true);
        match client.discover(&self.link.profile).await {
            Ok(()) => {}
            Err(failure) => {
                self.learn(Eras::OnlySessions);
                if !matches!(failure, Failure::Rpc(_)) {
                    client = self.client().await?;
                }
                client.initialize(&self.link.profile).await?;
            }
        }
        client.mute(false);
        Ok(client)
    }

    async fn stateless(&self) -> Result<Client, Failure> {
        let mut client = self.client().await?;
        client.discover(&self.link.profile).await.map(|()| client)
    }

    async fn old_sse(&self, remote: &Remote) -> Result<Client, Failure> {
        let inbox = self.inbox();
        let transport = OldSse::open(self.http(remote, &inbox).await?, &remote.url).await?;
        let mut client = Client::new(Transport::OldSse(transport), inbox);
        client.initialize(&self.link.profile).await.map(|()| client)
    }

    async fn client(&self) -> Result<Client, Failure> {
        let server = &self.upstream.server;
        let inbox = self.inbox();
        let transport = match &server.address {
            Address::Http(remote) => Transport::Http(self.http(remote, &inbox).await?),
            Address::Command(program) => {
                Transport::Process(Process::start(program.command(), &server.stderr, &inbox)?)
            }
        };
        Ok(Client::new(transport, inbox))
    }

    async fn http(&self, remote: &Remote, inbox: &Arc<Inbox>) -> Result<Arc<Http>, Failure> {
        let pool = match self.upstream.connections.get() {
            Some(pool) => pool,
            None => {
                let new = http_pool()?;
                self.upstream.connections.get_or_init(|| new)
            }
        };
        let bearer = match &self.upstream.logins {
            Some(logins) => logins.bearer(self.link.login()).await?,
            None => None,
        };
        Ok(Http::new(pool.clone(), remote.url.clone(), remote.headers.clone(), bearer, inbox))
    }

    fn inbox(&self) -> Arc<Inbox> {
        Inbox::new(self.upstream.setup.limits, self.unasked.clone())
    }

    fn learn(&self, eras: Eras) {
        *lock(&self.upstream.eras) = eras;
    }
}
