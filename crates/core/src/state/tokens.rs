//! The words that a value can be traced to.
//!
//! Case, quotes and a sentence's punctuation do not count. Any other mark does, as the sign of `-500` and the dots of `../notes` do.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stipule_json::Json;

type Set<'a> = indexmap::IndexSet<Cow<'a, str>, foldhash::fast::RandomState>;

/// Marks that part words, and are tokens of their own.
const OPERATORS: [char; 4] = ['<', '>', '=', '|'];
const SEPARATORS: &str = "\"()[]{};";
const QUOTES: &str = "'`‘’‚“”„«»‹›「」『』（）【】";
/// What may open a word without changing what it names.
const OPENERS: &str = ",#@¿¡…—";
const CLOSERS: &str = ".,:!?…—。、，：；！？";
/// What may stand before a number without changing it.
const NUMBER_PREFIXES: &str = "+$€£¥₹";
const MINUS_SIGNS: &str = "-−–－";
const SLASHES: [char; 2] = ['/', '\\'];

/// An index costs about as much as this many searches of the text.
const SEARCHES_BEFORE_INDEX: usize = 64;

/// Distinct tokens, each with a space on either side, so that finding one is a substring search.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Tokens {
    text: String,
    #[serde(skip)]
    searches: AtomicUsize,
    /// The tokens in order. It keeps a long list of values from costing its length times that of the text.
    #[serde(skip)]
    index: OnceLock<Box<[Box<str>]>>,
}

impl Tokens {
    pub fn of_text(text: &str) -> Self {
        let mut found = Set::default();
        gather_text(text, &mut found);
        Self::from_set(found)
    }

    /// The tokens of a result that its own arguments do not account for.
    pub fn of_result(texts: &[&str], arguments: &Json<'_>) -> Self {
        let trees: Vec<_> = texts.iter().map(|text| (text, Json::parse(text))).collect();
        let mut found = Set::default();
        for (text, tree) in &trees {
            match tree {
                Ok(tree) => gather(tree, &mut found),
                Err(_) => gather_text(text, &mut found),
            }
        }
        let mut sent = Set::default();
        gather(arguments, &mut sent);
        // An echo is still one if the server has put marks around it.
        let echoed: foldhash::HashSet<&str> = sent.iter().map(|token| stem(token)).collect();
        found.retain(|token| is_operator(token) || !echoed.contains(stem(token)));
        Self::from_set(found)
    }

    /// The same for two results with the same tokens, so that a task which polls keeps them once.
    pub fn digest(&self) -> String {
        crate::digest::digest(&[&self.text])
    }

    fn from_set(tokens: Set<'_>) -> Self {
        let text = tokens.iter().fold(" ".to_owned(), |all, token| all + token + " ");
        Self { text, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.len() <= 1
    }

    /// Whether every token of `value` is here, and it has any.
    pub fn cover(&self, value: &str) -> bool {
        // A dash between words is punctuation. Before them all it may be a sign.
        let is_dash = |token: &str| token.chars().all(|mark| MINUS_SIGNS.contains(mark));
        let mut tokens = split(value).enumerate().filter(|(index, token)| *index == 0 || !is_dash(token));
        split(value).any(|token| !is_operator(&token))
            && tokens.all(|(_, token)| self.has_any_spelling(&token))
    }

    /// A leading `./` and a last `/` do not change what a path or a URL names.
    fn has_any_spelling(&self, token: &str) -> bool {
        let from_here = token.strip_prefix("./").filter(|rest| !rest.starts_with('/')).unwrap_or(token);
        let bare = from_here.strip_suffix('/').unwrap_or(from_here);
        self.has(token) || (bare != token && !bare.is_empty() && self.has(bare))
    }

    fn has(&self, token: &str) -> bool {
        if self.searches.fetch_add(1, Relaxed) < SEARCHES_BEFORE_INDEX {
            return self.text.contains(&format!(" {token} "));
        }
        let sorted = self.index.get_or_init(|| {
            let mut tokens: Box<[Box<str>]> = self.text.split(' ').map(Box::from).collect();
            tokens.sort_unstable();
            tokens
        });
        sorted.binary_search_by(|known| (**known).cmp(token)).is_ok()
    }
}

fn gather<'a>(value: &'a Json<'_>, tokens: &mut Set<'a>) {
    match value {
        Json::String(text) => gather_text(text, tokens),
        Json::Array(items) => items.iter().for_each(|item| gather(item, tokens)),
        Json::Object(members) => {
            for (name, member) in members {
                gather_text(name, tokens);
                gather(member, tokens);
            }
        }
        scalar => _ = tokens.insert(scalar.canonical().into()),
    }
}

