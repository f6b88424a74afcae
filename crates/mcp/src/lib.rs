//! MCP on the wire, and connections to servers.
//!
//! Only the fields that routing needs are read; the rest travels as the text it came in. An
//! [`Upstream`] takes a [`Request`] in the form of revision 2026-07-28 and sends it in whichever
//! revision its server speaks. What the server says meanwhile goes to the request's [`Peer`].

mod address;
mod error;
pub mod headers;
mod lines;
mod message;
pub mod meta;
mod peer;
mod revision;
mod upstream;

pub use address::{is_confidential, is_loopback};
pub use error::{RpcError, code};
pub use lines::{Line, Lines, write_lines};
pub use message::{
    MAX_MESSAGE_BYTES, Malformed, Message, Notification, Reply, Request, input_required, needs_input,
};
pub use peer::{Client, Event, LogLevel, Peer, Question};
pub use revision::{Era, Revision};
pub use upstream::{
    Audience, Change, Credential, Failure, Launch, Location, Remote, ServerInfo, Token, Upstream, Watch,
    with_causes,
};

/// Spawns work from a destructor, which may run while the runtime is shutting down.
pub fn spawn_from_drop(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(work);
    }
}

/// Goes to the back of the run queue, just before a write. The writes of all the calls that are
/// ready then leave together, and the process that reads them is woken once instead of once each.
/// Tokio's own yield would also poll for I/O.
pub async fn let_others_run() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return std::task::Poll::Ready(());
        }
        context.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}
