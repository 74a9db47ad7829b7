//! The one HTTP listener.

mod config;
mod guard;

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request};
use axum::response::{IntoResponse, Response};
use cameleer_control_proto::reply::Reply;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

pub use self::config::ServerConfig;

/// What answers every request for one path.
pub(crate) type Handler = Box<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// Everything that is served.
pub(crate) struct Site {
    pub(crate) config: ServerConfig,
    /// These go before the router, which costs each request several copies and allocations.
    pub(crate) handlers: Vec<(String, Handler)>,
    pub(crate) router: Router,
}

pub(crate) struct Listener(std::net::TcpListener);

impl Listener {
    pub(crate) async fn bind(config: &ServerConfig) -> io::Result<Self> {
        // It is given to a runtime only where it is served.
        TcpListener::bind(config.address).await?.into_std().map(Self)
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
        let (site, connections) = (Arc::new(site), TaskTracker::new());
        while let Some((stream, _)) =
            closing.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
        {
            connections.spawn(Arc::clone(&site).converse(stream, closing.child_token()));
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }
}

impl Site {
    async fn converse(self: Arc<Self>, stream: TcpStream, closing: CancellationToken) {
        // Small answers would otherwise wait 40 ms for an acknowledgement.
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request| self.answer(request).map(Ok::<_, Infallible>));
        let mut connection = pin!(
            hyper::server::conn::http1::Builder::new()
                .writev(false)
                .serve_connection(TokioIo::new(stream), service)
        );
        // A connection that fails is its client's affair.
        if closing.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    fn answer(&self, request: Request<Incoming>) -> BoxFuture<'static, Response> {
        if let Err((status, error)) = guard::check(&self.config, request.headers()) {
            return std::future::ready((status, axum::Json(Reply::<()>::Error(error))).into_response())
                .boxed();
        }
        let mut request = request.map(Body::new);
        if let Some((_, handler)) = self.handlers.iter().find(|(path, _)| path == request.uri().path()) {
            return handler(request);
        }
        DefaultBodyLimit::max(self.config.max_body_size).apply(&mut request);
        self.router.clone().oneshot(request).map(IntoResponse::into_response).boxed()
    }
}