/// A source gives each token as it is written, and also without its decoration. A value may so drop a mark, and never add one.
fn gather_text<'a>(text: &'a str, tokens: &mut Set<'a>) {
    for token in split(text) {
        tokens.extend(undecorated(&token).map(Cow::Owned));
        tokens.insert(token);
    }
}

fn split(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let words = text.split(|letter: char| letter.is_whitespace() || SEPARATORS.contains(letter));
    // A comma parts a list, unless it groups the digits of one number.
    let is_number = |word: &str| {
        word.split(',').skip(1).all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3)
    };
    let words = words.flat_map(around_operators).map(trim);
    let words = words.flat_map(move |word| word.splitn(if is_number(word) { 1 } else { usize::MAX }, ','));
    let is_lowercase = |word: &str| word.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    words
        .map(trim)
        .filter(|word| !word.is_empty())
        .map(move |word| if is_lowercase(word) { word.into() } else { word.to_lowercase().into() })
}

/// The parts of `a>=1`, and its operators. The marks around `<ann@example.com>` are brackets.
fn around_operators(word: &str) -> impl Iterator<Item = &str> {
    let bracketed = word.strip_prefix('<').and_then(|rest| trim(rest).strip_suffix('>'));
    let word = bracketed.unwrap_or(word);
    word.split(OPERATORS).chain(word.matches(OPERATORS))
}

fn is_operator(token: &str) -> bool {
    token.starts_with(OPERATORS)
}

/// A word without the marks that never change what it names.
fn trim(word: &str) -> &str {
    let word = word.trim_start_matches(|mark| QUOTES.contains(mark) || OPENERS.contains(mark));
    let mut word = match word.trim_start_matches(|mark| NUMBER_PREFIXES.contains(mark)) {
        number if number.starts_with(|first: char| first.is_ascii_digit()) => number,
        _ => word,
    };
    if word == "..." {
        return "";
    }
    while let Some(shorter) = word.strip_suffix(|mark| QUOTES.contains(mark) || CLOSERS.contains(mark)) {
        if word == "." || ends_in_parent(word) {
            break;
        }
        word = shorter;
    }
    word
}

fn ends_in_parent(path: &str) -> bool {
    path.strip_suffix("..").is_some_and(|rest| rest.is_empty() || rest.ends_with(SLASHES))
}

/// A token from its first letter or digit to its last, or all of it if it has none.
fn stem(token: &str) -> &str {
    Some(token.trim_matches(is_mark)).filter(|stem| !stem.is_empty()).unwrap_or(token)
}

fn is_mark(letter: char) -> bool {
    !letter.is_alphanumeric()
}

