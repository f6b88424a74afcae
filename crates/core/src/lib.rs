//! Contracts, and every decision that follows from them. No I/O, no clock, no async.
//!
//! A [`Contract`] and the servers' [`Definition`]s compile into a [`Catalog`] of one [`Plan`] per
//! tool. A call is then admitted, dispatched, run by someone else, judged and settled. A decision
//! that needs stored state is a plain function of a [`Txn`](state::Txn), which a driver fills from
//! the store, runs and commits.

pub mod access;
mod answer;
mod caller;
mod catalog;
pub mod contract;
mod definition;
pub mod diff;
mod digest;
pub mod dispatch;
pub mod expr;
mod identity;
mod journal;
pub mod lint;
mod lock;
pub mod recording;
mod route;
pub mod settle;
pub mod state;
mod time;
mod verdict;

pub use answer::{Answer, ToolResult};
pub use caller::{Caller, TaskId};
pub use catalog::{Catalog, Fault, Plan, READ_ONLY, ServerTools, UnknownTool};
pub use contract::Contract;
pub use definition::{Definition, DefinitionError};
pub use identity::Occasion;
pub use journal::{Binding, Entry, Event};
pub use lock::{Lock, LockError};
pub use recording::Recording;
pub use route::Routing;
pub use stipule_schema::{Problem, Repair};
pub use time::Time;
pub use verdict::{Question, Receipt, RuleId, Stage, Status, Verdict};
