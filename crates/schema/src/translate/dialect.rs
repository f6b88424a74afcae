//! What each provider's schemas can say.

use std::borrow::Cow;

use serde_json::Value;

const MAX_NAME: usize = 64;
const STRICT_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// A provider's subset of JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI's. Its strict mode has no optional properties, so null stands for one that is left out.
    OpenAi,
    /// Anthropic's.
    Anthropic,
    /// Gemini's, which has no strict mode.
    Gemini,
}

impl Dialect {
    /// Whether a keyword can stay in the schema.
    pub(super) fn keeps(self, is_strict: bool, keyword: &str, value: &Value) -> bool {
        let all = |test: fn(&Value) -> bool| value.as_array().is_some_and(|values| values.iter().all(test));
        let text = value.as_str().unwrap_or_default();
        match (self, keyword) {
            (_, "examples") => false,
            // Draft 4 has booleans here, which no provider reads.
            (_, "exclusiveMinimum" | "exclusiveMaximum") if !value.is_number() => false,
            (Self::Gemini, "enum") => all(|value| value.is_string() || value.is_number()),
            (Self::Gemini, _) => {
                matches!(keyword, "format" | "minimum" | "maximum" | "minItems" | "maxItems")
            }
            _ if !is_strict => !crate::graph::has_reference(value),
            (_, "enum") => all(|value| !value.is_object() && !value.is_array()),
            (_, "format") => STRICT_FORMATS.contains(&text) || (self == Self::Anthropic && text == "uri"),
            (Self::OpenAi, "pattern") => is_regular(text),
            (Self::OpenAi, _) => matches!(
                keyword,
                "minimum"
                    | "maximum"
                    | "exclusiveMinimum"
                    | "exclusiveMaximum"
                    | "multipleOf"
                    | "minItems"
                    | "maxItems"
            ),
            (Self::Anthropic, "pattern") => is_regular(text) && !text.to_lowercase().contains(r"\b"),
            (Self::Anthropic, "minItems") => *value == 0 || *value == 1,
            (Self::Anthropic, _) => keyword == "default",
        }
    }

    /// The name under which a property is shown.
    pub(super) fn property_name(self, name: &str) -> Cow<'_, str> {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.' | '-');
        if self != Self::Anthropic || ((1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_allowed)) {
            name.into()
        } else {
            portable_name(name, |_| true).into()
        }
    }
}

/// Whether a pattern is free of lookaround and backreferences.
fn is_regular(pattern: &str) -> bool {
    regex_syntax::ast::parse::Parser::new().parse(pattern).is_ok()
}

/// A name that every provider takes. One that is too long, or that `is_taken` once its odd letters
/// are replaced, ends in a digest of the original.
pub fn portable_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    let letters =
        name.chars().map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' });
    let plain: String = (!starts_well).then_some('_').into_iter().chain(letters).collect();
    if plain.len() <= MAX_NAME && (plain == name || !is_taken(&plain)) {
        return plain;
    }
    format!("{:.55}_{:.8}", plain.trim_end_matches('_'), blake3::hash(name.as_bytes()).to_hex())
}
