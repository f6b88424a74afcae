//! Strings that fit a format or a pattern.

use regex_syntax::hir::{Class, Hir, HirKind};

/// Tried in this order wherever a pattern takes one of many characters.
const FAVOURITES: [char; 9] = ['a', 'A', '1', '0', 'z', '_', '-', '.', ' '];
const VARIANTS: usize = 6;
const MAX_REPEATS: usize = 4096;

/// Plain strings first, then ones that patterns and formats tend to refuse.
pub(super) const ASSORTED: [&str; 10] =
    ["x", "", "X", "1", "x y", "-", "x/../y", "é", "x\ny", "https://example.com/a"];

pub(super) fn in_format(format: &str) -> &'static [&'static str] {
    match format {
        "date-time" => &["2024-01-31T09:30:00Z", "2024-01-31T09:30:00.5+01:00"],
        "date" => &["2024-01-31"],
        "time" => &["09:30:00Z", "09:30:00.5+01:00"],
        "duration" => &["P1D", "PT5M"],
        "email" | "idn-email" => &["a@example.com", "A.b+c@example.com"],
        "hostname" | "idn-hostname" => &["example.com", "x"],
        "ipv4" => &["192.0.2.1"],
        "ipv6" => &["2001:db8::1"],
        "uri" | "iri" | "url" => &["https://example.com/a", "urn:example:a"],
        "uuid" => &[
            "123e4567-e89b-42d3-a456-426614174000",
            "123e4567e89b42d3a456426614174000",
            "123E4567-E89B-02D3-0456-426614174000",
        ],
        "json-pointer" => &["/a"],
        "relative-json-pointer" => &["0/a"],
        _ => &[],
    }
}

/// Strings that probably match, the shortest first. Some are stretched to about each of `lengths`.
pub(super) fn matching(pattern: &str, lengths: &[usize]) -> Vec<String> {
    let Ok(tree) = regex_syntax::parse(&without_lookaround(pattern)) else { return Vec::new() };
    let write = |variant, spare| {
        let mut writer = Writer { text: String::new(), variant, spare };
        writer.write(&tree);
        writer.text
    };
    let shortest = write(0, 0).chars().count();
    let stretched = lengths.iter().map(|length| write(0, length.saturating_sub(shortest)));
    let varied = (0..VARIANTS).map(|variant| write(variant, variant / 2));
    // A pattern that is not anchored takes anything around its match.
    let padded = lengths.iter().map(|&length| format!("{:x<length$}", write(0, 0)));
    varied.chain(stretched).chain(padded).chain([format!("- {} -", write(0, 0))]).collect()
}

/// The parser has no lookaround. A string made without it is checked like any other.
fn without_lookaround(pattern: &str) -> String {
    let mut kept = String::new();
    let (mut skipped_depth, mut is_escaped, mut in_class) = (0_usize, false, false);
    for (at, letter) in pattern.char_indices() {
        let is_syntax = !is_escaped && !in_class;
        let opens = |start: &&str| pattern.get(at..).is_some_and(|rest| rest.starts_with(*start));
        if is_syntax
            && letter == '('
            && (skipped_depth > 0 || ["(?=", "(?!", "(?<=", "(?<!"].iter().any(opens))
        {
            skipped_depth += 1;
        }
        if skipped_depth == 0 {
            kept.push(letter);
        } else if is_syntax && letter == ')' {
            skipped_depth -= 1;
        }
        in_class = if is_escaped { in_class } else { letter == '[' || (in_class && letter != ']') };
        is_escaped = !is_escaped && letter == '\\';
    }
    kept
}

struct Writer {
    text: String,
    /// Picks among alternatives and characters.
    variant: usize,
    /// Repeats still to be spent beyond those that the pattern demands.
    spare: usize,
}

impl Writer {
    fn write(&mut self, tree: &Hir) {
        match tree.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(bytes) => self.text.push_str(&String::from_utf8_lossy(&bytes.0)),
            HirKind::Class(class) => self.text.extend(self.pick(&letters(class)).copied()),
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(options) => {
                self.pick(options).into_iter().for_each(|option| self.write(option))
            }
            HirKind::Repetition(repeat) => {
                let extra = repeat.max.map_or(self.spare, |max| self.spare.min((max - repeat.min) as usize));
                self.spare -= extra;
                for _ in 0..(repeat.min as usize + extra).min(MAX_REPEATS) {
                    if self.text.len() < MAX_REPEATS {
                        self.write(&repeat.sub);
                    }
                }
            }
        }
    }

    fn pick<'a, T>(&self, options: &'a [T]) -> Option<&'a T> {
        options.get(self.variant.checked_rem(options.len())?)
    }
}

fn letters(class: &Class) -> Vec<char> {
    let ranges: Vec<_> = match class {
        Class::Unicode(class) => class.iter().map(|range| range.start()..=range.end()).collect(),
        Class::Bytes(class) => class.iter().map(|range| range.start().into()..=range.end().into()).collect(),
    };
    let favourites =
        FAVOURITES.into_iter().filter(|letter| ranges.iter().any(|range| range.contains(letter)));
    let ends = ranges.iter().flat_map(|range| [*range.start(), *range.end()]);
    let first = ranges.first().map(|range| *range.start());
    let plain: Vec<char> = favourites.chain(ends.filter(char::is_ascii_graphic)).collect();
    if plain.is_empty() { first.into_iter().collect() } else { plain }
}
