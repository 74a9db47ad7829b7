//! Reaches a PostgreSQL server. TLS, where it is used, always checks the server's certificate and name.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Fault, Setting};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A server and how to sign in to it.
#[derive(Clone)]
pub struct Server {
    /// Its address and credentials.
    pub config: tokio_postgres::Config,
    /// What connects to it.
    pub tls: MakeRustlsConnect,
    /// An address that leads to it from any folder, without the password.
    pub address: String,
}

impl Server {
    /// Reads a `postgres://` or `jdbc:postgresql://` address. Without `sslmode`, only this machine is reached in the clear.
    pub fn parse(setting: &Setting) -> Result<Self, Fault> {
        let address = setting.value.trim();
        let address = address.strip_prefix("jdbc:").unwrap_or(address);
        let (base, query) = address.split_once('?').unwrap_or((address, ""));
        if query.contains('@') || base.matches('@').count() > 1 {
            return Err(setting.fault("in a user's name or a password, write `?` as %3F and `@` as %40"));
        }
        let (mut mode, mut root_file, mut passed_on) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=').unwrap_or((pair, "")) {
                ("sslmode", "disable") | ("ssl", "false") => mode = Some(SslMode::Disable),
                ("sslmode", "prefer") => mode = Some(SslMode::Prefer),
                ("sslmode", "require" | "verify-ca" | "verify-full") | ("ssl", "true") => {
                    mode = Some(SslMode::Require)
                }
                ("sslrootcert", path) => root_file = Some(setting.origin.resolve(path)),
                ("currentSchema", schema) => passed_on.push(format!("options=-c%20search_path%3D{schema}")),
                ("ApplicationName", name) => passed_on.push(format!("application_name={name}")),
                _ => passed_on.push(pair.to_owned()),
            }
        }
        let mut config: tokio_postgres::Config =
            format!("{base}?{}", passed_on.join("&")).parse().map_err(|error: tokio_postgres::Error| {
                let cause =
                    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
                // It may quote what is meant as a part of the password.
                let cause = if query.contains("password=") {
                    "an option is wrong, or an `&` in the password is not %26"
                } else {
                    &cause
                };
                setting.fault(format!("this is not a PostgreSQL address: {cause}"))
            })?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let address = without_password(base, query, root_file.as_deref());
        let is_here = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let is_local = config.get_hosts().iter().all(is_here)
            && config.get_hostaddrs().iter().all(|ip| ip.is_loopback());
        let mode =
            mode.unwrap_or(if is_local && root_file.is_none() { SslMode::Disable } else { SslMode::Require });
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config.ssl_mode(mode).connect_timeout(connect_timeout).keepalives_idle(Duration::from_secs(30));

        let mut roots = RootCertStore::empty();
        if let Some(file) = root_file {
            let certificates =
                CertificateDer::pem_file_iter(&file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            roots.add_parsable_certificates(
                certificates
                    .map_err(|error| setting.fault(format!("cannot read {}: {error}", file.display())))?,
            );
        } else if mode != SslMode::Disable {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let tls =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().expect("the provider supports them");
        Ok(Self {
            address,
            config,
            tls: MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth()),
        })
    }

    /// A pool of at most `size` connections, which are made when they are needed.
    pub fn pool(self, size: usize) -> Pool {
        let pool = Pool::builder(Manager::new(self.config, self.tls)).max_size(size).runtime(Runtime::Tokio1);
        pool.create_timeout(Some(2 * CONNECT_TIMEOUT)).build().expect("a runtime is given")
    }
}

fn without_password(base: &str, query: &str, root_file: Option<&std::path::Path>) -> String {
    let (scheme, rest) = base.split_once("://").unwrap_or_default();
    let place = match rest.rsplit_once('@') {
        Some((credentials, place)) => {
            format!("{}@{place}", credentials.split(':').next().unwrap_or_default())
        }
        None => rest.into(),
    };
    let kept = query.split('&').filter(|pair| {
        !pair.is_empty() && !pair.starts_with("password=") && !pair.starts_with("sslrootcert=")
    });
    let root = root_file
        .and_then(|file| std::path::absolute(file).ok())
        .map(|file| format!("sslrootcert={}", file.display()));
    let query = kept.map(String::from).chain(root).collect::<Vec<_>>().join("&");
    format!("{scheme}://{place}?{query}").trim_end_matches('?').into()
}
