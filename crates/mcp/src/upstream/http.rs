//! A server on Streamable HTTP.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use parking_lot::RwLock;
use sse_stream::SseByteStream;
use stipule_json::{Object, Raw};
use tokio::time::{sleep, timeout};

use super::credential::{Credential, Token};
use super::failure::{Failure, with_causes};
use super::pool::{Pool, PooledBody};
use super::refusal::Refusal;
use super::router::Router;
use crate::{Era, MAX_MESSAGE_BYTES, Malformed, Message, Reply, Request, Revision, headers, meta};

const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// How long a server gets to show whether it still knows a session.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// A successful response with its body still to be read, or any other one, whole.
type Sent = Result<Response<PooledBody>, Refusal>;

/// The address of a server, and the headers that it needs. Either may hold a secret, so neither is ever printed.
#[derive(Clone)]
pub struct Remote {
    uri: Uri,
    headers: HeaderMap,
    credential: Option<Arc<dyn Credential>>,
}

/// A login belongs to the address.
impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        self.uri == other.uri && self.headers == other.headers
    }
}

impl Remote {
    /// Checks a URL and headers. The error quotes no value.
    pub fn new<'a>(url: &str, headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, String> {
        let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or("the URL must start with http:// or https://")?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err("the URL holds a user name; send credentials in an `Authorization` header".to_owned());
        }
        let mut map = HeaderMap::new();
        map.insert(HOST, authority.parse().map_err(|_| "the URL has no valid host")?);
        map.insert(USER_AGENT, HeaderValue::from_static(concat!("stipule/", env!("CARGO_PKG_VERSION"))));
        map.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        map.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in headers {
            let mut value: HeaderValue =
                value.parse().map_err(|_| format!("the value of header `{name}` is not valid in HTTP"))?;
            value.set_sensitive(true);
            map.insert(
                name.parse::<http::HeaderName>()
                    .map_err(|_| format!("`{name}` is not a valid header name"))?,
                value,
            );
        }
        Ok(Self { uri, headers: map, credential: None })
    }

    /// Its URL, which may hold a secret.
    pub fn url(&self) -> String {
        self.uri.to_string()
    }

    /// The headers that it was given, which are those marked as sensitive.
    pub(super) fn settings(&self) -> Vec<(String, String)> {
        let given = self.headers.iter().filter(|(_, value)| value.is_sensitive());
        given
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
            .collect()
    }

    /// Logs in with `credential`, unless it has an `Authorization` header of its own.
    #[must_use]
    pub fn with_credential(self, credential: Arc<dyn Credential>) -> Self {
        Self { credential: (!self.headers.contains_key(AUTHORIZATION)).then_some(credential), ..self }
    }
}

pub(super) struct Endpoint {
    pool: Arc<Pool>,
    path: RwLock<Uri>,
    headers: HeaderMap,
    credential: Option<Arc<dyn Credential>>,
    session: OnceLock<HeaderValue>,
    /// Numbers the pings, since no id may be used twice in a session.
    pings: AtomicU64,
    router: Arc<Router>,
}

/// Where a broken event stream can be picked up.
#[derive(Default)]
struct Bookmark {
    last_event: Option<HeaderValue>,
    delay: Option<Duration>,
}

impl Endpoint {
    pub fn new(remote: &Remote, router: Arc<Router>) -> Result<Self, String> {
        Ok(Self {
            pool: Pool::new(remote.uri.clone())?,
            path: RwLock::new(path_of(&remote.uri)),
            headers: remote.headers.clone(),
            credential: remote.credential.clone(),
            session: OnceLock::new(),
            pings: AtomicU64::new(0),
            router,
        })
    }

