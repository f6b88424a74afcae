//! The pool, TLS, and the tables' first use.

use std::error::Error;
use std::time::Duration;

use deadpool_postgres::{Client, Manager, Pool, PoolError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::{FORMAT, StoreError};

const CONNECTIONS: usize = 6;
/// How long connecting and one statement may take together.
const PATIENCE: Duration = Duration::from_secs(5);
/// Keeps two replicas from creating the tables at once. Any number would do.
const SETUP_LOCK: i64 = 0x7374_6970_756c_6531;

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        // A server's `DETAIL` can quote a row, and so an argument.
        let cause = error
            .as_db_error()
            .map(|db| db.message().to_owned())
            .or_else(|| error.source().map(ToString::to_string));
        Self::Unavailable(cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
    }
}

pub(super) struct Database {
    pool: Pool,
    name: String,
    space: OnceCell<i32>,
}

impl Database {
    pub fn new(url: &str, name: &str) -> Result<Self, StoreError> {
        let (config, tls) = configure(url)?;
        let pool =
            Pool::builder(Manager::new(config, tls)).max_size(CONNECTIONS).build().map_err(unavailable)?;
        Ok(Self { pool, name: name.to_owned(), space: OnceCell::new() })
    }

    /// Runs a statement whose first parameter is the space.
    pub async fn query(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
        let mut client = None;
        let running = async {
            let client = client.insert(self.pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => error.into(),
                other => unavailable(other),
            })?);
            let space = *self.space.get_or_try_init(|| set_up(client, &self.name)).await?;
            let statement = client.prepare_cached(sql).await?;
            Ok(client.query(&statement, &[&[&space as &(dyn ToSql + Sync)], parameters].concat()).await?)
        };
        timeout(PATIENCE, running).await.unwrap_or_else(|_| {
            // It may be stuck behind that statement for good.
            drop(client.map(Client::take));
            Err(unavailable("PostgreSQL did not answer in time"))
        })
    }
}

fn unavailable(reason: impl ToString) -> StoreError {
    StoreError::Unavailable(reason.to_string())
}

async fn set_up(client: &mut Client, name: &str) -> Result<i32, StoreError> {
    let transaction = client.transaction().await?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&SETUP_LOCK]).await?;
    let exists = "SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'stipule_format' AND schemaname = ANY (current_schemas(false)))";
    if !transaction.query_one(exists, &[]).await?.try_get(0)? {
        transaction.batch_execute(include_str!("../postgres.sql")).await?;
        transaction.execute("INSERT INTO stipule_format VALUES ($1)", &[&FORMAT]).await?;
    }
    match transaction.query_one("SELECT version FROM stipule_format", &[]).await?.try_get(0)? {
        FORMAT => {}
        newer => return Err(StoreError::NewerFormat(newer)),
    }
    let add = "INSERT INTO stipule_spaces (name) SELECT $1 WHERE NOT EXISTS (SELECT FROM stipule_spaces WHERE name = $1)";
    transaction.execute(add, &[&name]).await?;
    let space =
        transaction.query_one("SELECT id FROM stipule_spaces WHERE name = $1", &[&name]).await?.try_get(0)?;
    transaction.commit().await?;
    Ok(space)
}

/// Reads a libpq URL. A certificate is always verified, and a host on another machine needs one unless `sslmode` says otherwise.
fn configure(url: &str) -> Result<(Config, MakeRustlsConnect), StoreError> {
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
    // The commit function reads rows after it has taken its lock, and must see what was committed before that.
    let settings = format!(
        r"{} -c default_transaction_isolation=read\ committed",
        config.get_options().unwrap_or_default()
    );
    config.options(settings);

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
            .map_err(|error| unavailable(format!("{file}: {error}")))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let tls =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .map_err(unavailable)?
        .with_root_certificates(trusted)
        .with_no_client_auth();
    Ok((config, MakeRustlsConnect::new(tls)))
}
