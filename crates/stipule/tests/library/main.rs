//! The library in an agent's own loop, through its public interface.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod calendar;
mod clocks;
mod functions;
mod offers;
mod stops;
mod turns;