    pub fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    /// The headers of a message in `revision`, which is unknown until `initialize` is answered.
    fn headers(&self, revision: Option<Revision>, request: Option<&Request>) -> HeaderMap {
        let mut map = HeaderMap::with_capacity(self.headers.len() + 5);
        map.extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        if let Some(revision) = revision {
            map.insert(headers::PROTOCOL_VERSION, HeaderValue::from_static(revision.date()));
        }
        if let Some(session) = self.session.get() {
            map.insert(headers::SESSION_ID, session.clone());
        }
        if let Some(request) =
            request.filter(|_| revision.is_some_and(|revision| revision.era() == Era::Modern))
        {
            map.insert(headers::METHOD, headers::encode(&request.method));
            map.extend(request.subject().map(|subject| (headers::NAME, headers::encode(&subject))));
            map.extend(request.mirrored.iter().cloned());
        }
        for name in meta::TRACE_CONTEXT {
            let value = request.and_then(|request| HeaderValue::from_str(&request.meta.str(name)?).ok());
            map.extend(value.map(|value| (http::HeaderName::from_static(name), value)));
        }
        map
    }

    /// Sends a request with the login's token, and once more with a new token if that one is turned away.
    /// `call` is the request's id, if it calls a tool.
    async fn send(
        &self,
        method: Method,
        headers: impl Fn() -> HeaderMap,
        body: Bytes,
        call: Option<u64>,
    ) -> Result<Sent, Failure> {
        let Some(credential) = &self.credential else { return self.transmit(method, headers(), body).await };
        let mut token = match credential.token() {
            Token::Absent => None,
            Token::Valid(token) => Some(token),
            // If it cannot be renewed it may still have a moment left, and the server will say.
            Token::Expired(token) => Some(credential.renew(Some(token.clone()), None).await.unwrap_or(token)),
        };
        let mut is_renewed = false;
        loop {
            let mut headers = headers();
            headers.extend(token.clone().map(|token| (AUTHORIZATION, token)));
            let refusal = match self.transmit(method.clone(), headers, body.clone()).await? {
                Ok(response) => return Ok(Ok(response)),
                Err(refusal) => refusal,
            };
            let challenge = refusal.challenge();
            match refusal.status() {
                StatusCode::UNAUTHORIZED if !is_renewed => {
                    let may_have_run = challenge.is_none() && call.is_some_and(|id| refusal.answers(id));
                    let renewed = credential.renew(token, challenge).await;
                    // The tool itself may have met the lapsed token, so the new one is only for later calls.
                    if may_have_run {
                        return Ok(Err(refusal));
                    }
                    token = Some(renewed.map_err(Failure::Unauthorized)?);
                }
                StatusCode::FORBIDDEN => {
                    let advice = challenge.and_then(|challenge| credential.forbidden(&challenge));
                    match (advice, credential.token()) {
                        (None, _) => return Ok(Err(refusal)),
                        (_, Token::Valid(wider)) if token.as_ref() != Some(&wider) && !is_renewed => {
                            token = Some(wider);
                        }
                        (Some(advice), _) => return Err(Failure::Unauthorized(advice)),
                    }
                }
                _ => return Ok(Err(refusal)),
            }
            is_renewed = true;
        }
    }

