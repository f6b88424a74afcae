//! Counts the work of an evaluation, so that no input makes a rule take long.
//!
//! Outside a loop, each part of an expression runs once, in time linear in its operands, and is not counted.
//! Inside one, every step counts, and so does every operand that is copied or searched.

use std::cell::RefCell;

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use foldhash::HashMap;

use super::functions::{Args, Outcome, fault};
use super::patterns::Computed;
use super::sets::Index;

/// The units of work that one evaluation may do. One is about a comparison of two numbers.
pub(super) const MAX_WORK: u64 = 100_000_000;
pub(super) const EXHAUSTED: &str = "it takes too much work on values of this size";

const LOOP_STEP: u64 = 64;
const VALUE: u64 = 8;
const BYTES_PER_UNIT: usize = 8;

/// What the evaluation on this thread has left, and has worked out already. CEL's functions take no context.
#[derive(Default)]
pub(super) struct Evaluation {
    /// `None` once it has run out.
    left: Option<u64>,
    /// By the address of a variable's list, which cannot move or change during the evaluation.
    pub indexes: HashMap<usize, Index>,
    pub patterns: HashMap<String, Computed>,
}

thread_local! {
    pub(super) static EVALUATION: RefCell<Evaluation> = RefCell::default();
}

/// Runs one evaluation. Also gives what is left of `allowed`, or `None` if it was not enough.
pub(super) fn within<T>(allowed: u64, evaluate: impl FnOnce() -> T) -> (T, Option<u64>) {
    EVALUATION.set(Evaluation { left: Some(allowed), ..Evaluation::default() });
    let outcome = evaluate();
    (outcome, EVALUATION.take().left)
}

pub(super) fn spend(units: u64) -> Result<(), ExecutionError> {
    EVALUATION.with_borrow_mut(|evaluation| {
        evaluation.left = evaluation.left.and_then(|left| left.checked_sub(units));
        evaluation.left.map(drop).ok_or_else(|| fault(EXHAUSTED))
    })
}

/// Counts one step of a loop, and says whether the loop must stop.
pub(super) fn interrupts_loop() -> bool {
    spend(LOOP_STEP).is_err()
}

/// The work of copying or reading all of a value.
pub(super) fn weight(value: &dyn Val) -> u64 {
    let inside = if let Some(text) = value.downcast_ref::<CelString>() {
        (text.inner().len() / BYTES_PER_UNIT) as u64
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| weight(key.inner()) + weight(&**value)).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(0, weight)
    } else {
        value.downcast_ref::<CelBytes>().map_or(0, |bytes| (bytes.inner().len() / BYTES_PER_UNIT) as u64)
    };
    VALUE + inside
}

/// Gives its operand back, once its weight is paid.
pub(super) fn weigh<'b, 'v>(mut args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let value = args.pop().ok_or_else(|| fault("expected a value"))?;
    spend(weight(&*value))?;
    Ok(value)
}

/// [`weigh`], for `size` and `in`, which do not read through a list or a map that is there already.
pub(super) fn weigh_lightly<'b, 'v>(mut args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let is_collection = |value: &dyn Val| {
        value.downcast_ref::<CelList>().is_some() || value.downcast_ref::<CelMap>().is_some()
    };
    match args.pop_if(|value| matches!(value, CowVal::Borrowed(value) if is_collection(*value))) {
        Some(collection) => Ok(collection),
        None => weigh(args),
    }
}
