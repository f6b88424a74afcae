//! OAuth towards servers, on rmcp's client: a [`Login`] stores tokens, and a [`Keeper`] spends and refreshes them.
//!
//! Tokens are kept by the server's URL, for one user of this machine, whichever contract names that server.

mod keeper;
mod login;
mod vault;

use rmcp::transport::auth::{AuthError, AuthorizationManager, InMemoryCredentialStore};

pub use self::keeper::Keeper;
pub use self::login::{Login, LoginOptions};
pub use self::vault::Vault;

/// Why there is no token.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    /// A token would cross the network in the clear.
    #[error("OAuth needs an https:// URL, unless the server is on this machine")]
    NotPrivate,
    /// Discovery, registration or an exchange failed.
    #[error(transparent)]
    Protocol(#[from] AuthError),
    /// The authorization server, or the person at it, said no.
    #[error("the login was refused: {0}")]
    Refused(String),
    /// The tokens' file cannot be used.
    #[error("the stored login cannot be used: {0}")]
    Storage(#[from] std::io::Error),
}

/// An rmcp client that has found the server's authorization server, and where that client keeps its tokens.
async fn discover(
    url: &str,
    challenge: Option<&str>,
    on_private_network: bool,
) -> Result<
    (AuthorizationManager, InMemoryCredentialStore, rmcp::transport::auth::AuthorizationMetadata),
    LoginError,
> {
    if !stipule_mcp::is_confidential(url) {
        return Err(LoginError::NotPrivate);
    }
    let mut manager = if on_private_network {
        AuthorizationManager::new_allowing_private_addresses(url).await?
    } else {
        AuthorizationManager::new(url).await?
    };
    let (tokens, metadata) =
        (InMemoryCredentialStore::new(), manager.resolve_metadata_from_challenge(challenge).await?.metadata);
    manager.set_credential_store(tokens.clone());
    manager.set_metadata(metadata.clone());
    Ok((manager, tokens, metadata))
}
