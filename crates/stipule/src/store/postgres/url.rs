//! Reads a libpq URL. A certificate is always verified, and a host on another machine needs one unless
//! `sslmode` says otherwise.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::StoreError;

/// The options that name files, which tokio-postgres does not take.
#[derive(Default, PartialEq)]
struct TlsFiles {
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

pub(super) fn configure(url: &str) -> Result<(Config, MakeRustlsConnect), StoreError> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let mut files = TlsFiles::default();
    let mut options = Vec::new();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let file = |name| Some(percent_decode_str(name).decode_utf8_lossy().into_owned());
        match option.split_once('=') {
            Some(("sslrootcert", name)) => files.roots = file(name),
            Some(("sslcert", name)) => files.certificate = file(name),
            Some(("sslkey", name)) => files.key = file(name),
            Some(("sslmode", "verify-full" | "verify-ca")) => options.push("sslmode=require"),
            _ => options.push(option),
        }
    }
    let mut config: Config = format!("{address}?{}", options.join("&")).parse()?;
    config.application_name("stipule").keepalives_idle(Duration::from_secs(30));
    if !options.iter().any(|option| option.starts_with("sslmode=")) {
        let stays_here = files == TlsFiles::default() && config.get_hosts().iter().all(is_local);
        config.ssl_mode(if stays_here { SslMode::Disable } else { SslMode::Require });
    }
    let files = (config.get_ssl_mode() != SslMode::Disable).then_some(files);
    Ok((config, MakeRustlsConnect::new(tls(files)?)))
}

/// What tells one set of tables from another. It leaves out the password, which a digest would let be guessed.
pub(super) fn address(config: &Config) -> String {
    let server = (config.get_hosts(), config.get_hostaddrs(), config.get_ports());
    format!("{server:?}{:?}", (config.get_dbname(), config.get_user(), config.get_options()))
}

fn is_local(host: &Host) -> bool {
    let is_loopback = |name: &str| name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    !matches!(host, Host::Tcp(name) if name != "localhost" && !is_loopback(name))
}

/// With no `files`, TLS is off and nothing is read.
fn tls(files: Option<TlsFiles>) -> Result<ClientConfig, StoreError> {
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(match files.as_ref().map(|files| files.roots.as_deref()) {
        None => Vec::new(),
        Some(None | Some("system")) => rustls_native_certs::load_native_certs().certs,
        Some(Some(file)) => certificates(file)?,
    });
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(StoreError::unavailable)?
        .with_root_certificates(trusted);
    let TlsFiles { certificate, key, .. } = files.unwrap_or_default();
    match (certificate, key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (None, Some(_)) => Err(StoreError::unavailable("`sslkey` needs `sslcert`")),
        (Some(certificate), key) => builder
            .with_client_auth_cert(
                certificates(&certificate)?,
                private_key(key.as_ref().unwrap_or(&certificate))?,
            )
            .map_err(|error| StoreError::unavailable(format_args!("`sslcert` and `sslkey`: {error}"))),
    }
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.map_err(|error| StoreError::unavailable(format_args!("{file}: {error}")))
}

/// The parser's own errors can quote a line of the key, so they are not passed on.
fn private_key(file: &str) -> Result<PrivateKeyDer<'static>, StoreError> {
    PrivateKeyDer::from_pem_file(file).map_err(|error| match error {
        pem::Error::Io(error) => StoreError::unavailable(format_args!("`sslkey` cannot be read: {error}")),
        _ => StoreError::unavailable("`sslkey` must name a private key in PEM that is not encrypted"),
    })
}
