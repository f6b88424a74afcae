//! A server on Streamable HTTP.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, LOCATION, RETRY_AFTER, USER_AGENT, WWW_AUTHENTICATE,
};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use parking_lot::RwLock;
use sse_stream::SseByteStream;
use tokio::time::{sleep, timeout};

use super::credential::{Credential, Token};
use super::failure::{Failure, with_causes};
use super::pool::{Pool, PooledBody};
use super::router::Router;
use crate::{Era, MAX_MESSAGE_BYTES, Malformed, Message, Reply, Request, Revision, headers, meta};

const RECONNECT_DELAY: Duration = Duration::from_secs(1);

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
            router,
        })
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

    /// Sends a request with the login's token. A 401 was not acted on, so that is sent once more with a new token.
    async fn send(
        &self,
        method: Method,
        headers: impl Fn() -> HeaderMap,
        body: Bytes,
    ) -> Result<Response<PooledBody>, Failure> {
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
            let response = self.transmit(method.clone(), headers, body.clone()).await?;
            let challenge = || Some(response.headers().get(WWW_AUTHENTICATE)?.to_str().ok()?.to_owned());
            match response.status() {
                StatusCode::UNAUTHORIZED if !std::mem::replace(&mut is_renewed, true) => {
                    token = Some(credential.renew(token, challenge()).await.map_err(Failure::Unauthorized)?);
                }
                StatusCode::FORBIDDEN => {
                    let advice = challenge().and_then(|challenge| credential.forbidden(&challenge));
                    match (advice, credential.token()) {
                        (None, _) => return Ok(response),
                        (_, Token::Valid(wider)) if token.as_ref() != Some(&wider) && !is_renewed => {
                            (token, is_renewed) = (Some(wider), true);
                        }
                        (Some(advice), _) => return Err(Failure::Unauthorized(advice)),
                    }
                }
                _ => return Ok(response),
            }
        }
    }

    async fn transmit(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<PooledBody>, Failure> {
        let mut request = http::Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, self.path.read().clone(), headers);
        self.pool.send(request).await.inspect_err(|failure| {
            if let Failure::Unreachable { reason, .. } = failure {
                self.router.retire(reason);
            }
        })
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
        let response = self.send(Method::POST, || self.headers(revision, Some(request)), body).await?;
        if !response.status().is_success() {
            return Box::pin(self.refusal(response)).await;
        }
        if let (None, Some(session)) = (revision, response.headers().get(headers::SESSION_ID)) {
            // A copy, because the header shares its connection's buffer.
            self.session.get_or_init(|| {
                HeaderValue::from_bytes(session.as_bytes()).unwrap_or_else(|_| session.clone())
            });
        }
        if is_event_stream(&response) {
            return Box::pin(self.follow(id, response, revision)).await;
        }
        match Message::parse(read_body(response).await?) {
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

    async fn refusal(&self, response: Response<PooledBody>) -> Result<Reply, Failure> {
        let status = response.status();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let retry_after =
            header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        if let (307 | 308, Some(Ok(target))) = (status.as_u16(), header(LOCATION).map(str::parse::<Uri>))
            // Only within the origin, since the headers hold its credentials.
            && target.authority().is_none_or(|authority| self.headers.get(HOST).is_some_and(|host| host == authority.as_str()))
        {
            *self.path.write() = path_of(&target);
            return Err(Failure::Stale);
        }
        let body = read_body(response).await.unwrap_or_default();
        // The specification says 404 for a forgotten session. Many servers say 400, and name it.
        let names_session = || String::from_utf8_lossy(&body).to_lowercase().contains("session");
        if self.session.get().is_some()
            && (status == StatusCode::NOT_FOUND || status == StatusCode::BAD_REQUEST && names_session())
        {
            self.router.retire("it ended the session");
            return Err(Failure::Stale);
        }
        match Message::parse(body) {
            Ok(Message::Response { reply: Err(error), .. }) if matches!(status.as_u16(), 400 | 404 | 500) => {
                Ok(Err(error))
            }
            _ if status.is_server_error() => Err(Failure::Lost(format!("the server answered HTTP {status}"))),
            _ => Err(Failure::Rejected { status, retry_after }),
        }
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
            response =
                self.open_stream(revision, &bookmark).await.ok().filter(is_event_stream).ok_or(broken)?;
        }
    }

    async fn open_stream(
        &self,
        revision: Option<Revision>,
        bookmark: &Bookmark,
    ) -> Result<Response<PooledBody>, Failure> {
        let mut headers = self.headers(revision, None);
        headers.remove(CONTENT_TYPE);
        if let Some(last_event) = &bookmark.last_event {
            headers.insert("last-event-id", last_event.clone());
        }
        self.send(Method::GET, || headers.clone(), Bytes::new()).await
    }

    async fn read_events(
        &self,
        response: Response<PooledBody>,
        awaited: Option<u64>,
        bookmark: &mut Bookmark,
    ) -> Result<Reply, Failure> {
        let unparsed = Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let counter = Arc::clone(&unparsed);
        let chunks = response.into_body().into_data_stream().map(move |chunk| match chunk {
            Ok(chunk)
                if counter.fetch_add(chunk.len(), std::sync::atomic::Ordering::Relaxed)
                    <= MAX_MESSAGE_BYTES =>
            {
                Ok(chunk)
            }
            Ok(_) => Err(std::io::Error::other(Malformed::too_large().error)),
            Err(error) => Err(std::io::Error::other(error)),
        });
        let mut events = SseByteStream::new(chunks);
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| {
                Failure::Lost(format!("the server's stream broke: {}", with_causes(&error)))
            })?;
            unparsed.store(0, std::sync::atomic::Ordering::Relaxed);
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
        loop {
            match self.open_stream(Some(revision), &bookmark).await {
                Ok(response) if is_event_stream(&response) => {
                    _ = self.read_events(response, None, &mut bookmark).await
                }
                Ok(response) if !response.status().is_server_error() => return,
                _ => {}
            }
            sleep(bookmark.delay.unwrap_or_default().max(RECONNECT_DELAY)).await;
            reopened();
        }
    }

    /// Posts a notification or a response.
    pub async fn post(&self, revision: Option<Revision>, body: Bytes) -> Result<(), Failure> {
        read_body(self.send(Method::POST, || self.headers(revision, None), body).await?).await.map(drop)
    }

    pub async fn end_session(&self, revision: Option<Revision>) {
        if self.session.get().is_some() {
            let _ = timeout(
                RECONNECT_DELAY,
                self.send(Method::DELETE, || self.headers(revision, None), Bytes::new()),
            )
            .await;
        }
    }
}

fn path_of(uri: &Uri) -> Uri {
    uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from)
}

fn is_event_stream(response: &Response<PooledBody>) -> bool {
    response.status().is_success()
        && response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

async fn read_body(response: Response<PooledBody>) -> Result<Bytes, Failure> {
    match Limited::new(response.into_body(), MAX_MESSAGE_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => {
            Err(Failure::Lost(format!("the server's answer could not be read: {}", with_causes(&*error))))
        }
    }
}
