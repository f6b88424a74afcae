//! The string functions whose time or result, in the crate, can be the product of two lengths.

use cel::ExecutionError;
use cel::common::types::{CelInt, CelString};
use cel::common::value::CowVal;

use super::budget;
use super::functions::{Args, Outcome, fault, string};
use super::sets::list;

fn optional_int(args: &Args<'_, '_>, index: usize) -> Result<Option<i64>, ExecutionError> {
    let int = |arg: &CowVal<'_, '_>| arg.downcast_ref::<CelInt>().map(|int| *int.inner());
    args.get(index).map(|arg| int(arg).ok_or_else(|| fault("expected an integer"))).transpose()
}

/// The byte at which a search starts, if the call gives that as a count of characters.
fn start(args: &Args<'_, '_>, text: &str, needle: &str) -> Result<Option<usize>, ExecutionError> {
    let Some(offset) = optional_int(args, 2)? else { return Ok(None) };
    let byte = usize::try_from(offset).ok().and_then(|offset| {
        let byte = text.char_indices().nth(offset).map(|(byte, _)| byte);
        byte.or(needle.is_empty().then_some(text.len()))
    });
    byte.map(Some).ok_or_else(|| fault("an index is out of range"))
}

/// A byte's place in characters, or -1.
fn position<'b, 'v>(text: &str, byte: Option<usize>) -> Outcome<'b, 'v> {
    let before = byte.and_then(|byte| text.get(..byte));
    Ok(CowVal::owned(CelInt::from(before.map_or(-1, |before| before.chars().count() as i64))))
}

pub(super) fn index_of<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let text = string(&args, 0)?;
    let needle = string(&args, 1)?;
    let start = start(&args, text, needle)?.unwrap_or(0);
    position(text, text.get(start..).and_then(|rest| rest.find(needle)).map(|byte| start + byte))
}

pub(super) fn last_index_of<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let text = string(&args, 0)?;
    let needle = string(&args, 1)?;
    let end = start(&args, text, needle)?.map_or(text.len(), |start| start + needle.len());
    position(text, text.get(..text.floor_char_boundary(end)).and_then(|searched| searched.rfind(needle)))
}

pub(super) fn replace<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let text = string(&args, 0)?;
    let from = string(&args, 1)?;
    let to = string(&args, 2)?;
    // A negative limit is none.
    let limit = optional_int(&args, 3)?.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    let growth = text.matches(from).take(limit).count().saturating_mul(to.len().saturating_sub(from.len()));
    budget::spend(growth as u64)?;
    Ok(CowVal::owned(CelString::from(text.replacen(from, to, limit))))
}

pub(super) fn join<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let separator = if args.len() > 1 { string(&args, 1)? } else { "" };
    let parts = list(&args, 0)?.iter().map(|item| item.downcast_ref::<CelString>().map(CelString::inner));
    let parts: Vec<&str> =
        parts.collect::<Option<_>>().ok_or_else(|| fault("`join` takes a list of strings"))?;
    budget::spend(parts.len().saturating_mul(separator.len()) as u64)?;
    Ok(CowVal::owned(CelString::from(parts.join(separator))))
}
