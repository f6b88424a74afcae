//! The gateway on standard input and output, for one client.

mod streams;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use stipule_json::Raw;
use stipule_mcp::{
    Audience, Client, Line, Lines, Malformed, Message, Request, Revision, RpcError, write_lines,
};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::front::{self, Exchange, Outgoing, Session};
use crate::gateway::StartError;
use crate::live::Live;
use crate::origin::Origin;

/// Messages that may wait for a slow client.
const OUTPUT_BACKLOG: usize = 256;
/// Past this many requests in flight, more are refused.
const MAX_IN_FLIGHT: usize = 10_000;
/// How long requests that came before the end of input get to finish.
const LAST_ANSWERS: Duration = Duration::from_secs(10);

/// Serves until the input ends or `stop` is ready, then [stops](crate::Gateway::stop) the gateway.
pub async fn serve(live: &Arc<Live>, stop: impl Future<Output = ()>) -> Result<(), StartError> {
    let (output, mut queue) = mpsc::channel(OUTPUT_BACKLOG);
    let mut writer = tokio::spawn(write_lines(streams::output(), move |context, batch| {
        queue.poll_recv_many(context, batch, OUTPUT_BACKLOG)
    }));
    let mut connection = Connection {
        live: Arc::clone(live),
        session: Session::anonymous(Revision::NEWEST_LEGACY),
        output,
        requests: TaskTracker::new(),
        capacity: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
        initialized: None,
    };
    let requests = connection.requests.clone();
    let serving = async {
        let mut lines = Lines::new(streams::input());
        while let Some(line) = lines.next().await {
            connection.receive(line).await;
        }
        requests.close();
        // With no client at all, this still checks the contract against its servers.
        let gateway = live.current();
        gateway.gate.abandon_all();
        let last = timeout(LAST_ANSWERS, async { tokio::join!(gateway.ready(), requests.wait()) }).await;
        last.map_or(Ok(()), |(started, ())| started)
    };
    let cannot_start = async {
        let started = live.current().tools.started.wait().await.clone();
        match started {
            Err(error) => error,
            Ok(()) => std::future::pending().await,
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        error = cannot_start => Err(error),
        () = stop => Ok(()),
        _ = &mut writer => Ok(()),
    };
    live.current().gate.abandon_all();
    live.current().stop().await;
    requests.close();
    let flushed = async {
        requests.wait().await;
        connection.session.requests.cancel_all();
        drop(connection);
        if !writer.is_finished() {
            let _ = writer.await;
        }
    };
    let _ = timeout(Duration::from_secs(2), flushed).await;
    outcome
}

struct Connection {
    live: Arc<Live>,
    /// A modern client has one too, only so that its requests can be cancelled.
    session: Arc<Session>,
    output: mpsc::Sender<Bytes>,
    requests: TaskTracker,
    capacity: Arc<Semaphore>,
    /// Lets out what a legacy client hears outside requests, which must wait for the handshake to end.
    initialized: Option<oneshot::Sender<()>>,
}

impl Connection {
    async fn receive(&mut self, line: Line) {
        let bytes = match line {
            Line::Whole(bytes) => bytes,
            Line::TooLong => return self.reject(Malformed::too_large()).await,
        };
        let Ok(slot) = Arc::clone(&self.capacity).try_acquire_owned() else {
            return self.receive_when_full(bytes).await;
        };
        let output = self.output.clone();
        match Message::split_batch(&bytes) {
            Some(Err(too_long)) => self.reject(too_long).await,
            Some(Ok(members)) => {
                let messages = Exchange::batch(
                    members.into_iter().filter_map(|member| self.accept(Message::parse(member))).collect(),
                );
                self.requests.spawn(messages.for_each(move |message| {
                    let (output, _slot) = (output.clone(), &slot);
                    async move { _ = output.send(message).await }
                }));
            }
            None => {
                let message = Message::parse(bytes);
                // A subscription has no answer to wait for.
                let never_ends = matches!(&message, Ok(Message::Request { method, .. }) if method == "subscriptions/listen");
                let id = if let Ok(Message::Request { id, .. }) = &message { id.clone() } else { Raw::NULL };
                let Some(exchange) = self.accept(message) else { return };
                let is_legacy = exchange.is_cancellable();
                let pumping = async move { (pump(exchange, output).await, drop(slot)).0 };
                match (is_legacy, never_ends) {
                    (true, _) => drop(self.requests.spawn(pumping)),
                    (false, false) => drop(self.requests.spawn(self.session.requests.register(&id, pumping))),
                    (false, true) => drop(tokio::spawn(self.session.requests.register(&id, pumping))),
                }
            }
        }
    }

    /// Cancellations and answers must still get through, since they are what makes room.
    async fn receive_when_full(&mut self, bytes: Bytes) {
        match Message::parse(bytes) {
            Ok(Message::Request { id, .. }) => {
                let error =
                    RpcError::internal(format_args!("more than {MAX_IN_FLIGHT} requests are in flight"));
                self.reject(Malformed { id, is_response: false, error }).await;
            }
            Ok(other) => drop(self.accept(Ok(other))),
            Err(malformed) => self.reject(malformed).await,
        }
    }

    async fn reject(&self, malformed: Malformed) {
        let _ = self.output.send(Message::from(malformed).encode()).await;
    }

    /// Takes one message, and gives the exchange that it starts, if it is to be answered.
    fn accept(&mut self, message: Result<Message, Malformed>) -> Option<Exchange> {
        match message {
            Ok(Message::Request { id, method, params }) => {
                let started =
                    Request::from_wire(method, params).and_then(|request| self.start(id.clone(), request));
                return Some(started.unwrap_or_else(|error| Exchange::answered(id, Err(error))));
            }
            Ok(Message::Notification(notification)) => {
                if notification.method == "notifications/initialized" {
                    self.initialized = None;
                }
                self.session.notified(&self.live.current(), notification, true);
            }
            Ok(Message::Response { id, reply }) => self.session.answered(&id, reply),
            Err(Malformed { id, is_response: true, error }) => self.session.answered(&id, Err(error)),
            Err(Malformed { id, error, .. }) => return Some(Exchange::answered(id, Err(error))),
        }
        None
    }

    fn start(&mut self, id: Raw, request: Request) -> Result<Exchange, RpcError> {
        if front::is_modern(&request) {
            let client = Arc::new(front::describe_client(&request)?);
            self.introduce(&client);
            return Ok(self.live.current().modern_exchange(id, request, client, Origin::default()));
        }
        if request.method == "initialize" {
            self.open_session(&request);
        } else if request.method != "ping" {
            self.initialized = None;
            self.introduce(&self.session.client);
        }
        Ok(self.session.exchange(&self.live.current(), id, request, Origin::default()))
    }

    fn introduce(&self, client: &Arc<Client>) {
        let gateway = self.live.current();
        if !gateway.tools.started.initialized() {
            gateway.introduce(Audience::One { client: Arc::clone(client), standing: Arc::default() });
        }
    }

    fn open_session(&mut self, initialize: &Request) {
        self.session.requests.cancel_all();
        self.session = Session::initialize(&initialize.params);
        let (exchange, peer) = self.session.standing(&self.live.current(), "");
        let client = Arc::clone(&self.session.client);
        // The standing peer must be in place before a server is greeted, since it may ask at once.
        let standing = Arc::new(std::sync::OnceLock::from(peer.clone()));
        if let Audience::One { standing, .. } =
            self.live.current().introduce(Audience::One { client, standing })
        {
            standing.get_or_init(|| peer);
        }
        let ((initialized, handshake), output) = (oneshot::channel(), self.output.clone());
        self.initialized = Some(initialized);
        tokio::spawn(async move {
            let _ = handshake.await;
            pump(exchange, output).await;
        });
    }
}

async fn pump(mut exchange: Exchange, output: mpsc::Sender<Bytes>) {
    loop {
        match exchange.next().await {
            Outgoing::Interim(message) => _ = output.send(message.encode()).await,
            Outgoing::Last(Some(response)) => return drop(output.send(response.encode()).await),
            Outgoing::Last(None) => return,
        }
    }
}
