//! One server's login on disk. It is a stored format: change it only with a migration.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use etcetera::BaseStrategy;
use rmcp::transport::auth::{AuthError, CredentialStore, InMemoryCredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::LoginError;

const FORMAT: u32 = 1;

/// What a login leaves behind.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Grant {
    pub version: u32,
    /// The authorization server, which alone may be shown the secret and the refresh token.
    pub issuer: Option<String>,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub on_private_network: bool,
    /// The `WWW-Authenticate` that led to the authorization server.
    pub challenge: Option<String>,
    pub scopes: Vec<String>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In seconds since 1970, and a little before the token expires.
    pub renew_at: Option<u64>,
}

impl Grant {
    /// Takes in the tokens that rmcp has just been given.
    pub async fn with_tokens(self, tokens: &InMemoryCredentialStore) -> Result<Self, LoginError> {
        #[derive(Deserialize)]
        struct Response {
            access_token: String,
            refresh_token: Option<String>,
            expires_in: Option<u64>,
        }
        let stored = tokens.load().await?.ok_or(AuthError::AuthorizationRequired)?;
        let Response { access_token, refresh_token, expires_in } =
            serde_json::from_value(json!(stored.token_response)).map_err(io::Error::from)?;
        let renew_at = stored
            .token_received_at
            .zip(expires_in)
            .map(|(at, lasts)| at.saturating_add(lasts - (lasts / 4).min(60)));
        let StoredCredentials { client_id, issuer, granted_scopes: scopes, .. } = stored;
        Ok(Self { version: FORMAT, issuer, client_id, scopes, access_token, refresh_token, renew_at, ..self })
    }

    /// Its tokens as rmcp takes them.
    pub fn tokens(&self) -> io::Result<StoredCredentials> {
        let response = json!({"access_token": self.access_token, "token_type": "bearer", "refresh_token": self.refresh_token});
        let tokens = StoredCredentials::new(
            self.client_id.clone(),
            serde_json::from_value(response)?,
            self.scopes.clone(),
            None,
        );
        Ok(tokens.with_issuer(self.issuer.clone()))
    }
}

/// Where one server's login is kept: under `STIPULE_LOGINS`, or else the user's state directory.
#[derive(Clone)]
pub struct Vault {
    pub(crate) url: String,
    folder: PathBuf,
}

impl Vault {
    /// The place for the server at `url`. Nothing is created until it is used.
    pub fn for_url(url: &str) -> io::Result<Self> {
        let folder = match std::env::var_os("STIPULE_LOGINS").filter(|folder| !folder.is_empty()) {
            Some(folder) => folder.into(),
            None => {
                let home = etcetera::choose_base_strategy().map_err(io::Error::other)?;
                home.state_dir().unwrap_or_else(|| home.data_dir()).join("stipule/logins")
            }
        };
        Ok(Self { url: url.to_owned(), folder })
    }

    /// Forgets the login, and says whether there was one.
    pub async fn forget(&self) -> io::Result<bool> {
        let _turn = self.lock().await?;
        unless_absent(std::fs::remove_file(self.path("challenge")))?;
        Ok(unless_absent(std::fs::remove_file(self.path("json")))?.is_some())
    }

    pub(crate) fn grant(&self) -> io::Result<Option<Grant>> {
        let Some(text) = unless_absent(std::fs::read_to_string(self.path("json")))? else { return Ok(None) };
        // serde's message could quote a token.
        match serde_json::from_str::<Grant>(&text).map_err(|_| io::Error::other("it is damaged"))? {
            grant if grant.version <= FORMAT => Ok(Some(grant)),
            _ => Err(io::Error::other("a later release wrote it; upgrade Stipule")),
        }
    }

    pub(crate) fn keep(&self, grant: &Grant) -> io::Result<()> {
        self.write("json", &serde_json::to_string(grant)?)
    }

    /// What the server last asked for, which the next login then asks the user for.
    pub(crate) fn challenge(&self) -> Option<String> {
        std::fs::read_to_string(self.path("challenge")).ok()
    }

    pub(crate) fn keep_challenge(&self, challenge: &str) {
        if self.challenge().as_deref() != Some(challenge) {
            // Without it, a login still finds the server's usual scopes.
            let _ = self.write("challenge", challenge);
        }
    }

    /// Waits until no other process is changing the login. A refresh token may serve only once.
    pub(crate) async fn lock(&self) -> io::Result<File> {
        self.make_folder()?;
        let file = File::create(self.path("lock"))?;
        tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{:.32}.{extension}", blake3::hash(self.url.as_bytes()).to_hex()))
    }

    fn make_folder(&self) -> io::Result<()> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)
    }

    /// Whole or not at all. A temporary file is for its owner's eyes only from the start.
    fn write(&self, extension: &str, text: &str) -> io::Result<()> {
        self.make_folder()?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(self.path(extension)).map(drop)?)
    }
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
