//! Keeps one server's token in hand, and refreshes it once however many calls find it stale.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::HeaderValue;
use parking_lot::RwLock;
use rmcp::transport::auth::{AuthError, CredentialStore, OAuthClientConfig};
use stipule_mcp::{Credential, Token};

use crate::login::wants_more_scope;
use crate::vault::Grant;
use crate::{LoginError, Vault, discover};

/// After a failed refresh, calls fail at once for this long, and spare the authorization server.
const REST: Duration = Duration::from_secs(5);

/// The [`Credential`] that `stipule login` has stored for a server, or may yet store.
#[derive(Clone)]
pub struct Keeper(Arc<Inner>);

struct Inner {
    /// What `stipule login` must be given.
    server: String,
    vault: Vault,
    /// The header, and when to renew it.
    held: RwLock<Option<(HeaderValue, Option<u64>)>>,
    /// Held during a renewal. It has the last one's failure.
    turn: tokio::sync::Mutex<Option<(Instant, String)>>,
}

impl Keeper {
    /// Takes up the stored login, if there is one.
    pub fn new(server: &str, vault: Vault) -> Self {
        let grant = vault.grant();
        let inner =
            Inner { server: server.to_owned(), vault, held: RwLock::default(), turn: Default::default() };
        // A fault in the file is reported when the server asks for a login.
        grant.iter().flatten().for_each(|grant| _ = inner.hold(grant));
        Self(Arc::new(inner))
    }
}

impl Credential for Keeper {
    fn token(&self) -> Token {
        match self.0.held.read().clone() {
            None => Token::Absent,
            Some((header, renew_at)) if is_due(renew_at) => Token::Expired(header),
            Some((header, _)) => Token::Valid(header),
        }
    }

    fn renew(
        &self,
        stale: Option<HeaderValue>,
        challenge: Option<String>,
    ) -> BoxFuture<'static, Result<HeaderValue, String>> {
        let keeper = self.clone();
        // In a task of its own: a caller that left between the exchange and the write would lose the only refresh token.
        let renewal = tokio::spawn(async move {
            let (inner, mut failed) = (&keeper.0, keeper.0.turn.lock().await);
            if let Token::Valid(header) = keeper.token()
                && Some(&header) != stale.as_ref()
            {
                return Ok(header);
            }
            challenge.inspect(|challenge| inner.vault.keep_challenge(challenge));
            let resting =
                failed.as_ref().filter(|(at, _)| at.elapsed() < REST).map(|(_, reason)| reason.clone());
            match (inner.take_up(stale.as_ref(), resting.is_none()).await, resting) {
                (Ok(header), _) => Ok(header),
                (Err(_), Some(reason)) => Err(reason),
                (Err(error), None) => Err(failed.insert((Instant::now(), inner.explain(&error))).1.clone()),
            }
        });
        renewal.map(|ended| ended.unwrap_or_else(|error| Err(error.to_string()))).boxed()
    }

    fn forbidden(&self, challenge: &str) -> Option<String> {
        let Inner { server, vault, .. } = &*self.0;
        wants_more_scope(challenge, &vault.url).then(|| {
            vault.keep_challenge(challenge);
            // A login may have stored one meanwhile.
            vault.grant().iter().flatten().for_each(|grant| _ = self.0.hold(grant));
            format!("the server answered HTTP 403, and wants a wider login; its owner must run `stipule login {server}`")
        })
    }
}

impl Inner {
    /// The stored token if it is a new one, as after another process's refresh, and otherwise a refreshed one.
    async fn take_up(
        &self,
        stale: Option<&HeaderValue>,
        may_refresh: bool,
    ) -> Result<HeaderValue, LoginError> {
        let stored = || self.vault.grant()?.ok_or(LoginError::from(AuthError::AuthorizationRequired));
        stored()?;
        let (_turn, grant) = (self.vault.lock().await?, stored()?);
        if !is_due(grant.renew_at) && Some(&header(&grant)?) != stale {
            return self.hold(&grant);
        }
        if !may_refresh || grant.refresh_token.is_none() {
            return Err(AuthError::AuthorizationRequired.into());
        }
        let (mut manager, tokens, _) =
            discover(&self.vault.url, grant.challenge.as_deref(), grant.on_private_network).await?;
        let mut client = OAuthClientConfig::new(&grant.client_id, &self.vault.url);
        client.client_secret.clone_from(&grant.client_secret);
        manager.configure_client(client)?;
        tokens.save(grant.tokens()?).await?;
        manager.refresh_token().await?;
        let grant = grant.with_tokens(&tokens).await?;
        self.vault.keep(&grant)?;
        self.hold(&grant)
    }

    fn hold(&self, grant: &Grant) -> Result<HeaderValue, LoginError> {
        header(grant).inspect(|header| *self.held.write() = Some((header.clone(), grant.renew_at)))
    }

    /// A model reads this, so it quotes nothing that the authorization server said.
    fn explain(&self, error: &LoginError) -> String {
        match error {
            LoginError::Protocol(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => {
                format!(
                    "the server answered HTTP 401, and needs a login or a header; its owner must run `stipule login {}`",
                    self.server
                )
            }
            LoginError::Protocol(_) => "the authorization server did not refresh the login".to_owned(),
            other => other.to_string(),
        }
    }
}

fn header(grant: &Grant) -> Result<HeaderValue, LoginError> {
    let mut header =
        HeaderValue::try_from(format!("Bearer {}", grant.access_token)).map_err(std::io::Error::other)?;
    header.set_sensitive(true);
    Ok(header)
}

fn is_due(renew_at: Option<u64>) -> bool {
    renew_at
        .is_some_and(|at| SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now.as_secs() >= at))
}
