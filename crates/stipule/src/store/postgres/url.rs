//! Reads a database's URL.

use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::StoreError;

/// Reads a libpq URL. A certificate is always verified, and a host on another machine needs one unless `sslmode` says otherwise.
pub(super) fn configure(url: &str) -> Result<(Config, MakeRustlsConnect), StoreError> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (roots, options): (Vec<&str>, Vec<&str>) = query
        .split('&')
        .filter(|option| !option.is_empty())
        .partition(|option| option.starts_with("sslrootcert="));
    let options = options
        .join("&")
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = format!("{address}?{options}").parse()?;
    config.application_name("stipule").keepalives_idle(Duration::from_secs(30));

    let root_file = roots.last().and_then(|option| option.strip_prefix("sslrootcert="));
    if !options.contains("sslmode=") {
        let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if name != "localhost" && !name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()));
        let stays_here = root_file.is_none() && config.get_hosts().iter().all(is_local);
        config.ssl_mode(if stays_here { SslMode::Disable } else { SslMode::Require });
    }
    let mut trusted = rustls::RootCertStore::empty();
    trusted.add_parsable_certificates(match root_file.filter(|file| *file != "system") {
        _ if config.get_ssl_mode() == SslMode::Disable => Vec::new(),
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| StoreError::unavailable(format!("{file}: {error}")))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let tls =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .map_err(StoreError::unavailable)?
        .with_root_certificates(trusted)
        .with_no_client_auth();
    Ok((config, MakeRustlsConnect::new(tls)))
}
