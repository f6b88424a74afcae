//! The layout of the table. It is a stored format: change it only with a migration.
//!
//! | Key | Value |
//! |---|---|
//! | `t/TASK/` | a task, which owns the rows below it |
//! | `t/TASK/f/FACT/KEY` | a fact |
//! | `t/TASK/v/FACT` | nothing: its version says when a write last added a fact of this kind |
//! | `t/TASK/u/ID`, `t/TASK/s/ID` | a message of the user's; the tokens of a result |
//! | `t/TASK/c/DIGEST`, `t/TASK/a/DIGEST` | a value that the user confirmed; failed attempts at a call |
//! | `v/FACT`, `v/FACT/KEY` | nothing: the row's version is that of a kind of resource, or of one |
//! | `m/DIGEST` | nothing: its version says when a task last changed a resource |
//! | `w/RECEIPT` | a write that is running or unknown |
//! | `l/…` | the open writes that hold a resource, a tally or a claim |
//! | `d/DIGEST`, `x/RECEIPT` | a call that is done; its result |
//! | `p/DIGEST` | a proposal |
//! | `r/DIGEST` | a caller's recent calls, for `rate` |

use std::borrow::Cow;

use super::Key;
use crate::Receipt;
use crate::digest::digest;

pub const OPEN_WRITES: &str = "w/";
pub const PROPOSALS: &str = "p/";

/// A fact's key as part of a row's key. It never ends in `/`, which would make the row an owner.
fn short(key: &str) -> Cow<'_, str> {
    let plain = key.len() <= 200 && !key.is_empty() && !key.ends_with('/') && !key.starts_with('#');
    if plain { key.into() } else { format!("#{}", digest(&[key])).into() }
}

pub fn task(caller: &str, label: &str) -> Key {
    ["t/", &digest(&[caller, label]), "/"].concat()
}

pub fn all_facts(task: &str) -> Key {
    [task, "f/"].concat()
}

pub fn facts(task: &str, fact: &str) -> Key {
    [task, "f/", fact, "/"].concat()
}

pub fn fact(task: &str, fact: &str, key: &str) -> Key {
    [task, "f/", fact, "/", &short(key)].concat()
}

pub fn messages(task: &str) -> Key {
    [task, "u/"].concat()
}

pub fn results(task: &str) -> Key {
    [task, "s/"].concat()
}

pub fn confirmed(task: &str, value: &str) -> Key {
    [task, "c/", &digest(&[value])].concat()
}

pub fn attempts(task: &str, parts: &[&str]) -> Key {
    [task, "a/", &digest(parts)].concat()
}

/// One resource, or with no `key`, all of its kind.
pub fn resource(fact: &str, key: Option<&str>) -> Key {
    key.map_or_else(|| ["v/", fact].concat(), |key| ["v/", fact, "/", &short(key)].concat())
}

pub fn marker(caller: &str, task: Option<&str>, resource: &str) -> Key {
    ["m/", &digest(&[caller, task.unwrap_or_default(), resource])].concat()
}

pub fn open_write(receipt: &Receipt) -> Key {
    [OPEN_WRITES, &receipt.0].concat()
}

/// The lock on a resource or a claim.
pub fn lock(of: &str) -> Key {
    ["l/", of].concat()
}

/// All of a task's facts of one kind, as a resource.
pub fn tally(task: &str, fact: &str) -> Key {
    [task, "v/", fact].concat()
}

pub fn done(parts: &[&str]) -> Key {
    ["d/", &digest(parts)].concat()
}

pub fn result(receipt: &Receipt) -> Key {
    ["x/", &receipt.0].concat()
}

pub fn rate(caller: &str, tool: &str) -> Key {
    ["r/", &digest(&[caller, tool])].concat()
}
