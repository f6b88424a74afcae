//! "Did you mean".

/// Below this, a suggestion misleads more often than it helps.
const CONFIDENT: f64 = 0.7;

/// Longer than any real name. Comparing costs the product of two lengths.
const MAX_COMPARED: usize = 200;

/// The one candidate that `wrong` is probably a slip for.
pub fn did_you_mean<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    match *ranked(wrong, candidates) {
        [(best, _), (second, _), ..] if best == second => None,
        [(score, name), ..] if score >= CONFIDENT => Some(name),
        _ => None,
    }
}

/// Up to `limit` candidates, the most like `wrong` first.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>, limit: usize) -> Vec<&'a str> {
    ranked(wrong, candidates).into_iter().take(limit).map(|(_, name)| name).collect()
}

fn ranked<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<(f64, &'a str)> {
    let wrong = words(wrong);
    let mut ranked: Vec<_> =
        candidates.into_iter().map(|name| (likeness(&wrong, &words(name)), name)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.dedup_by_key(|(_, name)| *name);
    ranked
}

fn likeness(a: &[String], b: &[String]) -> f64 {
    let spelling = strsim::normalized_damerau_levenshtein(&a.concat(), &b.concat());
    // `path` for `file_path`, or `depthMax` for `maxDepth`.
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let contained = !short.is_empty() && short.iter().all(|word| long.contains(word));
    if contained { spelling.max(CONFIDENT + spelling / 10.0) } else { spelling }
}

/// The lower-case words of a name in any casing.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for letter in name.chars().take(MAX_COMPARED) {
        if letter.is_uppercase() && after_lowercase {
            spaced.push(' ');
        }
        after_lowercase = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_mended_and_other_words_are_not_guessed_at() {
        let known = ["path", "dryRun", "maxDiscoveryDepth", "account_id", "limit"];
        for (wrong, meant) in [
            ("dry_run", Some("dryRun")),
            ("pth", Some("path")),
            ("file_path", Some("path")),
            ("maxDepth", Some("maxDiscoveryDepth")),
            ("limti", Some("limit")),
            ("customer_id", None),
            ("force", None),
        ] {
            assert_eq!(did_you_mean(wrong, known), meant, "{wrong}");
        }
    }
}
