//! Brings a client of either era to one form of request, and its answer back.

mod downgrade;
mod exchange;
mod legacy;
mod modern;
mod parking;

pub(crate) use self::exchange::{Exchange, Outgoing};
pub(crate) use self::legacy::Session;
pub(crate) use self::modern::{describe_client, is_modern};
pub(crate) use self::parking::Parking;

/// The most messages in one batch.
pub(crate) const MAX_BATCH: usize = 1000;

/// The members of a batch, or the error for one that is too long.
pub(crate) fn split_batch(bytes: &bytes::Bytes) -> Option<Result<Vec<bytes::Bytes>, stipule_mcp::Malformed>> {
    let members = stipule_mcp::Message::split_batch(bytes)?;
    Some(if members.len() <= MAX_BATCH {
        Ok(members)
    } else {
        Err(stipule_mcp::Malformed::anonymous(
            stipule_mcp::code::INVALID_REQUEST,
            format_args!("a batch holds at most {MAX_BATCH} messages"),
        ))
    })
}
