//! Core through its public interface: contracts with mistakes, lints and routes.

#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::unreachable,
    reason = "a test fails by panicking"
)]

mod lint;
mod mistakes;
mod routes;
