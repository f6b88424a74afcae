//! HTTP/1.1 connections to one origin.
//!
//! A connection is driven by the task that is using it, not by a task of its own. That saves two
//! hand-overs a call, and dropping a response closes its stream, which is how MCP cancels.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tower_service::Service;

use super::failure::{Failure, with_causes};

/// Under the five seconds after which Node and uvicorn close an idle connection. A request that
/// crosses such a close cannot be told from one that ran.
const MAX_IDLE: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

pub(super) struct Pool {
    origin: Uri,
    tcp: HttpConnector,
    tls: Option<HttpsConnector<HttpConnector>>,
    /// Oldest first.
    idle: Mutex<Vec<(Instant, Link)>>,
}

type Driver = http1::Connection<Stream, Full<Bytes>>;

struct Link {
    sender: http1::SendRequest<Full<Bytes>>,
    driver: Option<Pin<Box<Driver>>>,
}

impl Link {
    fn drive(&mut self, context: &mut Context<'_>) {
        if self.driver.as_mut().is_some_and(|driver| driver.as_mut().poll(context).is_ready()) {
            self.driver = None;
        }
    }

    async fn driving<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|context| {
            self.drive(context);
            future.as_mut().poll(context)
        })
        .await
    }
}

impl Pool {
    pub fn new(origin: Uri) -> Result<Arc<Self>, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let tls = if origin.scheme_str() == Some("https") {
            let trusted = HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(rustls::crypto::aws_lc_rs::default_provider());
            let trusted =
                trusted.map_err(|error| format!("cannot load the system's certificates: {error}"))?;
            Some(trusted.https_only().enable_http1().wrap_connector(tcp.clone()))
        } else {
            None
        };
        Ok(Arc::new(Self { origin, tcp, tls, idle: Mutex::default() }))
    }

    pub async fn send(
        self: &Arc<Self>,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<PooledBody>, Failure> {
        loop {
            let reused = self.take_idle();
            let is_new = reused.is_none();
            let mut link = match reused {
                Some(link) => link,
                None => Box::pin(self.connect()).await.map_err(Failure::unreachable)?,
            };
            let response = link.sender.try_send_request(request);
            match link.driving(response).await {
                Ok(response) => {
                    return Ok(response.map(|body| PooledBody {
                        body,
                        link: Some(link),
                        pool: Arc::clone(self),
                    }));
                }
                Err(mut error) => match error.take_message() {
                    Some(unsent) if !is_new => request = unsent,
                    Some(_) => return Err(Failure::unreachable(with_causes(error.error()))),
                    None => return Err(Failure::Lost(with_causes(error.error()))),
                },
            }
        }
    }

    fn take_idle(&self) -> Option<Link> {
        let mut idle = self.idle.lock();
        let now = Instant::now();
        let stale = idle.partition_point(|(since, _)| now - *since > MAX_IDLE);
        idle.drain(..stale);
        idle.pop().map(|(_, link)| link)
    }

    async fn connect(&self) -> Result<Link, String> {
        let connecting = async {
            let stream = match self.tls.clone() {
                Some(mut tls) => tls.call(self.origin.clone()).await.map_err(|error| with_causes(&*error))?,
                None => Stream::Http(
                    self.tcp.clone().call(self.origin.clone()).await.map_err(|error| with_causes(&error))?,
                ),
            };
            let (sender, driver) = http1::handshake(stream).await.map_err(|error| with_causes(&error))?;
            Ok(Link { sender, driver: Some(Box::pin(driver)) })
        };
        timeout(CONNECT_TIMEOUT, connecting).await.unwrap_or_else(|_| Err("connecting timed out".to_owned()))
    }
}

/// A response body that returns its connection to the pool once it has been read to the end.
pub(super) struct PooledBody {
    body: Incoming,
    link: Option<Link>,
    pool: Arc<Pool>,
}

impl Body for PooledBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = &mut *self;
        let mut frame = Pin::new(&mut this.body).poll_frame(context);
        if let (Poll::Pending, Some(link)) = (&frame, &mut this.link) {
            link.drive(context);
            frame = Pin::new(&mut this.body).poll_frame(context);
        }
        let frame = ready!(frame);
        if frame.is_none()
            && let Some(mut link) = this.link.take()
        {
            if !link.sender.is_ready() {
                link.drive(context);
            }
            if link.driver.is_some() {
                this.pool.idle.lock().push((Instant::now(), link));
            }
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
