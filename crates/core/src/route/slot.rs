//! The words in a slot, as a value. Whatever could mean two things is refused.

use std::str::FromStr;
use std::sync::LazyLock;

use chrono::{DateTime, FixedOffset, TimeDelta};
use regex::Regex;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use stipule_json::Raw;

use crate::expr::Scope;

/// No number, time or duration is longer.
const MAX_LENGTH: usize = 200;

const ONES: [&str; 20] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];

/// Each unit's seconds, and its names. Months and years have no fixed length.
const UNITS: [(i64, &[&str]); 5] = [
    (604_800, &["w", "week", "weeks"]),
    (86_400, &["d", "day", "days"]),
    (3_600, &["h", "hr", "hrs", "hour", "hours"]),
    (60, &["m", "min", "mins", "minute", "minutes"]),
    (1, &["s", "sec", "secs", "second", "seconds"]),
];

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Duration,
    Integer,
    Number,
    Timestamp,
    Text,
}

pub(super) enum Value<'a> {
    Duration(TimeDelta),
    Number(Decimal),
    Timestamp(DateTime<FixedOffset>),
    Text(&'a str),
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "duration" => Ok(Self::Duration),
            "integer" => Ok(Self::Integer),
            "number" => Ok(Self::Number),
            "timestamp" => Ok(Self::Timestamp),
            "text" => Ok(Self::Text),
            _ => Err(format!(
                "a slot is a `duration`, `integer`, `number`, `timestamp` or `text`, not `{name}`"
            )),
        }
    }
}

impl Kind {
    pub fn read(self, text: &str) -> Result<Value<'_>, &'static str> {
        let lowered = || text.to_lowercase();
        let one_number = || number(&lowered().split([' ', '-']).collect::<Vec<_>>()).or_else(|| digits(text));
        match self {
            Self::Text => Ok(Value::Text(text)),
            _ if text.len() > MAX_LENGTH => Err("is too long"),
            Self::Duration => duration(&lowered()).map(Value::Duration),
            Self::Number => one_number().map(Value::Number).ok_or("is not one number"),
            Self::Integer => one_number()
                .filter(|number| number.scale() == 0)
                .map(Value::Number)
                .ok_or("is not one whole number"),
            Self::Timestamp => DateTime::parse_from_rfc3339(text)
                .map(Value::Timestamp)
                .map_err(|_| "is not a date and time with a zone, such as 2027-01-31T09:30:00Z"),
        }
    }
}

impl Value<'_> {
    pub fn set(self, name: &str, scope: &mut Scope) {
        let name = name.to_owned();
        match self {
            Self::Duration(length) => scope.set_duration(name, length),
            Self::Number(number) => scope.set_json(name, Raw::stored(number.to_string())),
            Self::Timestamp(time) => scope.set_timestamp(name, time),
            Self::Text(text) => scope.set_text(name, text.to_owned()),
        }
    }
}

/// `-12.5`. With a comma it would be another number in another country.
fn digits(text: &str) -> Option<Decimal> {
    let is_plain =
        text.strip_prefix('-').unwrap_or(text).bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    Decimal::from_str_exact(text).ok().filter(|_| is_plain && !text.ends_with('.'))
}

/// Digits, or English words up to ninety-nine.
fn number(words: &[&str]) -> Option<Decimal> {
    let ones = |word: &str| ONES.iter().position(|known| *known == word);
    let tens = |word: &str| TENS.iter().position(|known| *known == word).map(|index| 20 + 10 * index);
    match *words {
        [word] => ones(word).or_else(|| tens(word)).map(Decimal::from).or_else(|| digits(word)),
        [first, second] => Some((tens(first)? + ones(second).filter(|ones| (1..10).contains(ones))?).into()),
        _ => None,
    }
}

/// `1 hour 30 minutes`, `1h30m`, `half an hour`, `two hours and a half`.
fn duration(text: &str) -> Result<TimeDelta, &'static str> {
    const UNCLEAR: &str = "is not one length of time";
    // A hyphen joins words, as in "twenty-five" and "5-minute". Anywhere else it is a range or a sign.
    static WORD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"[0-9.]+|(?:\b-)?[a-z]+|,\s|\S").ok());
    let words: Vec<&str> = WORD
        .iter()
        .flat_map(|word| word.find_iter(text))
        .map(|word| word.as_str().trim_end())
        .map(|word| word.strip_prefix('-').filter(|rest| !rest.is_empty()).unwrap_or(word))
        .collect();
    if words.iter().any(|word| matches!(*word, "or" | "to" | "-" | "–")) {
        return Err("is a choice or a range");
    }
    let unit_of =
        |word: &str| UNITS.iter().find(|(_, names)| names.contains(&word)).map(|(length, _)| *length);
    let (half, mut total, mut last_unit) = (Decimal::new(5, 1), Decimal::ZERO, None);
    for term in words.split_inclusive(|word| unit_of(word).is_some()) {
        let joiners =
            term.iter().take_while(|word| last_unit.is_some() && matches!(**word, "," | "and")).count();
        let term = term.get(joiners..).unwrap_or_default();
        let (count, unit) = match (term, term.last().and_then(|word| unit_of(word))) {
            (["a", "half"], _) if joiners > 0 && last_unit > Some(1) => {
                (Some(Decimal::ONE), last_unit.unwrap_or(0) / 2)
            }
            (_, None) if number(term).is_some() => return Err("lacks a unit"),
            (_, None) => return Err(UNCLEAR),
            (["a" | "an", _], Some(unit)) => (Some(Decimal::ONE), unit),
            (["half", "a" | "an", _] | ["a", "half", _], Some(unit)) => (Some(half), unit),
            ([whole @ .., "and", "a", "half", _], Some(unit)) => {
                (number(whole).and_then(|whole| whole.checked_add(half)), unit)
            }
            ([count @ .., _], Some(unit)) => (number(count), unit),
            ([], _) => return Err(UNCLEAR),
        };
        // "5 minutes 10 minutes" is a correction or a slip, not a sum.
        if last_unit.replace(unit).is_some_and(|last| last <= unit) {
            return Err(UNCLEAR);
        }
        total = count.and_then(|count| count.checked_mul(unit.into())?.checked_add(total)).ok_or(UNCLEAR)?;
    }
    // `getSeconds` would drop the rest without a word.
    if !total.fract().is_zero() {
        return Err("is not a whole number of seconds");
    }
    total
        .to_i64()
        .and_then(TimeDelta::try_seconds)
        .filter(|length| length.num_nanoseconds().is_some())
        .ok_or(UNCLEAR)
}
