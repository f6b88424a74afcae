//! Credentials in both directions: those that callers show, and those shown to servers.

use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, bail};
use stipule_core::access::{Issuer, StaticToken};
use stipule_core::contract::expand;
use stipule_gateway::http::Door;
use stipule_mcp::{Launch, Location, Remote};
use stipule_oauth::{Keeper, Vault};

use crate::{Project, read};

impl Project {
    /// Lets in the callers that its `access` names.
    pub fn door(&self) -> Result<Door> {
        self.door_for(|_| true, Err)
    }

    /// Its door, less the tokens that can no longer be read and those that `changed` has dropped.
    pub fn door_after_revoking(&self, changed: Option<&Self>) -> Result<Door> {
        let kept =
            changed.and_then(|changed| changed.contract.file.access.as_ref()).map(|access| &access.tokens);
        self.door_for(
            |entry| kept.is_none_or(|kept| kept.iter().any(|other| entry.is_kept_as(other))),
            |_| Ok(()),
        )
    }

    fn door_for(
        &self,
        is_kept: impl Fn(&StaticToken) -> bool,
        on_fault: fn(Error) -> Result<()>,
    ) -> Result<Door> {
        let Some(access) = &self.contract.file.access else { return Ok(Door::default()) };
        let mut door = Door::guarded();
        for entry in access.tokens.iter().filter(|entry| is_kept(entry)) {
            let token = self.token(entry).with_context(|| format!("the token of `{}`", entry.id));
            token
                .and_then(|token| {
                    Ok(door.add_token(token.trim_start_matches('\u{feff}').trim(), entry.caller())?)
                })
                .or_else(on_fault)?;
        }
        let Some(url) = &access.url else { return Ok(door) };
        let issuer = access.jwt.as_ref().map(|issuer| self.filled_issuer(issuer)).transpose()?;
        Ok(door.at(&self.filled(url)?, issuer.as_ref())?)
    }

    fn token(&self, entry: &StaticToken) -> Result<String> {
        match &entry.token_file {
            Some(file) => read(&self.folder()?.join(file)),
            None => self.filled(entry.token.as_deref().unwrap_or_default()),
        }
    }

    fn filled_issuer(&self, Issuer { issuer, audience, jwks, id_claim }: &Issuer) -> Result<Issuer> {
        let optional = |text: &Option<String>| text.as_deref().map(|text| self.filled(text)).transpose();
        Ok(Issuer {
            issuer: self.filled(issuer)?,
            audience: optional(audience)?,
            jwks: optional(jwks)?,
            id_claim: id_claim.clone(),
        })
    }

    fn filled(&self, text: &str) -> Result<String> {
        expand(text, |name| self.variable(name)).map_err(|name| anyhow!("the environment has no `{name}`"))
    }

    /// The server on HTTP that has this name.
    pub fn remote(&self, name: &str) -> Result<Remote> {
        self.contract.document.report([])?;
        let servers = &self.contract.file.servers;
        match servers.get(name).map(|server| server.url.as_ref()) {
            Some(Some(url)) => Remote::new(&self.filled(url)?, []).map_err(anyhow::Error::msg),
            Some(None) => {
                bail!("server `{name}` has no `url`; a local server takes its credentials from `env`")
            }
            None => bail!(
                "there is no server `{name}`; the servers are {}",
                Vec::from_iter(servers.keys().cloned()).join(", ")
            ),
        }
    }

    /// Gives a remote server its login, and keeps callers' tokens from a local one. `label` names it to `stipule login`.
    pub(crate) fn with_credentials(&self, location: Location, label: &str) -> Location {
        match location {
            // A user with no home has no logins.
            Location::Remote(remote) => Location::Remote(match Vault::for_url(&remote.url()) {
                Ok(vault) => remote.with_credential(Arc::new(Keeper::new(label, vault))),
                Err(_) => remote,
            }),
            Location::Local(launch) => {
                let tokens = self.contract.file.access.iter().flat_map(|access| &access.tokens);
                let withheld = tokens.filter_map(StaticToken::variable).map(str::to_owned).collect();
                Location::Local(Launch { withheld, ..launch })
            }
        }
    }
}
