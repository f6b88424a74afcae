//! Core through its public interface: contracts with mistakes, lints and routes.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod lint;
mod mistakes;
mod routes;
