//! The built binary, between real clients and real servers. Effects are counted at the server.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod access;
mod api;
mod approvals;
mod bridging;
mod chaos;
mod check;
mod commands;
mod contracts;
mod diff;
mod evidence;
mod expressions;
mod isolation;
mod locking;
mod recordings;
mod reference;
mod reload;
mod repeats;
mod servers;
mod state;
mod strictness;
mod support;
mod telemetry;
mod transport;
mod writes;
