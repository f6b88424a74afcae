//! The authorization code flow, around the part that a person does in a browser.

use rmcp::transport::auth::{
    AuthorizationRequest, AuthorizationSession, InMemoryCredentialStore, WWWAuthenticateParams,
};
use url::Url;

use crate::vault::Grant;
use crate::{LoginError, Vault, discover};

/// How to introduce Stipule to an authorization server. With no id or metadata URL, it registers itself.
#[derive(Default)]
pub struct LoginOptions {
    /// The id of a client that is already registered.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The URL of a Client ID Metadata Document.
    pub client_metadata_url: Option<String>,
    /// Scopes to ask for, beside those that the server asks for.
    pub scopes: Vec<String>,
    /// Whether the server may name an authorization server at a private address.
    pub on_private_network: bool,
}

/// A login that waits for its person.
pub struct Login {
    session: AuthorizationSession,
    tokens: InMemoryCredentialStore,
    grant: Grant,
    vault: Vault,
}

impl Login {
    /// Finds the authorization server, which is to send the browser back to `redirect_uri`.
    pub async fn begin(vault: Vault, redirect_uri: &str, options: LoginOptions) -> Result<Self, LoginError> {
        let LoginOptions {
            mut client_id,
            mut client_secret,
            client_metadata_url,
            mut scopes,
            on_private_network,
        } = options;
        let challenge = vault.challenge();
        let (mut manager, tokens, metadata) =
            discover(&vault.url, challenge.as_deref(), on_private_network).await?;

        scopes.extend(manager.select_initial_scopes(&[]).await);
        // A server that wants one more scope may name only that one.
        if challenge.as_deref().is_some_and(|challenge| wants_more_scope(challenge, &vault.url)) {
            scopes.extend(vault.grant().ok().flatten().into_iter().flat_map(|grant| grant.scopes));
        }
        scopes.sort();
        scopes.dedup();

        let takes_documents = metadata.additional_fields.get("client_id_metadata_document_supported");
        let document = client_metadata_url.filter(|_| takes_documents.is_some_and(|takes| takes == true));
        // rmcp's session would register too, but would keep the secret to itself.
        if client_id.is_none() && document.is_none() {
            let asked: Vec<&str> = scopes.iter().map(String::as_str).collect();
            let client = manager.register_client("Stipule", redirect_uri, &asked).await?;
            (client_id, client_secret) = (Some(client.client_id), client.client_secret);
        }
        let mut request =
            AuthorizationRequest::new(redirect_uri).with_initial_scope_selection().with_scopes(scopes);
        (request.client_id, request.client_secret, request.client_metadata_url) =
            (client_id, client_secret.clone(), document);
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        Ok(Self {
            session,
            tokens,
            grant: Grant { client_secret, on_private_network, challenge, ..Grant::default() },
            vault,
        })
    }

    /// Where the person must go.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Takes the URL that the browser came back to, stores the tokens, and gives their scopes.
    pub async fn finish(self, redirected_to: &str) -> Result<Vec<String>, LoginError> {
        let query: Vec<_> =
            Url::parse(redirected_to).iter().flat_map(|url| url.query_pairs().into_owned()).collect();
        let reasons: Vec<&str> = query
            .iter()
            .filter(|(name, _)| name == "error" || name == "error_description")
            .map(|(_, text)| &**text)
            .collect();
        if !reasons.is_empty() {
            return Err(LoginError::Refused(reasons.join(": ")));
        }
        self.session.handle_callback_url(redirected_to).await?;
        let (grant, _turn) = (self.grant.with_tokens(&self.tokens).await?, self.vault.lock().await?);
        self.vault.keep(&grant)?;
        Ok(grant.scopes)
    }
}

pub(crate) fn wants_more_scope(challenge: &str, server: &str) -> bool {
    Url::parse(server)
        .is_ok_and(|server| WWWAuthenticateParams::parse(challenge, &server).is_insufficient_scope())
}
