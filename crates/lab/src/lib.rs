//! Experiments on what a tool's words, and its contract, do to a model.
//!
//! An [`Experiment`] is checked, then run: each run is one conversation through the library, stored
//! turn by turn in an [`Archive`]. A [`Summary`] grades what is stored, and asks no model.

mod archive;
mod budget;
mod check;
mod endpoint;
mod episode;
mod estimate;
mod experiment;
pub mod file;
mod grade;
mod page;
mod runner;
mod statistics;
mod summary;
mod trace;
mod wire;

pub use self::archive::Archive;
pub use self::budget::Cost;
pub use self::check::{Checked, Difference};
pub use self::estimate::Estimate;
pub use self::experiment::Experiment;
pub use self::runner::{Halt, Progress};
pub use self::summary::{Finding, Row, Summary};
