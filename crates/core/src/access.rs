//! What a credential lets its holder do, and the contract's `access`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use stipule_json::pointer::child;

use crate::Caller;
use crate::contract::{Mistake, expand};

/// Who may use `stipule serve`. With none, it listens on loopback only and has one caller.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    /// Where clients reach `/mcp`, such as `https://tools.example.com/mcp`. Required with `jwt`.
    pub url: Option<String>,
    /// Bearer tokens that you hand out yourself.
    pub tokens: Vec<StaticToken>,
    /// An authorization server whose tokens are taken.
    pub jwt: Option<Issuer>,
    /// What a task may do if the contract has outcomes and nobody gave it any.
    pub unsteered: Unsteered,
}

/// A bearer token, and the caller that it stands for.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StaticToken {
    /// The caller's id. Tokens with one id share their tasks.
    pub id: String,
    /// The variable that holds it, as `${VAR}`. Servers that Stipule starts do not inherit that variable.
    pub token: Option<String>,
    /// A file that holds it, in place of `token`.
    pub token_file: Option<String>,
    /// `stipule:call`, `stipule:steer`, `stipule:operate`, `stipule:metrics`, and any of your own. Default: `[stipule:call]`.
    pub scopes: Option<Vec<String>>,
    /// What expressions see as `caller.claims`.
    #[serde(default)]
    pub claims: Map<String, Value>,
}

/// An authorization server that signs JWTs.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    /// Its `iss`, exactly.
    pub issuer: String,
    /// The `aud` that a token must have. Default: `url`.
    pub audience: Option<String>,
    /// The URL of its keys. Default: the `jwks_uri` in its metadata.
    pub jwks: Option<String>,
    /// The claim that is the caller's id. Default: `sub`.
    pub id_claim: Option<String>,
}

/// What a task with no outcomes may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unsteered {
    /// Only read, so that an agent gains nothing by leaving the task that it was given.
    #[default]
    ReadOnly,
    /// Whatever the other rules allow.
    Free,
}

/// One of the things that a scope grants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    /// Use the tools.
    Call,
    /// Open tasks, and give them outcomes, facts and the user's words.
    Steer,
    /// Approve, resolve, and read the journal.
    Operate,
    /// Read `/metrics`.
    Metrics,
}

impl Right {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Call, Self::Steer, Self::Operate, Self::Metrics];

    /// Whether an agent that had it could lift its own limits.
    pub fn is_over_agents(self) -> bool {
        matches!(self, Self::Steer | Self::Operate)
    }

    /// The scope that grants it.
    pub fn scope(self) -> &'static str {
        match self {
            Self::Call => "stipule:call",
            Self::Steer => "stipule:steer",
            Self::Operate => "stipule:operate",
            Self::Metrics => "stipule:metrics",
        }
    }
}

impl Caller {
    /// Whether its scopes grant `right`. A token that can call is an agent's, and never steers or operates.
    pub fn may(&self, right: Right) -> bool {
        self.scopes.iter().any(|scope| scope == right.scope())
            && !(right.is_over_agents() && self.may(Right::Call))
    }
}

impl Issuer {
    /// The caller that a verified token's claims stand for, if they name one.
    pub fn caller(&self, claims: Map<String, Value>) -> Option<Caller> {
        let id =
            claims.get(self.id_claim.as_deref().unwrap_or("sub"))?.as_str().filter(|id| !id.is_empty())?;
        // RFC 9068 has one string in `scope`. Okta and Entra use `scp`, for a list and for a string.
        let granted = ["scope", "scp"].into_iter().filter_map(|name| claims.get(name));
        let granted =
            granted.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        let scopes =
            granted.filter_map(Value::as_str).flat_map(str::split_whitespace).map(str::to_owned).collect();
        Some(Caller { id: id.to_owned(), scopes, claims })
    }
}

impl StaticToken {
    /// The caller that it stands for.
    pub fn caller(&self) -> Caller {
        let scopes = self.scopes.clone().unwrap_or_else(|| vec![Right::Call.scope().to_owned()]);
        Caller { id: self.id.clone(), scopes, claims: self.claims.clone() }
    }

