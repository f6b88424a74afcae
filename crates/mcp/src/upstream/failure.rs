use std::time::Duration;

/// Why a request got no reply. All but [`Failed`](Self::Failed) and [`Lost`](Self::Lost) mean that the server did not act on it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// It was never sent.
    #[error("the server is unavailable: {reason}")]
    Unreachable {
        /// Why not.
        reason: String,
        /// When another try may succeed.
        retry_after: Duration,
    },
    /// An HTTP status that is given before any tool runs, such as 401 or 429.
    #[error("the server answered HTTP {status}")]
    Rejected {
        /// The status.
        status: http::StatusCode,
        /// From `Retry-After`.
        retry_after: Option<Duration>,
    },
    /// Any other HTTP 3xx or 4xx with no JSON-RPC error. The server may have acted before it failed.
    #[error("the server answered HTTP {0}")]
    Failed(http::StatusCode),
    /// The server wants a login that we do not have. This says what a person must do.
    #[error("{0}")]
    Unauthorized(String),
    /// The process, session or address that it was meant for is gone. Another may take it.
    #[error("the connection to the server was being renewed")]
    Stale,
    /// It was sent, and what became of it is not known.
    #[error("{0}")]
    Lost(String),
}

impl Failure {
    pub(crate) fn unreachable(reason: impl Into<String>) -> Self {
        Self::Unreachable { reason: reason.into(), retry_after: Duration::from_secs(1) }
    }
}

/// An error with its causes, which is where hyper and rustls put the useful part.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.join(": ")
}
