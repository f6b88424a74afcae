//! Judges JWTs, and remembers the good ones so that a call costs a digest and not a signature.

use std::sync::Arc;

use foldhash::HashMap;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation, get_current_timestamp};
use parking_lot::RwLock;
use serde_json::{Map, Value};
use stipule::Caller;
use stipule_core::access::Issuer;

use super::issuer::Keys;
use super::{Denial, DoorError};

/// How long a token is taken on trust, in seconds. A withdrawn key is noticed after that.
const TRUSTED_FOR: u64 = 5 * 60;
/// The issuer's clock may be this many seconds ahead. Expiry gets no such allowance.
const CLOCK_SKEW: u64 = 30;
const MAX_REMEMBERED: usize = 50_000;

pub(super) struct Verifier {
    issuer: Issuer,
    audience: String,
    keys: Arc<Keys>,
    /// Each with the time at which it must be judged again.
    remembered: RwLock<HashMap<blake3::Hash, (Arc<Caller>, u64)>>,
}

impl Verifier {
    pub fn new(issuer: &Issuer, url: &str) -> Result<Self, DoorError> {
        Ok(Self {
            audience: issuer.audience.as_deref().unwrap_or(url).to_owned(),
            keys: Arc::new(Keys::new(issuer)?),
            issuer: issuer.clone(),
            remembered: RwLock::default(),
        })
    }

    pub fn issuer(&self) -> &str {
        &self.issuer.issuer
    }

    /// So that a reload does not depend on the issuer being up.
    pub fn keep_keys_of(&mut self, earlier: &Self) {
        if self.issuer == earlier.issuer {
            self.keys = Arc::clone(&earlier.keys);
        }
    }

    pub async fn has_keys(&self) -> bool {
        self.keys.named(None).await.is_some()
    }

    pub async fn caller(&self, token: &[u8], digest: blake3::Hash) -> Result<Arc<Caller>, Denial> {
        let now = get_current_timestamp();
        if let Some((caller, _)) = self.remembered.read().get(&digest).filter(|(_, until)| now < *until) {
            return Ok(Arc::clone(caller));
        }
        let claims = Box::pin(self.verify(token)).await?;
        let expires = claims.get("exp").and_then(Value::as_f64).unwrap_or_default() as u64;
        if expires <= now {
            return Err(Denial::BadToken(reason(&ErrorKind::ExpiredSignature)));
        }
        let caller =
            Arc::new(self.issuer.caller(claims).ok_or(Denial::BadToken("the token names no caller"))?);
        let mut remembered = self.remembered.write();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(digest, (Arc::clone(&caller), expires.min(now + TRUSTED_FOR)));
        Ok(caller)
    }

    async fn verify(&self, token: &[u8]) -> Result<Map<String, Value>, Denial> {
        // An unsigned token fails here. With a shared secret, a public key could pass for that secret.
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| header.alg.family() != AlgorithmFamily::Hmac);
        let header = header
            .ok_or(Denial::BadToken("the token is not known, and is not a JWT signed with a public key"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW);

        let mut refusal = ErrorKind::InvalidSignature;
        for key in self.keys.named(header.kid.as_deref()).await.ok_or(Denial::NoKeys)? {
            match jsonwebtoken::decode(token, &key, &validation) {
                Ok(token) => return Ok(token.claims),
                Err(error) if reason(error.kind()) != reason(&ErrorKind::InvalidSignature) => {
                    refusal = error.into_kind()
                }
                Err(_) => {}
            }
        }
        Err(Denial::BadToken(reason(&refusal)))
    }
}

fn reason(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidAudience => "the token is for another audience",
        ErrorKind::InvalidIssuer => "the token is from another issuer",
        ErrorKind::MissingRequiredClaim(_) => "the token must have `exp`, `iss` and `aud`",
        _ => "the token is not signed by any of the issuer's keys",
    }
}
