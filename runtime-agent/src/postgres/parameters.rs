//! The parameters of an address, in libpq's and JDBC's spellings. Each is obeyed or refused, unless it only tunes a driver.

use url::form_urlencoded;

use super::tls;
use super::tls::Tls;
use crate::fault::Origin;

/// These tune caches, buffers and the logging of another driver. None changes where a statement runs, or what it does.
const TUNING: &[&str] = &[
    "adaptiveFetch",
    "assumeMinServerVersion",
    "binaryTransfer",
    "binaryTransferDisable",
    "binaryTransferEnable",
    "cancelSignalTimeout",
    "databaseMetadataCacheFields",
    "databaseMetadataCacheFieldsMiB",
    "defaultRowFetchSize",
    "hostRecheckSeconds",
    "logServerErrorDetail",
    "logUnclosedConnections",
    "loggerFile",
    "loggerLevel",
    "maxSendBufferSize",
    "preferQueryMode",
    "prepareThreshold",
    "preparedStatementCacheQueries",
    "preparedStatementCacheSizeMiB",
    "reWriteBatchedInserts",
    "receiveBufferSize",
    "sendBufferSize",
    "sslResponseTimeout",
    "sslcompression",
    "stringtype",
    "tcpNoDelay",
];

#[derive(Default)]
pub(super) struct Parameters {
    pub(super) tls: Tls,
    /// As they were written, but decoded, and with each file's whole path.
    written: Vec<(String, String)>,
    /// By the names that tokio-postgres knows. Of two with one name, it takes the last.
    translated: Vec<(String, String)>,
    /// The server's command-line options, to which several parameters add.
    options: Vec<String>,
}

impl Parameters {
    pub(super) fn read(query: &str, is_jdbc: bool, origin: &Origin) -> Result<Self, String> {
        let mut parameters = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            // JDBC reads a plus as a space. In a password or a path it is far more often meant as a plus.
            let has_spaces =
                ["options=", "ApplicationName=", "currentSchema="].iter().any(|it| pair.starts_with(it));
            let pair = if is_jdbc && has_spaces { pair.to_owned() } else { pair.replace('+', "%2B") };
            for (name, mut value) in form_urlencoded::parse(pair.as_bytes()).into_owned() {
                if tls::names_a_file(&name, &value) {
                    let path = origin.resolve(&value);
                    value = std::path::absolute(&path).unwrap_or(path).display().to_string();
                }
                if !parameters.tls.take(&name, &value)? {
                    parameters.translate(&name, &value)?;
                }
                parameters.written.push((name, value));
            }
        }
        // The driver knows a primary only by its taking writes.
        let wants_primary =
            parameters.translated.contains(&("target_session_attrs".into(), "read-write".into()));
        let is_read_only = parameters.written.contains(&("readOnly".into(), "true".into()));
        if is_read_only && wants_primary {
            return Err("`readOnly=true` cannot be combined with asking for the primary server".into());
        }
        Ok(parameters)
    }

    fn translate(&mut self, name: &str, value: &str) -> Result<(), String> {
        match (name, value) {
            ("options", _) => self.options.push(value.into()),
            ("currentSchema", _) => self.set_on_server("search_path", value),
            ("readOnly", "true") => self.set_on_server("default_transaction_read_only", "on"),
            ("socketTimeout" | "queryTimeout", _) => {
                let seconds: u32 = value.parse().map_err(|_| format!("`{name}` is a number of seconds"))?;
                if seconds > 0 {
                    self.set_on_server("statement_timeout", &format!("{seconds}s"));
                }
            }

            ("ApplicationName", _) => self.pass("application_name", value),
            ("fallback_application_name", _) => {
                self.translated.insert(0, ("application_name".into(), value.into()))
            }
            ("connectTimeout" | "loginTimeout", _) => self.pass("connect_timeout", value),
            ("channelBinding", _) => self.pass("channel_binding", value),
            ("sslNegotiation", _) => self.pass("sslnegotiation", value),
            ("keepalives_count", _) => self.pass("keepalives_retries", value),
            ("tcpKeepAlive", "true") => self.pass("keepalives", "1"),
            ("tcpKeepAlive", "false") => self.pass("keepalives", "0"),
            ("loadBalanceHosts", "true") => self.pass("load_balance_hosts", "random"),
            ("targetServerType" | "target_session_attrs", _) => {
                let wanted = match value {
                    "primary" | "master" | "preferPrimary" => "read-write",
                    "secondary" | "slave" | "standby" => "read-only",
                    "preferSecondary" | "preferSlave" | "prefer-standby" => "any",
                    other => other,
                };
                self.pass("target_session_attrs", wanted);
            }

            // These ask for what is done anyway.
            ("readOnly" | "loadBalanceHosts", "false")
            | ("readOnlyMode", "transaction" | "always")
            | ("autosave", "never" | "conservative")
            | ("gssencmode" | "gssEncMode", "disable" | "allow" | "prefer")
            | ("client_encoding", "UTF8" | "utf8" | "UTF-8" | "utf-8" | "auto")
            | ("protocolVersion", "3" | "3.0") => {}
            _ if TUNING.contains(&name) => {}
            // The driver refuses what it does not know, by name.
            _ => self.pass(name, value),
        }
        Ok(())
    }

    fn pass(&mut self, name: &str, value: &str) {
        self.translated.push((name.into(), value.into()));
    }

    fn set_on_server(&mut self, name: &str, value: &str) {
        let escaped = value.replace('\\', "\\\\").replace(' ', "\\ ");
        self.options.push(format!("-c {name}={escaped}"));
    }

    pub(super) fn has(&self, wanted: &str) -> bool {
        self.written.iter().any(|(name, _)| name == wanted)
    }

    /// The query that tokio-postgres is to read.
    pub(super) fn for_driver(&self) -> String {
        let options = (!self.options.is_empty()).then(|| ("options".to_owned(), self.options.join(" ")));
        query(self.translated.iter().chain(&options))
    }

    /// A query that means the same from any folder, and may be stored and shown.
    pub(super) fn without_secrets(&self) -> String {
        query(self.written.iter().filter(|(name, _)| !name.ends_with("password")))
    }
}

fn query<'a>(pairs: impl Iterator<Item = &'a (String, String)>) -> String {
    let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    encoded.replace('+', "%20").replace("%2F", "/")
}
