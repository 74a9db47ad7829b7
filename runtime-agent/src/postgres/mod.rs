//! Reaches a PostgreSQL server, by an address as libpq or the JDBC driver takes it.

mod parameters;
mod tls;

use std::net::IpAddr;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::parameters::Parameters;
use crate::fault::Fault;
use crate::options::Setting;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A network that drops idle connections is noticed soon, and kept from doing so.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// A server and how to sign in to it.
#[derive(Clone)]
pub struct Server {
    /// Its address and credentials.
    pub config: Config,
    /// What connects to it.
    pub tls: MakeRustlsConnect,
    /// An address that leads to it from any folder, without the password.
    pub address: String,
}

impl Server {
    /// Reads a `postgres://` or `jdbc:postgresql:` address. Without `sslmode`, only this machine is reached in the clear.
    pub fn parse(setting: &Setting) -> Result<Self, Fault> {
        let written = setting.value.trim();
        let (base, query) = written.split_once('?').unwrap_or((written, ""));
        // Otherwise a part of the password would be taken for the host, and be shown.
        let is_credential = |pair: &str| pair.starts_with("user=") || pair.starts_with("password=");
        let has_stray_at = query.split('&').any(|pair| pair.contains('@') && !is_credential(pair));
        if has_stray_at || base.matches('@').count() > 1 {
            return Err(setting.fault("in a user's name or a password, write `?` as %3F and `@` as %40"));
        }
        let not_an_address = |cause: String| {
            // The cause may quote what is meant as a part of the password.
            let cause = if query.contains("password=") {
                "a parameter is wrong, or an `&` in the password is not %26"
            } else {
                &cause
            };
            setting.fault(format!("this is not a PostgreSQL address: {cause}"))
        };

        let is_jdbc = base.starts_with("jdbc:");
        let base = base.strip_prefix("jdbc:").map_or_else(|| base.to_owned(), with_host);
        let parameters = Parameters::read(query, is_jdbc, &setting.origin).map_err(not_an_address)?;
        let mut config =
            format!("{base}?{}", parameters.for_driver()).parse::<Config>().map_err(|error| {
                let cause = std::error::Error::source(&error);
                not_an_address(cause.map_or_else(|| error.to_string(), ToString::to_string))
            })?;

        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if !parameters.has("keepalives_idle") {
            config.keepalives_idle(KEEPALIVE);
        }
        let mode = if is_unix_socket(&config) {
            SslMode::Disable
        } else {
            parameters.tls.ssl_mode(is_local(&config))
        };
        config.ssl_mode(mode);

        let tls = parameters.tls.connector(mode).map_err(|problem| setting.fault(problem))?;
        let address = format!("{}?{}", without_password(&base), parameters.without_secrets());
        Ok(Self { config, tls, address: address.trim_end_matches('?').into() })
    }

    /// A pool of at most `size` connections, which are made when they are needed.
    pub fn pool(self, size: usize) -> Pool {
        // The driver's own timeout is for each host, and does not cover signing in.
        let attempts = u32::try_from(self.config.get_hosts().len() + 1).unwrap_or(u32::MAX);
        let timeout = self.config.get_connect_timeout().map(|each| each.saturating_mul(attempts));
        let pool = Pool::builder(Manager::new(self.config, self.tls)).max_size(size).runtime(Runtime::Tokio1);
        pool.create_timeout(timeout).build().expect("a runtime is given")
    }
}

/// JDBC takes an address without a host to mean this machine.
fn with_host(base: &str) -> String {
    let (scheme, rest) = base.split_once(':').unwrap_or((base, ""));
    match rest.strip_prefix("//") {
        Some(place) if !place.is_empty() && !place.starts_with('/') => base.to_owned(),
        _ => format!("{scheme}://localhost/{}", rest.trim_start_matches('/')),
    }
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// A server offers no TLS on its socket file, so libpq pays no heed to `sslmode` there.
fn is_unix_socket(config: &Config) -> bool {
    config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)))
}

fn without_password(base: &str) -> String {
    let (scheme, rest) = base.split_once("://").unwrap_or_default();
    match rest.rsplit_once('@') {
        Some((credentials, place)) => {
            let user = credentials.split(':').next().unwrap_or_default();
            format!("{scheme}://{user}@{place}")
        }
        None => base.into(),
    }
}
