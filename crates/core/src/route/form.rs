//! One way to say something: literal words, with slots between them.

use regex::Regex;

use super::slot::{Kind, Value};

/// How many ways to split one sentence are tried.
const MAX_SPLITS: usize = 2_000;
/// Two readings are already one too many. A few more are kept in case some come to the same call.
const MAX_READINGS: usize = 4;

pub(crate) struct Form {
    opening: Regex,
    slots: Vec<Slot>,
}

struct Slot {
    name: String,
    kind: Kind,
    /// The words that follow it. After the last slot, they end the sentence.
    next: Regex,
}

type Filled<'a> = Vec<(&'a str, Value<'a>)>;

/// The ways in which a sentence fits a form.
#[derive(Default)]
pub(super) struct Readings<'a> {
    /// Those in which every slot has a value.
    pub whole: Vec<Filled<'a>>,
    /// What is wrong with the first of the others.
    pub fault: Option<String>,
    pub is_cut_short: bool,
    splits: usize,
}

impl Form {
    /// Reads `set a timer for {length:duration}`. `{{` and `}}` are literal braces.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut literals, mut slots, mut literal) =
            (Vec::new(), Vec::<(String, Kind)>::new(), String::new());
        let mut letters = text.trim().trim_end_matches(['.', '!']).chars().peekable();
        while let Some(letter) = letters.next() {
            match letter {
                '{' | '}' if letters.next_if_eq(&letter).is_some() => literal.push(letter),
                '}' => return Err("this `}` closes no slot; write `}}` for a literal one".to_owned()),
                '{' => {
                    let inside: String =
                        std::iter::from_fn(|| letters.next_if(|letter| *letter != '}')).collect();
                    let (name, kind) = letters
                        .next()
                        .and(inside.split_once(':'))
                        .ok_or("a slot is written `{name:kind}`")?;
                    if !slots.is_empty() && literal.is_empty() {
                        return Err("two slots need something between them".to_owned());
                    }
                    if slots.iter().any(|(known, _)| known == name.trim()) {
                        return Err(format!("two slots are called `{}`", name.trim()));
                    }
                    slots.push((name.trim().to_owned(), kind.trim().parse()?));
                    literals.push(std::mem::take(&mut literal));
                }
                _ => literal.push(letter),
            }
        }
        literals.push(literal);
        // Text that ends a sentence keeps its own full stop.
        let ends_in_text =
            literals.last().is_some_and(String::is_empty) && matches!(slots.last(), Some((_, Kind::Text)));
        let mut patterns = literals.iter().enumerate().map(|(index, literal)| {
            let start = if index == 0 { r"^\s*" } else { "" };
            let end = if index < slots.len() {
                ""
            } else if ends_in_text {
                r"\s*$"
            } else {
                r"[.!]*\s*$"
            };
            Regex::new(&format!("(?i){start}{}{end}", pattern(literal)))
                .map_err(|_| "it is too long".to_owned())
        });
        let opening = patterns.next().ok_or("it is empty")??;
        let slots = slots
            .iter()
            .zip(patterns)
            .map(|((name, kind), next)| Ok(Slot { name: name.clone(), kind: *kind, next: next? }));
        Ok(Self { opening, slots: slots.collect::<Result<_, String>>()? })
    }

    pub fn slot_names(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().map(|slot| slot.name.as_str())
    }

    pub(super) fn read<'a>(&'a self, sentence: &'a str) -> Readings<'a> {
        let mut readings = Readings::default();
        if let Some(opening) = self.opening.find(sentence) {
            split(&self.slots, sentence, opening.end(), &mut Vec::new(), &mut readings);
        }
        readings
    }
}

/// Matches `literal` whatever its case, its spacing and the shape of its apostrophes.
fn pattern(literal: &str) -> String {
    let mut pattern = String::new();
    let mut letters = literal.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\'' | '’' => pattern.push_str("['’]"),
            '?' if letters.peek().is_none() => pattern.push_str(r"\??"),
            _ if letter.is_whitespace() => {
                while letters.next_if(|letter| letter.is_whitespace()).is_some() {}
                // A sentence that stops before a slot is still about this form.
                pattern.push_str(if letters.peek().is_some() { r"\s+" } else { r"(?:\s+|$)" });
            }
            _ => pattern.push_str(&regex::escape(letter.encode_utf8(&mut [0; 4]))),
        }
    }
    pattern
}

/// Tries each place at which the first of `slots`, which begins at `start`, could end.
fn split<'a>(
    slots: &'a [Slot],
    sentence: &'a str,
    start: usize,
    taken: &mut Vec<(&'a Slot, &'a str)>,
    readings: &mut Readings<'a>,
) {
    let Some((slot, rest)) = slots.split_first() else { return readings.add(taken) };
    let mut from = Some(start);
    while let Some(next) = from.and_then(|from| slot.next.find_at(sentence, from)) {
        readings.splits += 1;
        readings.is_cut_short |= readings.splits > MAX_SPLITS;
        if readings.is_cut_short || readings.whole.len() == MAX_READINGS {
            readings.is_cut_short = true;
            return;
        }
        taken.push((slot, sentence.get(start..next.start()).unwrap_or_default().trim()));
        split(rest, sentence, next.end(), taken, readings);
        taken.pop();
        // Occurrences may overlap, as in "to to", so the search goes on from inside this one.
        let inside = next.as_str().trim_start();
        let step =
            inside.chars().next().map_or(next.len(), |first| next.len() - inside.len() + first.len_utf8());
        from = Some(next.start() + step).filter(|_| step > 0 && !rest.is_empty());
    }
}

impl<'a> Readings<'a> {
    fn add(&mut self, taken: &[(&'a Slot, &'a str)]) {
        let filled = taken.iter().map(|&(slot, text)| match slot.kind.read(text) {
            _ if text.is_empty() => Err(format!("`{}` is missing", slot.name)),
            Ok(value) => Ok((slot.name.as_str(), value)),
            Err(reason) => {
                Err(format!("`{}` {reason}: \"{}\"", slot.name, stipule_schema::clipped(text, 80)))
            }
        });
        match filled.collect() {
            Ok(filled) => self.whole.push(filled),
            Err(fault) => _ = self.fault.get_or_insert(fault),
        }
    }
}
