//! Ends a stream that has no end of its own, once the token that opened it no longer lets its caller in.

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use jsonwebtoken::get_current_timestamp;
use stipule::{Caller, Right};
use tokio::time::timeout;

use super::Listener;

/// A key that its issuer has withdrawn is found only by asking again.
const RECHECK_INTERVAL: u64 = 60;

/// Ready once the token in `headers` has expired, has been revoked, or no longer stands for `caller`.
pub(super) fn revoked(
    listener: &Arc<Listener>,
    headers: &HeaderMap,
    caller: &Arc<Caller>,
) -> impl Future<Output = ()> + Send + use<> {
    let listener = Arc::clone(listener);
    let caller = Arc::clone(caller);
    // A copy, because the header shares its connection's buffer.
    let token = headers.get(AUTHORIZATION).and_then(|token| HeaderValue::from_bytes(token.as_bytes()).ok());
    let headers: HeaderMap = token.map(|token| (AUTHORIZATION, token)).into_iter().collect();
    async move {
        loop {
            let replaced = listener.door_replaced.notified();
            if !listener.door().admit(&headers, &[Right::Call]).await.is_ok_and(|now| now.id == caller.id) {
                return;
            }
            let _ = timeout(until_next_check(&caller), replaced).await;
        }
    }
}

fn until_next_check(caller: &Caller) -> Duration {
    let expires = caller.claims.get("exp").and_then(serde_json::Value::as_f64);
    let left = expires.map(|expires| (expires as u64).saturating_sub(get_current_timestamp()));
    Duration::from_secs(left.unwrap_or(RECHECK_INTERVAL).clamp(1, RECHECK_INTERVAL))
}
