//! A server as `init` found it, and the taking out of its secrets.

use anyhow::Result;
use indexmap::IndexMap;

use crate::options::Target;
use stipule_project::secrets::{is_secret_name, looks_secret};

#[derive(Default)]
pub struct Entry {
    pub name: String,
    pub command: Vec<String>,
    pub env: IndexMap<String, String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: IndexMap<String, String>,
}

/// The variables that a contract will need, with the values that were taken out of it.
#[derive(Default)]
pub struct Variables(IndexMap<String, Option<String>>);

impl Variables {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn values(&self) -> Vec<(String, String)> {
        self.0.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
    }

    /// Replaces `text` with a variable if it may be secret, keeping `name` unless another value has that.
    fn hide(&mut self, text: &mut String, name: &str, is_secret: bool) {
        if text.contains("${") {
            let used =
                text.split("${").skip(1).filter_map(|rest| rest.split_once('}')).map(|(inside, _)| inside);
            used.filter(|inside| !inside.contains(":-"))
                .for_each(|name| _ = self.0.entry(name.to_owned()).or_default());
        }
        let is_reference = text.ends_with('}') && text.contains("${") && !text.contains(":-");
        if text.is_empty() || !(looks_secret(text) || (is_secret && !is_reference)) {
            return;
        }
        let name = stipule_schema::words(name).join("_").to_uppercase();
        let kept =
            ["Bearer ", "Basic "].into_iter().find(|scheme| text.starts_with(scheme)).unwrap_or_default();
        let value = Some(text.split_off(kept.len()));
        let mut candidates = (1..).map(|n| if n == 1 { name.clone() } else { format!("{name}_{n}") });
        let name =
            candidates.find(|name| self.0.get(name).is_none_or(|taken| *taken == value)).unwrap_or_default();
        text.extend(["${", &name, "}"]);
        self.0.insert(name, value);
    }
}

impl Entry {
    pub fn of_target(target: &Target) -> Result<Self> {
        // These words have been through a shell already.
        let literal = |text: &str| text.replace("${", "$${");
        let command: Vec<String> =
            target.command.iter().map(|word| literal(&word.to_string_lossy())).collect();
        let headers =
            target.headers()?.into_iter().map(|(name, value)| (name.to_owned(), literal(value))).collect();
        Ok(Self {
            name: name_in(&command),
            command,
            url: target.url.as_deref().map(literal),
            headers,
            ..Self::default()
        })
    }

    pub fn hide_secrets(&mut self, variables: &mut Variables) {
        for (name, value) in &mut self.env {
            variables.hide(value, name, is_secret_name(name));
        }
        for (name, value) in &mut self.headers {
            let is_harmless =
                ["accept", "content-type", "user-agent"].contains(&name.to_lowercase().as_str());
            let label = if name.eq_ignore_ascii_case("authorization") { "token" } else { name };
            variables.hide(value, &format!("{} {label}", self.name), !is_harmless);
        }
        self.url.iter_mut().for_each(|url| variables.hide(url, &format!("{} url", self.name), false));
        let mut flag = String::new();
        for word in &mut self.command {
            let is_name = |name: &str| {
                name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
            };
            match word
                .split_once('=')
                .filter(|(name, _)| is_name(name) && !looks_secret(name) && !is_secret_name(&flag))
            {
                Some((name, value)) => {
                    let mut value = value.to_owned();
                    variables.hide(&mut value, &format!("{} {name}", self.name), is_secret_name(name));
                    *word = format!("{name}={value}");
                }
                None => {
                    let is_value = !word.starts_with('-') && !flag.is_empty();
                    let name = format!("{} {}", self.name, if is_value { &flag } else { "argument" });
                    variables.hide(word, &name, is_value && is_secret_name(&flag));
                }
            }
            flag = if word.starts_with('-') && !word.contains('=') { word.clone() } else { String::new() };
        }
    }
}

/// `filesystem` for `npx -y @scope/server-filesystem@1 /data`.
fn name_in(command: &[String]) -> String {
    const RUNNERS: [&str; 14] = [
        "npx", "uvx", "uv", "pipx", "bunx", "deno", "node", "python", "python3", "docker", "run", "env",
        "sh", "bash",
    ];
    let mut names = command
        .iter()
        .filter(|word| !word.starts_with('-') && !word.contains(['=', ' ']) && !looks_secret(word))
        .map(|word| {
            let file = word.rsplit(['/', '\\']).next().unwrap_or_default();
            file.split(['.', '@', ':']).next().unwrap_or_default()
        });
    let words = names.find(|name| !RUNNERS.contains(name)).map(stipule_schema::words).unwrap_or_default();
    let telling: Vec<String> = words.into_iter().filter(|word| word != "mcp" && word != "server").collect();
    if telling.is_empty() { "server".to_owned() } else { telling.join("_") }
}
