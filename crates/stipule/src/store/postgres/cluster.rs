//! The connections to a database, and the thread that they live on. Its spaces share them.

use std::sync::Arc;

use deadpool_postgres::{Client, Manager, Pool, PoolError};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::space::{Space, in_time};
use super::{Postgres, schema, url};
use crate::store::StoreError;
use crate::store::thread::{Lazy, Thread};

const CONNECTIONS: usize = 6;

pub(in crate::store) struct Cluster {
    pub(super) address: String,
    pool: Pool,
    /// The thread ends when the sender is dropped.
    thread: Lazy<(Handle, oneshot::Sender<()>)>,
}

impl Cluster {
    pub fn new(url: &str) -> Result<Arc<Self>, StoreError> {
        let (config, tls) = url::configure(url)?;
        let address = url::address(&config);
        let pool = Pool::builder(Manager::new(config, tls)).max_size(CONNECTIONS).build();
        Ok(Arc::new(Self { address, pool: pool.map_err(StoreError::unavailable)?, thread: Lazy::default() }))
    }

    pub fn space(self: &Arc<Self>, name: &str) -> Postgres {
        Postgres::new(Space::new(Arc::clone(self), name.to_owned()))
    }

    pub async fn spaces(self: &Arc<Self>) -> Result<Vec<Postgres>, StoreError> {
        let cluster = Arc::clone(self);
        let names =
            self.run(in_time(async move { schema::spaces(&mut **cluster.connection().await?).await }));
        let space = |name| Postgres::new(Space::new(Arc::clone(self), name).listed());
        Ok(names.await?.into_iter().map(space).collect())
    }

    pub(super) fn runtime(&self) -> Result<&Handle, StoreError> {
        let started = self.thread.get_or_start(|| {
            let thread = Thread::with_sockets("stipule-postgres")?;
            let runtime = thread.handle();
            let (alive, dropped) = oneshot::channel();
            thread.run(async { _ = dropped.await })?;
            Ok((runtime, alive))
        });
        started.map(|(runtime, _)| runtime)
    }

    /// Does `work` on the cluster's thread.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.runtime()?.spawn(work).await.map_err(StoreError::unavailable)?
    }

    /// A new connection lives on the runtime that asks for it, so this is for the cluster's thread only.
    pub(super) async fn connection(&self) -> Result<Client, StoreError> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error.into(),
            other => StoreError::unavailable(other),
        })
    }
}
