//! Bounds the backtracking of a schema's patterns over a whole value.
//!
//! The engine takes a limit for one match, and does not say how much of it was used. So a string is
//! tried under rising limits, and each limit that it reaches is charged to the value's budget.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, ValidationError};
use serde_json::{Value, json};
use stipule_json::{Json, pointer};

use crate::instance::Exact;
use crate::validator::{Dialect, Validator};

/// Steps that one pattern may backtrack on one string.
pub(crate) const MAX_BACKTRACKING: usize = 100_000;
const LIMITS: [usize; 6] = [64, 256, 1_024, 4_096, 16_384, MAX_BACKTRACKING];
/// The steps that one value's strings may be charged between them, beyond what their lengths earn.
const BUDGET: usize = 500_000;
const EARNED_PER_STRING: usize = 64;
const EARNED_PER_BYTE: usize = 16;
/// How many bytes can be read in the time of one step.
const BYTES_PER_STEP: usize = 32;

pub(crate) const TOO_SLOW: &str =
    "takes too long to check against its pattern; send a shorter value, or fewer";

struct Budget {
    left: usize,
    /// The outcomes that took more than the first limit, by pattern and string. Explaining checks a string many times.
    known: HashMap<(Arc<str>, String), bool>,
    /// The string that could not be decided. No other is tried after it.
    undecided: Option<String>,
}

thread_local! {
    /// The validator hands a keyword no context of ours.
    static CURRENT: RefCell<Option<Budget>> = const { RefCell::new(None) };
}

/// Runs `check` under one budget. Also gives the string that could not be decided, if any, and then the outcome means nothing.
pub(crate) fn within_budget<T>(check: impl FnOnce() -> T) -> (T, Option<String>) {
    let outer = CURRENT.replace(Some(Budget { left: BUDGET, known: HashMap::default(), undecided: None }));
    let outcome = check();
    (outcome, CURRENT.replace(outer).and_then(|budget| budget.undecided))
}

pub(crate) fn has_given_up() -> bool {
    CURRENT.with_borrow(|budget| budget.as_ref().is_some_and(|budget| budget.undecided.is_some()))
}

/// Whether a pattern has lookaround, a backreference or a word boundary. Any other runs in linear time.
pub(crate) fn can_backtrack(pattern: &str) -> bool {
    pattern.contains(r"\b")
        || pattern.contains(r"\B")
        || regex_syntax::ast::parse::Parser::new().parse(pattern).is_err()
}

/// Whether any pattern in a schema [can backtrack](can_backtrack).
pub(crate) fn occurs_in(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(occurs_in),
        Value::Object(members) => members.iter().any(|(keyword, value)| match (keyword.as_str(), value) {
            ("pattern", Value::String(pattern)) => can_backtrack(pattern),
            ("patternProperties", Value::Object(patterns))
                if patterns.keys().any(|key| can_backtrack(key)) =>
            {
                true
            }
            _ => occurs_in(value),
        }),
        _ => false,
    }
}

/// The pointer to the first string, or member's name, in `value` that is `text`.
pub(crate) fn place_of(text: &str, value: &Json<'_>) -> Option<String> {
    let under = |step: &str, rest: String| pointer::child("", step) + &rest;
    let in_member = value.members().iter().find_map(|(name, member)| {
        let rest = if name == text { Some(String::new()) } else { place_of(text, member) };
        rest.map(|rest| under(name, rest))
    });
    let mut items = value.items().iter().enumerate();
    in_member
        .or_else(|| {
            items.find_map(|(index, item)| place_of(text, item).map(|rest| under(&index.to_string(), rest)))
        })
        .or_else(|| (value.as_str() == Some(text)).then(String::new))
}

/// The `pattern` keyword, in place of the validator's own.
pub(crate) struct MeteredPattern {
    pattern: Arc<str>,
    dialect: Dialect,
    /// Whether it has lookaround and no anchor, and so may read the whole string again at each step.
    rescans: bool,
    /// One for each of the limits, compiled when it is first needed.
    validators: [OnceLock<Option<Validator>>; LIMITS.len()],
}

impl MeteredPattern {
    pub fn new(pattern: &Value, dialect: Dialect) -> Result<Self, ValidationError<'static>> {
        let invalid = || ValidationError::custom(format!("{pattern} is not a valid pattern"));
        let text = pattern.as_str().ok_or_else(invalid)?;
        let rescans = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opening| text.contains(opening))
            && !text.starts_with('^');
        let metered = Self { pattern: text.into(), dialect, rescans, validators: Default::default() };
        if metered.attempts().next().is_some() { Ok(metered) } else { Err(invalid()) }
    }

    fn attempts(&self) -> impl Iterator<Item = (usize, &Validator)> {
        LIMITS.into_iter().zip(&self.validators).map_while(|(limit, validator)| {
            let compile = || self.dialect.compile_with_limit(&json!({"pattern": &*self.pattern}), limit);
            Some((limit, validator.get_or_init(compile).as_ref()?))
        })
    }

    /// Whether `text` matches, or `None` if the limits or the budget do not settle that.
    fn decide(&self, text: &str, mut budget: Option<&mut Budget>) -> Option<bool> {
        let key = || (Arc::clone(&self.pattern), text.to_owned());
        if let Some(budget) = &mut budget {
            if !budget.known.is_empty()
                && let Some(matches) = budget.known.get(&key())
            {
                return Some(*matches);
            }
            budget.left += EARNED_PER_STRING + EARNED_PER_BYTE * text.len();
        }
        let step_cost = if self.rescans { 1 + text.len() / BYTES_PER_STEP } else { 1 };
        let value = Json::String(text.into());
        for (attempt, (limit, validator)) in self.attempts().enumerate() {
            let matches = match validator.validate(&value) {
                Ok(()) => true,
                Err(error) if matches!(error.kind(), ValidationErrorKind::Pattern { .. }) => false,
                Err(_) => {
                    if let Some(budget) = &mut budget {
                        budget.left = budget.left.checked_sub(limit.saturating_mul(step_cost))?;
                    }
                    continue;
                }
            };
            if let Some(budget) = budget.filter(|_| attempt > 0) {
                budget.known.insert(key(), matches);
            }
            return Some(matches);
        }
        None
    }
}

impl<'i> Keyword<'i, Exact> for MeteredPattern {
    fn validate(&self, value: &'i Json<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom(crate::wording::unmatched_pattern(&self.pattern)))
    }

    fn is_valid(&self, value: &'i Json<'i>) -> bool {
        let Some(text) = value.as_str() else { return true };
        CURRENT.with_borrow_mut(|budget| match budget {
            None => self.decide(text, None).unwrap_or(false),
            Some(Budget { undecided: Some(_), .. }) => false,
            Some(budget) => self.decide(text, Some(budget)).unwrap_or_else(|| {
                budget.undecided = Some(text.to_owned());
                false
            }),
        })
    }
}
