//! A place that holds states: a folder or a database.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::sqlite::Sqlite;
use super::{Backend, Store, StoreError};

/// The states of every contract in one folder or database.
pub struct States(Place);

enum Place {
    Folder(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(std::sync::Arc<super::postgres::Cluster>),
}

impl States {
    /// Those at `location`, which is a folder or a `postgres://` URL, or else under the user's state directory.
    pub fn open(location: Option<&str>) -> Result<Self, StoreError> {
        Ok(Self(match location {
            #[cfg(feature = "postgres")]
            Some(url) if Store::is_postgres(url) => Place::Postgres(super::postgres::Cluster::new(url)?),
            Some(url) if url.contains("://") => {
                return Err(StoreError::unavailable("it must be a folder or a postgres:// URL"));
            }
            Some(folder) => Place::Folder(folder.into()),
            None => Place::Folder(default_folder()?),
        }))
    }

    /// The state called `name`.
    pub fn named(&self, name: &str) -> Store {
        match &self.0 {
            Place::Folder(folder) => Store::sqlite(folder, name),
            #[cfg(feature = "postgres")]
            Place::Postgres(cluster) => Store::new(Backend::Postgres(cluster.space(name))),
        }
    }

    /// The state of the contract at `path`, which has no name. Every spelling of the path gives the same
    /// state, also after a link in it is swapped, or the file is moved with its text unchanged.
    pub fn of_file(&self, path: &Path) -> Result<Store, StoreError> {
        match &self.0 {
            Place::Folder(folder) => Ok(Store::new(Backend::Sqlite(Sqlite::of_file(folder, path)?))),
            #[cfg(feature = "postgres")]
            Place::Postgres(_) => {
                Err(StoreError::unavailable("PostgreSQL needs the contract to have a `name`"))
            }
        }
    }

    /// Each state that has been used, in order of name.
    pub async fn list(&self) -> Result<Vec<Store>, StoreError> {
        let backends: Vec<Backend> = match &self.0 {
            Place::Folder(folder) => Sqlite::all_in(folder)?.into_iter().map(Backend::Sqlite).collect(),
            #[cfg(feature = "postgres")]
            Place::Postgres(cluster) => cluster.spaces().await?.into_iter().map(Backend::Postgres).collect(),
        };
        let mut stores: Vec<Store> = backends.into_iter().map(Store::new).collect();
        stores.sort_by(|one, other| one.name().cmp(other.name()));
        Ok(stores)
    }
}

pub(super) fn default_folder() -> Result<PathBuf, StoreError> {
    let home = etcetera::choose_base_strategy()
        .map_err(|_| StoreError::unavailable("there is no home directory to keep it in; name a folder"))?;
    Ok(home.state_dir().unwrap_or_else(|| home.data_dir()).join("stipule"))
}
