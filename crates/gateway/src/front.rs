//! Brings a client of either era to one form of request, and its answer back.

mod cancellations;
mod downgrade;
mod exchange;
mod legacy;
mod modern;
mod parking;

pub(crate) use self::exchange::{Exchange, Outgoing};
pub(crate) use self::legacy::Session;
pub(crate) use self::modern::{describe_client, is_modern};
pub(crate) use self::parking::Parking;
