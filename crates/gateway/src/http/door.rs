//! Who a request is from, and whether they may make it.

mod issuer;
mod jwt;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, crypto};
use serde_json::{Value, json};
use stipule::{Caller, Right};
use stipule_core::access::Issuer;
use stipule_mcp::is_loopback;
use tokio_rustls::TlsAcceptor;

use self::jwt::Verifier;
use super::respond::Response;
use super::rest::Fault;

/// A shorter one could be guessed.
const MIN_TOKEN: usize = 16;

/// The credentials that a gateway takes, and its certificate. By default it takes none and has one caller.
#[derive(Default)]
pub struct Door {
    /// By digest, so that the time of a lookup says nothing about a token.
    tokens: HashMap<blake3::Hash, Arc<Caller>>,
    /// The ids of agents with static tokens, which no JWT may take.
    agents: HashSet<String>,
    is_guarded: bool,
    verifier: Option<Verifier>,
    url: Option<Uri>,
    local: Arc<Caller>,
    pub(super) tls: Option<TlsAcceptor>,
}

/// Why credentials or a certificate cannot be used. None of these quotes a secret.
#[derive(Debug, thiserror::Error)]
pub enum DoorError {
    /// It is short, or has characters that a header cannot carry.
    #[error(
        "the token of `{0}` must be at least {MIN_TOKEN} characters, with no spaces; `openssl rand -hex 32` makes one"
    )]
    WeakToken(String),
    /// It would be unclear whose it is.
    #[error("`{0}` is given a token that another entry has too")]
    SharedToken(String),
    /// A key of `access` does not hold a usable URL.
    #[error("`access.{0}` must be an https:// URL, or an http:// one on this machine")]
    Url(&'static str),
    /// The certificate or its key.
    #[error("TLS cannot be set up: {0}")]
    Tls(String),
    /// An empty or half-written file must not open the gateway to all.
    #[error("the contract no longer has `access`; to serve without authentication, restart")]
    Unguarded,
}