/// `500` for `**500**` or `500%`. A number keeps its sign and its point, and a path keeps the place that it starts from.
fn undecorated(token: &str) -> Option<String> {
    let (before, rest) = token.split_at_checked(token.find(char::is_alphanumeric)?)?;
    let (stem, after) = rest.split_at_checked(rest.trim_end_matches(is_mark).len())?;
    let leaves_folder = after.contains(SLASHES) && after.contains("..");
    if stem == token || leaves_folder {
        return None;
    }
    if before.contains(SLASHES) {
        let start: String = before.matches(['.', '/', '\\', '~']).collect();
        return Some(if start == "./" { stem.to_owned() } else { start + stem });
    }
    let is_negative =
        before.contains(|mark| MINUS_SIGNS.contains(mark)) && stem.starts_with(char::is_numeric);
    let sign = if is_negative { "-" } else { "" };
    let point = if before.ends_with('.') && !before.ends_with("..") { "." } else { "" };
    Some(format!("{sign}{point}{stem}"))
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
    fn a_value_may_not_add_a_mark_that_changes_it() {
        let said = Tokens::of_text("Well... delete notes and pay 500.");
        let paths = r"../../notes/.. notes/.. notes\.. /notes ~/notes .notes notes* *notes notes/* notes% $notes !notes";
        let others =
            ["-500", "−500", "-$500", ".500", "- 500", ">500", "notes|pay", "notes /", "notes .", ".."];
        for value in paths.split(' ').chain(others) {
            assert!(!said.cover(value), "{value}");
        }
    }

    #[test]
    fn a_value_may_not_drop_a_sign_or_the_start_of_a_path() {
        for (said, value) in [
            ("-500", "500"),
            ("-$500", "500"),
            ("**−500**", "500"),
            (".5", "5"),
            ("../notes", "notes"),
            ("/etc/hosts", "etc/hosts"),
            (".env", "env"),
            ("notes/..", "notes"),
        ] {
            assert!(!Tokens::of_text(said).cover(value), "{said}");
        }
    }

    #[test]
    fn punctuation_and_decoration_do_not_stand_in_the_way() {
        for (said, value) in [
            ("Is it W123?!", "#W123"),
            ("Use “notes”, please", "notes"),
            ("it is **#W123**.", "W123"),
            ("in `./src/main.rs`:", "src/main.rs"),
            ("Go to ../notes/...", "../notes/.."),
            ("in **/etc/hosts**", "/etc/hosts"),
            ("see https://example.com/.", "https://example.com"),
            ("about ~$500.", "500"),
            ("pay 500", "$500"),
            ("adjust by -$500.", "-500"),
            ("adjust by −500", "-500"),
            ("take 15% off", "15"),
            ("-milk", "milk"),
            ("...and ask bob", "@bob"),
            ("Ann is at ann@example.com", "Ann <ann@example.com>"),
            ("tell Ann hello", "Hello - Ann!"),
            ("where total>=5", "total >= 5"),
            ("match *.log", "*.log"),
            ("订单 W123。", "W123"),
        ] {
            assert!(Tokens::of_text(said).cover(value), "{said}");
        }
    }

    #[test]
    fn a_path_may_be_spelt_from_here_or_with_a_last_slash() {
        let said = Tokens::of_text("Tidy src and notes.txt");
        assert_eq!(
            ["src/", "./src", "./notes.txt", ".//src", "/src/", "./"].map(|value| said.cover(value)),
            [true, true, true, false, false, false]
        );
    }

    #[test]
    fn an_echo_of_the_arguments_is_not_a_source() {
        let result = Tokens::of_result(
            &[r#"{"asked":"A-1","at":"/a-1","found":[42.0,-7]}"#],
            &Json::parse(r#"{"id":"a-1"}"#).unwrap(),
        );
        assert!(result.cover("42") && result.cover("-7"));
        for unseen in ["A-1", "/a-1", "-42", "7"] {
            assert!(!result.cover(unseen), "{unseen}");
        }
    }

    #[test]
    fn the_stored_form_is_one_string_and_an_index_gives_the_same_answers() {
        let stored: Tokens = serde_json::from_str(r#"" w123 notes ""#).unwrap();
        for _ in 0..SEARCHES_BEFORE_INDEX {
            assert!(stored.cover("#W123 notes") && !stored.cover("w12"));
        }
        assert_eq!(serde_json::to_string(&stored).unwrap(), r#"" w123 notes ""#);
    }
}
