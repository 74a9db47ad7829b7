//! `host`: whom an address leads to. One that programs would read in different ways has no answer.

use url::{Host, Url};

/// In lower case and in ASCII, without a last dot. An address without a scheme may be an e-mail address too.
pub(super) fn of(address: &str) -> Result<String, &'static str> {
    const UNCLEAR: &str = "an address has no clear host";
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let before_path = if scheme.is_empty() { rest } else { rest.split('/').next().unwrap_or_default() };
    let is_odd = |c: char| c == '\\' || c.is_whitespace() || c.is_control();
    let is_plain_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let has_hidden_host = before_path.split_once('@').is_some_and(|(user, host)| {
        host.contains('@')
            || user.contains(['/', '?', '#', ',', ';'])
            || (scheme.is_empty() && user.contains(':'))
    });
    if before_path.is_empty() || before_path.starts_with('/') || before_path.contains(is_odd) {
        return Err(UNCLEAR);
    }
    if !is_plain_scheme || has_hidden_host {
        return Err(UNCLEAR);
    }
    // Under another scheme, the host would stay as it was spelt.
    let url = Url::parse(&format!("http://{rest}")).map_err(|_| UNCLEAR)?;
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match url.host() {
        Some(Host::Domain(name)) if is_name(name) => Ok(name.trim_end_matches('.').to_owned()),
        Some(Host::Ipv4(number)) => Ok(number.to_string()),
        Some(Host::Ipv6(number)) => Ok(number.to_canonical().to_string()),
        _ => Err(UNCLEAR),
    }
}
