//! One request in flight, as the stream of messages that its client should get.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, Stream, StreamExt};
use stipule_json::Raw;
use stipule_mcp::{Event, Message, Notification, Reply, RpcError, meta};
use tokio::sync::mpsc;

use super::legacy::Session;
use super::parking::{Parking, ResumeKey};

/// The next thing to send.
pub(crate) enum Outgoing {
    /// A notification or a question, ahead of the response.
    Interim(Message),
    /// The response, unless the request was cancelled.
    Last(Option<Message>),
}

/// The work on a request, and what it sends to its client meanwhile.
pub(crate) struct Flight {
    work: Option<BoxFuture<'static, Option<Reply>>>,
    done: Option<Reply>,
    events: mpsc::Receiver<Event>,
}

impl Flight {
    pub fn new(work: BoxFuture<'static, Option<Reply>>, events: mpsc::Receiver<Event>) -> Self {
        Self { work: Some(work), done: None, events }
    }
}

/// How a client is asked something.
pub(crate) enum Asking {
    /// By a request of our own.
    Legacy(Arc<Session>),
    /// By ending this request with `input_required`, and going on when the client sends it again.
    Modern(Parking, ResumeKey),
    Never,
}

pub(crate) struct Exchange {
    id: Raw,
    flight: Option<Flight>,
    asking: Asking,
    progress_token: Option<Raw>,
    /// Ids of questions to a legacy client that may still be open.
    asked: Vec<u64>,
    outlives_its_reader: bool,
}

impl Exchange {
    pub fn new(id: Raw, flight: Flight, asking: Asking, progress_token: Option<Raw>) -> Self {
        Self {
            id,
            flight: Some(flight),
            asking,
            progress_token,
            asked: Vec::new(),
            outlives_its_reader: false,
        }
    }

    /// A request whose answer is known at once.
    pub fn answered(id: Raw, reply: Reply) -> Self {
        Self::new(
            id,
            Flight { work: None, done: Some(reply), events: mpsc::channel(1).1 },
            Asking::Never,
            None,
        )
    }

    /// Lets the work go on if this is dropped. On legacy HTTP, a disconnect is not a cancellation.
    pub fn outliving_its_reader(mut self) -> Self {
        self.outlives_its_reader = true;
        self
    }

    /// Gives up the work, and ends with no response, once `end` is ready.
    pub fn until(mut self, end: impl Future<Output = ()> + Send + 'static) -> Self {
        if let Some(flight) = &mut self.flight
            && let Some(work) = flight.work.take()
        {
            let cut_short = async move {
                tokio::select! {
                    biased;
                    () = end => None,
                    reply = work => reply,
                }
            };
            flight.work = Some(cut_short.boxed());
        }
        self
    }

    /// Whether its session already knows how to cancel it.
    pub fn is_cancellable(&self) -> bool {
        !matches!(self.asking, Asking::Modern(..))
    }

    /// Fails a question that cannot be delivered.
    pub fn decline(&self, question: &Raw) {
        if let Asking::Legacy(session) = &self.asking {
            session.answered(question, Err(RpcError::internal("the client does not accept event streams")));
        }
    }

    /// Every message that is still to come.
    pub fn into_stream(mut self) -> impl Stream<Item = Bytes> + Send {
        stream::poll_fn(move |context| {
            self.poll_next(context).map(|outgoing| match outgoing {
                Outgoing::Interim(message) => Some(message.encode()),
                Outgoing::Last(response) => response.map(|response| response.encode()),
            })
        })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Outgoing {
        poll_fn(|context| self.poll_next(context)).await
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Outgoing> {
        let Some(flight) = &mut self.flight else { return Poll::Ready(Outgoing::Last(None)) };
        if let Some(Poll::Ready(reply)) = flight.work.as_mut().map(|work| work.poll_unpin(context)) {
            (flight.work, flight.done) = (None, reply);
        }
        // What was sent before the reply goes out before it.
        let event = match &flight.work {
            None => flight.events.try_recv().ok().map(Poll::Ready),
            Some(_) => Some(match flight.events.poll_recv(context) {
                Poll::Ready(Some(event)) => Poll::Ready(event),
                _ => Poll::Pending,
            }),
        };
        match event {
            Some(Poll::Ready(event)) => Poll::Ready(self.pass_on(event)),
            Some(Poll::Pending) => self.poll_withdrawn(context).map(Outgoing::Interim),
            None => {
                let reply = self.flight.take().and_then(|flight| flight.done);
                Poll::Ready(Outgoing::Last(
                    reply.map(|reply| Message::Response { id: self.id.clone(), reply }),
                ))
            }
        }
    }

    fn pass_on(&mut self, event: Event) -> Outgoing {
        let question = match event {
            Event::Ask(question) => question,
            Event::Notify(mut notification) => {
                if let (true, Some(token)) =
                    (notification.method == "notifications/progress", &self.progress_token)
                {
                    notification.params.set(meta::PROGRESS_TOKEN, token.clone());
                }
                return Outgoing::Interim(Message::Notification(notification));
            }
        };
        match (&self.asking, self.flight.take()) {
            (Asking::Modern(parking, resume_key), Some(flight)) => Outgoing::Last(Some(Message::Response {
                id: self.id.clone(),
                reply: parking.park(resume_key, flight, question),
            })),
            (Asking::Legacy(session), flight) => {
                self.flight = flight;
                let (id, request) = session.open_question(question);
                self.asked.push(id);
                Outgoing::Interim(request)
            }
            _ => Outgoing::Last(None),
        }
    }

    /// Tells a legacy client of a question whose asker has given up.
    fn poll_withdrawn(&mut self, context: &mut Context<'_>) -> Poll<Message> {
        let Asking::Legacy(session) = &self.asking else { return Poll::Pending };
        session.poll_withdrawn(&mut self.asked, context).map(|id| {
            let params = stipule_json::Object::new().with("requestId", Raw::of(&id));
            Message::Notification(Notification::new("notifications/cancelled", params))
        })
    }

    /// The messages of several exchanges, with their responses gathered into one array at the end.
    pub fn batch(exchanges: Vec<Self>) -> impl Stream<Item = Bytes> + Send {
        let streams = exchanges.into_iter().map(|mut exchange| {
            stream::poll_fn(move |context| {
                if exchange.flight.is_some() {
                    exchange.poll_next(context).map(Some)
                } else {
                    Poll::Ready(None)
                }
            })
        });
        stream::unfold(Some((stream::select_all(streams), Vec::new())), |state| async move {
            let (mut messages, mut responses): (_, Vec<Bytes>) = state?;
            while let Some(outgoing) = messages.next().await {
                match outgoing {
                    Outgoing::Interim(message) => {
                        return Some((message.encode(), Some((messages, responses))));
                    }
                    Outgoing::Last(response) => responses.extend(response.map(|response| response.encode())),
                }
            }
            (!responses.is_empty()).then(|| ([b"[", &*responses.join(&b','), b"]"].concat().into(), None))
        })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Asking::Legacy(session) = &self.asking {
            session.close_questions(&self.asked);
        }
        if let Some(work) =
            self.flight.take().and_then(|flight| flight.work).filter(|_| self.outlives_its_reader)
        {
            stipule_mcp::spawn_from_drop(work.map(drop));
        }
    }
}
