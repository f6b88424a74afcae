//! What is remembered between calls, as rows of a versioned key-value table.
//!
//! A decision is a function of a [`Txn`]. Asking it for a row that has not been loaded gives
//! nothing and notes the key; the driver then discards that run, loads the rows and runs the
//! function again. So decisions read like ordinary code, and do no I/O.

pub(crate) mod facts;
pub(crate) mod format1;
pub(crate) mod history;
pub(crate) mod keys;
pub(crate) mod lease;
pub(crate) mod limits;
pub(crate) mod locks;
pub(crate) mod proposals;
pub(crate) mod readings;
mod resolve;
pub(crate) mod task;
pub(crate) mod tokens;
mod txn;
pub(crate) mod writes;

pub use self::facts::Fact;
pub use self::lease::{Host, LEASE, Uptime};
pub use self::proposals::{DecideError, Decided, Proposal};
pub use self::resolve::ResolveError;
pub use self::task::Session;
pub use self::txn::{Batch, End, Key, Put, Query, Row, Scan, Snapshot, Txn, Version};
pub(crate) use self::txn::{StartAgain, Stored};
pub use self::writes::OpenWrite;
