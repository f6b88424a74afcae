//! `NaN` and `Infinity`, which Python writes and JSON does not have. Logs hold them as scores and costs.

use std::borrow::Cow;

/// Each word, and the string that stands in for it.
const STAND_INS: [(&str, &str); 3] =
    [("NaN", r#""stipule:nan""#), ("-Infinity", r#""stipule:-inf""#), ("Infinity", r#""stipule:inf""#)];

/// Puts a string in place of each such word that is outside a string.
pub fn quote(json: &str) -> Cow<'_, str> {
    if !STAND_INS.iter().any(|(word, _)| json.contains(word)) {
        return Cow::Borrowed(json);
    }
    let mut quoted = String::with_capacity(json.len());
    let mut letters = json.chars();
    let mut in_string = false;
    loop {
        let rest = letters.as_str();
        let found = STAND_INS.iter().find_map(|(word, stand_in)| Some((rest.strip_prefix(word)?, stand_in)));
        if let Some((after, stand_in)) = found.filter(|_| !in_string) {
            quoted.push_str(stand_in);
            letters = after.chars();
            continue;
        }
        let Some(letter) = letters.next() else { return Cow::Owned(quoted) };
        quoted.push(letter);
        match letter {
            '"' => in_string = !in_string,
            '\\' => quoted.extend(letters.next()),
            _ => {}
        }
    }
}

/// Undoes [`quote`], so that arguments and results are judged as they were written.
pub fn unquote(json: &str) -> String {
    STAND_INS.iter().fold(json.to_owned(), |json, (word, stand_in)| json.replace(stand_in, word))
}
