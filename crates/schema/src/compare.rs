//! Whether one schema takes everything that another does, as the gate reads them both.
//!
//! A proof walks the two graphs together and leaves a doubt wherever it fails. Each doubt then
//! steers a search for a value, and only the two validators can make that value a witness. So a
//! gap in either half costs an answer, and never gives a wrong one.

mod case;
mod composites;
mod doubt;
mod keywords;
mod proof;
mod same;
mod sample;
mod scalars;
mod strings;
mod witness;

use indexmap::IndexMap;
use serde_json::Value;
use stipule_json::Json;

pub use self::doubt::Cause;
use self::doubt::Doubt;
use self::witness::Found;
use crate::Schema;

/// A search that finds nothing has tried everything, so it costs the most.
const MAX_FRUITLESS_SEARCHES: usize = 32;

/// A place where one schema is not proved to take all that another does.
#[derive(Clone, Debug, PartialEq)]
pub struct Narrowing {
    /// A JSON Pointer into the value, with `*` for any item or undeclared name.
    pub path: String,
    /// What stood in the way of the proof.
    pub cause: Cause,
    /// A whole value that the first schema takes and the second refuses, if one was found.
    pub witness: Option<Value>,
}

impl Schema {
    /// Whether `other` is proved to take all that this schema takes.
    pub fn is_within(&self, other: &Self) -> bool {
        proof::doubts(self, other).is_empty()
    }

    /// Where `other` may refuse what this schema takes, once for each path. Nothing means that it
    /// is proved to refuse none of it.
    pub fn narrowings(&self, other: &Self) -> Vec<Narrowing> {
        if self.strictness == other.strictness && self.document() == other.document() {
            return Vec::new();
        }
        let mut found: IndexMap<String, (Doubt<'_>, Found)> = IndexMap::new();
        let mut searches_left = MAX_FRUITLESS_SEARCHES;
        for doubt in proof::doubts(self, other) {
            let path = doubt.path();
            let best = found.get(&path).map(|(_, best)| best);
            if best.is_some_and(Found::is_here) {
                continue;
            }
            let search =
                if searches_left > 0 { witness::search(&doubt, self, other) } else { Found::Nothing };
            searches_left = searches_left.saturating_sub((!search.is_here()).into());
            if best.is_none() || search.is_here() {
                found.insert(path, (doubt, search));
            }
        }
        let shown: Vec<_> =
            found.values().filter(|(_, search)| search.is_here()).map(|(doubt, _)| doubt.union).collect();
        let narrowings = found.into_iter().filter_map(|(path, (doubt, search))| {
            let witness = match search {
                Found::Here(witness) => Some(witness),
                _ if doubt.union.is_some() && shown.contains(&doubt.union) => return None,
                // One break, such as a new required name, would otherwise bear witness to every doubt.
                Found::Elsewhere(witness) => shown.is_empty().then_some(witness),
                Found::Nothing => None,
            };
            Some(Narrowing { path, cause: doubt.cause, witness })
        });
        narrowings.collect()
    }

    /// Whether `value` passes once the repair that is always on has been made.
    pub fn lets_through(&self, value: &Value) -> bool {
        self.accepts(&self.as_judged(value))
    }

    fn as_judged<'v>(&self, value: &'v Value) -> Json<'v> {
        let mut value = Json::from(value);
        if self.is_for_arguments() {
            self.repair(&mut value, &[]);
        }
        value
    }

    /// Results are neither closed nor repaired.
    fn is_for_arguments(&self) -> bool {
        self.strictness != crate::Strictness::AsWritten
    }
}
