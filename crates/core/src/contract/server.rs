//! A server's entry, with the environment filled in.

use stipule_json::pointer;

use super::file::{Scalar, Server};
use super::{Contract, Diagnostics, Mistake};

/// Where a server is. It may hold secrets, so it cannot be printed.
#[derive(Clone)]
pub enum Address {
    /// A program to start.
    Command {
        /// The program and its arguments.
        words: Vec<String>,
        /// Added to its environment.
        env: Vec<(String, String)>,
        /// Where it runs, relative to the contract.
        cwd: Option<String>,
    },
    /// A server on HTTP.
    Url {
        /// Its address.
        url: String,
        /// Sent with each request.
        headers: Vec<(String, String)>,
    },
}

impl Contract {
    /// The address of each server that has one, in the file's order, with `${VAR}` looked up in `environment`.
    pub fn addresses(
        &self,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<Option<Address>>, Diagnostics> {
        let mut mistakes = Vec::new();
        let addresses = self.file.servers.iter().map(|(name, server)| {
            let at = pointer::child("/servers", name);
            server.address(&mut |key: String, text: &str| {
                expand(text, &environment).unwrap_or_else(|variable| {
                    let mistake =
                        Mistake::new(format!("{at}/{key}"), format!("the environment has no `{variable}`"));
                    mistakes.push(
                        mistake
                            .in_token(variable)
                            .help(format!("set it, or give a default: ${{{variable}:-default}}")),
                    );
                    String::new()
                })
            })
        });
        let addresses = addresses.collect();
        if mistakes.is_empty() { Ok(addresses) } else { self.document.report(mistakes).map(|()| addresses) }
    }
}

impl Server {
    fn address(&self, expand: &mut dyn FnMut(String, &str) -> String) -> Option<Address> {
        let mut pairs = |section: &str, map: &indexmap::IndexMap<String, Scalar>| -> Vec<_> {
            map.iter()
                .map(|(name, value)| (name.clone(), expand(pointer::child(section, name), &value.text())))
                .collect()
        };
        let (env, headers) = (pairs("env", &self.env), pairs("headers", &self.headers));
        let Some(command) = &self.command else {
            return Some(Address::Url { url: expand("url".to_owned(), self.url.as_ref()?), headers });
        };
        let words = command
            .iter()
            .enumerate()
            .map(|(index, word)| expand(pointer::child("command", index), &word.text()))
            .collect();
        Some(Address::Command { words, env, cwd: self.cwd.as_ref().map(|cwd| expand("cwd".to_owned(), cwd)) })
    }

    /// What is wrong with the entry at `at`, whatever the environment.
    pub(crate) fn mistakes(&self, at: &str) -> impl Iterator<Item = Mistake> {
        let (command, url) = (self.command.is_some(), self.url.is_some());
        [
            (command && url, "/url", "a server has a `command` or a `url`, not both"),
            (
                !command && !url && self.definitions.is_none(),
                "/command",
                "a server needs a `command`, a `url` or `definitions`",
            ),
            (
                self.command.as_ref().is_some_and(Vec::is_empty),
                "/command",
                "`command` needs at least the program",
            ),
            (!command && !self.env.is_empty(), "/env", "`env` goes with `command`"),
            (!command && self.cwd.is_some(), "/cwd", "`cwd` goes with `command`"),
            (!url && !self.headers.is_empty(), "/headers", "`headers` goes with `url`"),
        ]
        .into_iter()
        .filter(|(wrong, ..)| *wrong)
        .map(move |(_, key, message)| Mistake::new(format!("{at}{key}"), message).in_key())
    }
}

/// Fills in `${VAR}` and `${VAR:-default}`, or names the variable that is missing. `$${` is a literal `${`.
pub fn expand(text: &str, environment: impl Fn(&str) -> Option<String>) -> Result<String, &str> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        if before.ends_with('$') {
            expanded.extend([before, "{", inside, "}"]);
        } else {
            let (variable, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            let value = environment(variable).filter(|value| default.is_none() || !value.is_empty());
            expanded.extend([before, value.as_deref().or(default).ok_or(variable)?]);
        }
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn variables_are_filled_in_once() {
        let environment = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(expand("${A} ${B:-b} $${A} $A", environment).unwrap(), "${B} b ${A} $A");
        assert_eq!(expand("Bearer ${B}", environment), Err("B"));
    }
}
