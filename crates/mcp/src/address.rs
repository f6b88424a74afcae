//! What an address says about who else can see the traffic.

use std::net::IpAddr;

use http::Uri;

/// Whether a host, with or without a port, is this machine.
pub fn is_loopback(authority: &str) -> bool {
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host);
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    host.eq_ignore_ascii_case("localhost") || address.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// Whether a URL is HTTPS, or HTTP that stays on this machine.
pub fn is_confidential(url: &str) -> bool {
    url.parse::<Uri>().is_ok_and(|uri| match uri.scheme_str() {
        Some("https") => true,
        Some("http") => uri.authority().is_some_and(|authority| is_loopback(authority.as_str())),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_loopback() {
        for host in ["localhost", "LOCALHOST:80", "127.0.0.1:8080", "[::1]", "[::1]:1"] {
            assert!(is_confidential(&format!("http://{host}/mcp")), "{host}");
        }
        for host in [
            "localhost.example.com",
            "127.0.0.1.example.com:80",
            "localhost:80@example.com",
            "0.0.0.0",
            "null",
            "",
        ] {
            assert!(!is_loopback(host) && !is_confidential(&format!("http://{host}/mcp")), "{host}");
        }
    }
}
