//! Where a store is.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use cameleer_control_proto::home::Home;

use super::connection::Connection;
use super::error::StoreError;
use super::sqlite::Sqlite;
use super::{Result, sqlite_file};
use crate::fault::Fault;
use crate::options::Setting;

#[derive(Clone)]
pub(crate) enum StoreAddress {
    Memory,
    File(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<super::postgres::Schema>),
}

impl StoreAddress {
    pub(crate) fn usual(home: &Home, name: &str) -> Self {
        Self::File(home.state_dir(name).join("store.db"))
    }

    /// Reads `camel.ai.store`.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables, reason = "only replicas have a lease"))]
    pub(crate) fn parse(
        setting: &Setting,
        home: &Home,
        name: &str,
        lease: Duration,
    ) -> std::result::Result<Self, Fault> {
        const KINDS: &str = "`sqlite`, `memory` or a postgres:// address";
        match setting.value.trim() {
            "sqlite" => Ok(Self::usual(home, name)),
            "memory" => Ok(Self::Memory),
            address
                if ["postgres://", "postgresql://", "jdbc:postgresql://"]
                    .iter()
                    .any(|it| address.starts_with(it)) =>
            {
                #[cfg(feature = "postgres")]
                return crate::postgres::Server::parse(setting)
                    .map(|server| Self::Postgres(super::postgres::Schema::new(server, name, lease).into()));
                #[cfg(not(feature = "postgres"))]
                Err(setting.fault("this host was built without the feature `postgres`"))
            }
            // It may hold a password.
            address if address.contains([':', '=']) => Err(setting.fault(format!("expected {KINDS}"))),
            _ => Err(setting.expected(KINDS)),
        }
    }

    /// Beside a server of `tests/with-postgres`, a store of its own there.
    #[cfg(test)]
    pub(crate) fn for_test(folder: &std::path::Path) -> Self {
        let server = std::env::var("CAMELEER_TEST_POSTGRES").ok().filter(|_| cfg!(feature = "postgres"));
        let setting = Setting::new("camel.ai.store", server.unwrap_or("sqlite".into()));
        Self::parse(&setting, &Home::at(folder), &crate::digest::random_id(12), Duration::from_secs(10))
            .unwrap()
    }

    /// The value of `camel.ai.store` that leads here, without its password.
    pub(crate) fn setting(&self) -> &str {
        match self {
            Self::Memory => "memory",
            Self::File(_) => "sqlite",
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => &schema.server.address,
        }
    }

    pub(crate) fn is_memory(&self) -> bool {
        matches!(self, Self::Memory)
    }

    /// Whether processes on other machines can share it.
    pub(crate) fn is_server(&self) -> bool {
        !matches!(self, Self::Memory | Self::File(_))
    }

    /// It blocks.
    pub(crate) fn exists(&self) -> Result<bool> {
        match self.connect(false) {
            Err(StoreError::Missing) => Ok(false),
            connected => connected.map(|_| true),
        }
    }

    pub(super) fn connect(&self, may_create: bool) -> Result<Box<dyn Connection>> {
        Ok(match self {
            Self::Memory => Box::new(Sqlite::open(None)?),
            Self::File(path) => {
                if !may_create && sqlite_file::is_missing(path) {
                    return Err(StoreError::Missing);
                }
                Box::new(Sqlite::open(Some(path))?)
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                Box::new(super::postgres::Postgres::open((**schema).clone(), may_create)?)
            }
        })
    }
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Memory => f.write_str("in memory"),
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                write!(f, "{}, schema {}", self.setting().split('?').next().unwrap_or_default(), schema.name)
            }
        }
    }
}

impl fmt::Debug for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
