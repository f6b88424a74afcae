//! Puts a journal's entries in the order in which they happened. Each process writes its own a moment late.

use std::collections::VecDeque;
use std::time::Duration;

use stipule::Entry;

/// An entry that seems later than this was not delayed: a clock has been set back.
const MAX_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Order(VecDeque<Entry>);

impl Order {
    pub fn push(&mut self, entry: Entry) {
        let is_delayed = self.0.back().is_some_and(|last| last.at <= entry.at + MAX_DELAY);
        let later = self.0.iter().rev().take_while(|other| is_delayed && other.at > entry.at).count();
        self.0.insert(self.0.len() - later, entry);
    }

    /// The oldest entry, if none can still come before it.
    pub fn pop_settled(&mut self) -> Option<Entry> {
        let first = self.0.front()?.at;
        let last = self.0.back()?.at;
        if first + MAX_DELAY < last || last < first { self.0.pop_front() } else { None }
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.0.pop_front()
    }
}