/// Why a request is turned away.
pub(super) enum Denial {
    Origin(&'static str),
    NoToken,
    BadToken(&'static str),
    Lacks(Right),
    /// The issuer's keys cannot be had, so no JWT can be judged.
    NoKeys,
}

impl Door {
    /// A door that lets nobody in, until it is given tokens or an issuer.
    pub fn guarded() -> Self {
        Self { is_guarded: true, ..Self::default() }
    }

    /// Takes `token` as standing for `caller`. If it cannot, that token stands for nobody.
    pub fn add_token(&mut self, token: &str, caller: Caller) -> Result<(), DoorError> {
        let digest = blake3::hash(token.as_bytes());
        self.is_guarded = true;
        self.agents.extend(caller.may(Right::Call).then(|| caller.id.clone()));
        if token.len() < MIN_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(DoorError::WeakToken(caller.id));
        }
        if self.tokens.remove(&digest).is_some() {
            return Err(DoorError::SharedToken(caller.id));
        }
        self.tokens.insert(digest, caller.into());
        Ok(())
    }

    /// Says where clients reach `/mcp`, and takes the JWTs that `issuer` makes for that.
    pub fn at(self, url: &str, issuer: Option<&Issuer>) -> Result<Self, DoorError> {
        let parsed =
            url.parse().ok().filter(|_| stipule_mcp::is_confidential(url)).ok_or(DoorError::Url("url"))?;
        Ok(Self {
            verifier: issuer.map(|issuer| Verifier::new(issuer, url)).transpose()?,
            url: Some(parsed),
            is_guarded: true,
            ..self
        })
    }

    /// Serves TLS, with a chain of certificates and a key in PEM.
    pub fn with_tls(self, chain: &str, key: &str) -> Result<Self, DoorError> {
        let unusable = |reason: &str| DoorError::Tls(reason.to_owned());
        let chain = CertificateDer::pem_slice_iter(chain.trim_start_matches('\u{feff}').as_bytes())
            .collect::<Result<Vec<_>, _>>();
        let chain = chain
            .ok()
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| unusable("the certificate's file has no certificate in PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(key.trim_start_matches('\u{feff}').as_bytes())
            .map_err(|_| unusable("the key's file has no private key in PEM"))?;
        let config = ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
        Ok(Self { tls: Some(Arc::new(config.map_err(|error| unusable(&error.to_string()))?).into()), ..self })
    }

    pub(super) fn succeeding(mut self, earlier: &Self) -> Result<Self, DoorError> {
        if let Some((verifier, earlier)) = self.verifier.as_mut().zip(earlier.verifier.as_ref()) {
            verifier.keep_keys_of(earlier);
        }
        self.tls = self.tls.or_else(|| earlier.tls.clone());
        if earlier.is_guarded() && !self.is_guarded() { Err(DoorError::Unguarded) } else { Ok(self) }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    /// Whether it can judge a token now.
    pub(super) async fn is_ready(&self) -> bool {
        match &self.verifier {
            Some(verifier) => verifier.has_keys().await,
            None => true,
        }
    }

    /// Keeps other sites' pages out, whether they come by DNS rebinding or by a cross-site request.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Denial> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        // A page that has rebound its name has no token.
        if !self.is_guarded() && !is_loopback(host) {
            return Err(Denial::Origin(
                "the Host header must name this machine: localhost, 127.0.0.1 or [::1]",
            ));
        }
        let Some(origin) = headers.get(ORIGIN) else { return Ok(()) };
        let origin = origin
            .to_str()
            .ok()
            .and_then(|origin| origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://")));
        let public = self.url.as_ref().and_then(Uri::authority);
        let is_ours = |origin: &str| {
            if self.is_guarded() {
                origin == host || public.is_some_and(|public| public == origin)
            } else {
                is_loopback(origin)
            }
        };
        if origin.is_some_and(is_ours) {
            Ok(())
        } else {
            Err(Denial::Origin("requests from other origins are not allowed"))
        }
    }

    /// The request's caller, if it has any of `rights`. With no authentication, nobody may operate.
    pub(super) async fn admit(&self, headers: &HeaderMap, rights: &[Right]) -> Result<Arc<Caller>, Denial> {
        let caller = if self.is_guarded() { self.identify(headers).await? } else { Arc::clone(&self.local) };
        let may =
            |right: &Right| if self.is_guarded() { caller.may(*right) } else { *right != Right::Operate };
        match rights.first() {
            Some(first) if !rights.iter().any(may) => Err(Denial::Lacks(*first)),
            _ => Ok(caller),
        }
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Denial> {
        let credentials =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("bearer ".len()));
        let (_, token) = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .ok_or(Denial::NoToken)?;
        let (token, digest) = (token.trim_ascii(), blake3::hash(token.trim_ascii()));
        match (self.tokens.get(&digest), &self.verifier) {
            (Some(caller), _) => Ok(Arc::clone(caller)),
            (None, Some(verifier)) => match verifier.caller(token, digest).await? {
                caller if self.agents.contains(&caller.id) => {
                    Err(Denial::BadToken("its caller's id belongs to a static token"))
                }
                caller => Ok(caller),
            },
            (None, None) => Err(Denial::BadToken("the token is not known")),
        }
    }

    /// RFC 9728. Clients ask for every scope that it lists, so it lists only an agent's.
    pub(super) fn metadata(&self) -> Option<Value> {
        Some(json!({
            "resource": self.url.as_ref()?.to_string(),
            "authorization_servers": [self.verifier.as_ref()?.issuer()],
            "scopes_supported": [Right::Call.scope()],
            "bearer_methods_supported": ["header"],
        }))
    }

    fn metadata_url(&self) -> Option<String> {
        let (url, _) = self.url.as_ref().zip(self.verifier.as_ref())?;
        Some(format!(
            "{}://{}/.well-known/oauth-protected-resource{}",
            url.scheme()?,
            url.authority()?,
            url.path().trim_end_matches('/')
        ))
    }

    pub(super) fn explain(&self, denial: &Denial) -> Response {
        let (status, reason, challenge) = match *denial {
            Denial::Origin(reason) => (StatusCode::FORBIDDEN, reason.to_owned(), None),
            Denial::NoKeys => {
                (StatusCode::SERVICE_UNAVAILABLE, "the issuer's keys cannot be fetched".to_owned(), None)
            }
            Denial::Lacks(_) if !self.is_guarded() => {
                let reason =
                    "operating needs a credential; run `stipule console`, or add `access` to the contract";
                (StatusCode::FORBIDDEN, reason.to_owned(), None)
            }
            Denial::NoToken => {
                (StatusCode::UNAUTHORIZED, "a bearer token is needed".to_owned(), Some(("", Right::Call)))
            }
            Denial::BadToken(reason) => (
                StatusCode::UNAUTHORIZED,
                reason.to_owned(),
                Some((r#"error="invalid_token", "#, Right::Call)),
            ),
            Denial::Lacks(right) => {
                let proviso = if right.is_over_agents() { ", and not `stipule:call`" } else { "" };
                let reason = format!("the token must have the scope `{}`{proviso}", right.scope());
                // A client would take a challenge as a cue to ask for that scope, and an agent must not.
                (
                    StatusCode::FORBIDDEN,
                    reason,
                    (right == Right::Call).then_some((r#"error="insufficient_scope", "#, right)),
                )
            }
        };
        let mut response = Fault::new(status, reason).into_response();
        let challenge = challenge.and_then(|(error, right)| {
            let metadata =
                self.metadata_url().map(|url| format!(r#", resource_metadata="{url}""#)).unwrap_or_default();
            HeaderValue::try_from(format!(r#"Bearer {error}scope="{}"{metadata}"#, right.scope())).ok()
        });
        response.headers_mut().extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
        response
    }
}
