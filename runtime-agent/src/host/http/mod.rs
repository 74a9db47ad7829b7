//! The one HTTP listener. No client can use it up: `pool` bounds the connections, `seat` shares them out among
//! principals, and `body` bounds the memory that requests take.

mod backpressure;
mod body;
mod config;
mod cors;
mod guard;
mod outgoing;
mod pool;
mod refusal;
mod seat;
mod site;
mod visit;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

pub use self::body::RequestBody;
pub use self::config::ServerConfig;
use self::pool::Pool;
pub use self::refusal::OverLimit;
pub use self::seat::Seat;
pub use self::site::Mount;
pub(crate) use self::site::Site;
pub use self::visit::Visit;

/// How many connections may wait in the kernel, where they cost no descriptor. It is the most that Linux grants by default.
const BACKLOG: u32 = 4096;

pub(crate) struct Listener(std::net::TcpListener);

impl Listener {
    pub(crate) fn bind(config: &ServerConfig) -> io::Result<Self> {
        let socket = if config.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // A restart must not wait for the last process's connections to time out.
        socket.set_reuseaddr(true)?;
        socket.bind(config.address)?;
        // It is given to a runtime only where it is served.
        socket.listen(BACKLOG)?.into_std().map(Self)
    }

    /// The base address at which this machine reaches it.
    pub(crate) fn url(&self) -> io::Result<String> {
        let bound = self.0.local_addr()?;
        let ip = match bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        Ok(format!("http://{}", SocketAddr::new(ip, bound.port())))
    }

    /// Serves until `closing`, and then until the answers on their way are out.
    pub(crate) async fn serve(self, site: Site, closing: CancellationToken) {
        let mut listener = match TcpListener::from_std(self.0) {
            Ok(listener) => listener,
            Err(error) => return tracing::error!("the listener has failed: {error}"),
        };
        let mut pool = Pool::new(&site.config, site.max_json_values);
        let site = Arc::new(site);
        let mut ticks = tokio::time::interval(pool::TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // The next connection to be served. Accepting it is the only way to learn that somebody waits for room.
        let mut newcomer = None;
        loop {
            tokio::select! {
                biased;
                () = closing.cancelled() => break,
                _ = ticks.tick(), if !pool.is_empty() => pool.tick(),
                Some(()) = pool.one_ended() => {}
                (stream, _) = axum::serve::Listener::accept(&mut listener), if newcomer.is_none() => {
                    newcomer = Some(stream);
                }
            }
            if let Some(stream) = newcomer.take_if(|_| pool.has_room()) {
                pool.add(|visit| Arc::clone(&site).converse(stream, visit, closing.child_token()));
            } else if newcomer.is_some() {
                pool.make_room();
            }
        }
        drop(listener);
        drop(newcomer);
        while pool.one_ended().await.is_some() {}
    }
}
