//! The pools of connections. An idle connection holds a descriptor too, so a server gets a pool only together with the
//! descriptors for it. Connections to any further server are closed after their response.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use cameleer_runtime_agent::limits::descriptors;
use futures_util::FutureExt;
use reqwest::{Client, redirect};
use tokio::sync::SemaphorePermit;
use url::{Origin, Url};

#[derive(Default)]
pub(crate) struct HttpClients(Mutex<Pools>);

#[derive(Default)]
struct Pools {
    /// By their connect timeout, and how many idle connections they keep to a server.
    clients: HashMap<(Duration, u8), Client>,
    /// The servers that have a pool in the client with this connect timeout.
    pooled: HashMap<(Origin, Duration), SemaphorePermit<'static>>,
}

impl HttpClients {
    pub(super) fn get(&self, url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
        let mut pools = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = pools.idle_connections(url.origin(), connect_timeout);
        if let Some(client) = pools.clients.get(&(connect_timeout, idle)) {
            return Ok(client.clone());
        }
        let client = Client::builder()
            .connect_timeout(connect_timeout)
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_max_idle_per_host(idle.into())
            // Servers close idle connections after as little as five seconds, and a request that meets that has an unknown outcome.
            .pool_idle_timeout(Duration::from_secs(4))
            .user_agent(concat!("cameleer/", env!("CARGO_PKG_VERSION")))
            .build()?;
        pools.clients.insert((connect_timeout, idle), client.clone());
        Ok(client)
    }
}

impl Pools {
    /// How many idle connections to `server` may be kept.
    fn idle_connections(&mut self, server: Origin, connect_timeout: Duration) -> u8 {
        // All pools together get a quarter of what calls may open, which is enough for eight servers or more.
        let budget = descriptors::half() / 4;
        let size = u8::try_from(budget / 8).unwrap_or(u8::MAX);
        let key = (server, connect_timeout);
        if self.pooled.contains_key(&key) {
            return size;
        }
        let has_room = size > 0 && (self.pooled.len() + 1) * usize::from(size) <= budget;
        let Some(permit) = has_room.then(|| descriptors::for_call(size).now_or_never()).flatten() else {
            return 0;
        };
        self.pooled.insert(key, permit);
        size
    }
}
