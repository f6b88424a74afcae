//! Tells what may be a secret, so that it is written to no file.

use std::sync::LazyLock;

use regex::Regex;

fn matches(pattern: &LazyLock<Option<Regex>>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
}

/// Whether a variable, flag or header with this name would hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "key",
        "keys",
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "cookie",
    ];
    const WORDS: [&str; 13] = [
        "auth",
        "authorization",
        "bearer",
        "dsn",
        "jwt",
        "pass",
        "pat",
        "private",
        "pwd",
        "session",
        "sig",
        "signature",
        "webhook",
    ];
    stipule_schema::words(name)
        .iter()
        .any(|word| WORDS.contains(&word.as_str()) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether text gives itself away as holding a secret, whatever it is called.
pub fn looks_secret(text: &str) -> bool {
    static TELLTALE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"://[^/\s]*@|[^:/\s]:[^:/\s]+@|://hooks\.|/webhooks?/|\b(?:Bearer|Basic) +[^\s$]|\b(?:sk|rk|fc|gh[pousr]|github_pat|glpat|xox[a-z]|ntn|hf)[-_]\w{2}|-----BEGIN").ok()
    });
    static ASSIGNMENT: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"([\w-]+)"?\s*[=:]\s*"?[^\s"$/]"#).ok());
    // A long run of letters and digits, unless it is in a path, where temporary folders look the same.
    let is_random = |run: &str| {
        run.len() >= 20
            && run.contains(|letter: char| letter.is_ascii_digit())
            && run.contains(char::is_alphabetic)
    };
    let mut assigned =
        ASSIGNMENT.iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(|found| found.get(1));
    matches(&TELLTALE, text)
        || assigned.any(|name| is_secret_name(name.as_str()))
        || (!text.starts_with(['/', '.', '~'])
            && text.replace('-', "").split(|letter: char| !letter.is_ascii_alphanumeric()).any(is_random))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        for name in ["GITHUB_TOKEN", "--api-key", "PGPASSWORD", "Authorization", "X-Api-Key", "apikey"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["LOG_LEVEL", "PATH", "--repository", "Accept", "AUTHOR"] {
            assert!(!is_secret_name(name), "{name}");
        }
        let secret = [
            "postgres://u:p@db/x",
            "u:p@tcp(db)/x",
            "https://hooks.example.com/T0/abc",
            "https://example.com/mcp?api_key=abc",
            "--token=abc",
            "Authorization: Bearer abc",
            "sk-ab12",
            "a1b2c3d4e5f6a7b8c9d0e1",
        ];
        assert_eq!(secret.map(looks_secret), [true; 8]);
        let plain = [
            "@modelcontextprotocol/server-filesystem@2026.8.31",
            "/tmp/a1b2c3d4e5f6a7b8c9d0e1",
            "http://localhost:80/mcp",
            "Bearer ${TOKEN}",
            "debug",
        ];
        assert_eq!(plain.map(looks_secret), [false; 5]);
    }
}
