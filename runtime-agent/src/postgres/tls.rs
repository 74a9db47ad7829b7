//! TLS to a server. Where TLS is required, the server's certificate is checked, even under `sslmode=require`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_CE_SUBJECT_ALT_NAME;

/// What an address says about TLS.
#[derive(Default)]
pub(super) struct Tls {
    mode: Option<Mode>,
    /// What JDBC's `ssl` asks for. It counts only without `sslmode`.
    jdbc_mode: Option<Mode>,
    roots: Option<Roots>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    omits_server_name: bool,
    needs_tls13: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

enum Roots {
    System,
    File(PathBuf),
}

pub(super) fn names_a_file(name: &str, value: &str) -> bool {
    match name {
        "sslrootcert" => !["", "system"].contains(&value),
        "sslcert" | "sslkey" => !value.is_empty(),
        _ => false,
    }
}

impl Tls {
    /// Takes a parameter, and says whether it was about TLS.
    pub(super) fn take(&mut self, name: &str, value: &str) -> Result<bool, String> {
        match (name, value) {
            ("sslmode", "disable") => self.mode = Some(Mode::Disable),
            // Both take either kind of connection, and differ only in which they try first.
            ("sslmode", "allow" | "prefer") => self.mode = Some(Mode::Prefer),
            ("sslmode", "require") => self.mode = Some(Mode::Require),
            ("sslmode", "verify-ca") => self.mode = Some(Mode::VerifyCa),
            ("sslmode", "verify-full") => self.mode = Some(Mode::VerifyFull),
            ("sslmode", _) => {
                return Err("`sslmode` is disable, allow, prefer, require, verify-ca or verify-full".into());
            }
            ("ssl", "true" | "") => self.jdbc_mode = Some(Mode::VerifyFull),
            ("ssl", "false") => self.jdbc_mode = Some(Mode::Disable),

            ("sslrootcert" | "sslcert" | "sslkey" | "sslpassword", "")
            | ("sslfactory", "org.postgresql.ssl.LibPQFactory")
            | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
            | ("sslsni", "1") => {}
            ("sslrootcert", "system") | ("sslfactory", "org.postgresql.ssl.DefaultJavaSSLFactory") => {
                self.roots = Some(Roots::System);
            }
            ("sslrootcert", _) => self.roots = Some(Roots::File(value.into())),
            ("sslcert", _) => self.certificate = Some(value.into()),
            ("sslkey", _) => self.key = Some(value.into()),
            ("sslsni", "0") => self.omits_server_name = true,
            ("ssl_min_protocol_version", "TLSv1.3") => self.needs_tls13 = true,
            ("sslfactory", _) => {
                return Err(
                    "`sslfactory` names Java code; name the server's certificate in `sslrootcert`".into()
                );
            }
            // An encrypted key is refused when it is read, in words that do not come near its password.
            ("sslpassword", _) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn mode(&self) -> Option<Mode> {
        self.mode.or(self.jdbc_mode)
    }

    /// Whether TLS is used for a server that `is_local` or is not.
    pub(super) fn ssl_mode(&self, is_local: bool) -> SslMode {
        match self.mode() {
            Some(Mode::Disable) => SslMode::Disable,
            Some(Mode::Prefer) => SslMode::Prefer,
            None if is_local && self.roots.is_none() && self.certificate.is_none() => SslMode::Disable,
            _ => SslMode::Require,
        }
    }

    pub(super) fn connector(&self, mode: SslMode) -> Result<MakeRustlsConnect, String> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = self.verifier(mode, provider.signature_verification_algorithms)?;
        let versions =
            if self.needs_tls13 { &[&rustls::version::TLS13][..] } else { rustls::DEFAULT_VERSIONS };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .expect("the provider supports them")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(_)) => return Err("`sslkey` needs `sslcert`".into()),
            (Some(certificate), key) => builder
                .with_client_auth_cert(
                    certificates(certificate)?,
                    private_key(key.as_ref().unwrap_or(certificate))?,
                )
                .map_err(|error| format!("`sslcert` and `sslkey` cannot be used: {error}"))?,
        };
        config.enable_sni = !self.omits_server_name;
        // A server insists on it under `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn verifier(&self, mode: SslMode, algorithms: WebPkiSupportedAlgorithms) -> Result<Verifier, String> {
        let mut verifier = Verifier {
            algorithms,
            roots: RootCertStore::empty(),
            named: Vec::new(),
            checks_nothing: false,
            checks_name: true,
            checks_name_of_named: self.mode() == Some(Mode::VerifyFull),
        };
        match (&self.roots, mode) {
            (Some(Roots::System), SslMode::Prefer) => {
                return Err("`sslrootcert=system` needs TLS, and this `sslmode` does not insist on it".into());
            }
            (Some(Roots::File(file)), _) => {
                verifier.named = certificates(file)?;
                verifier.roots.add_parsable_certificates(verifier.named.iter().cloned());
                verifier.checks_name = !matches!(self.mode(), Some(Mode::Prefer | Mode::VerifyCa));
            }
            // Whoever could pose as the server could as well decline TLS, which this mode accepts.
            (None, SslMode::Prefer) => verifier.checks_nothing = true,
            (_, SslMode::Disable) => {}
            // Anyone can get a certificate from these roots, so the name is checked under `verify-ca` too.
            _ => {
                verifier.roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
        }
        Ok(verifier)
    }
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(file)?).collect();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| format!("{} holds no PEM certificate", file.display()))
}

/// libpq's users have it as PEM, and JDBC's as DER.
fn private_key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let bytes = read(file)?;
    let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
    key.ok_or_else(|| {
        format!("{} holds no unencrypted private key; `openssl pkey` writes one", file.display())
    })
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    roots: RootCertStore,
    /// The certificates in `sslrootcert`. A server that holds the key of one needs no other signature.
    named: Vec<CertificateDer<'static>>,
    checks_nothing: bool,
    checks_name: bool,
    checks_name_of_named: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.checks_nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(presented)?;
        let is_named = self.named.iter().any(|named| named.as_ref() == presented.as_ref());
        if is_named {
            // `openssl req -x509` marks it as an authority's, which the usual check refuses in a server.
            check_dates(presented, now)?;
        } else {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        let checks_name = if is_named { self.checks_name_of_named } else { self.checks_name };
        let may_use_common_name = !self.named.is_empty();
        if checks_name && !(may_use_common_name && has_only_common_name(presented, host)) {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(certificate: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let certificate = Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    Ok(())
}

/// libpq takes the common name for the host's, in a certificate that lists no other names.
fn has_only_common_name(certificate: &[u8], host: &ServerName<'_>) -> bool {
    let Ok(certificate) = Certificate::from_der(certificate) else { return false };
    let fields = certificate.tbs_certificate;
    let lists_names = fields.extensions.iter().flatten().any(|it| it.extn_id == ID_CE_SUBJECT_ALT_NAME);
    let mut subject = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = subject.find(|attribute| attribute.oid == COMMON_NAME);
    !lists_names
        && common_name.is_some_and(|name| name.value.value().eq_ignore_ascii_case(host.to_str().as_bytes()))
}
