//! Keeps writes that wait for one resource in the order that they came.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Turns(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    next_number: u64,
    /// The calls that wait for each name, by the order that they came in.
    waiting: HashMap<String, BTreeMap<u64, Arc<Notify>>>,
}

/// A call's place in some queues. It joins them all at one moment, so no two calls can wait for each other.
pub(crate) struct Place {
    turns: Arc<Turns>,
    names: Vec<String>,
    number: u64,
    moved_up: Arc<Notify>,
}

impl Turns {
    pub fn join(self: &Arc<Self>, names: Vec<String>) -> Option<Place> {
        names.first()?;
        let moved_up = Arc::new(Notify::new());
        let mut queues = self.0.lock();
        queues.next_number += 1;
        let number = queues.next_number;
        for name in &names {
            queues.waiting.entry(name.clone()).or_default().insert(number, Arc::clone(&moved_up));
        }
        Some(Place { turns: Arc::clone(self), names, number, moved_up })
    }
}

impl Place {
    /// Waits until it is first in each of its queues.
    pub async fn reach_front(&self) {
        while !self.is_first() {
            self.moved_up.notified().await;
        }
    }

    fn is_first(&self) -> bool {
        let queues = self.turns.0.lock();
        let mut own = self.names.iter().filter_map(|name| queues.waiting.get(name));
        own.all(|queue| queue.keys().next() == Some(&self.number))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut queues = self.turns.0.lock();
        for name in &self.names {
            let Some(queue) = queues.waiting.get_mut(name) else { continue };
            queue.remove(&self.number);
            match queue.values().next() {
                Some(next) => next.notify_one(),
                None => _ = queues.waiting.remove(name),
            }
        }
    }
}
