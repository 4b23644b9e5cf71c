//! What decides whether a secret may be sent to an address without TLS.

use std::net::IpAddr;

use url::Url;

/// The host, without the brackets of an IPv6 address.
pub fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

/// A name could resolve to anything, so among names only `localhost` counts.
pub fn is_loopback(url: &Url) -> bool {
    let host = bare_host(url);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
