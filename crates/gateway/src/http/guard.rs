//! Keeps web pages from reaching a gateway on loopback, by DNS rebinding or a cross-site request.

use http::HeaderMap;
use http::header::{HOST, ORIGIN};

pub(super) fn check(headers: &HeaderMap) -> Result<(), &'static str> {
    if !headers.get(HOST).and_then(|host| host.to_str().ok()).is_some_and(is_loopback) {
        return Err("the Host header must name this machine: localhost, 127.0.0.1 or [::1]");
    }
    let is_local = |origin: &str| {
        origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://")).is_some_and(is_loopback)
    };
    match headers.get(ORIGIN) {
        Some(origin) if !origin.to_str().is_ok_and(is_local) => {
            Err("requests from other origins are not allowed")
        }
        _ => Ok(()),
    }
}

fn is_loopback(authority: &str) -> bool {
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host);
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    host.eq_ignore_ascii_case("localhost")
        || address.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_this_machine_is_loopback() {
        for host in ["localhost", "LOCALHOST:80", "127.0.0.1:8080", "[::1]", "[::1]:1"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in [
            "localhost.example.com",
            "127.0.0.1.example.com:80",
            "localhost:80@example.com",
            "0.0.0.0",
            "null",
            "",
        ] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
