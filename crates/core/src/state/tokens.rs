//! The words that a value can be traced to. They ignore case and edge punctuation.

use std::borrow::Cow;

use stipule_json::Json;

type Set<'a> = indexmap::IndexSet<Cow<'a, str>, foldhash::fast::RandomState>;

/// Distinct tokens, each with a space on either side, so that finding one is a substring search.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Tokens(String);

impl Tokens {
    pub fn of_text(text: &str) -> Self {
        Self::from_set(split(text).collect())
    }

    /// The tokens of a result that its own arguments do not account for.
    pub fn of_result(texts: &[&str], arguments: &Json<'_>) -> Self {
        let trees: Vec<_> = texts.iter().map(|text| (text, Json::parse(text))).collect();
        let (mut found, mut echoed) = (Set::default(), Set::default());
        for (text, tree) in &trees {
            match tree {
                Ok(tree) => gather(tree, &mut found),
                Err(_) => found.extend(split(text)),
            }
        }
        gather(arguments, &mut echoed);
        found.retain(|token| !echoed.contains(token));
        Self::from_set(found)
    }

    /// The same for two results with the same tokens, so that a task which polls keeps them once.
    pub fn digest(&self) -> String {
        crate::digest::digest(&[&self.0])
    }

    fn from_set(tokens: Set<'_>) -> Self {
        Self(tokens.iter().fold(" ".to_owned(), |all, token| all + token + " "))
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() <= 1
    }

    /// Whether every token of `value` is here, and it has any.
    pub fn cover(&self, value: &str) -> bool {
        let mut tokens = split(value).peekable();
        tokens.peek().is_some() && tokens.all(|token| self.0.contains(&format!(" {token} ")))
    }
}

fn gather<'a>(value: &'a Json<'_>, tokens: &mut Set<'a>) {
    match value {
        Json::String(text) => tokens.extend(split(text)),
        Json::Array(items) => items.iter().for_each(|item| gather(item, tokens)),
        Json::Object(members) => {
            for (name, member) in members {
                tokens.extend(split(name));
                gather(member, tokens);
            }
        }
        scalar => _ = tokens.insert(trim(&scalar.canonical()).to_owned().into()),
    }
}

fn split(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"()[]{}<>=;|".contains(letter));
    // A comma parts a list, unless it groups the digits of one number.
    let is_number = |word: &str| {
        word.split(',').skip(1).all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3)
    };
    let words =
        words.map(trim).flat_map(move |word| word.splitn(if is_number(word) { 1 } else { usize::MAX }, ','));
    let is_lowercase = |word: &str| word.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    words
        .map(trim)
        .filter(|word| !word.is_empty())
        .map(move |word| if is_lowercase(word) { word.into() } else { word.to_lowercase().into() })
}

fn trim(word: &str) -> &str {
    word.trim_matches(|letter: char| !letter.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_tokens_count() {
        let said = Tokens::of_text("My order (#W123), for Ann.Lee@example.com: 1,000 of A1,B2.");
        for seen in ["#w123", "W123", "ann.lee@example.com", "B2", "my order"] {
            assert!(said.cover(seen), "{seen}");
        }
        for unseen in ["W12", "123", "example.com", "1", "", "#", "my refund"] {
            assert!(!said.cover(unseen), "{unseen}");
        }
    }

    #[test]
    fn an_echo_of_the_arguments_is_not_a_source() {
        let result = Tokens::of_result(
            &[r#"{"asked":"A-1","found":[42.0]}"#],
            &Json::parse(r#"{"id":"a-1"}"#).unwrap(),
        );
        assert!(result.cover("42") && !result.cover("A-1"));
    }
}
