//! `distinct`, `sets.*` and `in`, by hashing. The crate's own compare every item with every other.

use std::hash::BuildHasher;

use cel::ExecutionError;
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelList, CelMap, CelOptional, CelString, CelTimestamp,
    CelUInt,
};
use cel::common::value::{CowVal, Val};
use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::budget::{self, EVALUATION};
use super::functions::{Args, Outcome, fault};
use super::value::Huge;

type Items<'a, 'v> = &'a [Box<dyn Val + 'v>];

/// The positions of a list's distinct items, by their hashes.
#[derive(Default)]
pub(super) struct Index {
    hasher: RandomState,
    positions: HashMap<u64, Vec<usize>>,
}

impl Index {
    fn of(items: Items<'_, '_>) -> Result<Self, ExecutionError> {
        let mut index = Self::default();
        for (position, item) in items.iter().enumerate() {
            if !index.finds(items, &**item)? {
                index.positions.entry(index.hash(&**item)).or_default().push(position);
            }
        }
        Ok(index)
    }

    /// Whether `value` is among `items`, which are those that were indexed.
    fn finds(&self, items: Items<'_, '_>, value: &dyn Val) -> Result<bool, ExecutionError> {
        let positions = self.positions.get(&self.hash(value)).into_iter().flatten();
        for item in positions.filter_map(|position| items.get(*position)) {
            if item.equals(value) {
                return Ok(true);
            }
            // Large integers that round to one double share a hash.
            budget::spend(budget::weight(value))?;
        }
        Ok(false)
    }

    /// The same for values that CEL calls equal, such as `1`, `1u` and `1.0`.
    fn hash(&self, value: &dyn Val) -> u64 {
        let hasher = &self.hasher;
        // Adding zero turns a negative zero into a positive one.
        let number = |number: f64| hasher.hash_one((number + 0.0).to_bits());
        if let Some(text) = value.downcast_ref::<CelString>() {
            hasher.hash_one(text.inner())
        } else if let Some(int) = value.downcast_ref::<CelInt>() {
            number(*int.inner() as f64)
        } else if let Some(double) = value.downcast_ref::<CelDouble>() {
            number(*double.inner())
        } else if let Some(uint) = value.downcast_ref::<CelUInt>() {
            number(*uint.inner() as f64)
        } else if let Some(list) = value.downcast_ref::<CelList>() {
            list.inner().iter().fold(1, |before, item| hasher.hash_one((before, self.hash(&**item))))
        } else if let Some(map) = value.downcast_ref::<CelMap>() {
            let members =
                map.inner().iter().map(|(key, value)| (self.hash(key.inner()), self.hash(&**value)));
            members.map(|member| hasher.hash_one(member)).fold(2, u64::wrapping_add)
        } else if let Some(boolean) = value.downcast_ref::<CelBool>() {
            hasher.hash_one(boolean.inner())
        } else if let Some(time) = value.downcast_ref::<CelTimestamp>() {
            hasher.hash_one(time.inner())
        } else if let Some(duration) = value.downcast_ref::<CelDuration>() {
            hasher.hash_one(duration.inner())
        } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
            hasher.hash_one(bytes.inner())
        } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
            optional.option().map_or(0, |inner| self.hash(inner))
        } else {
            value.downcast_ref::<Huge>().map_or(0, |huge| hasher.hash_one(&huge.digits))
        }
    }
}

pub(super) fn list<'a, 'v>(args: &'a Args<'_, 'v>, index: usize) -> Result<Items<'a, 'v>, ExecutionError> {
    let list = args.get(index).and_then(|arg| arg.downcast_ref::<CelList>());
    list.map(CelList::inner).ok_or_else(|| fault("expected a list"))
}

fn boolean<'b, 'v>(value: bool) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

pub(super) fn distinct<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let items = list(&args, 0)?;
    let mut firsts: Vec<usize> = Index::of(items)?.positions.into_values().flatten().collect();
    firsts.sort_unstable();
    let kept = firsts.into_iter().filter_map(|position| items.get(position));
    Ok(CowVal::owned(CelList::from(kept.map(|item| item.clone_as_boxed()).collect::<Vec<_>>())))
}

/// How many of `wanted` are among `items`.
fn count_found(items: Items<'_, '_>, wanted: Items<'_, '_>) -> Result<usize, ExecutionError> {
    let index = Index::of(items)?;
    wanted.iter().map(|value| index.finds(items, &**value).map(usize::from)).sum()
}

pub(super) fn contains<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let wanted = list(&args, 1)?;
    boolean(count_found(list(&args, 0)?, wanted)? == wanted.len())
}

pub(super) fn intersects<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    boolean(count_found(list(&args, 0)?, list(&args, 1)?)? > 0)
}

pub(super) fn equivalent<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let left = list(&args, 0)?;
    let right = list(&args, 1)?;
    boolean(count_found(left, right)? == right.len() && count_found(right, left)? == left.len())
}

/// `in`, with the search of a list paid for.
pub(super) fn is_in<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let [value, collection] = &*args else { return Err(fault("`in` takes two values")) };
    if let Some(list) = collection.downcast_ref::<CelList>() {
        budget::spend(list.inner().len() as u64 * budget::weight(&**value).div_ceil(16))?;
    }
    let container = collection.as_container().ok_or_else(|| fault("`in` takes a list or a map"))?;
    boolean(container.contains(&**value)?)
}

/// `in`, on a part of a variable. A list that a loop searches again is indexed.
pub(super) fn is_in_variable<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let [value, CowVal::Borrowed(collection)] = &*args else { return is_in(args) };
    let Some(list) = collection.downcast_ref::<CelList>() else { return is_in(args) };
    let address = std::ptr::from_ref(list).addr();
    let index = match EVALUATION.with_borrow_mut(|evaluation| evaluation.indexes.remove(&address)) {
        Some(index) if !index.positions.is_empty() => index,
        Some(_) => {
            budget::spend(budget::weight(list))?;
            Index::of(list.inner())?
        }
        // An empty index marks the first search, which may be the only one.
        None => {
            EVALUATION.with_borrow_mut(|evaluation| evaluation.indexes.insert(address, Index::default()));
            return is_in(args);
        }
    };
    let is_found = index.finds(list.inner(), &**value);
    EVALUATION.with_borrow_mut(|evaluation| evaluation.indexes.insert(address, index));
    boolean(is_found?)
}
