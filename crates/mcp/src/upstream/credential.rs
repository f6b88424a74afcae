//! An `Authorization` header that expires, and can be had afresh.

use futures_util::future::BoxFuture;
use http::HeaderValue;

/// What a server is to be sent now.
pub enum Token {
    /// Nothing, since nobody has logged in.
    Absent,
    /// This header.
    Valid(HeaderValue),
    /// One to replace this, which has run out.
    Expired(HeaderValue),
}

/// The login at one server.
pub trait Credential: Send + Sync {
    /// The token in hand. It is asked for on every request, so it must not wait.
    fn token(&self) -> Token;

    /// Gets a header to replace `stale`, or says what a person must do. `challenge` is the server's `WWW-Authenticate`.
    fn renew(
        &self,
        stale: Option<HeaderValue>,
        challenge: Option<String>,
    ) -> BoxFuture<'static, Result<HeaderValue, String>>;

    /// Notes a 403. If the server wants more scopes, says what a person must do.
    fn forbidden(&self, challenge: &str) -> Option<String>;
}