    async fn transmit(&self, method: Method, headers: HeaderMap, body: Bytes) -> Result<Sent, Failure> {
        let mut request = http::Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, self.path.read().clone(), headers);
        let response = self.pool.send(request).await.inspect_err(|failure| {
            if let Failure::Unreachable { reason, .. } = failure {
                self.router.retire(reason);
            }
        })?;
        if response.status().is_success() {
            return Ok(Ok(response));
        }
        let (head, body) = response.into_parts();
        Ok(Err(Refusal(Response::from_parts(head, Box::pin(read_body(body)).await?))))
    }

    /// Posts the request with this id and reads its response. Whatever else arrives goes to the router.
    pub async fn exchange(
        &self,
        id: u64,
        revision: Option<Revision>,
        request: &Request,
        body: Bytes,
    ) -> Result<Reply, Failure> {
        crate::let_others_run().await;
        let call = (request.method == "tools/call").then_some(id);
        let response =
            match self.send(Method::POST, || self.headers(revision, Some(request)), body, call).await? {
                Ok(response) => response,
                Err(refusal) => return Box::pin(self.refused(refusal, id, revision, call.is_some())).await,
            };
        if let (None, Some(session)) = (revision, response.headers().get(headers::SESSION_ID)) {
            // A copy, because the header shares its connection's buffer.
            self.session.get_or_init(|| {
                HeaderValue::from_bytes(session.as_bytes()).unwrap_or_else(|_| session.clone())
            });
        }
        if is_event_stream(&response) {
            return Box::pin(self.follow(id, response, revision)).await;
        }
        match Message::parse(read_body(response.into_body()).await?) {
            Ok(Message::Response { id: answered, reply })
                if reply.is_err() || answered.decode() == Some(id) =>
            {
                Ok(reply)
            }
            Ok(_) => Err(Failure::Lost("the server's answer is not a response to the request".to_owned())),
            Err(malformed) => {
                Err(Failure::Lost(format!("the server's answer is unreadable: {}", malformed.error)))
            }
        }
    }

    /// Gives [`Failure::Stale`], which has the request sent again, only if that cannot run a tool twice.
    async fn refused(
        &self,
        refusal: Refusal,
        id: u64,
        revision: Option<Revision>,
        calls_a_tool: bool,
    ) -> Result<Reply, Failure> {
        let may_have_run = calls_a_tool && refusal.answers(id);
        // Only within the origin, since the headers hold its credentials.
        if let Some(target) = refusal.redirect().filter(|target| !may_have_run && self.is_own_origin(target))
        {
            *self.path.write() = path_of(&target);
            return Err(Failure::Stale);
        }
        if self.retire_if_session_is_lost(&refusal, revision).await && !may_have_run {
            return Err(Failure::Stale);
        }
        refusal.into_reply(id)
    }

    fn is_own_origin(&self, target: &Uri) -> bool {
        let host = self.headers.get(HOST);
        target.authority().is_none_or(|authority| host.is_some_and(|host| host == authority.as_str()))
    }

    /// A tool's own 404 looks like a lost session's. The session is lost only if a ping is refused in the same way.
    async fn retire_if_session_is_lost(&self, refusal: &Refusal, revision: Option<Revision>) -> bool {
        if !self.has_session() || !refusal.suggests_lost_session() {
            return false;
        }
        let id = Raw::of(&format!("ping-{}", self.pings.fetch_add(1, Relaxed)));
        let ping = Message::Request { id, method: "ping".into(), params: Object::new() }.encode();
        let pinged =
            timeout(PING_TIMEOUT, self.send(Method::POST, || self.headers(revision, None), ping, None));
        let Ok(Ok(Err(again))) = pinged.await else { return false };
        let is_lost = again.suggests_lost_session() && !again.lacks_method();
        if is_lost {
            self.router.retire("it ended the session");
        }
        is_lost
    }

    /// Reads an event stream up to the response. A legacy server may break it off and expect a resumption.
    async fn follow(
        &self,
        id: u64,
        mut response: Response<PooledBody>,
        revision: Option<Revision>,
    ) -> Result<Reply, Failure> {
        let mut bookmark = Bookmark::default();
        loop {
            let broken = match self.read_events(response, Some(id), &mut bookmark).await {
                Ok(reply) => return Ok(reply),
                Err(broken) => broken,
            };
            if bookmark.last_event.is_none() || revision == Some(Revision::MODERN) {
                return Err(broken);
            }
            sleep(bookmark.delay.unwrap_or(RECONNECT_DELAY)).await;
            response = match self.open_stream(revision, &bookmark).await {
                Ok(Ok(resumed)) if is_event_stream(&resumed) => resumed,
                _ => return Err(broken),
            };
        }
    }

    async fn open_stream(&self, revision: Option<Revision>, bookmark: &Bookmark) -> Result<Sent, Failure> {
        let mut headers = self.headers(revision, None);
        headers.remove(CONTENT_TYPE);
        if let Some(last_event) = &bookmark.last_event {
            headers.insert("last-event-id", last_event.clone());
        }
        self.send(Method::GET, || headers.clone(), Bytes::new(), None).await
    }

    async fn read_events(
        &self,
        response: Response<PooledBody>,
        awaited: Option<u64>,
        bookmark: &mut Bookmark,
    ) -> Result<Reply, Failure> {
        let unparsed = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&unparsed);
        let chunks = response.into_body().into_data_stream().map(move |chunk| match chunk {
            Ok(chunk) if counter.fetch_add(chunk.len(), Relaxed) <= MAX_MESSAGE_BYTES => Ok(chunk),
            Ok(_) => Err(std::io::Error::other(Malformed::too_large().error)),
            Err(error) => Err(std::io::Error::other(error)),
        });
        let mut events = SseByteStream::new(chunks);
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| {
                Failure::Lost(format!("the server's stream broke: {}", with_causes(&error)))
            })?;
            unparsed.store(0, Relaxed);
            bookmark.last_event = event.id.and_then(|id| id.try_into().ok()).or(bookmark.last_event.take());
            bookmark.delay = event.retry.map(Duration::from_millis).or(bookmark.delay);
            let Some(data) = event.data.filter(|data| !data.trim().is_empty()) else { continue };
            match Message::parse(data.into()) {
                Ok(Message::Response { id, reply }) if awaited.is_some() && id.decode() == awaited => {
                    // Read to the end, so that the connection can be used again.
                    tokio::spawn(timeout(RECONNECT_DELAY, events.count()));
                    return Ok(reply);
                }
                Ok(message) => self.router.route(message, awaited),
                Err(malformed) => self.router.unreadable(&malformed),
            }
        }
        Err(Failure::Lost("the server closed the stream before it answered".to_owned()))
    }

    /// Keeps a legacy server's standalone stream open, if it has one. `reopened` is told of each gap.
    pub async fn listen(&self, revision: Revision, reopened: impl Fn()) {
        let mut bookmark = Bookmark::default();
        let mut was_open = false;
        loop {
            match self.open_stream(Some(revision), &bookmark).await {
                Ok(Ok(response)) if is_event_stream(&response) => {
                    was_open = true;
                    let _ = self.read_events(response, None, &mut bookmark).await;
                }
                Ok(Ok(_)) => return,
                Ok(Err(refusal)) if !refusal.status().is_server_error() => {
                    // A restart that is noticed here costs no call an error.
                    if was_open {
                        self.retire_if_session_is_lost(&refusal, Some(revision)).await;
                    }
                    return;
                }
                _ => {}
            }
            sleep(bookmark.delay.unwrap_or_default().max(RECONNECT_DELAY)).await;
            reopened();
        }
    }

    /// Posts a notification or a response.
    pub async fn post(&self, revision: Option<Revision>, body: Bytes) -> Result<(), Failure> {
        if let Ok(response) = self.send(Method::POST, || self.headers(revision, None), body, None).await? {
            read_body(response.into_body()).await?;
        }
        Ok(())
    }

    pub async fn end_session(&self, revision: Option<Revision>) {
        if self.session.get().is_some() {
            let _ = timeout(
                RECONNECT_DELAY,
                self.send(Method::DELETE, || self.headers(revision, None), Bytes::new(), None),
            )
            .await;
        }
    }
}

fn path_of(uri: &Uri) -> Uri {
    uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from)
}

fn is_event_stream(response: &Response<PooledBody>) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

async fn read_body(body: PooledBody) -> Result<Bytes, Failure> {
    match Limited::new(body, MAX_MESSAGE_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => {
            Err(Failure::Lost(format!("the server's answer could not be read: {}", with_causes(&*error))))
        }
    }
}
