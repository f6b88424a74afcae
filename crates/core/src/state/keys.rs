//! The layout of the table. It is a stored format: change it only with a migration.
//!
//! | Key | Value |
//! |---|---|
//! | `t/TASK/` | a task, which owns the rows below it |
//! | `t/TASK/f/FACT/KEY` | a fact |
//! | `t/TASK/v/FACT` | nothing: its version says when a write last added a fact of this kind |
//! | `t/TASK/q/DIGEST` | the keys that a read last gave, where its arguments do not name them |
//! | `t/TASK/u/ID`, `t/TASK/s/ENTRY.DIGEST` | a message of the user's; the tokens of a result |
//! | `t/TASK/c/DIGEST`, `t/TASK/a/DIGEST` | a value that the user confirmed; failed attempts at a call |
//! | `t/TASK/k/DIGEST` | nothing: a call that has been counted towards `rate`, and waits for its client's answer |
//! | `g/TASK` | nothing: the task was given outcomes. It outlives the task |
//! | `v/FACT`, `v/FACT/KEY` | nothing: the row's version is that of a kind of resource, or of one |
//! | `m/DIGEST` | nothing: its version says when a task last changed a resource |
//! | `w/CATALOG/RECEIPT` | a write that is running or unknown, under the signature of the catalog that admitted it |
//! | `u/RECEIPT` | a write that failed with an error that no rule names |
//! | `n/CALLER/CATALOG/RECEIPT` | the key of the row of a write that failed, or was unknown or abandoned and is done |
//! | `h/CALLER/RECEIPT`, `x/RECEIPT` | a write that has ended; its result, if that is large |
//! | `c/DIGEST`, `….CALLER`, `….CALLER.TASK` | links to the writes with one key, or with one set of values |
//! | `l/…` | the open writes that hold a resource or a tally |
//! | `p/DIGEST` | a proposal |
//! | `r/DIGEST` | a caller's recent calls, for `rate` |
//!
//! [`format1`](super::format1) has the rows that only format 1 wrote.

use std::borrow::Cow;

use super::Key;
use crate::Receipt;
use crate::digest::digest;

pub const OPEN_WRITES: &str = "w/";
pub const HISTORY: &str = "h/";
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

pub fn result_tokens(task: &str, entry: &str, tokens: &str) -> Key {
    [&results(task), entry, ".", tokens].concat()
}

/// The entry of the server that gave the result in this row. Format 1 did not keep it.
pub fn entry_of_result(row: &str) -> Option<&str> {
    row.rsplit('/').next()?.split_once('.').map(|(entry, _)| entry)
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

pub fn listing(task: &str, call: &str, fact: &str) -> Key {
    [task, "q/", &digest(&[call, fact])].concat()
}

pub fn suspended(task: &str, call: &str) -> Key {
    [task, "k/", call].concat()
}

pub fn steered(task: &str) -> Key {
    ["g/", task.trim_start_matches("t/").trim_end_matches('/')].concat()
}

/// The rows under `prefix` that one catalog admitted.
pub fn of_catalog(prefix: &str, signature: &str) -> Key {
    [prefix, signature, "/"].concat()
}

pub fn troubled_writes(caller: &str) -> Key {
    ["n/", &digest(&[caller]), "/"].concat()
}

/// `row` is where the write was while it was open.
pub fn troubled_write(caller: &str, row: &str) -> Key {
    troubled_writes(caller) + row.split_once('/').map_or(row, |(_, rest)| rest)
}

pub fn failed_write(receipt: &Receipt) -> Key {
    ["u/", &receipt.0].concat()
}

pub fn history(caller: &str) -> Key {
    [HISTORY, &digest(&[caller]), "/"].concat()
}

/// The index of everyone's writes under one digest.
pub fn index(digest: &str) -> Key {
    ["c/", digest].concat()
}

/// The part of an index that belongs to one caller or task.
pub fn index_within(index: &str, owner: &str) -> Key {
    [index, ".", owner].concat()
}

/// The lock on a resource or a tally.
pub fn lock(of: &str) -> Key {
    ["l/", of].concat()
}

/// All of a task's facts of one kind, as a resource.
pub fn tally(task: &str, fact: &str) -> Key {
    [task, "v/", fact].concat()
}

pub fn result(receipt: &Receipt) -> Key {
    ["x/", &receipt.0].concat()
}

pub fn rate(caller: &str, tool: &str) -> Key {
    ["r/", &digest(&[caller, tool])].concat()
}
