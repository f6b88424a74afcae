//! A thread for large requests, whose reading and checking would hold up every other call.

use std::sync::OnceLock;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use hyper::body::Body;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

/// A body of this size takes a few milliseconds.
const BULKY: u64 = 1 << 20;

/// Its thread starts with the first large request, and ends when this is dropped.
#[derive(Default)]
pub(super) struct BulkLane(OnceLock<mpsc::UnboundedSender<BoxFuture<'static, ()>>>);

impl BulkLane {
    /// Whether a body is large, or does not say.
    pub fn suits(body: &impl Body) -> bool {
        body.size_hint().upper().is_none_or(|size| size > BULKY)
    }

    /// Dropping the future drops `work`.
    pub async fn run<T: Send + 'static>(&self, work: BoxFuture<'static, T>) -> T {
        let (work, outcome) = work.remote_handle();
        if let Err(threadless) = self.0.get_or_init(start).send(work.boxed()) {
            threadless.0.await;
        }
        outcome.await
    }
}

/// The thread only polls. Sockets, timers and whatever the work spawns stay with the runtime.
fn start() -> mpsc::UnboundedSender<BoxFuture<'static, ()>> {
    let ((sender, mut queue), runtime) = (mpsc::unbounded_channel(), Handle::current());
    let all = stream::poll_fn(move |context| queue.poll_recv(context)).for_each_concurrent(None, |work| work);
    let _ = std::thread::Builder::new().name("stipule-bulk".to_owned()).spawn(move || runtime.block_on(all));
    sender
}
