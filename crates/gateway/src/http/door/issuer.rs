//! An issuer's public keys, fetched when they are needed and again as it rotates them.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use parking_lot::RwLock;
use serde_json::Value;
use stipule_core::access::Issuer;
use stipule_mcp::is_confidential;

use super::DoorError;

const FRESH_FOR: Duration = Duration::from_secs(5 * 60);
/// While the issuer is down, its last keys serve this long.
const GOOD_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Made-up key ids cannot make us ask more often than this.
const ASK_EVERY: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_DOCUMENT: usize = 1 << 20;

type Fetched<T> = Result<T, Box<dyn Error + Send + Sync>>;
type Named = (Option<String>, DecodingKey);

pub(super) struct Keys {
    issuer: String,
    url: Option<String>,
    known: RwLock<Option<(Instant, Vec<Named>)>>,
    /// Held while asking.
    asked: tokio::sync::Mutex<Option<Instant>>,
}

impl Keys {
    pub fn new(Issuer { issuer, jwks, .. }: &Issuer) -> Result<Self, DoorError> {
        if !is_confidential(jwks.as_ref().unwrap_or(issuer)) {
            return Err(DoorError::Url(if jwks.is_some() { "jwt.jwks" } else { "jwt.issuer" }));
        }
        Ok(Self {
            issuer: issuer.clone(),
            url: jwks.clone(),
            known: RwLock::default(),
            asked: Default::default(),
        })
    }

    /// The keys that may have signed a token with this key id, or `None` if none can be had.
    pub async fn named(self: &Arc<Self>, id: Option<&str>) -> Option<Vec<DecodingKey>> {
        let known = |at_most: Duration| {
            let known = self.known.read();
            let (_, keys) = known.as_ref().filter(|(fetched, _)| fetched.elapsed() < at_most)?;
            let fits = |(name, _): &&Named| id.zip(name.as_deref()).is_none_or(|(id, name)| id == name);
            Some(keys.iter().filter(fits).map(|(_, key)| key.clone()).collect::<Vec<_>>())
        };
        let has_some = |at_most| known(at_most).is_some_and(|keys| !keys.is_empty());
        if !has_some(FRESH_FOR) {
            let refresh = tokio::spawn(Arc::clone(self).refresh());
            // With a key in hand, no call waits for the issuer.
            if !has_some(GOOD_FOR) {
                let _ = refresh.await;
            }
        }
        known(GOOD_FOR)
    }

    async fn refresh(self: Arc<Self>) {
        let mut asked = self.asked.lock().await;
        if asked.is_none_or(|asked| asked.elapsed() >= ASK_EVERY) {
            match self.fetch().await {
                Ok(keys) => *self.known.write() = Some((Instant::now(), keys)),
                Err(error) => tracing::warn!(
                    "cannot fetch the keys of {}: {}",
                    self.issuer,
                    stipule_mcp::with_causes(&*error)
                ),
            }
            *asked = Some(Instant::now());
        }
    }

    async fn fetch(&self) -> Fetched<Vec<Named>> {
        let client = reqwest::Client::builder()
            .timeout(PATIENCE)
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        let url = match &self.url {
            Some(url) => url.clone(),
            None => self.discover(&client).await?,
        };
        let document = get(&client, &url).await?;
        // One key of a kind that we do not know must not spoil the rest.
        let keys = document.get("keys").and_then(Value::as_array).ok_or("the document has no `keys`")?;
        let keys = keys.iter().filter_map(|key| serde_json::from_value::<Jwk>(key.clone()).ok());
        let signing = keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        Ok(signing
            .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)))
            .collect())
    }

    /// By OpenID Connect Discovery, or else by RFC 8414.
    async fn discover(&self, client: &reqwest::Client) -> Fetched<String> {
        let (issuer, mut oauth) = (self.issuer.trim_end_matches('/'), reqwest::Url::parse(&self.issuer)?);
        oauth.set_path(&format!(
            "/.well-known/oauth-authorization-server{}",
            oauth.path().trim_end_matches('/')
        ));
        let metadata = match get(client, &format!("{issuer}/.well-known/openid-configuration")).await {
            Ok(metadata) => metadata,
            Err(_) => get(client, oauth.as_str()).await?,
        };
        if metadata.get("issuer").and_then(Value::as_str) != Some(&self.issuer) {
            return Err("its metadata gives another `issuer`; the two must match to the last slash".into());
        }
        let url = metadata.get("jwks_uri").and_then(Value::as_str).filter(|url| is_confidential(url));
        Ok(url.ok_or("its metadata has no https:// `jwks_uri`")?.to_owned())
    }
}

async fn get(client: &reqwest::Client, url: &str) -> Fetched<Value> {
    let response = http::Response::from(client.get(url).send().await?.error_for_status()?);
    Ok(serde_json::from_slice(&Limited::new(response.into_body(), MAX_DOCUMENT).collect().await?.to_bytes())?)
}