    /// Whether `other` is this entry still, whatever its scopes and claims have become.
    pub fn is_kept_as(&self, other: &Self) -> bool {
        (&self.id, &self.token, &self.token_file) == (&other.id, &other.token, &other.token_file)
    }

    /// The variable that `token` names.
    pub fn variable(&self) -> Option<&str> {
        let token = self.token.as_deref()?;
        expand(token, |_| None).err().filter(|name| token == format!("${{{name}}}"))
    }

    fn mistakes(&self, at: &str) -> Vec<Mistake> {
        let (caller, known) = (self.caller(), Right::ALL.map(Right::scope));
        let has = |right: Right| caller.scopes.iter().any(|scope| scope == right.scope());
        let wrong = [
            (self.id.is_empty(), "id", "`id` cannot be empty"),
            (
                self.token.is_some() == self.token_file.is_some(),
                "token",
                "a token needs `token` or `token_file`, and not both",
            ),
            (
                self.token.is_some() && self.variable().is_none(),
                "token",
                "a token does not belong in this file; write `${VAR}`",
            ),
            (
                Right::ALL.into_iter().any(|right| has(right) && !caller.may(right)),
                "scopes",
                "a token that can call cannot steer or operate; use a second token for that",
            ),
        ];
        let wrong = wrong.into_iter().filter(|(is_wrong, ..)| *is_wrong);
        let misspelt = caller
            .scopes
            .iter()
            .enumerate()
            .filter(|(_, scope)| scope.starts_with("stipule:") && !known.contains(&scope.as_str()));
        let misspelt = misspelt.map(|(index, scope)| {
            Mistake::new(child(&child(at, "scopes"), index), format!("unknown scope `{scope}`"))
                .suggest(scope, known)
        });
        wrong
            .map(|(_, key, message)| Mistake::new(child(at, key), message).in_key())
            .chain(misspelt)
            .collect()
    }
}

impl Access {
    /// What is wrong with it, whatever the environment.
    pub(crate) fn mistakes(&self, approves_in_client: bool) -> Vec<Mistake> {
        let wrong = [
            (self.tokens.is_empty() && self.jwt.is_none(), "/access", "`access` needs `tokens` or `jwt`"),
            (
                self.jwt.is_some() && self.url.is_none(),
                "/access/jwt",
                "`jwt` needs `access.url`, the address at which clients reach /mcp",
            ),
            (
                approves_in_client,
                "/approve_in_client",
                "under `access` only an operator approves, and never the agent's client",
            ),
        ];
        let wrong = wrong.into_iter().filter(|(is_wrong, ..)| *is_wrong);
        let of_tokens = self
            .tokens
            .iter()
            .enumerate()
            .flat_map(|(index, token)| token.mistakes(&child("/access/tokens", index)));
        wrong.map(|(_, at, message)| Mistake::new(at, message).in_key()).chain(of_tokens).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn caller(claims: Value) -> Option<Caller> {
        let issuer = Issuer { issuer: String::new(), audience: None, jwks: None, id_claim: None };
        issuer.caller(serde_json::from_value(claims).unwrap())
    }

    #[test]
    fn scopes_are_read_as_each_kind_of_issuer_writes_them() {
        for claims in [
            json!({"sub": "a", "scope": "x y"}),
            json!({"sub": "a", "scp": "x y"}),
            json!({"sub": "a", "scp": ["x", "y"]}),
        ] {
            assert_eq!(caller(claims).unwrap().scopes, ["x", "y"]);
        }
        assert_eq!([caller(json!({"sub": ""})), caller(json!({"sub": 1}))], [None, None]);
    }

    #[test]
    fn a_token_that_can_call_never_steers_or_operates() {
        let rights = |scope: &str| {
            Right::ALL.map(|right| caller(json!({"sub": "a", "scope": scope})).unwrap().may(right))
        };
        assert_eq!(rights("stipule:operate stipule:steer"), [false, true, true, false]);
        assert_eq!(rights("stipule:operate stipule:steer stipule:call"), [true, false, false, false]);
    }
}
